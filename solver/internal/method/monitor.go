package method

import (
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Stop is why an iteration ended.
type Stop int

// The reasons to stop.
const (
	Running        Stop = iota
	Converged           // the method's own figure for the residual has reached the target
	IterationLimit      // the limit on iterations
	Stalled
	Breakdown
	Diverged
	NotANumber
	Cancelled
)

// divergence is the growth of the residual after which rounding has wiped out the guess.
const divergence = 1e15

// Rule is a stopping rule. The target is the largest of its four thresholds.
type Rule struct {
	// Absolute is a norm. The others are shares of ‖b‖, of the first residual and of the largest.
	Absolute, OfRHS, OfInitial, OfMax float64
}

// Monitor counts a method's iterations and tells it when to stop.
type Monitor struct {
	Env  *local.Env
	Rule Rule
	Norm Norm
	// RowScaled says that Norm gives a small row of the matrix as much weight as a large one.
	RowScaled bool
	// Active is whether residuals are tested. If not, a method need not compute them.
	Active bool
	// Observe, if not nil, sees each iteration's residual, and may Halt.
	Observe func(norm float64)

	Limit, Count int
	Target       float64
	// Margin, at most 1, is the share of Target at which to stop.
	Margin float64
	// Scale turns a method's figure into the residual of the system that Rule is about.
	Scale float64
	Stop  Stop
	// Reason is the method's own account of a stall or a breakdown.
	Reason string

	// Initial is the residual from which divergence is measured.
	Initial float64
}

// Begin starts a solve of at most limit iterations, given ‖b‖ and the first residual.
func (m *Monitor) Begin(limit int, rhs, initial float64) {
	r := m.Rule
	m.Limit, m.Count, m.Margin, m.Scale, m.Initial = limit, 0, 1, 1, initial
	m.Target = max(r.Absolute*m.Env.Call.Unit, r.OfRHS*rhs, r.OfInitial*initial, r.OfMax*initial)
	m.Resume()
}

// Resume lets a stopped iteration go on.
func (m *Monitor) Resume() { m.Stop, m.Reason = Running, "" }

// Halt stops the iteration, unless it has stopped already.
func (m *Monitor) Halt(why Stop, reason string) {
	if m.Stop == Running {
		m.Stop, m.Reason = why, reason
	}
}

// Measure returns the norm of r for Next. It costs nothing if nobody watches.
func (m *Monitor) Measure(r ops.Vec) float64 {
	if !m.Active {
		return 0
	}
	return m.Norm.Of(r)
}

// IsL2 reports whether residuals are measured in the 2-norm.
func (m *Monitor) IsL2() bool {
	plain, ok := m.Norm.(Plain)
	return ok && plain.Kind == dist.L2
}

// Substitute has the monitor watch another system's residuals in the given norm, until it is restored.
// They are taken to fall in step with the true ones: it is now other, where the true one is r.
func (m *Monitor) Substitute(r, other ops.Vec, norm Norm) (outer Monitor) {
	outer, size := *m, m.Measure(r)
	m.Norm = norm
	if otherSize := m.Measure(other); otherSize > 0 {
		m.Scale *= size / otherSize
	}
	return outer
}

// Restore undoes Substitute, given its result.
func (m *Monitor) Restore(outer Monitor) { m.Norm, m.Scale = outer.Norm, outer.Scale }

// MeasureSquared is Measure for a method that already knows r·r.
func (m *Monitor) MeasureSquared(r ops.Vec, rr float64) float64 {
	if m.IsL2() {
		return math.Sqrt(rr)
	}
	return m.Measure(r)
}

// Next counts an iteration that left the given residual, and reports whether to do another.
func (m *Monitor) Next(norm float64) bool {
	if m.Env.Failed() {
		m.Halt(Cancelled, "")
		return false
	}
	m.Count++
	if m.Active {
		norm *= m.Scale
		switch {
		case math.IsNaN(norm) || math.IsInf(norm, 0):
			m.Halt(NotANumber, "")
		case norm <= m.Margin*m.Target:
			m.Halt(Converged, "")
		case norm > divergence*m.Initial:
			m.Halt(Diverged, "")
		default:
			m.Target = max(m.Target, m.Rule.OfMax*norm)
		}
	}
	if m.Count >= m.Limit {
		m.Halt(IterationLimit, "")
	}
	if m.Observe != nil {
		m.Observe(norm)
	}
	if m.Env.Cancelled() {
		m.Halt(Cancelled, "")
	}
	return m.Stop == Running
}
