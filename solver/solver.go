package solver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Solver is a method, and once it is set up, what that has worked out about a matrix.
type Solver struct {
	r      *Resources
	config Config // resolved
	shown  atomic.Pointer[shown]

	// The rest is guarded by r.turn.
	env       *local.Env // parent of the next two
	structure *local.Env // what Refresh keeps: the transfers
	numbers   *local.Env // what Refresh makes anew: everything else
	transfers []*amg.Transfers
	matrix    *Matrix // nil until a Setup succeeds
	born      int     // the call of that Setup
	*prepared         // nil unless the last Setup or Refresh succeeded
	closed    bool
}

// shown is what Config and Hierarchy report, without waiting for a call in progress.
type shown struct {
	config Config
	levels []Level
}

// prepared is all that a solve works with.
type prepared struct {
	a *linop.Assembled
	// stages are the methods to try in turn. The first is set up, the others when first needed.
	stages []*stage
	notes  []string
	call   int // the one that made it
	from   int // the version of the matrix that it was made from
	b      ops.Vec
	inside *ops.Vec // b without its part in the declared null space, where that is known
	x      method.Iterate
}

// stage is one outermost method.
type stage struct {
	config  Config
	method  method.Method // nil until set up
	refresh func()        // brings its copy of the matrix up to date, or is nil if it has none
	version int           // of the matrix that it last saw
	notes   []string
	levels  []Level
}

// NewSolver checks c, and returns a solver that is yet to be set up. It keeps a copy of c.
// It talks to no other rank; Setup checks that they all gave the same.
func (r *Resources) NewSolver(c Config) (*Solver, error) {
	c, err := c.resolve()
	if err != nil {
		return nil, err
	}
	s := &Solver{r: r, config: c}
	s.shown.Store(&shown{config: c})
	err = r.inTurn(context.Background(), "making a solver", func() error {
		s.env = r.env.Sub()
		s.structure, s.numbers = s.env.Sub(), s.env.Sub()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Solver) resources() *Resources {
	if s == nil {
		return nil
	}
	return s.r
}

var errSolverClosed = fmt.Errorf("the solver is %w", device.ErrClosed)

// Setup prepares to solve with a, which must belong to the same instance. It
// first frees any earlier set-up, so if it fails for want of memory, say, the
// solver holds nothing until it is set up again.
func (s *Solver) Setup(ctx context.Context, a *Matrix) error {
	return s.resources().do(ctx, "set-up", func() {
		switch {
		case s.closed:
			s.env.Fail(errSolverClosed)
		case a.resources() == nil:
			s.env.Fail(invalidf("set-up: nil matrix"))
		case a.r != s.r:
			s.env.Fail(invalidf("set-up: the matrix belongs to other resources"))
		default:
			s.env.Fail(a.usable())
			agree(s.env, "the solver's config, or in which matrix it is set up for", s.config, a.born)
		}
		if s.env.Failed() {
			return
		}
		s.matrix, s.born = a, s.r.calls
		s.r.ifFailed(func() { s.matrix = nil })
		s.forgetTransfers()
		s.prepare(a)
	})
}

// Refresh brings the set-up into line with the matrix's new coefficients, after
// Matrix.Update. It keeps the coarsening and the interpolation, and recomputes
// the coarse matrices, smoothers and factorisations. That is cheaper than Setup,
// and as good while the coefficients drift.
func (s *Solver) Refresh(ctx context.Context) error {
	return s.resources().do(ctx, "refresh", func() {
		if s.env.Fail(s.usable()); s.env.Failed() {
			return
		}
		if agree(s.env, "which solver it refreshes", s.born); !s.env.Failed() {
			s.prepare(s.matrix)
		}
	})
}

func (s *Solver) usable() error {
	switch {
	case s.closed:
		return errSolverClosed
	case s.matrix == nil:
		return invalidf("the solver has not been set up")
	}
	return s.matrix.usable()
}

func (s *Solver) forgetTransfers() {
	s.transfers = nil
	s.structure.Scope.Clear()
}

func (s *Solver) forgetNumbers() {
	s.prepared = nil
	s.shown.Store(&shown{config: s.config})
	s.numbers.Scope.Clear()
}

// prepare sets up the first method that suits m, with s.transfers if there are any.
func (s *Solver) prepare(m *Matrix) {
	e, n, refreshing := s.numbers, m.a.Rows, s.transfers != nil
	s.forgetNumbers()
	s.r.ifFailed(s.forgetNumbers)
	if !refreshing {
		s.r.ifFailed(s.forgetTransfers)
	}

	p := &prepared{a: m.a.In(e), call: s.r.calls, from: m.version}
	checkNullSpace(e, p.a, m.null)
	for _, c := range plan(s.config, p.a) {
		p.stages = append(p.stages, &stage{config: c, version: m.version})
	}
	for p.a.GlobalRows > 0 && !e.Failed() {
		first := p.stages[0]
		err := first.setUp(e, p.a, s.structure, &s.transfers)
		if err != nil && !refreshing {
			s.forgetTransfers()
		}
		if len(p.stages) == 1 || !errors.As(err, new(linop.UnsuitableError)) {
			e.Fail(err)
			break
		}
		p.stages = p.stages[1:]
		p.notes = append(p.notes, fmt.Sprintf("%s cannot be used: %v; using %s", name(first.config), err, name(p.stages[0].config)))
	}
	p.b, p.x = e.Vec(n), method.NewIterate(e, n)
	if len(m.null) > 0 && p.a.Properties().Symmetric {
		p.inside = new(e.Vec(n))
	}
	if wait(e); e.Failed() {
		return
	}
	s.prepared = p
	levels := p.stages[0].levels
	if levels == nil {
		levels = []Level{{p.a.GlobalRows, p.a.GlobalEntries}}
	}
	s.shown.Store(&shown{p.stages[0].config, levels})
}

// setUp builds the stage's method in a scope under e, or returns why not and holds nothing.
func (st *stage) setUp(e *local.Env, a *linop.Assembled, structure *local.Env, transfers *[]*amg.Transfers) error {
	b := builder{e: e.Sub(), structure: structure, transfers: transfers}
	var m method.Method
	var refresh func()
	if err := e.Scope.Try(func() { m, refresh = b.outermost(st.config, a.In(b.e)) }); err != nil || e.Failed() {
		b.e.Close()
		return err
	}
	st.method, st.refresh, st.notes, st.levels = m, refresh, b.notes, b.levels
	return nil
}

// Config returns the configuration in effect, with every default filled in.
// After Setup, Auto is replaced by the method that it chose first. A solve that
// goes on to another says so in Result.Notes.
func (s *Solver) Config() Config {
	if s.resources() == nil {
		return Config{}
	}
	c, _ := s.shown.Load().config.resolve() // for its deep copy: it has been resolved before
	return c
}

// Hierarchy returns the levels that the last Setup or Refresh made.
func (s *Solver) Hierarchy() Hierarchy {
	if s.resources() == nil {
		return Hierarchy{}
	}
	return Hierarchy{slices.Clone(s.shown.Load().levels)}
}

// Close frees the set-up. It is idempotent, and if it fails another Close finishes the job.
func (s *Solver) Close() error {
	return s.resources().release("closing a solver", func() {
		s.closed, s.matrix, s.prepared, s.transfers = true, nil, nil, nil
		s.env.Close()
	})
}
