package cuda

import (
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Memory implements driver.Backend.
func (b *Backend) Memory() (free, total int, err error) {
	err = b.do(relaxed, func(f *frame) error {
		err := b.call(f, MemGetInfo, f.result(0), f.result(1))
		free, total = int(f.out[0]), int(f.out[1])
		return err
	})
	return free, total, err
}

// Alloc implements driver.Backend, for all kinds but driver.Host.
func (b *Backend) Alloc(k driver.Kind, size int) (uint64, error) {
	switch k {
	case driver.Managed:
		return produce[uint64](b, relaxed, MemAllocManaged, uintptr(size), AttachGlobal)
	case driver.Pinned:
		return b.allocPinned(size)
	}
	return produce[uint64](b, relaxed, MemAlloc, uintptr(size))
}

// Free implements driver.Backend.
func (b *Backend) Free(k driver.Kind, addr uint64, size int) error {
	if k == driver.Pinned {
		return b.freePinned(addr, size)
	}
	return b.run(relaxed|releasing, MemFree, uintptr(addr))
}

// Locate implements driver.GPU.
func (b *Backend) Locate(addr uint64) (a driver.Allocation, err error) {
	err = b.do(relaxed, func(f *frame) (err error) {
		attribute := func(which uintptr) (v uint64) {
			if err == nil {
				v, err = b.get(f, PointerGetAttribute, which, uintptr(addr))
			}
			return v
		}
		if attribute(PointerMemoryType) == MemoryHost {
			a.Kind = driver.Pinned
		}
		if attribute(PointerManaged) != 0 {
			a.Kind = driver.Managed
		}
		a.Ordinal, a.Exportable = int(int32(attribute(PointerDevice))), attribute(PointerExportable) != 0
		a.Start, a.Size = attribute(PointerStart), int(attribute(PointerSize))
		a.Local = a.Ordinal == b.ordinal
		return err
	})
	return a, err
}

// place names this device, or the host, to a call that takes either.
func (b *Backend) place(host bool) uintptr {
	if host {
		cpu := DeviceCPU
		return uintptr(cpu)
	}
	return b.device
}

// Prefetch implements driver.GPU.
func (b *Backend) Prefetch(addr uint64, size int, toHost bool, s driver.Stream) error {
	if !b.canPrefetch {
		return nil
	}
	return b.run(plain, MemPrefetchAsync, uintptr(addr), uintptr(size), b.place(toHost), uintptr(s))
}

var adviceCalls = [...][]uintptr{
	driver.NoAdvice:         {AdviseUnsetReadMostly, AdviseUnsetLocation, AdviseUnsetAccessedBy},
	driver.ReadMostly:       {AdviseSetReadMostly},
	driver.PreferDevice:     {AdviseSetLocation},
	driver.PreferHost:       {AdviseSetLocation},
	driver.AccessedByDevice: {AdviseSetAccessedBy},
}

// Advise implements driver.GPU.
func (b *Backend) Advise(addr uint64, size int, a driver.Advice) error {
	if int(a) >= len(adviceCalls) {
		return errs.Invalid("%d is no kind of advice", a)
	}
	if !b.canPrefetch {
		return nil
	}
	return b.do(relaxed, func(f *frame) error {
		for _, advice := range adviceCalls[a] {
			if err := b.call(f, MemAdvise, uintptr(addr), uintptr(size), advice, b.place(a == driver.PreferHost)); err != nil {
				return err
			}
		}
		return nil
	})
}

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
