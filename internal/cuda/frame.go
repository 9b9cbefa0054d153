package cuda

import (
	"fmt"
	"runtime"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
)

const (
	// maxParamBytes is the most that a kernel's arguments may take. Before CUDA 12.1 the driver allows 4096.
	maxParamBytes = 32764
	// maxTextBytes bounds a name or a log.
	maxTextBytes = 4096
)

// A frame is the scratch for one operation's arguments and results. It is
// mapped outside Go's heap, so the driver may keep pointers to it during a call.
type frame struct {
	args     [11]uintptr
	out      [4]uint64
	mode     uint64 // the thread's capture mode, while it is relaxed
	scrap    uint64 // results that must not overwrite out
	pool     PoolProps
	prop     AllocationProp
	access   [maxPeers + 1]AccessDesc
	ipc      driver.IPCHandle
	copy2D   Memcpy2D
	copy3D   Memcpy3D
	kernel   KernelNode
	blob     [maxTextBytes]byte
	params   [maxParamBytes]byte
	pointers [maxParamBytes]uintptr
}

// result clears out[i], and returns its address for the driver to fill.
func (f *frame) result(i int) uintptr {
	f.out[i] = 0
	return hostmem.Addr(&f.out[i])
}

// manner says what an operation needs around its calls.
type manner uint8

const (
	plain manner = 0
	// relaxed calls would spoil a graph capture, anyone's, in the thread's usual mode.
	relaxed manner = 1 << iota
	// releasing calls give something back, and count as done on a lost device.
	releasing
)

// call makes one driver call.
func (b *Backend) call(f *frame, fn Func, args ...uintptr) error {
	return b.check(f, fn, b.raw(f, fn, args...))
}

func (b *Backend) raw(f *frame, fn Func, args ...uintptr) Result {
	b.calls.Add(1)
	return b.table.Call(fn, f.args[:copy(f.args[:], args)])
}

func (b *Backend) check(f *frame, fn Func, r Result) error {
	if r == Success {
		return nil
	}
	err := &callError{fn, r, "unknown error"}
	if b.raw(f, GetErrorName, uintptr(r), hostmem.Addr(&f.scrap)) == Success {
		err.name = hostmem.String(f.scrap)
	}
	if !r.Sticky() {
		return err
	}
	b.lost.CompareAndSwap(nil, &errs.LostError{Cause: err})
	return b.lost.Load()
}

// do runs op with the device's context current, and leaves the thread as it was.
func (b *Backend) do(m manner, op func(*frame) error) error {
	if lost := b.lost.Load(); lost != nil && m&releasing == 0 {
		return lost
	}
	err := b.enter(m, op)
	if err != nil && m&releasing != 0 {
		return errs.UnlessLost(err)
	}
	return err
}

func (b *Backend) enter(m manner, op func(*frame) error) error {
	f, err := b.takeFrame()
	if err != nil {
		return err
	}
	defer b.putFrame(f)
	if b.held() {
		return op(f)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := b.call(f, CtxPushCurrent, b.context); err != nil {
		return err
	}
	defer b.undo(f, CtxPopCurrent, hostmem.Addr(&f.scrap))
	if m&relaxed != 0 {
		f.mode = CaptureModeRelaxed
		if err := b.call(f, ThreadExchangeStreamCaptureMode, hostmem.Addr(&f.mode)); err != nil {
			return err
		}
		defer b.undo(f, ThreadExchangeStreamCaptureMode, hostmem.Addr(&f.mode))
	}
	return op(f)
}

// undo makes a call that cleans up after an operation whose outcome is already
// settled. If it fails it is tried once more, and the next operation reports
// the failure: to fail this one would make its caller drop what it produced.
func (b *Backend) undo(f *frame, fn Func, args ...uintptr) {
	if err := errs.UnlessLost(b.call(f, fn, args...)); err != nil {
		b.raw(f, fn, args...)
		b.mu.Lock()
		b.unreported = fmt.Errorf("cleaning up after an earlier call: %w", err)
		b.mu.Unlock()
	}
}

func (b *Backend) takeFrame() (f *frame, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, fmt.Errorf("%s is %w", b.info.Name, errs.ErrClosed)
	}
	err, b.unreported = b.unreported, nil
	if err != nil {
		return nil, err
	}
	if len(b.frames) == 0 {
		addr, err := hostmem.Map(hostmem.SizeOf[frame]())
		if err != nil {
			return nil, fmt.Errorf("mapping a call frame: %w", err)
		}
		b.frames = append(b.frames, hostmem.At[frame](addr))
	}
	last := len(b.frames) - 1
	f, b.frames = b.frames[last], b.frames[:last]
	b.busy++
	return f, nil
}

func (b *Backend) putFrame(f *frame) {
	b.mu.Lock()
	b.frames = append(b.frames, f)
	b.busy--
	b.mu.Unlock()
}

// run is an operation of one call that has no result.
func (b *Backend) run(m manner, fn Func, args ...uintptr) error {
	return b.do(m, func(f *frame) error { return b.call(f, fn, args...) })
}

// get makes a call whose first parameter receives its result.
func (b *Backend) get(f *frame, fn Func, args ...uintptr) (uint64, error) {
	all := [len(f.args)]uintptr{f.result(0)}
	err := b.call(f, fn, all[:1+copy(all[1:], args)]...)
	return f.out[0], err
}

// produce is an operation of one get.
func produce[T ~uintptr | ~uint64](b *Backend, m manner, fn Func, args ...uintptr) (T, error) {
	var v uint64
	err := b.do(m, func(f *frame) (err error) {
		v, err = b.get(f, fn, args...)
		return err
	})
	return T(v), err
}
