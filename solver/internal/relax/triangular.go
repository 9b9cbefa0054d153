package relax

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// triangular is the step x += ωM⁻¹(b − Ax), with M = D + L or, if backward,
// M = (D + L)D⁻¹(D + U), in the order of the colours. M has no entries between
// ranks, so among those it is Jacobi's step.
type triangular struct {
	e            *local.Env
	a            linop.Op
	lower, upper ops.Matrix
	d, y         ops.Vec // D⁻¹, and scratch
	classes      []ops.Ints
	omega        float64
	backward     bool
}

func (t *triangular) Step(b ops.Vec, x *method.Iterate) {
	e := t.e
	r := method.Residual(b, t.a, x)
	// y = (D + L)⁻¹r, then if backward y = (D + U)⁻¹Dy
	e.Kernels.Fill(t.y, 0)
	for _, rows := range t.classes {
		e.Kernels.RelaxRows(rows, t.d, r, t.lower, t.y)
	}
	for k := len(t.classes) - 2; k >= 0 && t.backward; k-- { // the last colour has nothing in U
		e.Kernels.RelaxRows(t.classes[k], t.d, ops.Vec{}, t.upper, t.y)
	}
	x.Axpy(e, ops.Const(t.omega), t.y)
}

// GaussSeidel returns a sweep through the colours and, if symmetric, back again.
func GaussSeidel(e *local.Env, a *linop.Assembled, omega float64, symmetric bool) method.Stepper {
	m := a.CSR.Matrix
	c := e.Stages.Colour(e.Scope, m)
	t := &triangular{
		e: e, a: a, classes: c.Classes, omega: 1, d: e.Vec(a.Rows), y: e.Vec(a.Rows),
		lower: e.Stages.Triangular(e.Scope, m, c.Of, false),
	}
	e.Scale(t.d, ops.Const(omega), a.InverseDiagonal())
	if symmetric {
		t.backward, t.omega, t.upper = true, 2-omega, e.Stages.Triangular(e.Scope, m, c.Of, true)
	}
	return t
}
