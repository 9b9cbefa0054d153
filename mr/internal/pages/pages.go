// Package pages maps a device's memory, a page at a time, into reserved addresses.
package pages

import (
	"github.com/weir/weir/internal/core"
)

const hold = "address reservations"

// Mapper maps the pages of one device, and has the device count them.
type Mapper struct {
	dev  *core.Device
	Size int // of a page
}

// Source is a resource that lets a suballocator directly above it map pages itself.
type Source interface {
	Mapper() Mapper
}

// Open finds the device's page size.
func Open(d *core.Device) (Mapper, error) {
	if err := d.Check(); err != nil {
		return Mapper{}, err
	}
	size, err := d.Backend().PageSize()
	return Mapper{d, size}, err
}

// Reserve returns size bytes of addresses, a multiple of the page size.
func (m Mapper) Reserve(size int) (uint64, error) {
	if err := m.dev.Retain(hold); err != nil {
		return 0, err
	}
	addr, err := m.dev.Backend().Reserve(size)
	if err != nil {
		m.dev.Release(hold)
	}
	return addr, err
}

// Unreserve undoes Reserve.
func (m Mapper) Unreserve(addr uint64, size int) error {
	err := m.dev.Backend().Unreserve(addr, size)
	if err == nil {
		m.dev.Release(hold)
	}
	return err
}

// Map puts memory behind all of a range, or none of it.
func (m Mapper) Map(addr uint64, size int) error {
	if size == 0 {
		return nil
	}
	return m.dev.Map(addr, size, m.Size)
}

// Unmap takes the memory from behind all of a range that no queued work uses, or none of it.
func (m Mapper) Unmap(addr uint64, size int) error {
	if size == 0 {
		return nil
	}
	return m.dev.Unmap(addr, size, m.Size)
}
