// Package stress runs hostile but legal programs against a memory resource, on
// any device, and checks the bytes that they write.
//
// Each scenario gets a fresh resource, and must leave the device as it found
// it. A resource may refuse any request as out of memory: that is counted, and
// is no failure. On a device from package sim, the race detector also judges
// every access, and reports through the simulator as usual.
package stress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
)

var (
	errCorrupted = errors.New("corruption")
	errLeak      = errors.New("leak")
)

// Factory makes a fresh resource on d, for one scenario. If the resource is an
// io.Closer it is closed afterwards, and either way it must then hold nothing.
type Factory = func(d *device.Device) (mr.Resource, error)

// PlantedRace names a scenario that is wrong on purpose: it reads on one stream
// what another is writing. It runs only when named.
const PlantedRace = "planted-race"

type scenario struct {
	name string
	run  func(*trial)
	cost int // how many of Options.Operations one of its own uses up
}

var scenarios = []scenario{
	{"scalars", scalars, 1},
	{"per-thread", perThread, 1},
	{"producer-consumer", producerConsumer, 1},
	{"handle-reuse", handleReuse, 1},
	{"pressure", pressure, 1},
	{"solvers", solvers, 500},
	{"random-mix", func(t *trial) { mixOn(t, 1) }, 1},
	{"parallel-mix", func(t *trial) { mixOn(t, 4) }, 1},
	{"buffers", buffers, 1},
	{"waiting", waiting, 200},
	{"lagging", lagging, 1},
	{"many-streams", manyStreams, 1},
	{PlantedRace, plantedRace, 1},
}

// Scenarios returns the names of the scenarios that run by default, in order.
func Scenarios() (names []string) {
	for _, s := range scenarios[:len(scenarios)-1] {
		names = append(names, s.name)
	}
	return names
}

// Options configures a run. The zero value runs every scenario, for a second in all.
type Options struct {
	// Scenario is the one to run, in any letter case. Empty means all of Scenarios.
	Scenario string
	// Seed picks the sizes, the patterns and the order of each goroutine's operations.
	Seed uint64
	// Duration is for the whole run, and is shared out evenly. Each scenario does
	// at least one operation.
	Duration time.Duration
	// Operations limits each scenario. With Duration, the first limit reached counts.
	// In "solvers" an operation is a whole solve, and it does one for each 500.
	// In "waiting" it is a round of many streams, and it does one for each 200.
	Operations int
	// Exclusive says that nothing else needs the GPU, so "pressure" may take all
	// but a little of its free memory. Otherwise only a resource with a limit of
	// its own runs out.
	Exclusive bool
	// Simulator, if set, is the one that the device belongs to. Scenarios then stall
	// streams, count driver calls, and export to its second process if it has one.
	Simulator *sim.GPU
	// Peer, if set, is a second GPU for "buffers" to copy to and from.
	Peer *device.Device
	// Finished, if set, is called after each scenario, once its resource has closed.
	Finished func(Result)
}

// Result is the outcome of one scenario.
type Result struct {
	Scenario    string
	Operations  int
	Refusals    int // requests that were out of memory
	Corruptions int // bytes not as written, and blocks misaligned, of the wrong size or overlapping
	LeakedBytes int // by the device's own count
	Elapsed     time.Duration
	Err         error // the first failure, with any leak
}

// Run runs scenarios on d, which nothing else may allocate from meanwhile. The
// error joins those of the results. A scenario ends at its first failure, and
// the next one still runs, unless the factory failed, d is lost or ctx has ended.
func Run(ctx context.Context, d *device.Device, factory Factory, o Options) ([]Result, error) {
	chosen, err := choose(o.Scenario)
	switch {
	case err != nil:
		return nil, err
	case ctx == nil || factory == nil:
		return nil, fmt.Errorf("%w: stress needs a context and a factory", device.ErrInvalid)
	case o.Duration < 0 || o.Operations < 0:
		return nil, fmt.Errorf("%w: stress cannot run for %v or %d operations", device.ErrInvalid, o.Duration, o.Operations)
	case o.Simulator != nil && o.Simulator.Device(0) != d:
		return nil, fmt.Errorf("%w: %v is not the first device of the simulator that stress was given", device.ErrWrongDevice, d)
	case o.Duration == 0 && o.Operations == 0:
		o.Duration = time.Second
	}

	var results []Result
	var errs []error
	end := time.Now().Add(o.Duration)
	for i, s := range chosen {
		if cmp.Or(ctx.Err(), d.Err()) != nil {
			break
		}
		t, err := newTrial(ctx, d, factory, o)
		if err != nil {
			return results, errors.Join(append(errs, err)...)
		}
		if o.Duration > 0 {
			t.deadline = time.Now().Add(time.Until(end) / time.Duration(len(chosen)-i))
		}
		r := t.run(s)
		results, errs = append(results, r), append(errs, r.Err)
		if o.Finished != nil {
			o.Finished(r)
		}
	}
	err = errors.Join(errs...)
	if why := cmp.Or(ctx.Err(), d.Err()); !errors.Is(err, why) && why != nil {
		err = errors.Join(err, why)
	}
	return results, err
}

func choose(name string) ([]scenario, error) {
	want := strings.ToLower(strings.TrimSpace(name))
	if want == "" {
		return scenarios[:len(scenarios)-1], nil
	}
	if i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == want }); i >= 0 {
		return scenarios[i : i+1], nil
	}
	return nil, fmt.Errorf("%w: there is no scenario %q; there are %s and %s", device.ErrInvalid, name, strings.Join(Scenarios(), ", "), PlantedRace)
}
