package solver

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/comm"
)

// grace is how long a cancelled solve goes on waiting for the device, in order
// to hand back the progress that it has made.
const grace = time.Second / 2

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
// called Solve. fn may call the instance, but not use this solver or change its
// matrix. To stop the solve, cancel its context.
func WithProgress(fn func(Progress)) SolveOption {
	return func(o *solveOptions) { o.progress = fn }
}

// WithHistory fills in Result.History.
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
	return s.solve(ctx, hostVector(b), hostVector(x), o)
}

// SolveBuffers is Solve for vectors on the instance's device, which never pass
// through the host. It starts after the work on each buffer's own stream, and x
// is complete on return.
func (s *Solver) SolveBuffers(ctx context.Context, b, x *buffer.Buffer[float64], o ...SolveOption) (Result, error) {
	return s.solve(ctx, deviceVector{b}, deviceVector{x}, o)
}

func (s *Solver) solve(ctx context.Context, b, x vector, options []SolveOption) (Result, error) {
	r := run{Solver: s, rhs: b, answer: x}
	for _, o := range options {
		if o != nil {
			o(&r.solveOptions)
		}
	}
	err := s.resources().do(ctx, "solve", func() {
		e := s.numbers
		e.Fail(r.check())
		if e.Failed() {
			return
		}
		agree(e, "which solver it calls, or in the tolerance or iteration limit", r.call, r.tolerance, r.iterations)
		r.engage()
		if e.Alone() {
			patient, stop := outlive(ctx, grace)
			defer stop()
			e.Scope.Begin(patient)
			e.Call.Caller = ctx
		}
		if !e.Failed() {
			r.run(e)
		}
	})
	switch {
	case err == nil:
		return r.result, r.verdict(ctx)
	case errors.As(err, new(*comm.RankError)):
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			r.result.Status = Cancelled
			return r.result, err
		}
	case ctx != nil && ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Canceled)):
		r.result.Status = Cancelled
		return r.result, r.verdict(ctx)
	}
	r.result.Status = Failed
	return r.result, err
}

func (r *run) check() error {
	switch err := r.ready(); {
	case err != nil:
		return err
	case r.tolerance != nil && !(*r.tolerance > 0 && finite(*r.tolerance)):
		return invalidf("the tolerance, %v, is not a positive number", *r.tolerance)
	case r.iterations != nil && *r.iterations < 0:
		return invalidf("the iteration limit, %d, is negative", *r.iterations)
	}
	return nil
}

// outlive returns a context that ends a while after ctx.
func outlive(ctx context.Context, by time.Duration) (context.Context, func()) {
	if ctx.Done() == nil {
		return ctx, func() {}
	}
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}
