// Package krylov holds the Krylov methods, each written once over a linear operator.
// All are preconditioned on the right or symmetrically, so the residual that they
// report is that of the system itself.
//
// For complex vectors, x·y conjugates x. Their scalars stay on the device: a dot product writes one, and a later kernel
// divides it by another. So on one rank an iteration waits only to test its residual.
// On several it waits for each reduction, and dot products share those where they can.
package krylov

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

var one = ops.Const(1)

// span views n neighbours of a local.Scalars, from first on.
func span(first ops.Scalar, n int) ops.Vec { return first.Vec().Slice(0, 2*n) }

// cancellation is the least share of r·r that CG trusts a difference to have left.
const cancellation = 1e-8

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
	return &cg{e: e, a: a, m: m, flexible: flexible, graph: e.NewCUDAGraph(), r: e.Vec(n), p: e.Vec(n), scalars: e.Scalars(7)}
}

func (c *cg) Solve(b ops.Vec, x *method.Iterate, monitor *method.Monitor) {
	e, r, p, q := c.e, c.r, c.p, x.Spare
	rr, pq, rq, qq := c.scalars.At(0), c.scalars.At(1), c.scalars.At(2), c.scalars.At(3)
	rho, zq, rhoOld := c.scalars.At(4), c.scalars.At(5), c.scalars.At(6)
	// Several ranks find the new r·r as r·r − 2α(r·q) + α²(q·q), whose terms share the reduction of p·q.
	expand := !e.Alone() && monitor.Active && monitor.IsL2()

	// r = b − Ax
	method.ResidualTo(e, r, b, c.a, x)
	// p = 0 and ρ = 0, which make β = 0 at first. So one CUDA graph serves for every iteration.
	x.Materialise(e)
	c.scalars.Clear()
	e.Kernels.Fill(p, 0)
	if c.flexible {
		e.Kernels.Fill(q, 0)
	}
	if expand {
		e.Kernels.Dot(rr, r.Real(), r.Real())
	}
	for first, negative := true, false; ; first = false {
		c.graph.Begin()
		// z = M⁻¹r
		z := c.m.Apply(r)
		// ρ = r·z, which is real if M is Hermitian
		e.Scale(rhoOld.Vec(), one, rho.Vec())
		e.Kernels.Dot(rho, r.Real(), z.Real())
		// β = ρ/ρ_old or, if flexible, β = −(q·z)/(p·q)
		beta := ops.Ratio(rho, rhoOld)
		if c.flexible {
			e.Kernels.Dot(zq, q, z)
			beta = ops.Ratio(zq, pq).Neg()
		}
		rz := c.sum(rho, 2)[0]
		// p = z + βp
		e.Kernels.Axpby(p, one, z, beta, p)
		// q = Ap, α = ρ/(p·q)
		linop.LocalMulDot(e, pq, q, c.a, p)
		if expand {
			e.Kernels.Dot(rq, r.Real(), q.Real())
			e.Kernels.Dot(qq, q.Real(), q.Real())
		}
		sums := c.sum(rr, 4)
		alpha := ops.Ratio(rho, pq)
		// x = x + αp
		x.Axpy(e, alpha, p)
		// r = r − αq, and r·r
		e.Kernels.AxpyDot(rr, r.Real(), alpha.Neg(), q.Real(), r.Real())
		c.graph.End()

		var squared, pAp float64
		switch {
		case !monitor.Active:
		case e.Alone():
			onHost := c.scalars.Read(2)
			squared, pAp = real(onHost[0]), real(onHost[1])
		default:
			pAp = sums[1]
			step := rz / pAp
			squared = sums[0] - step*(2*sums[2]-step*sums[3])
			if expand && !(squared > cancellation*sums[0]) {
				squared = dist.Sum(e, e.Value(rr))
			}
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

// sum adds up n scalars over the ranks. If there are several, it returns the real parts too.
func (c *cg) sum(first ops.Scalar, n int) (sums [4]float64) {
	dist.AllReduce(c.e, span(first, n))
	for i := range n {
		sums[i] = c.e.Inbox[2*i]
	}
	return sums
}
