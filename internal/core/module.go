package core

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// Module is loaded PTX.
type Module struct {
	dev     *Device
	handle  driver.Module
	entries map[string][]Param

	life   sync.RWMutex // a launch holds it for reading
	closed bool

	mu   sync.Mutex // guards uses while life is shared
	uses Uses
}

// Kernel is an entry point of a module.
type Kernel struct {
	module  *Module
	handle  driver.Function
	name    string
	what    string
	params  []Param
	offsets []int
	size    int
}

// LoadPTX compiles and loads a module.
func (d *Device) LoadPTX(src string) (*Module, error) {
	if err := d.NeedGPU("PTX compiler: kernels run on cuda:N, or on a device from package sim"); err != nil {
		return nil, err
	}
	if i := strings.IndexByte(src, 0); i >= 0 {
		return nil, errs.Invalid("PTX is text, and this has a zero byte at offset %d", i)
	}
	if !strings.Contains(src, ".version") {
		return nil, errs.Invalid(`this has no .version directive: give the text that "nvcc -ptx" writes, not a file's name or CUDA source`)
	}
	const what = "modules being loaded"
	if err := d.Retain(what); err != nil {
		return nil, err
	}
	defer d.Release(what)
	handle, err := d.gpu.LoadModule(src)
	if err != nil {
		return nil, fmt.Errorf("loading PTX: %w", err)
	}
	m := &Module{dev: d, handle: handle, entries: parseEntries(src)}
	d.mu.Lock()
	d.modules[m] = struct{}{}
	d.mu.Unlock()
	return m, nil
}

// Valid reports whether m came from LoadPTX.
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

// Close waits for the streams that launched the module's kernels, and unloads it.
func (m *Module) Close() error {
	m.life.Lock()
	defer m.life.Unlock()
	if m.closed {
		return nil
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

// Valid reports whether k came from a module.
func (k *Kernel) Valid() bool { return k != nil && k.module != nil }

// Name returns the kernel's name in the PTX.
func (k *Kernel) Name() string { return k.name }

// Params describes the kernel's parameters.
func (k *Kernel) Params() []Param { return k.params }

// CheckCount fails unless the kernel takes n arguments.
func (k *Kernel) CheckCount(n int) error {
	if n != len(k.params) {
		return errs.Invalid("kernel %s takes %d arguments, not %d", k.name, len(k.params), n)
	}
	return nil
}

// pack lays out the arguments that put gives, in room if that is large enough.
func (k *Kernel) pack(room []byte, put func(i int, dst []byte)) []byte {
	packed := append(room[:0], make([]byte, k.size)...)
	for i, p := range k.params {
		put(i, packed[p.Offset:p.Offset+p.Size])
	}
	return packed
}

// Launch queues a kernel whose arguments are the low bytes of one word each.
// It allocates nothing.
func (s *Stream) Launch(k *Kernel, g driver.Grid, args []uint64) error {
	if err := k.CheckCount(len(args)); err != nil {
		return err
	}
	return s.LaunchPacked(k, g, func(i int, dst []byte) {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], args[i])
		copy(dst, word[:])
	})
}

// LaunchPacked queues a kernel. It calls put, under the stream's lock, for the bytes of each argument.
func (s *Stream) LaunchPacked(k *Kernel, g driver.Grid, put func(i int, dst []byte)) error {
	m := k.module
	if err := s.On(m.dev); err != nil {
		return err
	}
	m.life.RLock()
	defer m.life.RUnlock()
	if m.closed {
		return errModuleClosed
	}
	m.mu.Lock()
	m.uses.Add(s)
	m.mu.Unlock()
	err := s.Queue(k.what, MayCapture, func(h driver.Stream) error {
		s.params = k.pack(s.params, put)
		return m.dev.gpu.Launch(k.handle, g, h, s.params, k.offsets)
	})
	if err != nil {
		return fmt.Errorf("launching %s: %w", k.name, err)
	}
	return nil
}
