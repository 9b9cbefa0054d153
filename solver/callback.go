package solver

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// A call runs the user's code, an Operator or a progress function, while it has the instance's
// turn. That code may call the instance again: to apply a matrix, say, or another solver. So each
// depth of callback has a turn of its own, which is free only while such a callback runs. A call
// takes that one if it comes from the callback's goroutine, or bears the callback's context.

// maxDepth bounds callbacks within callbacks, so that an operator which applies itself is an error.
const maxDepth = 16

// nest is one depth of callback.
type nest struct {
	turn   chan struct{} // holds a token during each call, and whenever no callback runs
	thread atomic.Uint64 // to which the callback's goroutine is locked
}

func (r *Resources) makeTurns() {
	r.turn = make(chan struct{}, 1)
	for k := range r.nests {
		r.nests[k].turn = make(chan struct{}, 1)
		r.nests[k].turn <- struct{}{}
	}
}

// takeTurn waits for the instance, or until ended, and returns the turn to give back, or nil.
func (r *Resources) takeTurn(ctx context.Context, ended <-chan struct{}) chan struct{} {
	nested, _ := ctx.Value(r).(chan struct{})
	if depth := r.depth.Load(); depth > 0 {
		thread := uint64(osthread.Current())
		for k := range depth {
			if r.nests[k].thread.Load() == thread {
				nested = r.nests[k].turn
			}
		}
	}
	select { // first, so that an ended ctx does not hide that the instance is closed
	case r.turn <- struct{}{}:
		return r.turn
	default:
	}
	select {
	case r.turn <- struct{}{}:
		return r.turn
	case nested <- struct{}{}:
		return nested
	case <-ended:
		return nil
	}
}

// lend runs the user's fn, after the kernels that have been held back, and lets it call the instance.
func (r *Resources) lend(fn func() error) error {
	if r.env.Graphs != nil {
		r.env.Graphs.Flush()
	}
	depth := r.depth.Load()
	switch {
	case r.job.Failed():
		return nil
	case depth == maxDepth:
		return invalidf("callbacks are nested more than %d deep, as when an operator applies itself", maxDepth)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	n := &r.nests[depth]
	n.thread.Store(uint64(osthread.Current()))
	r.depth.Add(1)
	<-n.turn
	defer func() {
		n.turn <- struct{}{} // after any call that another goroutine has under way
		r.depth.Add(-1)
		n.thread.Store(0)
	}()
	return (*core.Device)(r.device).Lend(fn)
}

// checkFree returns an error if a solver or a matrix is in use by a call that is waiting for a callback.
func (r *Resources) checkFree(v any, noun string) error {
	if slices.Contains(r.engaged, v) {
		return fmt.Errorf("the %s is %w by the call that is running this callback", noun, device.ErrInUse)
	}
	return nil
}

// callback applies a user's Operator for one of the instance's methods.
type callback struct {
	r    *Resources
	op   Operator
	role string
}

func (c callback) apply(y, x ops.Vec) {
	r, e := c.r, c.r.env
	// The operator may talk to other ranks by its own means, so none may enter it unless all do.
	dist.Barrier(e)
	if e.Failed() {
		return
	}
	ctx := e.Scope.Context()
	if e.Alone() && !e.Cancelled() { // after that, the job's context lasts long enough to hand back x
		ctx = e.Call.Caller
	}
	ctx = context.WithValue(ctx, r, r.nests[min(r.depth.Load(), maxDepth-1)].turn)
	if err := r.lend(func() error { return c.call(ctx, y, x) }); err != nil {
		e.Fail(callbackError{c.role, err})
	}
}

// call lends the vectors as buffers, and closes those afterwards, so that a later use is an error.
func (c callback) call(ctx context.Context, y, x ops.Vec) (err error) {
	s := c.r.job.Stream
	var lent [2]Vector
	for k, v := range [...]ops.Vec{y, x} {
		b, failed := buffer.Wrap[float64](v.Ptr, v.Len, s, nil)
		if failed != nil {
			return failed
		}
		defer func() { err = errs.Also(err, b.Close()) }()
		lent[k] = VectorOf(b)
	}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w", p)
		default:
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return c.op.Apply(ctx, lent[0], lent[1], s)
}

// callbackError is what an Operator returned.
type callbackError struct {
	role string
	err  error
}

func (e callbackError) Error() string { return fmt.Sprintf("the %s failed: %v", e.role, e.err) }
func (e callbackError) Unwrap() error { return e.err }

// userOperator is the linop.Op of a matrix-free system.
type userOperator struct {
	callback
	layout dist.Layout
	ax     ops.Vec
}

func (u *userOperator) Layout() dist.Layout { return u.layout }

func (u *userOperator) Apply(y, b ops.Vec, k float64, x ops.Vec) {
	if b.Ptr == 0 && k == 1 {
		u.apply(y, x)
		return
	}
	u.apply(u.ax, x)
	u.r.env.Kernels.Axpby(y, ops.Const(k), u.ax, ops.Const(1), b)
}

// userPreconditioner is the linop.Preconditioner of WithPreconditioner.
type userPreconditioner struct {
	callback
	z ops.Vec
}

// preconditioner is a method.Factory, for a system of so many rows.
func (c callback) preconditioner(rows int) method.Factory[linop.Preconditioner] {
	return func(e *local.Env) linop.Preconditioner { return &userPreconditioner{c, e.Vec(rows)} }
}

func (u *userPreconditioner) Apply(r ops.Vec) ops.Vec {
	u.apply(u.z, r)
	return u.z
}
