package solver

import (
	"errors"
	"math"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// retries is how often in a row a method may claim the target, be denied by the
// true residual, and have gained nothing, before rounding is taken to have won.
const retries = 3

// The reasons for which a run halts a method as stalled.
const (
	outpaced     = "was slower than a factorisation"
	roundingWins = "rounding error allows no smaller residual"
)

// iterate tries the stages in turn. If all fail, the one that was only slow, and gained most for its cost, gets the remaining iterations.
// The last of Auto's is a factorisation, which takes over at any time if it would be sooner done than the iterations to come.
func (r *run) iterate() {
	m, stages := &r.monitor, r.stages
	if last := stages[len(stages)-1]; len(stages) > 1 && last.maxFlops > 0 {
		stages, r.direct = stages[:len(stages)-1], last
	}
	var best *stage
	bestGain, standby := 0.0, stages[0].standby
	for _, next := range stages {
		switch {
		case next.standby && !standby:
			continue
		case !r.suits(next):
			if r.current == nil {
				r.note("%s was left out, since the updated matrix is not symmetric and definite", name(next.config))
			}
			continue
		case r.current != nil && r.directPays(paceHorizon/2):
			r.finishDirectly()
			return
		}
		tried := r.change(next)
		standby = !tried || next.standby
		if !tried {
			continue
		}
		if len(r.stages) > 1 {
			r.pace = newPace(next, r.now)
		}
		if !r.drive() {
			return
		}
		if r.pace != nil && m.Stop == method.Stalled && m.Reason == "" && r.pace.long.rate/next.cost > bestGain {
			best, bestGain = next, r.pace.long.rate/next.cost
		}
	}
	if best != nil && !r.directPays(math.Log(r.now/m.Target)/bestGain/best.cost) && r.change(best) {
		r.pace = newPace(best, r.now)
		r.pace.wanders = true
		if !r.drive() || !r.takingOver {
			return
		}
	}
	if r.takingOver || r.tryDirect(lastResortFlops) {
		r.finishDirectly()
	}
}

// suits reports whether a stage can work. Auto's CG needs symmetry, which an update can
// spoil, and which in the user's operators can only be found by trying them.
func (r *run) suits(st *stage) bool {
	if r.config.Method != Auto || st.config.Method != CG {
		return true
	}
	if !r.mayBeDefinite() {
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

// change makes a stage the current one, and reports whether it could.
func (r *run) change(to *stage) bool {
	m, from := &r.monitor, r.current
	if to.newRunner == nil && r.a.Layout().GlobalLen() > 0 {
		err := r.setUpLate(to)
		switch {
		case r.e.Cancelled():
			m.Stop, m.Reason = method.Cancelled, ""
		case errors.Is(err, mr.ErrOutOfMemory) && !r.e.Failed():
			r.note("%s was left out for want of memory", name(to.config))
		}
		if err != nil {
			return false
		}
	}
	defer r.check(name(to.config))
	r.current, r.pace = to, nil
	if from == nil {
		return true
	}
	if from != to {
		r.note("%s %s after %s; changed to %s: %s", name(from.config), r.whyLeft(), iterations(m.Count), name(to.config), to.asConfig())
	}
	if !(r.now <= r.start) {
		r.guess()
	}
	r.measure()
	m.Resume()
	return !r.e.Failed()
}

// whyLeft says what became of the current stage.
func (r *run) whyLeft() string {
	if r.monitor.Reason == outpaced {
		return outpaced
	}
	return outcomes[r.monitor.Stop].verb
}

// drive runs the current stage to its end, and reports whether another might do better.
func (r *run) drive() bool {
	e, m, st := r.e, &r.monitor, r.current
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
			m.Stop, m.Reason = method.Stalled, roundingWins
			return st.config.Method != CG && !r.scalar.Single() && !r.atRoundingLevel() // under FGMRES, the preconditioner's rounding may be to blame
		}
		m.Resume()
		run := r.runnerFor(st, r.column, r.a)
		if !e.Failed() {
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

// atRoundingLevel reports whether x solves a system that differs from the given one by no more than rounding.
func (r *run) atRoundingLevel() bool {
	return r.rowScaled != nil && !r.x.Zero && r.rowScaled.Of(r.residual) <= 4*r.epsilon()*dist.Norm(r.e, dist.L2, r.x.Vec)
}
