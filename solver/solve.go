package solver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
)

// grace is how long a cancelled solve goes on waiting for the device, in order
// to hand back the progress that it has made.
const grace = time.Second / 2

// columnsAtOnce is how many right-hand sides share a pass over a matrix. More would take memory, and save little.
const columnsAtOnce = 8

// SolveOption changes one solve.
type SolveOption func(*solveOptions)

type solveOptions struct {
	tolerance  *float64
	iterations *int
	progress   func(Progress)
	history    bool
}

// WithTolerance replaces Config.Tolerance. It must be positive.
func WithTolerance(tolerance float64) SolveOption {
	return func(o *solveOptions) { o.tolerance = &tolerance }
}

// WithMaxIterations replaces Config.MaxIterations. At zero, the solve only judges the guess.
func WithMaxIterations(n int) SolveOption {
	return func(o *solveOptions) { o.iterations = &n }
}

// WithProgress calls fn after each monitored iteration, on the goroutine that
// called Solve, or for several right-hand sides on coroutines of that one. fn may call the instance, but not use this solver or change its
// matrix. To stop the solve, cancel its context.
func WithProgress(fn func(Progress)) SolveOption {
	return func(o *solveOptions) { o.progress = fn }
}

// WithHistory fills in Result.History and Result.Checks.
func WithHistory() SolveOption {
	return func(o *solveOptions) { o.history = true }
}

// Solve solves Ax = b. x holds the guess on entry and the answer on return.
//
// The error is nil only if a freshly computed residual meets the tolerance. If
// the solve ends short of that, the error matches ErrNotConverged, or the
// context's error, and x is the last iterate, or still the guess if that iterate
// is not finite or could not be fetched. Result is filled in either way.
//
// On several ranks, each gives its own rows of b and x, and all get the same Result.
// If the solve is cancelled or fails there, they share only its Status, and each
// rank's x is still the guess, unless that rank had already finished.
func (s *Solver) Solve(ctx context.Context, b, x []float64, o ...SolveOption) (Result, error) {
	return Solve(ctx, s, b, x, o...)
}

// SolveBuffers is Solve for vectors on the instance's device, which never pass
// through the host. It starts after the work on each buffer's own stream, and x
// is complete on return.
func (s *Solver) SolveBuffers(ctx context.Context, b, x *buffer.Buffer[float64], o ...SolveOption) (Result, error) {
	return s.solveOne(ctx, ops.F64, deviceVector[float64]{b}, deviceVector[float64]{x}, o)
}

// Solve is Solver.Solve for vectors of any type. They are complex if the matrix is. With a matrix in
// single precision they may be in either, and the methods work in theirs.
func Solve[T sparse.Scalar](ctx context.Context, s *Solver, b, x []T, o ...SolveOption) (Result, error) {
	return s.solveOne(ctx, typeOf[T](), hostVector[T](b), hostVector[T](x), o)
}

// SolveMany is Solve for several right-hand sides: it solves Ax[k] = b[k] for each k. Each has its own
// iterations and Result, as if it were alone, but they share their passes over the matrices. The error
// is nil only if all have converged. Otherwise it joins those of the ones that have not.
func SolveMany[T sparse.Scalar](ctx context.Context, s *Solver, b, x [][]T, o ...SolveOption) ([]Result, error) {
	return solveMany(ctx, s, typeOf[T](), b, x, o, func(v []T) vector { return hostVector[T](v) })
}

// SolveManyBuffers is SolveMany for vectors on the device, as in Solver.SolveBuffers.
func SolveManyBuffers[T sparse.Scalar](ctx context.Context, s *Solver, b, x []*buffer.Buffer[T], o ...SolveOption) ([]Result, error) {
	return solveMany(ctx, s, typeOf[T](), b, x, o, func(v *buffer.Buffer[T]) vector { return deviceVector[T]{v} })
}

func (s *Solver) solveOne(ctx context.Context, t ops.Type, b, x vector, options []SolveOption) (Result, error) {
	runs := []run{{rhs: b, answer: x}}
	err := runs[0].outcome(ctx, s.solve(ctx, t, runs, options, nil))
	return runs[0].result, err
}

func solveMany[V any](ctx context.Context, s *Solver, t ops.Type, b, x []V, options []SolveOption, wrap func(V) vector) ([]Result, error) {
	var refusal error
	runs := make([]run, len(b))
	if len(b) != len(x) {
		refusal = invalidf("there are %d right-hand sides and %d solutions", len(b), len(x))
	}
	for k := range min(len(b), len(x)) {
		runs[k] = run{rhs: wrap(b[k]), answer: wrap(x[k])}
	}
	failure := s.solve(ctx, t, runs, options, refusal)
	results, all := make([]Result, len(runs)), []error{failure}
	for k := range runs {
		if err := runs[k].outcome(ctx, failure); err != nil && failure == nil {
			all = append(all, fmt.Errorf("right-hand side %d: %w", k, err))
		}
		results[k] = runs[k].result
	}
	return results, errors.Join(all...)
}

// solve does the runs, and returns an error only if it could not do them all.
func (s *Solver) solve(ctx context.Context, t ops.Type, runs []run, options []SolveOption, refusal error) error {
	var o solveOptions
	for _, option := range options {
		if option != nil {
			option(&o)
		}
	}
	return s.resources().do(ctx, "solve", func() {
		e := s.numbers
		e.Fail(cmp.Or(s.checkSolve(t, o), refusal))
		if e.Failed() {
			return
		}
		s.checkVectors(runs)
		agree(e, "which solver it calls, or in the vectors, the tolerance or the iteration limit", s.call, t, len(runs), o.tolerance, o.iterations)
		s.engage()
		if e.Failed() {
			return
		}
		defer heed(ctx, e)()
		s.catchUp()
		for first := 0; first < len(runs) && !e.Failed(); first += columnsAtOnce {
			var group []func()
			for k := first; k < min(first+columnsAtOnce, len(runs)); k++ {
				key := columnKey{scalar: t}
				if len(runs) > 1 {
					key.index = k - first + 1
				}
				r := &runs[k]
				r.Solver, r.solveOptions, r.column, r.latest.Column = s, o, s.columnFor(s.prepared, key), k
				group = append(group, r.run)
			}
			switch {
			case e.Failed():
			case len(runs) == 1:
				runs[0].run()
			default:
				e.Together(group)
			}
		}
	})
}

func (s *Solver) checkSolve(t ops.Type, o solveOptions) error {
	if err := s.ready(); err != nil {
		return err
	}
	switch entries := s.system.matrix.scalar; {
	case t != entries && t != entries&^ops.F32:
		return invalidf("the vectors are %s, and the matrix is %s", typeNames[t], typeNames[entries])
	case t.Single() && s.system.hasOperators():
		return invalidf("the vectors are %s, and an Operator takes float64", typeNames[t])
	case o.tolerance != nil && !(*o.tolerance > 0 && finite(*o.tolerance)):
		return invalidf("the tolerance, %v, is not a positive number", *o.tolerance)
	case o.iterations != nil && *o.iterations < 0:
		return invalidf("the iteration limit, %d, is negative", *o.iterations)
	}
	return nil
}

// checkVectors looks at them all before any is solved.
func (s *Solver) checkVectors(runs []run) {
	for k := range runs {
		b, x := "b", "x"
		if len(runs) > 1 {
			b, x = fmt.Sprintf("b[%d]", k), fmt.Sprintf("x[%d]", k)
		}
		runs[k].rhs.check(s.env, b, s.system.matrix.Rows())
		runs[k].answer.check(s.env, x, s.system.matrix.Rows())
	}
}

// outcome settles a run's status and returns its error, given that of the call.
func (r *run) outcome(ctx context.Context, err error) error {
	switch {
	case err == nil && r.refusal == nil:
		return r.verdict(ctx)
	case err == nil:
		err = r.refusal
	case errors.As(err, new(*comm.RankError)):
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			r.result.Status = Cancelled
			return err
		}
	case ctx != nil && ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Canceled)):
		r.result.Status = Cancelled
		return r.verdict(ctx)
	}
	r.result.Status = Failed
	return err
}

// heed has the methods stop between their steps once ctx has ended, and lets the job go on for the
// grace after that. On several ranks, which would not all stop at one step, the job ends with ctx.
func heed(ctx context.Context, e *local.Env) (release func()) {
	if !e.Alone() || ctx.Done() == nil {
		return func() {}
	}
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	e.Scope.Begin(later)
	e.Call.Caller = ctx
	return func() {
		stop()
		cancel()
	}
}
