//go:build linux && cgo

package gorgonia

import (
	"fmt"
	"strings"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Use calls fn with s as a cu.Stream, and with the address of each of memory.
// The thread is locked and the card's context is current, so fn can call cu's
// functions directly. It must queue its work on that stream, and keep neither
// the stream nor the addresses.
//
// The memory may be closed, resized or freed once Use has returned, and no sooner. It
// is not reused before that work has finished. If any is closed already, fn is not called.
func Use(s *stream.Stream, fn func(cu.Stream, []cu.DevicePtr) error, memory ...stream.Memory) error {
	if s.Device() == nil || fn == nil {
		return invalid("Use needs a stream and a function")
	}
	if err := needCard(s.Device()); err != nil {
		return err
	}
	addresses := make([]cu.DevicePtr, len(memory))
	for i, m := range memory {
		if m == nil {
			return invalid("memory %d is nil", i)
		}
		if err := m.UseOn(s); err != nil {
			return fmt.Errorf("gorgonia: memory %d: %w", i, err)
		}
		addresses[i] = cu.DevicePtr(m.Ptr())
	}
	return s.Use(func(handle uintptr) error { return fn(streamOf(handle), addresses) })
}

// Borrow wraps a stream of d's primary context, such as one that a Context
// made. One of another context is device.ErrWrongDevice, and cu.NoStream is
// stream.Default. Close the wrapper before destroying the stream.
func Borrow(d *device.Device, s cu.Stream) (*stream.Stream, error) {
	if err := needCard(d); err != nil {
		return nil, err
	}
	if s == cu.NoStream {
		return stream.Default(d), nil
	}
	return stream.Borrow(d, handleOf(s))
}

// Block makes an argument for Use, or for Stream.Launch, of a block from r. Its
// UseOn is mr.UseOn, so it fails once the block is freed. Unlike a buffer, it
// does not order a second stream after the allocation: call Wait for that.
func Block(r mr.Resource, b mr.Block) stream.Memory { return block{r, b} }

type block struct {
	resource mr.Resource
	block    mr.Block
}

func (b block) Ptr() device.Ptr { return b.block.Ptr }

func (b block) UseOn(s *stream.Stream) error { return mr.UseOn(b.resource, b.block, s) }

// A cu.Stream is a struct of one CUstream, and has no constructor from a handle.
// The collector never follows it, since it points to an incomplete C type. This
// line stops compiling if the struct changes size.
var _ [unsafe.Sizeof(cu.Stream{})]byte = [unsafe.Sizeof(uintptr(0))]byte{}

func streamOf(handle uintptr) cu.Stream { return *(*cu.Stream)(unsafe.Pointer(&handle)) }

func handleOf(s cu.Stream) uintptr { return *(*uintptr)(unsafe.Pointer(&s)) }

// needCard keeps the handles of host and of the simulator from NVIDIA's driver.
func needCard(d *device.Device) error {
	if err := d.Err(); err != nil {
		return err
	}
	if !strings.HasPrefix(d.Info().Name, "cuda:") {
		return fmt.Errorf("gorgonia: %w: cu works only on a CUDA card, not on %v", device.ErrUnsupported, d)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("gorgonia: %w: %s", device.ErrInvalid, fmt.Sprintf(format, args...))
}
