package stack_test

// The memory of graphs: reuse within a capture, and among the graphs of a pool.

import (
	"cmp"
	"errors"
	"io"
	"testing"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/mr/stack"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

var recycling = []string{
	"pool(max=16MiB)", "pool(max=16MiB, reuse=completed) > virtual", "arena(max=16MiB)", "fixed(size=2MiB) > limit(16MiB)",
	"binning(sizes=256..64KiB) > pool(max=16MiB)", "track > limit(4MiB) > aligned(to=4KiB) > pool(max=16MiB)",
}

// relay queues a copy of one value to out, by way of a temporary block.
func relay(t testing.TB, r mr.Resource, size int, value byte, out mr.Block, s *stream.Stream) {
	t.Helper()
	temporary := testenv.Allocate(t, r, size, s)
	testenv.Paint(t, temporary, value, s)
	require.NoError(t, s.Copy(out.Ptr, temporary.Ptr, out.Size))
	testenv.Free(t, r, s, temporary)
}

func capture(t testing.TB, pool *stream.GraphPool, s *stream.Stream, fn func()) *stream.Graph {
	t.Helper()
	g, err := pool.Capture(s, func() error { fn(); return nil })
	return testenv.Keep(t, g, err)
}

func TestACaptureReusesWhatItHasFreed(t *testing.T) {
	on(t, sim.Options{}, recycling, func(t *testing.T, w world) {
		out := testenv.Scratch(t, 100, w.a)
		slot := func(i int) mr.Block { return mr.Block{Ptr: out.Ptr + device.Ptr(i), Size: 1} }
		g, err := w.a.Capture(func() error {
			for i := range 100 {
				relay(t, w.r, mib+(i%3-1)*i*1024, byte(i), slot(i), w.a)
			}
			return nil
		})
		require.NoError(t, err)
		other := testenv.Allocate(t, w.r, mib, w.a) // which is none of the graph's memory
		testenv.Paint(t, other, 200, w.a)
		require.NoError(t, errors.Join(g.Launch(w.b), g.Launch(w.c)))
		for i := range 100 {
			testenv.Expect(t, slot(i), byte(i), w.c)
		}
		testenv.Expect(t, other, 200, w.a)
		testenv.Free(t, w.r, w.a, other)
		require.ErrorIs(t, w.r.Close(), device.ErrInUse)
		require.NoError(t, g.Close())
		require.Zero(t, w.held().LiveBlocks)
	})
}

func TestACaptureReusesItsBuffersOnTheBranchesThatFollowTheirClose(t *testing.T) {
	on(t, sim.Options{}, recycling, func(t *testing.T, w world) {
		out, err := buffer.New[byte](100, w.a, nil)
		testenv.Keep(t, out, err)
		relay := func(i int, home, user *stream.Stream) {
			temporary, err := buffer.New[byte](mib, home, w.r)
			require.NoError(t, err)
			require.NoError(t, errors.Join(temporary.Fill(byte(i), user), buffer.Copy(out, i, temporary, 0, 1, user)))
			require.NoError(t, errors.Join(home.Wait(user), temporary.Close()))
		}
		g := capture(t, new(stream.GraphPool), w.a, func() {
			for i := 0; i < 99; i += 3 {
				require.NoError(t, errors.Join(w.a.Fork(w.b), w.a.Fork(w.c)))
				relay(i, w.b, w.b)
				relay(i+1, w.a, w.a) // which runs beside the first, so the detector would see them share
				relay(i+2, w.a, w.c)
				require.NoError(t, w.a.Wait(w.b))
			}
		})
		require.LessOrEqual(t, w.held().LiveBytes, 4*mib)
		got := make([]byte, 100)
		require.NoError(t, errors.Join(out.Set(99, 99, w.a), g.Launch(w.a), out.CopyTo(t.Context(), got, w.a)))
		for i := range got {
			require.EqualValues(t, i, got[i])
		}
	})
}

func TestGraphPoolsAndIsolationSurviveTheFailureOfAnyDriverCall(t *testing.T) {
	testenv.FailEachCall(t, sim.Options{}, func(g *sim.GPU, try func(func() error)) {
		var r *stack.Stack
		var streams [2]*stream.Stream
		var graphs [2]*stream.Graph
		var pool stream.GraphPool
		var out, temporary mr.Block
		try(func() (err error) { r, err = stack.Build(g.Device(0), "pool(max=4MiB, reuse=completed)"); return err })
		for i := range streams {
			try(func() (err error) { streams[i], err = stream.New(g.Device(0)); return err })
		}
		try(func() (err error) { out, err = r.Allocate(1, streams[0]); return err })
		for i, s := range streams {
			record := func() (err error) {
				if temporary, err = r.Allocate(2*mib, s); err != nil {
					return err
				}
				return errors.Join(s.Fill(temporary.Ptr, 1, []byte{byte(i)}), s.Copy(out.Ptr, temporary.Ptr, 1), r.Free(temporary, s))
			}
			try(func() (err error) { graphs[i], err = pool.Capture(s, record); return err })
		}
		for i, graph := range graphs {
			try(func() error { return graph.Launch(streams[i]) })
		}
		for _, graph := range graphs {
			try(graph.Close)
		}
		try(func() (err error) { temporary, err = r.Allocate(2*mib, streams[0]); return err })
		try(func() error { return streams[0].Fill(temporary.Ptr, 1, []byte{7}) })
		got := []byte{0}
		try(func() error { return streams[1].Download(t.Context(), got, out.Ptr) })
		require.Equal(t, []byte{1}, got)
		try(func() error { return r.Free(temporary, streams[0]) })
		try(func() error { return r.Free(out, streams[1]) })
		for _, c := range []io.Closer{r, streams[0], streams[1]} {
			try(c.Close)
		}
	})
}

func TestACaptureDoesNotReuseItsInput(t *testing.T) {
	on(t, sim.Options{}, recycling, func(t *testing.T, w world) {
		in, out, other := testenv.Allocate(t, w.r, 256, w.a), testenv.Scratch(t, 256, w.a), testenv.Scratch(t, 256, w.a)
		testenv.Paint(t, in, 1, w.a)
		g := capture(t, new(stream.GraphPool), w.a, func() {
			require.NoError(t, w.a.Copy(out.Ptr, in.Ptr, 256))
			testenv.Free(t, w.r, w.a, in)
			relay(t, w.r, 256, 2, other, w.a)
		})
		require.NoError(t, errors.Join(g.Launch(w.a), g.Launch(w.a)))
		testenv.Expect(t, out, 1, w.a)
	})
}

func TestGraphsOfAPoolHoldTheirTemporariesOnce(t *testing.T) {
	on(t, sim.Options{}, recycling, func(t *testing.T, w world) {
		var pool stream.GraphPool
		var graphs []*stream.Graph
		var outs []mr.Block
		var first int
		streams := []*stream.Stream{w.a, w.b, w.c, w.a}
		for i, s := range streams {
			outs = append(outs, testenv.Scratch(t, 256, s))
			graphs = append(graphs, capture(t, &pool, s, func() {
				held := testenv.Allocate(t, w.r, mib, s)
				relay(t, w.r, 2*mib, byte(i), outs[i], s)
				testenv.Free(t, w.r, s, held)
			}))
			first = cmp.Or(first, w.d.Stats().Bytes-(i+1)*256)
		}
		require.Equal(t, first, w.d.Stats().Bytes-4*256)

		resume := w.Stall(w.b)
		defer resume()
		require.NoError(t, errors.Join(graphs[0].Launch(w.b), graphs[0].Close(), graphs[1].Launch(w.c)))
		testenv.Held(t, w.c) // they take turns
		require.NoError(t, errors.Join(graphs[2].Launch(w.a), graphs[3].Launch(w.c), graphs[1].Close(), graphs[2].Close()))
		require.ErrorIs(t, w.r.Close(), device.ErrInUse)
		require.NoError(t, graphs[3].Close())
		require.Zero(t, w.held().LiveBlocks)
		released, err := w.r.Trim(0)
		require.NoError(t, err)
		require.Zero(t, released, "the last launch has yet to run")
		resume()
		for i, out := range outs {
			testenv.Expect(t, out, byte(i), w.c)
		}
		testenv.Sync(t, w.a, w.b)
		require.NoError(t, capture(t, &pool, w.b, func() { relay(t, w.r, mib, 9, outs[0], w.b) }).Launch(w.a))
		testenv.Expect(t, outs[0], 9, w.a)
	})
}

func TestAPoolsLaterGraphWaitsForWhatAnEarlierOneWasLent(t *testing.T) {
	on(t, sim.Options{}, both("(initial=1MiB, max=1MiB)"), func(t *testing.T, w world) {
		resume, out := w.Stall(w.c), testenv.Scratch(t, 256, w.b)
		relay(t, w.r, mib, 1, testenv.Scratch(t, 256, w.c), w.c)
		defer resume()
		var pool stream.GraphPool
		capture(t, &pool, w.a, func() { relay(t, w.r, mib, 2, out, w.a) }) // and never launched
		require.NoError(t, capture(t, &pool, w.b, func() { relay(t, w.r, mib, 3, out, w.b) }).Launch(w.b))
		testenv.Held(t, w.b)
		resume()
		testenv.Expect(t, out, 3, w.b)
	})
}

func TestABlockThatOutlivesItsCaptureIsNotFreeWhileTemporariesLieThere(t *testing.T) {
	on(t, sim.Options{}, []string{"pool(initial=1MiB, max=1MiB)"}, func(t *testing.T, w world) {
		out := testenv.Scratch(t, 256, w.a)
		var pool stream.GraphPool
		var result mr.Block
		record := func() {
			relay(t, w.r, mib, 1, out, w.a)
			result = testenv.Allocate(t, w.r, mib, w.a)
		}
		first := capture(t, &pool, w.a, record)
		resume := w.Stall(w.c)
		testenv.Paint(t, result, 2, w.c)
		testenv.Free(t, w.r, w.c, result)
		require.ErrorIs(t, refusal(w.r.Allocate(1, w.c)), mr.ErrOutOfMemory)

		second := capture(t, &pool, w.a, record)
		require.NoError(t, errors.Join(second.Launch(w.a), first.Close(), second.Close()))
		testenv.Held(t, w.a) // for the free on c
		testenv.Free(t, w.r, w.b, result)
		next := testenv.Allocate(t, w.r, mib, w.b)
		testenv.Paint(t, next, 3, w.b)
		testenv.Held(t, w.b) // for the launch
		resume()
		testenv.Expect(t, next, 3, w.b)
		testenv.Free(t, w.r, w.b, next)
	})
}

func TestMisuseOfAGraphPoolChangesNothing(t *testing.T) {
	on(t, sim.Options{Devices: 2}, []string{"pool"}, func(t *testing.T, w world) {
		var pool stream.GraphPool
		refused := func(p *stream.GraphPool, s *stream.Stream, fn func() error) error {
			g, err := p.Capture(s, fn)
			require.Nil(t, g)
			return err
		}
		out, nothing := testenv.Scratch(t, 256, w.a), func() error { return nil }
		g := capture(t, &pool, w.a, func() {
			relay(t, w.r, mib, 1, out, w.a)
			require.ErrorIs(t, refused(&pool, w.b, nothing), device.ErrInUse)
		})
		require.ErrorIs(t, refused(&pool, testenv.Stream(t, w.Device(1)), nothing), device.ErrWrongDevice)
		require.ErrorIs(t, refused(&pool, stream.Default(w.d), nothing), device.ErrUnsupported)
		require.ErrorIs(t, refused(&pool, w.a, nil), device.ErrInvalid)
		require.ErrorIs(t, refused(nil, w.a, nothing), device.ErrInvalid)
		require.ErrorIs(t, refused(&pool, w.b, func() error { relay(t, w.r, mib, 2, out, w.b); return device.ErrLost }), device.ErrLost)
		require.NoError(t, errors.Join(g.Launch(w.a), g.Close()))
		testenv.Expect(t, out, 1, w.a)
		require.Zero(t, w.held().LiveBlocks)
	})
}

func TestABlockThatABranchUsesIsNotReusedBesideIt(t *testing.T) {
	on(t, sim.Options{}, both(""), func(t *testing.T, w world) {
		first, second := testenv.Scratch(t, 256, w.a), testenv.Scratch(t, 256, w.a)
		g := capture(t, new(stream.GraphPool), w.a, func() {
			require.NoError(t, w.a.Fork(w.b))
			shared := testenv.Allocate(t, w.r, 256, w.a)
			testenv.Paint(t, shared, 1, w.a)
			require.NoError(t, errors.Join(w.a.Fork(w.b), mr.UseOn(w.r, shared, w.b), w.b.Copy(first.Ptr, shared.Ptr, 256)))
			testenv.Free(t, w.r, w.a, shared)
			relay(t, w.r, 256, 2, second, w.a)
		})
		require.NoError(t, g.Launch(w.a))
		testenv.Expect(t, first, 1, w.a)
		testenv.Expect(t, second, 2, w.a)
	})
}
