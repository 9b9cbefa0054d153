package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

const eventsHold = "timing events"

// Event is a point in a stream at which the device notes the time. For
// ordering alone a Mark is cheaper, and needs no Close.
type Event struct {
	dev    *core.Device
	mark   core.Mark
	handle driver.Event
	at     time.Time // on host

	mu      sync.Mutex // guards the rest
	readers int
	closed  bool
}

// Record queues a timing event.
func (s *Stream) Record() (*Event, error) {
	if !s.core().Valid() {
		return nil, core.ErrNoStream
	}
	e := &Event{dev: s.core().Device()}
	if err := e.dev.Retain(eventsHold); err != nil {
		return nil, err
	}
	err := s.core().Queue("an event", core.NoCapture, func(h driver.Stream) (err error) {
		gpu := e.dev.GPU()
		if gpu == nil {
			e.at = time.Now()
			return nil
		}
		if e.handle, err = gpu.NewEvent(true); err != nil {
			return err
		}
		return gpu.Record(e.handle, h)
	})
	if err == nil {
		e.mark, err = s.core().Mark()
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Since waits for both events, and returns the device's time from start to e.
func (e *Event) Since(ctx context.Context, start *Event) (time.Duration, error) {
	if e == nil || e.dev == nil || start == nil || start.dev == nil {
		return 0, errs.Invalid("no event was given; use Stream.Record")
	}
	if err := start.mark.Stream().On(e.dev); err != nil {
		return 0, err
	}
	both := [...]*Event{start, e}
	for _, x := range both {
		if err := x.mark.Wait(ctx); err != nil {
			return 0, err
		}
	}
	for _, x := range both {
		if !x.acquire() {
			return 0, fmt.Errorf("the event is %w", errs.ErrClosed)
		}
		defer x.release()
	}
	if gpu := e.dev.GPU(); gpu != nil {
		return gpu.Elapsed(start.handle, e.handle)
	}
	return e.at.Sub(start.at), nil
}

func (e *Event) acquire() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		e.readers++
	}
	return !e.closed
}

func (e *Event) release() {
	e.mu.Lock()
	e.readers--
	e.mu.Unlock()
}

// Close destroys the event, and does not wait for it.
func (e *Event) Close() error {
	if e == nil || e.dev == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	if e.readers > 0 {
		return fmt.Errorf("the event is %w by a call of Since", errs.ErrInUse)
	}
	if e.handle != 0 {
		if err := e.dev.GPU().DestroyEvent(e.handle); err != nil {
			return err
		}
	}
	e.closed = true
	e.dev.Release(eventsHold)
	return nil
}
