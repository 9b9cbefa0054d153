package cuda

import (
	"math"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

// MaxPitch is CU_DEVICE_ATTRIBUTE_MAX_PITCH on every card. Rows that lie
// further apart are few, and take a call each.
const MaxPitch = math.MaxInt32

// Copy implements driver.Backend. Addresses are unified, so they give the direction.
func (b *Backend) Copy(dst, src uint64, size int, s driver.Stream) error {
	return b.Copy2D(oneRow(dst, src, size), s)
}

func oneRow(dst, src uint64, size int) driver.Copy2D {
	return driver.Copy2D{Dst: dst, Src: src, DstPitch: size, SrcPitch: size, Width: size, Height: 1}
}

// Copy2D implements driver.Backend.
func (b *Backend) Copy2D(c driver.Copy2D, s driver.Stream) error {
	if c.Height > 1 && max(c.DstPitch, c.SrcPitch) > MaxPitch {
		for row := range c.Height {
			if err := b.Copy(c.Dst+uint64(row*c.DstPitch), c.Src+uint64(row*c.SrcPitch), c.Width, s); err != nil {
				return err
			}
		}
		return nil
	}
	if c.Pinned || b.pinned.holdsBoth(c.Dst, c.Src) {
		capturing, err := b.Capturing(s)
		if err != nil {
			return err
		}
		if !capturing {
			return b.copyOnHost(c, s)
		}
	}
	if c.Height == 1 {
		return b.run(plain, MemcpyAsync, uintptr(c.Dst), uintptr(c.Src), uintptr(c.Width), uintptr(s))
	}
	return b.do(plain, func(f *frame) error {
		f.copy2D = Memcpy2D{
			SrcType: MemoryUnified, Src: c.Src, SrcPitch: uint64(c.SrcPitch),
			DstType: MemoryUnified, Dst: c.Dst, DstPitch: uint64(c.DstPitch),
			Width: uint64(c.Width), Height: uint64(c.Height),
		}
		return b.call(f, Memcpy2DAsync, hostmem.Addr(&f.copy2D), uintptr(s))
	})
}

// copyOnHost queues a copy between pinned ranges as a graph of one node. The
// driver's own copy from host to host waits for the stream, even when it is
// called Async, and a graph's launch never does.
func (b *Backend) copyOnHost(c driver.Copy2D, s driver.Stream) error {
	return b.do(relaxed, func(f *frame) error {
		exec, err := b.build(f, func(graph uintptr) error {
			_, err := b.addCopy(f, graph, 0, c)
			return err
		})
		if err != nil {
			return err
		}
		defer b.undo(f, GraphExecDestroy, uintptr(exec)) // a graph in flight still runs
		return b.call(f, GraphLaunch, uintptr(exec), uintptr(s))
	})
}

// narrow clears all but the low width bytes: C code may take for granted that a
// narrow argument's upper bits are clear.
func narrow(value uint32, width int) uintptr { return uintptr(value) & (1<<(8*width) - 1) }

// Set implements driver.GPU.
func (b *Backend) Set(dst uint64, value uint32, width, count int, s driver.Stream) error {
	fn := [...]Func{1: MemsetD8Async, 2: MemsetD16Async, 4: MemsetD32Async}[width]
	return b.run(plain, fn, uintptr(dst), narrow(value, width), uintptr(count), uintptr(s))
}

// Set2D implements driver.GPU.
func (b *Backend) Set2D(dst uint64, pitch int, value uint32, width, count, height int, s driver.Stream) error {
	if pitch > MaxPitch {
		for row := range height {
			if err := b.Set(dst+uint64(row*pitch), value, width, count, s); err != nil {
				return err
			}
		}
		return nil
	}
	fn := [...]Func{1: MemsetD2D8Async, 2: MemsetD2D16Async, 4: MemsetD2D32Async}[width]
	return b.run(plain, fn, uintptr(dst), uintptr(pitch), narrow(value, width), uintptr(count), uintptr(height), uintptr(s))
}
