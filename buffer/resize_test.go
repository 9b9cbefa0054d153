package buffer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestAMoveDuringACaptureIsRefusedAndLeavesTheBufferWhole(t *testing.T) {
	d := testenv.GPU(t)
	s, other := testenv.Stream(t, d), testenv.Stream(t, d)
	b := from(t, []float32{1, 2}, s, stackOf(t, d, "pool"))
	_, err := s.Capture(func() error { return b.Resize(100, s) })
	require.ErrorIs(t, err, stream.ErrCapturing)
	require.Equal(t, []float32{1, 2}, contents(t, b, s))

	graph, err := s.Capture(func() error {
		require.NoError(t, errors.Join(b.Resize(1, s), b.Resize(2, s), b.Set(0, 5, s)))
		refused(t, map[error][]error{stream.ErrCapturing: {b.Reserve(100, s), b.Resize(100, other)}})
		return nil
	})
	testenv.Keep(t, graph, err)
	require.NoError(t, errors.Join(b.Set(1, 6, s), graph.Launch(s)))
	require.Equal(t, []float32{5, 6}, contents(t, b, s))
}

func TestAGraphIsStaleOnceItsBufferHasMoved(t *testing.T) {
	d := testenv.GPU(t)
	s, r := testenv.Stream(t, d), stackOf(t, d, "limit(max=1KiB) > pool")
	b, err := buffer.From([]float32{1, 2}, s, r)
	_, file, line, _ := runtime.Caller(0)
	testenv.Keep(t, b, err)
	graph, err := s.Capture(func() error { return slice(t, b, 0, 1).Fill(5, s) })
	testenv.Keep(t, graph, err)
	require.ErrorIs(t, b.Resize(1000, s), mr.ErrOutOfMemory)
	require.NoError(t, graph.Launch(s), "a move that failed changed nothing")

	require.NoError(t, errors.Join(b.Reserve(100, s), b.Set(0, 7, s)))
	err = graph.Launch(s)
	require.ErrorIs(t, err, device.ErrInvalid)
	require.ErrorContains(t, err, fmt.Sprintf("the graph is stale: the buffer of 2 float32 that was made at %s:%d has moved", file, line-1))
	require.Equal(t, []float32{7, 2}, contents(t, b, s))
}

func TestOutOfMemoryCallbacksMayCloseBuffersThatAreBeingResized(t *testing.T) {
	for _, growable := range []bool{false, true} {
		testenv.Each(t, func(t *testing.T, d *device.Device) {
			var buffers [2]*buffer.Buffer[byte]
			var inside, done sync.WaitGroup
			inside.Add(len(buffers))
			s, limit := testenv.Stream(t, d), stackOf(t, d, "limit(max=100)")
			for i := range buffers {
				r, err := adapt.NewRetry(limit, adapt.RetryOptions{Retries: 1, OnOutOfMemory: func(int, error) bool {
					inside.Done()
					inside.Wait()
					return assert.NoError(t, buffers[1-i].Close())
				}})
				construct := buffer.New[byte]
				if growable {
					construct = buffer.NewGrowable[byte]
				}
				buffers[i], err = construct(map[bool]int{false: 40, true: 100}[growable], s, testenv.Keep(t, r, err))
				require.NoError(t, errors.Join(err, buffers[i].Resize(40, s)))
			}
			for _, b := range buffers {
				done.Go(func() {
					if err := b.Resize(70, s); err != nil && !errors.Is(err, device.ErrClosed) {
						assert.ErrorIs(t, err, mr.ErrOutOfMemory)
					}
				})
			}
			done.Wait()
			require.Zero(t, d.Stats().Bytes)
		})
	}
}

func TestResizesAndUsesFromManyGoroutinesLoseNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		const writers, rounds = 4, 30
		s := testenv.Stream(t, d)
		b := from(t, make([]int32, writers), s, stackOf(t, d, "pool"))
		var wg sync.WaitGroup
		for i := range writers {
			wg.Go(func() {
				for k := range int32(rounds) {
					assert.NoError(t, errors.Join(b.Set(i, k, s), b.Reserve(100+int(k), s), b.Shrink(s)))
					got, err := b.Get(t.Context(), i, s)
					assert.NoError(t, err)
					assert.Equal(t, k, got)
				}
			})
		}
		wg.Wait()
	})
}

func TestCloseDoesNotWaitForACallOnAStalledStream(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s, r := testenv.Stream(t, d), stackOf(t, d, "pool")
	b := from(t, []int32{7}, s, r)
	resume := g.Stall(s)
	var got int32
	asked := 0
	got, err := b.Get(watched{t.Context(), func() {
		asked++
		if asked == 2 { // the copy is queued, and the host waits for it
			require.NoError(t, b.Close())
			require.ErrorIs(t, b.Fill(0, s), device.ErrClosed)
			require.Equal(t, 4, liveBytes(r))
			resume()
		}
	}}, 0, s)
	require.NoError(t, err)
	require.Equal(t, []int{7, 0}, []int{int(got), liveBytes(r)})
}

// watched is a context that calls a function whenever it is asked whether it has ended.
type watched struct {
	context.Context
	call func()
}

func (w watched) Err() error {
	w.call()
	return nil
}

func TestFromGivesUpWithItsContextAndKeepsNothing(t *testing.T) {
	g := sim.Test(t, sim.Options{NoDetector: true})
	d := g.Device(0)
	s, r := testenv.Stream(t, d), stackOf(t, d, "pool")
	defer g.Stall(s)()
	ctx, cancel := context.WithCancel(t.Context())
	err := testenv.Blocks(t, func() error { return refusal(buffer.FromContext(ctx, make([]byte, 5<<20), s, r)) }, cancel)
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, liveBytes(r))
}
