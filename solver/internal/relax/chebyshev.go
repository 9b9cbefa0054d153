package relax

import (
	"math"

	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Interval is a part of the spectrum, on one side of zero, with Min nearer to it.
type Interval struct{ Min, Max float64 }

// A recurrence takes one step of a three-term iteration, as jacobiStepper.step does.
type recurrence interface {
	step(b ops.Vec, x *method.Iterate, keep, old, scale float64)
}

type chebyshev struct {
	recurrence
	Interval
	degree int
}

// Chebyshev returns the step that multiplies the error by the polynomial in
// M⁻¹A of the given degree that is smallest on the interval.
func Chebyshev(e *local.Env, a linop.Op, m linop.Preconditioner, degree int, on Interval) method.Stepper {
	return &chebyshev{&preconditioned{e, a, m, e.Vec(linop.Rows(a))}, on, degree}
}

// Chebyshev is the function Chebyshev with j as M.
func (j Jacobi) Chebyshev(e *local.Env, degree int, on Interval) method.Stepper {
	return &chebyshev{j.stepper(e), on, degree}
}

// Step follows Saad's Iterative Methods for Sparse Linear Systems, section 12.3.
func (c *chebyshev) Step(b ops.Vec, x *method.Iterate) {
	if c.Max == 0 { // the matrix is zero
		return
	}
	centre, radius := (c.Max+c.Min)/2, (c.Max-c.Min)/2
	fromZero := x.Zero
	// x₁ = x₀ + M⁻¹r₀/centre
	c.step(b, x, 1, 0, 1/centre)
	rho := radius / centre
	for k := 1; k < c.degree; k++ {
		// xₖ₊₁ = xₖ + ρₖ₋₁ρₖ(xₖ − xₖ₋₁) + (2ρₖ/radius)M⁻¹rₖ
		next := 1 / (2*centre/radius - rho)
		momentum := rho * next
		old := -momentum
		if k == 1 && fromZero {
			old = 0
		}
		c.step(b, x, 1+momentum, old, 2*next/radius)
		rho = next
	}
}

type preconditioned struct {
	e *local.Env
	a linop.Op
	m linop.Preconditioner
	r ops.Vec
}

func (p *preconditioned) step(b ops.Vec, x *method.Iterate, keep, old, scale float64) {
	e := p.e
	r := b
	if !x.Zero {
		r = p.r
		p.a.Apply(r, b, -1, x.Vec)
	}
	switch z := p.m.Apply(r); {
	case x.Zero:
		e.Scale(x.Spare, ops.Const(scale), z)
	case old == 0:
		e.Kernels.Axpby(x.Spare, ops.Const(scale), z, ops.Const(keep), x.Vec)
	default:
		e.Kernels.Axpby(x.Spare, ops.Const(scale), z, ops.Const(old), x.Spare)
		e.Axpy(x.Spare, ops.Const(keep), x.Vec)
	}
	x.Swap()
}

type polynomial struct {
	*jacobiStepper
	steps []float64
}

// Polynomial returns degree steps of x += τ(b − Ax). The 1/τ are the positive
// roots of the Chebyshev polynomial T_{2·degree+1} in the variable √λ, moved so
// that the lowest would be at zero and the end of their range at A's row-sum bound. It has no work vectors.
func Polynomial(e *local.Env, a *linop.Assembled, degree int) method.Stepper {
	p := &polynomial{jacobiStepper: Jacobi{a, linop.Diagonal{Points: e.Filled(a.Rows, 1)}, 1}.stepper(e)}
	bound := a.RowSumBound()
	if bound == 0 {
		return p
	}
	angle := math.Pi / float64(4*degree+2)
	sin, cos := math.Sincos(angle)
	for k := range degree {
		root := math.Cos(float64(2*k+1) * angle)
		p.steps = append(p.steps, cos*cos/(root*root-sin*sin)/bound)
	}
	return p
}

func (p *polynomial) Step(b ops.Vec, x *method.Iterate) {
	for _, tau := range p.steps {
		p.step(b, x, 1, 0, tau)
	}
}
