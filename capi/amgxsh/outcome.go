//go:build linux && cgo

package main

// What a solve leaves behind: its status, its residuals and its report.

import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/solver"
)

// The values of AMGX_SOLVE_STATUS.
const (
	statusSuccess = iota
	statusFailed
	statusDiverged
	statusNotConverged
)

type outcome struct {
	status, iterations int
	// history has each component's norm for the guess and after each iteration. The first
	// and the last are computed afresh, and those between are the method's own figures.
	history [][]float64
}

func newOutcome(r solver.Result, monitored bool) outcome {
	o := outcome{status: statusNotConverged, iterations: r.Iterations}
	switch {
	case r.Status == solver.Converged:
		o.status = statusSuccess
	case monitored && (r.Status == solver.Diverged || r.Status == solver.NotANumber):
		o.status = statusDiverged
	}
	if r.History == nil {
		return o
	}
	o.history = r.Components
	if o.history == nil {
		o.history = [][]float64{append(r.History, r.Residual)}
	}
	for c, norms := range o.history {
		last := len(norms) - 1
		o.history[c] = append(norms[:min(last, r.Iterations)], norms[last])
	}
	return o
}

func (s *solverState) printSolve(r solver.Result, took time.Duration) {
	var text strings.Builder
	norms := func(iteration int) (line string) {
		for _, component := range s.history {
			line += fmt.Sprintf("  %13.6e", component[iteration])
		}
		return line
	}
	if s.printsSolve && s.history != nil {
		last := len(s.history[0]) - 1
		fmt.Fprintf(&text, "%8s  %13s\n%8s%s\n", "iter", "residual", "Ini", norms(0))
		for k := range last {
			fmt.Fprintf(&text, "%8d%s\n", k, norms(k+1))
		}
		fmt.Fprintf(&text, "Status: %s\nTotal Iterations: %d\nFinal Residual:%s\n", r.Status, r.Iterations, norms(last))
		for _, note := range r.Notes {
			fmt.Fprintf(&text, "Note: %s\n", note)
		}
	}
	if s.printsTimings {
		fmt.Fprintf(&text, "Total Time: %.6f\n    setup: %.6f s\n    solve: %.6f s\n", (s.setupTime + took).Seconds(), s.setupTime.Seconds(), took.Seconds())
	}
	if text.Len() > 0 {
		s.r.say("%s", text.String())
	}
}

//export AMGX_solver_get_status
func AMGX_solver_get_status(h handle, status address) code {
	return with(h, func(s *solverState) error {
		setInt("status", status, s.status)
		return nil
	})
}

//export AMGX_solver_get_iterations_number
func AMGX_solver_get_iterations_number(h handle, iterations address) code {
	return with(h, func(s *solverState) error {
		setInt("iterations", iterations, s.iterations)
		return nil
	})
}

//export AMGX_solver_get_iteration_residual
func AMGX_solver_get_iteration_residual(h handle, iteration, component int32, out address) code {
	return with(h, func(s *solverState) error {
		norm := foreign.Result[float64]("norm", out)
		*norm = -1
		switch {
		case !s.keepsHistory:
			return invalidf("the history needs store_res_history=1")
		case s.history == nil:
			return invalidf("there is no history until a solve has run")
		case component < 0 || int(component) >= len(s.history):
			return invalidf("there is no component %d among %d", component, len(s.history))
		case iteration < 0 || int(iteration) >= len(s.history[component]):
			return invalidf("the history has iterations 0 to %d, not %d", len(s.history[component])-1, iteration)
		}
		*norm = s.history[component][iteration]
		return nil
	})
}

// AMGX_solver_calculate_residual_norm has a solver of no iterations judge x. It needs no set-up.
//
//export AMGX_solver_calculate_residual_norm
func AMGX_solver_calculate_residual_norm(h, a, hb, hx handle, out address) code {
	return with(h, func(s *solverState) error {
		m, err := beside[*matrix](s.resident, a)
		if err != nil {
			return err
		}
		b, x, err := s.system(m, hb, hx)
		if err == nil {
			err = m.place()
		}
		if err != nil {
			return err
		}
		judge, err := m.newSolver(solver.Config{
			Method: solver.BiCGStab, NoIterations: true, Convergence: solver.Absolute,
			Norm: s.config.Norm, ComponentNorms: s.config.ComponentNorms,
		})
		if err != nil {
			return err
		}
		result, err := s.mode.vector.solve(judge, b.buffer, x.buffer)
		if errors.Is(err, solver.ErrNotConverged) {
			err = nil
		}
		if err = cmp.Or(err, judge.Close()); err != nil {
			return err
		}
		var norms []float64
		for _, component := range result.Components {
			norms = append(norms, component[0])
		}
		if norms == nil {
			norms = []float64{result.InitialResidual}
		}
		return deliver(s.r, "norms", out, narrow(s.mode.vector, norms))
	})
}
