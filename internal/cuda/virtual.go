package cuda

import "github.com/weir/weir/internal/hostmem"

// Reserved addresses, and the pages behind them.

func (b *Backend) location() Location { return Location{LocationDevice, int32(b.device)} }

func (b *Backend) pageProp(f *frame) uintptr {
	f.prop = AllocationProp{Type: AllocationPinned, Location: b.location()}
	return hostmem.Addr(&f.prop)
}

// PageSize implements driver.Backend.
func (b *Backend) PageSize() (int, error) {
	if !b.canMap {
		return 0, b.lacks("virtual memory management")
	}
	var size uint64
	err := b.do(plain, func(f *frame) (err error) {
		size, err = b.get(f, MemGetAllocationGranularity, b.pageProp(f), GranularityMinimum)
		return err
	})
	return int(size), err
}

// Reserve implements driver.Backend. Only an address that is a multiple of the
// page size can be mapped, which the driver's default alignment does not promise.
func (b *Backend) Reserve(size int) (uint64, error) {
	alignment, err := b.PageSize()
	if err != nil {
		return 0, err
	}
	return produce[uint64](b, relaxed, MemAddressReserve, uintptr(size), uintptr(alignment), 0, 0)
}

// Unreserve implements driver.Backend.
func (b *Backend) Unreserve(addr uint64, size int) error {
	return b.run(relaxed|releasing, MemAddressFree, uintptr(addr), uintptr(size))
}

// Map implements driver.Backend. Each page is a mapping of its own, since part
// of one cannot be unmapped. Setting access is the slow step, and is done once.
func (b *Backend) Map(addr uint64, size, pageSize int) error {
	b.shared.granting.RLock()
	defer b.shared.granting.RUnlock()
	return b.do(relaxed, func(f *frame) (err error) {
		done := 0
		for done < size && err == nil {
			if err = b.mapPage(f, uintptr(addr)+uintptr(done), uintptr(pageSize)); err == nil {
				done += pageSize
			}
		}
		if err == nil {
			err = b.call(f, MemSetAccess, uintptr(addr), uintptr(size), b.readWrite(f, b.shared.peers), uintptr(1+len(b.shared.peers)))
		}
		if err == nil {
			b.shared.addPages(addr, size, pageSize)
		} else if done > 0 {
			b.undo(f, MemUnmap, uintptr(addr), uintptr(done))
		}
		return err
	})
}

// mapPage keeps no handle: the mapping alone keeps the page alive.
func (b *Backend) mapPage(f *frame, addr, size uintptr) error {
	page, err := b.get(f, MemCreate, size, b.pageProp(f), 0)
	if err != nil {
		return err
	}
	defer b.undo(f, MemRelease, uintptr(page))
	return b.call(f, MemMap, addr, size, 0, uintptr(page), 0)
}

// Unmap implements driver.Backend.
func (b *Backend) Unmap(addr uint64, size, pageSize int) error {
	b.shared.granting.RLock()
	defer b.shared.granting.RUnlock()
	err := b.run(relaxed|releasing, MemUnmap, uintptr(addr), uintptr(size))
	if err == nil {
		b.shared.dropPages(addr, size, pageSize)
	}
	return err
}
