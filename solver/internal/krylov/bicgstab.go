package krylov

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

type bicgstab struct {
	e               method.Env
	a               *dist.SELL
	m               method.Preconditioner
	graph           ops.Batch
	r, shadow, p, v ops.Vec
	scalars         ops.Vec
	seen            [5]float64
}

// BiCGStab returns van der Vorst's method (1992). An iteration has two products.
func BiCGStab(e method.Env, a *method.Operator, m method.Preconditioner) method.Method {
	v := e.Vecs(4, a.Rows)
	return &bicgstab{e: e, a: a.SELL, m: m, graph: e.CUDAGraph(), r: v[0], shadow: v[1], p: v[2], v: v[3], scalars: e.Filled(5, 0)}
}

func (s *bicgstab) Solve(b ops.Vec, x *method.Iterate, mon *method.Monitor) {
	const atRR, atRho, atSigma, atTR, atTT = 0, 1, 2, 3, 4
	e, r, p, v, t := s.e, s.r, s.p, s.v, x.Spare
	rr, rho, sigma := s.scalars.At(atRR), s.scalars.At(atRho), s.scalars.At(atSigma)
	tr, tt := s.scalars.At(atTR), s.scalars.At(atTT)
	alpha, omega := ops.Ratio(rho, sigma), ops.Ratio(tr, tt)
	e.ResidualTo(r, b, s.a, x)
	for fresh := true; ; {
		s.graph.Begin()
		if fresh {
			e.Copy(s.shadow, r)
			e.Copy(p, r)
			e.Dot(rho, r, r)
		} else { // p = r + β(p − ωv), where β = (ρ/σ)/ω with the new ρ and the old σ
			e.Axpby(p, ops.Ratio(tt, tr), p, one.Neg(), v)
			e.Axpby(p, one, r, ops.Ratio(rho, sigma), p)
		}
		z := s.m.Apply(p)
		if e.Caller.Err() != nil { // the preconditioner may have stopped short, and α could be anything
			s.graph.End()
			mon.Halt(method.Cancelled, "")
			return
		}
		e.Apply(v, s.a, z)
		e.Dot(sigma, s.shadow, v)
		e.Update(x, alpha, z)
		e.Axpy(r, alpha.Neg(), v)

		z = s.m.Apply(r)
		e.Apply(t, s.a, z)
		e.Dot(tr, t, r)
		e.Dot(tt, t, t)
		e.Update(x, omega, z)
		e.AxpyDot(rr, r, omega.Neg(), t, r)
		e.Dot(rho, s.shadow, r)
		s.graph.End()

		if mon.Active {
			e.Read(s.seen[:], s.scalars)
		}
		if !mon.Next(mon.MeasureSquared(r, s.seen[atRR])) {
			return
		}
		if mon.Active && fresh && s.seen[atSigma] == 0 {
			mon.Halt(method.Breakdown, "BiCGStab found r·Ar = 0")
			return
		}
		// Any other zero is bad luck with the shadow vector, which a new one mends.
		fresh = mon.Active && (s.seen[atRho] == 0 || s.seen[atSigma] == 0 || s.seen[atTR] == 0)
	}
}
