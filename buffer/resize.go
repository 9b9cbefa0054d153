package buffer

import (
	"errors"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/stream"
)

// Resize sets the length. Past the capacity, the elements move on s to a block
// of exactly n, and s becomes the buffer's stream. New elements are not cleared.
// If it fails, the buffer is as it was.
func (b *Buffer[T]) Resize(n int, s *stream.Stream) error {
	return b.reshape(n, s, func() (int, int) { return n, max(n, b.mem.capacity) })
}

// Reserve raises the capacity to at least n, as Resize does, and keeps the length.
func (b *Buffer[T]) Reserve(n int, s *stream.Stream) error {
	return b.reshape(n, s, func() (int, int) { return b.n, max(n, b.mem.capacity) })
}

// Shrink lowers the capacity to the length, moving the elements as Resize does.
func (b *Buffer[T]) Shrink(s *stream.Stream) error {
	return b.reshape(0, s, func() (int, int) { return b.n, b.n })
}

func (b *Buffer[T]) reshape(n int, s *stream.Stream, shape func() (length, capacity int)) error {
	if b == nil || n < 0 {
		return errs.Invalid("no buffer was given, or a negative length")
	}
	b.lock()
	defer b.unlock()
	if b.mem == nil {
		return errClosed
	}
	if err := (*core.Stream)(s).Ready(b.origin.dev); err != nil {
		return err
	}
	length, capacity := shape()
	if capacity != b.mem.capacity {
		if err := b.move(capacity, s); err != nil {
			return err
		}
	}
	b.n = length
	return nil
}

func (b *Buffer[T]) move(capacity int, s *stream.Stream) error {
	mem, err := allocate[T](capacity, s, b.resource)
	if err != nil {
		return err
	}
	old, err := b.at(0, b.n, s)
	if err == nil {
		err = s.Copy(mem.block.Ptr, old, b.n*hostmem.SizeOf[T]())
	}
	if err == nil {
		err = b.mem.free()
	}
	if err != nil {
		return errors.Join(err, mem.free())
	}
	b.mem = mem
	b.origin.bytes.Store(int64(mem.block.Size))
	return nil
}
