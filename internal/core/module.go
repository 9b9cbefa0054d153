package core

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Module is loaded code.
type Module struct {
	dev     *Device
	handle  driver.Module
	entries map[string][]Param

	life   sync.RWMutex // a launch holds it for reading
	closed bool

	mu   sync.Mutex // guards the rest while life is shared
	uses Uses
	lent int // variables
}

// Valid reports whether m came from a device.
func (m *Module) Valid() bool { return m != nil && m.dev != nil }

var errModuleClosed = fmt.Errorf("the module is %w", errs.ErrClosed)

// Kernel finds an entry point.
func (m *Module) Kernel(name string) (*Kernel, error) {
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return nil, errModuleClosed
	}
	params, ok := m.entries[name]
	if !ok {
		return nil, noSuchKernel(name, m.entries)
	}
	handle, err := m.dev.gpu.Function(m.handle, name)
	if err != nil {
		return nil, err
	}
	k := &Kernel{module: m, handle: handle, name: name, what: "kernel " + name, params: params}
	for _, p := range params {
		k.offsets = append(k.offsets, p.Offset)
		k.size = p.Offset + p.Size
	}
	return k, nil
}

// Variable lends a __device__ or __constant__ variable for use on s. The module stays
// loaded until giveBack is called, with a stream that is ordered after every use.
func (m *Module) Variable(name string, s *Stream) (at Range, giveBack func(after *Stream) error, err error) {
	if err := s.Ready(m.dev); err != nil {
		return at, nil, err
	}
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return at, nil, errModuleClosed
	}
	if !strings.Contains(name, "\x00") {
		at.Addr, at.Size, err = m.dev.gpu.Variable(m.handle, name)
	}
	if err == nil && at.Size == 0 {
		err = errs.Invalid("the module has no __device__ or __constant__ variable %.60q (one in a namespace has a mangled name, and an unused one may be dropped)", name)
	}
	const what = "buffers from Variable"
	if err == nil {
		err = m.dev.Retain(what)
	}
	if err != nil {
		return at, nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lent++
	return at, func(after *Stream) error {
		m.life.RLock()
		defer m.life.RUnlock()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.uses.Add(after)
		m.lent--
		m.dev.Release(what)
		return nil
	}, nil
}

// Close waits for the streams that launched the module's kernels, and unloads it.
func (m *Module) Close() error {
	m.life.Lock()
	defer m.life.Unlock()
	if m.closed {
		return nil
	}
	if m.lent > 0 {
		return fmt.Errorf("the module is %w by a buffer from buffer.Variable", errs.ErrInUse)
	}
	marks, open, err := m.uses.marks(m.dev.After(nil))
	if err != nil {
		return err
	}
	if open != nil {
		return fmt.Errorf("the module is %w by a graph", errs.ErrInUse)
	}
	for _, mark := range marks {
		if err := errs.UnlessLost(mark.Wait(context.Background())); err != nil {
			return err
		}
	}
	if err := m.dev.gpu.UnloadModule(m.handle); err != nil {
		return err
	}
	m.closed, m.uses = true, Uses{}
	m.dev.mu.Lock()
	delete(m.dev.modules, m)
	m.dev.mu.Unlock()
	return nil
}
