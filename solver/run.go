package solver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// epsilon is the rounding error of float64.
const epsilon = 0x1p-52

// run is one solve. It trusts no method: it computes the residual afresh
// whenever one stops, and sends it on, or changes it, if that falls short.
//
// b and x are scaled by a power of two, e.Call.Unit, that brings b near 1. That is
// exact, and keeps squares from overflowing whatever the caller's units.
type run struct {
	*Solver
	solveOptions
	rhs, answer vector

	e                 *local.Env
	monitor           method.Monitor
	posed             ops.Vec // the right-hand side that the methods see
	judged            ops.Vec // the one that their answers are held to
	residual          ops.Vec // what measure found, until x.Spare is next used
	size, start, norm float64 // ‖b‖, and the true residual of the guess and of x
	outside           float64 // the norm of b's part in the null space
	inconsistent      bool    // that is too large for the tolerance
	stale             bool    // a matrix has been updated since set-up
	noGuess           bool    // the caller's guess was worse than none
	rowsChecked       bool    // see hugeRowsDecide
	pace              *pace   // nil unless a slow method is to be stopped

	latest Progress
	report func() error // hands latest to the caller
	result Result
	reason string
}

func (r *run) run(e *local.Env) {
	c, m := r.config, &r.monitor
	if c.NoIterations {
		c.MaxIterations = 0
	}
	c.Tolerance, c.MaxIterations = *cmp.Or(r.tolerance, &c.Tolerance), *cmp.Or(r.iterations, &c.MaxIterations)
	r.e, r.monitor = e, newMonitor(e, c, r.prepared.norm)
	r.result.Notes = slices.Concat(r.notes, r.stages[0].notes)
	r.stale = r.from != r.system.version()
	r.catchUp()

	largest := r.load(0)
	if !r.x.Zero && !(epsilon*r.start <= r.size) { // b is nothing beside the residual, which must set the units
		r.load(1)
		r.load(method.Unit(dist.Norm(e, dist.LMax, r.residual)))
	}
	if e.Failed() {
		return
	}
	r.record()
	r.result.InitialResidual = r.result.Residual
	if r.history {
		r.result.History = append(make([]float64, 0, min(c.MaxIterations, 1000)+1), r.result.InitialResidual)
	}
	m.Begin(c.MaxIterations, r.size, r.start)
	if largest > 0 && finite(r.start) && m.Limit > 0 && epsilon*r.start > max(r.size, m.Target) {
		r.note("the guess was set to zero, since its rounding errors are larger than the solution")
		r.noGuess = true
		r.load(0)
		m.Begin(c.MaxIterations, r.size, r.start)
	}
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
		r.measure()
		m.Halt(method.Converged, "")
	default:
		r.removeNullPart()
		r.iterate()
	}
	r.finish()
}

func (r *run) note(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

// load takes b and the guess in the given units, or at zero in b's own, and returns b's largest magnitude.
func (r *run) load(unit float64) float64 {
	e, norm := r.e, r.monitor.Norm
	largest := r.rhs.load(e, "b", r.b)
	e.Call.Unit = cmp.Or(unit, method.Unit(largest))
	r.guess()
	e.Scale(r.b, ops.Const(e.Call.Unit), r.b)
	r.posed, r.judged = r.b, r.b
	norm.Start(r.b, &r.x)
	r.size, r.start = norm.Of(r.b), r.measure()
	return largest
}

// guess sets x to the caller's.
func (r *run) guess() {
	r.x.Zero = r.noGuess || r.answer.load(r.e, "x", r.x.Vec) == 0
	if !r.x.Zero {
		r.e.Scale(r.x.Vec, ops.Const(r.e.Call.Unit), r.x.Vec)
	}
}

// measure computes the true residual of x.
func (r *run) measure() float64 {
	r.residual = method.Residual(r.judged, r.a, &r.x)
	r.norm = r.monitor.Norm.Of(r.residual)
	return r.norm
}

// record puts the residual that was last measured into the result.
func (r *run) record() {
	e, l2, size := r.e, r.norm, r.size
	if !r.monitor.IsL2() {
		l2, size = dist.Norm(e, dist.L2, r.residual), dist.Norm(e, dist.L2, r.b)
	}
	if !e.Failed() {
		r.result.Residual, r.result.RelativeResidual = r.norm/e.Call.Unit, l2/cmp.Or(size, e.Call.Unit)
	}
}

// removeNullPart takes a declared null space out of the guess and, where it can,
// out of b, which poses the system that has a solution.
func (r *run) removeNullPart() {
	e := r.e
	if len(r.system.matrix.null) == 0 {
		return
	}
	if r.inside != nil {
		r.posed = *r.inside
		e.Copy(r.posed, r.b)
		project(e, r.system.matrix.null, r.posed)
		e.Kernels.Axpby(r.x.Spare, ops.Const(1), r.b, ops.Const(-1), r.posed)
		r.outside = r.monitor.Norm.Of(r.x.Spare)
		if r.outside > r.monitor.Target {
			r.judged, r.inconsistent = r.posed, true
		}
	}
	if !r.x.Zero {
		project(e, r.system.matrix.null, r.x.Vec)
	}
	r.measure()
}

func (r *run) observe(norm float64) {
	m := &r.monitor
	r.result.Iterations = m.Count
	if !m.Active {
		return
	}
	if r.history {
		r.result.History = append(r.result.History, norm/r.e.Call.Unit)
	}
	if r.progress != nil {
		r.latest = Progress{m.Count, norm / r.e.Call.Unit, norm / cmp.Or(r.size, r.e.Call.Unit), m.Target / r.e.Call.Unit}
		r.e.Fail(r.r.lend(r.report))
	}
	if r.pace != nil {
		m.Halt(r.pace.judge(norm, m.Target), "")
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
		r.note("b was projected onto the range of the matrix")
	}
	if r.inconsistent || m.Norm != r.prepared.norm {
		r.judged, m.Norm = r.b, r.prepared.norm
		r.measure()
	}
	before := r.result
	r.record()
	e.Scale(x, ops.Const(1/e.Call.Unit), x)
	r.answer.store(e, x)
	if e.Failed() { // x is still the guess
		r.result = before
	}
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
