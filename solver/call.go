package solver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
)

// sharedKinds are the errors that errors.Is finds on every rank when one rank has met them.
var sharedKinds = []error{device.ErrInvalid, mr.ErrOutOfMemory, device.ErrLost, device.ErrClosed, device.ErrWrongDevice, device.ErrInUse}

// do runs fn as the instance's one current call, which all ranks make, and returns the first error of any.
func (r *Resources) do(ctx context.Context, what string, fn func()) error {
	return r.inTurn(ctx, what, func() error {
		// Inside a callback, these belong to the call that is waiting for it.
		defer func(undo []func(), engaged int, call local.Call) {
			clear(r.engaged[engaged:])
			r.undo, r.engaged, *r.env.Call = undo, r.engaged[:engaged], call
		}(r.undo, len(r.engaged), *r.env.Call)
		r.calls, r.undo, *r.env.Call = r.calls+1, nil, local.Idle()
		err := r.together(ctx, what, func() error { return r.work(ctx, fn) })
		if err != nil {
			_ = r.asJob(context.Background(), func() { // what cannot be freed now goes with its parent scope
				for _, undo := range slices.Backward(r.undo) {
					undo()
				}
			})
		}
		return err
	})
}

// ifFailed has undo run if the current call fails. A rank whose own part went well
// learns only at the end that another's did not, and must then keep nothing that
// would make it take different steps in the next call.
func (r *Resources) ifFailed(undo func()) { r.undo = append(r.undo, undo) }

// together runs fn so that it succeeds on all ranks or on none.
func (r *Resources) together(ctx context.Context, what string, fn func() error) error {
	err := r.ranks.Together(ctx, func() error { return describe(what, fn()) }, sharedKinds...)
	if errors.Is(err, comm.ErrBroken) {
		return describe(what, err)
	}
	return err
}

// inTurn runs fn once the instance is free, if it is still open.
func (r *Resources) inTurn(ctx context.Context, what string, fn func() error) error {
	switch {
	case r == nil || r.turn == nil:
		return invalidf("%s: the value did not come from a constructor", what)
	case ctx == nil:
		return invalidf("%s: nil context", what)
	}
	ended := ctx.Done()
	if r.ranks.Size() > 1 {
		ended = nil // the other ranks must hear that ctx has ended, or they would be a call behind
	}
	turn := r.takeTurn(ctx, ended)
	if turn == nil {
		return describe(what, cause(ctx))
	}
	defer func() { <-turn }()
	if r.closed {
		return describe(what, fmt.Errorf("the resources are %w", device.ErrClosed))
	}
	return fn()
}

// work runs fn with the device held, and returns the job's first error.
func (r *Resources) work(ctx context.Context, fn func()) error {
	if ctx.Err() != nil {
		return cause(ctx)
	}
	err := (*core.Device)(r.device).Hold(func() error { return r.asJob(ctx, fn) })
	if err != nil && errors.Is(err, ctx.Err()) {
		return withCause(ctx, err)
	}
	return err
}

// asJob runs fn under ctx, and returns its first error.
func (r *Resources) asJob(ctx context.Context, fn func()) (err error) {
	if r.depth.Load() > 0 {
		return r.job.Nest(ctx, fn)
	}
	r.job.Begin(ctx)
	defer func() { err = r.job.End() }()
	fn()
	return nil
}

// release runs fn, which only frees things, whatever state the instance and its device are in.
func (r *Resources) release(what string, fn func()) error {
	if r == nil || r.turn == nil {
		return nil
	}
	turn := r.takeTurn(context.Background(), nil)
	defer func() { <-turn }()
	return describe(what, r.asJob(context.Background(), fn))
}

// agree fails the job unless all ranks have the same values. Otherwise they would
// take different steps, and exchange messages that mean different things.
func agree(e *local.Env, what string, values ...any) {
	if e.Alone() {
		return
	}
	text, err := json.Marshal(values)
	e.Fail(err)
	sum, first := float64(crc32.ChecksumIEEE(text)), 0.0
	if e.Comm.Rank() == 0 {
		first = sum
	}
	if dist.Max(e, first) != sum {
		e.Fail(invalidf("this rank differs from rank 0 in %s", what))
	}
	dist.Barrier(e)
}

// cause is why ctx ended. It matches both ctx.Err and any cause that the caller gave.
func cause(ctx context.Context) error { return withCause(ctx, ctx.Err()) }

// withCause adds to err any cause that the caller gave for ending ctx.
func withCause(ctx context.Context, err error) error {
	if why := context.Cause(ctx); !errors.Is(err, why) {
		return fmt.Errorf("%w: %w", err, why)
	}
	return err
}

// describe says what was being done, unless err is this package's own and says so already.
func describe(what string, err error) error {
	var unsuitable linop.UnsuitableError
	switch {
	case errors.As(err, new(callbackError)):
	case err == nil || errors.Is(err, device.ErrInvalid):
		return err
	case errors.As(err, &unsuitable):
		return invalidf("%s: %w", what, err)
	}
	return fmt.Errorf("solver: %s: %w", what, err)
}
