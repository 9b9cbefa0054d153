package buffer

// Copies from one buffer to another.

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Copy queues a copy of n elements, from src at index from to dst at index to.
// The buffers may be one if the ranges do not overlap. They may be on any GPUs,
// with or without peer access, and neither is reused before the copy has finished.
func Copy[T any](dst *Buffer[T], to int, src *Buffer[T], from, n int, s *stream.Stream) error {
	return copyPart(dst.whole(), to, src.whole(), from, n, s)
}

// CopyAll is Copy for all the elements of two buffers or views of one length.
func CopyAll[T any](dst, src Array[T], s *stream.Stream) error {
	to, from := viewOf(dst), viewOf(src)
	room, err := to.length()
	if err != nil {
		return err
	}
	n, err := from.length()
	if err != nil {
		return err
	}
	if n != room {
		return errs.Invalid("the source has %d elements and the destination %d; Slice gives a part", n, room)
	}
	return copyPart(to, 0, from, 0, n, s)
}

func copyPart[T any](dst View[T], to int, src View[T], from, n int, s *stream.Stream) error {
	dst, err := dst.part(to, n)
	if err != nil {
		return err
	}
	if src, err = src.part(from, n); err != nil {
		return err
	}
	on, ops := (*core.Stream)(s), []core.Operand{dst.operand(), src.operand()}
	return with(context.Background(), s, ops, core.Copying, func() error {
		size := ops[0].Size
		if bothPinned(dst, src) {
			return on.Copy2D(driver.Copy2D{Dst: ops[0].Addr, DstPitch: size, Src: ops[1].Addr, SrcPitch: size, Width: size, Height: 1, Pinned: true})
		}
		return on.CopyPeer(ops[0].Addr, dst.array().owner(on), ops[1].Addr, src.array().owner(on), size)
	})
}

// bothPinned tells of a copy that the driver's plain call would make the host wait for.
func bothPinned[T any](a, b View[T]) bool {
	return a.array().kind == mr.Pinned && b.array().kind == mr.Pinned
}

// owner is the device that a copy on s names for the array. Every GPU can copy pinned and managed memory as its own.
func (a *array) owner(s *core.Stream) *core.Device {
	if a.kind == mr.Device {
		return a.dev
	}
	return s.Device()
}

// Copy2D queues a copy of rows × cols elements, in one driver call. A row of dst
// starts dstStride elements after the one before, and likewise for src. The rows
// must not overlap. Another GPU's buffer needs peer access.
func Copy2D[T any](dst Array[T], dstStride int, src Array[T], srcStride, rows, cols int, s *stream.Stream) error {
	to, err := viewOf(dst).rows(dstStride, rows, cols)
	if err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	from, err := viewOf(src).rows(srcStride, rows, cols)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if rows == 1 { // the strides then mean nothing, and may be too large to count in bytes
		dstStride, srcStride = cols, cols
	}
	size, ops := hostmem.SizeOf[T](), []core.Operand{to.operand(), from.operand()}
	return with(context.Background(), s, ops, core.Work, func() error {
		return (*core.Stream)(s).Copy2D(driver.Copy2D{
			Dst: ops[0].Addr, DstPitch: dstStride * size, Src: ops[1].Addr, SrcPitch: srcStride * size,
			Width: cols * size, Height: rows, Pinned: bothPinned(to, from),
		})
	})
}

// rows returns the view from the start of the first row to the end of the last.
func (v View[T]) rows(stride, rows, cols int) (View[T], error) {
	n, err := v.length()
	switch {
	case err != nil:
		return v, err
	case rows < 0 || cols < 0 || stride < cols:
		return v, errs.Invalid("there cannot be %d rows of %d elements at a stride of %d", rows, cols, stride)
	case rows == 0 || cols == 0:
		return v.part(0, 0)
	case cols > n || rows-1 > (n-cols)/stride:
		return v, errs.Invalid("%d rows of %d elements at a stride of %d are out of range for %s of %d", rows, cols, stride, v.noun(), n)
	}
	return v.part(0, (rows-1)*stride+cols)
}
