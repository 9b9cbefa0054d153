package solver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// retries is how often in a row a method may claim the target, be denied by the
// true residual, and have gained nothing, before rounding is taken to have won.
const retries = 3

// run is one solve. It trusts no method: it computes the residual afresh
// whenever one stops, and sends it on, or changes it, if that falls short.
//
// b and x are scaled by a power of two, e.Unit, that brings b near 1. That is
// exact, and keeps squares from overflowing whatever the caller's units.
type run struct {
	*Solver
	solveOptions
	rhs, answer vector

	e                 *local.Env
	monitor           method.Monitor
	posed             ops.Vec // the right-hand side that the methods see
	judged            ops.Vec // the one that their answers are held to
	size, start, norm float64 // ‖b‖, and the true residual of the guess and of x
	outside           float64 // the norm of b's part in the null space
	inconsistent      bool    // that is too large for the tolerance
	stale             bool    // the matrix has been updated since set-up
	pace              *pace   // nil unless a slow method is to be stopped

	latest Progress
	report func() error // hands latest to the caller
	result Result
	reason string
}

func (r *run) run(e *local.Env) {
	c, m := r.config, &r.monitor
	c.Tolerance, c.MaxIterations = *cmp.Or(r.tolerance, &c.Tolerance), *cmp.Or(r.iterations, &c.MaxIterations)
	r.e, r.monitor = e, newMonitor(e, c)
	r.result.Notes = slices.Concat(r.notes, r.stages[0].notes)
	r.stale = r.from != r.matrix.version

	largest := r.rhs.load(e, "b", r.b)
	e.Call.Unit = unit(largest)
	r.guess()
	if largest == 0 && !r.x.Zero {
		e.Call.Unit = unit(dist.Norm(e, dist.LMax, method.Residual(r.b, r.a, &r.x)))
		r.guess()
	}
	e.Scale(r.b, ops.Const(e.Call.Unit), r.b)
	r.posed, r.judged = r.b, r.b
	r.size = dist.Norm(e, m.Rule.Norm, r.b)
	r.start = r.measure()
	if e.Failed() {
		return
	}
	r.record(r.start, dist.Norm(e, dist.L2, method.Residual(r.b, r.a, &r.x)))
	r.result.InitialResidual = r.result.Residual
	if r.history {
		r.result.History = append(make([]float64, 0, min(c.MaxIterations, 1000)+1), r.result.InitialResidual)
	}
	m.Begin(c.MaxIterations, r.size, r.start)
	m.Observe = r.observe
	r.report = func() error {
		r.progress(r.latest)
		return nil
	}

	switch {
	case !finite(r.start):
		m.Halt(method.NotANumber, "the residual of the guess overflows")
	case largest == 0 && m.Target == 0: // only the exact answer will do, and it is known
		r.x.Zero = true
		m.Halt(method.Converged, "")
	default:
		r.removeNullPart()
		r.iterate()
	}
	r.finish()
}

// unit is a power of two near 1/v, whose own reciprocal is a normal number too.
func unit(v float64) float64 {
	_, exponent := math.Frexp(v)
	return math.Ldexp(1, min(max(-exponent, -1000), 1000))
}

// guess sets x to the caller's.
func (r *run) guess() {
	r.x.Zero = r.answer.load(r.e, "x", r.x.Vec) == 0
	if !r.x.Zero {
		r.e.Scale(r.x.Vec, ops.Const(r.e.Call.Unit), r.x.Vec)
	}
}

// measure computes the true residual of x.
func (r *run) measure() float64 {
	r.norm = dist.Norm(r.e, r.monitor.Rule.Norm, method.Residual(r.judged, r.a, &r.x))
	return r.norm
}

// record puts a residual into the result, given in the configured norm and in the 2-norm.
func (r *run) record(norm, l2 float64) {
	size := r.size
	if r.monitor.Rule.Norm != dist.L2 {
		size = dist.Norm(r.e, dist.L2, r.b)
	}
	if !r.e.Failed() {
		r.result.Residual, r.result.RelativeResidual = norm/r.e.Call.Unit, l2/cmp.Or(size, r.e.Call.Unit)
	}
}

// removeNullPart takes a declared null space out of the guess and, where it can,
// out of b, which poses the system that has a solution.
func (r *run) removeNullPart() {
	e := r.e
	if len(r.matrix.null) == 0 {
		return
	}
	if r.inside != nil {
		r.posed = *r.inside
		e.Copy(r.posed, r.b)
		project(e, r.matrix.null, r.posed)
		e.Kernels.Axpby(r.x.Spare, ops.Const(1), r.b, ops.Const(-1), r.posed)
		if r.outside = dist.Norm(e, r.monitor.Rule.Norm, r.x.Spare); r.outside > r.monitor.Target {
			r.judged, r.inconsistent = r.posed, true
		}
	}
	if !r.x.Zero {
		project(e, r.matrix.null, r.x.Vec)
	}
	r.measure()
}

func (r *run) observe(norm float64) {
	m := &r.monitor
	if r.result.Iterations = m.Count; !m.Active {
		return
	}
	if r.history {
		r.result.History = append(r.result.History, norm/r.e.Call.Unit)
	}
	if r.progress != nil {
		r.latest = Progress{m.Count, norm / r.e.Call.Unit, norm / cmp.Or(r.size, r.e.Call.Unit), m.Target / r.e.Call.Unit}
		r.e.Fail((*core.Device)(r.r.device).Lend(r.report))
	}
	if r.pace != nil && r.pace.slow(norm, m.Target) {
		m.Halt(method.Stalled, "")
	}
}

// iterate tries the stages in turn. If all fail, the best of those that were only slow gets the remaining iterations.
func (r *run) iterate() {
	m := &r.monitor
	current := r.stages[0]
	var best *stage
	bestGain := 0.0
	for _, next := range slices.Concat(r.stages, []*stage{nil}) {
		if next == nil {
			if next = best; next == nil {
				return
			}
			r.pace = nil
		} else if r.pace = nil; len(r.stages) > 1 && next.config.Method != CG {
			r.pace = &pace{}
		}
		if m.Stop != method.Running && !r.change(current, next) {
			continue
		}
		if current = next; r.pace != nil {
			r.pace.from = r.norm
		}
		if !r.drive(current) {
			return
		}
		if r.pace != nil && m.Stop == method.Stalled && m.Reason == "" && r.pace.gain > bestGain {
			best, bestGain = current, r.pace.gain
		}
	}
}

// change gets ready to go on with another stage, and reports whether it can.
func (r *run) change(from, to *stage) bool {
	e, m := r.e, &r.monitor
	if to.method == nil {
		own := e.Sub()
		r.r.ifFailed(func() {
			to.method = nil
			own.Close()
		})
		// The stage is kept for later solves, so no estimate in its set-up may be cut short.
		var err error
		if !e.Finish(func() { err = to.setUp(own, r.a, own, new([]*amg.Transfers)) }) {
			e.Fail(e.Scope.Context().Err())
		}
		if err != nil || e.Failed() {
			if own.Close(); !errors.As(err, new(linop.UnsuitableError)) {
				e.Fail(err)
			}
			return false
		}
	}
	if from != to {
		r.result.Notes = append(r.result.Notes, fmt.Sprintf("%s %s after %s; changed to %s",
			name(from.config), outcomes[m.Stop].verb, iterations(m.Count), name(to.config)))
	}
	if !(r.norm <= r.start) {
		r.guess()
		r.measure()
	}
	m.Resume()
	return !e.Failed()
}

// drive runs one stage to its end, and reports whether another might do better.
func (r *run) drive(st *stage) bool {
	e, m := r.e, &r.monitor
	if st.refresh != nil && st.version != r.matrix.version {
		seen := st.version
		r.r.ifFailed(func() { st.version = seen })
		st.refresh()
		st.version = r.matrix.version
	}
	best, fruitless := r.norm, 0
	for m.Margin = 1; ; m.Margin /= 2 {
		switch {
		case r.norm <= m.Target && (m.Active || m.Count > 0 || r.norm == 0 || m.Limit == 0):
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
			return st.config.Method != CG // under FGMRES, the preconditioner's rounding may be to blame
		}
		m.Resume()
		st.method.Solve(r.posed, &r.x, m)
		if !r.x.Zero {
			project(e, r.matrix.null, r.x.Vec)
		}
		if fruitless++; r.measure() < 0.9*best {
			best, fruitless = r.norm, 0
		} else if !finite(r.norm) {
			m.Stop, m.Reason = method.NotANumber, ""
		}
	}
}

// finish hands back x, and fills in the result for it.
func (r *run) finish() {
	e, m := r.e, &r.monitor
	x := r.x.Materialise(e)
	// Near the ends of the range, x is judged again as the caller's units will hold it.
	largest := dist.Norm(e, dist.LMax, x)
	if back := largest / e.Call.Unit; finite(largest) && largest != 0 && (!finite(back) || back < 0x1p-969) {
		e.Scale(x, ops.Const(1/e.Call.Unit), x)
		e.Scale(x, ops.Const(e.Call.Unit), x)
		if allowed := max(m.Target, r.norm); !(r.measure() <= allowed) {
			m.Stop, m.Reason = method.NotANumber, "the solution is outside the range of float64"
		}
	}
	r.result.Status, r.reason = outcomes[m.Stop].status, m.Reason
	if m.Stop == method.NotANumber {
		return
	}
	if m.Stop == method.Converged && r.inconsistent {
		r.result.Status = Inconsistent
		r.reason = fmt.Sprintf("%.3g of b lies in the null space, and x is the least-squares solution", r.outside/r.size)
		r.result.Notes = append(r.result.Notes, "b was projected onto the range of the matrix")
	}
	residual := method.Residual(r.b, r.a, &r.x)
	norm, l2 := dist.Norm(e, m.Rule.Norm, residual), dist.Norm(e, dist.L2, residual)
	e.Scale(x, ops.Const(1/e.Call.Unit), x)
	r.answer.store(e, x)
	r.record(norm, l2)
}

var outcomes = [...]struct {
	status Status
	verb   string
}{
	method.Running:        {Failed, "failed"},
	method.Converged:      {Converged, "converged"},
	method.IterationLimit: {IterationLimit, "reached the iteration limit"},
	method.Stalled:        {Stalled, "stalled"},
	method.Breakdown:      {Breakdown, "broke down"},
	method.Diverged:       {Diverged, "diverged"},
	method.NotANumber:     {NotANumber, "met a value that is not a number"},
	method.Cancelled:      {Cancelled, "was cancelled"},
}

// verdict is the error of a solve that ran to its end.
func (r *run) verdict(ctx context.Context) error {
	done, verb := iterations(r.result.Iterations), outcomes[r.monitor.Stop].verb
	switch r.result.Status {
	case Converged:
		return nil
	case Cancelled:
		return fmt.Errorf("solver: cancelled after %s: %w", done, cause(ctx))
	}
	if r.reason != "" {
		r.reason = ": " + r.reason
	}
	if r.stale {
		r.reason += "; the matrix has been updated since the last Setup or Refresh"
	}
	if r.result.Status == Inconsistent {
		return fmt.Errorf("%w: the system is inconsistent%s", ErrNotConverged, r.reason)
	}
	return fmt.Errorf("%w: %s after %s, at a relative residual of %.3g%s", ErrNotConverged, verb, done, r.result.RelativeResidual, r.reason)
}

func iterations(n int) string {
	if n == 1 {
		return "1 iteration"
	}
	return fmt.Sprintf("%d iterations", n)
}
