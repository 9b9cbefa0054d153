package buffer

import (
	"context"
	"reflect"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/plain"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// View is a range of a buffer's elements. It has the buffer's methods, with
// indices of its own, and is a kernel's argument as a buffer is. Its uses count
// as the buffer's.
//
// A view owns nothing and needs no closing. It follows elements that move, and
// using it is an error once the buffer has closed, or is too short for it.
type View[T any] struct {
	carrier
	n int // core.Whole only inside the package
}

// Array is a *Buffer or a View.
type Array[T any] interface {
	stream.Memory
	Len() int
	Slice(i, j int) (View[T], error)
	whole() View[T]
}

// Slice returns the view of elements i to j-1.
func (b *Buffer[T]) Slice(i, j int) (View[T], error) { return b.whole().Slice(i, j) }

// Slice returns the view of v's elements i to j-1.
func (v View[T]) Slice(i, j int) (View[T], error) {
	n, err := v.length()
	if err != nil {
		return View[T]{}, err
	}
	if i < 0 || j < i || j > n {
		return View[T]{}, errs.Invalid("the range [%d:%d] is out of bounds for %d elements", i, j, n)
	}
	return v.part(i, j-i)
}

// Reinterpret returns a view of the same bytes as elements of type U. They must
// be a whole number of those, and start at a multiple of U's alignment.
func Reinterpret[U, T any](a Array[T]) (View[U], error) {
	v := viewOf(a)
	n, err := v.length()
	if err != nil {
		return View[U]{}, err
	}
	to := reflect.TypeFor[U]()
	if err := plain.Check(to); err != nil {
		return View[U]{}, err
	}
	op, size := v.operand(), hostmem.SizeOf[U]()
	op.Size = n * hostmem.SizeOf[T]()
	if size == 0 || op.Size%size != 0 {
		return View[U]{}, errs.Invalid("%d bytes are no whole number of %v, which has %d", op.Size, to, size)
	}
	// An array that can move has an address that is aligned for every type.
	base := peek(v.array(), func(a *array) int { return int(a.mem.ptr % mr.Alignment) })
	if off := (base + op.Offset) % to.Align(); off != 0 {
		return View[U]{}, errs.Invalid("%v is aligned to %d bytes, and the view starts %d past such an address", to, to.Align(), off)
	}
	return View[U]{core.Carry(op), op.Size / size}, nil
}

func viewOf[T any](a Array[T]) View[T] {
	if errs.Missing(a) {
		return View[T]{}
	}
	return a.whole()
}

func (v View[T]) whole() View[T] { return v } //nolint:unused // it makes a View an Array

func (v View[T]) operand() core.Operand { return core.Carried(v.carrier) }

func (v View[T]) array() *array {
	a, _ := v.operand().Of.(*array)
	return a
}

// length fails unless the buffer is open.
func (v View[T]) length() (int, error) {
	n, err := v.array().length()
	if err != nil || v.n == core.Whole {
		return n, err
	}
	return v.n, nil
}

// part returns the view of n elements from index i.
func (v View[T]) part(i, n int) (View[T], error) {
	have, err := v.length()
	if err != nil {
		return View[T]{}, err
	}
	if i < 0 || n < 0 || n > have || i > have-n {
		return View[T]{}, errs.Invalid("%d elements from index %d are out of range for %s of %d", n, i, v.noun(), have)
	}
	op := v.operand()
	op.Offset, op.Size = op.Offset+i*hostmem.SizeOf[T](), n*hostmem.SizeOf[T]()
	return View[T]{core.Carry(op), n}, nil
}

func (v View[T]) noun() string {
	if v.n == core.Whole {
		return "a buffer"
	}
	return "a view"
}

// with calls fn, which queues work on s, with the view's bytes held.
func (v View[T]) with(ctx context.Context, s *stream.Stream, p core.Purpose, fn func(at core.Range) error) error {
	ops := []core.Operand{v.operand()}
	return with(ctx, s, ops, p, func() error { return fn(ops[0].Range) })
}

// Len returns the number of elements, and zero once the buffer is closed.
func (v View[T]) Len() int {
	n, _ := v.length()
	return n
}

// Ptr is Buffer.Ptr for the view's first element. It is zero if the view cannot be used.
func (v View[T]) Ptr() device.Ptr {
	p, _ := v.array().expose(v.operand(), nil)
	return p
}

// UseOn is Buffer.UseOn.
func (v View[T]) UseOn(s *stream.Stream) error {
	if err := v.array().checkReach((*core.Stream)(s), core.Work); err != nil {
		return err
	}
	_, err := v.array().expose(v.operand(), (*core.Stream)(s))
	return err
}

// CopyTo is Buffer.CopyTo.
func (v View[T]) CopyTo(ctx context.Context, dst []T, s *stream.Stream) error {
	if err := v.checkLen(len(dst)); err != nil {
		return err
	}
	return v.CopyToAt(ctx, dst, 0, s)
}

// CopyFrom is Buffer.CopyFrom.
func (v View[T]) CopyFrom(ctx context.Context, src []T, s *stream.Stream) error {
	if err := v.checkLen(len(src)); err != nil {
		return err
	}
	return v.CopyFromAt(ctx, src, 0, s)
}

func (v View[T]) checkLen(want int) error {
	n, err := v.length()
	if err == nil && n != want {
		err = errs.Invalid("the slice has %d elements, for %s of %d; CopyToAt and CopyFromAt copy a part", want, v.noun(), n)
	}
	return err
}

// CopyToAt is Buffer.CopyToAt.
func (v View[T]) CopyToAt(ctx context.Context, dst []T, i int, s *stream.Stream) error {
	src, err := v.part(i, len(dst))
	if err != nil {
		return err
	}
	return src.with(ctx, s, core.Waiting, func(at core.Range) error {
		return s.Download(ctx, hostmem.Bytes(dst), device.Ptr(at.Addr))
	})
}

// CopyFromAt is Buffer.CopyFromAt.
func (v View[T]) CopyFromAt(ctx context.Context, src []T, i int, s *stream.Stream) error {
	dst, err := v.part(i, len(src))
	if err != nil {
		return err
	}
	return dst.with(ctx, s, core.Waiting, func(at core.Range) error {
		return s.Upload(ctx, device.Ptr(at.Addr), hostmem.Bytes(src))
	})
}

// Get is Buffer.Get.
func (v View[T]) Get(ctx context.Context, i int, s *stream.Stream) (T, error) {
	var x [1]T
	err := v.CopyToAt(ctx, x[:], i, s)
	return x[0], err
}

// Set is Buffer.Set.
func (v View[T]) Set(i int, x T, s *stream.Stream) error {
	element, err := v.part(i, 1)
	if err != nil {
		return err
	}
	return element.Fill(x, s)
}

// Fill is Buffer.Fill.
func (v View[T]) Fill(x T, s *stream.Stream) error {
	return v.with(context.Background(), s, core.Work, func(at core.Range) error {
		pattern := hostmem.Bytes([]T{x})
		return s.Fill(device.Ptr(at.Addr), at.Size/max(len(pattern), 1), pattern)
	})
}

// Clone is Buffer.Clone.
func (v View[T]) Clone(s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	n, err := v.length()
	if err != nil {
		return nil, err
	}
	if r == nil && (*core.Device)(s.Device()) == v.array().dev {
		r = v.array().resource
	}
	c, err := New[T](n, s, r)
	if err != nil {
		return nil, err
	}
	return c.filledBy(copyPart(c.whole(), 0, v, 0, n, s))
}
