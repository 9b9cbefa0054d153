// Package sim is a simulated GPU for tests, with a stream race detector.
//
// It is the CUDA back end over a driver written in Go, so staging, contexts,
// argument packing and a program's own PTX all run in plain go test. Work runs
// as late as CUDA allows, fresh memory is poisoned, and stream handles are reused.
//
// The detector judges by ordering, never by whether the data came out right: a
// missing wait fails on the first run, with the Go stacks of both accesses. It
// sees the blocks inside pools and arenas. One line gives a test a device, and
// fails the test on a race or leak:
//
//	d := sim.Test(t, sim.Options{}).Device(0)
//
// Every method is safe from any goroutine.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sim/internal/machine"
)

const (
	defaultCapacity = 80 << 30
	maxCapacity     = 16 << 40
)

// Options describes a simulator. The zero value is one device of 80 GiB, with the detector on.
type Options struct {
	// Devices is how many there are, up to 64.
	Devices int
	// Processes is how many share the devices, for tests of package ipc. Devices
	// times Processes is at most 64.
	Processes int
	// Capacity is each device's memory in bytes, up to 16 TiB. Only the pages
	// that are touched take any of the host's.
	Capacity int
	// Seed picks a schedule. Zero runs work as late as possible. Any other value
	// runs work early, and a kernel's blocks and warps out of order, at random
	// but the same way for the same calls.
	Seed uint64
	// NoDetector turns off the checks of ordering and of blocks. Faults, misused
	// handles and leaks are still found.
	NoDetector bool
	// Major and Minor are the devices' compute capability, as 8 and 6 are of 8.6.
	// If they are given, PTX that such a card would refuse is refused. Otherwise
	// the devices say 7.0, and take PTX for any target.
	Major, Minor int
	// DriverVersion is as 12040 is for CUDA 12.4. If it is given, PTX that is too
	// new for such a driver is refused. Otherwise it says 12000, and takes any.
	DriverVersion int
	// Profile counts what each launch does, for GPU.Profiles.
	Profile bool
	// Stdout gets what kernels print, as each one ends. It must not call Weir.
	// If it is nil, Test logs the text and New drops it.
	Stdout io.Writer
}

// GPU is a simulated driver and its devices.
type GPU struct {
	// A *machine.Machine. With that type here, every package that can see a GPU
	// would compile the machine's generic B-trees again, which takes seconds.
	machine    any
	devices    []*device.Device // of each process in turn
	perProcess int

	closing sync.Mutex // held for the length of Close
	closed  bool
}

func machineOf(g *GPU) *machine.Machine { return g.machine.(*machine.Machine) }

// New starts a simulator, and opens its devices.
func New(o Options) (*GPU, error) {
	if o.Devices < 0 || o.Devices > machine.MaxDevices {
		return nil, errs.Invalid("a simulator has from 1 to %d devices, not %d", machine.MaxDevices, o.Devices)
	}
	if o.Capacity < 0 || o.Capacity > maxCapacity {
		return nil, errs.Invalid("a simulated device has from 1 byte to 16 TiB, not %d bytes", o.Capacity)
	}
	if (o.Major != 0 || o.Minor != 0) && (o.Major < 5 || o.Major > 49 || o.Minor < 0 || o.Minor > 9) {
		return nil, errs.Invalid("%d.%d is not a compute capability from 5.0 on; for 8.6, give Major 8 and Minor 6", o.Major, o.Minor)
	}
	if o.DriverVersion != 0 && (o.DriverVersion < 1000 || o.DriverVersion > 99990) {
		return nil, errs.Invalid("%d is not a driver version; for CUDA 12.4, give 12040", o.DriverVersion)
	}
	count, processes := max(o.Devices, 1), max(o.Processes, 1)
	if most := machine.MaxDevices / count; o.Processes < 0 || o.Processes > most {
		return nil, errs.Invalid("a simulator of %d devices has from 1 to %d processes, not %d", count, most, o.Processes)
	}
	g := &GPU{perProcess: count, machine: machine.New(machine.Config{
		Devices: count, Processes: processes, Capacity: uint64(cmp.Or(o.Capacity, defaultCapacity)), Seed: o.Seed, Detect: !o.NoDetector,
		Major: o.Major, Minor: o.Minor, DriverVersion: o.DriverVersion, Profile: o.Profile, Stdout: o.Stdout,
	})}
	for i := range count * processes {
		backend, err := cuda.Open(machineOf(g).Process(i/count), "sim", i%count)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("opening sim:%d: %w", i%count, err), g.Close())
		}
		g.devices = append(g.devices, (*device.Device)(core.NewDevice(backend, machineOf(g).Observer(i))))
	}
	return g, nil
}

func (g *GPU) valid() bool { return g != nil && g.machine != nil }

// Device returns device i, or nil if there is none. Close closes it.
func (g *GPU) Device(i int) *device.Device { return g.DeviceIn(0, i) }

// DeviceIn returns device i as one of Options.Processes has opened it, or nil. Device gives those of process 0.
func (g *GPU) DeviceIn(process, i int) *device.Device {
	if !g.valid() || i < 0 || i >= g.perProcess || process < 0 || process >= len(g.devices)/g.perProcess {
		return nil
	}
	return g.devices[process*g.perProcess+i]
}

// Close ends all stalls, runs the work that is left and closes the devices. Its
// error has each Finding that Findings has not taken, and each leak; test it
// with errors.Is for ErrRace, ErrMisuse and ErrLeak.
//
// A device with live blocks or streams stays usable, so that they can still be
// closed. Another call then closes it, and repeats no report.
func (g *GPU) Close() error {
	if !g.valid() {
		return nil
	}
	g.closing.Lock()
	defer g.closing.Unlock()
	machineOf(g).EndControls()
	found := g.Findings()
	var open []error
	for _, d := range g.devices {
		if err := closeDevice(d); err != nil {
			open = append(open, fmt.Errorf("%w: %w", ErrLeak, err))
		}
	}
	found = append(found, g.Findings()...)
	if g.closed {
		open = nil
	} else {
		found = append(found, convert(machineOf(g).Leaks(open == nil))...)
	}
	g.closed = true
	var errs []error
	for _, f := range found {
		errs = append(errs, f)
	}
	return errors.Join(slices.Concat(errs, open)...)
}

// closeDevice tries twice, since the first call may only be delivering a
// failure that FailCall planted in an earlier one.
func closeDevice(d *device.Device) error {
	if d.Close() == nil {
		return nil
	}
	return d.Close()
}

// Stats counts what a simulator holds and has done, over all its devices.
type Stats struct {
	// Bytes is the memory of all kinds that is allocated from the driver. It
	// includes a device's pinned staging ring, from its first copy until it closes.
	Bytes int
	// Streams, Events, Modules and Graphs are the live handles.
	Streams, Events, Modules, Graphs int
	// Calls counts driver calls, Allocations those that gave memory, and
	// Launches the kernels queued, those in graphs included.
	Calls, Allocations, Launches int
	// BytesToHost and BytesToDevice count copies into and out of pinned memory.
	BytesToHost, BytesToDevice int
	// Waits counts the times that the host asked about work that had not finished.
	// With no seed and no stall, that is once for each wait that had work to wait for.
	Waits int
	// Prefetches counts requests to move managed memory.
	Prefetches int
}

// Stats returns the counts so far. It works after Close too.
func (g *GPU) Stats() Stats {
	if !g.valid() {
		return Stats{}
	}
	return Stats(machineOf(g).Stats())
}
