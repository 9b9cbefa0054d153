package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// withValues views m's pattern with other values.
func withValues(m ops.Matrix, values ops.Vec) csr.Matrix {
	m.Values = values
	return matrix(m)
}

func (stages) Expand(s *work.Scope, a ops.Matrix) ops.Matrix {
	return result(csr.Expand(s.Direct(), matrix(a)))
}

func (st stages) BlockNorms(values ops.Vec, m ops.Matrix) {
	a, all, n := matrix(m), floats(values), m.Block.Rows()
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, strip := a.Node(i)
			norms, own, rest := all[a.Offsets[i]:], -1, 0.0
			for k, j := range columns {
				norms[k] = -frobenius(strip.From(k*n), n)
				if int(j) == i {
					own = k
				} else {
					rest -= norms[k]
				}
			}
			if own >= 0 {
				norms[own] = max(-norms[own], rest)
			}
		}
	})
}

// frobenius is the norm of a strip's first n×n block.
func frobenius(b csr.Strip, n int) float64 {
	squares := func(unit float64) (sum float64) {
		for r := range n {
			for _, v := range b.Values[r*b.Stride:][:n] {
				sum += (v * unit) * (v * unit)
			}
		}
		return sum
	}
	switch sum := squares(1); {
	case sum > 0x1p1000:
		return math.Sqrt(squares(0x1p-600)) * 0x1p600
	case sum < 0x1p-1000:
		return math.Sqrt(squares(0x1p600)) * 0x1p-600
	default:
		return math.Sqrt(sum)
	}
}

func (st stages) Kronecker(values ops.Vec, m ops.Matrix, n int) {
	a := matrix(m)
	m.Block = ops.BlockOf(n, n)
	out := withValues(m, values)
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			_, row := a.Row(i)
			_, strip := out.Node(i)
			clear(strip.Values)
			for r := range n {
				for k, v := range row {
					strip.Row(r)[k*n+r] = v
				}
			}
		}
	})
}

func (st stages) Orthonormalize(factors ops.Vec, m ops.Matrix) {
	a, r, n := matrix(m), floats(factors), m.Block.Rows()
	st.Split(a.Rows, n*rowCost(m), func(_, lo, hi int) {
		basis, parts := make([][]float64, n), make([]float64, n)
		for i := lo; i < hi; i++ {
			_, strip := a.Node(i)
			for j := range n {
				clear(parts)
				basis[j] = strip.Row(j)
				parts[j] = csr.Orthonormalize(basis[j], basis[:j], parts, inner)
				for d, part := range parts {
					r[(i*n+d)*n+j] = part
				}
			}
		}
	})
}
