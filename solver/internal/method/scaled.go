package method

import (
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// scaled solves for a correction with a method that was set up for LAR, where L and R are diagonal.
type scaled struct {
	e           *local.Env
	a, lar      *linop.Assembled
	inner       Method
	left, right ops.Vec
	r           ops.Vec
	y           Iterate
}

// Scaled returns the method that build makes for |D|^-½ A |D|^-½ or, if not
// symmetric, for D⁻¹A. Rows with no diagonal keep their scale.
func Scaled(e *local.Env, a *linop.Assembled, symmetric bool, build func(*linop.Assembled) Method) Method {
	m := &scaled{e: e, a: a, left: e.Vec(a.Rows), right: e.Filled(a.Rows, 1), r: e.Vec(a.Rows), y: NewIterate(e, a.Rows)}
	e.Kernels.Diagonal(m.left, a.CSR.Matrix, false)
	e.Edit(m.left, func(left []float64) {
		for i, d := range left {
			if symmetric {
				d = math.Sqrt(math.Abs(d))
			}
			left[i] = 1 / d
			if math.IsInf(left[i], 0) {
				left[i] = 1
			}
		}
	})
	if symmetric {
		m.right = m.left
	}
	m.lar = a.Scaled(e, m.matrix(e), symmetric)
	if symmetric {
		m.lar.NearNullSpace = divided(e, a.NearNullSpace, m.left)
	}
	m.inner = build(m.lar)
	return m
}

// Refresh implements Refresher.
func (s *scaled) Refresh() {
	e := s.e.Sub()
	defer e.Close()
	s.lar.Update(s.matrix(e))
}

// matrix returns LAR, which shares A's pattern.
func (s *scaled) matrix(e *local.Env) dist.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	a := s.a.CSR
	left, right := tmp.FetchVec(s.left), tmp.FetchVec(dist.WithGhosts(tmp, a.Halo, s.right))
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
func divided(e *local.Env, vectors []ops.Vec, d ops.Vec) (quotients []ops.Vec) {
	for _, v := range vectors {
		q := e.Vec(d.Len)
		e.Copy(q, d)
		e.Kernels.Reciprocal(e.Scratch, q)
		e.Kernels.PointwiseMul(q, 1, q, v)
		quotients = append(quotients, q)
	}
	return quotients
}

// Solve implements Method. The monitor sees the scaled residuals, brought to the
// size of the true one at the start; whoever needs more than that checks afterwards.
func (s *scaled) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	e := m.Env
	// LAR·y = L(b − Ax)
	r := Residual(b, s.a, x)
	e.Kernels.PointwiseMul(s.r, 1, s.left, r)
	norm := m.Norm
	if _, ok := norm.(Plain); !ok { // the others are for A's own residuals
		norm = Plain{e, dist.L2}
	}
	outer := m.Substitute(r, s.r, norm)
	s.y.Zero = true
	s.inner.Solve(s.r, &s.y, m)
	m.Restore(outer)
	// x = x + Ry
	e.Kernels.PointwiseMul(s.r, 1, s.right, s.y.Materialise(e))
	x.Axpy(e, ops.Const(1), s.r)
}
