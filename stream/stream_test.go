package stream_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a simulator with two streams, and a block for each to write to.
type rig struct {
	*sim.GPU
	d    *device.Device
	a, b *stream.Stream
	x, y mr.Block
}

func newRig(t *testing.T) rig {
	g := sim.Test(t, sim.Options{Devices: 2})
	r := rig{GPU: g, d: g.Device(0)}
	r.a, r.b = testenv.Stream(t, r.d), testenv.Stream(t, r.d)
	r.x, r.y = testenv.Scratch(t, 256, r.a), testenv.Scratch(t, 256, r.b)
	t.Cleanup(func() { _ = errors.Join(r.a.Sync(testenv.Context(t)), r.b.Sync(testenv.Context(t))) })
	return r
}

func mark(t *testing.T, s *stream.Stream) stream.Mark {
	t.Helper()
	m, err := s.Mark()
	require.NoError(t, err)
	return m
}

func TestWaitOrdersTwoStreams(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		all := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d, stream.Blocking()), stream.Default(d), testenv.Stream(t, d, stream.Priority(-100))}
		x := testenv.Scratch(t, 256, all[0])
		for i, from := range all {
			for j, to := range all {
				testenv.Paint(t, x, byte(4*i+j), from)
				require.NoError(t, to.Wait(from))
				testenv.Expect(t, x, byte(4*i+j), to)
			}
		}
	})
}

func TestAMarkCostsNothingUntilItIsNeeded(t *testing.T) {
	r := newRig(t)
	testenv.Paint(t, r.x, 1, r.a)
	before := r.Stats()
	first := mark(t, r.a)
	require.Equal(t, first, mark(t, r.a))
	require.Equal(t, before, r.Stats())

	require.NoError(t, r.b.WaitMark(first))
	waited := r.Stats().Calls
	require.NoError(t, errors.Join(r.b.WaitMark(first), r.b.WaitMark(stream.Mark{}), r.a.WaitMark(first)))
	require.Equal(t, waited, r.Stats().Calls, "waits that add nothing are skipped")
	require.Equal(t, 1, r.Stats().Events)
}

func TestAMarkPassesBeforeLaterWork(t *testing.T) {
	for name, later := range map[string]func(r rig) error{
		"wait": func(r rig) error { return r.a.Wait(r.b) },
		"use":  func(r rig) error { return r.a.Use(func(uintptr) error { return r.a.Wait(r.b) }) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			defer r.Stall(r.b)()
			testenv.Paint(t, r.y, 1, r.b)
			testenv.Paint(t, r.x, 1, r.a)
			m := mark(t, r.a)
			require.NoError(t, later(r))
			require.NoError(t, m.Wait(testenv.Context(t)))
			testenv.Held(t, r.a)
		})
	}
}

func TestAMarkAfterAWaitCoversTheWait(t *testing.T) {
	r := newRig(t)
	c := testenv.Stream(t, r.d)
	resume := r.Stall(r.a)
	testenv.Paint(t, r.x, 1, r.a)
	require.NoError(t, errors.Join(r.b.Wait(r.a), c.Wait(r.b)))
	testenv.Held(t, c)
	resume()
	testenv.Expect(t, r.x, 1, c)
}

func TestSyncPassesEarlierMarksAndCanBeCancelled(t *testing.T) {
	r := newRig(t)
	resume := r.Stall(r.a)
	testenv.Paint(t, r.x, 1, r.a)
	m := mark(t, r.a)
	testenv.Paint(t, r.x, 2, r.a)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, r.a.Sync(ctx), context.DeadlineExceeded)

	resume()
	testenv.Sync(t, r.a)
	before := r.Stats().Calls
	passed, err := m.Passed()
	require.True(t, passed && err == nil)
	require.Equal(t, before, r.Stats().Calls)
}

func TestAStreamThatIsNeverSyncedKeepsFewEvents(t *testing.T) {
	r := newRig(t)
	for _, s := range []*stream.Stream{r.a, stream.Default(r.d)} {
		for range 2000 {
			testenv.Paint(t, r.x, 1, s)
			mark(t, s)
		}
		testenv.Sync(t, s)
	}
	require.Less(t, r.Stats().Events, 100)
}

func TestAClosedStreamRefusesWorkAndKeepsItsOrder(t *testing.T) {
	r := newRig(t)
	resume := r.Stall(r.a)
	testenv.Paint(t, r.x, 1, r.a)
	require.NoError(t, errors.Join(r.a.Close(), r.a.Close()))
	for _, err := range []error{
		r.a.Fill(r.x.Ptr, 1, []byte{2}), r.a.Copy(r.x.Ptr, r.y.Ptr, 1), r.a.Upload(t.Context(), r.x.Ptr, []byte{2}),
		r.a.Wait(r.b), r.a.Use(func(uintptr) error { return nil }), r.a.AfterFunc(func(error) {}),
	} {
		require.ErrorIs(t, err, device.ErrClosed)
	}
	require.NoError(t, r.b.Wait(r.a))
	testenv.Held(t, r.b)
	resume()
	testenv.Expect(t, r.x, 1, r.b)
}

func TestTheDefaultStreamIsOneAndStaysOpen(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := stream.Default(d)
		require.NoError(t, s.Close())
		require.Same(t, s, stream.Default(d))
		require.Same(t, d, s.Device())
		x := testenv.Scratch(t, 8, s)
		testenv.Paint(t, x, 3, s)
		testenv.Expect(t, x, 3, s)
	})
}

func TestAPerThreadStreamBelongsToItsCall(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		other := testenv.Stream(t, d)
		x := testenv.Scratch(t, 256, other)
		var kept *stream.Stream
		failure := errors.New("the function's own")
		require.ErrorIs(t, stream.PerThread(d, func(s *stream.Stream) error {
			kept = s
			done := make(chan error)
			go func() { done <- s.Fill(x.Ptr, 1, []byte{9}) }()
			require.ErrorIs(t, <-done, stream.ErrWrongThread)
			testenv.Paint(t, x, 1, s)
			return failure
		}), failure)
		require.ErrorIs(t, kept.Fill(x.Ptr, 1, []byte{9}), device.ErrClosed)
		require.NoError(t, other.Wait(kept))
		testenv.Expect(t, x, 1, other)
		require.NoError(t, stream.PerThread(d, func(s *stream.Stream) error {
			require.Greater(t, s.ID(), kept.ID())
			return nil
		}))
	})
}

func TestAPanicInPerThreadStillClosesItsStream(t *testing.T) {
	d := testenv.GPU(t)
	require.Panics(t, func() { _ = stream.PerThread(d, func(*stream.Stream) error { panic("a user's") }) })
	require.Zero(t, d.Stats().Streams)
}

func TestWaitsCrossDevicesAndBackEnds(t *testing.T) {
	r := newRig(t)
	for _, d := range []*device.Device{r.Device(1), testenv.Host(t), sim.Test(t, sim.Options{}).Device(0)} {
		s := testenv.Stream(t, d)
		resume := r.Stall(r.a)
		testenv.Paint(t, r.x, 1, r.a)
		require.NoError(t, testenv.Blocks(t, func() error { return errors.Join(s.Wait(r.a), s.Sync(t.Context())) }, resume))
		require.NoError(t, r.a.Wait(s))
	}
}

func TestUnlockedGoroutinesNeedNoContextOfTheirOwn(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := mr.NewDevice(d)
		streams, err := stream.NewPool(d, 8)
		testenv.Keep(t, streams, err)
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				s, got := streams.Next(), []byte{0}
				b, err := r.Allocate(64, s)
				runtime.Gosched()
				err = errors.Join(err, s.Upload(t.Context(), b.Ptr, []byte{byte(i)}))
				time.Sleep(time.Microsecond)
				err = errors.Join(err, s.Download(t.Context(), got, b.Ptr))
				runtime.Gosched()
				assert.NoError(t, errors.Join(err, r.Free(b, s)))
				assert.EqualValues(t, i, got[0])
			})
		}
		wg.Wait()
	})
}

func TestAStreamPoolGoesRound(t *testing.T) {
	d := testenv.Host(t)
	_, err := stream.NewPool(d, 0)
	require.ErrorIs(t, err, device.ErrInvalid)
	p, err := stream.NewPool(d, 2)
	testenv.Keep(t, p, err)
	first, second := p.Next(), p.Next()
	require.NotSame(t, first, second)
	require.Same(t, first, p.Next())
	require.Same(t, second, p.At(uint64(p.Len()+1)))
}

func TestCallbacksRunInOrderAfterTheWorkAndMayFree(t *testing.T) {
	r := newRig(t)
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{})
	testenv.Keep(t, p, err)
	resume := r.Stall(r.a)
	calls := make(chan int, 4)
	for i, from := range []mr.Resource{p, mr.NewDevice(r.d), p, p} {
		b := testenv.Allocate(t, from, 256, r.a)
		testenv.Paint(t, b, 1, r.a)
		require.NoError(t, r.a.AfterFunc(func(err error) {
			assert.NoError(t, errors.Join(err, from.Free(b, r.b))) // the host has seen the work, so any stream will do
			calls <- i
		}))
	}
	require.NoError(t, r.a.Close())
	require.NoError(t, testenv.Blocks(t, func() error { assert.Zero(t, <-calls); return nil }, resume))
	require.Equal(t, []int{1, 2, 3}, []int{<-calls, <-calls, <-calls})
}

func TestACallbackHearsOfALostDevice(t *testing.T) {
	r := newRig(t)
	defer r.Stall(r.a)()
	testenv.Paint(t, r.x, 1, r.a)
	heard := make(chan error)
	require.NoError(t, r.a.AfterFunc(func(err error) { heard <- err }))
	r.Fault(0)
	require.ErrorIs(t, <-heard, device.ErrLost)
}

func TestTimingEventsMeasureTheWorkBetweenThem(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		x := testenv.Scratch(t, 1<<20, s)
		start, err := s.Record()
		testenv.Keep(t, start, err)
		require.NoError(t, s.Fill(x.Ptr, x.Size, []byte{1}))
		end, err := s.Record()
		require.NoError(t, err)
		elapsed, err := end.Since(t.Context(), start)
		require.NoError(t, err)
		require.Positive(t, elapsed)
		require.ErrorContains(t, d.Close(), "2 timing events")
		require.NoError(t, errors.Join(end.Close(), end.Close()))
		_, err = end.Since(t.Context(), start)
		require.ErrorIs(t, err, device.ErrClosed)
	})
}

func TestNilAndZeroValuesAreErrors(t *testing.T) {
	ctx, ok := t.Context(), testenv.Stream(t, testenv.GPU(t))
	second := func(_ any, err error) error { return err }
	for _, s := range []*stream.Stream{nil, {}, stream.Default(nil)} {
		for i, err := range []error{
			s.Sync(ctx), s.Wait(ok), ok.Wait(s), s.WaitMark(stream.Mark{}), second(s.Mark()), second(s.Record()),
			s.Use(func(uintptr) error { return nil }), ok.Use(nil), ok.AfterFunc(nil), second(ok.Capture(nil)),
			s.Upload(ctx, 256, []byte{1}), s.Download(ctx, []byte{1}, 256), s.Copy(256, 512, 1), s.Fill(256, 1, []byte{1}),
			s.Launch(nil, stream.Cover(1)), ok.Launch(new(device.Kernel), stream.Cover(1)), new(stream.Graph).Launch(ok),
			second(stream.New(nil)), second(stream.Borrow(new(device.Device), 9)), stream.PerThread(ok.Device(), nil),
			second(new(stream.Event).Since(ctx, nil)),
		} {
			require.ErrorIs(t, err, device.ErrInvalid, i)
		}
		require.NoError(t, s.Close())
		require.Zero(t, s.ID())
	}
}
