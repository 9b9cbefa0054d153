package core

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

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
	if s.capture == nil {
		err = s.advance()
	} else if c == NoCapture {
		err = s.errCapturing()
	}
	if err != nil {
		return false, err
	}
	return s.capture != nil, op(s.handle)
}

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
	case s.lent > 0 || s.capture != nil:
		s.state.Or(careful)
	default:
		s.state.And(^uint64(careful))
	}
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

// Fill queues stores of count copies of pattern. The pattern travels in the
// calls' own arguments, so it is taken now and nothing waits for a buffer.
func (s *Stream) Fill(dst uint64, count int, pattern []byte) error {
	if count < 0 || len(pattern) > 0 && count > math.MaxInt/len(pattern) {
		return errs.Invalid("cannot fill %d elements of %d bytes", count, len(pattern))
	}
	total := count * len(pattern)
	if total == 0 {
		return s.Ready(s.dev)
	}
	width := 4
	for (dst|uint64(len(pattern)))%uint64(width) != 0 {
		width /= 2
	}
	b := s.dev.backend
	return s.Queue("a fill", MayCapture, func(h driver.Stream) error {
		// Store the first element as runs of equal words; a single run covers them all.
		for at, end := 0, 0; at < len(pattern); at = end {
			word := pattern[at : at+width]
			for end = at + width; end < len(pattern) && bytes.Equal(pattern[end:end+width], word); {
				end += width
			}
			var value [4]byte
			copy(value[:], word)
			if end-at == len(pattern) {
				return b.Set(dst, binary.LittleEndian.Uint32(value[:]), width, total/width, h)
			}
			if err := b.Set(dst+uint64(at), binary.LittleEndian.Uint32(value[:]), width, (end-at)/width, h); err != nil {
				return err
			}
		}
		for done := len(pattern); done < total; done *= 2 {
			if err := b.Copy(dst+uint64(done), dst, min(done, total-done), h); err != nil {
				return err
			}
		}
		return nil
	})
}
