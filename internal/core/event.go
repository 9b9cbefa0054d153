package core

import (
	"errors"

	"github.com/weir/weir/internal/driver"
)

// takeEvent returns an untimed event. They are kept for reuse until the device closes.
func (d *Device) takeEvent() (driver.Event, error) {
	d.mu.Lock()
	if last := len(d.spare) - 1; last >= 0 {
		e := d.spare[last]
		d.spare = d.spare[:last]
		d.mu.Unlock()
		return e, nil
	}
	d.mu.Unlock()
	e, err := d.gpu.NewEvent(false)
	if err == nil {
		d.mu.Lock()
		d.stats.Events++
		d.mu.Unlock()
	}
	return e, err
}

// maxQueries bounds the threads that polling takes: a goroutine in the driver has one to itself.
const maxQueries = 4

func (d *Device) queryEvent(e driver.Event) (passed bool, err error) {
	d.queries <- struct{}{}
	defer func() { <-d.queries }()
	return d.gpu.Query(e)
}

func (d *Device) putEvent(e driver.Event) {
	d.mu.Lock()
	d.spare = append(d.spare, e)
	d.mu.Unlock()
}

func (d *Device) destroyEvents() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var kept []driver.Event
	for _, e := range d.spare {
		if failed := d.gpu.DestroyEvent(e); failed != nil {
			kept, err = append(kept, e), errors.Join(err, failed)
		}
	}
	d.stats.Events -= len(d.spare) - len(kept)
	d.spare = kept
	return err
}
