package stress_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stress"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func build(spec string) stress.Factory {
	return func(d *device.Device) (mr.Resource, error) { return stack.Build(d, spec) }
}

func TestEveryScenarioPassesOnSoundStacks(t *testing.T) {
	for i, spec := range []string{
		"device", "async", "pool", "arena(max=6MiB)", "binning > pool > virtual", "pool(max=1MiB) > pool",
		"fixed(size=4KiB)", "guard > track > limit(max=256KiB) > pool",
	} {
		t.Run(spec, func(t *testing.T) {
			testenv.Each(t, func(t *testing.T, d *device.Device) {
				if spec == "async" && d.Info().Host {
					t.Skip("host has no driver pool")
				}
				var finished []string
				results, err := stress.Run(t.Context(), d, build(spec), stress.Options{
					Operations: 40, Seed: uint64(i), Finished: func(r stress.Result) { finished = append(finished, r.Scenario) },
				})
				require.NoError(t, err)
				require.Equal(t, stress.Scenarios(), finished)
				for _, r := range results {
					require.Positive(t, r.Operations, r.Scenario)
				}
			})
		})
	}
}

func TestLongRunOfEveryScenarioPassesOnEarlySchedules(t *testing.T) {
	for i, spec := range []string{"pool(max=8MiB)", "arena > async", "binning > pool > virtual"} {
		t.Run(spec, func(t *testing.T) {
			seed := uint64(i + 1)
			g := sim.Test(t, sim.Options{Seed: seed, Devices: 2, Processes: 2})
			_, err := stress.Run(t.Context(), g.Device(0), build(spec), stress.Options{
				Operations: testenv.Rounds(60, 5000), Seed: seed, Exclusive: true, Simulator: g, Peer: g.Device(1),
			})
			require.NoError(t, err)
		})
	}
}

func TestBuffersOfEveryKindKeepTheirElements(t *testing.T) {
	for i, spec := range []string{"pool", "arena(max=8MiB, reuse=completed) > virtual", "track > binning > pool > managed"} {
		g := sim.Test(t, sim.Options{Seed: uint64(i), Devices: 2, Processes: 2})
		_, err := stress.Run(t.Context(), g.Device(0), build(spec), stress.Options{
			Scenario: "buffers", Operations: 600, Seed: uint64(i), Simulator: g, Peer: g.Device(1),
		})
		require.NoError(t, err, spec)
	}
}

// chatty asks the driver a few times about every block so far, at each allocation.
type chatty struct {
	*stack.Stack
	blocks int
}

func (r *chatty) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	r.blocks++
	for range 4 * r.blocks {
		_, _, _ = s.Device().Memory()
	}
	return r.Stack.Allocate(size, s)
}

func TestACostThatGrowsWithTheBlocksIsACliff(t *testing.T) {
	for _, scenario := range []string{"lagging", "many-streams"} {
		g := sim.Test(t, sim.Options{NoDetector: true})
		o := stress.Options{Scenario: scenario, Operations: 120, Simulator: g}
		_, err := stress.Run(t.Context(), g.Device(0), build("arena"), o)
		require.NoError(t, err)
		_, err = stress.Run(t.Context(), g.Device(0), func(d *device.Device) (mr.Resource, error) {
			st, err := stack.Build(d, "arena")
			return &chatty{Stack: st}, err
		}, o)
		require.ErrorContains(t, err, "driver calls each", scenario)
	}
}

func TestPressureRunsOutOnlyAtALimitOrWhenTheDeviceIsItsOwn(t *testing.T) {
	refusals := func(spec string, exclusive bool) int {
		d := sim.Test(t, sim.Options{}).Device(0)
		results, err := stress.Run(t.Context(), d, build(spec), stress.Options{Scenario: "pressure", Operations: 200, Exclusive: exclusive})
		require.NoError(t, err)
		return results[0].Refusals
	}
	require.Zero(t, refusals("pool", false))
	require.Positive(t, refusals("pool", true))
	require.Positive(t, refusals("pool(max=8MiB)", false))
}

func TestASeedRepeatsTheRandomMixCallForCall(t *testing.T) {
	work := func(seed uint64) [3]int {
		g := sim.Test(t, sim.Options{})
		_, err := stress.Run(t.Context(), g.Device(0), build("device"), stress.Options{Scenario: "random-mix", Operations: 200, Seed: seed})
		require.NoError(t, err)
		st := g.Stats()
		return [...]int{st.Allocations, st.BytesToDevice, st.BytesToHost}
	}
	require.Equal(t, work(1), work(1))
	require.NotEqual(t, work(1), work(2))
}

// hasty keeps freed blocks by size, and gives them to any stream with no wait.
type hasty struct {
	mr.Resource
	mu    sync.Mutex
	spare map[int][]mr.Block
	homes []*stream.Stream
}

func newHasty(d *device.Device) (mr.Resource, error) {
	return &hasty{Resource: mr.NewDevice(d), spare: map[int][]mr.Block{}}, nil
}

func (h *hasty) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if spare := h.spare[size]; len(spare) > 0 {
		h.spare[size] = spare[:len(spare)-1]
		return spare[len(spare)-1], nil
	}
	return h.Resource.Allocate(size, s)
}

func (h *hasty) Free(b mr.Block, s *stream.Stream) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.spare[b.Size], h.homes = append(h.spare[b.Size], b), append(h.homes, s)
	return nil
}

func (h *hasty) Close() (err error) {
	for _, s := range h.homes {
		err = errors.Join(err, s.Sync(context.Background()))
	}
	for _, spare := range h.spare {
		for _, b := range spare {
			err = errors.Join(err, h.Resource.Free(b, h.homes[0]))
		}
	}
	return err
}

func TestAResourceThatSkipsAWaitIsCaught(t *testing.T) {
	for _, scenario := range []string{"per-thread", "producer-consumer", "handle-reuse", "pressure", "random-mix", "parallel-mix"} {
		t.Run(scenario, func(t *testing.T) {
			g := sim.Test(t, sim.Options{})
			_, err := stress.Run(t.Context(), g.Device(0), newHasty, stress.Options{Scenario: scenario, Operations: 1000})
			found := g.Findings()
			require.NotEmpty(t, found)
			require.ErrorIs(t, found[0], sim.ErrRace)
			if err != nil {
				require.ErrorIs(t, err, stress.ErrCorrupted)
			}
		})
	}
}

func TestThePatternsAloneCatchALateWrite(t *testing.T) {
	d := sim.Test(t, sim.Options{NoDetector: true}).Device(0)
	results, err := stress.Run(t.Context(), d, newHasty, stress.Options{Scenario: "handle-reuse", Operations: 100})
	require.ErrorIs(t, err, stress.ErrCorrupted)
	require.ErrorContains(t, err, "but was written as")
	require.Positive(t, results[0].Corruptions)
}

// broken passes each block of its resource through a function, and frees none.
type broken struct {
	mr.Resource
	spoil func(mr.Block) mr.Block
	taken []mr.Block
}

func (r *broken) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	b, err := r.Resource.Allocate(size, s)
	r.taken = append(r.taken, b)
	return r.spoil(b), err
}

func (*broken) Free(mr.Block, *stream.Stream) error { return nil }

func TestUnsoundBlocksAndLeaksAreNamedAndCounted(t *testing.T) {
	var first mr.Block
	for want, spoil := range map[string]func(mr.Block) mr.Block{
		"asked for":      func(b mr.Block) mr.Block { b.Ptr++; return b },
		"aligned bytes":  func(b mr.Block) mr.Block { b.Size++; return b },
		"were left on h": func(b mr.Block) mr.Block { return b },
		"overlaps the live one": func(b mr.Block) mr.Block {
			if first.Size == 0 {
				first = b // the largest that will be asked for
			}
			return mr.Block{Ptr: first.Ptr, Size: b.Size}
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := testenv.Host(t)
			r := &broken{Resource: mr.NewDevice(d), spoil: spoil}
			results, err := stress.Run(t.Context(), d, func(*device.Device) (mr.Resource, error) { return r, nil },
				stress.Options{Scenario: "pressure", Operations: 10})
			require.ErrorContains(t, err, want)
			require.ErrorIs(t, err, stress.ErrLeak)
			require.Equal(t, d.Stats().Bytes, results[0].LeakedBytes)
			require.Equal(t, errors.Is(err, stress.ErrCorrupted), results[0].Corruptions > 0)
			testenv.Free(t, r.Resource, stream.Default(d), r.taken...)
		})
	}
}

func TestThePlantedRaceRunsOnlyWhenNamedAndIsFoundOnAnySchedule(t *testing.T) {
	require.NotContains(t, stress.Scenarios(), stress.PlantedRace)
	for seed := range uint64(5) {
		g := sim.Test(t, sim.Options{Seed: seed})
		results, _ := stress.Run(t.Context(), g.Device(0), build("pool"), stress.Options{Scenario: " Planted-Race ", Operations: 1})
		require.Zero(t, results[0].LeakedBytes)
		found := g.Findings()
		require.NotEmpty(t, found)
		for _, f := range found {
			require.Equal(t, sim.Race, f.Kind, f.Text)
		}
	}
}

func TestTheShortestDurationStillTriesEachScenario(t *testing.T) {
	results, err := stress.Run(t.Context(), testenv.Host(t), build("pool"), stress.Options{Duration: time.Nanosecond})
	require.NoError(t, err)
	require.Len(t, results, len(stress.Scenarios()))
	for _, r := range results {
		require.Equal(t, 1, r.Operations, r.Scenario)
	}
}

// tripwire calls trip at its twentieth allocation.
type tripwire struct {
	*stack.Stack
	mu    sync.Mutex
	calls int
	trip  func()
}

func (r *tripwire) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	r.mu.Lock()
	r.calls++
	if r.calls == 20 {
		r.trip()
	}
	r.mu.Unlock()
	return r.Stack.Allocate(size, s)
}

func TestCancellingOrLosingTheDeviceEndsAnyScenarioWithNothingLeft(t *testing.T) {
	for _, scenario := range stress.Scenarios() {
		for _, want := range []error{context.Canceled, device.ErrLost} {
			t.Run(fmt.Sprintf("%s/%v", scenario, want), func(t *testing.T) {
				g := sim.Test(t, sim.Options{})
				ctx, trip := context.WithCancel(t.Context())
				defer trip()
				r := &tripwire{trip: trip}
				if errors.Is(want, device.ErrLost) {
					r.trip = func() { g.Fault(0) }
				}
				results, err := stress.Run(ctx, g.Device(0), func(d *device.Device) (_ mr.Resource, err error) {
					r.Stack, err = stack.Build(d, "pool")
					return r, err
				}, stress.Options{Scenario: scenario, Duration: time.Hour})
				require.ErrorIs(t, err, want)
				require.NotErrorIs(t, err, stress.ErrLeak)
				require.Zero(t, results[0].Corruptions)
			})
		}
	}
}

func TestBadArgumentsAreRefusedBeforeAnythingRuns(t *testing.T) {
	d, other := sim.Test(t, sim.Options{}).Device(0), testenv.Host(t)
	giving := func(r mr.Resource) stress.Factory {
		return func(*device.Device) (mr.Resource, error) { return r, nil }
	}
	for _, c := range []struct {
		device  *device.Device
		factory stress.Factory
		options stress.Options
		is      error
		says    string
	}{
		{d, build("pool"), stress.Options{Scenario: "scalar"}, device.ErrInvalid, `no scenario "scalar"; there are scalars, `},
		{d, build("pool"), stress.Options{Duration: -1}, device.ErrInvalid, "-1ns"},
		{d, build("pool"), stress.Options{Operations: -1}, device.ErrInvalid, "-1 operations"},
		{nil, build("pool"), stress.Options{}, device.ErrInvalid, "no device"},
		{d, nil, stress.Options{}, device.ErrInvalid, "a factory"},
		{d, giving(nil), stress.Options{}, device.ErrInvalid, "no resource"},
		{d, build("pol"), stress.Options{}, device.ErrInvalid, "making the resource"},
		{d, giving(mr.NewDevice(other)), stress.Options{}, device.ErrWrongDevice, "is on host"},
		{d, giving(mr.NewHost(d)), stress.Options{}, device.ErrUnsupported, "pageable"},
	} {
		results, err := stress.Run(t.Context(), c.device, c.factory, c.options)
		require.ErrorIs(t, err, c.is)
		require.ErrorContains(t, err, c.says)
		require.Empty(t, results)
	}
}
