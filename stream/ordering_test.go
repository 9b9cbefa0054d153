package stream_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

func TestAWaitAskedForInACaptureIsMadeEvenIfItFailsOnce(t *testing.T) {
	r := newRig(t)
	defer r.Stall(r.b)()
	testenv.Paint(t, r.y, 1, r.b)
	r.FailNamed("cuStreamWaitEvent", 1)
	_, err := r.a.Capture(func() error { return r.a.Wait(r.b) })
	require.ErrorContains(t, err, "cuStreamWaitEvent")
	testenv.Held(t, r.a)
}

func TestAMarkStandsBeforeWhatIsQueuedThroughUse(t *testing.T) {
	r := newRig(t)
	defer r.Stall(r.b)()
	testenv.Paint(t, r.y, 1, r.b)
	testenv.Paint(t, r.x, 1, r.a)
	before, gpu := mark(t, r.a), raw(r.d)
	require.NoError(t, r.a.Use(func(h uintptr) error {
		e, err := gpu.NewEvent(false)
		return errors.Join(err, gpu.Record(e, driver.Stream(handleIn(t, r.b))), gpu.Wait(driver.Stream(h), e), gpu.DestroyEvent(e))
	}))
	testenv.Held(t, r.a)
	passed, err := before.Passed()
	require.NoError(t, err)
	require.True(t, passed)
}

func handleIn(t *testing.T, s *stream.Stream) (handle uintptr) {
	require.NoError(t, s.Use(func(h uintptr) error { handle = h; return nil }))
	return handle
}

func TestAnArgumentIsFreedOnlyAfterItsLaunch(t *testing.T) {
	r := newRig(t)
	_, k := load(t, r.d, "increment")
	p, err := pool.New(mr.NewDevice(r.d), pool.Options{Max: 256})
	x := counter(t, r.a, testenv.Keep(t, p, err))
	require.NoError(t, r.b.Wait(r.a))
	defer r.Stall(r.b)()
	require.NoError(t, errors.Join(r.b.Launch(k, one, x), x.Close()))
	counter(t, r.a, p)
	testenv.Held(t, r.a)
}

// hook is an argument that calls a function while its launch is being prepared.
type hook struct {
	stream.Memory
	call func()
}

func (h hook) UseOn(s *stream.Stream) error {
	h.call()
	return h.Memory.UseOn(s)
}

func TestAnArgumentStaysInPlaceUntilItsLaunchIsQueued(t *testing.T) {
	r := newRig(t)
	m, err := r.d.LoadPTX(`.version 7.0
.target sm_70
.address_size 64
.visible .entry store(.param .u64 to, .param .u64 again, .param .u64 other) {
	.reg .b64 %rd<2>;
	ld.param.u64 %rd1, [to];
	st.global.u32 [%rd1], 1;
	ret;
}`)
	k, err := testenv.Keep(t, m, err).Kernel("store")
	require.NoError(t, err)
	for _, change := range []func(*buffer.Buffer[int32]) error{
		(*buffer.Buffer[int32]).Close,
		func(b *buffer.Buffer[int32]) error { return b.Resize(2, r.a) },
	} {
		b, err := buffer.New[int32](1, r.a, nil)
		testenv.Keep(t, b, err)
		done := make(chan error, 1)
		require.NoError(t, r.a.Launch(k, one, b, b, hook{counter(t, r.a, nil), func() {
			go func() { done <- change(b) }()
			require.Never(t, func() bool { return len(done) > 0 }, 20*time.Millisecond, time.Millisecond)
		}}))
		require.NoError(t, <-done)
	}
	x := counter(t, r.a, nil)
	require.ErrorIs(t, r.a.Launch(k, one, x, (*buffer.Buffer[int32])(nil), x), device.ErrInvalid)
}

func TestACaptureEndsOnlyOnceItsWaitsAreMade(t *testing.T) {
	r := newRig(t)
	testenv.Paint(t, r.x, 1, r.a)
	var wg sync.WaitGroup
	graph, err := r.b.Capture(func() error {
		err := r.b.Wait(r.a)
		// A slow driver call on a holds up the wait, which leaves time to look at b.
		busy := make(chan struct{})
		wg.Go(func() {
			assert.NoError(t, (*core.Stream)(r.a).Queue("", core.NoCapture, func(driver.Stream) error {
				close(busy)
				time.Sleep(20 * time.Millisecond)
				_, err := r.b.Mark()
				assert.ErrorIs(t, err, stream.ErrCapturing)
				return nil
			}))
		})
		<-busy
		return err
	})
	wg.Wait()
	testenv.Keep(t, graph, err)
}
