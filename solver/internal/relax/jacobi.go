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
	return j.stepper(e)
}

func (j Jacobi) stepper(e *local.Env) *jacobiStepper {
	s := &jacobiStepper{e: e, Jacobi: j}
	if j.D.Blocks != nil {
		s.r = e.Vec(j.A.Rows)
	}
	return s
}

type jacobiStepper struct {
	e *local.Env
	Jacobi
	r ops.Vec // for blocks; without them a step is one kernel
}

func (j *jacobiStepper) Step(b ops.Vec, x *method.Iterate) { j.step(b, x, 1, 0, 1) }

// step sets x to keep·x + old·(the x before) + scale·ω·D(b − Ax), in one pass
// over the matrix, or none if x is zero. It leaves the former x in x.Spare.
func (j *jacobiStepper) step(b ops.Vec, x *method.Iterate, keep, old, scale float64) {
	switch k := scale * j.Omega; {
	case x.Zero:
		j.D.Mul(j.e, x.Spare, k, b)
	case j.D.Blocks == nil:
		j.A.Relax(x.Spare, keep, old, k, j.D.Points, b, x.Vec)
	default:
		kept := x.Vec
		if old != 0 {
			j.e.Kernels.Axpby(x.Spare, ops.Const(keep), x.Vec, ops.Const(old), x.Spare)
			kept = x.Spare
		} else if keep != 1 {
			j.e.Scale(x.Spare, ops.Const(keep), x.Vec)
			kept = x.Spare
		}
		j.A.Apply(j.r, b, -1, x.Vec)
		j.D.Blocks.Apply(x.Spare, kept, k, j.r)
	}
	x.Swap()
}
