package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestOptionsSetTheDevicesAndBadOnesAreRefused(t *testing.T) {
	_, total, err := sim.Test(t, sim.Options{}).Device(0).Memory()
	require.NoError(t, err)
	require.Equal(t, 80<<30, total)

	g := sim.Test(t, sim.Options{Devices: 2, Capacity: 1000})
	require.Nil(t, g.Device(2))
	require.Nil(t, g.Device(-1))
	d := g.Device(1)
	require.Equal(t, "sim:1", d.Info().Name)
	_, err = mr.NewDevice(d).Allocate(2000, stream.Default(d))
	require.ErrorIs(t, err, mr.ErrOutOfMemory)

	for _, o := range []sim.Options{{Devices: -1}, {Devices: 65}, {Capacity: -1}, {Capacity: 1 << 60}, {Major: 86}, {DriverVersion: 12}} {
		_, err := sim.New(o)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
}

func TestNilAndZeroSimulatorsDoNothing(t *testing.T) {
	for _, g := range []*sim.GPU{nil, {}, sim.Test(nil, sim.Options{})} {
		g.Stall(nil)()
		g.Fault(0)
		require.False(t, g.FailCall(1)() || g.FailNamed("cuMemAlloc", 1)())
		require.Nil(t, g.Device(0))
		require.Empty(t, g.Findings())
		require.Zero(t, g.Stats())
		require.NoError(t, g.Close())
	}
}

func TestAControlWithNothingToActOnIsAFinding(t *testing.T) {
	l := newLab(t, sim.Options{})
	closed := testenv.Stream(t, l.d)
	l.ok(closed.Close())
	for _, s := range []*stream.Stream{nil, {}, closed, stream.Default(testenv.Host(t))} {
		l.Stall(s)()
		require.Contains(t, l.finds(sim.DeadHandle), "not an open stream")
	}
	l.FailNamed("cuMalloc", 1)
	require.Contains(t, l.finds(sim.DeadHandle), `"cuMalloc"`)
	l.Fault(1)
	require.Contains(t, l.finds(sim.DeadHandle), "device 1 of 1")
}

func TestStallHoldsEachKindOfStreamUntilEveryResume(t *testing.T) {
	for _, kind := range []string{"legacy", "per-thread", "blocking", "non-blocking"} {
		l := newLab(t, sim.Options{Seed: 5})
		block := l.keep(mr.NewDevice(l.d), 1)
		var first, second func()
		var filled stream.Mark
		l.with(kind, func(s *stream.Stream) {
			first, second = l.Stall(s), l.Stall(s)
			l.fill(block, s)
			filled, _ = s.Mark()
			l.ok(s.Close())
		})
		first()
		first()
		for range 3 {
			passed, err := filled.Passed()
			require.True(t, !passed && err == nil, kind)
		}
		second()
		l.ok(filled.Wait(t.Context()))
	}
}

// roundTrip sends n numbers to the device and back.
func roundTrip(s *stream.Stream, r mr.Resource, n int) error {
	want, got := slices.Repeat([]int{n}, n), make([]int, n)
	v, err := buffer.From(want, s, r)
	if err != nil {
		return err
	}
	err = errors.Join(v.CopyTo(context.Background(), got, s), v.Close())
	if err == nil && !slices.Equal(want, got) {
		err = fmt.Errorf("%d came back as %v", n, got)
	}
	return err
}

func TestFailCallFailsOneCallWithNoEffect(t *testing.T) {
	l := newLab(t, sim.Options{})
	r := mr.NewDevice(l.d)
	before := l.Stats().Bytes

	fired := l.FailNamed("cuMemAlloc", 2)
	l.keep(r, 256)
	require.False(t, fired())
	_, err := r.Allocate(256, l.a)
	require.ErrorContains(t, err, "cuMemAlloc: CUDA_ERROR_UNKNOWN")
	require.True(t, fired())
	require.Equal(t, before+256, l.Stats().Bytes)

	fired = l.FailCall(1)
	_, _, err = l.d.Memory()
	require.True(t, fired() && err != nil)

	fired = l.FailCall(1)
	require.False(t, l.FailCall(0)())
	l.ok(roundTrip(l.a, r, 10))
	require.False(t, fired())
}

func TestAnInjectedFaultLosesOneDeviceAndIsNoFinding(t *testing.T) {
	l := newLab(t, sim.Options{Devices: 2})
	l.Stall(l.a)
	l.fill(l.keep(l.pool, 100), l.a)
	l.Fault(0)
	require.ErrorIs(t, l.a.Sync(t.Context()), device.ErrLost)
	other := l.Device(1)
	l.ok(roundTrip(stream.Default(other), mr.NewDevice(other), 10))
}

func TestStatsCountWhatReachesTheDriver(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	l := &lab{GPU: g, t: t, d: d, a: testenv.Stream(t, d)}
	l.ok(roundTrip(l.a, mr.NewDevice(d), 100))
	graph, err := l.a.Capture(func() error { return l.a.Launch(l.kernel("put"), stream.Cover(1), device.Ptr(0), 0, 1) })
	l.ok(err)
	l.ok(errors.Join(graph.Launch(l.a), graph.Launch(l.a)))
	got := g.Stats()
	require.Positive(t, min(got.Bytes, got.Events, got.Calls))
	want := sim.Stats{
		Bytes: got.Bytes, Events: got.Events, Calls: got.Calls, Streams: 1, Modules: 1, Graphs: 1,
		Allocations: 2, Launches: 2, BytesToHost: 800, BytesToDevice: 800, Waits: 1,
	}
	require.Equal(t, want, got)

	l.ok(errors.Join(graph.Close(), l.a.Close(), g.Close()))
	got = g.Stats()
	require.Zero(t, got.Bytes+got.Streams+got.Events+got.Modules+got.Graphs)
}

// schedule returns, after each of some fills, which of them have run.
func schedule(t *testing.T, seed uint64) (trace string) {
	g, err := sim.New(sim.Options{Seed: seed})
	d := testenv.Keep(t, g, err).Device(0)
	l := &lab{GPU: g, t: t, d: d, a: testenv.Stream(t, d), b: testenv.Stream(t, d)}
	pinned := mr.NewPinned(d)
	block := l.keep(pinned, 40)
	ran, err := mr.HostBytes(t.Context(), pinned, block, l.a)
	l.ok(err)
	clear(ran)
	for i := range ran {
		l.ok(pick(i%2 == 0, l.a, l.b).Fill(block.Ptr+device.Ptr(i), 1, []byte{1}))
		trace += fmt.Sprintf("%x\n", ran)
	}
	return trace
}

func TestASeedReplaysItsScheduleExactly(t *testing.T) {
	require.NotContains(t, schedule(t, 0), "1")
	require.Equal(t, schedule(t, 7), schedule(t, 7))
	require.NotEqual(t, schedule(t, 7), schedule(t, 8))
}

func leakABlock(l *lab) mr.Block { return l.allocate(l.pool, 100) }

func TestCloseReportsOnceAndLeavesALeakyDeviceUsable(t *testing.T) {
	g, err := sim.New(sim.Options{})
	require.NoError(t, err)
	d := g.Device(0)
	l := &lab{GPU: g, t: t, d: d, a: testenv.Stream(t, d), b: testenv.Stream(t, d)}
	l.pool, err = pool.New(mr.NewDevice(d), pool.Options{})
	l.ok(err)
	block := leakABlock(l)
	g.Stall(l.a)
	l.fill(block, l.a)
	l.fill(block, l.b)
	g.FailCall(1)

	err = g.Close()
	require.ErrorIs(t, err, sim.ErrRace)
	require.ErrorIs(t, err, sim.ErrLeak)
	require.ErrorIs(t, err, device.ErrInUse)
	require.NotErrorIs(t, err, sim.ErrMisuse)
	require.Regexp(t, `(?s)leak: a block of 100 bytes was not freed; made at:.*leakABlock`, err.Error())
	require.NoError(t, g.Close())

	l.settle()
	l.ok(errors.Join(l.pool.Free(block, l.a), l.pool.Close(), l.a.Close(), l.b.Close(), g.Close()))
	require.ErrorIs(t, d.Err(), device.ErrClosed)
	require.Zero(t, g.Stats().Bytes)
}

// A spy is a test that only takes notes.
type spy struct {
	cleanup      func()
	errors, logs string
}

func (*spy) Helper()                             {}
func (s *spy) Cleanup(fn func())                 { s.cleanup = fn }
func (s *spy) Failed() bool                      { return s.errors != "" }
func (s *spy) Logf(format string, args ...any)   { s.logs += fmt.Sprintf(format, args...) }
func (s *spy) Errorf(format string, args ...any) { s.errors += fmt.Sprintf(format, args...) }
func (s *spy) Fatalf(format string, args ...any) { s.Errorf(format, args...) }

func TestOneLineFailsATestOnALeakAndPrintsTheSeed(t *testing.T) {
	t.Setenv("WEIR_SIM_SEED", "42")
	var clean, leaky, misspelt spy
	sim.Test(&clean, sim.Options{})
	clean.cleanup()
	require.Empty(t, clean.errors+clean.logs)

	g := sim.Test(&leaky, sim.Options{Seed: 1})
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	testenv.Stream(t, g.Device(0))
	leaky.cleanup()
	require.Contains(t, leaky.errors, "leak: stream")
	require.Contains(t, leaky.logs, "WEIR_SIM_SEED=42")

	t.Setenv("WEIR_SIM_SEED", "forty")
	sim.Test(&misspelt, sim.Options{})
	require.Contains(t, misspelt.errors, `WEIR_SIM_SEED is "forty"`)
}

func TestManyGoroutinesShareASimulator(t *testing.T) {
	l := newLab(t, sim.Options{Seed: 9})
	var group errgroup.Group
	for worker := range 8 {
		work := func(s *stream.Stream) (err error) {
			for i := 1; i <= 40 && err == nil; i++ {
				resume := l.Stall(s)
				go resume()
				err = roundTrip(s, l.pool, i*(worker+1))
			}
			return err
		}
		if worker%2 == 0 {
			group.Go(func() error { return stream.PerThread(l.d, work) })
		} else {
			s := testenv.Stream(t, l.d)
			group.Go(func() error { return work(s) })
		}
	}
	require.NoError(t, group.Wait())
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestLongRunOfAPoolOnSixteenStreamsKeepsMemoryFlat(t *testing.T) {
	l := newLab(t, sim.Options{})
	p, err := stream.NewPool(l.d, 16)
	streams := testenv.Keep(t, p, err)
	// The detector remembers each address's last free, so its memory follows the pool's size.
	small, err := pool.New(mr.NewDevice(l.d), pool.Options{Initial: 32 << 10, Max: 32 << 10})
	l.pool = testenv.Keep(t, small, err)
	random := rand.New(rand.NewPCG(1, 1))
	var held [16]struct {
		mr.Block
		last *stream.Stream
	}
	run := func(operations int) int {
		for range operations {
			h, s := &held[random.IntN(len(held))], streams.At(random.Uint64())
			if h.last == nil {
				h.Block, err = l.pool.Allocate(1+random.IntN(700), s)
				h.last = s
				l.ok(err)
				continue
			}
			l.ok(s.Wait(h.last))
			if random.IntN(2) == 0 {
				l.fill(h.Block, s)
				h.last = s
			} else {
				l.ok(l.pool.Free(h.Block, s))
				h.Block, h.last = mr.Block{}, nil
			}
		}
		l.finds("")
		return heapBytes()
	}
	warm := run(testenv.Rounds(10_000, 100_000))
	require.Less(t, run(testenv.Rounds(10_000, 1_000_000))-warm, 512<<10)
	for _, h := range held {
		if h.last != nil {
			l.ok(l.pool.Free(h.Block, h.last))
		}
	}
}
