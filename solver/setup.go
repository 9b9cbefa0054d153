package solver

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/split"
)

// SetupOption changes where a solver's preconditioner comes from, until its next set-up.
type SetupOption func(*system)

// WithPreconditioner has m, which applies an approximate inverse of the matrix, take the
// place of Config.Preconditioner. A *Solver that is set up will do, and is borrowed.
func WithPreconditioner(m Operator) SetupOption {
	return func(s *system) { s.preconditioner, s.hasPreconditioner = m, true }
}

// WithPreconditionerMatrix builds the preconditioner from p, in place of the system's own matrix:
// a simpler or older one, say, or an assembled one for a matrix-free system. p has the same rows, and
// must stay open. After an update of p, Refresh builds the preconditioner again.
func WithPreconditionerMatrix(p *Matrix) SetupOption {
	return func(s *system) { s.other, s.hasOther = p, true }
}

// system is what a solver has been set up for.
type system struct {
	matrix, other               *Matrix // other is WithPreconditionerMatrix's
	preconditioner              Operator
	hasOther, hasPreconditioner bool

	fieldRows      [][]int32 // until they have become fields
	fields         *split.Fields
	hasFields      bool
	fieldOperators []fieldOperator
}

// check returns an error unless solver, which is open, can be set up for s.
func (s system) check(solver *Solver) error {
	switch {
	case s.matrix.resources() == nil || s.hasOther && s.other.resources() == nil:
		return invalidf("set-up: nil matrix")
	case s.matrix.r != solver.r || s.hasOther && s.other.r != solver.r:
		return invalidf("set-up: the matrix belongs to other resources")
	case s.hasOther && s.hasPreconditioner:
		return invalidf("set-up: WithPreconditioner leaves nothing to build from WithPreconditionerMatrix")
	case s.hasPreconditioner && errs.Missing(s.preconditioner):
		return invalidf("set-up: nil preconditioner")
	case s.preconditioner == Operator(solver):
		return invalidf("set-up: a solver cannot be its own preconditioner")
	case s.hasOther && s.other.assembled == nil:
		return invalidf("set-up: the preconditioner matrix is matrix-free, so nothing can be built from it")
	case s.hasOther && s.other.scalar.Complex() != s.matrix.scalar.Complex():
		return invalidf("set-up: the preconditioner matrix is %s, and the system %s", typeNames[s.other.scalar], typeNames[s.matrix.scalar])
	case s.hasOther && s.other.Rows() != s.matrix.Rows():
		return invalidf("set-up: the preconditioner matrix has %d rows, and the system %d", s.other.Rows(), s.matrix.Rows())
	}
	return cmp.Or(s.usable(), s.checkFields(solver))
}

func (s system) usable() error {
	if err := s.matrix.usable(); err != nil || s.other == nil {
		return err
	}
	return s.other.usable()
}

// hasOperators reports whether a solve calls the user's code for products.
func (s system) hasOperators() bool {
	return s.hasPreconditioner || s.fieldOperators != nil || s.matrix.assembled == nil
}

// version changes whenever either matrix does.
func (s system) version() int { return s.matrix.version + cmp.Or(s.other, s.matrix).version }

// prepared is all that a solve works with.
type prepared struct {
	problem
	// stages are the methods to try in turn. The first is set up, the others when first needed.
	stages     []*stage
	columns    map[columnKey]*column
	notes      []string
	call       int // the one that made it
	from, seen int // the version of the system that it was made from, and that problem describes
}

// Setup prepares to solve with a, which must belong to the same instance. It
// first frees any earlier set-up, so if it fails for want of memory, say, the
// solver holds nothing until it is set up again.
func (s *Solver) Setup(ctx context.Context, a *Matrix) error { return s.SetupWith(ctx, a) }

// SetupWith is Setup with a preconditioner that does not come from a itself.
func (s *Solver) SetupWith(ctx context.Context, a *Matrix, o ...SetupOption) error {
	sys := system{matrix: a}
	for _, o := range o {
		if o != nil {
			o(&sys)
		}
	}
	return s.resources().do(ctx, "set-up", func() {
		e := s.env
		e.Fail(s.idle())
		if e.Failed() {
			return
		}
		e.Fail(sys.check(s))
		if e.Failed() {
			return
		}
		agree(e, "the solver's config, or in which matrix or preconditioner it is set up for", s.config, a.born, cmp.Or(sys.other, a).born, sys.hasPreconditioner,
			len(sys.fieldRows), len(sys.fieldOperators))
		if e.Failed() {
			return
		}
		s.system, s.born = sys, s.r.calls
		s.r.ifFailed(func() { s.system = system{} })
		s.forgetTransfers()
		s.placeFields()
		s.prepare()
	})
}

// Refresh brings the set-up into line with the matrix's new coefficients, after
// Matrix.Update. It keeps the coarsening and the interpolation, and recomputes
// the coarse matrices, smoothers and factorisations. That is cheaper than Setup,
// and as good while the coefficients drift.
func (s *Solver) Refresh(ctx context.Context) error {
	return s.resources().do(ctx, "refresh", func() {
		e := s.env
		e.Fail(s.usable())
		if e.Failed() {
			return
		}
		agree(e, "which solver it refreshes", s.born)
		if !e.Failed() {
			s.prepare()
		}
	})
}

// idle returns an error if s is closed, or is waiting for the callback that has called it.
func (s *Solver) idle() error {
	if s.closed {
		return fmt.Errorf("the solver is %w", device.ErrClosed)
	}
	return s.r.checkFree(s, "solver")
}

func (s *Solver) usable() error {
	if err := s.idle(); err != nil {
		return err
	}
	if s.system.matrix == nil {
		return invalidf("the solver has not been set up")
	}
	return s.system.usable()
}

// ready returns an error unless s can solve.
func (s *Solver) ready() error {
	if err := s.usable(); err != nil || s.prepared != nil {
		return err
	}
	return invalidf("the last refresh failed; refresh or set up again")
}

// engage keeps callbacks from changing s and its matrices until the current call ends.
func (s *Solver) engage() { s.r.engaged = append(s.r.engaged, s, s.system.matrix, s.system.other) }

func (s *Solver) forgetTransfers() {
	s.transfers = nil
	s.structure.Scope.Clear()
}

func (s *Solver) forgetNumbers() {
	s.prepared = nil
	s.shown.Store(&shown{config: s.config})
	s.numbers.Scope.Clear()
}

// prepare sets up the first method that suits the system, with s.transfers if there are any.
func (s *Solver) prepare() {
	e, m, refreshing := s.numbers, s.system.matrix, s.transfers != nil
	s.engage()
	s.forgetNumbers()
	s.r.ifFailed(s.forgetNumbers)
	if !refreshing {
		s.r.ifFailed(s.forgetTransfers)
	}

	n, version := linop.Rows(m.op), s.system.version()
	p := &prepared{call: s.r.calls, from: version, seen: version, columns: map[columnKey]*column{}}
	p.pose(e, s.system)
	if s.system.hasPreconditioner {
		p.m = callback{s.r, s.system.preconditioner, "preconditioner"}.preconditioner(n)
	}
	p.fields, p.fieldOperators = s.system.fields, map[int]callback{}
	for _, f := range s.system.fieldOperators {
		p.fieldOperators[f.field] = callback{s.r, f.op, fmt.Sprintf("preconditioner of field %d", f.field)}
	}
	if sizes := p.sizes(); sizes != nil {
		p.weights, p.equilibrate = new(e.Vec(n)), s.config.guardsRows()
		sizes.RowWeights(*p.weights)
	}
	if a, ok := p.a.(*linop.Assembled); ok {
		checkNullSpace(e, a, m.null)
	}
	p.stages = plan(e, s.config, p.problem)
	for _, st := range p.stages {
		st.version = m.version
	}
	if p.a.Layout().GlobalLen() > 0 {
		s.setUpFirst(p, refreshing)
	}
	wait(e)
	if e.Failed() {
		return
	}
	s.prepared = p
	levels := p.stages[0].levels
	if levels == nil {
		levels = []Level{{Rows: p.a.Layout().GlobalLen()}}
		if a := p.sizes(); a != nil {
			levels[0] = levelOf(a)
		}
	}
	s.shown.Store(&shown{p.stages[0].config, levels})
}

// catchUp looks again at matrices that have been updated with no Refresh, as far as the right answer depends on it.
func (s *Solver) catchUp() {
	p, now := s.prepared, s.system.version()
	if p.seen == now {
		return
	}
	p.seen = now
	s.r.ifFailed(func() { p.seen = -1 })
	p.pose(s.numbers, s.system)
	if p.weights != nil {
		p.sizes().RowWeights(*p.weights)
	}
	if s.config.Method == Auto {
		p.mayBeDefinite() // which all ranks then remember, or none
	}
}
