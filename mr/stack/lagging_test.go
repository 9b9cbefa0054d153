package stack_test

// Streams that lag: what they cost the others, and who waits for them.

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// stalled returns n new streams, which run nothing until the test ends.
func (w world) stalled(t *testing.T, n int) (streams []*stream.Stream) {
	for range n {
		s := testenv.Stream(t, w.d)
		t.Cleanup(w.Stall(s))
		streams = append(streams, s)
	}
	return streams
}

func TestBlocksFreedBehindStalledStreamsCostAConstant(t *testing.T) {
	t.Parallel()
	specs := []string{"pool", "arena", "binning", "arena(max=1MiB)", "pool > virtual", "pool(reuse=completed)", "pool(max=1MiB, reuse=completed)"}
	for users, most := range map[int]int{1: 30, 300: 100} { // asking about one stream takes five calls
		t.Run(fmt.Sprint(users), func(t *testing.T) {
			on(t, sim.Options{NoDetector: true}, specs, func(t *testing.T, w world) {
				const blocks = 4500
				lagging := w.stalled(t, users)
				var dear int
				for i := range blocks {
					before := w.Stats().Calls
					b, user := testenv.Allocate(t, w.r, 512, w.a), lagging[i%users]
					if w.Stats().Calls-before > most {
						dear++
					}
					require.NoError(t, errors.Join(mr.UseOn(w.r, b, user), user.Fill(b.Ptr, 4, []byte{1}), w.r.Free(b, w.a)))
				}
				require.Less(t, dear, 20, "only a step of growth, or a doubling of the events, may cost more")
			})
		})
	}
}

func TestABlockOfTwoStreamsIsIdleOnceBothHavePassed(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "pool > virtual"), func(t *testing.T, w world) {
		for _, order := range [][2]*stream.Stream{{w.a, w.b}, {w.b, w.a}} {
			resume := []func(){w.Stall(order[0]), w.Stall(order[1])}
			b := testenv.Allocate(t, w.r, 4*mib, w.a)
			require.NoError(t, mr.UseOn(w.r, b, w.b))
			testenv.Paint(t, b, 1, w.a)
			testenv.Paint(t, tail(b), 2, w.b)
			testenv.Free(t, w.r, w.a, b)
			for i, want := range []int{0, 0, 4 * mib} {
				released, err := w.r.Trim(0)
				require.NoError(t, err)
				require.Equal(t, want, released)
				if i < 2 {
					resume[i]()
					testenv.Sync(t, order[i])
				}
			}
		}
	})
}

func TestABlockOfTwoStreamsIsLentAfterBoth(t *testing.T) {
	on(t, sim.Options{}, both("(initial=2MiB, max=2MiB)"), func(t *testing.T, w world) {
		for _, order := range [][2]*stream.Stream{{w.a, w.b}, {w.b, w.a}} {
			resumeFirst, resumeLast := w.Stall(order[0]), w.Stall(order[1])
			b := testenv.Allocate(t, w.r, 2*mib, w.a)
			require.NoError(t, errors.Join(mr.UseOn(w.r, b, w.b), w.b.Wait(w.c)))
			testenv.Paint(t, b, 1, w.a)
			testenv.Paint(t, tail(b), 2, w.b)
			testenv.Free(t, w.r, w.a, b)
			next := testenv.Allocate(t, w.r, 2*mib, w.c)
			testenv.Paint(t, next, 3, w.c)
			resumeFirst()
			testenv.Held(t, w.c)
			resumeLast()
			testenv.Expect(t, next, 3, w.c)
			testenv.Free(t, w.r, w.c, next)
		}
	})
}

var isolating = []string{
	"pool(reuse=completed)", "pool(reuse=Completed) > virtual", "pool(reuse=completed) > async",
	"arena(reuse=completed)", "arena(reuse=completed) > virtual",
}

func TestWithCompletedReuseNoRequestWaitsBehindAStalledOne(t *testing.T) {
	on(t, sim.Options{}, isolating, func(t *testing.T, w world) {
		for range 40 { // each ends as a cancelled request does: its stream closes with its work still queued
			s, err := stream.New(w.d)
			require.NoError(t, err)
			t.Cleanup(w.Stall(s))
			small := testenv.Allocate(t, w.r, 256, s)
			testenv.Paint(t, small, 1, s)
			large := testenv.Allocate(t, w.r, mib, s)
			testenv.Paint(t, large, 1, s)
			testenv.Free(t, w.r, s, small, large)
			require.NoError(t, s.Close())

			next, err := stream.New(w.d)
			require.NoError(t, err)
			b := testenv.Allocate(t, w.r, mib, next)
			testenv.Paint(t, b, 2, next)
			testenv.Expect(t, b, 2, next)
			require.NoError(t, errors.Join(w.r.Free(b, next), next.Close()))
		}
		require.Less(t, w.held().ReservedBytes, 128*mib)
	})
}

func TestWithCompletedReuseAFullPoolWaitsSoonerThanRefuse(t *testing.T) {
	on(t, sim.Options{}, append(both("(max=4MiB, reuse=completed)"), "pool(max=4MiB, reuse=completed) > virtual"), func(t *testing.T, w world) {
		resume := w.Stall(w.a)
		b := testenv.Allocate(t, w.r, 4*mib, w.a)
		testenv.Paint(t, b, 1, w.a)
		testenv.Free(t, w.r, w.a, b)
		next := testenv.Allocate(t, w.r, 3*mib, w.b)
		testenv.Paint(t, next, 2, w.b)
		testenv.Held(t, w.b)
		resume()
		testenv.Expect(t, next, 2, w.b)
		testenv.Free(t, w.r, w.b, next)
	})
}

func TestWithCompletedReuseAPipelineKeepsMemoryFlat(t *testing.T) {
	on(t, sim.Options{NoDetector: true}, isolating, func(t *testing.T, w world) {
		for range 200 { // the consumer's latest free has never passed when the next block is asked for
			b := testenv.Allocate(t, w.r, mib/2, w.a)
			testenv.Sync(t, w.b)
			require.NoError(t, w.b.Wait(w.a))
			resume := w.Stall(w.b)
			testenv.Paint(t, b, 1, w.b)
			testenv.Free(t, w.r, w.b, b)
			testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, mib/2, w.a))
			resume()
		}
		require.LessOrEqual(t, w.held().PeakReservedBytes, 4*mib)
	})
}

func TestAnUnknownReuseIsExplained(t *testing.T) {
	err := stack.Check("pool(reuse=never)")
	require.ErrorIs(t, err, device.ErrInvalid)
	require.ErrorContains(t, err, `"never" is not ordered or completed`)
}

func TestOthersKeepGoingWhileTheDriverHoldsUpATrim(t *testing.T) {
	on(t, sim.Options{}, append(both(""), "pool > virtual", "arena > virtual", "binning > pool", "pool > stats > virtual"), func(t *testing.T, w world) {
		kept := testenv.Allocate(t, w.r, 256, w.a)
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 8*mib, w.a), grow(t, w.r, mr.Block{}, 1, mib, w.a))
		resume := w.Stall(w.b)
		testenv.Paint(t, kept, 1, w.b)
		blocked := w.SynchronizeFrees()
		var trimmer sync.WaitGroup
		var err error
		trimmer.Go(func() { _, err = w.r.Trim(0) })
		for blocked() == 0 {
			runtime.Gosched()
		}
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 256, w.a))
		require.Equal(t, 256, w.held().LiveBytes)
		require.Positive(t, w.d.Stats().Bytes)
		resume()
		trimmer.Wait()
		require.NoError(t, err)
		testenv.Free(t, w.r, w.b, kept)
	})
}
