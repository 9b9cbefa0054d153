//go:build linux && cgo

package main

import "C"

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/weir/weir/capi"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
)

// memory is a weir_stack.
type memory struct {
	handle    handle
	device    *device.Device
	stack     *stack.Stack
	allocator *capi.Allocator
	permanent bool // it is a default stack

	mu      sync.Mutex
	buffers int
}

// newMemory takes over d.
func newMemory(d *device.Device, spec string, permanent bool) (m *memory, err error) {
	m = &memory{device: d, permanent: permanent}
	if m.stack, err = stack.Build(d, spec); err == nil {
		m.allocator, err = capi.NewAllocator(m.stack)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	m.handle = foreign.NewHandle(m)
	return m, nil
}

func (m *memory) countBuffers(change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.buffers += change
}

// optionalString takes NULL for the empty string.
func optionalString(name string, p address) string {
	if p == 0 {
		return ""
	}
	return foreign.String(name, p)
}

//export weir_stack_create
func weir_stack_create(out, name, specText address) status {
	return call(func() error {
		h, spec := result(out), optionalString("spec", specText)
		d, err := device.Open(optionalString("device", name))
		if err != nil {
			return err
		}
		m, err := newMemory(d, spec, false)
		if err == nil {
			*h = m.handle
		}
		return err
	})
}

//export weir_stack_destroy
func weir_stack_destroy(h handle) status {
	return with(h, func(m *memory) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		switch {
		case m.permanent:
			return invalidf("a default stack cannot be destroyed")
		case m.buffers > 0:
			return fmt.Errorf("the stack is %w by %d buffers, or by their tensors", device.ErrInUse, m.buffers)
		}
		err := m.stack.Close()
		if errors.Is(err, device.ErrInUse) {
			return err
		}
		foreign.Take[*memory](h)
		return errors.Join(err, m.device.Close())
	})
}

//export weir_stack_allocate
func weir_stack_allocate(h handle, out address, size int, s rawStream) status {
	return with(h, func(m *memory) error {
		block := result(out)
		p, err := m.allocator.Allocate(size, s)
		*block = address(p)
		return err
	})
}

//export weir_stack_free
func weir_stack_free(h handle, block address, s rawStream) status {
	return with(h, func(m *memory) error { return m.allocator.Free(device.Ptr(block), s) })
}

//export weir_stack_stats
func weir_stack_stats(h handle, out address) status {
	return with(h, func(m *memory) error {
		r, _ := mr.As[mr.Reporter](m.stack) // every base is one
		s := r.Stats()
		*foreign.Result[[5]int]("stats", out) = [5]int{s.LiveBlocks, s.LiveBytes, s.ReservedBytes, s.PeakReservedBytes, s.LargestFree}
		return nil
	})
}

//export weir_stack_trim
func weir_stack_trim(h handle, keep uint, out address) status {
	return with(h, func(m *memory) error {
		released := new(uintptr)
		if out != 0 {
			released = result(out)
		}
		n, err := m.stack.Trim(int(min(keep, math.MaxInt)))
		*released = uintptr(n)
		return err
	})
}
