package ipc

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/plain"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/stream"
)

// Import returns the memory that another process has exported, as elements of T, and
// this process's side of the export's event. s must be on the exporter's card. Work
// on the buffer is ordered after the event's latest Record, the first being Export's.
//
// Closing the buffer waits for its work and the event's, and ends both. The exporter
// may then close, unless an open graph here still uses the buffer.
//
// A handle whose export has closed, or whose process has ended, is ErrStale. One of
// this same process is device.ErrInvalid, as CUDA cannot import it.
func Import[T any](h Handle, s *stream.Stream) (*buffer.Buffer[T], *Event, error) {
	elem, on := reflect.TypeFor[T](), (*core.Stream)(s)
	if err := errors.Join(plain.Check(elem), checkStream(on)); err != nil {
		return nil, nil, err
	}
	o, lease, err := subscribe(h)
	if err != nil {
		return nil, nil, fmt.Errorf("importing memory: %w", err)
	}
	m := &imported{event: Event{dev: on.Device()}, endLease: lease.Unlock}
	var b *buffer.Buffer[T]
	if err = o.check(elem, on.Device()); err == nil {
		err = m.open(o, s)
	}
	if err == nil {
		b, err = buffer.Wrap[T](device.Ptr(m.base)+device.Ptr(o.Offset), o.Size/int(elem.Size()), s, m.close)
	}
	if err != nil {
		m.close()
		return nil, nil, fmt.Errorf("importing memory: %w", err)
	}
	op, _ := core.OperandOf(b)
	op.Of.WaitAtClose()
	m.event.owner = b
	return b, &m.event, nil
}

// check fails unless d can import the offer as elements of a type.
func (o offer) check(elem reflect.Type, d *core.Device) error {
	switch info, _ := d.Info(); {
	case o.Process == processOf(d):
		return errs.Invalid("this process exported it, and CUDA imports only another's; use the buffer itself")
	case o.Card != info.UUID:
		return fmt.Errorf("%w: it is on the card whose UUID is %s, and %s is %s", errs.ErrWrongDevice, o.Card, d, info.UUID)
	case elem.Size() == 0 || o.Size%int(elem.Size()) != 0 || o.Offset%elem.Align() != 0:
		return errs.Invalid("its %d bytes are no whole number of %v, or are not aligned for it", o.Size, elem)
	}
	return nil
}

// imported is what an import holds in the driver.
type imported struct {
	base     uint64 // of the exporter's whole allocation
	event    Event
	endLease func() error
}

// open maps the memory, and orders s after the event.
func (m *imported) open(o offer, s *stream.Stream) (err error) {
	gpu := m.event.dev.GPU()
	if m.base, err = gpu.ImportMemory(o.Memory); err == nil {
		m.event.handle, err = gpu.ImportEvent(o.Event)
	}
	if errors.Is(err, errs.ErrInvalid) {
		return fmt.Errorf("%w: the driver does not know it (%w)", ErrStale, err)
	}
	if err != nil {
		return err
	}
	return m.event.Wait(s)
}

// close has no caller who could act on an error, so it tries each call twice.
// The lease goes last, as the exporter may then free the memory.
func (m *imported) close() {
	unmap := func() error {
		if m.base == 0 {
			return nil
		}
		return m.event.dev.GPU().CloseImport(m.base)
	}
	for _, call := range []func() error{m.event.close, unmap, m.endLease} {
		if call() != nil {
			_ = call()
		}
	}
}
