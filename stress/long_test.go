package stress_test

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stress"
)

// complete requires that a scenario does all its operations, and is refused nothing.
func complete(t *testing.T, d *device.Device, factory stress.Factory, scenario string, operations int) {
	results, err := stress.Run(t.Context(), d, factory, stress.Options{Scenario: scenario, Operations: operations, Seed: 1})
	require.NoError(t, err)
	require.Equal(t, operations, results[0].Operations)
	require.Zero(t, results[0].Refusals)
	t.Logf("%d operations in %v", operations, results[0].Elapsed)
}

func TestLongLoopOfStreamsAndScalarsAlwaysReadsTheValueBack(t *testing.T) {
	for _, spec := range []string{"pool", "arena"} {
		t.Run(spec, func(t *testing.T) {
			complete(t, testenv.GPU(t), build(spec), "scalars", testenv.Rounds(200, 100_000))
		})
	}
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A gauge is a stack that takes readings of the process, the simulator included,
// while one goroutine allocates from it. It outlives a scenario.
type gauge struct {
	*stack.Stack
	every, calls int
	readings     map[string][]int
}

func (g *gauge) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	g.calls++
	if g.calls%g.every == 0 {
		stats := s.Device().Stats()
		for name, n := range map[string]int{
			"heap KiB": heapBytes() >> 10, "device KiB": stats.Bytes >> 10, "events": stats.Events, "goroutines": runtime.NumGoroutine(),
		} {
			g.readings[name] = append(g.readings[name], n)
		}
	}
	return g.Stack.Allocate(size, s)
}

// Close only gives the memory back, so that any bookkeeping stays to be weighed.
func (g *gauge) Close() (err error) {
	for range 4 { // a poll may only start the work that it asks about, and each layer polls for itself
		for r := mr.Resource(g.Stack); r != nil && err == nil; r = upstream(r) {
			if layer, ok := r.(mr.Trimmer); ok {
				_, err = layer.Trim(0)
			}
		}
	}
	return err
}

func upstream(r mr.Resource) mr.Resource {
	if layer, ok := r.(interface{ Upstream() mr.Resource }); ok {
		return layer.Upstream()
	}
	return nil
}

func mean(values []int) (sum int) {
	for _, v := range values {
		sum += v
	}
	return sum / len(values)
}

func TestLongRandomMixOnSixteenStreamsStaysFlat(t *testing.T) {
	operations := testenv.Rounds(6000, 1_000_000)
	// The slack is for what wanders when the live blocks are steady. In the short
	// run the pools are still growing to their size as well.
	slack := map[string]int{
		"heap KiB": testenv.Rounds(8, 2) << 10, "device KiB": testenv.Rounds(32, 4) << 10, "events": 64, "goroutines": 16,
	}
	for _, spec := range []string{"pool", "arena", "binning > pool > virtual"} {
		t.Run(spec, func(t *testing.T) {
			d := testenv.GPU(t)
			st, err := stack.Build(d, spec)
			g := &gauge{Stack: testenv.Keep(t, st, err), every: operations / testenv.Rounds(40, 400), readings: map[string][]int{}}
			factory := func(*device.Device) (mr.Resource, error) { return g, nil }
			complete(t, d, factory, "random-mix", operations/4)
			warm := heapBytes()
			clear(g.readings)
			complete(t, d, factory, "random-mix", operations)

			// At rest the simulator holds no device pages, so a few bytes an operation would show.
			rest := heapBytes()
			t.Logf("heap KiB at rest: %d before, %d after", warm>>10, rest>>10)
			assert.Less(t, rest-warm, 3<<20)
			for _, name := range slices.Sorted(maps.Keys(slack)) {
				all := g.readings[name]
				middle, last := mean(all[len(all)/3:2*len(all)/3]), mean(all[2*len(all)/3:])
				t.Logf("%s: %d in the middle third, %d in the last, %d at most", name, middle, last, slices.Max(all))
				assert.LessOrEqual(t, last, middle+middle/5+slack[name], name)
			}
		})
	}
}
