package krylov

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

type bicgstab struct {
	e               *local.Env
	a               linop.Op
	m               linop.Preconditioner
	graph           ops.CUDAGraph
	r, shadow, p, v ops.Vec
	scalars         local.Scalars
}

// BiCGStab returns van der Vorst's method (1992). An iteration has two products.
func BiCGStab(e *local.Env, a linop.Op, m linop.Preconditioner) method.Method {
	v := e.Vecs(4, linop.Rows(a))
	return &bicgstab{e: e, a: a, m: m, graph: e.NewCUDAGraph(), r: v[0], shadow: v[1], p: v[2], v: v[3], scalars: e.Scalars(5)}
}

func (s *bicgstab) Solve(b ops.Vec, x *method.Iterate, monitor *method.Monitor) {
	const atRR, atRho, atSigma, atTR, atTT = 0, 1, 2, 3, 4 // those that share a reduction are neighbours
	e, r, p, v, t := s.e, s.r, s.p, s.v, x.Spare
	rr, rho, sigma := s.scalars.At(atRR), s.scalars.At(atRho), s.scalars.At(atSigma)
	tr, tt := s.scalars.At(atTR), s.scalars.At(atTT)
	alpha, omega := ops.Ratio(rho, sigma), ops.Ratio(tr, tt)
	method.ResidualTo(e, r, b, s.a, x)
	for fresh := true; ; {
		s.graph.Begin()
		if fresh { // r̂ = p = r, ρ = r̂·r
			e.Copy(s.shadow, r)
			e.Copy(p, r)
			dist.Dot(e, rho, r, r)
		} else { // p = r + β(p − ωv), where β = (ρ/σ)/ω with the new ρ and the old σ
			e.Kernels.Axpby(p, ops.Ratio(tt, tr), p, one.Neg(), v)
			e.Kernels.Axpby(p, one, r, ops.Ratio(rho, sigma), p)
		}
		// z = M⁻¹p, v = Az, α = ρ/σ, where σ = r̂·v
		z := s.m.Apply(p)
		if e.Cancelled() { // the preconditioner may have stopped short, and α could be anything
			s.graph.End()
			monitor.Halt(method.Cancelled, "")
			return
		}
		linop.Mul(v, s.a, z)
		dist.Dot(e, sigma, s.shadow, v)
		// x = x + αz, r = r − αv
		x.Axpy(e, alpha, z)
		e.Axpy(r, alpha.Neg(), v)

		// z = M⁻¹r, t = Az, ω = (t·r)/(t·t)
		z = s.m.Apply(r)
		linop.Mul(t, s.a, z)
		e.Kernels.Dot(tr, t, r)
		e.Kernels.Dot(tt, t, t)
		dist.AllReduce(e, span(tr, 2))
		// x = x + ωz, r = r − ωt, ρ = r̂·r
		x.Axpy(e, omega, z)
		e.Kernels.AxpyDot(rr, r, omega.Neg(), t, r)
		e.Kernels.Dot(rho, s.shadow, r)
		dist.AllReduce(e, span(rr, 2))
		s.graph.End()

		var onHost [5]complex128
		if monitor.Active {
			copy(onHost[:], s.scalars.Read(5))
		}
		if !monitor.Next(monitor.MeasureSquared(r, real(onHost[atRR]))) {
			return
		}
		if monitor.Active && fresh && onHost[atSigma] == 0 {
			monitor.Halt(method.Breakdown, "BiCGStab found r·Ar = 0")
			return
		}
		// Any other zero is bad luck with the shadow vector, which a new one mends.
		fresh = monitor.Active && (onHost[atRho] == 0 || onHost[atSigma] == 0 || onHost[atTR] == 0)
	}
}
