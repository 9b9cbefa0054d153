// Package ipc shares device memory between processes, through CUDA's IPC.
//
// One process exports a buffer and sends the Handle, which is short text, by any
// means. Others import it as a buffer of their own, with no copy. Each export has
// an Event by which the processes order their work.
//
// The memory outlasts every import: an export cannot close while one is open, and
// its handle is refused from then on. The processes must be of one user, and share
// /dev/shm. The importer is trusted, as CUDA maps the driver's whole allocation
// into it, which in a pool holds other blocks too.
package ipc

import (
	"context"
	"fmt"
	"sync"

	"github.com/gofrs/flock"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/stream"
)

const exportsHold = "exports"

// Exported is memory that other processes can import. It is safe from any goroutine.
type Exported struct {
	event  Event
	handle Handle

	mu      sync.Mutex   // held for the length of Close
	owner   *flock.Flock // nil unless the handle is published
	release func() error // ends the hold on the buffer; nil once closed
}

// Export offers a buffer, a view or a scalar to other processes, whose imports are
// ordered after the work so far on s. Until Close, the buffer can be used as ever,
// but it cannot move or be spilled, and if it is closed its memory is kept.
//
// CUDA can export only memory from a stack whose base is mr.NewDevice. For any
// other, and on host, the error is device.ErrUnsupported.
func Export(b stream.Memory, s *stream.Stream) (*Exported, error) {
	on := (*core.Stream)(s)
	if err := checkStream(on); err != nil {
		return nil, err
	}
	op, own := core.OperandOf(b)
	if !own {
		return nil, errs.Invalid("no buffer, view or scalar was given")
	}
	d, ops := on.Device(), []core.Operand{op}
	release, err := core.Hold(context.Background(), on, ops, core.Lend)
	if err != nil {
		return nil, err
	}
	if err := d.Retain(exportsHold); err != nil {
		return nil, errs.Also(err, release())
	}
	x := &Exported{event: Event{dev: d}, release: release}
	o, err := x.offer(ops[0].Range, s)
	if err == nil {
		x.handle, x.owner, err = publish(o)
	}
	if err != nil {
		return nil, errs.Also(fmt.Errorf("exporting memory: %w", err), x.Close())
	}
	return x, nil
}

// checkStream fails unless s is an open stream of a GPU, and out of capture.
func checkStream(s *core.Stream) error {
	if !s.Valid() {
		return core.ErrNoStream
	}
	if err := s.Device().NeedGPU("memory to share with other processes"); err != nil {
		return err
	}
	if s.Capturing() != nil {
		return fmt.Errorf("%w: memory cannot be exported or imported on %s until Capture returns", errs.ErrCapturing, s)
	}
	return s.Ready(s.Device())
}

// offer makes and records the event, and describes it and the range.
func (x *Exported) offer(at core.Range, s *stream.Stream) (o offer, err error) {
	d := x.event.dev
	if at.Size == 0 {
		return o, errs.Invalid("the buffer is empty")
	}
	allocation, err := d.GPU().Locate(at.Addr)
	switch {
	case err != nil:
		return o, err
	case !allocation.Exportable:
		return o, fmt.Errorf(`%w: CUDA shares only plain device memory; allocate it from a stack such as "pool > device"`, errs.ErrUnsupported)
	case !allocation.Local:
		return o, fmt.Errorf("%w: the memory is of card %d, and %s is on %s", errs.ErrWrongDevice, allocation.Ordinal, s, d)
	}
	info, _ := d.Info()
	o = offer{Process: processOf(d), Card: info.UUID, Offset: int(at.Addr - allocation.Start), Size: at.Size}
	if o.Memory, err = d.GPU().ExportMemory(allocation.Start); err != nil {
		return o, err
	}
	if x.event.handle, o.Event, err = d.GPU().NewSharedEvent(); err != nil {
		return o, err
	}
	return o, x.event.Record(s)
}

// Handle returns the text that another process gives to Import.
func (x *Exported) Handle() Handle {
	if x == nil {
		return ""
	}
	return x.handle
}

// Event returns this process's side of the export's event. It is good until Close.
func (x *Exported) Event() *Event {
	if x == nil {
		return nil
	}
	return &x.event
}

// Close ends the export, and makes its handle stale. It returns device.ErrInUse while
// a live process has an import of it.
func (x *Exported) Close() error {
	if x == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.release == nil {
		return nil
	}
	if x.owner != nil {
		if err := revoke(x.handle, x.owner); err != nil {
			return err
		}
		x.owner = nil
	}
	if err := x.event.close(); err != nil {
		return err
	}
	release := x.release
	x.release = nil
	defer x.event.dev.Release(exportsHold)
	return release()
}
