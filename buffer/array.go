package buffer

// The untyped state behind a buffer and its views, and who may touch its memory.
//
// An operation holds an array from before it notes its use until its work is
// queued. Holds are counted, and never wait for each other, so they need no order.
// Freeing, moving or spilling the memory needs the array alone:
//
//   - Close waits for holders that only queue work. If one may take long, Close
//     leaves the free to it.
//   - A move waits for the holders, and new operations wait behind it. A holder that
//     runs a user's function could be waiting for the mover, so then the move fails.
//   - A spill passes over an array that is held.
//
// Nothing allocates while it has an array alone, since a resource's
// out-of-memory callback may close or use any buffer.

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

type array struct {
	// Fixed by init.
	dev      *core.Device
	kind     mr.Kind
	resource mr.Resource // nil for foreign memory
	elem     reflect.Type
	growth   *growth // nil unless it grows in place
	origin   *origin
	cleanup  runtime.Cleanup

	mu      sync.Mutex // guards the rest
	changed sync.Cond
	mem     *memory // nil once freed
	n       int
	closed  bool
	freeDue bool // Close has left the free to the last holder
	holds   int
	held    [core.Purposes]int // holds, by purpose
	movers  int                // waiting to have it alone
	alone   bool               // one call is freeing, moving or spilling it
	entries uint64             // counts the holds and moves so far
	spilling
}

// origin is what a leak report needs. It must not point to the array.
type origin struct {
	dev   *core.Device
	bytes atomic.Int64
	stack callers.Stack
}

func (o *origin) report() {
	if n := o.bytes.Load(); n > 0 {
		o.dev.ReportLeak(core.Leak{Bytes: int(n), Stack: o.stack.String()})
	}
}

var (
	errNoBuffer = errs.Invalid("no buffer was given")
	errClosed   = fmt.Errorf("the buffer is %w", errs.ErrClosed)
	errLent     = fmt.Errorf("the buffer is %w by a call of Stream.UseWith, or by an export", errs.ErrInUse)
	// errSpilled sends an operation to bring its arrays back. No caller of the package sees it.
	errSpilled = errors.New("the buffer is spilled")

	closedArray = &array{closed: true} // behind the zero Buffer
)

// init finishes an array that has its memory and length.
func (a *array) init(elem reflect.Type, madeAt callers.Stack) {
	a.dev, a.kind, a.elem, a.changed.L = (*core.Device)(a.mem.home.Device()), a.mem.kind, elem, &a.mu
	a.origin = &origin{dev: a.dev, stack: madeAt}
	a.origin.bytes.Store(int64(a.mem.block.Size))
	a.cleanup = runtime.AddCleanup(a, (*origin).report, a.origin)
}

func (a *array) bytes(n int) int { return n * int(a.elem.Size()) }

// peek returns the zero value for an array that is nil or closed.
func peek[V any](a *array, get func(*array) V) (v V) {
	if a == nil {
		return v
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return v
	}
	return get(a)
}

// length fails for an array that is nil or closed.
func (a *array) length() (int, error) {
	if a == nil {
		return 0, errNoBuffer
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return 0, errClosed
	}
	return a.n, nil
}

// Hold implements core.Container.
func (*array) Hold(ctx context.Context, s *core.Stream, ops []core.Operand, p core.Purpose) (func() error, error) {
	arrays := make([]*array, len(ops))
	for i, op := range ops {
		arrays[i], _ = op.Of.(*array)
		if err := arrays[i].checkReach(s, p); err != nil {
			return nil, core.OperandError{Index: i, Err: err}
		}
	}
	if err := holdAll(ctx, arrays, p); err != nil {
		return nil, err
	}
	release := func() (err error) {
		for _, a := range arrays {
			err = errors.Join(err, a.mem.usedUpTo(s), a.leave(p))
		}
		return err
	}
	for i, a := range arrays {
		err := a.locate(&ops[i])
		if err == nil {
			err = a.mem.useOn(s)
		}
		if err != nil {
			return nil, errs.Also(core.OperandError{Index: i, Err: err}, release())
		}
	}
	return release, nil
}

// with calls fn, which queues work on s, with the operands held.
func with(ctx context.Context, s *stream.Stream, ops []core.Operand, p core.Purpose, fn func() error) error {
	if slices.ContainsFunc(ops, func(op core.Operand) bool { return op.Of == nil }) {
		return errNoBuffer
	}
	release, err := core.Hold(ctx, (*core.Stream)(s), ops, p)
	if err != nil {
		return err
	}
	return errs.Also(fn(), release())
}

// checkReach fails unless the array is open, and s can take work that uses it.
func (a *array) checkReach(s *core.Stream, p core.Purpose) error {
	if _, err := a.length(); err != nil {
		return err
	}
	switch {
	case !s.Valid() || !s.Device().SameDriver(a.dev):
		return s.Ready(a.dev)
	case p == core.Copying || s.Device().Reaches(a.dev):
		return s.Ready(s.Device())
	}
	return fmt.Errorf("%w; copy the buffer there, or call Device.EnablePeerAccess", s.On(a.dev))
}

// holdAll holds all the arrays, on the device, or none.
func holdAll(ctx context.Context, arrays []*array, p core.Purpose) error {
	return resident(ctx, arrays, func() error {
		for i, a := range arrays {
			// One that has a hold already must not wait behind a mover, which may be waiting for it.
			if err := a.enter(i == 0, p); err != nil {
				for _, held := range arrays[:i] {
					if failed := held.leave(p); failed != nil {
						return failed
					}
				}
				return err
			}
		}
		return nil
	})
}

// enter takes a hold. Until leave, a.mem stays as it is.
func (a *array) enter(behindMovers bool, p core.Purpose) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for !a.closed && (a.alone || behindMovers && a.movers > 0) {
		a.changed.Wait()
	}
	if err := a.usable(); err != nil {
		return err
	}
	a.holds++
	a.entries++
	a.held[p]++
	if p == core.Lend {
		a.changed.Broadcast() // a mover that waits must now fail
	}
	return nil
}

// lent needs a.mu.
func (a *array) lent() bool { return a.held[core.Lend] > 0 }

// usable needs a.mu.
func (a *array) usable() error {
	switch {
	case a.closed:
		return errClosed
	case a.away != nil:
		return errSpilled
	}
	return nil
}

func (a *array) leave(p core.Purpose) error {
	defer a.track()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holds--
	a.held[p]--
	a.changed.Broadcast()
	if a.holds > 0 || !a.freeDue {
		return nil
	}
	a.freeDue = false
	return a.free()
}

// exclusively calls fn with the array alone, and on the device. fn takes a.mu to change it.
func (a *array) exclusively(fn func() error) error {
	err := resident(context.Background(), []*array{a}, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.movers++
		for !a.closed && !a.lent() && (a.alone || a.holds > 0) {
			a.changed.Wait()
		}
		a.movers--
		a.changed.Broadcast()
		if err := a.usable(); err != nil {
			return err
		}
		if a.lent() {
			return errLent
		}
		a.alone = true
		return nil
	})
	if err != nil {
		return err
	}
	defer a.share()
	return fn()
}

// share ends a call's time alone with the array.
func (a *array) share() {
	a.mu.Lock()
	a.alone = false
	a.entries++
	a.changed.Broadcast()
	a.mu.Unlock()
	a.track()
}

// locate checks an operand of a held array against its length, and sets the address.
func (a *array) locate(op *core.Operand) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if op.Size == core.Whole {
		op.Size = a.bytes(a.n)
	}
	op.Addr = uint64(a.mem.ptr) + uint64(op.Offset)
	if op.Offset+op.Size > a.bytes(a.n) {
		return errs.Invalid("the view ends at byte %d, and its buffer has shrunk to %d bytes", op.Offset+op.Size, a.bytes(a.n))
	}
	return nil
}

// expose hands out the address of an operand, for work on s or, if that is nil, on the
// buffer's stream. Weir will not see that work, so the array is spilled no more.
func (a *array) expose(op core.Operand, s *core.Stream) (_ device.Ptr, err error) {
	if a == nil {
		return 0, errNoBuffer
	}
	if err := resident(context.Background(), []*array{a}, func() error { return a.enter(false, core.Work) }); err != nil {
		return 0, err
	}
	defer func() { err = errs.Also(err, a.leave(core.Work)) }()
	if err := a.locate(&op); err != nil {
		return 0, err
	}
	a.mu.Lock()
	lent := a.lent() // and so held by one who says when the work has been queued
	a.registered = a.registered && lent && s == nil
	a.mu.Unlock()
	switch {
	case s != nil:
		err = a.mem.useOn(s)
	case !lent:
		s, err = a.mem.readyAtHome()
	}
	if err != nil {
		return 0, err
	}
	if s != nil {
		a.mem.usedFromNowOn(s)
	}
	return device.Ptr(op.Addr), nil
}

func (a *array) close() error {
	defer a.track()
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.alone && !a.closed {
		a.changed.Wait()
	}
	was := a.closed
	a.closed = true
	a.changed.Broadcast()
	for a.holds > a.held[core.Waiting]+a.held[core.Lend] {
		a.changed.Wait()
	}
	switch {
	case a.mem == nil || a.alone: // another call has freed it, or is doing so
		return nil
	case a.holds > 0:
		a.freeDue = true
		return nil
	}
	err := a.free()
	if err != nil {
		a.closed = was
	}
	return err
}

// free gives back the memory of a closed array that nobody holds. It needs a.mu, and drops it meanwhile.
func (a *array) free() (err error) {
	a.alone = true
	a.mu.Unlock()
	if a.away != nil {
		err = a.away.free()
	} else {
		err = a.mem.free()
	}
	a.mu.Lock()
	a.alone = false
	a.changed.Broadcast()
	if err == nil {
		a.forget()
	}
	return err
}

// forget ends an array whose memory has gone. It needs a.mu.
func (a *array) forget() {
	a.mem, a.away, a.n, a.closed, a.registered = nil, nil, 0, true, false
	a.cleanup.Stop()
}
