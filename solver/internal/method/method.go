// Package method is what the iterative methods have in common: the iterate, the
// monitor that stops them, and one interface through which any of them can
// precondition or smooth another. Running a method is collective.
package method

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// A Method improves a solution of the system that it was set up for.
type Method interface {
	// Solve iterates on x until m says to stop, and at least once. It allocates nothing.
	Solve(b ops.Vec, x *Iterate, m *Monitor)
}

// A Factory is something that has been set up. It makes a copy that can run, with work vectors of the
// Env's type. The copies share all that set-up made, and serve one right-hand side each.
type Factory[T any] func(e *local.Env) T

// A Stepper is one step of a stationary iteration, x += M⁻¹(b − Ax).
type Stepper interface {
	Step(b ops.Vec, x *Iterate)
}

// Stationary makes a Method of a Stepper.
type Stationary struct {
	A linop.Op
	Stepper
}

// Solve implements Method.
func (s Stationary) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	for more := true; more; {
		s.Step(b, x)
		var r ops.Vec
		if m.Active {
			r = Residual(b, s.A, x)
		}
		more = m.Next(m.Measure(r))
	}
}

// Unmonitored returns the Inner that repeats a step.
func Unmonitored(e *local.Env, a linop.Op, s Stepper) *Inner {
	return &Inner{A: a, Method: Stationary{A: a, Stepper: s}, Monitor: Monitor{Env: e}}
}

// Correction returns the step x += ωM⁻¹(b − Ax).
func Correction(e *local.Env, a linop.Op, omega float64, m linop.Preconditioner) Stepper {
	return &correction{e, a, omega, m}
}

type correction struct {
	e     *local.Env
	a     linop.Op
	omega float64
	m     linop.Preconditioner
}

func (c *correction) Step(b ops.Vec, x *Iterate) {
	x.Axpy(c.e, ops.Const(c.omega), c.m.Apply(Residual(b, c.a, x)))
}

// Inner is a method inside another, with the monitor that stops it.
type Inner struct {
	A       linop.Op
	Method  Method
	Monitor Monitor
	// Post, unless nil, takes a smoother's place after the coarse correction.
	Post *Inner
}

// Run does at most so many iterations on x.
func (in *Inner) Run(b ops.Vec, x *Iterate, iterations int) {
	if iterations == 0 {
		return
	}
	m := &in.Monitor
	var rhs, initial float64
	if m.Active {
		m.Norm.Start(b, x)
		rhs, initial = m.Measure(b), m.Measure(Residual(b, in.A, x))
	}
	m.Begin(iterations, rhs, initial)
	if !m.Active || initial > m.Target {
		in.Method.Solve(b, x, m)
	}
}

// Preconditioner returns in, run for so many iterations from a zero guess.
func (in *Inner) Preconditioner(e *local.Env, iterations int) linop.Preconditioner {
	return &fromZero{inner: in, iterations: iterations, graph: e.NewCUDAGraph(), start: NewIterate(e, linop.Rows(in.A))}
}

type fromZero struct {
	inner      *Inner
	iterations int
	graph      ops.CUDAGraph
	start, x   Iterate // x is reset to start, so that every call makes the same launches
}

func (p *fromZero) Apply(r ops.Vec) ops.Vec {
	p.graph.Begin()
	defer p.graph.End()
	p.x = p.start
	p.inner.Run(r, &p.x, p.iterations)
	return p.x.Materialise(p.inner.Monitor.Env)
}
