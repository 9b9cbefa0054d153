package solver

import "github.com/weir/weir/solver/internal/method"

// keepPace stops the current method if it is too slow, given an iteration's residual.
func (r *run) keepPace(norm float64) {
	m := &r.monitor
	stop, forecast := r.pace.judge(norm, m.Target)
	m.Halt(stop, "")
	if m.Stop == method.Running && forecast > 0 && r.directPays(forecast) {
		m.Halt(method.Stalled, outpaced)
	}
}

// directPays reports whether the factorisation is to take over from a method that needs about so many more iterations.
// An early forecast is believed only so far. If the iterations would run out, any factorisation that is within reach will do.
func (r *run) directPays(forecast float64) bool {
	m := &r.monitor
	switch {
	case r.direct == nil || r.takingOver:
		return r.takingOver
	case m.Count >= paceHorizon && forecast > float64(m.Limit-m.Count):
		return r.tryDirect(lastResortFlops)
	case !r.simple() || r.config.Preconditioner != nil:
		return false
	}
	cost := min(forecast, float64(paceHorizon/2+2*m.Count)) * r.current.cost
	if m.Stop == method.Running {
		cost -= negligible
	}
	return r.tryDirect(affordableFlops(r.e, r.p, cost))
}

// tryDirect sets up the factorisation, unless it would take more flops. To ask takes time, so after a refusal it waits for a much higher bid.
func (r *run) tryDirect(flops float64) bool {
	st := r.direct
	switch {
	case st == nil || r.e.Failed() || r.monitor.Stop == method.Cancelled:
	case st.newRunner != nil:
		r.takingOver = flops >= st.maxFlops
	case flops > 3*st.refused || flops == lastResortFlops && flops > st.refused:
		before := st.refused
		r.r.ifFailed(func() { st.refused = before })
		st.maxFlops = flops
		r.takingOver = r.setUpLate(st) == nil
		if !r.takingOver && !r.e.Cancelled() {
			st.refused = flops
		}
	}
	return r.takingOver
}

func (r *run) finishDirectly() {
	if r.change(r.direct) {
		r.drive()
	}
}
