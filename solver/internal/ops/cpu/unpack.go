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
	offsets := work.Make[int32](s, p.rows+1)
	s.Split(p.rows, p.cost/lanes, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			first, steps, indices := p.slice(i / lanes)
			n := int32(0)
			for at, end, stride := rowOf(indices, steps, i%lanes); at < end; at += stride {
				n += int32(when(values[first+at] != 0))
			}
			offsets[i+1] = n
		}
	})
	m := csr.FromCounts(s, p.cols, offsets, ops.Block{})
	s.Split(m.Rows, p.cost/lanes, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			first, steps, indices := p.slice(i / lanes)
			at, _, stride := rowOf(indices, steps, i%lanes)
			for k := m.Offsets[i]; k < m.Offsets[i+1]; at += stride {
				m.Columns[k], m.Values[k] = columnOf(indices, steps, at), float64(values[first+at])
				k += int32(when(values[first+at] != 0))
			}
		}
	})
	return m
}

// rowOf says which of a slice's values are a row's, padding included.
func rowOf(indices []int32, steps, lane int) (first, end, stride int) {
	if len(indices) > steps*lanes { // ragged
		return int(indices[lane]), int(indices[lane+1]), 1
	}
	return lane, steps * lanes, lanes
}

// columnOf returns the column of a slice's value.
func columnOf(indices []int32, steps, at int) int32 {
	switch n := len(indices); {
	case n == steps:
		return indices[at/lanes] + int32(at%lanes)
	case n < steps*lanes:
		return indices[0] + int32(distances(indices)[at])
	}
	return indices[len(indices)-steps*lanes+at]
}
