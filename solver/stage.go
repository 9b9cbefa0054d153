package solver

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/sparselu"
)

// errNarrowSpectrum is how a stage with skipIfNarrow makes way for the next.
const errNarrowSpectrum = linop.UnsuitableError("multigrid is not needed")

// stage is one outermost method. Auto has several, which a solve tries in turn.
type stage struct {
	config Config
	terms
	// choice is the part of config that Auto chose, and why its reason, unless it is the usual choice.
	choice Config
	why    string
	// standby says that the stage is wanted only if the one before it cannot be set up, or is on standby and has been tried.
	standby bool
	refused float64 // the largest maxFlops that has been too little

	built              // zero until set up
	e       *local.Env // holds what it has built
	runners map[*column]runner
	version int // of the matrix that it last saw
}

// terms are the conditions on which Auto sets a stage up.
type terms struct {
	skipIfNarrow bool    // see narrowSpectrum
	maxFlops     float64 // for SparseLU, or zero
}

// setUp builds the stage's method in a scope under e and calls then, or returns why not and holds nothing.
func (st *stage) setUp(e *local.Env, p problem, structure *local.Env, transfers *[]*amg.Transfers, then func()) error {
	b := builder{e: e.Sub(), structure: structure, transfers: transfers, terms: st.terms}
	err := e.Scope.Try(func() {
		b.outermost(st.config, p)
		if !e.Failed() {
			st.built, st.e, st.runners = b.built, b.e, map[*column]runner{}
			then()
		}
	})
	if err != nil || e.Failed() {
		st.built = built{}
		b.e.Close()
	}
	return err
}

// asConfig is how a user would ask for the stage.
func (st *stage) asConfig() string {
	text, _ := json.Marshal(st.choice) // it has only names and integers
	return string(text)
}

// rulesOutStage reports whether an error of set-up leaves the other stages worth trying. A want of memory does,
// if the preconditioner was Weir's own choice. But a rank that has met it has stopped talking to any others.
func (s *Solver) rulesOutStage(err error) bool {
	ownChoice := s.config.Preconditioner == nil && !s.system.hasPreconditioner
	return errors.As(err, new(linop.UnsuitableError)) || ownChoice && s.env.Alone() && errors.Is(err, mr.ErrOutOfMemory)
}

// setUpFirst drops the stages that cannot be set up, and sets up the first of the rest.
// If they all fail, a want of memory is likelier to be the cause than what the last one met.
func (s *Solver) setUpFirst(p *prepared, refreshing bool) {
	var noMemory error
	for e := s.numbers; !e.Failed(); {
		first := p.stages[0]
		err := first.setUp(e, p.problem, s.structure, &s.transfers, func() { s.makeFirstColumn(p) })
		if err == nil {
			if first.why != "" && len(p.notes) == 0 {
				p.notes = append(p.notes, fmt.Sprintf("%s; using %s: %s", first.why, name(first.config), first.asConfig()))
			}
			return
		}
		for key, c := range p.columns {
			c.e.Close()
			delete(p.columns, key)
		}
		if !refreshing {
			s.forgetTransfers()
		}
		if noMemory == nil && errors.Is(err, mr.ErrOutOfMemory) {
			noMemory = err
		}
		p.stages = p.stages[1:]
		switch {
		case !s.rulesOutStage(err):
			e.Fail(err)
		case len(p.stages) == 0:
			e.Fail(noMemory)
			e.Fail(err)
		case !errors.Is(err, errNarrowSpectrum) && !errors.Is(err, sparselu.ErrOverBudget):
			p.notes = append(p.notes, fmt.Sprintf("%s cannot be used: %v; using %s", name(first.config), err, name(p.stages[0].config)))
		}
	}
}

// makeFirstColumn gets ready for a solve whose vectors have the matrix's type.
func (s *Solver) makeFirstColumn(p *prepared) {
	t := s.system.matrix.scalar
	if s.system.hasOperators() {
		t &^= ops.F32
	}
	s.columnFor(p, columnKey{scalar: t})
}

// setUpLate sets up a stage that is first needed now, or returns why it cannot be used. The stage is kept for later solves.
func (r *run) setUpLate(st *stage) error {
	e, own := r.numbers, r.numbers.Sub()
	task := e.Call.Task // its products cannot wait for the other columns
	e.Call.Task = nil
	defer func() { e.Call.Task = task }()
	discard := func() {
		st.built = built{}
		own.Close()
	}
	r.r.ifFailed(discard)
	ctx := e.Scope.Context()
	if e.Alone() {
		ctx = e.Call.Caller // which ends sooner
	}
	err := e.Scope.Nest(ctx, func() {
		e.Fail(st.setUp(own, r.problem, own, new([]*amg.Transfers), func() { r.runnerFor(st, r.column, r.a) }))
	})
	switch {
	case e.Cancelled(): // its estimates may have been cut short
		err = e.Call.Caller.Err()
	case err == nil && !e.Failed():
		return nil
	case !r.rulesOutStage(err):
		e.Fail(err)
		err = e.Scope.Err()
	}
	discard()
	return err
}

// refreshStage brings the stage's own copy of the matrix up to date.
func (s *Solver) refreshStage(st *stage) {
	if seen, now := st.version, s.system.matrix.version; seen != now {
		s.r.ifFailed(func() { st.version = seen })
		for _, refresh := range st.refresh {
			refresh()
		}
		st.version = now
	}
}
