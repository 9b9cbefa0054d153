package mr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/pages"
	"github.com/weir/weir/stream"
)

// NewDevice returns plain device memory: cuMemAlloc, or mapped pages on host.
// Like NewPinned, NewManaged, NewHost and NewVirtual, it calls the driver for
// each block, waits for the stream in Free, and has nothing to close.
func NewDevice(d *device.Device) Resource { return newPlain(d, Device) }

// NewPinned returns page-locked host memory, which copies can use with no staging.
func NewPinned(d *device.Device) Resource { return newPlain(d, Pinned) }

// NewManaged returns memory that moves between the device and the host on demand.
// On a card without concurrent managed access, as under WSL or on Jetson, the
// host must not touch it while any stream runs a kernel.
func NewManaged(d *device.Device) Resource { return newPlain(d, Managed) }

// NewHost returns ordinary pages outside Go's heap, ordered by d's streams and
// counted by d. Work on a GPU cannot reach them.
func NewHost(d *device.Device) Resource { return newPlain(d, Host) }

// FromFuncs makes a resource of two functions, which see only valid requests of
// at least one byte and valid frees. They must keep stream order themselves, and
// the stream that free gets may be closed. allocate must return an address
// aligned to Alignment, and report a shortage as ErrOutOfMemory.
func FromFuncs(space Space, allocate func(size int, s *stream.Stream) (device.Ptr, error),
	free func(p device.Ptr, size int, s *stream.Stream) error,
) (Resource, error) {
	if err := (*core.Device)(space.Device).Check(); err != nil {
		return nil, err
	}
	if allocate == nil || free == nil {
		return nil, errs.Invalid("FromFuncs needs both functions")
	}
	if space.Kind > Host {
		return nil, errs.Invalid("%v is no kind of memory", space.Kind)
	}
	return newBase("resource", space, allocate, free), nil
}

// base is a resource that gets and puts each block by itself. Those that it
// maps page by page have a range in its book.
type base struct {
	space Space
	book  *ledger.Ledger[*pages.Range]
	get   func(size int, s *stream.Stream) (device.Ptr, error)
	put   func(p device.Ptr, size int, s *stream.Stream) error

	canMap bool         // its kind of memory comes in pages too
	mapped atomic.Int64 // the bytes behind its ranges
}

func newBase(name string, space Space, get func(int, *stream.Stream) (device.Ptr, error), put func(device.Ptr, int, *stream.Stream) error) *base {
	return &base{space: space, book: ledger.New[*pages.Range](name, space.Device), get: get, put: put}
}

func spaceOf(d *device.Device, k Kind) Space {
	if k == Device && d.Info().Host {
		k = Host
	}
	return Space{d, k}
}

func newPlain(d *device.Device, k Kind) *base {
	dev, space := (*core.Device)(d), spaceOf(d, k)
	kind := driver.Kind(space.Kind)
	var r *base
	r = newBase(space.Kind.String()+" resource", space,
		func(size int, _ *stream.Stream) (device.Ptr, error) {
			addr, err := dev.Alloc(kind, size)
			return device.Ptr(addr), r.explain(size, err)
		},
		func(p device.Ptr, size int, s *stream.Stream) error {
			if err := finish(s); err != nil {
				return err
			}
			return dev.Free(kind, uint64(p), size)
		})
	r.canMap = k == Device || d.Info().Host
	return r
}

// finish waits for s before memory goes back to the driver, which is no barrier.
func finish(s *stream.Stream) error { return errs.UnlessLost(s.Sync(context.Background())) }

// explain adds the figures to the driver's out-of-memory error.
func (r *base) explain(size int, err error) error {
	if !errors.Is(err, ErrOutOfMemory) {
		return err
	}
	dev := (*core.Device)(r.space.Device)
	free, err := dev.Room(driver.Kind(r.space.Kind))
	if err = cmp.Or(dev.Err(), err); err != nil {
		return err
	}
	live := r.book.Count().Bytes
	return &OutOfMemoryError{
		Resource:  fmt.Sprintf("%v memory of %v", r.space.Kind, r.space.Device),
		Requested: size, Live: live, Reserved: live, LargestFree: free, Available: free,
	}
}

func (r *base) Allocate(size int, s *stream.Stream) (Block, error) {
	b, err := r.book.Allocate(size, (*core.Stream)(s), func() (b ledger.Block, _ *pages.Range, err error) {
		p, err := r.get(size, s)
		switch {
		case err != nil:
		case p == 0:
			err = errs.Invalid("the allocate function returned a null address and no error")
		case p%Alignment != 0:
			err = errors.Join(errs.Invalid("the allocate function returned %#x, which is not aligned to %d", p, Alignment), r.put(p, size, s))
		default:
			b = r.book.Mint(p, size)
		}
		return b, nil, err
	})
	return Block(b), err
}

func (r *base) Free(b Block, s *stream.Stream) error {
	return r.book.Free(ledger.Block(b), (*core.Stream)(s), func(mapped *pages.Range, s *core.Stream) error {
		if mapped != nil {
			return r.unmap(mapped, (*stream.Stream)(s))
		}
		return r.put(b.Ptr, b.Size, (*stream.Stream)(s))
	})
}

func (r *base) Space() Space { return r.space }

func (r *base) Verify(b Block) error { return r.book.Verify(ledger.Block(b)) }

func (r *base) UseOn(b Block, s *stream.Stream) error {
	return r.book.UseOn(ledger.Block(b), (*core.Stream)(s))
}

func (r *base) Stats() Stats {
	c := r.book.Count()
	return Stats{LiveBlocks: c.Blocks, LiveBytes: c.Bytes, ReservedBytes: c.Bytes, PeakReservedBytes: c.PeakBytes}
}
