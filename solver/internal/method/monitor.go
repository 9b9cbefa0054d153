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
	Norm dist.NormKind
	// Absolute is a norm. The others are shares of ‖b‖, of the first residual and of the largest.
	Absolute, OfRHS, OfInitial, OfMax float64
}

// Monitor counts a method's iterations and tells it when to stop.
type Monitor struct {
	Env  *local.Env
	Rule Rule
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

	initial float64
}

// Begin starts a solve of at most limit iterations, given ‖b‖ and the first residual.
func (m *Monitor) Begin(limit int, rhs, initial float64) {
	r := m.Rule
	m.Limit, m.Count, m.Margin, m.Scale, m.initial = limit, 0, 1, 1, initial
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
	return dist.Norm(m.Env, m.Rule.Norm, r)
}

// MeasureSquared is Measure for a method that already knows r·r.
func (m *Monitor) MeasureSquared(r ops.Vec, rr float64) float64 {
	if m.Rule.Norm == dist.L2 {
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
		case norm > divergence*m.initial:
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
