package core

// How the host waits. It polls, as the driver's own waits cannot be cancelled.

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/errs"
)

const (
	// spinFor is how long a lone waiter spins, as the driver would. Many share that time.
	spinFor = 20 * time.Millisecond
	// pausePerWaiter keeps the polls of all a device's long waiters to 10,000 a second.
	pausePerWaiter = 100 * time.Microsecond
)

// waiters counts the goroutines that wait for one device.
type waiters struct{ atomic.Int64 }

// Until polls done until it reports true or fails, or ctx ends.
func Until(ctx context.Context, done func() (bool, error)) error {
	return new(waiters).until(ctx, done)
}

// until spins at first, and then sleeps for a millisecond between polls. Among many
// waiters it sleeps for longer, but for no more than a twentieth of its wait so far.
func (w *waiters) until(ctx context.Context, done func() (bool, error)) error {
	if ok, err := done(); ok || err != nil {
		return err
	}
	w.Add(1)
	defer w.Add(-1)
	for start := time.Now(); ; {
		if err := Cancelled(ctx); err != nil {
			return err
		}
		waited, count := time.Since(start), time.Duration(w.Load())
		if waited < max(time.Millisecond, spinFor/count) {
			runtime.Gosched()
		} else {
			time.Sleep(max(time.Millisecond, min(waited/20, count*pausePerWaiter)))
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
}

// Cancelled is ctx.Err, for a context that may be nil.
func Cancelled(ctx context.Context) error {
	if ctx == nil {
		return nil
	}
	return ctx.Err()
}

// Wait blocks the host until the mark has passed.
func (m Mark) Wait(ctx context.Context) error {
	if m.Known() {
		return nil
	}
	return m.stream.dev.waiters.until(ctx, m.Passed)
}

// Outlast is Wait for a caller that can neither go on early nor give up. It asks
// again after a failure, and ends early only on a lost device, where no work runs any more.
func (m Mark) Outlast() {
	if m.Known() {
		return
	}
	_ = m.stream.dev.waiters.until(context.Background(), func() (bool, error) {
		passed, err := m.Passed()
		return passed || errors.Is(err, errs.ErrLost), nil
	})
}

// Sync blocks the host until the stream's work so far has finished.
func (s *Stream) Sync(ctx context.Context) error {
	m, err := s.Mark()
	if err != nil {
		return err
	}
	if err := m.Wait(ctx); err != nil {
		return err
	}
	return s.dev.Err()
}
