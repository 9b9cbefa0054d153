package cuda

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// LoadModule implements driver.GPU. A refusal carries the compiler's log.
func (b *Backend) LoadModule(image string) (driver.Module, error) {
	text, err := hostmem.Map(len(image) + 1)
	if err != nil {
		return 0, fmt.Errorf("mapping a module's image: %w", err)
	}
	defer hostmem.Unmap(text, len(image)+1) //nolint:errcheck // cannot fail on a whole mapping
	copy(hostmem.Slice[byte](text, len(image)), image)

	var module uint64
	err = b.do(relaxed, func(f *frame) (err error) {
		clear(f.blob[:])
		log := hostmem.Addr(&f.blob)
		f.out[1] = JITErrorLog | JITErrorLogSize<<32 // two 32-bit options
		f.pointers[0], f.pointers[1] = log, uintptr(len(f.blob)-1)
		module, err = b.get(f, ModuleLoadDataEx, uintptr(text), 2, hostmem.Addr(&f.out[1]), hostmem.Addr(&f.pointers))
		if err != nil && f.blob[0] != 0 {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(hostmem.String(uint64(log))))
		}
		return err
	})
	return driver.Module(module), err
}

// UnloadModule implements driver.GPU.
func (b *Backend) UnloadModule(m driver.Module) error {
	return b.run(relaxed|releasing, ModuleUnload, uintptr(m))
}

// Function implements driver.GPU.
func (b *Backend) Function(m driver.Module, name string) (driver.Function, error) {
	if len(name) >= maxTextBytes {
		return 0, errs.Invalid("a kernel's name must be under %d bytes", maxTextBytes)
	}
	var fn uint64
	err := b.do(relaxed, func(f *frame) (err error) {
		f.blob[copy(f.blob[:], name)] = 0
		fn, err = b.get(f, ModuleGetFunction, uintptr(m), hostmem.Addr(&f.blob))
		return err
	})
	if e, ok := b.table.(Explainer); ok && err != nil {
		if reason := e.Refusal(uintptr(m), name); reason != nil {
			err = fmt.Errorf("%w: %w", reason, err)
		}
	}
	return driver.Function(fn), err
}

// Explainer is a Table that may load a module and yet refuse some of its kernels, as the simulator does.
type Explainer interface {
	// Refusal returns the reason for refusing a kernel, or nil.
	Refusal(module uintptr, kernel string) error
}

// arguments copies a kernel's arguments, and returns the address of a list of their addresses.
func (f *frame) arguments(params []byte, offsets []int) (uintptr, error) {
	if len(params) > maxParamBytes {
		return 0, errs.Invalid("the arguments take %d bytes, over the limit of %d", len(params), maxParamBytes)
	}
	copy(f.params[:], params)
	for i, offset := range offsets {
		f.pointers[i] = hostmem.Addr(&f.params[offset])
	}
	return hostmem.Addr(&f.pointers), nil
}

// Launch implements driver.GPU.
func (b *Backend) Launch(fn driver.Function, g driver.Grid, s driver.Stream, params []byte, offsets []int) error {
	return b.do(plain, func(f *frame) error {
		list, err := f.arguments(params, offsets)
		if err != nil {
			return err
		}
		err = b.call(f, LaunchKernel, uintptr(fn),
			uintptr(g.Blocks[0]), uintptr(g.Blocks[1]), uintptr(g.Blocks[2]),
			uintptr(g.Threads[0]), uintptr(g.Threads[1]), uintptr(g.Threads[2]),
			uintptr(g.SharedBytes), uintptr(s), list, 0)
		if errors.Is(err, errs.ErrInvalid) {
			return b.explainBlock(f, fn, g, err)
		}
		return err
	})
}
