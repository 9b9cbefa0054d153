package stack_test

// Failures that users of other allocators have met, on each suballocator that they apply to.

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

// world is a simulator with a stack and three streams.
type world struct {
	*sim.GPU
	d       *device.Device
	r       *stack.Stack
	a, b, c *stream.Stream
}

func build(t testing.TB, d *device.Device, spec string) *stack.Stack {
	t.Helper()
	r, err := stack.Build(d, spec)
	return testenv.Keep(t, r, err)
}

func (w world) held() mr.Stats {
	r, _ := mr.As[mr.Reporter](w.r)
	return r.Stats()
}

func on(t *testing.T, o sim.Options, specs []string, fn func(t *testing.T, w world)) {
	for _, spec := range specs {
		t.Run(spec, func(t *testing.T) {
			g := sim.Test(t, o)
			d := g.Device(0)
			fn(t, world{g, d, build(t, d, spec), testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)})
		})
	}
}

// both is the pool and the arena, with the same arguments.
func both(rest string) []string { return []string{"pool" + rest, "arena" + rest} }

func TestARequestThatSpansTwoStreamsFreesWaitsForBoth(t *testing.T) {
	const full = "(initial=64MiB, max=64MiB)"
	on(t, sim.Options{}, append(both(full), both(full+" > virtual")...), func(t *testing.T, w world) {
		var blocks []mr.Block
		for range 64 {
			blocks = append(blocks, testenv.Allocate(t, w.r, mib, w.c))
		}
		resumeA, resumeB := w.Stall(w.a), w.Stall(w.b)
		for i, b := range blocks {
			s := []*stream.Stream{w.a, w.b}[i%2]
			testenv.Paint(t, b, 1, s)
			testenv.Free(t, w.r, s, b)
		}
		before := w.Stats().Allocations
		whole := testenv.Allocate(t, w.r, 64*mib, w.c)
		require.Equal(t, before, w.Stats().Allocations)
		testenv.Paint(t, whole, 2, w.c)
		resumeA()
		testenv.Held(t, w.c)
		resumeB()
		testenv.Expect(t, whole, 2, w.c)
		testenv.Free(t, w.r, w.c, whole)
	})
}

func TestAnIdleChunkIsTradedForALargerOne(t *testing.T) {
	on(t, sim.Options{}, both("(initial=256, max=1024)"), func(t *testing.T, w world) {
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 1024, w.a))
		require.Equal(t, 1024, w.d.Stats().PeakBytes)
	})
}

func TestTrimTakesIdleChunksAndLeavesPendingOnes(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "pool > virtual", "arena > virtual", "fixed(size=8MiB, blocks=1)", "binning(sizes=16MiB)"), func(t *testing.T, w world) {
		var blocks []mr.Block
		for range 4 {
			blocks = append(blocks, testenv.Allocate(t, w.r, 8*mib, w.a))
		}
		chunk := w.held().ReservedBytes / 4
		testenv.Paint(t, blocks[0], 1, w.a)
		testenv.Sync(t, w.a)
		resume := w.Stall(w.b)
		testenv.Paint(t, blocks[1], 2, w.b)
		testenv.Free(t, w.r, w.b, blocks[1])
		testenv.Free(t, w.r, w.a, blocks[2:]...)
		for _, want := range []int{2 * chunk, chunk} {
			released, err := w.r.Trim(0)
			require.NoError(t, err)
			require.Equal(t, want, released)
			resume()
			testenv.Sync(t, w.b)
		}
		require.Equal(t, mr.Stats{LiveBlocks: 1, LiveBytes: 8 * mib, ReservedBytes: chunk, PeakReservedBytes: 4 * chunk}, w.held())
		require.Equal(t, chunk, w.d.Stats().Bytes)
		testenv.Expect(t, blocks[0], 1, w.a)
		testenv.Free(t, w.r, w.a, blocks[0])
	})
}

func TestTrimKeepsWhatItIsAskedTo(t *testing.T) {
	on(t, sim.Options{}, both("(initial=16MiB) > virtual"), func(t *testing.T, w world) {
		released, err := w.r.Trim(5 * mib)
		require.NoError(t, err)
		require.Equal(t, 12*mib, released)
		_, err = w.r.Trim(-1)
		require.ErrorIs(t, err, device.ErrInvalid)
	})
}

func TestABlockOfAPerThreadStreamSurvivesDefragmentation(t *testing.T) {
	on(t, sim.Options{}, both("(initial=4MiB, max=4MiB)"), func(t *testing.T, w world) {
		require.NoError(t, stream.PerThread(w.d, func(own *stream.Stream) error {
			b := testenv.Allocate(t, w.r, 256, own)
			testenv.Paint(t, b, 1, own)
			_, err := w.r.Allocate(4*mib, w.a)
			require.ErrorIs(t, err, mr.ErrOutOfMemory)
			require.NoError(t, w.b.Wait(own))
			return w.r.Free(b, w.b)
		}))
		whole := testenv.Allocate(t, w.r, 4*mib, w.c)
		testenv.Paint(t, whole, 2, w.c)
		testenv.Expect(t, whole, 2, w.c)
		testenv.Free(t, w.r, w.c, whole)
	})
}

var oneBlock = append(both("(initial=1MiB, max=1MiB)"), "fixed > limit(max=1MiB)", "pool > pool(max=1MiB)")

func handleOf(t *testing.T, s *stream.Stream) (handle uintptr) {
	require.NoError(t, s.Use(func(h uintptr) error { handle = h; return nil }))
	return handle
}

func TestANewStreamWithAnOldHandleWaitsForTheOldOne(t *testing.T) {
	on(t, sim.Options{}, oneBlock, func(t *testing.T, w world) {
		handle := handleOf(t, w.a)
		resume := w.Stall(w.a)
		x := testenv.Allocate(t, w.r, mib, w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		require.NoError(t, w.a.Close())

		heir := testenv.Stream(t, w.d)
		require.Equal(t, handle, handleOf(t, heir))
		require.NotEqual(t, w.a.ID(), heir.ID())
		y := testenv.Allocate(t, w.r, mib, heir)
		require.Equal(t, x.Ptr, y.Ptr)
		testenv.Paint(t, y, 2, heir)
		testenv.Held(t, heir)
		resume()
		testenv.Expect(t, y, 2, heir)
		testenv.Free(t, w.r, heir, y)
	})
}

func TestAFailedRequestLosesNoOrdering(t *testing.T) {
	on(t, sim.Options{}, oneBlock, func(t *testing.T, w world) {
		resume := w.Stall(w.a)
		x := testenv.Allocate(t, w.r, mib, w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		_, err := w.r.Allocate(2*mib, w.b)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		testenv.Sync(t, w.b) // it got nothing, so it waits for nothing

		y := testenv.Allocate(t, w.r, mib, w.c)
		testenv.Paint(t, y, 2, w.c)
		resume()
		testenv.Expect(t, y, 2, w.c)
		testenv.Free(t, w.r, w.c, y)
	})
}

func TestCloseWaitsForWorkBeforeAFree(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "pool > virtual", "binning", "pool > pool", "guard > pool"), func(t *testing.T, w world) {
		resume := w.Stall(w.a)
		x := testenv.Allocate(t, w.r, 1024, w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		require.NoError(t, testenv.Blocks(t, w.r.Close, resume))
		require.Zero(t, w.d.Stats().Bytes)
	})
}

func TestAWaitStandsAtTheFreeAndNotBehindLaterWork(t *testing.T) {
	on(t, sim.Options{}, oneBlock, func(t *testing.T, w world) {
		other := testenv.Scratch(t, 256, w.c)
		x := testenv.Allocate(t, w.r, mib, w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		defer w.Stall(w.c)()
		testenv.Paint(t, other, 1, w.c)
		require.NoError(t, w.a.Wait(w.c))

		y := testenv.Allocate(t, w.r, mib, w.b)
		testenv.Paint(t, y, 2, w.b)
		testenv.Expect(t, y, 2, w.b)
		testenv.Free(t, w.r, w.b, y)
	})
}

func TestIdleMemoryIsNotHeldUpByAStalledNeighbour(t *testing.T) {
	on(t, sim.Options{}, both("(initial=8MiB)"), func(t *testing.T, w world) {
		defer w.Stall(w.a)()
		x := testenv.Allocate(t, w.r, 256, w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		y := testenv.Allocate(t, w.r, 256, w.b)
		testenv.Paint(t, y, 2, w.b)
		testenv.Expect(t, y, 2, w.b)
		testenv.Free(t, w.r, w.b, y)
	})
}

func TestAllocateWaitsForPendingChunksOnlyIfThatCouldHelp(t *testing.T) {
	specs := append(both(""), "pool > virtual", "pool(max=16MiB)", "pool > limit(max=16MiB)", "binning(sizes=6MiB) > limit(max=16MiB)")
	on(t, sim.Options{Capacity: 16 * mib}, specs, func(t *testing.T, w world) {
		x, kept := testenv.Allocate(t, w.r, 6*mib, w.a), testenv.Allocate(t, mr.Current(w.d), 256, w.a)
		resume := w.Stall(w.a)
		testenv.Paint(t, x, 1, w.a)
		testenv.Free(t, w.r, w.a, x)
		_, err := w.r.Allocate(17*mib, w.b)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)

		var y mr.Block
		allocate := func() (err error) { y, err = w.r.Allocate(12*mib, w.b); return err }
		if w.r.Layers()[1] == "virtual" { // it grows in place, and leaves the waiting to the stream
			require.NoError(t, allocate())
			resume()
		} else {
			require.NoError(t, testenv.Blocks(t, allocate, resume))
		}
		testenv.Paint(t, y, 2, w.b)
		testenv.Free(t, w.r, w.b, y)
		testenv.Free(t, mr.Current(w.d), w.a, kept)
	})
}

func TestPerThreadStreamsOfTwoWorkersAreDistinct(t *testing.T) {
	on(t, sim.Options{}, oneBlock, func(t *testing.T, w world) {
		// Each call may land on another thread, or on the same one.
		for round := range 20 {
			var resume func()
			freed, reused := make(chan struct{}), make(chan struct{})
			var wg sync.WaitGroup
			wg.Go(func() {
				assert.NoError(t, stream.PerThread(w.d, func(s *stream.Stream) error {
					defer func() { close(freed); <-reused }()
					resume = w.Stall(s)
					x, err := w.r.Allocate(mib, s)
					return errors.Join(err, s.Fill(x.Ptr, 4096, []byte{0xFF}), w.r.Free(x, s))
				}))
			})
			<-freed
			runtime.Gosched()
			require.NoError(t, stream.PerThread(w.d, func(s *stream.Stream) error {
				defer close(reused)
				y := testenv.Allocate(t, w.r, mib, s)
				testenv.Paint(t, y, byte(round), s)
				testenv.Held(t, s)
				resume()
				testenv.Expect(t, y, byte(round), s)
				return w.r.Free(y, s)
			}))
			wg.Wait()
		}
	})
}

func TestADeclaredUseDelaysReuseAndBlocksNobody(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "binning", "async", "aligned > pool", "guard > pool"), func(t *testing.T, w world) {
		saved := testenv.Scratch(t, 4096, w.b)
		x := testenv.Allocate(t, w.r, 4096, w.a)
		testenv.Paint(t, x, 1, w.a)
		require.NoError(t, w.b.Wait(w.a))
		resume := w.Stall(w.b)
		require.NoError(t, errors.Join(mr.UseOn(w.r, x, w.b), w.b.Copy(saved.Ptr, x.Ptr, 4096), w.r.Free(x, w.a)))
		testenv.Sync(t, w.a)

		y := testenv.Allocate(t, w.r, 4096, w.a)
		testenv.Paint(t, y, 2, w.a)
		resume()
		testenv.Expect(t, y, 2, w.a)
		testenv.Expect(t, saved, 1, w.b)
		testenv.Free(t, w.r, w.a, y)
	})
}

func TestMemoryThatAGraphUsesIsGivenToNobody(t *testing.T) {
	on(t, sim.Options{}, append(both("(max=4MiB)"), "pool(max=4MiB) > virtual", "pool(max=4MiB) > async", "pool > pool(max=4MiB)"), func(t *testing.T, w world) {
		var x mr.Block
		graph, err := w.a.Capture(func() error {
			x = testenv.Allocate(t, w.r, 3*mib, w.a) // it must grow for this
			testenv.Paint(t, x, 1, w.a)
			return w.r.Free(x, w.a)
		})
		require.NoError(t, err)
		_, err = w.r.Allocate(3*mib, w.a)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.ErrorIs(t, w.r.Close(), device.ErrInUse)

		resume := w.Stall(w.b)
		require.NoError(t, errors.Join(graph.Launch(w.b), graph.Close()))
		y := testenv.Allocate(t, w.r, 3*mib, w.c)
		require.Equal(t, x.Ptr, y.Ptr)
		testenv.Paint(t, y, 2, w.c)
		testenv.Held(t, w.c)
		resume()
		testenv.Expect(t, y, 2, w.c)
		testenv.Free(t, w.r, w.c, y)
	})
}

func TestAGraphWaitsForTheLastOwnerOfItsBlocks(t *testing.T) {
	on(t, sim.Options{}, oneBlock, func(t *testing.T, w world) {
		resume := w.Stall(w.b)
		x := testenv.Allocate(t, w.r, mib, w.b)
		testenv.Paint(t, x, 1, w.b)
		testenv.Free(t, w.r, w.b, x)
		graph, err := w.a.Capture(func() error {
			x = testenv.Allocate(t, w.r, mib, w.a)
			testenv.Paint(t, x, 2, w.a)
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, graph.Launch(w.c))
		testenv.Held(t, w.c)
		resume()
		testenv.Expect(t, x, 2, w.c)
		require.NoError(t, errors.Join(graph.Close(), w.r.Free(x, w.c)))
	})
}

func TestAPoolOverVirtualMemoryGrowsInPlaceAndTrimsHoles(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, s := build(t, d, "pool > virtual"), testenv.Stream(t, d)
		a, hole, c := testenv.Allocate(t, r, 3*mib, s), testenv.Allocate(t, r, 8*mib, s), testenv.Allocate(t, r, 3*mib, s)
		require.Equal(t, a.Ptr+11*mib, c.Ptr)
		require.Equal(t, 14*mib, d.Stats().Bytes)
		require.NoError(t, errors.Join(s.Fill(a.Ptr, a.Size, []byte{1}), s.Fill(c.Ptr, c.Size, []byte{3}), r.Free(hole, s)))
		testenv.Sync(t, s)
		released, err := r.Trim(0)
		require.NoError(t, err)
		require.Equal(t, 6*mib, released) // the pages from 4 to 10 MiB

		again := testenv.Allocate(t, r, 8*mib, s)
		require.Equal(t, hole.Ptr, again.Ptr)
		require.Equal(t, 14*mib, d.Stats().PeakBytes)
		require.NoError(t, s.Fill(again.Ptr, again.Size, []byte{2}))
		testenv.Expect(t, mr.Block{Ptr: a.Ptr + 3*mib - 256, Size: 256}, 1, s)
		testenv.Expect(t, c, 3, s)
		testenv.Free(t, r, s, a, again, c)
	})
}

func TestAFailureWhileMappingIsUndone(t *testing.T) {
	on(t, sim.Options{}, []string{"pool > virtual", "virtual"}, func(t *testing.T, w world) {
		for call, times := range map[string]int{"cuMemCreate": 8, "cuMemMap": 8, "cuMemSetAccess": 1} {
			for k := 1; k <= times; k++ {
				fired := w.FailNamed(call, k)
				_, err := w.r.Allocate(16*mib, w.a)
				require.ErrorContains(t, err, call)
				require.True(t, fired())
				require.Zero(t, w.Stats().Bytes)
			}
		}
		setTwice := w.FailNamed("cuMemSetAccess", 2)
		b := testenv.Allocate(t, w.r, 16*mib, w.a)
		require.False(t, setTwice())
		testenv.Paint(t, b, 1, w.a)
		w.FailNamed("cuMemUnmap", 1)
		if err := w.r.Free(b, w.a); err != nil {
			testenv.Free(t, w.r, w.a, b)
		} else {
			require.ErrorContains(t, w.r.Close(), "cuMemUnmap")
		}
	})
}

func TestTwoDevicesAreKeptApart(t *testing.T) {
	on(t, sim.Options{Devices: 2}, append(both(""), "pool > virtual"), func(t *testing.T, w world) {
		second := w.Device(1)
		r, s := build(t, second, "pool(initial=1024, max=1024)"), testenv.Stream(t, second)
		_, err := w.r.Allocate(16, s)
		require.ErrorIs(t, err, device.ErrWrongDevice)
		require.ErrorContains(t, err, "is on sim:1, not on sim:0")

		x, y := testenv.Allocate(t, w.r, 16, w.a), testenv.Allocate(t, r, 16, s)
		resume := w.Stall(w.a)
		testenv.Paint(t, x, 1, w.a)
		require.NoError(t, s.Use(func(uintptr) error { // device 1 is current in here
			testenv.Free(t, w.r, w.a, x)
			released, err := w.r.Trim(0)
			require.Zero(t, released)
			return err
		}))
		require.NoError(t, s.Wait(w.a))
		testenv.Held(t, s)
		resume()
		testenv.Free(t, r, s, y)
	})
}

func TestAFreeSucceedsWhileItsStreamCloses(t *testing.T) {
	on(t, sim.Options{NoDetector: true}, []string{"device", "async", "pool", "guard > pool"}, func(t *testing.T, w world) {
		for range testenv.Rounds(50, 5000) {
			s, err := stream.New(w.d)
			require.NoError(t, err)
			b := testenv.Allocate(t, w.r, 256, s)
			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, w.r.Free(b, s)) })
			wg.Go(func() { assert.NoError(t, s.Close()) })
			wg.Wait()
		}
	})
}

func TestABlockThatAGraphHoldsKeepsEveryLayerOpen(t *testing.T) {
	on(t, sim.Options{}, []string{"stats > pool", "stats > aligned > pool", "limit(max=1MiB) > device"}, func(t *testing.T, w world) {
		b := testenv.Allocate(t, w.r, 256, w.a)
		graph, err := w.a.Capture(func() error { return w.r.Free(b, w.a) })
		require.NoError(t, err)
		require.ErrorIs(t, w.r.Close(), device.ErrInUse)
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 256, w.a))
		require.NoError(t, graph.Close())
	})
}
