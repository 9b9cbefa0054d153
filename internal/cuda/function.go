package cuda

import (
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

// Variable implements driver.GPU.
func (b *Backend) Variable(m driver.Module, name string) (addr uint64, size int, err error) {
	if len(name) >= maxTextBytes {
		return 0, 0, errs.Invalid("a variable's name must be under %d bytes", maxTextBytes)
	}
	err = b.do(relaxed, func(f *frame) error {
		f.blob[copy(f.blob[:], name)] = 0
		r := b.raw(f, ModuleGetGlobal, f.result(0), f.result(1), uintptr(m), hostmem.Addr(&f.blob))
		if r == NotFound {
			return nil
		}
		addr, size = f.out[0], int(f.out[1])
		return b.check(f, ModuleGetGlobal, r)
	})
	return addr, size, err
}

// AllowShared implements driver.GPU. The limit costs nothing by itself: the card
// divides its memory by what each launch asks for.
func (b *Backend) AllowShared(fn driver.Function) (dynamicBytes int, err error) {
	err = b.do(relaxed, func(f *frame) error {
		static, err := b.get(f, FuncGetAttribute, FuncStaticShared, uintptr(fn))
		if err != nil {
			return err
		}
		dynamicBytes = b.info.SharedBytes - int(static)
		return b.call(f, FuncSetAttribute, uintptr(fn), FuncMaxDynamicShared, uintptr(dynamicBytes))
	})
	return dynamicBytes, err
}

// explainBlock adds the cause to a launch's refusal, if the block is too large for the kernel.
func (b *Backend) explainBlock(f *frame, fn driver.Function, g driver.Grid, refusal error) error {
	threads := int(g.Threads[0] * g.Threads[1] * g.Threads[2])
	most, err := b.get(f, FuncGetAttribute, FuncMaxThreads, uintptr(fn))
	if err != nil || threads <= int(most) {
		return refusal
	}
	return fmt.Errorf("a block has %d threads, and the kernel's launch bounds or registers allow %d: %w", threads, most, refusal)
}

// Occupancy implements driver.GPU.
func (b *Backend) Occupancy(fn driver.Function, sharedBytes int) (threads, blocks int, err error) {
	err = b.do(relaxed, func(f *frame) error {
		err := b.call(f, OccupancyMaxPotentialBlockSize, f.result(0), f.result(1), uintptr(fn), 0, uintptr(sharedBytes), 0)
		blocks, threads = int(f.out[0]), int(f.out[1])
		return err
	})
	return threads, blocks, err
}
