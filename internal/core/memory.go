package core

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

func (d *Device) backendFor(k driver.Kind) driver.Backend {
	if k == driver.Host {
		return d.host
	}
	return d.backend
}

// Alloc takes memory from the back end, and counts it.
func (d *Device) Alloc(k driver.Kind, size int) (addr uint64, err error) {
	err = d.Take(size, func() (err error) {
		addr, err = d.backendFor(k).Alloc(k, size)
		return err
	})
	return addr, err
}

// Free undoes Alloc. It orders nothing, though the driver may wait for the whole device.
func (d *Device) Free(k driver.Kind, addr uint64, size int) error {
	return d.Give(size, func() error { return d.backendFor(k).Free(k, addr, size) })
}

// Room returns how much memory of a kind is free.
func (d *Device) Room(k driver.Kind) (int, error) {
	if k == driver.Pinned {
		k = driver.Host
	}
	free, _, err := d.backendFor(k).Memory()
	return free, err
}

// Take counts a block of size bytes if get, which obtains it, succeeds.
func (d *Device) Take(size int, get func() error) error { return d.take(1, size, get) }

func (d *Device) take(blocks, size int, get func() error) error {
	const what = "allocations in progress"
	if err := d.Retain(what); err != nil {
		return err
	}
	defer d.Release(what)
	if err := get(); err != nil {
		return err
	}
	d.count(blocks, size)
	return nil
}

// Give undoes Take if put succeeds.
func (d *Device) Give(size int, put func() error) error {
	err := put()
	if err == nil {
		d.count(-1, -size)
	}
	return err
}

func (d *Device) count(blocks, bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stats.Blocks += blocks
	d.stats.Bytes += bytes
	d.stats.PeakBytes = max(d.stats.PeakBytes, d.stats.Bytes)
}

// Map puts memory behind all the pages of a reserved range or none, and counts each as a block.
func (d *Device) Map(addr uint64, size, pageSize int) error {
	return d.take(size/pageSize, size, func() error { return d.backend.Map(addr, size, pageSize) })
}

// Unmap undoes Map for any run of pages that no queued work uses.
func (d *Device) Unmap(addr uint64, size, pageSize int) error {
	err := d.backend.Unmap(addr, size, pageSize)
	if err == nil {
		d.count(-size/pageSize, -size)
	}
	return err
}

// Adopt checks a range that another library owns, and returns its kind. Copies
// and fills may use it until forget is called. On host it is taken on trust.
func (d *Device) Adopt(addr uint64, size int) (k driver.Kind, forget func(), err error) {
	if err := d.Check(); err != nil {
		return 0, nil, err
	}
	if addr == 0 || size < 0 || addr+uint64(size) < addr {
		return 0, nil, errs.Invalid("there are no %d bytes at %#x", size, addr)
	}
	if d.gpu == nil {
		return driver.Host, d.host.Adopt(addr, size), nil
	}
	a, err := d.gpu.Locate(addr)
	switch room := a.Size - int(addr-a.Start); {
	case errors.Is(err, errs.ErrInvalid):
		err = errs.Invalid("%#x is not device, managed or pinned memory", addr)
	case err != nil:
	case a.Kind == driver.Device && !a.Local:
		err = fmt.Errorf("%w: %#x is memory of card %d, not of %s", errs.ErrWrongDevice, addr, a.Ordinal, d)
	case size > room:
		err = errs.Invalid("the allocation ends %d bytes after %#x, so it does not hold %d", room, addr, size)
	default:
		return a.Kind, func() {}, nil
	}
	return 0, nil, err
}
