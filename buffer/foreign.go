package buffer

// Memory that comes from another owner, or goes to one.

import (
	"fmt"
	"reflect"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Wrap makes a buffer of n elements that another library has allocated at p, on
// the device of s. p needs only T's own alignment. Work on s may use the memory at
// once, and other streams are ordered after the work so far on s.
//
// release, which may be nil, is called once the buffer is closed and all the work
// that uses it has finished: by Close if that is so already, and otherwise later, on
// a goroutine. Closing the device waits for it. If Wrap fails, it is never called.
func Wrap[T any](p device.Ptr, n int, s *stream.Stream, release func()) (_ *Buffer[T], err error) {
	if err := checkElements[T](n, s); err != nil {
		return nil, err
	}
	size, elem := n*hostmem.SizeOf[T](), reflect.TypeFor[T]()
	if p%device.Ptr(elem.Align()) != 0 {
		return nil, errs.Invalid("%v is aligned to %d bytes, and %#x is not", elem, elem.Align(), p)
	}
	d := (*core.Device)(s.Device())
	if err := (*core.Stream)(s).Ready(d); err != nil {
		return nil, err
	}
	kind, forget := driver.Device, func() {}
	if size > 0 { // an empty array may have any address, or none
		if kind, forget, err = d.Adopt(uint64(p), size); err != nil {
			return nil, err
		}
	}
	mem := &memory{kind: mr.Kind(kind), block: mr.Block{Ptr: p, Size: size}, capacity: n}
	if err = mem.init(s); err == nil {
		err = d.Retain(wrappedHold)
	}
	if err != nil {
		forget()
		return nil, err
	}
	mem.release = func(after *core.Stream) error {
		return after.Finally(mem.waits, func() {
			defer d.Release(wrappedHold)
			forget()
			if release != nil {
				release()
			}
		})
	}
	return newBuffer[T](&array{mem: mem, n: n}, callers.Capture()), nil
}

const wrappedHold = "buffers from Wrap or Import"

// WaitAtClose implements core.Container.
func (a *array) WaitAtClose() { a.mem.waits = true }

// Detach closes the buffer without freeing its block, which becomes the caller's,
// to free on the resource that it came from. The later work of s is ordered after
// every use so far, so the block is as if it had just been allocated on s.
//
// A buffer that an open graph uses cannot be detached, nor can one from Wrap.
func (b *Buffer[T]) Detach(s *stream.Stream) (block mr.Block, err error) {
	a, on := b.whole().array(), (*core.Stream)(s)
	if _, err := a.length(); err != nil {
		return block, err
	}
	if a.resource == nil {
		return block, fmt.Errorf("%w: the buffer wraps foreign memory, which is no block of a resource", errs.ErrUnsupported)
	}
	if err := on.Ready(a.dev); err != nil {
		return block, err
	}
	err = a.exclusively(func() error {
		if err := a.mem.uses.HandTo(on, (*core.Stream)(a.mem.home)); err != nil {
			return err
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		block = a.mem.block
		a.forget()
		return nil
	})
	return block, err
}
