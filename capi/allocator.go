//go:build linux

// Package capi lets C libraries in a Go program allocate from the program's own resource, so that both share one pool.
//
// Its subdirectories are the two shared libraries, which docs/c.md describes, and package dlpack.
package capi

import (
	"fmt"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Allocator is a resource as C sees one: blocks are known by their addresses, and streams
// by their CUstream. It borrows the resource, and is safe from any goroutine or thread.
type Allocator struct {
	resource  mr.Resource
	device    *device.Device
	callbacks func() (Callbacks, error)

	mu     sync.Mutex
	blocks map[device.Ptr]mr.Block
	failed error // the first error of a callback
}

// Callbacks are the addresses of C functions, good for the life of the process.
// An allocation that fails returns NULL, and Allocator.Err says why.
type Callbacks struct {
	// Malloc and Free are PyTorch's pair: void *(ssize_t size, int device, CUstream s)
	// and void (void *p, ssize_t size, int device, CUstream s).
	Malloc, Free uintptr
	// CuPyMalloc and CuPyFree are void *(void *unused, size_t size, int device) and
	// void (void *unused, void *p, int device). They work on the legacy default stream.
	CuPyMalloc, CuPyFree uintptr
}

var errUnmade = fmt.Errorf("%w: the Allocator did not come from NewAllocator", device.ErrInvalid)

// NewAllocator returns an allocator over r.
func NewAllocator(r mr.Resource) (*Allocator, error) {
	a := &Allocator{resource: r, blocks: map[device.Ptr]mr.Block{}}
	a.callbacks = sync.OnceValues(a.newCallbacks)
	_ = foreign.Try(func() error { // which catches a nil resource of any type
		a.device = r.Space().Device
		return nil
	})
	if a.device == nil {
		return nil, fmt.Errorf("%w: the resource is nil, or has no device", device.ErrInvalid)
	}
	return a, nil
}

// Allocate returns the address of a block, which work on the CUstream may use at once. Zero bytes gives 0.
// Stream 0 is the legacy default stream, and on the host every stream is.
func (a *Allocator) Allocate(size int, cuStream uintptr) (device.Ptr, error) {
	if a == nil || a.device == nil {
		return 0, errUnmade
	}
	var b mr.Block
	err := foreign.OnStream(a.device, cuStream, func(s *stream.Stream) (err error) {
		b, err = a.resource.Allocate(size, s)
		return err
	})
	a.keep(b)
	return b.Ptr, err
}

func (a *Allocator) keep(b mr.Block) {
	if b.Ptr != 0 {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.blocks[b.Ptr] = b
	}
}

// Free gives a block back, after the work so far on the CUstream. Freeing 0 succeeds.
func (a *Allocator) Free(p device.Ptr, cuStream uintptr) error {
	if a == nil || a.device == nil {
		return errUnmade
	} else if p == 0 {
		return nil
	}
	return foreign.OnStream(a.device, cuStream, func(s *stream.Stream) error {
		a.mu.Lock()
		b, ok := a.blocks[p]
		delete(a.blocks, p) // first, as another thread may be given p as soon as it is free
		a.mu.Unlock()
		if !ok {
			return fmt.Errorf("%w: %#x is not the start of a live block", mr.ErrInvalidFree, p)
		}
		err := a.resource.Free(b, s)
		if owner, ok := mr.As[mr.Owner](a.resource); err != nil && (!ok || owner.Verify(b) == nil) {
			a.keep(b)
		}
		return err
	})
}

// Callbacks returns C functions that call Allocate and Free. They need no cgo. A process
// can make about 2,000 callbacks in all, so this works for a few hundred allocators.
func (a *Allocator) Callbacks() (Callbacks, error) {
	if a == nil || a.device == nil {
		return Callbacks{}, errUnmade
	}
	return a.callbacks()
}

func (a *Allocator) newCallbacks() (c Callbacks, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%w: %v", device.ErrUnsupported, v)
		}
	}()
	malloc := func(size int, ordinal int32, s uintptr) uintptr {
		var p device.Ptr
		a.note(func() (err error) {
			if !a.device.Info().Host && int(ordinal) != foreign.Ordinal(a.device) {
				return fmt.Errorf("%w: memory of card %d was asked of %s", device.ErrWrongDevice, ordinal, a.device)
			}
			p, err = a.Allocate(size, s)
			return err
		})
		return uintptr(p)
	}
	free := func(p uintptr, _ int, _ int32, s uintptr) {
		a.note(func() error { return a.Free(device.Ptr(p), s) })
	}
	return Callbacks{
		Malloc:     purego.NewCallback(malloc),
		Free:       purego.NewCallback(free),
		CuPyMalloc: purego.NewCallback(func(_ uintptr, size int, ordinal int32) uintptr { return malloc(size, ordinal, 0) }),
		CuPyFree:   purego.NewCallback(func(_, p uintptr, ordinal int32) { free(p, 0, ordinal, 0) }),
	}, nil
}

// note runs the body of a callback, which has no way to return an error and must not panic.
func (a *Allocator) note(fn func() error) {
	if err := foreign.Try(fn); err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.failed == nil {
			a.failed = err
		}
	}
}

// Err returns the first error that a callback has met since the last call of Err.
func (a *Allocator) Err() error {
	if a == nil || a.device == nil {
		return errUnmade
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.failed
	a.failed = nil
	return err
}
