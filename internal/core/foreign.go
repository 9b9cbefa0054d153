package core

// Streams that others can reach: borrowed ones, and threads' default streams.

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
)

// Borrow wraps a stream that someone else made, and will destroy.
func (d *Device) Borrow(handle driver.Stream) (*Stream, error) {
	if err := d.NeedGPU("stream handles"); err != nil {
		return nil, err
	}
	switch handle {
	case driver.Legacy:
		return d.legacy, nil
	case 0:
		return nil, errs.Invalid("handle 0 means either default stream, as its owner was compiled; use Default or PerThread")
	case driver.PerThread:
		return nil, errs.Invalid("handle 2 changes meaning when a goroutine changes thread; use PerThread")
	}
	return d.open(borrowed, func(s *Stream) (_ driver.Stream, err error) {
		s.handle = handle
		if err = s.refuseForeignCapture(); err == nil {
			s.driverID, err = d.gpu.StreamID(handle)
		}
		return handle, err
	})
}

// PerThread runs fn on a locked thread, with that thread's default stream.
func (d *Device) PerThread(fn func(*Stream) error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s, err := d.open(perThread, func(s *Stream) (driver.Stream, error) {
		s.thread = osthread.Current()
		return driver.PerThread, nil
	})
	if err != nil {
		return err
	}
	defer func() {
		// The caller has no way to try again, so that is done here.
		if failed := s.retire(); failed != nil {
			err = errors.Join(err, failed, s.retire())
		}
		s.mu.Lock()
		s.thread = gone
		s.mu.Unlock()
	}()
	return fn(s)
}

// checkForeign finds what others have done to a stream that they can reach.
func (s *Stream) checkForeign() error {
	if s.dev.gpu == nil || s.capture != nil || s.kind <= blocking && s.lent == 0 && !s.shared {
		return nil
	}
	if err := s.refuseForeignCapture(); err != nil || s.kind != borrowed {
		return err
	}
	id, err := s.dev.gpu.StreamID(s.handle)
	if err == nil && id != s.driverID {
		err = fmt.Errorf("%s is %w: its owner destroyed it, and handle %#x now means another stream", s, errs.ErrClosed, s.handle)
	}
	return err
}

func (s *Stream) refuseForeignCapture() error {
	handle := s.handle
	if s.offThread() {
		handle = driver.Legacy
	}
	capturing, err := s.dev.gpu.Capturing(handle)
	if capturing {
		return fmt.Errorf("%w: code outside Weir is capturing %s", errs.ErrCapturing, s)
	}
	return err
}

func (s *Stream) offThread() bool { return s.kind == perThread && s.thread != osthread.Current() }
