package cuda

import (
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// NewStream implements driver.GPU. The driver clamps the priority to its range.
func (b *Backend) NewStream(blocking bool, priority int) (driver.Stream, error) {
	flags := uintptr(StreamNonBlocking)
	if blocking {
		flags = 0
	}
	priority = min(max(priority, math.MinInt32), math.MaxInt32)
	return produce[driver.Stream](b, plain, StreamCreateWithPriority, flags, uintptr(priority))
}

// DestroyStream implements driver.GPU.
func (b *Backend) DestroyStream(s driver.Stream) error {
	return b.run(releasing, StreamDestroy, uintptr(s))
}

// StreamID implements driver.GPU.
func (b *Backend) StreamID(s driver.Stream) (id uint64, err error) {
	err = b.do(plain, func(f *frame) error {
		if err := b.call(f, StreamGetCtx, uintptr(s), f.result(0)); err != nil {
			return err
		}
		if uintptr(f.out[0]) != b.context {
			return fmt.Errorf("%w: stream %#x is not in the primary context of %s", errs.ErrWrongDevice, s, b.info.Name)
		}
		err := b.call(f, StreamGetID, uintptr(s), f.result(0))
		id = f.out[0]
		return err
	})
	return id, err
}

// NewEvent implements driver.GPU.
func (b *Backend) NewEvent(timed bool) (driver.Event, error) {
	if timed {
		return produce[driver.Event](b, plain, EventCreate, 0)
	}
	return produce[driver.Event](b, plain, EventCreate, EventDisableTiming)
}

// DestroyEvent implements driver.GPU.
func (b *Backend) DestroyEvent(e driver.Event) error {
	return b.run(releasing, EventDestroy, uintptr(e))
}

// Record implements driver.GPU.
func (b *Backend) Record(e driver.Event, s driver.Stream) error {
	return b.run(plain, EventRecord, uintptr(e), uintptr(s))
}

// Query implements driver.GPU. The driver's pools act on finished frees only when
// the host synchronises, so once there are such frees, an event that has passed is
// also synchronised with. That does not wait.
func (b *Backend) Query(e driver.Event) (passed bool, err error) {
	err = b.do(relaxed, func(f *frame) error {
		r := b.raw(f, EventQuery, uintptr(e))
		if r == NotReady {
			return nil
		}
		err := b.check(f, EventQuery, r)
		if err == nil && b.freesAsync.Load() {
			err = b.call(f, EventSynchronize, uintptr(e))
		}
		passed = err == nil
		return err
	})
	return passed, err
}

// Wait implements driver.GPU.
func (b *Backend) Wait(s driver.Stream, e driver.Event) error {
	return b.run(plain, StreamWaitEvent, uintptr(s), uintptr(e), 0)
}

// Elapsed implements driver.GPU.
func (b *Backend) Elapsed(from, to driver.Event) (time.Duration, error) {
	bits, err := produce[uint64](b, relaxed, EventElapsedTime, uintptr(from), uintptr(to))
	return time.Duration(float64(math.Float32frombits(uint32(bits))) * float64(time.Millisecond)), err
}
