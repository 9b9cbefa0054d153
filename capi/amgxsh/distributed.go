//go:build linux && cgo

package main

// Uploads by global columns. Weir numbers the rows in order of rank, so a partition vector renumbers the columns.

import "C"

import (
	"cmp"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/sparse"
)

// The values of AMGX_DIST_PARTITION_INFO.
const (
	partitionVector = iota
	partitionOffsets
)

// partition is the caller's account of which rank has which rows.
type partition struct {
	kind int32
	data address
}

type distribution struct {
	partition atomic.Pointer[partition]
	narrow    atomic.Bool // the columns have 32 bits
}

func (*distribution) kind() (string, code) { return "distribution", rcBadParameters }

// allGather returns every rank's number.
func allGather(ranks comm.Comm, mine int) ([]int64, error) {
	all := make([]int64, ranks.Size())
	return all, ranks.Gather(ctx, foreign.Reinterpret[byte]([]int64{int64(mine)}), foreign.Reinterpret[byte](all))
}

// agree returns an error unless all ranks have the same number.
func agree(ranks comm.Comm, what string, mine int) error {
	all, err := allGather(ranks, mine)
	if err == nil && all[0] != int64(mine) {
		err = invalidf("this rank differs from rank 0 in %s", what)
	}
	return err
}

func agreeOnOwners(ranks comm.Comm, owners []int32) error {
	return agree(ranks, "the partition vector", int(crc32.ChecksumIEEE(foreign.Reinterpret[byte](owners))))
}

// newLayout returns the place of this rank's rows, and where each rank's start. It is collective.
func newLayout(ranks comm.Comm, a blockCSR) (l layout, starts []int64, err error) {
	if err := agree(ranks, "the size of a block", a.bx<<16|a.by); err != nil {
		return l, nil, err
	}
	counts, err := allGather(ranks, a.n())
	if err != nil {
		return l, nil, err
	}
	starts = []int64{0}
	for rank, n := range counts {
		starts = append(starts, starts[rank]+n)
	}
	l = layout{ranks, int(starts[ranks.Rank()]), int(starts[ranks.Size()])}
	if l.total < 1 || l.total > sparse.MaxSize {
		err = invalidf("the ranks have %d rows in all, and must have 1 to %d", l.total, sparse.MaxSize)
	}
	return l, starts, err
}

// positions returns the place of each row once the rows are in order of owner, and where each owner's start.
func positions(owners []int32, ranks int) (places []int32, starts []int64, err error) {
	starts = make([]int64, ranks+1)
	for i, owner := range owners {
		if owner < 0 || int(owner) >= ranks {
			return nil, nil, invalidf("the partition vector gives row %d to rank %d, and there are %d ranks", i, owner, ranks)
		}
		starts[owner+1]++
	}
	for rank := range ranks {
		starts[rank+1] += starts[rank]
	}
	next, places := slices.Clone(starts), make([]int32, len(owners))
	for i, owner := range owners {
		places[i] = int32(next[owner])
		next[owner]++
	}
	return places, starts, nil
}

// read returns where p has each rank's rows start, and for a partition vector the place of each row.
func (p partition) read(ranks comm.Comm, total int, wide bool) (places []int32, starts []int64, err error) {
	var owners []int32
	if p.kind == partitionVector && p.data != 0 {
		owners = foreign.Copy[int32]("the partition vector", p.data, total)
	}
	if err := agreeOnOwners(ranks, owners); err != nil {
		return nil, nil, err
	}
	switch {
	case p.data == 0:
		return nil, nil, nil
	case owners != nil:
		return positions(owners, ranks.Size())
	case wide:
		return nil, foreign.Copy[int64]("the partition offsets", p.data, ranks.Size()+1), nil
	}
	return nil, convert[int64](foreign.View[int32]("the partition offsets", p.data, ranks.Size()+1)), nil
}

// uploadGlobal is collective. describe, which may fail on one rank alone, returns the partition and completes u.
func (m *matrix) uploadGlobal(total int32, u *upload, describe func() (partition, error)) error {
	var rows blockCSR
	var l layout
	err := together(m.r.ranks, func() error {
		p, err := describe()
		if err != nil {
			return err
		}
		if rows, err = u.read(m.resident, false); err != nil {
			return err
		}
		var starts []int64
		if l, starts, err = newLayout(m.r.ranks, rows); err != nil {
			return err
		}
		if l.total != int(total) {
			return invalidf("n_global is %d, and the ranks have %d rows in all", total, l.total)
		}
		places, claimed, err := p.read(l.ranks, l.total, u.wide)
		if err = cmp.Or(err, rows.checkColumns(l.total)); err != nil {
			return err
		}
		if rank := l.ranks.Rank(); claimed != nil && !slices.Equal(claimed[rank:rank+2], starts[rank:rank+2]) {
			return invalidf("the partition gives this rank %d rows after %d others, and it has %d after %d",
				claimed[rank+1]-claimed[rank], claimed[rank], rows.n(), l.first)
		}
		if places != nil {
			rows.renumber(places)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.assignGlobal(rows, l)
}

// assignGlobal is assign for rows that need no maps, and ends the use of any.
func (m *matrix) assignGlobal(rows blockCSR, l layout) error {
	m.maps, m.mapped = nil, false
	return m.assign(rows, l)
}

// localColumns numbers a rank's own columns from 0, and its halo after them.
func (m *matrix) localColumns() []int32 {
	switch {
	case m.local != nil:
		return m.local
	case m.ranks.Size() == 1:
		return m.rows.columns
	}
	first, n := int32(m.first), int32(m.rows.n())
	isOwn := func(j int32) bool { return j >= first && j < first+n }
	halo := slices.DeleteFunc(slices.Clone(m.rows.used()), isOwn)
	slices.Sort(halo)
	halo = slices.Compact(halo)
	local := make([]int32, len(m.rows.columns))
	for k, j := range m.rows.used() {
		local[k] = j - first
		if !isOwn(j) {
			at, _ := slices.BinarySearch(halo, j)
			local[k] = n + int32(at)
		}
	}
	return local
}

//export AMGX_matrix_upload_all_global
func AMGX_matrix_upload_all_global(h handle, total, n, nnz, bx, by int32, offsets, columns, values, diagonal address, _depth, _rings int32, owners address) code {
	return uploadByOwners(h, total, upload{n, nnz, bx, by, offsets, columns, values, diagonal, true}, owners)
}

//export AMGX_matrix_upload_all_global_32
func AMGX_matrix_upload_all_global_32(h handle, total, n, nnz, bx, by int32, offsets, columns, values, diagonal address, _depth, _rings int32, owners address) code {
	return uploadByOwners(h, total, upload{n, nnz, bx, by, offsets, columns, values, diagonal, false}, owners)
}

func uploadByOwners(h handle, total int32, u upload, owners address) code {
	return with(h, func(m *matrix) error {
		return m.uploadGlobal(total, &u, func() (partition, error) { return partition{partitionVector, owners}, nil })
	})
}

//export AMGX_matrix_upload_distributed
func AMGX_matrix_upload_distributed(h handle, total, n, nnz, bx, by int32, offsets, columns, values, diagonal address, dist handle) code {
	return with(h, func(m *matrix) error {
		u := upload{n, nnz, bx, by, offsets, columns, values, diagonal, true}
		return m.uploadGlobal(total, &u, func() (partition, error) {
			d, err := lookup[*distribution](dist)
			if err != nil {
				return partition{}, err
			}
			p := d.partition.Load()
			if p == nil {
				return partition{}, invalidf("the distribution's partition has not been set")
			}
			u.wide = !d.narrow.Load()
			return *p, nil
		})
	})
}

//export AMGX_distribution_create
func AMGX_distribution_create(out address, cfg handle) code {
	return call(func() error {
		return create(out, func() (d *distribution, err error) {
			if cfg != 0 {
				_, err = lookup[*config](cfg)
			}
			return &distribution{}, err
		})
	})
}

//export AMGX_distribution_destroy
func AMGX_distribution_destroy(h handle) code { return discard[*distribution](h) }

//export AMGX_distribution_set_partition_data
func AMGX_distribution_set_partition_data(h handle, kind int32, data address) code {
	d, err := lookup[*distribution](h)
	switch {
	case err != nil:
	case kind != partitionVector && kind != partitionOffsets:
		err = invalidf("%d is not a kind of partition", kind)
	case kind == partitionOffsets && data == 0:
		err = invalidf("the partition offsets are NULL")
	default:
		d.partition.Store(&partition{kind, data})
	}
	return report(err)
}

//export AMGX_distribution_set_32bit_colindices
func AMGX_distribution_set_32bit_colindices(h handle, narrow int32) code {
	d, err := lookup[*distribution](h)
	if err == nil {
		d.narrow.Store(narrow != 0)
	}
	return report(err)
}
