// Package core is the state behind device.Device and stream.Stream, which are
// defined as its types so that the packages above convert them for free.
//
// Locks are taken in this order: Pin, a container's or a resource's own,
// Module.life or Graph.launch, Stream.mu (two streams by rising ID), Device.mu.
package core

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/host"
)

// Device is an open device.
type Device struct {
	backend  driver.Backend
	gpu      driver.GPU    // the same back end, or nil on host
	host     *host.Backend // pageable memory; on host, the back end itself
	observer Observer
	info     driver.Info
	note     string
	legacy   *Stream
	staging  staging
	waiters  waiters
	queries  chan struct{} // holds a token for each event query in progress

	lastJoined  atomic.Pointer[Stream] // what After last returned
	peers       sync.Map               // the devices whose memory its kernels may use
	finishing   atomic.Int64           // the calls of Finally that wait
	synchronous atomic.Bool
	oneAtATime  sync.Mutex // held around each piece of work while synchronous
	closing     sync.Mutex // held for the length of Close

	loading sync.Mutex         // guards shared, and is held while one of those loads
	shared  map[string]*Module // by their PTX

	mu        sync.Mutex // guards the rest
	closed    bool
	streams   map[*Stream]struct{} // open ones, but for legacy
	draining  map[*Stream]struct{} // closed ones that still have events
	sweepAt   int                  // poll the draining streams when there are this many
	modules   map[*Module]struct{}
	holds     map[string]int // other things that keep it open, counted by name
	spare     []driver.Event
	stats     Stats
	current   any // the mr.Resource that the user made current
	standard  any // the one that is current otherwise
	onLeak    func(Leak)
	leaks     []Leak
	leakCount int
}

// Stats counts what a device has handed out.
type Stats struct {
	Bytes, PeakBytes, Blocks, Streams, Events int
	DriverCalls                               uint64
}

// NewDevice takes over a GPU back end. The observer may be nil.
func NewDevice(gpu driver.GPU, o Observer) *Device {
	d := &Device{backend: gpu, gpu: gpu, host: host.New(), observer: o}
	on, _ := strconv.ParseBool(os.Getenv("WEIR_SYNC"))
	d.synchronous.Store(on)
	return d.init()
}

// NewHost opens the CPU. The note says why it was chosen, if it was not asked for.
func NewHost(note string) *Device {
	h := host.New()
	return (&Device{backend: h, host: h, note: note}).init()
}

func (d *Device) init() *Device {
	d.info, d.queries = d.backend.Info(), make(chan struct{}, maxQueries)
	d.streams, d.draining = map[*Stream]struct{}{}, map[*Stream]struct{}{}
	d.modules, d.shared, d.holds = map[*Module]struct{}{}, map[string]*Module{}, map[string]int{}
	d.legacy = d.makeStream(legacy)
	d.legacy.attach(driver.Legacy)
	return d
}

// Valid reports whether d came from a constructor.
func (d *Device) Valid() bool { return d != nil && d.backend != nil }

// Check fails unless d is an open device.
func (d *Device) Check() error {
	if !d.Valid() {
		return errs.Invalid("no device was given; use device.Open")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.checkLocked()
}

func (d *Device) checkLocked() error {
	if d.closed {
		return fmt.Errorf("device %s is %w", d, errs.ErrClosed)
	}
	return nil
}

func (d *Device) String() string {
	if !d.Valid() {
		return "no device"
	}
	return d.info.Name
}

// Info describes the device, and says why it was chosen.
func (d *Device) Info() (info driver.Info, note string) { return d.info, d.note }

// Backend returns the device's back end.
func (d *Device) Backend() driver.Backend { return d.backend }

// GPU returns the back end of a GPU, and nil on host.
func (d *Device) GPU() driver.GPU { return d.gpu }

// NeedGPU fails unless d is an open GPU.
func (d *Device) NeedGPU(what string) error {
	if err := d.Check(); err != nil {
		return err
	}
	if d.gpu == nil {
		return fmt.Errorf("%w: host has no %s", errs.ErrUnsupported, what)
	}
	return nil
}

// Err returns the fault that ended the device, if a call has found one.
func (d *Device) Err() error {
	if d.gpu != nil {
		if lost := d.gpu.Lost(); lost != nil {
			return lost
		}
	}
	return nil
}

// SetSynchronous turns the debug mode on or off.
func (d *Device) SetSynchronous(on bool) { d.synchronous.Store(on) }

// Hold runs fn with the thread locked and the context set, so that each
// operation inside is one driver call. fn must leave the current context alone.
func (d *Device) Hold(fn func() error) error {
	if d.gpu == nil {
		return fn()
	}
	return d.gpu.Hold(fn)
}

// Lend runs a user's function that may call the driver itself. Inside Hold,
// that is the only safe way to call one.
func (d *Device) Lend(fn func() error) error {
	if d.gpu == nil {
		return fn()
	}
	return d.gpu.Lend(fn)
}

// Retain keeps the device from closing until Release is called with the same name.
func (d *Device) Retain(what string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.checkLocked()
	if err == nil {
		d.holds[what]++
	}
	return err
}

// Release undoes Retain.
func (d *Device) Release(what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds[what]--
	if d.holds[what] == 0 {
		delete(d.holds, what)
	}
}

// Current returns the current resource. With none set, that is the one that
// makeDefault makes, once.
func (d *Device) Current(makeDefault func() any) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.currentLocked(makeDefault)
}

// SwapCurrent is Current, and then makes r current.
func (d *Device) SwapCurrent(r any, makeDefault func() any) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.currentLocked(makeDefault)
	d.current = r
	return old
}

func (d *Device) currentLocked(makeDefault func() any) any {
	if d.current != nil {
		return d.current
	}
	if d.standard == nil {
		d.standard = makeDefault()
	}
	return d.standard
}

// Stats returns the device's own counts.
func (d *Device) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	st := d.stats
	st.Streams = len(d.streams)
	if d.gpu != nil {
		st.DriverCalls = d.gpu.Calls()
	}
	return st
}

// Close waits for the work of closed streams, and releases the device. If it
// fails after that began, the device stays closed and another call finishes.
func (d *Device) Close() error {
	d.closing.Lock()
	defer d.closing.Unlock()
	d.awaitFinally()
	if err := d.refuseNewUsers(); err != nil {
		return err
	}
	if err := d.legacy.retire(); err != nil {
		return err
	}
	for _, s := range snapshot(d, d.draining) {
		if err := s.drain(); err != nil {
			return err
		}
	}
	for _, m := range snapshot(d, d.modules) {
		if err := m.Close(); err != nil {
			return err
		}
	}
	if err := errors.Join(d.staging.close(d), d.destroyEvents()); err != nil {
		return err
	}
	return d.backend.Close()
}

func (d *Device) refuseNewUsers() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var users []string
	if d.stats.Blocks > 0 {
		users = append(users, fmt.Sprintf("%s of %d bytes in all", english.Plural(d.stats.Blocks, "block", ""), d.stats.Bytes))
	}
	if len(d.streams) > 0 {
		var ids []uint64
		for s := range d.streams {
			ids = append(ids, s.id)
		}
		slices.Sort(ids)
		users = append(users, fmt.Sprintf("%s, by ID %v", english.Plural(len(ids), "stream", ""), ids[:min(len(ids), 8)]))
	}
	for _, what := range slices.Sorted(maps.Keys(d.holds)) {
		users = append(users, fmt.Sprintf("%d %s", d.holds[what], what))
	}
	if len(users) > 0 {
		return fmt.Errorf("device %s is %w by %s%s", d, errs.ErrInUse, strings.Join(users, "; "), d.describeLeaks())
	}
	d.closed = true
	return nil
}

// snapshot lists one of the sets that d.mu guards.
func snapshot[T comparable](d *Device, set map[T]struct{}) []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(set))
}
