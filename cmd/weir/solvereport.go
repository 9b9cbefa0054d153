package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/solver"
)

type solveReport struct {
	Status             string   `json:"status"`
	Iterations         int      `json:"iterations"`
	RelativeResidual   figure   `json:"relative_residual"`
	InitialResidual    figure   `json:"initial_residual"`
	Residual           figure   `json:"residual"`
	SetupSeconds       float64  `json:"setup_seconds"`
	SolveSeconds       float64  `json:"solve_seconds"`
	Rows               int      `json:"rows"`
	Nonzeros           int      `json:"nonzeros"`
	Levels             int      `json:"levels"`
	OperatorComplexity float64  `json:"operator_complexity"`
	Device             string   `json:"device"`
	Ranks              int      `json:"ranks"`
	PeakBytes          int      `json:"peak_bytes"`
	LeakedBytes        int      `json:"leaked_bytes"`
	Notes              []string `json:"notes,omitempty"`
	Error              string   `json:"error,omitempty"`
}

// A solveRecord is all that a solve leaves to tell: the SolveData of solve.js.
type solveRecord struct {
	solveReport
	timeline
	Hierarchy []solver.Level `json:"hierarchy"`
	Residuals []figure       `json:"residuals"` // kept only for a page
	Target    figure         `json:"target"`
	Config    *ownConfig     `json:"config,omitempty"`
}

func (r *solveRecord) writePage(ctx context.Context, path, subject string) error {
	return writeFile(ctx, path, func(w io.Writer) error { return report.Solve.Write(w, "Solve of "+subject, r) })
}

// fail notes an error, if there is one. The solver's own verdict stands, even if a file could not be written after it.
func (r *solveReport) fail(err error) {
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
	c.printf("%s after %s: relative residual %.2e (residual %.6e to %.6e)\n",
		strings.ReplaceAll(r.Status, "_", " "), english.Plural(r.Iterations, "iteration", ""), r.RelativeResidual, r.InitialResidual, r.Residual)
	c.printf("set-up %.3f s, solve %.3f s, peak memory %s, leaked %s\n", r.SetupSeconds, r.SolveSeconds, byteSize(r.PeakBytes), byteSize(r.LeakedBytes))
}

func describeDevice(info device.Info) string {
	if info.Note != "" {
		return info.Name + ", as there is no GPU: " + whyNoGPU(info.Note)
	}
	return fmt.Sprintf("%s (%s)", info.Name, info.Model)
}
