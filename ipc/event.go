package ipc

import (
	"fmt"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/stream"
)

// Event orders the work of the processes that share an export. Any of them may
// record it or wait for it. A Wait sees only a Record that has returned, so the
// process that records must then tell the other, as it sent the handle.
type Event struct {
	dev   *core.Device
	owner stream.Memory // an import's buffer, whose Close ends the event

	mu     sync.RWMutex // held for reading while the handle is used
	handle driver.Event // zero once closed
}

// Record makes the event stand for the work so far on s.
func (e *Event) Record(s *stream.Stream) error {
	return e.queue(s, func(h driver.Stream) error { return e.dev.GPU().Record(e.handle, h) })
}

// Wait orders the later work of s after the latest Record, in any process. The host does not wait.
func (e *Event) Wait(s *stream.Stream) error {
	return e.queue(s, func(h driver.Stream) error { return e.dev.GPU().Wait(h, e.handle) })
}

func (e *Event) queue(s *stream.Stream, op func(driver.Stream) error) error {
	if e == nil || e.dev == nil {
		return errs.Invalid("no event was given; use Exported.Event or Import")
	}
	on := (*core.Stream)(s)
	if err := on.On(e.dev); err != nil {
		return err
	}
	if err := checkStream(on); err != nil {
		return err
	}
	if e.owner != nil { // so that the import lasts until op has run
		if err := e.owner.UseOn(s); err != nil {
			return err
		}
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.handle == 0 {
		return fmt.Errorf("the event is %w", errs.ErrClosed)
	}
	return on.Queue("an event", core.NoCapture, op)
}

func (e *Event) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.handle == 0 {
		return nil
	}
	err := e.dev.GPU().DestroyEvent(e.handle)
	if err == nil {
		e.handle = 0
	}
	return err
}
