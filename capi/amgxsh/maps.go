//go:build linux && cgo

package main

// Uploads by local columns and halo maps. Each rank sends its neighbours the numbers that its rows
// have in the whole, along the maps, and so learns those of its halo.

import "C"

import (
	"slices"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
)

// neighbour is a rank with the own rows that go to it, and the halo columns that its rows fill.
type neighbour struct {
	rank          int32
	send, receive []int32
}

// setMaps is collective. read returns the k-th neighbour's maps.
func (m *matrix) setMaps(depth, rings, count int32, ranks address, read func(k int) (send, receive []int32, err error)) error {
	var maps []neighbour
	var counts []int64
	err := together(m.r.ranks, func() (err error) {
		if max(depth, rings) > 1 {
			return rcNotImplemented.errorf("maps can have a halo depth and rings of 1, not %d and %d", depth, rings)
		}
		for k, rank := range foreign.Copy[int32]("neighbours", ranks, int(count)) {
			if rank < 0 || int(rank) >= m.r.ranks.Size() {
				return invalidf("neighbour %d is rank %d, and there are %d ranks", k, rank, m.r.ranks.Size())
			}
			send, receive, err := read(k)
			if err != nil {
				return err
			}
			maps = append(maps, neighbour{rank, send, receive})
		}
		if err := checkMapSizes(m.r.ranks, maps); err != nil {
			return err
		}
		counts, err = allGather(m.r.ranks, len(maps))
		return err
	})
	if err == nil {
		m.maps, m.mapped = maps, slices.Max(counts) > 0
	}
	return err
}

// checkMapSizes returns an error unless each rank expects as much as is sent to it.
func checkMapSizes(ranks comm.Comm, maps []neighbour) error {
	size := ranks.Size()
	sends, expected, coming := make([]int64, size), make([]int64, size), make([]int64, size)
	for _, m := range maps {
		sends[m.rank] += int64(len(m.send))
		expected[m.rank] += int64(len(m.receive))
	}
	if err := ranks.AllToAll(ctx, foreign.Reinterpret[byte](sends), foreign.Reinterpret[byte](coming)); err != nil {
		return err
	}
	for rank := range size {
		if coming[rank] != expected[rank] {
			return invalidf("rank %d sends %d rows here, and the receive map has %d", rank, coming[rank], expected[rank])
		}
	}
	return nil
}

// haloColumns returns the number in the whole of each local column from n on that the maps fill. It is collective.
func haloColumns(l layout, n int32, maps []neighbour) (map[int32]int32, error) {
	out, in := map[int][]int32{}, map[int][]int32{} // by rank, since one may be listed twice
	for _, m := range maps {
		for _, i := range m.send {
			if i < 0 || i >= n {
				return nil, invalidf("the send map for rank %d has row %d, and the rows are 0 to %d", m.rank, i, n-1)
			}
			out[int(m.rank)] = append(out[int(m.rank)], int32(l.first)+i)
		}
		if len(m.receive) > 0 {
			in[int(m.rank)] = append(in[int(m.rank)], make([]int32, len(m.receive))...)
		}
	}
	messages := func(byRank map[int][]int32) (all []comm.Message) {
		for rank, rows := range byRank {
			all = append(all, comm.Message{Rank: rank, Data: foreign.Reinterpret[byte](rows)})
		}
		return all
	}
	if err := l.ranks.Exchange(ctx, messages(out), messages(in), nil); err != nil {
		return nil, err
	}
	halo := map[int32]int32{}
	for _, m := range maps {
		arrived := in[int(m.rank)]
		for k, j := range m.receive {
			if _, twice := halo[j]; twice || j < n {
				return nil, invalidf("the receive map for rank %d has column %d, which is below %d or is filled twice", m.rank, j, n)
			}
			halo[j] = arrived[k]
		}
		in[int(m.rank)] = arrived[len(m.receive):]
	}
	return halo, nil
}

// uploadWithMaps is collective.
func (m *matrix) uploadWithMaps(u upload) error {
	var rows blockCSR
	var l layout
	var local []int32
	err := together(m.r.ranks, func() (err error) {
		if rows, err = u.read(m.resident, false); err != nil {
			return err
		}
		if l, _, err = newLayout(m.r.ranks, rows); err != nil {
			return err
		}
		halo, err := haloColumns(l, u.n, m.maps)
		if err != nil {
			return err
		}
		local = slices.Clone(rows.columns)
		for k, j := range rows.used() {
			if j < u.n {
				rows.columns[k] = int32(l.first) + j
			} else if global, ok := halo[j]; ok {
				rows.columns[k] = global
			} else {
				return invalidf("entry %d is in column %d, which is neither one of the %d rows nor in a receive map", k, j, u.n)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = m.assign(rows, l)
	m.local = local
	return err
}

//export AMGX_matrix_comm_from_maps
func AMGX_matrix_comm_from_maps(h handle, depth, rings, count int32, ranks, sendPtrs, sendMaps, receivePtrs, receiveMaps address) code {
	part := func(name string, ptrs, maps address, k int) ([]int32, error) {
		ends := foreign.View[int32](name+"_ptrs", ptrs, k+2)[k:]
		if ends[0] < 0 || ends[1] < ends[0] {
			return nil, invalidf("%s_ptrs goes from %d to %d", name, ends[0], ends[1])
		}
		return slices.Clone(foreign.View[int32](name+"_maps", maps, int(ends[1]))[ends[0]:]), nil
	}
	return with(h, func(m *matrix) error {
		return m.setMaps(depth, rings, count, ranks, func(k int) (send, receive []int32, err error) {
			if send, err = part("send", sendPtrs, sendMaps, k); err == nil {
				receive, err = part("recv", receivePtrs, receiveMaps, k)
			}
			return send, receive, err
		})
	})
}

//export AMGX_matrix_comm_from_maps_one_ring
func AMGX_matrix_comm_from_maps_one_ring(h handle, depth, count int32, ranks, sendSizes, sendMaps, receiveSizes, receiveMaps address) code {
	return with(h, func(m *matrix) error {
		part := func(name string, sizes, maps address, k int) ([]int32, error) {
			size := foreign.View[int32](name+"_sizes", sizes, int(count))[k]
			if size < 0 {
				return nil, invalidf("%s_sizes has %d", name, size)
			}
			return fetch[int32](m.r, "a "+name+" map", foreign.View[address](name+"_maps", maps, int(count))[k], int(size))
		}
		return m.setMaps(depth, 1, count, ranks, func(k int) (send, receive []int32, err error) {
			if send, err = part("send", sendSizes, sendMaps, k); err == nil {
				receive, err = part("recv", receiveSizes, receiveMaps, k)
			}
			return send, receive, err
		})
	})
}
