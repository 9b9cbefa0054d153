package solver

import (
	"errors"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// retries is how often in a row a method may claim the target, be denied by the
// true residual, and have gained nothing, before rounding is taken to have won.
const retries = 3

// stage is one outermost method. Auto has several, which a solve tries in turn.
type stage struct {
	config  Config
	built              // zero until set up
	e       *local.Env // holds what it has built
	runners map[*column]runner
	version int // of the matrix that it last saw
}

// setUp builds the stage's method in a scope under e, or returns why not and holds nothing.
func (st *stage) setUp(e *local.Env, p problem, structure *local.Env, transfers *[]*amg.Transfers) error {
	b := builder{e: e.Sub(), structure: structure, transfers: transfers}
	if err := e.Scope.Try(func() { b.outermost(st.config, p) }); err != nil || e.Failed() {
		b.e.Close()
		return err
	}
	st.built, st.e, st.runners = b.built, b.e, map[*column]runner{}
	return nil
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

// iterate tries the stages in turn. If all fail, the best of those that were only slow gets the remaining iterations.
func (r *run) iterate() {
	m := &r.monitor
	var current, best *stage
	bestGain := 0.0
	for _, next := range r.stages {
		if !r.suits(next) {
			if current == nil {
				r.note("%s was left out, since the updated matrix is not symmetric and definite", name(next.config))
			}
			continue
		}
		if !r.change(current, next) {
			continue
		}
		current, r.pace = next, nil
		if len(r.stages) > 1 {
			r.pace = newPace(next.config.Method, r.now)
		}
		if !r.drive(current) {
			return
		}
		if r.pace != nil && m.Stop == method.Stalled && m.Reason == "" && r.pace.gain > bestGain {
			best, bestGain = current, r.pace.gain
		}
	}
	r.pace = nil
	if best != nil && r.change(current, best) {
		r.drive(best)
	}
}

// suits reports whether a stage can work. Auto's CG needs symmetry, which an update can
// spoil, and which in the user's operators can only be found by trying them.
func (r *run) suits(st *stage) bool {
	if r.config.Method != Auto || st.config.Method != CG {
		return true
	}
	if !r.problem.mayBeDefinite() {
		return false
	}
	e := r.e.Sub()
	defer e.Close()
	_, assembled := r.a.(*linop.Assembled)
	ax := func(x ops.Vec) ops.Vec {
		linop.Mul(r.x.Spare, r.a, x)
		return r.x.Spare
	}
	return (assembled || linop.SeemsSymmetric(r.e, r.a.Layout(), ax)) && (r.m == nil || linop.SeemsSymmetric(e, r.a.Layout(), r.m(e).Apply))
}

// change gets ready to go on with a stage, and reports whether it can. from is nil for the first.
func (r *run) change(from, to *stage) bool {
	m := &r.monitor
	if to.newRunner == nil && r.a.Layout().GlobalLen() > 0 && !r.setUpLate(to) {
		return false
	}
	defer r.check(name(to.config))
	if from == nil {
		return true
	}
	if from != to {
		r.note("%s %s after %s; changed to %s", name(from.config), outcomes[m.Stop].verb, iterations(m.Count), name(to.config))
	}
	if !(r.now <= r.start) {
		r.guess()
	}
	r.measure()
	m.Resume()
	return !r.e.Failed()
}

// setUpLate sets up a stage that is first needed now, and reports whether it could. The stage is kept for later solves.
func (r *run) setUpLate(st *stage) bool {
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
	err := e.Scope.Nest(ctx, func() { e.Fail(st.setUp(own, r.problem, own, new([]*amg.Transfers))) })
	switch {
	case e.Cancelled(): // its estimates may have been cut short
		r.monitor.Stop, r.monitor.Reason = method.Cancelled, ""
	case err == nil && !e.Failed():
		return true
	case !errors.As(err, new(linop.UnsuitableError)):
		e.Fail(err)
	}
	discard()
	return false
}

// drive runs one stage to its end, and reports whether another might do better.
func (r *run) drive(st *stage) bool {
	e, m := r.e, &r.monitor
	r.refreshStage(st)
	best, fruitless := r.now, 0
	for m.Margin = 1; ; m.Margin /= 2 {
		met := r.now <= m.Target && (m.Active || m.Count > 0 || r.now == 0 || m.Limit == 0)
		if met && r.hugeRowsDecide() {
			met, best, fruitless, m.Margin = false, r.now, 0, 1
			m.Resume()
		}
		switch {
		case met:
			m.Stop = method.Converged
			return false
		case e.Cancelled():
			m.Stop = method.Cancelled
			return false
		case e.Failed():
			return false
		case m.Count >= m.Limit:
			if m.Stop == method.Converged || m.Stop == method.Running {
				m.Stop = method.IterationLimit
			}
			return false
		case m.Stop != method.Running && m.Stop != method.Converged:
			return true
		case fruitless == retries:
			m.Stop, m.Reason = method.Stalled, "rounding error allows no smaller residual"
			return st.config.Method != CG && !r.scalar.Single() // under FGMRES, the preconditioner's rounding may be to blame
		}
		m.Resume()
		if run := r.runnerFor(st, r.column, r.a); !e.Failed() {
			run.method.Solve(r.posed, &r.x, m)
		}
		if !r.x.Zero {
			project(e, r.system.matrix.null, r.x.Vec)
			r.round()
		}
		fruitless++
		if r.measure() < 0.9*best {
			best, fruitless = r.now, 0
		} else if !finite(r.now) {
			m.Stop, m.Reason = method.NotANumber, ""
		}
		r.check("")
	}
}
