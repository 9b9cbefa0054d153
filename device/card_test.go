package device_test

// What a real card's driver does, and the simulator has been taught to.

import (
	"errors"
	"testing"
	"time"

	"github.com/pbnjay/memory"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestNoMoreIsPinnedThanTheHostHas(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	s, pinned := testenv.Stream(t, g.Device(0)), mr.NewPinned(g.Device(0))
	asked := g.FailNamed("cuMemHostAlloc", 1)
	for _, size := range []int{16 << 40, int(memory.TotalMemory()) + 1} {
		_, err := pinned.Allocate(size, s)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
	}
	require.False(t, asked())
}

func TestACopyBetweenPinnedBlocksDoesNotWaitForItsStream(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	s, pinned := testenv.Stream(t, g.Device(0)), mr.NewPinned(g.Device(0))
	a, b := testenv.Allocate(t, pinned, 256, s), testenv.Allocate(t, pinned, 256, s)
	defer testenv.Free(t, pinned, s, a, b)
	resume := g.Stall(s)
	defer resume()
	testenv.Paint(t, a, 1, s)
	queued := make(chan error)
	go func() { queued <- s.Copy(b.Ptr, a.Ptr, 256) }()
	select {
	case err := <-queued:
		require.NoError(t, err)
	case <-testenv.Context(t).Done():
		t.Fatal("the copy waited")
	}
	resume()
	testenv.Expect(t, b, 1, s)

	graph, err := s.Capture(func() error { return s.Copy(b.Ptr, a.Ptr, 256) })
	testenv.Keep(t, graph, err)
	testenv.Paint(t, a, 2, s)
	require.NoError(t, graph.Launch(s))
	testenv.Expect(t, b, 2, s)
}

func TestAFreeThatWaitsForTheDeviceHoldsUpNoOtherCall(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	stalled, freeing, other := testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)
	r := mr.NewDevice(d)
	x, y, dead := testenv.Scratch(t, 256, stalled), testenv.Scratch(t, 256, other), testenv.Allocate(t, r, 256, freeing)
	blocked, resume := g.SynchronizeFrees(), g.Stall(stalled)
	defer resume()
	testenv.Paint(t, x, 1, stalled)
	freed := make(chan error)
	go func() { freed <- r.Free(dead, freeing) }()
	require.Eventually(t, func() bool { return blocked() == 1 }, time.Minute, time.Millisecond)

	more := testenv.Allocate(t, r, 256, freeing)
	testenv.Paint(t, y, 2, other)
	testenv.Expect(t, y, 2, other)
	require.NoError(t, errors.Join(testenv.Stream(t, d).Close(), d.Err()))
	resume()
	require.NoError(t, <-freed)
	testenv.Free(t, r, freeing, more)
}

func TestAnotherLibrarysSynchronizeSpoilsACapture(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	s := testenv.Stream(t, g.Device(0))
	_, err := s.Capture(func() error {
		require.ErrorContains(t, g.Synchronize(0), "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED")
		return nil
	})
	require.ErrorIs(t, err, stream.ErrCapturing)
	require.NoError(t, g.Synchronize(0))
	require.ErrorIs(t, g.Synchronize(1), device.ErrInvalid)
}

func TestTheDriversPoolIsSetUpDuringACaptureWithoutSpoilingIt(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	graph, err := s.Capture(func() error {
		r, err := mr.NewAsync(d, mr.AsyncOptions{})
		testenv.Keep(t, r, err)
		return nil
	})
	testenv.Keep(t, graph, err)
}
