package stream_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestTheSameForkAndJoinRunsAtOnceOrAsAGraph(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, side := testenv.Stream(t, d), testenv.Stream(t, d)
		x, y := counters(t, 2, s, nil), counters(t, 2, s, nil)
		step := func() error {
			return errors.Join(x.Set(0, 1, s), s.Fork(side), buffer.Copy(y, 0, x, 0, 1, side), x.Set(1, 2, s),
				s.Wait(side), buffer.Copy(y, 1, x, 1, 1, s), buffer.Copy(x, 1, y, 0, 1, s))
		}
		check := func() {
			require.Equal(t, []int32{1, 1, 1, 2}, append(counted(t, x, s), counted(t, y, s)...))
			require.NoError(t, errors.Join(x.Fill(0, s), y.Fill(0, s)))
		}
		require.NoError(t, step())
		check()
		if d.Info().Host {
			return
		}
		graph, err := s.Capture(step)
		testenv.Keep(t, graph, err)
		require.Equal(t, []int32{0, 0}, counted(t, y, side))
		require.NoError(t, errors.Join(graph.Launch(side), s.Wait(side)))
		check()
	})
}

func TestTheDetectorFindsARaceBetweenBranchesOnEverySchedule(t *testing.T) {
	for seed := range uint64(4) {
		for _, joined := range []bool{false, true} {
			g := sim.Test(t, sim.Options{Seed: seed})
			d := g.Device(0)
			s, side := testenv.Stream(t, d), testenv.Stream(t, d)
			_, k := load(t, d, "increment")
			x := counter(t, s, nil)
			graph, err := s.Capture(func() error {
				err := errors.Join(s.Fork(side), side.Launch(k, one, x))
				if joined {
					err = errors.Join(err, s.Wait(side))
				}
				return errors.Join(err, s.Launch(k, one, x))
			})
			require.NoError(t, testenv.Keep(t, graph, err).Launch(s))
			expectCount(t, x, 2, s)
			found := g.Findings()
			if joined {
				require.Empty(t, found)
				continue
			}
			require.Len(t, found, 1)
			require.ErrorIs(t, found[0], sim.ErrRace)
			require.ErrorContains(t, found[0], "branch 2 of a graph")
			require.ErrorContains(t, found[0], "fork_test.go")
		}
	}
}

func TestABufferFromTheCaptureOrdersABranchAfterItsAllocationAndNoMore(t *testing.T) {
	r := newRig(t)
	_, k := load(t, r.d, "increment")
	for _, allocateFirst := range []bool{true, false} {
		x := counter(t, r.a, nil)
		graph, err := r.a.Capture(func() error {
			require.NoError(t, r.a.Fork(r.b))
			if !allocateFirst {
				require.NoError(t, r.a.Launch(k, one, x))
			}
			temp, err := buffer.New[int32](1, r.a, nil)
			require.NoError(t, err)
			if allocateFirst {
				require.NoError(t, r.a.Launch(k, one, x))
			}
			return errors.Join(temp.Fill(1, r.b), r.b.Launch(k, one, x), temp.Close())
		})
		require.NoError(t, testenv.Keep(t, graph, err).Launch(r.a))
		testenv.Sync(t, r.a)
		require.Equal(t, allocateFirst, len(r.Findings()) == 1, "the two launches race only if the branch did not wait")
	}
}

func TestAGraphStartsAfterABranchsEarlierWorkAndTheBranchAfterTheGraphsWaits(t *testing.T) {
	r := newRig(t)
	side := testenv.Stream(t, r.d)
	resume := r.Stall(side)
	testenv.Paint(t, r.x, 1, side)
	graph, err := r.a.Capture(func() error { return r.a.Fork(side) })
	launcher := testenv.Stream(t, r.d)
	require.NoError(t, testenv.Keep(t, graph, err).Launch(launcher))
	testenv.Held(t, launcher)
	resume()

	// The branch is given a block whose last owner is still at work, and uses it after the capture.
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	testenv.Keep(t, p, err)
	block := testenv.Allocate(t, p, 256, r.b)
	defer r.Stall(r.b)()
	testenv.Paint(t, block, 2, r.b)
	testenv.Free(t, p, r.b, block)
	graph, err = r.a.Capture(func() (err error) {
		require.NoError(t, r.a.Fork(side))
		block, err = p.Allocate(256, side)
		return err
	})
	testenv.Keep(t, graph, err)
	testenv.Held(t, side)
	testenv.Free(t, p, side, block)
}

func TestAForkThatCannotBeIsRefusedAndLeavesTheCaptureSound(t *testing.T) {
	r := newRig(t)
	closed, lent, side := testenv.Stream(t, r.d), testenv.Stream(t, r.d), testenv.Stream(t, r.d)
	require.NoError(t, closed.Close())
	elsewhere := func(call func() error) error {
		done := make(chan error)
		go func() { done <- call() }()
		return <-done
	}
	graph, err := r.a.Capture(func() error {
		require.ErrorIs(t, r.a.Fork(nil), device.ErrInvalid)
		require.ErrorIs(t, r.a.Fork(closed), device.ErrClosed)
		require.ErrorIs(t, r.a.Fork(stream.Default(r.d)), device.ErrUnsupported)
		require.ErrorIs(t, r.a.Fork(testenv.Stream(t, r.Device(1))), device.ErrWrongDevice)
		require.ErrorIs(t, lent.Use(func(uintptr) error { return r.a.Fork(lent) }), device.ErrInUse)
		require.ErrorIs(t, elsewhere(func() error { return r.a.Fork(side) }), stream.ErrCapturing)
		require.ErrorContains(t, side.Wait(r.a), "Fork makes it so")
		inner, err := r.b.Capture(func() error {
			require.ErrorIs(t, r.a.Fork(r.b), stream.ErrCapturing)
			require.ErrorIs(t, r.a.Wait(r.b), stream.ErrCapturing)
			return nil
		})
		require.NoError(t, errors.Join(err, inner.Close()))

		require.NoError(t, errors.Join(r.a.Fork(r.a), r.a.Fork(side), r.a.Fork(side)))
		require.ErrorIs(t, side.Close(), stream.ErrCapturing)
		require.ErrorIs(t, side.Sync(t.Context()), stream.ErrCapturing)
		require.ErrorIs(t, elsewhere(func() error { return side.Wait(r.a) }), stream.ErrCapturing)
		return side.Fill(r.x.Ptr, r.x.Size, []byte{7})
	})
	require.NoError(t, testenv.Keep(t, graph, err).Launch(r.a))
	testenv.Expect(t, r.x, 7, r.a)

	require.Panics(t, func() { _, _ = r.a.Capture(func() error { panic(r.a.Fork(side)) }) })
	testenv.Sync(t, r.a, side)
}

func TestLongRandomBranchesWithTemporariesKeepTheirValues(t *testing.T) {
	for seed := range uint64(testenv.Rounds(24, 600)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runRandomBranches(t, seed) })
	}
}

// A value is handed from stream to stream through temporaries, while others fill temporaries of their own.
func runRandomBranches(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	d := sim.Test(t, sim.Options{Seed: seed % 3 * seed}).Device(0)
	memory, err := stack.Build(d, []string{"pool", "arena", "binning > pool", "stats > pool > virtual"}[seed%4])
	testenv.Keep(t, memory, err)
	streams := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)}
	_, k := load(t, d, "increment")
	s, x := streams[0], counters(t, 1, streams[0], memory)
	const steps = 12
	graph, err := s.Capture(func() error {
		for i, side := range streams[1:] {
			require.NoError(t, streams[random.IntN(i+1)].Fork(side))
		}
		pick := func() *stream.Stream { return streams[random.IntN(len(streams))] }
		at := s
		value, err := x.Clone(at, memory)
		require.NoError(t, err)
		for range steps {
			noise, err := buffer.New[int32](1, pick(), memory)
			require.NoError(t, err)
			require.NoError(t, errors.Join(noise.Fill(-1, pick()), noise.Close()))
			next := pick()
			copied, err := buffer.New[int32](1, pick(), memory)
			require.NoError(t, err)
			require.NoError(t, errors.Join(next.Wait(at), buffer.CopyAll(copied, value, next), next.Launch(k, one, copied), value.Close()))
			at, value = next, copied
		}
		return errors.Join(buffer.CopyAll(x, value, at), value.Close())
	})
	require.NoError(t, err)
	require.NoError(t, errors.Join(graph.Launch(streams[1]), graph.Launch(s), graph.Close()))
	require.Equal(t, []int32{2 * steps}, counted(t, x, s))
}

func TestFailingEachDriverCallOfAForkLeavesItsStreamsUsable(t *testing.T) {
	testenv.FailEachCall(t, sim.Options{}, func(g *sim.GPU, try func(func() error)) {
		var s, side *stream.Stream
		var x *buffer.Buffer[int32]
		var graph *stream.Graph
		try(func() (err error) { s, err = stream.New(g.Device(0)); return err })
		try(func() (err error) { side, err = stream.New(g.Device(0)); return err })
		try(func() (err error) { x, err = buffer.New[int32](2, side, nil); return err })
		try(func() error { return x.Fill(0, side) })
		try(func() (err error) {
			graph, err = s.Capture(func() error {
				try(func() error { return s.Fork(side) })
				try(func() error { return x.Set(0, 1, side) })
				try(func() error { return s.Wait(side) })
				try(func() error { return buffer.Copy(x, 1, x, 0, 1, s) })
				return nil
			})
			return err
		})
		try(func() error { return graph.Launch(side) })
		got := make([]int32, 2)
		try(func() error { return x.CopyTo(t.Context(), got, side) })
		require.Equal(t, []int32{1, 1}, got)
		for _, close := range []func() error{graph.Close, x.Close, side.Close, s.Close} {
			try(close)
		}
	})
}

// Others use the same streams meanwhile. Their calls are refused or made, and spoil nothing.
func TestLongForksRaceSafelyWithOtherGoroutinesWork(t *testing.T) {
	d := sim.Test(t, sim.Options{Seed: 1}).Device(0)
	memory, err := stack.Build(d, "pool")
	testenv.Keep(t, memory, err)
	streams := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)}
	allow := func(err error) bool {
		if !errors.Is(err, stream.ErrCapturing) {
			assert.NoError(t, err)
		}
		return err == nil
	}
	var all sync.WaitGroup
	for i, s := range streams {
		side := streams[(i+1)%len(streams)]
		step := func() error {
			temp, err := buffer.New[int32](64, s, memory)
			if err != nil {
				return err
			}
			defer func() { assert.NoError(t, temp.Close()) }()
			if err := s.Fork(side); err != nil {
				return err
			}
			runtime.Gosched()
			return errors.Join(temp.Fill(1, side), s.Wait(side))
		}
		all.Go(func() {
			for range testenv.Rounds(100, 5000) {
				allow(step())
				if graph, err := s.Capture(step); allow(err) {
					allow(graph.Launch(side))
					assert.NoError(t, graph.Close())
				}
			}
		})
	}
	all.Wait()
	testenv.Sync(t, streams...)
}
