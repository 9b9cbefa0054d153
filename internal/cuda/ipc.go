package cuda

import (
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

// ExportMemory implements driver.GPU.
func (b *Backend) ExportMemory(addr uint64) (h driver.IPCHandle, err error) {
	err = b.do(relaxed, func(f *frame) error {
		err := b.call(f, IPCGetMemHandle, hostmem.Addr(&f.ipc), uintptr(addr))
		h = f.ipc
		return err
	})
	return h, err
}

// ImportMemory implements driver.GPU.
func (b *Backend) ImportMemory(h driver.IPCHandle) (addr uint64, err error) {
	err = b.do(relaxed, func(f *frame) (err error) {
		f.ipc = h
		addr, err = b.get(f, IPCOpenMemHandle, hostmem.Addr(&f.ipc), IPCLazyPeerAccess)
		return err
	})
	return addr, err
}

// CloseImport implements driver.GPU.
func (b *Backend) CloseImport(addr uint64) error {
	return b.run(relaxed|releasing, IPCCloseMemHandle, uintptr(addr))
}

// NewSharedEvent implements driver.GPU.
func (b *Backend) NewSharedEvent() (e driver.Event, h driver.IPCHandle, err error) {
	err = b.do(relaxed, func(f *frame) error {
		event, err := b.get(f, EventCreate, EventDisableTiming|EventInterprocess)
		if err != nil {
			return err
		}
		if err := b.call(f, IPCGetEventHandle, hostmem.Addr(&f.ipc), uintptr(event)); err != nil {
			b.undo(f, EventDestroy, uintptr(event))
			return err
		}
		e, h = driver.Event(event), f.ipc
		return nil
	})
	return e, h, err
}

// ImportEvent implements driver.GPU.
func (b *Backend) ImportEvent(h driver.IPCHandle) (driver.Event, error) {
	var event uint64
	err := b.do(relaxed, func(f *frame) (err error) {
		f.ipc = h
		event, err = b.get(f, IPCOpenEventHandle, hostmem.Addr(&f.ipc))
		return err
	})
	return driver.Event(event), err
}
