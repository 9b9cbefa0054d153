// Package krylov holds the Krylov methods, each written once over a linear operator.
// All are preconditioned on the right or symmetrically, so the residual that they
// report is that of the system itself.
//
// For complex vectors, x·y conjugates x. Their scalars stay on the device: a dot product writes one, and a later kernel
// divides it by another. So an iteration waits only to test its residual.
package krylov

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

var one = ops.Const(1)

type cg struct {
	e        *local.Env
	a        linop.Op
	m        linop.Preconditioner
	flexible bool
	graph    ops.CUDAGraph
	r, p     ops.Vec // the residual and the search direction
	scalars  local.Scalars
}

// CG returns the conjugate gradients of Hestenes and Stiefel (1952) or, if
// flexible, Notay's variant (2000), which makes each direction conjugate to the
// last whatever the preconditioner has done.
func CG(e *local.Env, a linop.Op, m linop.Preconditioner, flexible bool) method.Method {
	n := linop.Rows(a)
	return &cg{e: e, a: a, m: m, flexible: flexible, graph: e.NewCUDAGraph(), r: e.Vec(n), p: e.Vec(n), scalars: e.Scalars(5)}
}

func (c *cg) Solve(b ops.Vec, x *method.Iterate, monitor *method.Monitor) {
	e, r, p, q := c.e, c.r, c.p, x.Spare
	rr, pq, zq, rho, rhoOld := c.scalars.At(0), c.scalars.At(1), c.scalars.At(2), c.scalars.At(3), c.scalars.At(4)

	// r = b − Ax
	method.ResidualTo(e, r, b, c.a, x)
	// p = 0 and ρ = 0, which make β = 0 at first. So one CUDA graph serves for every iteration.
	x.Materialise(e)
	c.scalars.Clear()
	e.Kernels.Fill(p, 0)
	if c.flexible {
		e.Kernels.Fill(q, 0)
	}
	for first, negative := true, false; ; first = false {
		c.graph.Begin()
		// z = M⁻¹r
		z := c.m.Apply(r)
		// ρ = r·z, which is real if M is Hermitian
		e.Scale(rhoOld.Vec(), one, rho.Vec())
		dist.Dot(e, rho, r.Real(), z.Real())
		// β = ρ/ρ_old or, if flexible, β = −(q·z)/(p·q)
		beta := ops.Ratio(rho, rhoOld)
		if c.flexible {
			dist.Dot(e, zq, q, z)
			beta = ops.Ratio(zq, pq).Neg()
		}
		// p = z + βp
		e.Kernels.Axpby(p, one, z, beta, p)
		// q = Ap, α = ρ/(p·q)
		linop.MulDot(e, pq, q, c.a, p)
		alpha := ops.Ratio(rho, pq)
		// x = x + αp
		x.Axpy(e, alpha, p)
		// r = r − αq, and r·r
		dist.AxpyDot(e, rr, r.Real(), alpha.Neg(), q.Real(), r.Real())
		c.graph.End()

		var squared, pAp float64
		if monitor.Active {
			onHost := c.scalars.Read(2)
			squared, pAp = real(onHost[0]), real(onHost[1])
		}
		if !monitor.Next(monitor.MeasureSquared(r, squared)) {
			return
		}
		// If A is definite, p·Ap keeps one sign.
		if first {
			negative = pAp < 0
		}
		if monitor.Active && (pAp == 0 || pAp < 0 != negative) {
			monitor.Halt(method.Breakdown, "CG found that the matrix is not definite")
			return
		}
	}
}
