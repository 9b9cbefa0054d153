package cpu

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// FromSELL implements ops.Unpacker.
func (k *kernels) FromSELL(s *work.Scope, a ops.SELL) ops.Matrix {
	if k.job.Failed() {
		return ops.Matrix{}
	}
	s = s.Direct()
	if blocks, ok := a.Layout.(*compressed); ok {
		return result(blocks.unpack(s))
	}
	p := a.Layout.(*sell)
	if p.single != nil {
		return result(unpackSlices(s, p, p.single))
	}
	return result(unpackSlices(s, p, p.double))
}

func (a *compressed) unpack(s *work.Scope) csr.Matrix {
	m := a.Matrix
	if a.single != nil {
		m.Values = work.Make[float64](s, len(a.single))
		s.Split(len(m.Values), 1, func(_, lo, hi int) {
			for k := lo; k < hi; k++ {
				m.Values[k] = float64(a.single[k])
			}
		})
	}
	return m
}

func unpackSlices[T float](s *work.Scope, p *sell, values []T) csr.Matrix {
	// each calls visit for the entries of every row that are not zero, with their places in the row.
	each := func(visit func(i int, place, column int32, v T)) {
		s.Split(p.slices(), p.cost, func(_, lo, hi int) {
			for slice := lo; slice < hi; slice++ {
				first, steps, indices := p.slice(slice)
				var places [lanes]int32
				for at, v := range values[first:][:steps*lanes] {
					if v == 0 {
						continue
					}
					lane, column := entryOf(indices, steps, at)
					visit(slice*lanes+lane, places[lane], column, v)
					places[lane]++
				}
			}
		})
	}
	offsets := work.Filled[int32](s, p.rows+1, 0)
	each(func(i int, _, _ int32, _ T) { offsets[i+1]++ })
	m := csr.FromCounts(s, p.cols, offsets, ops.Block{})
	each(func(i int, place, column int32, v T) {
		m.Columns[m.Offsets[i]+place], m.Values[m.Offsets[i]+place] = column, float64(v)
	})
	return m
}

// entryOf returns the row and the column of a slice's value.
func entryOf(indices []int32, steps, at int) (lane int, column int32) {
	lane = at % lanes
	switch len(indices) {
	case steps:
		return lane, indices[at/lanes] + int32(lane)
	case narrowLen(steps):
		return lane, indices[0] + int32(distances(indices)[at])
	case steps * lanes:
		return lane, indices[at]
	}
	for lane = 0; int(indices[lane+1]) <= at; {
		lane++
	}
	return lane, indices[lanes+1+at]
}
