// Package buffer holds typed arrays in device memory, in stream order.
//
// Every operation names the stream that it runs on. A buffer is freed on the
// stream that allocated it. Using it on a second stream orders that use after
// the allocation, and the free after that use. It does not order the data: a
// stream that reads what another wrote must Wait for it.
//
// A View is a range of a buffer. Besides those that New makes, there are buffers
// that grow in place (NewGrowable), that stand for another library's memory
// (Wrap), and that move to the host when the device is full (Spiller).
//
// A buffer is safe from any goroutine. It must be closed: one that is dropped
// is reported through device.Device.OnLeak, and its memory is not reused.
package buffer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"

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
	carrier
	_ [0]*T // so that buffers of two types do not convert
}

type carrier = core.Carrier

// New allocates n elements on s, and does not clear them. With a nil r it uses mr.Current.
func New[T any](n int, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	r, err := checkNew[T](n, s, r)
	if err != nil {
		return nil, err
	}
	mem, err := allocate(n, hostmem.SizeOf[T](), s, r)
	if err != nil {
		return nil, err
	}
	return newBuffer[T](&array{resource: r, mem: mem, n: n}, callers.Capture()), nil
}

// From allocates a copy of src on s. It has finished with src on return.
func From[T any](src []T, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	return FromContext(context.Background(), src, s, r)
}

// FromContext is From, but gives up when ctx ends. A large copy waits for s.
func FromContext[T any](ctx context.Context, src []T, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	if err := core.Cancelled(ctx); err != nil {
		return nil, err
	}
	b, err := New[T](len(src), s, r)
	if err != nil {
		return nil, err
	}
	return b.filledBy(b.CopyFrom(ctx, src, s))
}

// checkElements fails unless n values of T can be on the device of s.
func checkElements[T any](n int, s *stream.Stream) error {
	if err := plain.Check(reflect.TypeFor[T]()); err != nil {
		return err
	}
	if s.Device() == nil {
		return core.ErrNoStream
	}
	return checkSize(n, hostmem.SizeOf[T]())
}

func checkSize(n, elemSize int) error {
	if n < 0 || elemSize > 0 && n > math.MaxInt/elemSize {
		return errs.Invalid("%d elements of %d bytes is negative or overflows", n, elemSize)
	}
	return nil
}

// checkNew checks a constructor's arguments, and returns the resource to use.
func checkNew[T any](n int, s *stream.Stream, r mr.Resource) (mr.Resource, error) {
	if err := checkElements[T](n, s); err != nil {
		return nil, err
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
	return r, nil
}

func newBuffer[T any](a *array, madeAt callers.Stack) *Buffer[T] {
	a.init(reflect.TypeFor[T](), madeAt)
	return &Buffer[T]{carrier: core.Carry(core.Operand{Of: a, Range: core.Range{Size: core.Whole}})}
}

// filledBy finishes a constructor, closing the new buffer if it could not be filled.
func (b *Buffer[T]) filledBy(err error) (*Buffer[T], error) {
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// whole is the view of all the elements, however many there are when it is used.
func (b *Buffer[T]) whole() View[T] {
	switch {
	case b == nil:
		return View[T]{}
	case b.carrier == carrier{}:
		return View[T]{core.Carry(core.Operand{Of: closedArray}), core.Whole}
	}
	return View[T]{b.carrier, core.Whole}
}

// Len returns the number of elements, and zero once closed.
func (b *Buffer[T]) Len() int { return b.whole().Len() }

// Cap returns how many elements fit without more memory.
func (b *Buffer[T]) Cap() int {
	return peek(b.whole().array(), func(a *array) int { return a.mem.capacity })
}

// Ptr returns the address of the first element, which is good until Close or
// until the elements move. Declare its use on any other stream with UseOn.
func (b *Buffer[T]) Ptr() device.Ptr { return b.whole().Ptr() }

// Stream returns the stream that the buffer will be freed on.
func (b *Buffer[T]) Stream() *stream.Stream {
	return peek(b.whole().array(), func(a *array) *stream.Stream { return a.mem.stream() })
}

// UseOn declares that work on s is about to use the buffer through its address.
// The buffer's own methods, Stream.Launch and Stream.UseWith do that themselves.
func (b *Buffer[T]) UseOn(s *stream.Stream) error { return b.whole().UseOn(s) }

// Close frees the buffer, in order after all its uses. It works when the
// buffer's stream has closed, and waits only if its resource's Free does. If another
// call that may wait is using the buffer, such as CopyTo, the free is made as that call ends.
func (b *Buffer[T]) Close() error {
	if b == nil {
		return nil
	}
	return b.whole().array().close()
}

// CopyTo copies the whole buffer to dst, which must be as long. It waits for s,
// and dst is filled on return.
func (b *Buffer[T]) CopyTo(ctx context.Context, dst []T, s *stream.Stream) error {
	return b.whole().CopyTo(ctx, dst, s)
}

// CopyFrom queues a copy of src, which must be as long as the buffer. It has
// finished with src on return.
func (b *Buffer[T]) CopyFrom(ctx context.Context, src []T, s *stream.Stream) error {
	return b.whole().CopyFrom(ctx, src, s)
}

// CopyToAt is CopyTo for the len(dst) elements from index i.
func (b *Buffer[T]) CopyToAt(ctx context.Context, dst []T, i int, s *stream.Stream) error {
	return b.whole().CopyToAt(ctx, dst, i, s)
}

// CopyFromAt is CopyFrom for the len(src) elements from index i.
func (b *Buffer[T]) CopyFromAt(ctx context.Context, src []T, i int, s *stream.Stream) error {
	return b.whole().CopyFromAt(ctx, src, i, s)
}

// Get waits for s, and returns element i.
func (b *Buffer[T]) Get(ctx context.Context, i int, s *stream.Stream) (T, error) {
	return b.whole().Get(ctx, i, s)
}

// Set queues a store of v in element i. It takes v now, never waits, and can be captured.
func (b *Buffer[T]) Set(i int, v T, s *stream.Stream) error { return b.whole().Set(i, v, s) }

// Fill is Set for every element.
func (b *Buffer[T]) Fill(v T, s *stream.Stream) error { return b.whole().Fill(v, s) }

// Clone makes a copy on s, which may be of another GPU, with no spare capacity. With a nil r
// it comes from b's resource or, if that is another GPU's or b has none, from mr.Current.
func (b *Buffer[T]) Clone(s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	return b.whole().Clone(s, r)
}
