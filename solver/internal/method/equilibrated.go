package method

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// equilibrated is the operator WA, for diagonal W, while a solve is row-scaled, and A otherwise.
type equilibrated struct {
	e       *local.Env
	a       linop.Op
	m       linop.Preconditioner
	inner   Method
	l2      Norm
	w       ops.Vec
	on      bool
	inverse ops.Vec // W⁻¹
	b, y, r ops.Vec // scratch for Solve, Apply and the preconditioner
}

// Equilibrated returns the Krylov method that build makes. When its monitor is RowScaled, it
// solves WAx = Wb with the preconditioner M⁻¹W⁻¹. A method that minimises the residual needs that,
// or it would spend itself on the rounding errors of the largest rows. CG does not.
func Equilibrated(e *local.Env, a linop.Op, m linop.Preconditioner, w ops.Vec, build func(linop.Op, linop.Preconditioner) Method) Method {
	v := e.Vecs(3, w.Len)
	q := &equilibrated{e: e, a: a, m: m, l2: Plain{e, dist.L2}, w: w, inverse: e.Doubles(w.Len), b: v[0], y: v[1], r: v[2]}
	q.inner = build(q, unscale{q})
	return q
}

func (q *equilibrated) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	if !m.RowScaled {
		q.inner.Solve(b, x, m)
		return
	}
	e := q.e
	e.Copy(q.inverse, q.w)
	e.Kernels.Reciprocal(e.Scratch, q.inverse)
	r := Residual(b, q.a, x)
	e.Kernels.PointwiseMul(q.b, 1, q.w, r)
	defer m.Restore(m.Substitute(r, q.b, q.l2))
	e.Kernels.PointwiseMul(q.b, 1, q.w, b)
	q.on = true
	defer func() { q.on = false }()
	q.inner.Solve(q.b, x, m)
}

func (q *equilibrated) Layout() dist.Layout { return q.a.Layout() }

func (q *equilibrated) Apply(y, b ops.Vec, k float64, x ops.Vec) {
	if !q.on {
		q.a.Apply(y, b, k, x)
		return
	}
	linop.Mul(q.y, q.a, x)
	q.e.Kernels.PointwiseMul(q.y, 1, q.w, q.y)
	q.e.Kernels.Axpby(y, ops.Const(k), q.y, ops.Const(1), b)
}

// unscale is the preconditioner of an equilibrated operator.
type unscale struct{ *equilibrated }

func (u unscale) Apply(r ops.Vec) ops.Vec {
	if u.on {
		u.e.Kernels.PointwiseMul(u.r, 1, u.inverse, r)
		r = u.r
	}
	return u.m.Apply(r)
}
