//go:build linux && cgo

package main

// The default stacks, and the functions that PyTorch and CuPy take as their allocators.

// void flush_at_exit(void);
import "C"

import (
	"fmt"
	"os"
	"sync"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/logging"
)

var (
	defaults  sync.Map   // a *memory for each ordinal that has been used
	building  sync.Mutex // held to add to defaults, and for the next
	onHost    *memory    // that of every ordinal, where there is no card
	atExit    sync.Once
	complaint sync.Once
	// openCard is where tests put the simulator.
	openCard = foreign.OpenCard
)

func defaultMemory(ordinal int32) (*memory, error) {
	if m, found := defaults.Load(ordinal); found {
		return m.(*memory), nil
	}
	building.Lock()
	defer building.Unlock()
	if m, found := defaults.Load(ordinal); found {
		return m.(*memory), nil
	}
	if ordinal < 0 {
		return nil, invalidf("there is no device %d", ordinal)
	}
	m := onHost
	if m == nil {
		d, err := openCard(int(ordinal))
		if err == nil {
			m, err = newMemory(d, "", true)
		}
		if err != nil {
			// The libraries that call weir_malloc take NULL for a full card, and would hide the cause.
			complaint.Do(func() { fmt.Fprintln(os.Stderr, "weir: building the default stack:", err) })
			return nil, err
		}
		if d.Info().Host {
			onHost = m
		}
	}
	atExit.Do(func() { C.flush_at_exit() })
	defaults.Store(ordinal, m)
	return m, nil
}

// flushDefaultStacks writes out the logs of the stacks that are never closed.
//
//export flushDefaultStacks
func flushDefaultStacks() {
	for _, m := range defaults.Range {
		if log, found := mr.As[*logging.Logger](m.(*memory).stack); found {
			call(log.Flush)
		}
	}
}

// chosen returns the stack of a handle, or for NULL the default one.
func chosen(h handle, ordinal int32) (*memory, error) {
	if h == 0 {
		return defaultMemory(ordinal)
	}
	m, found := foreign.Lookup[*memory](h)
	switch {
	case !found:
		return nil, unknown(h)
	case !m.device.Info().Host && foreign.Ordinal(m.device) != int(ordinal):
		return nil, fmt.Errorf("%w: the stack is on %s, not on card %d", device.ErrWrongDevice, m.device, ordinal)
	}
	return m, nil
}

func malloc(h handle, size int, ordinal int32, s rawStream) address {
	var p device.Ptr
	call(func() error {
		m, err := chosen(h, ordinal)
		if err == nil {
			p, err = m.allocator.Allocate(size, s)
		}
		return err
	})
	return address(p)
}

func free(h handle, block address, ordinal int32, s rawStream) {
	call(func() error {
		m, err := chosen(h, ordinal)
		if err != nil {
			return err
		}
		return m.allocator.Free(device.Ptr(block), s)
	})
}

//export weir_default_stack
func weir_default_stack(out address, ordinal int32) status {
	return call(func() error {
		h := result(out)
		m, err := defaultMemory(ordinal)
		if err == nil {
			*h = m.handle
		}
		return err
	})
}

//export weir_malloc
func weir_malloc(size int, ordinal int32, s rawStream) address { return malloc(0, size, ordinal, s) }

//export weir_free
func weir_free(block address, _ int, ordinal int32, s rawStream) { free(0, block, ordinal, s) }

//export weir_cupy_malloc
func weir_cupy_malloc(h handle, size int, ordinal int32) address { return malloc(h, size, ordinal, 0) }

//export weir_cupy_free
func weir_cupy_free(h handle, block address, ordinal int32) { free(h, block, ordinal, 0) }
