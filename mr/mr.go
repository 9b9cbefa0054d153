// Package mr is the contract for stream-ordered memory resources, and the base
// resources that take memory from a device. Its subpackages stack on those.
//
// A block may be used by work on its allocating stream at once. Freeing it on a
// stream promises that nothing after that point in the stream uses it, and it
// reaches another stream only once that stream is ordered after the free.
//
// Misuse is an error and changes nothing. Every resource is safe from any
// goroutine, and borrows its upstream: closing one never closes what it was given.
package mr

import (
	"context"
	"fmt"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Alignment is that of every block.
const Alignment = ledger.Alignment

// Block is an allocation. Give it back to Free exactly as Allocate returned it.
type Block struct {
	Ptr  device.Ptr
	Size int    // as requested
	Tag  uint64 // the owner's own: finds the block without a search, and makes a stale free fail
}

// Kind is a kind of memory.
type Kind uint8

const (
	// Device memory is a GPU's own.
	Device = Kind(driver.Device)
	// Managed memory moves between a GPU and the host on demand.
	Managed = Kind(driver.Managed)
	// Pinned memory is the host's, and a GPU can reach it.
	Pinned = Kind(driver.Pinned)
	// Host memory is ordinary pages, which only the CPU can reach.
	Host = Kind(driver.Host)
)

func (k Kind) String() string {
	if k > Host {
		return fmt.Sprintf("Kind(%d)", k)
	}
	return [...]string{Device: "device", Managed: "managed", Pinned: "pinned", Host: "host"}[k]
}

// Space says what memory a resource deals in, and whose streams order it.
type Space struct {
	Device *device.Device
	Kind   Kind
}

// Resource allocates and frees memory in stream order.
//
// A resource that stands on another should also have a method
// Upstream() Resource, for As to follow. One that has it and makes blocks of its
// own, rather than passing on its upstream's, must implement Owner.
type Resource interface {
	// Allocate returns a block aligned to Alignment, not cleared. Zero bytes
	// gives the zero Block.
	Allocate(size int, s *stream.Stream) (Block, error)
	// Free gives a block back. s may be closed. Freeing the zero Block succeeds.
	Free(b Block, s *stream.Stream) error
	Space() Space
}

// Reuse says when a pool or an arena gives one stream a block that another has freed.
type Reuse uint8

const (
	// ReuseOrdered gives it as soon as nothing idle will do, and makes the stream
	// wait for the free. It needs the least memory.
	ReuseOrdered Reuse = iota
	// ReuseCompleted gives it only once the free has passed, and grows instead, so
	// that a stalled stream delays no other. When it cannot grow, the stream still
	// waits sooner than be refused.
	ReuseCompleted
)

// Trimmer is a resource that keeps free memory, and can give it back.
type Trimmer interface {
	// Trim gives back idle memory until at most keep bytes are reserved, or none
	// is idle, and returns how much it gave. It waits for no stream, though
	// the driver may wait for the whole device while it releases memory. Other calls
	// go on meanwhile.
	Trim(keep int) (released int, err error)
}

// Reporter is a resource that knows how much it holds.
type Reporter interface {
	Stats() Stats
}

// Stats is what a resource holds.
type Stats struct {
	LiveBlocks        int
	LiveBytes         int // as requested
	ReservedBytes     int // taken from upstream, live or not
	PeakReservedBytes int
	LargestFree       int // the largest request that needs nothing from upstream
}

// Owner is a resource that makes blocks, and knows which are live. All of
// Weir's stacks have one.
type Owner interface {
	// Verify returns the ErrInvalidFree that freeing b would.
	Verify(b Block) error
	// UseOn is the function UseOn.
	UseOn(b Block, s *stream.Stream) error
}

// As returns the first resource that is a T, from r up through each Upstream().
func As[T any](r Resource) (T, bool) {
	for !errs.Missing(r) {
		if t, ok := r.(T); ok {
			return t, true
		}
		layer, ok := r.(interface{ Upstream() Resource })
		if !ok {
			break
		}
		r = layer.Upstream()
	}
	var none T
	return none, false
}

var errNoResource = errs.Invalid("no resource was given")

// UseOn declares that work on s uses b. Whichever stream b is freed on, its
// memory is not reused before all the work then queued on s has finished; no
// stream is made to wait for that, unless it needs the memory. If s is being
// captured, b is held until the graph closes.
//
// It does not order s after the allocation: the caller does, with Wait.
func UseOn(r Resource, b Block, s *stream.Stream) error {
	if errs.Missing(r) {
		return errNoResource
	}
	if b == (Block{}) {
		return nil
	}
	owner, ok := As[Owner](r)
	if !ok {
		return fmt.Errorf("%w: %T is not an mr.Owner, and stands on none", errs.ErrUnsupported, r)
	}
	return owner.UseOn(b, s)
}

// HostBytes waits for s, and returns the bytes of a block of pinned, managed or
// host memory. They are the host's to read and write until it queues more work
// that uses the block, or frees it. Managed memory on some cards needs every
// other stream to be idle too: see NewManaged.
func HostBytes(ctx context.Context, r Resource, b Block, s *stream.Stream) ([]byte, error) {
	if errs.Missing(r) {
		return nil, errNoResource
	}
	space := r.Space()
	d := (*core.Device)(space.Device)
	if space.Kind == Device {
		return nil, fmt.Errorf("%w: the host cannot reach device memory; use Stream.Download", errs.ErrUnsupported)
	}
	if err := (*core.Stream)(s).On(d); err != nil || b == (Block{}) {
		return nil, err
	}
	if b.Size <= 0 || b.Ptr == 0 {
		return nil, errs.Invalid("%d bytes at %#x is not a block", b.Size, b.Ptr)
	}
	if owner, ok := As[Owner](r); ok {
		if err := owner.Verify(b); err != nil {
			return nil, err
		}
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	if o := d.Observer(); o != nil && space.Kind != Host {
		o.HostAccess(uint64(b.Ptr), b.Size, true)
	}
	return hostmem.Slice[byte](uint64(b.Ptr), b.Size), nil
}

// Current returns the resource that SetCurrent chose for d, or else plain
// device memory. Buffers and scalars use it when they are given none.
func Current(d *device.Device) Resource {
	dev := (*core.Device)(d)
	if !dev.Valid() {
		return NewDevice(d)
	}
	return dev.Current(func() any { return NewDevice(d) }).(Resource)
}

// SetCurrent makes r the current resource of d, and returns the one before.
// With nil it goes back to the default. Live blocks stay with the resource that
// they came from, and d only borrows r.
func SetCurrent(d *device.Device, r Resource) (previous Resource, err error) {
	dev := (*core.Device)(d)
	if err := dev.Check(); err != nil {
		return nil, err
	}
	if r != nil && errs.Missing(r) {
		return nil, errNoResource
	}
	if r != nil && r.Space().Device != d {
		return nil, fmt.Errorf("%w: the resource is on %s, not on %s", errs.ErrWrongDevice, r.Space().Device, d)
	}
	return dev.SwapCurrent(r, func() any { return NewDevice(d) }).(Resource), nil
}
