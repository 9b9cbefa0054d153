// Package krylov holds the Krylov methods, each written once over method.Env.
// All are preconditioned on the right or symmetrically, so the residual that they
// report is that of the system itself.
package krylov

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

var one = ops.Const(1)

type cg struct {
	e        method.Env
	a        *dist.SELL
	m        method.Preconditioner
	flexible bool
	graph    ops.Batch
	r, p     ops.Vec
	scalars  ops.Vec
	seen     [2]float64 // the first two scalars, on the host
}

// CG returns the conjugate gradients of Hestenes and Stiefel (1952) or, if
// flexible, Notay's variant (2000), which makes each direction conjugate to the
// last whatever the preconditioner has done.
func CG(e method.Env, a *method.Operator, m method.Preconditioner, flexible bool) method.Method {
	return &cg{e: e, a: a.SELL, m: m, flexible: flexible, graph: e.CUDAGraph(), r: e.Vec(a.Rows), p: e.Vec(a.Rows), scalars: e.Vec(5)}
}

func (c *cg) Solve(b ops.Vec, x *method.Iterate, mon *method.Monitor) {
	e, r, p, q := c.e, c.r, c.p, x.Spare
	rr, pq, zq, rz, rzOld := c.scalars.At(0), c.scalars.At(1), c.scalars.At(2), c.scalars.At(3), c.scalars.At(4)
	e.ResidualTo(r, b, c.a, x)
	// With a zero direction before it, the first iteration is like the rest, and one graph serves them all.
	e.Materialise(x)
	e.Fill(c.scalars, 0)
	e.Fill(p, 0)
	if c.flexible {
		e.Fill(q, 0)
	}
	for first, negative := true, false; ; first = false {
		c.graph.Begin()
		z := c.m.Apply(r)
		e.Scale(rzOld.Vec(), one, rz.Vec())
		e.Dot(rz, r, z)
		beta := ops.Ratio(rz, rzOld)
		if c.flexible {
			e.Dot(zq, z, q)
			beta = ops.Ratio(zq, pq).Neg()
		}
		e.Axpby(p, one, z, beta, p)
		e.SpMVDot(pq, q, c.a, p)
		alpha := ops.Ratio(rz, pq)
		e.Update(x, alpha, p)
		e.AxpyDot(rr, r, alpha.Neg(), q, r)
		c.graph.End()

		if mon.Active {
			e.Read(c.seen[:], c.scalars.Slice(0, 2))
		}
		if !mon.Next(mon.MeasureSquared(r, c.seen[0])) {
			return
		}
		curvature := c.seen[1]
		if first {
			negative = curvature < 0
		}
		if mon.Active && (curvature == 0 || curvature < 0 != negative) {
			mon.Halt(method.Breakdown, "CG found that the matrix is not definite")
			return
		}
	}
}
