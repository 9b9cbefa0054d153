package cuda

import (
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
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
