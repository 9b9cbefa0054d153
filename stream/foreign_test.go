package stream_test

// Weir beside another CUDA library, which these tests play through the raw driver.

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

func raw(d *device.Device) driver.GPU { return (*core.Device)(d).GPU() }

func foreignStream(t *testing.T, d *device.Device) driver.Stream {
	h, err := raw(d).NewStream(false, 0)
	require.NoError(t, err)
	return h
}

func borrow(t *testing.T, d *device.Device) (*stream.Stream, driver.Stream) {
	h := foreignStream(t, d)
	t.Cleanup(func() { require.NoError(t, raw(d).DestroyStream(h)) })
	s, err := stream.Borrow(d, uintptr(h))
	return testenv.Keep(t, s, err), h
}

func TestWorkBehindWeirsBackIsOrderedBeforeAFree(t *testing.T) {
	d := testenv.GPU(t)
	p, err := pool.New(mr.NewDevice(d), pool.Options{Max: 256})
	testenv.Keep(t, p, err)
	borrowed, handle := borrow(t, d)
	own, blocking, heir := testenv.Stream(t, d), testenv.Stream(t, d, stream.Blocking()), testenv.Stream(t, d)
	scribble := func(b mr.Block, h driver.Stream) error { return raw(d).Set(uint64(b.Ptr), 0xEE, 1, b.Size, h) }
	for _, c := range []struct {
		s    *stream.Stream
		work func(mr.Block) error
	}{
		{borrowed, func(b mr.Block) error { return errors.Join(scribble(b, handle), p.Free(b, borrowed)) }},
		{stream.Default(d), func(b mr.Block) error { return errors.Join(scribble(b, driver.Legacy), p.Free(b, stream.Default(d))) }},
		{blocking, func(b mr.Block) error { return errors.Join(scribble(b, driver.Legacy), p.Free(b, blocking)) }},
		{own, func(b mr.Block) error {
			return errors.Join(own.Use(func(h uintptr) error { mark(t, own); return scribble(b, driver.Stream(h)) }), p.Free(b, own))
		}},
		{own, func(b mr.Block) error {
			return own.Use(func(h uintptr) error { mark(t, own); return errors.Join(scribble(b, driver.Stream(h)), p.Free(b, own)) })
		}},
	} {
		b := testenv.Allocate(t, p, 256, c.s)
		testenv.Sync(t, c.s)
		require.NoError(t, c.work(b))
		b = testenv.Allocate(t, p, 256, heir)
		testenv.Paint(t, b, 1, heir)
		testenv.Sync(t, heir, c.s)
		testenv.Expect(t, b, 1, heir)
		testenv.Free(t, p, heir, b)
	}
}

func TestAMarkOnABorrowedStreamStandsBeforeItsOwnersLaterWork(t *testing.T) {
	r := newRig(t)
	s, handle := borrow(t, r.d)
	alias, err := stream.Borrow(r.d, uintptr(handle))
	testenv.Keep(t, alias, err)
	testenv.Paint(t, r.x, 1, s)
	m := mark(t, s)
	defer r.Stall(r.b)()
	testenv.Paint(t, r.y, 1, r.b)
	require.NoError(t, alias.Wait(r.b))
	require.NoError(t, m.Wait(testenv.Context(t)))
}

func TestBorrowChecksItsHandle(t *testing.T) {
	r := newRig(t)
	_, h := borrow(t, r.d)
	for handle, want := range map[uintptr]error{0: device.ErrInvalid, 2: device.ErrInvalid, uintptr(h): device.ErrWrongDevice} {
		_, err := stream.Borrow(r.Device(1), handle)
		require.ErrorIs(t, err, want)
	}
	legacy, err := stream.Borrow(r.d, 1)
	require.NoError(t, err)
	require.Same(t, stream.Default(r.d), legacy)
	_, err = stream.Borrow(testenv.Host(t), uintptr(h))
	require.ErrorIs(t, err, device.ErrUnsupported)

	r.FailNamed("cuStreamGetId", 1)
	s, err := stream.Borrow(r.d, uintptr(h))
	require.ErrorContains(t, err, "cuStreamGetId")
	require.Nil(t, s)
}

func TestABorrowedHandleThatNowMeansAnotherStreamIsRefused(t *testing.T) {
	r := newRig(t)
	s, h := borrow(t, r.d)
	require.NoError(t, raw(r.d).DestroyStream(h))
	require.Equal(t, h, foreignStream(t, r.d))
	require.ErrorIs(t, s.Fill(r.x.Ptr, 1, []byte{1}), device.ErrClosed)
	require.ErrorContains(t, s.Close(), "its owner destroyed it")
}

func TestSomeoneElsesCaptureIsNotSpoiled(t *testing.T) {
	d := testenv.GPU(t)
	p, err := pool.New(mr.NewDevice(d), pool.Options{})
	testenv.Keep(t, p, err)
	s, h := borrow(t, d)
	b := testenv.Allocate(t, p, 256, s)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, raw(d).BeginCapture(h))
	_, allocErr := p.Allocate(256, s)
	for _, err := range []error{allocErr, p.Free(b, s), s.Fill(b.Ptr, 1, []byte{1}), s.Sync(t.Context()), s.Close()} {
		require.ErrorIs(t, err, stream.ErrCapturing)
	}
	own := testenv.Stream(t, d)
	testenv.Free(t, p, own, testenv.Allocate(t, p, 64<<20, own))
	graph, err := raw(d).EndCapture(h)
	require.NoError(t, err)
	require.NoError(t, errors.Join(raw(d).DestroyGraph(graph), p.Free(b, s)))
}

func TestTheCallersContextIsLeftAsItWas(t *testing.T) {
	r := newRig(t)
	table := raw(r.d).Driver().(cuda.Table)
	out, err := hostmem.Map(8)
	require.NoError(t, err)
	defer func() { require.NoError(t, hostmem.Unmap(out, 8)) }()
	current := func() uint64 {
		require.Equal(t, cuda.Success, table.Call(cuda.CtxPopCurrent, []uintptr{uintptr(out)}))
		context := *hostmem.At[uint64](out)
		require.Equal(t, cuda.Success, table.Call(cuda.CtxPushCurrent, []uintptr{uintptr(context)}))
		return context
	}
	second := stream.Default(r.Device(1))
	require.NoError(t, second.Use(func(uintptr) error {
		mine := current()
		for k := 1; k < 40; k++ {
			r.FailCall(k)
			_ = errors.Join(r.a.Fill(r.x.Ptr, 1, []byte{1}), r.a.Sync(t.Context()))
			r.FailCall(0)
			require.Equal(t, mine, current())
			_, _, _ = r.d.Memory() // takes any failure that was left to report
		}
		return nil
	}))
	// One device's Hold does not excuse another's calls, nor its own from within a callback.
	require.NoError(t, raw(r.d).Hold(func() error {
		return second.Use(func(uintptr) error { return r.a.Fill(r.x.Ptr, 1, []byte{1}) })
	}))
}

func TestFreesOnABorrowedStreamKeepTheirOrderThoughItsOwnerDestroysItFirst(t *testing.T) {
	r := newRig(t)
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	testenv.Keep(t, p, err)
	s, h := borrow(t, r.d)
	defer r.Stall(s)()
	b := testenv.Allocate(t, p, 256, s)
	testenv.Paint(t, b, 1, s)
	testenv.Free(t, p, s, b)
	require.NoError(t, raw(r.d).DestroyStream(h))
	require.Equal(t, h, foreignStream(t, r.d))
	require.ErrorIs(t, s.Close(), device.ErrClosed)

	testenv.Held(t, s)
	testenv.Free(t, p, r.a, testenv.Allocate(t, p, 256, r.a))
	testenv.Held(t, r.a)
}
