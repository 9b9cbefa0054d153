// Package stream queues work on a device, and orders it.
//
// Work on one stream runs in order, and work on two runs in any order until one
// waits for the other. The host is in no stream's order: it must Sync, or wait
// for a Mark. On the host device all work is done at once, in the caller.
//
// Every method is safe from any goroutine, but for work on a per-thread stream
// and on one that is being captured.
package stream

import (
	"context"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

var (
	// ErrCapturing means that a call would have spoiled a graph capture, and was not made.
	ErrCapturing = errs.ErrCapturing
	// ErrWrongThread means that a per-thread stream was given work from another goroutine.
	ErrWrongThread = errs.ErrWrongThread
)

var errNoFunc = errs.Invalid("the function is nil")

// Stream is a queue of work on one device.
type Stream core.Stream

func (s *Stream) core() *core.Stream { return (*core.Stream)(s) }

// Option adjusts a new stream.
type Option func(*options)

type options struct {
	blocking bool
	priority int
}

// Blocking orders the stream with the default stream, as CUDA does unless told
// otherwise. Frees on such a stream cost an event each.
func Blocking() Option { return func(o *options) { o.blocking = true } }

// Priority sets CUDA's stream priority: 0 is the default, lower numbers run
// first, and those past the card's range count as its end.
func Priority(p int) Option { return func(o *options) { o.priority = p } }

// New creates a stream, which is not ordered with the default stream.
func New(d *device.Device, o ...Option) (*Stream, error) {
	var opts options
	for _, apply := range o {
		if apply != nil {
			apply(&opts)
		}
	}
	s, err := (*core.Device)(d).NewStream(opts.blocking, opts.priority)
	return (*Stream)(s), err
}

// Default returns the device's legacy default stream. It is always the same
// one, and closes with the device: its own Close does nothing.
func Default(d *device.Device) *Stream {
	if !(*core.Device)(d).Valid() {
		return nil
	}
	return (*Stream)((*core.Device)(d).Legacy())
}

// PerThread locks the goroutine to its thread, and calls fn with that thread's
// default stream, under an ID of its own. Work from another goroutine gets
// ErrWrongThread, and once fn has returned the stream is closed. Blocks can be
// freed on it from anywhere, then and later.
func PerThread(d *device.Device, fn func(*Stream) error) error {
	if fn == nil {
		return errNoFunc
	}
	return (*core.Device)(d).PerThread(func(s *core.Stream) error { return fn((*Stream)(s)) })
}

// Borrow wraps a CUstream of the device's primary context that other code owns.
// Close the wrapper, which destroys nothing, before the owner destroys the stream.
func Borrow(d *device.Device, handle uintptr) (*Stream, error) {
	s, err := (*core.Device)(d).Borrow(driver.Stream(handle))
	return (*Stream)(s), err
}

// ID identifies the stream within the process. Unlike a handle it is never reused.
func (s *Stream) ID() uint64 {
	if s == nil {
		return 0
	}
	return s.core().ID()
}

// Device returns the stream's device.
func (s *Stream) Device() *device.Device {
	if s == nil {
		return nil
	}
	return (*device.Device)(s.core().Device())
}

// String names the stream as errors and reports do.
func (s *Stream) String() string { return s.core().String() }

// Wait orders the later work of s after other's work so far. The host does not
// wait, unless s is on the host device. other may be closed, or on another device.
// Between two streams of one capture it is an edge of the graph; see Fork.
func (s *Stream) Wait(other *Stream) error {
	if !s.core().Valid() || !other.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Wait(other.core())
}

// Fork is side.Wait(s), and during a capture of s it also draws side into that
// capture. The work on side is then a branch of the graph, which may run beside the
// later work on s. s.Wait(side) joins it, as the end of the capture does in any case.
// side must be a non-blocking stream from New, and is being captured until Capture returns.
func (s *Stream) Fork(side *Stream) error {
	if !s.core().Valid() || !side.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Fork(side.core())
}

// Mark is a point in a stream. It needs no closing, and outlives its stream.
// The zero Mark has passed.
type Mark core.Mark

// Mark returns the present point in s. On a stream from New it costs no driver
// call until more work is queued, or someone asks about it.
func (s *Stream) Mark() (Mark, error) {
	if !s.core().Valid() {
		return Mark{}, core.ErrNoStream
	}
	m, err := s.core().Mark()
	return Mark(m), err
}

// WaitMark orders the later work of s after m, and after nothing later in m's stream.
func (s *Stream) WaitMark(m Mark) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().WaitMark(core.Mark(m))
}

// Passed reports whether all work before the mark has finished.
func (m Mark) Passed() (bool, error) { return core.Mark(m).Passed() }

// Wait blocks until the mark has passed, or ctx ends.
func (m Mark) Wait(ctx context.Context) error { return core.Mark(m).Wait(ctx) }

// Sync blocks until the work so far has finished, or ctx ends. It works on a closed stream.
func (s *Stream) Sync(ctx context.Context) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	return s.core().Sync(ctx)
}

// Use lends the CUstream to fn, with the thread locked and the device's context
// current, for calls into other CUDA libraries. It counts as queued work. The
// handle must not be kept; see Handle. On host it is 0.
func (s *Stream) Use(fn func(handle uintptr) error) error {
	if err := s.checkWith(fn == nil); err != nil {
		return err
	}
	return s.core().Use(fn)
}

// Access is the memory that another library's work reads, and that it writes.
// What it does both to goes in both lists.
type Access struct{ Reads, Writes []Memory }

// UseWith is Use for work on buffers, views and scalars, whose Ptr fn may call. They
// are not freed, moved or spilled before that work has finished, and the simulator's
// race detector counts it as reading and writing all of them, as a says.
func (s *Stream) UseWith(a Access, fn func(handle uintptr) error) (err error) {
	if err := s.checkWith(fn == nil); err != nil {
		return err
	}
	var args []any
	for _, m := range slices.Concat(a.Reads, a.Writes) {
		if errs.Missing(m) {
			return errs.Invalid("the Access has a nil in place of memory")
		}
		args = append(args, m)
	}
	held, err := s.hold(args, core.Lend)
	if err != nil {
		return err
	}
	defer func() { err = errs.Also(err, held.release()) }()
	return s.core().Use(func(handle uintptr) error {
		err := fn(handle)
		if err == nil {
			s.core().Declare(sized(held.ranges[:len(a.Reads)]), sized(held.ranges[len(a.Reads):]))
		}
		return err
	})
}

// Handle returns the CUstream, for a library that stores it. It is good until Close,
// and 0 on host. Work may then be queued behind Weir's back, so from then on each free
// on the stream costs an event. Do not let that library queue work during Capture.
func (s *Stream) Handle() (uintptr, error) {
	if !s.core().Valid() {
		return 0, core.ErrNoStream
	}
	return s.core().Share()
}

// AfterFunc calls fn once the work so far has finished, with nil, or with the
// error if the device was lost first. A stream's callbacks run in order on a
// goroutine, never on the driver's thread, so fn may free blocks and call
// anything else. Later work does not wait for fn, nor does Sync.
func (s *Stream) AfterFunc(fn func(error)) error {
	if err := s.checkWith(fn == nil); err != nil {
		return err
	}
	return s.core().AfterFunc(fn)
}

func (s *Stream) checkWith(noFunc bool) error {
	if !s.core().Valid() {
		return core.ErrNoStream
	}
	if noFunc {
		return errNoFunc
	}
	return nil
}

// Close refuses new work, and does not wait for the work already queued.
// Blocks can still be freed on the stream: they are ordered after that work.
func (s *Stream) Close() error {
	if !s.core().Valid() {
		return nil
	}
	return s.core().Close()
}
