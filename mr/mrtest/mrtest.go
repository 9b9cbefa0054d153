// Package mrtest checks that an mr.Resource keeps the contract, in one call:
//
//	mrtest.Run(t, func(d *device.Device) (mr.Resource, error) {
//		return mine.New(mr.NewDevice(d))
//	}, mrtest.Options{})
//
// The checks run on host and on a simulated GPU, whose race detector and stalled
// streams show ordering mistakes on every run. With $WEIR_TEST_DEVICE set, say
// to cuda:0, they run on that device alone, and a missing card is a failure.
package mrtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// Factory makes a fresh resource on d, for one check. If the resource is an
// io.Closer it is closed afterwards, and then d must have nothing left. An error
// that is a device.ErrUnsupported skips that device.
type Factory = func(d *device.Device) (mr.Resource, error)

// Options describes the resource.
type Options struct {
	// MaxSize is the largest request that it must serve, 128 times over. Zero is 1 MiB.
	MaxSize int
}

// Run runs each check on each device, as a subtest.
func Run(t *testing.T, factory Factory, o Options) {
	t.Helper()
	for _, name := range deviceNames() {
		t.Run(name, func(t *testing.T) {
			defer holdOpen(name)()
			for _, c := range checks {
				t.Run(c.name, func(t *testing.T) {
					if err := c.runOn(name, factory, o); errors.Is(err, errSkipped) {
						t.Skip(err)
					} else if err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}

// Check is Run without a test. It returns every failure, each with the name of
// its device and check, and fails if the resource supports no device at all.
func Check(factory Factory, o Options) error {
	var failures []error
	var skipped error
	ran := false
	for _, name := range deviceNames() {
		defer holdOpen(name)()
		for _, c := range checks {
			err := c.runOn(name, factory, o)
			if errors.Is(err, errSkipped) {
				skipped = err
				continue
			}
			ran = true
			if err != nil {
				failures = append(failures, fmt.Errorf("%s/%s: %w", name, c.name, err))
			}
		}
	}
	if !ran {
		return skipped
	}
	return errors.Join(failures...)
}

// holdOpen keeps a card's context between the checks, each of which opens the device
// afresh. Making one takes a tenth of a second or more. A check reports any failure to open.
func holdOpen(name string) (release func()) {
	d, _ := device.Open(name)
	return func() { _ = d.Close() }
}

func deviceNames() []string {
	if name := os.Getenv("WEIR_TEST_DEVICE"); name != "" {
		return []string{strings.ToLower(name)}
	}
	return []string{"host", "sim"}
}

var errSkipped = errors.New("skipped")

type check struct {
	name string
	run  func(*fixture)
}

// fixture is one check's world. Its helpers end the check at the first failure.
type fixture struct {
	ctx     context.Context
	gpu     *sim.GPU // nil on other devices
	dev     *device.Device
	r       mr.Resource
	maxSize int
	streams []*stream.Stream
}

// failure is what ends a check. It never leaves the package.
type failure struct{ error }

func (f *fixture) failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func (f *fixture) must(what string, err error) {
	if err != nil {
		f.failf("%s: %w", what, err)
	}
}

// attempt turns a failure, or a panic in the resource, into an error.
func attempt(fn func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	fn()
	return nil
}

func (c check) runOn(name string, factory Factory, o Options) (err error) {
	if factory == nil || o.MaxSize < 0 {
		return fmt.Errorf("%w: mrtest needs a factory, and a MaxSize that is not negative", device.ErrInvalid)
	}
	f := &fixture{ctx: context.Background(), maxSize: cmp.Or(o.MaxSize, 1<<20)}
	var owner io.Closer
	if name == "sim" {
		if f.gpu, err = sim.New(sim.Options{Devices: 2}); err == nil {
			f.dev, owner = f.gpu.Device(0), f.gpu
		}
	} else {
		f.dev, err = device.Open(name)
		owner = f.dev
	}
	if err != nil {
		return err
	}
	if f.r, err = factory(f.dev); errors.Is(err, device.ErrUnsupported) {
		return errors.Join(fmt.Errorf("%w: %w", errSkipped, err), owner.Close())
	} else if err != nil {
		return errors.Join(err, owner.Close())
	}

	err = attempt(func() { c.run(f) })
	leftOver := attempt(func() {
		for _, s := range slices.Backward(f.streams) {
			f.must("closing a stream", s.Close())
		}
		if closer, ok := f.r.(io.Closer); ok {
			f.must("closing the resource with nothing live", closer.Close())
			f.must("closing the resource again", closer.Close())
		}
	})
	last := owner.Close()
	if err != nil {
		return err // what a failed check leaves behind is no news
	}
	if last != nil {
		last = fmt.Errorf("after the resource had closed: %w", last)
	}
	return errors.Join(leftOver, last)
}
