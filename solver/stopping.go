package solver

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

var plainNorms = map[Norm]dist.NormKind{L2: dist.L2, L1: dist.L1, L1Scaled: dist.L1Scaled, LMax: dist.LMax}

// normOf returns the setUpMethod.newNorm of c.
func normOf(c Config, p problem) func(*local.Env, func() runner) method.Norm {
	return func(e *local.Env, run func() runner) method.Norm {
		switch a := p.sizes(); {
		case c.Norm == RowScaled:
			return rowScaledNorm(e, *p.weights)
		case c.Norm == Preconditioned:
			r := run()
			if r.preconditioner == nil { // a method that has none is its own
				r.preconditioner = (&method.Inner{A: p.a, Method: r.method, Monitor: method.Monitor{Env: e}}).Preconditioner(e, 1)
			}
			return method.Preconditioned(e, r.preconditioner, e.Vec(linop.Rows(p.a)))
		case c.Norm == L1Normalized:
			return method.Normalised(e, p.a)
		case c.ComponentNorms && a != nil && a.BlockSize() > a.Parts:
			to := map[Convergence]method.Reference{RelativeToRHS: method.RightHandSide, RelativeToInitial: method.FirstResidual, RelativeToMax: method.FirstResidual}
			return method.NewComponents(e, p.a, plainNorms[c.Norm], a.BlockSize()/a.Parts, to[c.Convergence])
		}
		return method.Plain{Env: e, Kind: plainNorms[c.Norm]}
	}
}

func rowScaledNorm(e *local.Env, weights ops.Vec) method.Norm {
	scratch := e.Vec(weights.Len)
	return method.Preconditioned(e, linop.Diagonal{Points: weights}.Preconditioner(e, scratch, 1), scratch)
}

func newMonitor(e *local.Env, c Config, norm method.Norm) method.Monitor {
	m := method.Monitor{Env: e, Active: c.Monitor != nil && *c.Monitor, Norm: norm, RowScaled: c.Norm == RowScaled || c.Norm == Preconditioned}
	switch c.Convergence {
	case RelativeToRHS:
		m.Rule.OfRHS = c.Tolerance
	case RelativeToInitial:
		m.Rule.OfInitial = c.Tolerance
	case RelativeToMax:
		m.Rule.OfMax = c.Tolerance
	case Absolute, AbsoluteOrRelative:
		m.Rule.Absolute, m.Rule.OfInitial = c.Tolerance, c.RelativeTolerance
	}
	return m
}
