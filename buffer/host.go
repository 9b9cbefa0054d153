package buffer

// Buffers that the host can reach: pinned and managed memory.

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Host returns the elements of a pinned or managed buffer, or of any on the host
// device, with no copy. It waits for the buffer's last use on every stream, and not
// for later work there. The slice is the host's to read and write until more work
// that uses the buffer is queued, or the buffer moves or closes.
//
// A stream that was given the address, by Ptr or UseOn, is waited for in full.
// Managed memory on some cards needs every stream to be idle: see mr.NewManaged.
func (b *Buffer[T]) Host(ctx context.Context) ([]T, error) { return b.whole().Host(ctx) }

// Host is Buffer.Host for the view's elements. It waits for the uses of the whole buffer.
func (v View[T]) Host(ctx context.Context) (elements []T, err error) {
	if err := core.Cancelled(ctx); err != nil {
		return nil, err
	}
	a := v.array()
	err = a.onHost(ctx, v.operand(), func(at core.Range, after core.Mark) error {
		if err := after.Wait(ctx); err != nil {
			return err
		}
		if o := a.dev.Observer(); o != nil {
			o.HostAccess(at.Addr, at.Size, true)
		}
		if size := hostmem.SizeOf[T](); size > 0 {
			elements = hostmem.Slice[T](at.Addr, at.Size/size)
		} else {
			elements = make([]T, v.Len())
		}
		if err := a.dev.Err(); err != nil {
			return err
		}
		// Its address has gone out, unless it was closed meanwhile.
		a.mu.Lock()
		defer a.mu.Unlock()
		a.registered = false
		return a.usable()
	})
	if err != nil {
		return nil, err
	}
	return elements, nil
}

// Ready reports whether Host would return without waiting.
func (b *Buffer[T]) Ready() (bool, error) { return b.whole().Ready() }

// Ready is Buffer.Ready.
func (v View[T]) Ready() (ready bool, err error) {
	err = v.array().onHost(context.Background(), v.operand(), func(_ core.Range, after core.Mark) (err error) {
		ready, err = after.Passed()
		return err
	})
	return ready, err
}

// Download queues a copy into a new buffer from pinned, and does not wait for it.
// The new buffer's Host does, and its Ready polls. With a nil pinned it uses
// mr.NewPinned, whose calls are slow: a pool over that serves many downloads better.
func (b *Buffer[T]) Download(s *stream.Stream, pinned mr.Resource) (*Buffer[T], error) {
	return b.whole().Download(s, pinned)
}

// Download is Buffer.Download.
func (v View[T]) Download(s *stream.Stream, pinned mr.Resource) (*Buffer[T], error) {
	if pinned == nil {
		pinned = mr.NewPinned(s.Device())
	}
	if !errs.Missing(pinned) && pinned.Space().Kind == mr.Device {
		return nil, errs.Invalid("a download needs a resource of pinned or managed memory, and this one has device memory")
	}
	return v.Clone(s, pinned)
}

// onHost calls fn with an operand held, and a mark that is after its buffer's last use.
func (a *array) onHost(ctx context.Context, op core.Operand, fn func(at core.Range, after core.Mark) error) (err error) {
	if _, err := a.length(); err != nil {
		return err
	}
	if a.kind == mr.Device && a.dev.GPU() != nil {
		return fmt.Errorf("%w: the host cannot reach device memory; use CopyTo or Download", errs.ErrUnsupported)
	}
	if err := holdAll(ctx, []*array{a}, core.Waiting); err != nil {
		return err
	}
	defer func() { err = errs.Also(err, a.leave(core.Waiting)) }()
	if err := a.locate(&op); err != nil {
		return err
	}
	after, _, err := a.mem.lastUses()
	if err != nil {
		return err
	}
	return fn(op.Range, after)
}

// Prefetch queues a move of managed memory to the device of s, if to is mr.Device,
// or to the host, if it is mr.Host. For memory that is there anyway it does nothing,
// but that a spilled buffer is brought back.
func (b *Buffer[T]) Prefetch(to mr.Kind, s *stream.Stream) error { return b.whole().Prefetch(to, s) }

// Prefetch is Buffer.Prefetch.
func (v View[T]) Prefetch(to mr.Kind, s *stream.Stream) error {
	if to != mr.Device && to != mr.Host {
		return errs.Invalid("memory is prefetched to mr.Device or mr.Host, not to %v", to)
	}
	a, on := v.array(), (*core.Stream)(s)
	return v.with(context.Background(), s, core.Work, func(at core.Range) error {
		gpu := on.Device().GPU()
		switch {
		case gpu == nil || at.Size == 0 || a.kind == to || a.kind == mr.Pinned && to == mr.Host:
			return nil
		case a.kind != mr.Managed:
			return fmt.Errorf("%w: only managed memory moves, and this is %v memory", errs.ErrUnsupported, a.kind)
		}
		return on.Queue("a prefetch", core.NoCapture, func(h driver.Stream) error { return gpu.Prefetch(at.Addr, at.Size, to == mr.Host, h) })
	})
}

// Advice tells the driver how managed memory will be used. It changes speed, never results.
type Advice uint8

// Pieces of advice add up, but each of the two preferences replaces the other.
const (
	NoAdvice         = Advice(driver.NoAdvice)         // withdraws all earlier advice
	ReadMostly       = Advice(driver.ReadMostly)       // each reader may keep a copy
	PreferDevice     = Advice(driver.PreferDevice)     // it stays on the device where it can
	PreferHost       = Advice(driver.PreferHost)       // it stays on the host where it can
	AccessedByDevice = Advice(driver.AccessedByDevice) // the device keeps it mapped wherever it is
)

// Advise gives advice on a managed buffer, at once. It holds for whole pages, and
// outlasts the buffer in a pool, until NoAdvice. On the host device it does nothing.
func (b *Buffer[T]) Advise(advice Advice) error { return b.whole().Advise(advice) }

// Advise is Buffer.Advise.
func (v View[T]) Advise(advice Advice) (err error) {
	a, op := v.array(), v.operand()
	switch _, err := a.length(); {
	case err != nil:
		return err
	case advice > AccessedByDevice:
		return errs.Invalid("%d is no advice", advice)
	case a.dev.GPU() == nil:
		return nil
	case a.kind != mr.Managed:
		return fmt.Errorf("%w: only managed memory takes advice, and this is %v memory", errs.ErrUnsupported, a.kind)
	}
	if err := holdAll(context.Background(), []*array{a}, core.Work); err != nil {
		return err
	}
	defer func() { err = errs.Also(err, a.leave(core.Work)) }()
	if err := a.locate(&op); err != nil || op.Size == 0 {
		return err
	}
	return a.dev.GPU().Advise(op.Addr, op.Size, driver.Advice(advice))
}
