package method

import (
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// scaled solves for a correction with a method that was set up for LAR, where L and R are diagonal.
type scaled struct {
	a, lar      *Operator
	inner       Method
	left, right ops.Vec
	r           ops.Vec
	y           Iterate
}

// Scaled returns the method that build makes for |D|^-½ A |D|^-½ or, if not
// symmetric, for D⁻¹A. Rows with no diagonal keep their scale.
func Scaled(e Env, a *Operator, symmetric bool, build func(*Operator) Method) Method {
	m := &scaled{a: a, left: e.Vec(a.Rows), right: e.Filled(a.Rows, 1), r: e.Vec(a.Rows), y: e.Iterate(a.Rows)}
	e.Diagonal(m.left, a.Matrix.Matrix, false)
	e.Edit(m.left, func(left []float64) {
		for i, d := range left {
			if symmetric {
				d = math.Sqrt(math.Abs(d))
			}
			if left[i] = 1 / d; math.IsInf(left[i], 0) {
				left[i] = 1
			}
		}
	})
	lar := a.In(e)
	if symmetric {
		m.right, lar.NearNullSpace = m.left, divided(e, a.NearNullSpace, m.left)
	} else {
		lar.properties = &Properties{}
	}
	m.lar = lar
	matrix := m.matrix(e)
	m.inner = build(lar.of(matrix, e.ToSELL(matrix, lar.single)))
	return m
}

// Refresh implements Follower.
func (s *scaled) Refresh() {
	e := s.lar.env.Sub()
	defer e.Close()
	e.UpdateSELL(s.lar.SELL, s.matrix(e))
}

// matrix returns LAR, which shares A's pattern.
func (s *scaled) matrix(e Env) dist.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	a := s.a.Matrix
	left, right := tmp.FetchVec(s.left), tmp.FetchVec(tmp.WithGhosts(a.Halo, s.right))
	h := tmp.FetchMatrix(a.Matrix)
	values := work.Make[float64](tmp.Scope, len(h.Values))
	h.Each(e.Scope, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			for k := h.Offsets[i]; k < h.Offsets[i+1]; k++ {
				values[k] = left[i] * h.Values[k] * right[h.Columns[k]]
			}
		}
	})
	a.Values = e.PlaceVec(tmp.Scope, values)
	return a
}

// divided returns each of the vectors over d, element by element.
func divided(e Env, vectors []ops.Vec, d ops.Vec) (quotients []ops.Vec) {
	for _, v := range vectors {
		q := e.Vec(d.Len)
		e.Copy(q, d)
		e.Reciprocal(e.Scratch, q)
		e.PointwiseMul(q, 1, q, v)
		quotients = append(quotients, q)
	}
	return quotients
}

// Solve implements Method. The monitor sees the scaled residuals, brought to the
// size of the true one at the start; whoever needs more than that checks afterwards.
func (s *scaled) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	e, outer := m.Env, m.Scale
	r := e.Residual(b, s.a.SELL, x)
	e.PointwiseMul(s.r, 1, s.left, r)
	if norm := m.Measure(s.r); norm > 0 {
		m.Scale *= m.Measure(r) / norm
	}
	s.y.Zero = true
	s.inner.Solve(s.r, &s.y, m)
	m.Scale = outer
	e.PointwiseMul(s.r, 1, s.right, e.Materialise(&s.y))
	e.Update(x, ops.Const(1), s.r)
}
