package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
)

type kind uint8

const (
	created   kind = iota // non-blocking, and Weir sees all of its work
	blocking              // created, but ordered with the legacy stream
	legacy                // the device's default stream
	perThread             // a thread's default stream, for the length of a call
	borrowed              // someone else's
	joined                // no stream at all, but a set of marks; always closed
)

// Stream is a queue of work. mark.go explains how its order is tracked.
type Stream struct {
	state  atomic.Uint64 // seq<<seqShift | flags
	passed atomic.Uint64 // the host has seen every mark up to this seq pass
	joins  atomic.Uint32 // how many joined streams it has been a part of
	dev    *Device

	id       uint64
	kind     kind
	handle   driver.Stream
	driverID uint64  // of a borrowed stream: tells it from a later one with its handle
	token    any     // the Observer's
	parts    []Mark  // of a joined stream
	slots    []*slot // the staging slots that it holds; staging.mu guards them

	mu        sync.Mutex  // guards the rest, and orders work with the records between it
	thread    osthread.ID // of a per-thread stream; gone once its call has returned
	fences    []fence
	pollAt    int // query the fences when there are this many
	waited    [8]point
	lent      int    // calls of Use in progress
	shared    bool   // its handle has been given out for good
	capture   *Graph // being captured
	branch    branch
	used      bool // had work or a mark
	params    []byte
	callbacks []callback
}

// gone is a thread that never runs.
const gone = ^osthread.ID(0)

var lastID atomic.Uint64

func (d *Device) makeStream(k kind) *Stream {
	s := &Stream{dev: d, id: lastID.Add(1), kind: k}
	s.state.Store(marked)
	if k == perThread || k != created && d.gpu != nil {
		s.state.Store(careful)
	}
	return s
}

func (s *Stream) attach(handle driver.Stream) {
	if s.dev.gpu != nil {
		s.handle = handle
	}
	if s.dev.observer != nil {
		s.token = s.dev.observer.Stream(handle)
	}
}

// open registers a new stream, whose handle get obtains.
func (d *Device) open(k kind, get func(*Stream) (driver.Stream, error)) (*Stream, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	const what = "streams being made"
	if err := d.Retain(what); err != nil {
		return nil, err
	}
	defer d.Release(what)
	if err := d.sweep(); err != nil {
		return nil, err
	}
	s := d.makeStream(k)
	handle, err := get(s)
	if err != nil {
		return nil, err
	}
	s.attach(handle)
	d.mu.Lock()
	d.streams[s] = struct{}{}
	d.mu.Unlock()
	return s, nil
}

// sweep takes back the events of closed streams that have finished. It runs
// when their number has doubled, so it costs a constant for each stream.
func (d *Device) sweep() error {
	d.mu.Lock()
	due := len(d.draining) >= max(16, d.sweepAt)
	d.mu.Unlock()
	if !due {
		return nil
	}
	for _, s := range snapshot(d, d.draining) {
		if _, err := s.Poll(); err != nil {
			return err
		}
	}
	d.mu.Lock()
	d.sweepAt = 2 * len(d.draining)
	d.mu.Unlock()
	return nil
}

// NewStream creates a stream.
func (d *Device) NewStream(blocks bool, priority int) (*Stream, error) {
	k := created
	if blocks {
		k = blocking
	}
	return d.open(k, func(*Stream) (driver.Stream, error) {
		if d.gpu == nil {
			return 0, nil
		}
		return d.gpu.NewStream(blocks, priority)
	})
}

// Legacy returns the device's default stream.
func (d *Device) Legacy() *Stream { return d.legacy }

// Valid reports whether s came from a constructor.
func (s *Stream) Valid() bool { return s != nil && s.dev != nil }

// ErrNoStream is the error for a stream that is not Valid.
var ErrNoStream = errs.Invalid("no stream was given; use stream.New or stream.Default")

// ErrUnmade is the error for a resource whose device is not Valid.
var ErrUnmade = errs.Invalid("the resource has no device: it did not come from its constructor, or that was given none")

// ID is never zero and never reused.
func (s *Stream) ID() uint64 { return s.id }

// Device returns the stream's device.
func (s *Stream) Device() *Device { return s.dev }

// Handle returns the driver's name for the stream.
func (s *Stream) Handle() driver.Stream { return s.handle }

// Token returns what the Observer calls the stream.
func (s *Stream) Token() any { return s.token }

// Thread returns the thread of a per-thread stream, and zero for any other.
func (s *Stream) Thread() osthread.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.thread
}

// Closed reports whether the stream refuses work for good.
func (s *Stream) Closed() bool { return s.state.Load()&closed != 0 }

// Finished reports whether the stream is closed, and the host has seen all of its work pass.
func (s *Stream) Finished() bool { return s.Closed() && s.Seen() == s.seq() }

func (s *Stream) String() string {
	if !s.Valid() {
		return "no stream"
	}
	return fmt.Sprintf("stream %d", s.id)
}

// On fails unless s is a stream of d. It may be closed.
func (s *Stream) On(d *Device) error {
	if !s.Valid() {
		return ErrNoStream
	}
	if s.dev == d {
		return nil
	}
	if !d.Valid() {
		return ErrUnmade
	}
	other := d.String()
	if other == s.dev.String() {
		other = "another " + other
	}
	return fmt.Errorf("%w: %s is on %s, not on %s", errs.ErrWrongDevice, s, s.dev, other)
}

// Plain is the quick form of Ready: if it is true, Ready would succeed.
func (s *Stream) Plain(d *Device) bool {
	return s != nil && s.dev == d && s.state.Load()&(closed|careful) == 0
}

// Ready fails unless s is a stream of d on which the caller may queue work.
func (s *Stream) Ready(d *Device) error {
	if err := s.On(d); err != nil || s.Plain(d) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admit()
}

// admit is Ready under s.mu.
func (s *Stream) admit() error {
	switch {
	case s.Closed() || s.thread == gone:
		return fmt.Errorf("%s is %w", s, errs.ErrClosed)
	case s.kind == perThread && s.thread != osthread.Current():
		return fmt.Errorf("%w: %s is a per-thread stream, and takes work only from the goroutine that called PerThread", errs.ErrWrongThread, s)
	case s.capture != nil && s.capture.thread != osthread.Current():
		return fmt.Errorf("%w: another goroutine is capturing %s", errs.ErrCapturing, s)
	}
	return s.checkForeign()
}

// Close refuses new work, and does not wait. The legacy stream stays open: it is the device's.
func (s *Stream) Close() error {
	if s.kind == legacy {
		return nil
	}
	return s.retire()
}

// retire records the closing event, which covers every mark from then on.
func (s *Stream) retire() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.Closed():
		return nil
	case s.capture != nil:
		return fmt.Errorf("%w: %s cannot close until Capture returns", errs.ErrCapturing, s)
	case s.lent > 0:
		return fmt.Errorf("%s is %w by a call of Use", s, errs.ErrInUse)
	}
	var orphaned error // a borrowed stream that is dead already can only be let go
	if s.dev.gpu != nil && (s.used || s.kind != legacy) {
		m, err := s.markLocked()
		if err == nil {
			err = s.record(m.seq)
		}
		if errors.Is(err, errs.ErrClosed) || s.kind == borrowed && errors.Is(err, errs.ErrInvalid) {
			orphaned = err
			// Its work may still be running, and the last fence is the nearest thing to its end.
			if n := len(s.fences); n > 0 {
				s.fences[n-1].seq = s.seq()
			} else {
				s.passTo(s.seq())
			}
		} else if errs.UnlessLost(err) != nil {
			return err
		}
		if s.kind <= blocking {
			if err := s.dev.gpu.DestroyStream(s.handle); err != nil {
				return err
			}
		}
	}
	s.state.Store(s.seq()<<seqShift | closed | marked)
	s.dev.mu.Lock()
	defer s.dev.mu.Unlock()
	delete(s.dev.streams, s)
	if len(s.fences) > 0 {
		s.dev.draining[s] = struct{}{}
	}
	return orphaned
}

// drain waits for a closed stream, and takes its events back.
func (s *Stream) drain() error {
	if err := errs.UnlessLost(s.Sync(context.Background())); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropFences(len(s.fences))
	return nil
}
