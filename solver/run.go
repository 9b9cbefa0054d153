package solver

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// singleTolerance is the default tolerance for vectors in single precision. Like 1e-8 in double, it is half their digits.
const singleTolerance = 1e-4

// run is one solve. It trusts no method: it computes the residual afresh
// whenever one stops, and sends it on, or changes it, if that falls short.
//
// b and x are scaled by a power of two, e.Call.Unit, that brings b near 1. That is
// exact, and keeps squares from overflowing whatever the caller's units.
type run struct {
	*Solver
	*column
	solveOptions
	rhs, answer vector

	monitor          method.Monitor
	posed            ops.Vec // the right-hand side that the methods see
	judged           ops.Vec // the one that their answers are held to
	residual         ops.Vec // what measure found, until x.Spare is next used
	size, start, now float64 // ‖b‖, and the true residual of the guess and of x
	outside          float64 // the norm of b's part in the null space
	inconsistent     bool    // that is too large for the tolerance
	stale            bool    // a matrix has been updated since set-up
	noGuess          bool    // the caller's guess was worse than none
	rowsChecked      bool    // see hugeRowsDecide

	current    *stage // nil until one has started
	pace       *pace  // nil unless it is to be stopped if slow
	direct     *stage // Auto's factorisation, or nil
	takingOver bool   // that has been set up, and is to finish the solve

	latest  Progress
	report  func() error // hands latest to the caller
	result  Result
	reason  string
	refusal error // for one of several right-hand sides that is not finite
}

func (r *run) run() {
	e, c, m, epsilon := r.e, r.config, &r.monitor, 0x1p-52
	if r.ownTolerance && r.scalar.Single() {
		c.Tolerance = singleTolerance
	}
	if c.NoIterations {
		c.MaxIterations = 0
	}
	c.Tolerance, c.MaxIterations = *cmp.Or(r.tolerance, &c.Tolerance), *cmp.Or(r.iterations, &c.MaxIterations)
	r.monitor = newMonitor(e, c, r.norm)
	r.result.Notes = slices.Concat(r.notes, r.stages[0].notes)
	r.stale = r.from != r.system.version()

	largest := r.load(0)
	if r.refusal == nil && !r.x.Zero && !(epsilon*r.start <= r.size) { // b is nothing beside the residual, which must set the units
		r.load(1)
		r.load(method.Unit(dist.Norm(e, dist.LMax, r.residual)))
	}
	if e.Failed() || r.refusal != nil {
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
		r.hint()
	}
	r.finish()
}

func (r *run) note(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

// load takes b and the guess in the given units, or at zero in b's own, and returns b's largest magnitude.
func (r *run) load(unit float64) float64 {
	e, norm := r.e, r.monitor.Norm
	largest := r.take(r.rhs, "b", r.b)
	e.Call.Unit = cmp.Or(unit, method.Unit(largest))
	r.guess()
	e.Scale(r.b, ops.Const(e.Call.Unit), r.b)
	r.posed, r.judged = r.b, r.b
	norm.Start(r.b, &r.x)
	r.size, r.start = norm.Of(r.b), r.measure()
	return largest
}

// take is column.load, and refuses a vector that is not finite.
func (r *run) take(from vector, name string, v ops.Vec) float64 {
	largest, err := r.column.load(from, name, v)
	if !finite(largest) && r.refusal == nil {
		r.refusal = cmp.Or(err, invalidf("%s is not finite on another rank", name))
	}
	return largest
}

// round leaves in x only what the caller's precision holds.
func (r *run) round() {
	if given := r.given(r.x.Vec); given != r.x.Vec {
		r.e.Copy(given, r.x.Vec)
		r.e.Copy(r.x.Vec, given)
	}
}

// check adds the residual that was last measured to the history. method is as in Check.
func (r *run) check(method string) {
	if !r.history {
		return
	}
	checks, next := r.result.Checks, Check{r.monitor.Count, r.now / r.e.Call.Unit, method}
	if n := len(checks); n > 0 && checks[n-1] == (Check{next.Iteration, next.Residual, ""}) {
		r.result.Checks = checks[:n-1]
	}
	r.result.Checks = append(r.result.Checks, next)
}

// recordComponents adds those of the residual that was last measured to the result.
func (r *run) recordComponents() {
	if norm, ok := r.norm.(*method.Components); ok {
		if r.result.Components == nil {
			r.result.Components = make([][]float64, len(norm.Last))
		}
		for c, size := range norm.Last {
			r.result.Components[c] = append(r.result.Components[c], size/r.e.Call.Unit)
		}
	}
}

// guess sets x to the caller's.
func (r *run) guess() {
	r.x.Zero = r.noGuess || r.take(r.answer, "x", r.x.Vec) == 0
	if !r.x.Zero {
		r.e.Scale(r.x.Vec, ops.Const(r.e.Call.Unit), r.x.Vec)
	}
}

// measure computes the true residual of x.
func (r *run) measure() float64 {
	r.residual = method.Residual(r.judged, r.a, &r.x)
	r.now = r.monitor.Norm.Of(r.residual)
	return r.now
}

// record puts the residual that was last measured into the result.
func (r *run) record() {
	e, l2, size := r.e, r.now, r.size
	if !r.monitor.IsL2() {
		l2, size = dist.Norm(e, dist.L2, r.residual), dist.Norm(e, dist.L2, r.b)
	}
	if !e.Failed() {
		r.result.Residual, r.result.RelativeResidual = r.now/e.Call.Unit, l2/cmp.Or(size, e.Call.Unit)
		r.recordComponents()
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
		if components, ok := r.norm.(*method.Components); ok {
			components.FallTo(norm)
			r.recordComponents()
		}
	}
	if r.progress != nil {
		r.latest = Progress{r.latest.Column, m.Count, norm / r.e.Call.Unit, norm / cmp.Or(r.size, r.e.Call.Unit), m.Target / r.e.Call.Unit}
		r.e.Fail(r.r.lend(r.report))
	}
	if r.pace != nil {
		r.keepPace(norm)
	}
}

// finish hands back x, and fills in the result for it.
func (r *run) finish() {
	e, m := r.e, &r.monitor
	x := r.x.Materialise(e)
	// Near the ends of the range, x is judged again as the caller's units will hold it.
	largest := dist.Norm(e, dist.LMax, x)
	least, most := 0x1p-969, math.MaxFloat64
	if r.scalar.Single() {
		least, most = 0x1p-102, math.MaxFloat32
	}
	if back := largest / e.Call.Unit; finite(largest) && largest != 0 && (back > most || back < least) {
		e.Scale(x, ops.Const(1/e.Call.Unit), x)
		r.round()
		e.Scale(x, ops.Const(e.Call.Unit), x)
		if allowed := max(m.Target, r.now); !(r.measure() <= allowed) {
			m.Stop, m.Reason = method.NotANumber, "the solution is outside the range of "+typeNames[r.scalar]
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
	if r.inconsistent || m.Norm != r.norm {
		r.judged, m.Norm = r.b, r.norm
		r.measure()
	}
	before := r.result
	r.record()
	e.Scale(x, ops.Const(1/e.Call.Unit), x)
	r.store(r.answer, x)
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
