// Package relax holds the stationary methods that multigrid smooths with. Each
// is a method.Stepper.
package relax

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Jacobi is the step x += ω·D∘(b − Ax), for any weights D.
type Jacobi struct {
	Env   *local.Env
	A     linop.Relaxer
	D     ops.Vec
	Omega float64
}

// Step implements method.Stepper.
func (j *Jacobi) Step(b ops.Vec, x *method.Iterate) { j.step(b, x, 1, 0, 1) }

// step sets x to keep·x + old·(the x before) + scale·ω·D∘(b − Ax), in one pass
// over the matrix, or none if x is zero. It leaves the former x in x.Spare.
func (j *Jacobi) step(b ops.Vec, x *method.Iterate, keep, old, scale float64) {
	if x.Zero {
		j.Env.Kernels.PointwiseMul(x.Spare, scale*j.Omega, j.D, b)
	} else {
		j.A.Relax(x.Spare, keep, old, scale*j.Omega, j.D, b, x.Vec)
	}
	x.Swap()
}
