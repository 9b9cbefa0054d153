package relax

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// InHalves returns the smoother that takes j's step on the rows where first is 1, and then on those
// where second is. After a coarse correction it takes them the other way round, which keeps a cycle symmetric.
func (j Jacobi) InHalves(first, second ops.Vec) method.Factory[*method.Inner] {
	return func(e *local.Env) *method.Inner {
		y := e.Vec(j.A.Rows)
		on := func(rows ops.Vec) method.Stepper {
			return method.Correction(e, j.A, j.Omega, linop.Func(func(r ops.Vec) ops.Vec {
				j.D.Mul(e, y, 1, r)
				linop.Diagonal{Points: rows}.Mul(e, y, 1, y)
				return y
			}))
		}
		smoother := method.Unmonitored(e, j.A, inTurn{on(first), on(second)})
		smoother.Post = method.Unmonitored(e, j.A, inTurn{on(second), on(first)})
		return smoother
	}
}

type inTurn []method.Stepper

func (steps inTurn) Step(b ops.Vec, x *method.Iterate) {
	for _, s := range steps {
		s.Step(b, x)
	}
}
