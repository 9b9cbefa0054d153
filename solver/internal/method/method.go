package method

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
)

// A Method improves a solution of the system that it was set up for.
type Method interface {
	// Solve iterates on x until m says to stop, and at least once. It allocates nothing.
	Solve(b ops.Vec, x *Iterate, m *Monitor)
}

// A Follower is a Method that iterates on a matrix of its own, derived from the system's.
type Refresher interface {
	// Refresh derives it again, from the system's present coefficients.
	Refresh()
}

// A Preconditioner solves roughly.
type Preconditioner interface {
	// Apply returns about A⁻¹r, in a vector that the caller may only read, and
	// only until it next changes r or calls Apply. It stops short if Caller ends.
	Apply(r ops.Vec) ops.Vec
}

// Iterate is a solution in the making. A method that cannot work in place writes
// to Spare and swaps, so that no step ends with a copy.
type Iterate struct {
	Vec ops.Vec
	// Spare is scratch for whichever method is working on Vec.
	Spare ops.Vec
	// Zero says that the solution is zero, and that Vec has no contents.
	Zero bool
}

// Iterate returns a zero solution.
func (e Env) Iterate(n int) Iterate { return Iterate{e.Vec(n), e.Vec(n), true} }

// Swap makes Spare the solution.
func (x *Iterate) Swap() { x.Vec, x.Spare, x.Zero = x.Spare, x.Vec, false }

// Materialise returns x as a plain vector, writing its zeros if need be.
func (e Env) Materialise(x *Iterate) ops.Vec {
	if x.Zero {
		e.Fill(x.Vec, 0)
		x.Zero = false
	}
	return x.Vec
}

// Update sets x += a·v.
func (e Env) Update(x *Iterate, a ops.Coef, v ops.Vec) {
	if x.Zero {
		e.Scale(x.Vec, a, v)
		x.Zero = false
		return
	}
	e.Axpy(x.Vec, a, v)
}

// Residual returns b − Ax to be read: in x.Spare or, if x is zero, b itself.
func (e Env) Residual(b ops.Vec, a *dist.SELL, x *Iterate) ops.Vec {
	if x.Zero {
		return b
	}
	e.SpMV(x.Spare, b, -1, a, x.Vec)
	return x.Spare
}

// ResidualTo sets r = b − Ax.
func (e Env) ResidualTo(r, b ops.Vec, a *dist.SELL, x *Iterate) {
	if x.Zero {
		e.Copy(r, b)
		return
	}
	e.SpMV(r, b, -1, a, x.Vec)
}

// A Stepper is one step of a stationary iteration.
type Stepper interface {
	Step(b ops.Vec, x *Iterate)
}

// Stationary makes a Method of a Stepper.
type Stationary struct {
	A *Operator
	Stepper
}

// Solve implements Method.
func (s Stationary) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	for more := true; more; {
		s.Step(b, x)
		var r ops.Vec
		if m.Active {
			r = m.Env.Residual(b, s.A.SELL, x)
		}
		more = m.Next(m.Measure(r))
	}
}

// Inner is a method inside another, with the monitor that stops it.
type Inner struct {
	A       *Operator
	Method  Method
	Monitor Monitor
}

// Run runs at most so many iterations on x.
func (in *Inner) Run(b ops.Vec, x *Iterate, iterations int) {
	if iterations == 0 {
		return
	}
	m := &in.Monitor
	var rhs, initial float64
	if m.Active {
		rhs, initial = m.Measure(b), m.Measure(m.Env.Residual(b, in.A.SELL, x))
	}
	if m.Begin(iterations, rhs, initial); !m.Active || initial > m.Target {
		in.Method.Solve(b, x, m)
	}
}

// Preconditioner returns in, run for so many iterations from a zero guess.
func (in *Inner) Preconditioner(e Env, iterations int) Preconditioner {
	return &fromZero{in, iterations, e.CUDAGraph(), e.Iterate(in.A.Rows), Iterate{}}
}

type fromZero struct {
	*Inner
	iterations int
	graph      ops.Batch
	start, x   Iterate // x is reset to start, so that every call makes the same launches
}

func (p *fromZero) Apply(r ops.Vec) ops.Vec {
	p.graph.Begin()
	defer p.graph.End()
	p.x = p.start
	p.Run(r, &p.x, p.iterations)
	return p.Monitor.Env.Materialise(&p.x)
}

// Identity is no preconditioner.
type Identity struct{}

// Apply implements Preconditioner.
func (Identity) Apply(r ops.Vec) ops.Vec { return r }
