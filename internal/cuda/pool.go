package cuda

import (
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

// NewPool implements driver.GPU.
func (b *Backend) NewPool(releaseThreshold uint64) (driver.Pool, error) {
	if !b.canPool {
		return 0, b.lacks("memory pools")
	}
	b.shared.granting.RLock()
	defer b.shared.granting.RUnlock()
	var pool uint64
	err := b.do(relaxed, func(f *frame) (err error) {
		f.pool = PoolProps{AllocType: AllocationPinned, Location: b.location()}
		if pool, err = b.get(f, MemPoolCreate, hostmem.Addr(&f.pool)); err != nil {
			return err
		}
		f.out[1] = releaseThreshold
		err = b.call(f, MemPoolSetAttribute, uintptr(pool), PoolReleaseThreshold, hostmem.Addr(&f.out[1]))
		if err == nil {
			err = b.sharePool(f, driver.Pool(pool), b.shared.peers)
		}
		if err != nil {
			b.undo(f, MemPoolDestroy, uintptr(pool))
		}
		return err
	})
	return driver.Pool(pool), err
}

// DefaultPool implements driver.GPU.
func (b *Backend) DefaultPool() (driver.Pool, error) {
	if !b.canPool {
		return 0, b.lacks("memory pools")
	}
	b.shared.granting.RLock()
	defer b.shared.granting.RUnlock()
	var pool uint64
	err := b.do(relaxed, func(f *frame) (err error) {
		if pool, err = b.get(f, DeviceGetDefaultMemPool, b.device); err != nil {
			return err
		}
		return b.sharePool(f, driver.Pool(pool), b.shared.peers)
	})
	return driver.Pool(pool), err
}

// DestroyPool implements driver.GPU.
func (b *Backend) DestroyPool(p driver.Pool) error {
	b.shared.granting.RLock()
	defer b.shared.granting.RUnlock()
	// It is forgotten first, as another thread's new pool may get its handle at once.
	b.shared.notePool(p, false)
	err := b.run(relaxed|releasing, MemPoolDestroy, uintptr(p))
	if err != nil {
		b.shared.notePool(p, true)
	}
	return err
}

// PoolState implements driver.GPU.
func (b *Backend) PoolState(p driver.Pool) (reserved int, releaseThreshold uint64, err error) {
	err = b.do(relaxed, func(f *frame) error {
		if err := b.call(f, MemPoolGetAttribute, uintptr(p), PoolReservedCurrent, f.result(0)); err != nil {
			return err
		}
		err := b.call(f, MemPoolGetAttribute, uintptr(p), PoolReleaseThreshold, f.result(1))
		reserved, releaseThreshold = int(f.out[0]), f.out[1]
		return err
	})
	return reserved, releaseThreshold, err
}

// TrimPool implements driver.GPU.
func (b *Backend) TrimPool(p driver.Pool, keep int) error {
	return b.run(relaxed, MemPoolTrimTo, uintptr(p), uintptr(keep))
}

// AllocAsync implements driver.GPU.
func (b *Backend) AllocAsync(p driver.Pool, size int, s driver.Stream) (uint64, error) {
	return produce[uint64](b, relaxed, MemAllocFromPoolAsync, uintptr(size), uintptr(p), uintptr(s))
}

// FreeAsync implements driver.GPU.
func (b *Backend) FreeAsync(addr uint64, s driver.Stream) error {
	b.freesAsync.Store(true)
	return b.run(relaxed|releasing, MemFreeAsync, uintptr(addr), uintptr(s))
}
