//go:build linux && cgo

package main

import "C"

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/stream"
)

// resources is an AMGX_resources_handle. Destroying it frees all that was made from it.
type resources struct {
	config *config

	mu      sync.Mutex // held for each call; it guards all below, and the members
	ranks   comm.Comm
	alone   comm.Comm // for matrices that are not distributed
	card    *site     // where device modes run, which is the CPU if there is no card
	cpu     *site     // where host modes run; nil until needed
	vectors map[*vector]bool
	owned   []io.Closer // in the order made
	said    []string
	closed  bool
}

// site is a device, with the resources' stream and memory there.
type site struct {
	device    *device.Device
	stream    *stream.Stream
	memory    *stack.Stack
	instances map[comm.Comm]*solver.Resources
}

func (*resources) kind() (string, code) { return "resources", rcBadParameters }

func (r *resources) owner() *resources { return r }

func (s *site) isHost() bool { return s.device.Info().Host }

// openCard is where tests put the simulator.
var openCard = foreign.OpenCard

// noCard tells the process that its device modes run on the CPU.
var noCard sync.Once

func newResources(c *config, mpiComm address, ordinal int32) (*resources, error) {
	r := &resources{config: c, alone: comm.Self(), vectors: map[*vector]bool{}}
	r.ranks = r.alone
	if mpiComm != 0 {
		ranks, closer, err := connect(mpiComm)
		if err != nil {
			return nil, err
		}
		r.ranks, r.owned = ranks, []io.Closer{closer}
	}
	err := together(r.ranks, func() error {
		spec, err := c.settings.Load().MemorySpec()
		if err != nil {
			return rcBadConfiguration.wrap(err)
		}
		if ordinal < 0 {
			return invalidf("there is no device %d", ordinal)
		}
		d, err := openCard(int(ordinal))
		if err != nil {
			return err
		}
		r.card, err = r.newSite(d, spec)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	if r.card.isHost() {
		r.cpu = r.card
	}
	return r, nil
}

// newSite takes over d.
func (r *resources) newSite(d *device.Device, spec string) (_ *site, err error) {
	s := &site{device: d, instances: map[comm.Comm]*solver.Resources{}}
	r.owned = append(r.owned, d)
	if s.stream, err = stream.New(d); err != nil {
		return nil, err
	}
	r.owned = append(r.owned, s.stream)
	if s.memory, err = stack.Build(d, spec); errors.Is(err, device.ErrInvalid) {
		return nil, rcBadConfiguration.wrap(err)
	} else if err != nil {
		return nil, err
	}
	r.owned = append(r.owned, s.memory)
	return s, nil
}

// siteFor returns where objects of a mode live.
func (r *resources) siteFor(m mode) (*site, error) {
	if m.onDevice {
		if r.card.isHost() && r.ranks.Rank() == 0 {
			noCard.Do(func() { r.say("Weir: device modes run on the CPU: %s\n", r.card.device.Info().Note) })
		}
		return r.card, nil
	}
	if r.cpu != nil {
		return r.cpu, nil
	}
	d, err := device.Open("host")
	if err == nil {
		r.cpu, err = r.newSite(d, "pool > device") // the config's stack is for the card
	}
	return r.cpu, err
}

// instance returns the solver's instance at s for those ranks, which all call it.
func (r *resources) instance(s *site, ranks comm.Comm) (*solver.Resources, error) {
	if s.instances[ranks] == nil {
		made, err := solver.NewResources(ctx, s.device, solver.Options{Memory: s.memory, Stream: s.stream, Comm: ranks})
		if err != nil {
			return nil, err
		}
		s.instances[ranks], r.owned = made, append(r.owned, made)
	}
	return s.instances[ranks], nil
}

func (r *resources) close() (err error) {
	r.closed = true
	for v := range r.vectors {
		err = errors.Join(err, v.close())
	}
	for _, c := range slices.Backward(r.owned) {
		err = errors.Join(err, c.Close())
	}
	r.owned = nil
	return err
}

//export AMGX_resources_create
func AMGX_resources_create(out address, cfg handle, mpiComm address, deviceCount int32, devices address) code {
	return createResources(out, cfg, func(c *config) (*resources, error) {
		if deviceCount < 1 {
			return nil, invalidf("device_count is %d", deviceCount)
		}
		return newResources(c, mpiComm, *foreign.At[int32]("devices", devices))
	})
}

//export AMGX_resources_create_simple
func AMGX_resources_create_simple(out address, cfg handle) code {
	return createResources(out, cfg, func(c *config) (*resources, error) { return newResources(c, 0, 0) })
}

func createResources(out address, cfg handle, build func(*config) (*resources, error)) code {
	c, err := lookup[*config](cfg)
	if err != nil {
		return report(err)
	}
	// Empty resources stand in for those to come, so that exception_handling applies.
	return (&resources{config: c}).call(func() error {
		return create(out, func() (*resources, error) { return build(c) })
	})
}

//export AMGX_resources_destroy
func AMGX_resources_destroy(h handle) code { return destroy(h, (*resources).close) }

// resident is what a matrix, a vector and a solver have in common.
type resident struct {
	r *resources
	*site
	mode mode
}

func (o resident) owner() *resources { return o.r }

func (o resident) home() resident { return o }

// createResident runs the body of a function that makes a matrix, a vector or a solver.
func createResident[T object](out address, h handle, number int32, build func(resident) (T, error)) code {
	return with(h, func(r *resources) error {
		return create(out, func() (v T, err error) {
			o := resident{r: r}
			if o.mode, err = modeOf(number); err != nil {
				return v, err
			}
			if o.site, err = r.siteFor(o.mode); err != nil {
				return v, err
			}
			return build(o)
		})
	})
}

// beside looks up a further argument, which must have the resources and the mode of the first.
func beside[T interface {
	object
	home() resident
}](first resident, h handle) (T, error) {
	v, err := lookup[T](h)
	if err == nil && v.home() != first {
		name, _ := v.kind()
		err = invalidf("the %s has other resources or another mode", name)
	}
	return v, err
}
