package core

// Lending a stream's handle to other libraries.

import (
	"fmt"

	"github.com/weir/weir/internal/errs"
)

// Use lends the stream's handle to fn, which may queue anything on it.
func (s *Stream) Use(fn func(handle uintptr) error) error {
	err := s.use(fn)
	if err == nil && s.dev.synchronous.Load() && s.Capturing() == nil {
		// Or the next piece of Weir's own work would take the blame.
		return s.finish("work queued through Use")
	}
	return err
}

func (s *Stream) use(fn func(handle uintptr) error) error {
	if s.kind == legacy { // any other stream keeps its device open
		const what = "calls of Use"
		if err := s.dev.Retain(what); err != nil {
			return err
		}
		defer s.dev.Release(what)
	}
	if err := s.lend(); err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.dev.gpu != nil && s.capture == nil {
			// Marks taken during fn have their fences, and do not cover what it queued later.
			s.state.Add(1 << seqShift)
		}
		s.branch.point++
		s.lent--
		s.updateCare()
	}()
	return s.dev.Lend(func() error { return fn(uintptr(s.handle)) })
}

func (s *Stream) lend() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.admit()
	if err != nil {
		return err
	}
	s.lent++
	s.updateCare()
	if s.dev.gpu != nil && s.capture == nil {
		if err = s.advance(); err != nil {
			s.lent--
			s.updateCare()
		}
	}
	return err
}

// updateCare sets or clears the careful flag of a created stream. It needs s.mu.
func (s *Stream) updateCare() {
	switch {
	case s.kind != created:
	case s.lent > 0 || s.shared || s.capture != nil:
		s.state.Or(careful)
	default:
		s.state.And(^uint64(careful))
	}
}

// Share gives out the handle for good. Work may then come at any time, so every mark is fenced at once.
func (s *Stream) Share() (uintptr, error) {
	if s.kind == perThread {
		return 0, fmt.Errorf("%w: the handle of a per-thread stream means another stream on each thread; use Use", errs.ErrUnsupported)
	}
	if err := s.lend(); err != nil { // which gives the earlier marks their fence
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lent--
	s.shared = s.dev.gpu != nil
	s.updateCare()
	return uintptr(s.handle), nil
}

// Declare tells the race detector, if there is one, what the work just queued on s reads and writes.
func (s *Stream) Declare(reads, writes []Range) {
	if o := s.dev.observer; o != nil {
		o.Declared(s.token, reads, writes)
	}
}

// Bound tells the race detector, if there is one, how far the next kernel on s may reach through its arguments.
func (s *Stream) Bound(args []Range) {
	if o := s.dev.observer; o != nil {
		o.Bounds(s.token, args)
	}
}
