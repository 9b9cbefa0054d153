package core

import (
	"context"

	"github.com/weir/weir/internal/errs"
)

type callback struct {
	after Mark
	fn    func(error)
}

// AfterFunc calls fn once the work so far has finished. A stream with
// callbacks has one goroutine that runs them in order, holding no lock.
func (s *Stream) AfterFunc(fn func(error)) error {
	if err := s.Ready(s.dev); err != nil {
		return err
	}
	m, err := s.Mark()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callbacks = append(s.callbacks, callback{m, fn})
	if len(s.callbacks) == 1 {
		go s.runCallbacks(s.callbacks[0])
	}
	return nil
}

func (s *Stream) runCallbacks(c callback) {
	for {
		c.fn(c.after.Wait(context.Background()))
		s.mu.Lock()
		s.callbacks[0] = callback{}
		s.callbacks = s.callbacks[1:]
		if len(s.callbacks) == 0 {
			s.mu.Unlock()
			return
		}
		c = s.callbacks[0]
		s.mu.Unlock()
	}
}

// Finally calls fn once the work so far has finished, or the device is lost: itself if that is so
// already or it may wait, and otherwise on a goroutine. s may be closed. The device's Close waits for fn.
func (s *Stream) Finally(mayWait bool, fn func()) error {
	m, err := s.Mark()
	if err != nil {
		return err
	}
	switch passed, err := m.Passed(); {
	case passed:
		fn()
	case errs.UnlessLost(err) != nil:
		return err
	case mayWait:
		m.Outlast()
		fn()
	default:
		s.dev.finishing.Add(1)
		go func() {
			defer s.dev.finishing.Add(-1)
			m.Outlast()
			fn()
		}()
	}
	return nil
}

// awaitFinally waits for the calls of Finally, unless an open stream could hold one back for ever.
func (d *Device) awaitFinally() {
	_ = Until(context.Background(), func() (bool, error) { return d.finishing.Load() == 0 || d.Stats().Streams > 0, nil })
}
