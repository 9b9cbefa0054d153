// Package device opens the devices that Weir's streams and memory live on.
//
// There are three kinds, with one API: "cuda:N" is an NVIDIA card, reached
// through a driver that is loaded at run time; "host" is the CPU; and package
// sim makes simulated GPUs for tests. Every method is safe from any goroutine,
// and leaves the thread's current CUDA context as it was.
package device

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Ptr is an address on a device. It is never a Go pointer.
type Ptr uint64

// The classes of error that every Weir package shares. Test for them with errors.Is.
var (
	// ErrNoDevice means that there is no driver, or no such card. The error says which.
	ErrNoDevice = errs.ErrNoDevice
	// ErrLost means that a fault in earlier work has ended the device. All
	// later work fails, and everything can still be freed and closed.
	ErrLost = errs.ErrLost
	// ErrClosed means that something was used after its Close.
	ErrClosed = errs.ErrClosed
	// ErrInUse means that Close was refused, because something still depends on
	// its receiver. The error says what, and the receiver stays usable.
	ErrInUse = errs.ErrInUse
	// ErrWrongDevice means that things of two devices were mixed.
	ErrWrongDevice = errs.ErrWrongDevice
	// ErrUnsupported means that this device cannot do that: run PTX on host, say.
	// It is errors.ErrUnsupported.
	ErrUnsupported = errs.ErrUnsupported
	// ErrInvalid means that the caller's input is at fault: a negative size or a
	// nil stream, say, or a bad spec, config, matrix or file.
	ErrInvalid = errs.ErrInvalid
)

// Device is an open device.
type Device core.Device

func (d *Device) core() *core.Device { return (*core.Device)(d) }

// Open opens "host", "cuda:N" ("cuda" is "cuda:0") or "auto". That, like the
// empty name, is the first card if there is one, and otherwise host, with the
// reason in Info's Note.
func Open(name string) (*Device, error) {
	family, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(name)), ":")
	ordinal, err := strconv.ParseUint(number, 10, 16)
	switch {
	case family == "cuda" && (!numbered || err == nil):
		return openCUDA(int(ordinal))
	case numbered:
	case family == "host":
		return (*Device)(core.NewHost("")), nil
	case family == "auto", family == "":
		d, err := openCUDA(0)
		if errors.Is(err, ErrNoDevice) {
			return (*Device)(core.NewHost(err.Error())), nil
		}
		return d, err
	}
	return nil, errs.Invalid("unknown device %.60q: use auto, host or cuda:N (package sim makes simulated ones)", name)
}

func openCUDA(ordinal int) (*Device, error) {
	table, err := cuda.Load()
	if err == nil {
		var backend *cuda.Backend
		if backend, err = cuda.Open(table, "cuda", ordinal); err == nil {
			return (*Device)(core.NewDevice(backend, nil)), nil
		}
	}
	return nil, fmt.Errorf("cuda:%d: %w", ordinal, err)
}

// Info describes a device.
type Info struct {
	Name            string // "host", "cuda:0" or "sim:0"
	Model           string
	Host            bool // work runs on the CPU, at once
	TotalBytes      int
	Multiprocessors int    // on host, logical CPUs
	Major, Minor    int    // compute capability
	DriverVersion   int    // 12040 for CUDA 12.4
	SharedBytes     int    // the most shared memory that a block can have
	UUID            string // "GPU-8c1f…", which CUDA_VISIBLE_DEVICES takes; empty on host
	PCIAddress      string // "0000:3b:00.0", as under /sys/bus/pci/devices; empty on host
	Note            string // why "auto" chose host
}

func publicInfo(i driver.Info) Info {
	return Info{
		Name: i.Name, Model: i.Model, TotalBytes: i.TotalBytes, Multiprocessors: i.Multiprocessors,
		Major: i.Major, Minor: i.Minor, DriverVersion: i.DriverVersion, SharedBytes: i.SharedBytes, UUID: i.UUID, PCIAddress: i.PCIAddress,
	}
}

// List describes the CUDA cards without opening them. With none, the error is
// an ErrNoDevice that says why.
func List() ([]Info, error) {
	table, err := cuda.Load()
	if err != nil {
		return nil, err
	}
	found, err := cuda.List(table, "cuda")
	var infos []Info
	for _, i := range found {
		infos = append(infos, publicInfo(i))
	}
	return infos, err
}

// Info describes the device.
func (d *Device) Info() Info {
	if !d.core().Valid() {
		return Info{}
	}
	i, note := d.core().Info()
	info := publicInfo(i)
	info.Host, info.Note = d.core().GPU() == nil, note
	return info
}

// String returns the device's name.
func (d *Device) String() string { return d.core().String() }

// Memory returns the device's free and total bytes, which other programs share.
func (d *Device) Memory() (free, total int, err error) {
	if err := d.core().Check(); err != nil {
		return 0, 0, err
	}
	return d.core().Backend().Memory()
}

// Stats is a device's own count of what it has handed out.
type Stats struct {
	// Bytes is the memory of every kind that base resources hold, and PeakBytes
	// the most that they have held. The bounded staging ring is not counted.
	Bytes, PeakBytes int
	Blocks           int // the allocations and mapped pages that make up Bytes
	Streams          int // open ones, but for the default stream
	Events           int // those behind marks, in use or kept for reuse
	DriverCalls      uint64
}

// Stats returns the counts. It also works after Close.
func (d *Device) Stats() Stats {
	if !d.core().Valid() {
		return Stats{}
	}
	return Stats(d.core().Stats())
}

// Err is a health check: nil while the device is open and no call has found it lost.
func (d *Device) Err() error {
	if err := d.core().Check(); err != nil {
		return err
	}
	return d.core().Err()
}

// SetSynchronous turns a debug mode on or off, in which each piece of work runs
// alone and is waited for, so that an ErrLost names the launch that caused it.
// WEIR_SYNC=1 in the environment turns it on for every GPU that is opened.
func (d *Device) SetSynchronous(on bool) {
	if d.core().Valid() {
		d.core().SetSynchronous(on)
	}
}

// Leak is a buffer or scalar that became unreachable without being closed. Its
// memory is not freed, since queued work or a raw address may still use it.
type Leak struct {
	Bytes int
	Stack string // where it was made
}

// OnLeak has fn called for each Leak that the collector finds, on a goroutine
// of the runtime's. Close's ErrInUse names the first few in any case.
func (d *Device) OnLeak(fn func(Leak)) {
	if d.core().Valid() {
		d.core().OnLeak(func(l core.Leak) {
			if fn != nil {
				fn(Leak(l))
			}
		})
	}
}

// Close waits for the work of streams that have been closed, unloads modules,
// and releases the device. With live streams, blocks or graphs it returns
// ErrInUse, and the device stays usable.
func (d *Device) Close() error {
	if !d.core().Valid() {
		return nil
	}
	return d.core().Close()
}
