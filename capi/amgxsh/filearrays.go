//go:build linux && cgo

package main

// Files to arrays from malloc, for the program to upload by itself.

import "C"

import (
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/capi/internal/foreign"
)

// lent has the addresses of the arrays that have been handed out and not given back.
var lent sync.Map

// outputs collects a call's results, and stores either all of them or none.
type outputs struct {
	arrays []address
	stores []func()
	err    error
}

func lend[T any](o *outputs, v []T) address {
	p, err := cCopy(v)
	if err != nil {
		o.err = err
	}
	o.arrays = append(o.arrays, p)
	return p
}

func put[T any](o *outputs, name string, out address, v T) {
	place := foreign.Result[T](name, out)
	o.stores = append(o.stores, func() { *place = v })
}

// collect calls fill, and then hands over what that has made.
func collect(fill func(*outputs)) error {
	var o outputs
	err := foreign.Try(func() error {
		fill(&o)
		if o.err != nil {
			return o.err
		}
		for _, store := range o.stores {
			store()
		}
		return nil
	})
	for _, p := range o.arrays {
		if err != nil {
			cFree(p)
		} else {
			lent.Store(p, true)
		}
	}
	return err
}

// systemOutputs is the arguments that both readers have, but for the columns.
type systemOutputs struct{ n, nnz, bx, by, offsets, values, diagonal, b, x address }

// readArrays reads this rank's share of a file, and calls rest for the columns and whatever else goes with them.
func readArrays(h handle, number int32, path address, p filePartition, out systemOutputs,
	rest func(o *outputs, f *systemFile, owners []int32, rank int, rows blockCSR)) code {
	return with(h, func(r *resources) error {
		var f *systemFile
		var owners []int32
		err := together(r.ranks, func() error {
			m, err := modeOf(number)
			if err != nil {
				return err
			}
			if f, err = readSystemFile(r.config, m, foreign.String("path", path)); err == nil {
				owners, err = p.owners(r.ranks, f.n)
			}
			return err
		})
		if err != nil {
			return err
		}
		s := f.shareOf(owners, r.ranks.Rank())
		return collect(func(o *outputs) {
			put(o, "n", out.n, int32(s.rows.n()))
			put(o, "nnz", out.nnz, int32(len(s.rows.columns)))
			put(o, "block_x", out.bx, int32(f.block))
			put(o, "block_y", out.by, int32(f.block))
			put(o, "row_ptrs", out.offsets, lend(o, s.rows.offsets))
			put(o, "values", out.values, lend(o, s.rows.values))
			put(o, "b", out.b, lend(o, narrow(f.mode.vector, s.b)))
			put(o, "x", out.x, lend(o, narrow(f.mode.vector, s.x)))
			var diagonal address
			if s.rows.diagonal != nil {
				diagonal = lend(o, s.rows.diagonal)
			}
			put(o, "diagonal", out.diagonal, diagonal)
			rest(o, f, owners, r.ranks.Rank(), s.rows)
		})
	})
}

// oneRing returns a rank's maps, and the local number of each block column that it has.
func (f *systemFile) oneRing(owners []int32, rank int32) (neighbours []neighbour, local []int32) {
	sends, receives := map[int32][]int32{}, map[int32][]int32{}
	a, next := f.parts[0].Matrix, int32(0)
	local = make([]int32, f.n)
	for i, owner := range owners {
		if owner == rank {
			local[i] = next
			next++
		}
		for _, j := range a.Columns()[a.Offsets()[i*f.block]:a.Offsets()[(i+1)*f.block]] {
			j /= int32(f.block)
			switch other := owners[j]; {
			case other == owner:
			case owner == rank:
				receives[other] = append(receives[other], j)
			case other == rank:
				sends[owner] = append(sends[owner], j)
			}
		}
	}
	distinct := func(v []int32) []int32 { return slices.Compact(slices.Sorted(slices.Values(v))) }
	for _, other := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(sends)), maps.Keys(receives))) {
		m := neighbour{other, distinct(sends[other]), distinct(receives[other])}
		for k, i := range m.send {
			m.send[k] = local[i]
		}
		for k, j := range m.receive {
			local[j], m.receive[k] = next, next
			next++
		}
		neighbours = append(neighbours, m)
	}
	return neighbours, local
}

//export AMGX_read_system_global
func AMGX_read_system_global(n, nnz, bx, by, offsets, columns, values, diagonal, b, x address, h handle, mode int32,
	path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return readArrays(h, mode, path, filePartition{count, length, vector}, systemOutputs{n, nnz, bx, by, offsets, values, diagonal, b, x},
		func(o *outputs, _ *systemFile, _ []int32, _ int, rows blockCSR) {
			put(o, "global_columns", columns, lend(o, convert[int64](rows.columns)))
		})
}

//export AMGX_read_system_maps_one_ring
func AMGX_read_system_maps_one_ring(n, nnz, bx, by, offsets, columns, values, diagonal, b, x address,
	neighbourCount, neighbours, sendSizes, sendMaps, receiveSizes, receiveMaps address, h handle, mode int32,
	path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return readArrays(h, mode, path, filePartition{count, length, vector}, systemOutputs{n, nnz, bx, by, offsets, values, diagonal, b, x},
		func(o *outputs, f *systemFile, owners []int32, rank int, rows blockCSR) {
			all, local := f.oneRing(owners, int32(rank))
			rows.renumber(local)
			var ranks, sent, received []int32
			var sends, receives []address
			for _, m := range all {
				ranks, sent, received = append(ranks, m.rank), append(sent, int32(len(m.send))), append(received, int32(len(m.receive)))
				sends, receives = append(sends, lend(o, m.send)), append(receives, lend(o, m.receive))
			}
			put(o, "columns", columns, lend(o, rows.columns))
			put(o, "neighbour_count", neighbourCount, int32(len(all)))
			put(o, "neighbours", neighbours, lend(o, ranks))
			put(o, "send_sizes", sendSizes, lend(o, sent))
			put(o, "send_maps", sendMaps, lend(o, sends))
			put(o, "recv_sizes", receiveSizes, lend(o, received))
			put(o, "recv_maps", receiveMaps, lend(o, receives))
		})
}

//export AMGX_free_system_maps_one_ring
func AMGX_free_system_maps_one_ring(offsets, columns, values, diagonal, b, x address, count int32,
	neighbours, sendSizes, sendMaps, receiveSizes, receiveMaps address) code {
	return call(func() error {
		all := []address{offsets, columns, values, diagonal, b, x, neighbours, sendSizes, sendMaps, receiveSizes, receiveMaps}
		for _, lists := range []address{sendMaps, receiveMaps} {
			if _, ok := lent.Load(lists); ok {
				all = append(all, foreign.View[address]("the maps", lists, int(count))...)
			}
		}
		all = slices.DeleteFunc(all, func(p address) bool { return p == 0 })
		for _, p := range all {
			if _, ok := lent.Load(p); !ok {
				return invalidf("%#x is not an array from one of the readers, or has been freed", p)
			}
		}
		for _, p := range all {
			if _, ok := lent.LoadAndDelete(p); ok {
				cFree(p)
			}
		}
		return nil
	})
}
