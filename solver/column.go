package solver

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// column is the vectors with which one right-hand side is solved. They are in double
// precision, even if the caller's and the methods' are in single.
type column struct {
	e *local.Env
	columnKey
	b      ops.Vec
	inside *ops.Vec // b without its part in the declared null space, where that is known
	x      method.Iterate
	// norm is the configured one. rowScaled is nil if the rows' sizes are not known.
	norm, rowScaled method.Norm
}

// columnKey tells a solver's columns apart.
type columnKey struct {
	scalar ops.Type // of the caller's vectors
	index  int      // from 1 among several right-hand sides, and 0 for a lone one
}

// columnFor returns the one of that key. The first solve that needs it makes it, and it lasts as long as the set-up.
func (s *Solver) columnFor(p *prepared, key columnKey) *column {
	if c := p.columns[key]; c != nil {
		return c
	}
	e, n := s.numbers.As(key.scalar&^ops.F32), linop.Rows(p.a)
	if key.index > 0 { // its kernels are mingled with the other columns'
		e.Graphs = nil
	}
	c := &column{e: e, columnKey: key, norm: method.Plain{Env: e}}
	p.columns[key] = c
	s.r.ifFailed(func() {
		delete(p.columns, key)
		e.Close()
	})
	if first := p.stages[0]; first.newRunner != nil {
		run := s.runnerFor(first, c, p.a)
		c.norm = first.newNorm(e, func() runner {
			if key.scalar.Single() {
				return first.newRunner(e)
			}
			return run
		})
	}
	c.b, c.x = e.Vec(n), method.NewIterate(e, n)
	if p.weights != nil {
		c.rowScaled = rowScaledNorm(e, *p.weights)
	}
	if a, ok := p.a.(*linop.Assembled); ok && len(s.system.matrix.null) > 0 && a.Properties().Symmetric {
		c.inside = new(e.Vec(n))
	}
	return c
}

// runnerFor returns a stage's method for a column, on the system a.
func (s *Solver) runnerFor(st *stage, c *column, a linop.Op) runner {
	run, ok := st.runners[c]
	if ok {
		return run
	}
	e := st.e.As(c.e.Type)
	e.Graphs = c.e.Graphs
	runners := st.runners
	s.r.ifFailed(func() {
		delete(runners, c)
		e.Close()
	})
	if c.scalar.Single() {
		single := e.As(c.scalar)
		run.method = method.Rounded(e, single, a, st.newRunner(single).method)
	} else {
		run = st.newRunner(e)
	}
	runners[c] = run
	return run
}

// epsilon is the rounding error of the caller's vectors.
func (c *column) epsilon() float64 {
	if c.scalar.Single() {
		return 0x1p-23
	}
	return 0x1p-52
}

// given views x.Spare as a vector of the caller's type, or returns v itself if that is one.
func (c *column) given(v ops.Vec) ops.Vec {
	if c.scalar.Single() {
		return ops.Vec{Ptr: c.x.Spare.Ptr, Len: v.Len, Type: c.scalar}
	}
	return v
}

// load copies one of the caller's vectors to v, and returns its largest magnitude on any rank.
// If that is not finite, the error says where it is on this one, or is nil.
func (c *column) load(from vector, name string, v ops.Vec) (largest float64, err error) {
	e, given := c.e, c.given(v)
	from.load(e, name, given)
	if given != v {
		e.Copy(v, given)
	}
	if largest = e.Amax(v.Real()); !finite(largest) && !e.Failed() {
		err = from.notFinite(name)
	}
	if e.Call.Task == nil { // among several, it fails only its own column
		e.Fail(err)
	}
	return dist.Max(e, largest), err
}

// store undoes load.
func (c *column) store(to vector, v ops.Vec) {
	given := c.given(v)
	if given != v {
		c.e.Copy(given, v)
	}
	to.store(c.e, given)
}
