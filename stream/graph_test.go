package stream_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/stream"
)

func TestAGraphRunsAtEachLaunchAndInOrder(t *testing.T) {
	d := testenv.GPU(t)
	a, b, c := testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)
	_, k := load(t, d, "increment")
	x := counter(t, a, nil)
	graph, err := a.Capture(func() error { return errors.Join(a.Launch(k, one, x), a.Launch(k, one, x)) })
	require.NoError(t, err)
	require.NoError(t, errors.Join(graph.Launch(b), graph.Launch(c), graph.Launch(a)))
	expectCount(t, x, 6, a)
	require.ErrorContains(t, d.Close(), "1 graphs")
	require.NoError(t, errors.Join(graph.Close(), graph.Close()))
	require.ErrorIs(t, graph.Launch(a), device.ErrClosed)
}

func TestEveryCallDuringCaptureIsSafeOrRefused(t *testing.T) {
	d := testenv.GPU(t)
	p, err := pool.New(mr.NewDevice(d), pool.Options{})
	testenv.Keep(t, p, err)
	s, other := testenv.Stream(t, d), testenv.Stream(t, d)
	out, spare := testenv.Scratch(t, 8, s), testenv.Scratch(t, 8, other)
	testenv.Paint(t, out, 1, s)
	earlier := mark(t, s)
	second := func(_ any, err error) error { return err }

	graph, err := s.Capture(func() error {
		x, err := scalar.New(uint64(0x0707070707070707), s, p) // the pool grows for it
		require.NoError(t, err)
		elsewhere := make(chan error)
		go func() { elsewhere <- s.Fill(out.Ptr, 1, []byte{9}) }()
		for i, err := range []error{
			<-elsewhere, s.Sync(t.Context()), second(s.Mark()), second(s.Record()), second(x.Value(t.Context(), s)),
			s.Upload(t.Context(), out.Ptr, []byte{9}), other.Wait(s), s.AfterFunc(func(error) {}), s.Close(),
			second(s.Capture(func() error { return nil })),
		} {
			require.ErrorIs(t, err, stream.ErrCapturing, i)
		}
		// Other streams, and marks from before, are as usable as ever.
		testenv.Paint(t, spare, 2, other)
		testenv.Expect(t, spare, 2, other)
		testenv.Free(t, mr.Current(d), other, testenv.Allocate(t, mr.Current(d), 8, other))
		return errors.Join(earlier.Wait(t.Context()), second(p.Trim(0)), s.Copy(out.Ptr, x.Ptr(), 8), x.Close())
	})
	testenv.Keep(t, graph, err)
	testenv.Expect(t, out, 1, s)
	require.NoError(t, graph.Launch(s))
	testenv.Expect(t, out, 7, s)
}

func TestAScalarThatAGraphUsesIsHeldPastItsClose(t *testing.T) {
	r := newRig(t)
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	testenv.Keep(t, p, err)
	for _, captured := range []*stream.Stream{r.a, r.b} {
		x := counter(t, r.a, p)
		require.NoError(t, captured.Wait(r.a))
		graph, err := captured.Capture(func() error { return x.Set(5, captured) })
		require.NoError(t, errors.Join(err, x.Close()))
		_, err = p.Allocate(4, r.a)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)

		launcher := testenv.Stream(t, r.d)
		require.NoError(t, errors.Join(graph.Launch(launcher), graph.Close()))
		next := counter(t, r.a, p)
		testenv.Sync(t, r.a, launcher)
		expectCount(t, next, 0, r.a)
		require.NoError(t, next.Close())
	}
}

func TestAFailedCaptureLeavesTheStreamUsable(t *testing.T) {
	r := newRig(t)
	failure := errors.New("the function's own")
	held := testenv.Allocate(t, mr.Current(r.d), 8, r.a)
	_, err := r.a.Capture(func() error { return errors.Join(mr.Current(r.d).Free(held, r.a), failure) })
	require.ErrorIs(t, err, failure)
	require.Panics(t, func() { _, _ = r.a.Capture(func() error { panic("a user's") }) })
	for k := 1; ; k++ {
		fired := r.FailCall(k)
		graph, err := r.a.Capture(func() error { return r.a.Fill(r.x.Ptr, 1, []byte{1}) })
		done := !fired()
		r.FailCall(0)
		_, _, later := r.d.Memory() // a failure in cleaning up is reported by the next call
		require.Equal(t, done, errors.Join(err, later) == nil, k)
		require.NoError(t, graph.Close())
		testenv.Paint(t, r.x, byte(k), r.a)
		testenv.Expect(t, r.x, byte(k), r.a)
		if done {
			break
		}
	}
	require.Zero(t, r.Stats().Graphs)
}

func TestOnlyACreatedStreamOfAGPUCanBeCaptured(t *testing.T) {
	d := testenv.GPU(t)
	for _, s := range []*stream.Stream{stream.Default(d), testenv.Stream(t, d, stream.Blocking()), testenv.Stream(t, testenv.Host(t))} {
		_, err := s.Capture(func() error { return nil })
		require.ErrorIs(t, err, device.ErrUnsupported)
	}
}
