package buffer

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/stream"
)

// Resize sets the length. Past the capacity, the elements move on s to a block
// of exactly n, and s becomes the buffer's stream. New elements are not cleared.
// If it fails, the buffer is as it was.
//
// A move is refused during a capture, and a graph that used the buffer before a
// move can no longer be launched. A buffer from NewGrowable never moves.
func (b *Buffer[T]) Resize(n int, s *stream.Stream) error {
	return b.whole().array().reshape(n, s, func(_, capacity int) (int, int) { return n, max(n, capacity) })
}

// Reserve raises the capacity to at least n, as Resize does, and keeps the length.
func (b *Buffer[T]) Reserve(n int, s *stream.Stream) error {
	return b.whole().array().reshape(n, s, func(length, capacity int) (int, int) { return length, max(n, capacity) })
}

// Shrink lowers the capacity to the length, moving the elements as Resize does.
// It does nothing to a buffer from NewGrowable or Wrap.
func (b *Buffer[T]) Shrink(s *stream.Stream) error {
	return b.whole().array().reshape(0, s, func(length, _ int) (int, int) { return length, length })
}

// A shape gives the length and capacity that are wanted, from those that there are.
type shape func(length, capacity int) (int, int)

// reshape gets memory with the array unlocked, so it looks again in case another call came between.
func (a *array) reshape(n int, s *stream.Stream, want shape) error {
	if a == nil || n < 0 {
		return errs.Invalid("no buffer was given, or a negative length")
	}
	for {
		capacity, done, err := a.setLength(s, want)
		switch {
		case done || err != nil:
		case a.growth != nil:
			err = a.grow(capacity, s)
		case a.resource == nil:
			err = fmt.Errorf("%w: the buffer wraps foreign memory, which cannot grow to %d elements", errs.ErrUnsupported, capacity)
		default:
			done, err = a.move(capacity, s, want)
		}
		if done || err != nil {
			return err
		}
	}
}

// setLength reshapes an array that needs no other memory, or else returns the capacity that it needs.
func (a *array) setLength(s *stream.Stream, want shape) (capacity int, done bool, err error) {
	if _, err := a.length(); err != nil {
		return 0, false, err
	}
	if err := (*core.Stream)(s).Ready(a.dev); err != nil {
		return 0, false, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.alone {
		a.changed.Wait()
	}
	if a.closed {
		return 0, false, errClosed
	}
	length, capacity := want(a.n, a.mem.capacity)
	movable := a.growth == nil && a.resource != nil
	done = capacity == a.mem.capacity || capacity < a.mem.capacity && !movable
	if done {
		a.n = length
	}
	return capacity, done, nil
}

var errMoveInCapture = fmt.Errorf("%w: a buffer cannot move during a capture; Reserve its room first, or use NewGrowable", errs.ErrCapturing)

// move takes the elements to a new block, unless that is no longer the capacity that is wanted.
func (a *array) move(capacity int, s *stream.Stream, want shape) (done bool, err error) {
	if (*core.Stream)(s).Capturing() != nil {
		return false, errMoveInCapture
	}
	if peek(a, (*array).lent) {
		return false, errLent
	}
	mem, err := allocate(capacity, a.bytes(1), s, a.resource)
	if err != nil {
		return false, err
	}
	err = a.exclusively(func() error {
		old := a.mem
		length, wanted := want(a.n, old.capacity)
		if wanted != capacity {
			return nil
		}
		graphs := old.uses.Graphs()
		if err := old.moveTo(mem, a.bytes(a.n), (*core.Stream)(s)); err != nil {
			return err
		}
		for _, g := range graphs {
			g.Outdate(fmt.Sprintf("the buffer of %d %v that was made at %s", a.n, a.elem, a.origin.stack.Outside()))
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.mem, a.n, done = mem, length, true
		a.origin.bytes.Store(int64(mem.block.Size))
		return nil
	})
	if !done {
		err = errors.Join(err, mem.free())
	}
	return done, err
}

// moveTo copies the first size bytes on s, and frees m. It needs every other user to be shut out.
func (m *memory) moveTo(to *memory, size int, s *core.Stream) error {
	if m.uses.InCapture((*core.Stream)(m.home)) {
		return errMoveInCapture
	}
	if err := m.useOn(s); err != nil {
		return err
	}
	if err := s.Copy(uint64(to.ptr), uint64(m.ptr), size); err != nil {
		return err
	}
	if m.last != nil {
		if err := to.watch(); err != nil {
			return err
		}
	}
	return m.free()
}
