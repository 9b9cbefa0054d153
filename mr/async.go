package mr

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/pages"
	"github.com/weir/weir/stream"
)

const asyncHold = "async resources"

// AsyncOptions configures NewAsync.
type AsyncOptions struct {
	// Initial is allocated and freed once, so that the pool starts with that much.
	Initial int
	// ReleaseThreshold is how much free memory the driver keeps when it gets the
	// chance to give some back. Zero means all of it; use 1 for none.
	ReleaseThreshold int
}

// Async is the driver's own stream-ordered pool (cuMemAllocFromPoolAsync).
// Its Free does not wait. Host has none. It cannot allocate during a capture.
type Async struct {
	base  base
	dev   *core.Device
	pool  driver.Pool
	owned bool

	peak atomic.Int64

	// mu guards closed. Reading it keeps the pool from being destroyed, and holds up
	// no other reader while the driver waits.
	mu     sync.RWMutex
	closed bool
}

// NewAsync creates a driver pool, which Close destroys.
func NewAsync(d *device.Device, o AsyncOptions) (*Async, error) {
	if o.Initial < 0 || o.ReleaseThreshold < 0 {
		return nil, errs.Invalid("async: sizes cannot be negative: %+v", o)
	}
	threshold := uint64(o.ReleaseThreshold)
	if threshold == 0 {
		threshold = math.MaxUint64
	}
	a, err := openAsync(d, true, func(gpu driver.GPU) (driver.Pool, error) { return gpu.NewPool(threshold) })
	if err != nil || o.Initial == 0 {
		return a, err
	}
	err = a.dev.After(nil).Proxy(func(s *core.Stream) error {
		b, err := a.Allocate(o.Initial, (*stream.Stream)(s))
		if err != nil {
			return err
		}
		if err = a.Free(b, (*stream.Stream)(s)); err != nil {
			err = errors.Join(err, a.Free(b, (*stream.Stream)(s))) // nobody else could
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// BorrowAsync uses a CUmemoryPool of d that other code owns, and leaves its settings alone.
func BorrowAsync(d *device.Device, handle uintptr) (*Async, error) {
	return openAsync(d, false, func(gpu driver.GPU) (driver.Pool, error) {
		if handle == 0 {
			return 0, errs.Invalid("the pool handle is null")
		}
		_, _, err := gpu.PoolState(driver.Pool(handle))
		return driver.Pool(handle), err
	})
}

// DefaultAsync borrows the device's default pool, which cudaMallocAsync draws on.
func DefaultAsync(d *device.Device) (*Async, error) {
	return openAsync(d, false, driver.GPU.DefaultPool)
}

func openAsync(d *device.Device, owned bool, get func(driver.GPU) (driver.Pool, error)) (*Async, error) {
	dev := (*core.Device)(d)
	if err := dev.NeedGPU("driver memory pools"); err != nil {
		return nil, err
	}
	if err := dev.Retain(asyncHold); err != nil {
		return nil, err
	}
	pool, err := get(dev.GPU())
	if err != nil {
		dev.Release(asyncHold)
		return nil, err
	}
	a := &Async{dev: dev, pool: pool, owned: owned}
	a.base = base{space: Space{d, Device}, book: ledger.New[*pages.Range]("async resource", d), get: a.get, put: a.put, canMap: true}
	return a, nil
}

// queue reports only op's own outcome: once op has acted, a fault that the
// debug mode finds must not lose the block. The next call reports that.
func queue(s *core.Stream, what string, op func(driver.Stream) error) error {
	done := false
	err := s.Queue(what, core.NoCapture, func(h driver.Stream) error {
		err := op(h)
		done = err == nil
		return err
	})
	if done {
		return nil
	}
	return err
}

func (a *Async) get(size int, s *stream.Stream) (device.Ptr, error) {
	var addr uint64
	err := a.dev.Take(size, func() error {
		return queue((*core.Stream)(s), "an allocation", func(h driver.Stream) (err error) {
			addr, err = a.dev.GPU().AllocAsync(a.pool, size, h)
			return err
		})
	})
	return device.Ptr(addr), a.base.explain(size, err)
}

func (a *Async) put(p device.Ptr, size int, s *stream.Stream) error {
	free := func(h driver.Stream) error { return a.dev.GPU().FreeAsync(uint64(p), h) }
	return a.dev.Give(size, func() error {
		err := (*core.Stream)(s).Proxy(func(s *core.Stream) error { return queue(s, "a free", free) })
		if err != nil && a.dev.Err() != nil {
			return free(driver.Legacy) // no work runs any more, so any stream will do
		}
		return err
	})
}

// Allocate implements Resource.
func (a *Async) Allocate(size int, s *stream.Stream) (Block, error) {
	return ledger.OrZero(a).base.Allocate(size, s)
}

// Grow implements Grower. Such a block has pages of its own, outside the
// driver's pool, and its Free waits for the stream.
func (a *Async) Grow(b Block, size, limit int, s *stream.Stream) (Block, error) {
	return ledger.OrZero(a).base.Grow(b, size, limit, s)
}

// Free implements Resource.
func (a *Async) Free(b Block, s *stream.Stream) error { return ledger.OrZero(a).base.Free(b, s) }

// Space implements Resource.
func (a *Async) Space() Space { return ledger.OrZero(a).base.space }

// Verify implements Owner.
func (a *Async) Verify(b Block) error { return ledger.OrZero(a).base.Verify(b) }

// UseOn implements Owner.
func (a *Async) UseOn(b Block, s *stream.Stream) error { return ledger.OrZero(a).base.UseOn(b, s) }

// Handle returns the CUmemoryPool, for other libraries to share until Close.
func (a *Async) Handle() uintptr { return uintptr(ledger.OrZero(a).pool) }

// state needs a.mu.
func (a *Async) state() (reserved int, threshold uint64, err error) {
	if a.closed || a.dev == nil {
		return 0, 0, ledger.Closed("async resource")
	}
	reserved, threshold, err = a.dev.GPU().PoolState(a.pool)
	now := int64(reserved) + a.base.mapped.Load()
	for peak := a.peak.Load(); now > peak && !a.peak.CompareAndSwap(peak, now); {
		peak = a.peak.Load()
	}
	return reserved, threshold, err
}

// ReleaseThreshold returns the pool's setting, as the driver has it.
func (a *Async) ReleaseThreshold() (uint64, error) {
	a = ledger.OrZero(a)
	a.mu.RLock()
	defer a.mu.RUnlock()
	_, threshold, err := a.state()
	return threshold, err
}

// Stats implements Reporter. Reserved bytes are the whole driver pool's, and
// their peak is the most seen by Stats and Trim. The driver tells no LargestFree.
func (a *Async) Stats() Stats {
	a = ledger.OrZero(a)
	a.mu.RLock()
	defer a.mu.RUnlock()
	st := a.base.Stats()
	if reserved, _, err := a.state(); err == nil {
		st.ReservedBytes = reserved + int(a.base.mapped.Load())
	}
	st.PeakReservedBytes = max(st.PeakReservedBytes, int(a.peak.Load()))
	return st
}

// Trim implements Trimmer. The driver may keep what the host has not seen freed.
func (a *Async) Trim(keep int) (int, error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d bytes", keep)
	}
	a = ledger.OrZero(a)
	a.mu.RLock()
	defer a.mu.RUnlock()
	before, _, err := a.state()
	if err != nil {
		return 0, err
	}
	if err := a.dev.GPU().TrimPool(a.pool, keep); err != nil {
		return 0, err
	}
	after, _, err := a.state()
	if err != nil {
		return 0, err
	}
	return max(before-after, 0), nil
}

// Close destroys the pool if NewAsync made it. With live blocks it returns device.ErrInUse.
func (a *Async) Close() error {
	if a == nil || a.dev == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.base.book.Close(); err != nil || a.closed {
		return err
	}
	if a.owned {
		if err := a.dev.GPU().DestroyPool(a.pool); err != nil {
			return err
		}
	}
	a.closed = true
	a.dev.Release(asyncHold)
	return nil
}
