package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/solver"
)

// A jobReport has the keys that solve and eigen share.
type jobReport struct {
	Status           string   `json:"status"`
	Iterations       int      `json:"iterations"`
	RelativeResidual figure   `json:"relative_residual"`
	SetupSeconds     float64  `json:"setup_seconds"`
	SolveSeconds     float64  `json:"solve_seconds"`
	Rows             int      `json:"rows"`
	Nonzeros         int      `json:"nonzeros"`
	BlockSize        int      `json:"block_size"`
	Device           string   `json:"device"`
	Ranks            int      `json:"ranks"`
	PeakBytes        int      `json:"peak_bytes"`
	LeakedBytes      int      `json:"leaked_bytes"`
	Notes            []string `json:"notes,omitempty"`
	Error            string   `json:"error,omitempty"`
}

// Of several right-hand sides, a solveReport has the most iterations, and otherwise describes the worst.
type solveReport struct {
	jobReport
	InitialResidual    figure         `json:"initial_residual"`
	Residual           figure         `json:"residual"`
	ComponentResiduals []figure       `json:"component_residuals,omitempty"`
	Levels             int            `json:"levels"`
	OperatorComplexity float64        `json:"operator_complexity"`
	Checks             []checkReport  `json:"checks,omitempty"`
	Columns            []columnReport `json:"columns,omitempty"`
}

// A columnReport is the outcome for one right-hand side.
type columnReport struct {
	Status           string `json:"status"`
	Iterations       int    `json:"iterations"`
	RelativeResidual figure `json:"relative_residual"`
	InitialResidual  figure `json:"initial_residual"`
	Residual         figure `json:"residual"`
}

// A checkReport is a solver.Check.
type checkReport struct {
	Iteration int    `json:"iteration"`
	Residual  figure `json:"residual"`
	Method    string `json:"method,omitempty"`
}

// A solveRecord is all that a solve leaves to tell: the SolveData of solve.js.
type solveRecord struct {
	solveReport
	timeline
	Hierarchy []solver.Level `json:"hierarchy"`
	Residuals []figure       `json:"residuals"`
	Target    figure         `json:"target"`
	Config    *ownConfig     `json:"config,omitempty"`
}

// keep records the result for each right-hand side, and the residual that it aimed for.
func (r *solveRecord) keep(results []solver.Result, targets []float64) {
	for _, result := range results {
		c := columnReport{string(result.Status), result.Iterations, unknown, unknown, unknown}
		if result.Status != solver.Failed {
			c.RelativeResidual, c.InitialResidual, c.Residual = figure(result.RelativeResidual), figure(result.InitialResidual), figure(result.Residual)
		}
		r.Columns, r.Iterations = append(r.Columns, c), max(r.Iterations, c.Iterations)
	}
	k := slices.IndexFunc(results, func(result solver.Result) bool { return result.Status != solver.Converged })
	if k < 0 {
		k = slices.Index(r.Columns, slices.MaxFunc(r.Columns, func(a, b columnReport) int { return cmp.Compare(a.RelativeResidual, b.RelativeResidual) }))
	}
	worst, c := results[max(k, 0)], r.Columns[max(k, 0)]
	r.Status, r.RelativeResidual, r.InitialResidual, r.Residual = c.Status, c.RelativeResidual, c.InitialResidual, c.Residual
	r.Residuals, r.Target = figures(worst.History[min(1, len(worst.History)):]), figure(targets[max(k, 0)])
	for _, check := range worst.Checks {
		r.Checks = append(r.Checks, checkReport{check.Iteration, figure(check.Residual), check.Method})
	}
	for _, history := range worst.Components {
		r.ComponentResiduals = append(r.ComponentResiduals, figures(history[max(len(history)-1, 0):])...)
	}
	if len(results) == 1 {
		r.Columns = nil
	}
}

func figures(values []float64) []figure {
	all := make([]figure, len(values))
	for k, v := range values {
		all[k] = figure(v)
	}
	return all
}

func (r *solveRecord) writePage(ctx context.Context, path, subject string) error {
	return writeFile(ctx, path, func(w io.Writer) error { return report.Solve.Write(w, "Solve of "+subject, r) })
}

// fail notes an error, if there is one. The solver's own verdict stands, even if a file could not be written after it.
func (r *jobReport) fail(err error) {
	if err == nil {
		return
	}
	r.Error = abridge(err.Error())
	if r.Status == "" || r.Status == string(solver.Failed) {
		r.Status = statusOf(err)
	}
}

func (r *solveReport) print(c *console) {
	if math.IsNaN(float64(r.InitialResidual)) { // the iteration never began
		return
	}
	for k, column := range r.Columns {
		c.printf("right-hand side %d: %s\n", k, column)
	}
	if r.Columns == nil {
		c.printf("%s\n", columnReport{r.Status, r.Iterations, r.RelativeResidual, r.InitialResidual, r.Residual})
	}
	if len(r.ComponentResiduals) > 1 {
		c.printf("residual of each component %.2e\n", r.ComponentResiduals)
	}
	r.printCosts(c)
}

func (r columnReport) String() string {
	return fmt.Sprintf("%s: relative residual %.2e (residual %.6e to %.6e)", ending(r.Status, r.Iterations), r.RelativeResidual, r.InitialResidual, r.Residual)
}

func ending(status string, iterations int) string {
	return strings.ReplaceAll(status, "_", " ") + " after " + english.Plural(iterations, "iteration", "")
}

func (r *jobReport) printCosts(c *console) {
	c.printf("set-up %.3f s, solve %.3f s, peak memory %s, leaked %s\n", r.SetupSeconds, r.SolveSeconds, byteSize(r.PeakBytes), byteSize(r.LeakedBytes))
}

func describeDevice(info device.Info) string {
	if info.Note != "" {
		return info.Name + ", as there is no GPU: " + whyNoGPU(info.Note)
	}
	return fmt.Sprintf("%s (%s)", info.Name, info.Model)
}
