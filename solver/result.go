package solver

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/weir/weir/device"
)

// ErrNotConverged is matched by the error of a Solve that ran to an end without
// meeting its tolerance. Result.Status says how it ended.
var ErrNotConverged = errors.New("solver: not converged")

// invalid is an error that matches device.ErrInvalid without repeating its text.
type invalid struct{ error }

func (e invalid) Is(target error) bool { return target == device.ErrInvalid }
func (e invalid) Unwrap() error        { return e.error }

func invalidf(format string, args ...any) error {
	return invalid{fmt.Errorf("solver: "+format, args...)}
}

// Status says how a solve ended.
type Status string

// The ends of a solve.
const (
	Converged      Status = "converged"       // a freshly computed residual meets the tolerance
	IterationLimit Status = "iteration_limit" // the iterations ran out
	Stalled        Status = "stalled"         // the residual no longer falls
	Breakdown      Status = "breakdown"       // the method cannot take another step
	Diverged       Status = "diverged"        // the residual has grown beyond recovery
	NotANumber     Status = "not_a_number"    // the iteration produced NaN or infinity
	Cancelled      Status = "cancelled"       // the context ended; the error wraps its cause
	// Inconsistent means that b has a part in the declared null space, which no
	// x can match. x is then the least-squares solution.
	Inconsistent Status = "inconsistent"
	// Failed means that the solve could not run: bad input, no memory, a device error.
	Failed Status = "failed"
)

// Result describes a solve, whether or not it converged.
type Result struct {
	Status     Status
	Iterations int
	// InitialResidual and Residual are ‖b − Ax‖ in the configured norm, freshly
	// computed for the guess and for the x that is returned.
	InitialResidual, Residual float64
	// RelativeResidual is ‖b − Ax‖₂ / ‖b‖₂ for the x that is returned, whatever
	// the configured norm. It is ‖Ax‖₂ if b is zero.
	RelativeResidual float64
	// History is filled by WithHistory: InitialResidual, then each Progress.Residual.
	History []float64
	// Components is filled under Config.ComponentNorms, if there are blocks. Components[c] has the norm of component c
	// of the residual: for the guess, then with WithHistory for each iteration, and last for the x that is returned.
	Components [][]float64
	// Checks is filled by WithHistory. It has each residual that was freshly computed.
	Checks []Check

	// Notes tell of what Weir decided by itself, such as a change of method.
	Notes []string
}

// Check is a residual that was computed afresh: for the guess, and whenever a method stopped.
type Check struct {
	// Iteration is how many had been done.
	Iteration int
	// Residual is ‖b − Ax‖ in the configured norm.
	Residual float64
	// Method names the one that went on from there, if that was the first or a change.
	Method string
}

// Progress describes an iteration that has just ended.
type Progress struct {
	// Column is the right-hand side, in a solve of several.
	Column int
	// Iteration counts from 1.
	Iteration int
	// Residual is the method's own figure for ‖b − Ax‖, in the configured norm.
	Residual float64
	// Relative is Residual over ‖b‖, or Residual itself if b is zero.
	Relative float64
	// Target is the Residual at which the solve will stop.
	Target float64
}

// Hierarchy lists the levels of a solver's outermost multigrid, finest first.
// A solver without multigrid has one level.
type Hierarchy struct {
	Levels []Level
}

// Level is the size of one level's matrix.
type Level struct {
	Rows, Nonzeros int
}

// OperatorComplexity is the nonzeros of all levels over those of the finest.
func (h Hierarchy) OperatorComplexity() float64 {
	return h.complexity(func(l Level) int { return l.Nonzeros })
}

// gridComplexity is the rows of all levels over those of the finest.
func (h Hierarchy) gridComplexity() float64 {
	return h.complexity(func(l Level) int { return l.Rows })
}

func (h Hierarchy) complexity(size func(Level) int) float64 {
	if len(h.Levels) == 0 || size(h.Levels[0]) == 0 {
		return 1
	}
	total := 0
	for _, l := range h.Levels {
		total += size(l)
	}
	return float64(total) / float64(size(h.Levels[0]))
}

// String is a table of the levels and a line of complexities, with no final newline.
func (h Hierarchy) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(w, "level\trows\tnonzeros\tper row\t")
	for i, l := range h.Levels {
		_, _ = fmt.Fprintf(w, "%d\t%d\t%d\t%.1f\t\n", i, l.Rows, l.Nonzeros, float64(l.Nonzeros)/float64(max(l.Rows, 1)))
	}
	_ = w.Flush() // a strings.Builder takes every write
	fmt.Fprintf(&b, "  operator complexity %.2f, grid complexity %.2f", h.OperatorComplexity(), h.gridComplexity())
	return b.String()
}
