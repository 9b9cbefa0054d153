// Package buffer holds typed arrays in device memory, in stream order.
//
// Every operation names the stream that it runs on. A buffer is freed on the
// stream that allocated it. Using it on a second stream orders that use after
// the allocation, and the free after that use. It does not order the data: a
// stream that reads what another wrote must Wait for it.
//
// A buffer is safe from any goroutine. It must be closed: one that is dropped
// is reported through device.Device.OnLeak, and its memory is not reused.
package buffer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/core/plain"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Buffer is n values of T, which is any type without Go pointers.
type Buffer[T any] struct {
	id       uint64 // orders the locks of two buffers
	resource mr.Resource
	origin   *origin
	cleanup  runtime.Cleanup
	pin      // held for reading by Stream.Launch

	// mu guards the rest. An operation holds it for reading, so that the memory
	// cannot be freed between noting a use and queueing it.
	mu  sync.RWMutex
	mem *memory // nil once closed
	n   int
}

type pin = core.Pin

// origin is what a leak report needs. It must not point to the buffer.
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

var lastID atomic.Uint64

// New allocates n elements on s, and does not clear them. With a nil r it uses mr.Current.
func New[T any](n int, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	if err := plain.Check(reflect.TypeFor[T]()); err != nil {
		return nil, err
	}
	if s.Device() == nil {
		return nil, core.ErrNoStream
	}
	if r == nil {
		r = mr.Current(s.Device())
	} else if errs.Missing(r) {
		return nil, errs.Invalid("the resource is a nil %T", r)
	}
	space := r.Space()
	if err := (*core.Stream)(s).Ready((*core.Device)(space.Device)); err != nil {
		return nil, err
	}
	if space.Kind == mr.Host && !space.Device.Info().Host {
		return nil, fmt.Errorf("%w: work on %v cannot reach pageable host memory; use mr.NewPinned", errs.ErrUnsupported, space.Device)
	}
	mem, err := allocate[T](n, s, r)
	if err != nil {
		return nil, err
	}
	b := &Buffer[T]{id: lastID.Add(1), resource: r, mem: mem, n: n}
	b.origin = &origin{dev: (*core.Device)(space.Device), stack: callers.Capture()}
	b.origin.bytes.Store(int64(mem.block.Size))
	b.cleanup = runtime.AddCleanup(b, (*origin).report, b.origin)
	return b, nil
}

// From allocates a copy of src on s. It has finished with src on return.
func From[T any](src []T, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	b, err := New[T](len(src), s, r)
	if err != nil {
		return nil, err
	}
	return b.filledBy(b.CopyFrom(context.Background(), src, s))
}

// filledBy finishes a constructor, closing the new buffer if it could not be filled.
func (b *Buffer[T]) filledBy(err error) (*Buffer[T], error) {
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

var errClosed = fmt.Errorf("the buffer is %w", errs.ErrClosed)

// read calls fn with the buffer held open.
func (b *Buffer[T]) read(fn func() error) error {
	if b == nil {
		return errs.Invalid("no buffer was given")
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.mem == nil {
		return errClosed
	}
	return fn()
}

// lock shuts out launches and all operations, so that the memory can be freed or moved.
func (b *Buffer[T]) lock() {
	(*sync.RWMutex)(&b.pin).Lock()
	b.mu.Lock()
}

func (b *Buffer[T]) unlock() {
	b.mu.Unlock()
	(*sync.RWMutex)(&b.pin).Unlock()
}

// peek returns the zero value for a buffer that is nil or closed.
func peek[T, V any](b *Buffer[T], get func() V) (v V) {
	_ = b.read(func() error { v = get(); return nil })
	return v
}

// Len returns the number of elements, and zero once closed.
func (b *Buffer[T]) Len() int { return peek(b, func() int { return b.n }) }

// Cap returns how many elements fit without a new allocation.
func (b *Buffer[T]) Cap() int { return peek(b, func() int { return b.mem.capacity }) }

// Ptr returns the address of the first element, which is good until Close or a
// change of capacity. Declare its use on any other stream with UseOn.
func (b *Buffer[T]) Ptr() device.Ptr { return peek(b, func() device.Ptr { return b.mem.block.Ptr }) }

// Stream returns the stream that the buffer will be freed on.
func (b *Buffer[T]) Stream() *stream.Stream {
	return peek(b, func() *stream.Stream { return b.mem.home })
}

// UseOn declares that work on s is about to use the buffer through its address.
// The buffer's own methods, and Stream.Launch, do that themselves.
func (b *Buffer[T]) UseOn(s *stream.Stream) error {
	return b.read(func() error { return b.mem.useOn(s) })
}

// Close frees the buffer, in order after all its uses. It works when the
// buffer's stream has closed, and waits only if its resource's Free does.
func (b *Buffer[T]) Close() error {
	if b == nil {
		return nil
	}
	b.lock()
	defer b.unlock()
	if b.mem == nil {
		return nil
	}
	if err := b.mem.free(); err != nil {
		return err
	}
	b.mem, b.n = nil, 0
	b.cleanup.Stop()
	return nil
}

// at returns the address of n elements from index i, for use on s. It needs b.mu.
func (b *Buffer[T]) at(i, n int, s *stream.Stream) (device.Ptr, error) {
	if i < 0 || n < 0 || n > b.n || i > b.n-n {
		return 0, errs.Invalid("%d elements from index %d are out of range for a buffer of %d", n, i, b.n)
	}
	return b.mem.block.Ptr + device.Ptr(i*hostmem.SizeOf[T]()), b.mem.useOn(s)
}
