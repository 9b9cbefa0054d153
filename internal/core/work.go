package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Capturable says whether work may be recorded into a graph.
type Capturable bool

// Work that depends on the host, or on which memory is whose, cannot be replayed.
const (
	MayCapture Capturable = true
	NoCapture  Capturable = false
)

// Queue runs op, which puts work on the stream's handle. In synchronous mode
// it waits for the work, and a fault is blamed on what.
func (s *Stream) Queue(what string, c Capturable, op func(driver.Stream) error) error {
	d := s.dev
	if d.gpu == nil {
		if err := s.Ready(d); err != nil {
			return err
		}
		return op(0)
	}
	if !d.synchronous.Load() {
		_, err := s.queue(c, op)
		return err
	}
	d.oneAtATime.Lock()
	defer d.oneAtATime.Unlock()
	if captured, err := s.queue(c, op); captured || err != nil {
		return err
	}
	return s.finish(what)
}

// finish waits for a piece of work in synchronous mode, and blames it for a fault.
func (s *Stream) finish(what string) error {
	err := s.Sync(context.Background())
	if lost, ok := errors.AsType[*errs.LostError](err); ok {
		lost.Blame(fmt.Sprintf("%s on %s", what, s))
	}
	return err
}

func (s *Stream) queue(c Capturable, op func(driver.Stream) error) (captured bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admit(); err != nil {
		return false, err
	}
	switch {
	case s.capture == nil:
		err = s.advance()
	case c == NoCapture:
		err = s.errCapturing()
	default:
		s.branch.point++
	}
	if err != nil {
		return false, err
	}
	return s.capture != nil, op(s.handle)
}

// Copy queues a copy between two ranges that the device can address.
func (s *Stream) Copy(dst, src uint64, size int) error {
	switch {
	case size < 0:
		return errs.Invalid("cannot copy %d bytes", size)
	case size == 0:
		return s.Ready(s.dev)
	case max(dst, src)-min(dst, src) < uint64(size):
		return errs.Invalid("the %d bytes at %#x overlap those at %#x", size, src, dst)
	}
	return s.Queue("a copy", MayCapture, func(h driver.Stream) error { return s.dev.backend.Copy(dst, src, size, h) })
}
