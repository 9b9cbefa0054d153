package buffer_test

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestAResourceAStreamAndABufferCloseInAnyOrder(t *testing.T) {
	const resource, queue, data = 0, 1, 2
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
			r, s := stackOf(t, d, "pool"), testenv.Stream(t, d)
			things := [...]io.Closer{resource: r, queue: s, data: from(t, []int{1}, s, r)}
			live := true
			for _, i := range order {
				live = live && i != data
				for range 2 {
					err := things[i].Close()
					if i == resource && live {
						require.ErrorIs(t, err, device.ErrInUse, order)
					} else {
						require.NoError(t, err, order)
					}
				}
			}
			require.NoError(t, r.Close())
			require.Zero(t, d.Stats().Bytes+d.Stats().Streams, order)
		}
	})
}

func TestABufferReturnsToTheResourceThatItCameFrom(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, first, second := testenv.Stream(t, d), stackOf(t, d, "pool"), stackOf(t, d, "pool")
		require.NoError(t, refusal(mr.SetCurrent(d, first)))
		b := from(t, []byte{1}, s, nil)
		require.NoError(t, refusal(mr.SetCurrent(d, second)))
		require.NoError(t, b.Resize(10, s))
		require.Equal(t, []int{10, 0}, []int{liveBytes(first), liveBytes(second)})
		require.NoError(t, b.Close())
		require.Zero(t, liveBytes(first))
	})
}

func TestAUseOnASecondStreamComesBeforeTheNextOwner(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, reader, r := testenv.Stream(t, d), testenv.Stream(t, d), stackOf(t, d, "pool(max=256)")
	b := from(t, []byte{1, 2}, home, r)
	require.NoError(t, reader.Wait(home))
	resume := g.Stall(reader)
	saved, err := b.Clone(reader, mr.Current(d))
	testenv.Keep(t, saved, err)
	require.NoError(t, b.Close())
	testenv.Sync(t, home) // closing made nobody wait

	next := from(t, []byte{8, 9}, home, r)
	testenv.Held(t, home)
	resume()
	require.Equal(t, []byte{8, 9}, contents(t, next, home))
	require.Equal(t, []byte{1, 2}, contents(t, saved, reader))
}

func TestAUseOnASecondStreamComesAfterTheLastOwner(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, writer, r := testenv.Stream(t, d), testenv.Stream(t, d), stackOf(t, d, "pool(max=256)")
	resume := g.Stall(home)
	require.NoError(t, from(t, []byte{1}, home, r).Close())
	b, err := buffer.New[byte](1, home, r)
	testenv.Keep(t, b, err)
	require.NoError(t, b.Fill(2, writer))
	testenv.Held(t, writer)
	resume()
	require.Equal(t, []byte{2}, contents(t, b, writer))
}

func TestCloseRacesSafelyWithUses(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, streams := stackOf(t, d, "pool"), []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)}
		for range 20 {
			b, err := buffer.New[int32](len(streams), streams[0], r)
			require.NoError(t, err)
			var wg sync.WaitGroup
			for i, s := range streams {
				wg.Go(func() {
					if err := b.Set(i, 1, s); !errors.Is(err, device.ErrClosed) {
						assert.NoError(t, errors.Join(err, b.Close()))
					}
				})
			}
			wg.Wait()
			require.Zero(t, liveBytes(r))
		}
	})
}

// lender remembers its last block, so that a test can free what a buffer has leaked.
type lender struct {
	mr.Resource
	last mr.Block
}

func (l *lender) Allocate(size int, s *stream.Stream) (_ mr.Block, err error) {
	l.last, err = l.Resource.Allocate(size, s)
	return l.last, err
}

func TestADroppedBufferIsReportedAndItsMemoryIsNotReused(t *testing.T) {
	d := testenv.Host(t)
	s, r := stream.Default(d), &lender{Resource: stackOf(t, d, "pool")}
	leaks := make(chan device.Leak, 2)
	d.OnLeak(func(l device.Leak) { leaks <- l })
	closed, err := buffer.New[int64](1, s, r)
	require.NoError(t, errors.Join(err, closed.Close()))
	require.NoError(t, refusal(buffer.From([]int64{0x0707070707070707, 0x0707070707070707}, s, r)))
	dropped := r.last

	require.Eventually(t, func() bool { runtime.GC(); return len(leaks) > 0 }, time.Minute, time.Millisecond)
	leak := <-leaks
	require.Equal(t, 16, leak.Bytes)
	require.Contains(t, leak.Stack, t.Name())
	require.ErrorContains(t, d.Close(), "containers dropped without Close (1)")

	require.NotEqual(t, dropped.Ptr, from(t, []int64{0, 0}, s, r).Ptr())
	testenv.Expect(t, dropped, 7, s)
	testenv.Free(t, r, s, dropped)
}

func TestBuffersOfAnIdleStreamThatOthersUseLeaveNothingBehind(t *testing.T) {
	d := sim.Test(t, sim.Options{NoDetector: true}).Device(0)
	home, r := testenv.Stream(t, d), stackOf(t, d, "pool(initial=1GiB)")
	first := from(t, []byte{1}, home, r).Ptr() // work that nobody waits for
	for range 1000 {
		user, err := stream.New(d)
		require.NoError(t, err)
		b, err := buffer.New[byte](1, home, r)
		require.NoError(t, err)
		require.Less(t, b.Ptr()-first, device.Ptr(200*mr.Alignment), "the earlier blocks are still pending")
		require.NoError(t, errors.Join(b.Fill(1, user), b.Close(), user.Close()))
	}
}
