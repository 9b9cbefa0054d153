// Package relax holds the stationary methods that multigrid smooths with. Each
// is a method.Stepper.
package relax

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Jacobi is the step x += ω·D(b − Ax), for any diagonal or block-diagonal D.
type Jacobi struct {
	A     *linop.Assembled
	D     linop.Diagonal
	Omega float64
}

// New is a method.Factory.
func (j Jacobi) New(e *local.Env) method.Stepper {
	if j.D.Blocks != nil {
		return method.Correction(e, j.A, j.Omega, j.D.Preconditioner(e, e.Vec(j.A.Rows), 1))
	}
	return &pointJacobi{e, j}
}

func (j Jacobi) recurrence(e *local.Env) recurrence {
	if j.D.Blocks != nil {
		return &preconditioned{e, j.A, j.D.Preconditioner(e, e.Vec(j.A.Rows), j.Omega), e.Vec(j.A.Rows)}
	}
	return &pointJacobi{e, j}
}

// pointJacobi has no blocks, and so takes one kernel for each step.
type pointJacobi struct {
	e *local.Env
	Jacobi
}

func (j *pointJacobi) Step(b ops.Vec, x *method.Iterate) { j.step(b, x, 1, 0, 1) }

// step sets x to keep·x + old·(the x before) + scale·ω·D∘(b − Ax), in one pass
// over the matrix, or none if x is zero. It leaves the former x in x.Spare.
func (j *pointJacobi) step(b ops.Vec, x *method.Iterate, keep, old, scale float64) {
	if x.Zero {
		j.D.Mul(j.e, x.Spare, scale*j.Omega, b)
	} else {
		j.A.Relax(x.Spare, keep, old, scale*j.Omega, j.D.Points, b, x.Vec)
	}
	x.Swap()
}
