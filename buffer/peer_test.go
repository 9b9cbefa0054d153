package buffer_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
)

func TestACopyBetweenGPUsProtectsItsSourceUntilItHasRun(t *testing.T) {
	for _, spec := range []string{"pool(max=256)", "pool(max=256) > async", "pool(max=256) > pinned"} {
		g := sim.Test(t, sim.Options{Devices: 2})
		near, far, r := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(1)), stackOf(t, g.Device(0), spec)
		b := from(t, count(3), near, r)
		resume := g.Stall(far)
		require.NoError(t, far.Wait(near))
		clone, err := b.Clone(far, mr.Current(g.Device(1)))
		testenv.Keep(t, clone, err)
		require.NoError(t, b.Close())

		next := from(t, []int32{7, 8, 9}, near, r)
		testenv.Held(t, near)
		resume()
		require.Equal(t, count(3), contents(t, clone, far), spec)
		require.NoError(t, errors.Join(near.Wait(far), buffer.CopyAll(slice(t, clone, 0, 2), slice(t, next, 1, 3), near), far.Wait(near)))
		require.Equal(t, []int32{8, 9, 2}, contents(t, clone, far), "pushed from the source's side")
	}
}

func TestAnyOtherUseOnAnotherGPUNeedsPeerAccess(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	near, far := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(1))
	b, there := from(t, count(4), near, nil), from(t, count(2), far, nil)
	uses := func() []error {
		return []error{b.Set(0, 5, far), b.UseOn(far), buffer.Copy2D(there, 1, b, 2, 2, 1, far), refusal(b.Get(t.Context(), 0, far))}
	}
	refused(t, map[error][]error{device.ErrWrongDevice: uses()})
	require.ErrorContains(t, b.UseOn(far), "EnablePeerAccess")
	require.NoError(t, errors.Join(g.Device(1).EnablePeerAccess(g.Device(0)), far.Wait(near)))
	require.NoError(t, errors.Join(uses()...))
	require.Equal(t, []int32{5, 2}, contents(t, there, far))
	refused(t, map[error][]error{device.ErrWrongDevice: {there.Fill(0, near), b.Resize(9, far), refusal(b.Clone(far, mr.Current(g.Device(0))))}})
}

func TestACloneOnAnotherGPUComesFromThatGPUsCurrentResource(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	near, far := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(1))
	b, err := buffer.From([]int32{7}, near, nil)
	require.NoError(t, errors.Join(err, far.Wait(near)))
	clone, err := testenv.Keep(t, b, err).Clone(far, nil)
	got, err := testenv.Keep(t, clone, err).Get(t.Context(), 0, far)
	require.NoError(t, err)
	require.EqualValues(t, 7, got)
	require.Equal(t, 1, g.Device(1).Stats().Blocks)
}

func TestACopyBetweenThePinnedBuffersOfTwoGPUsDoesNotWait(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	near, far := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(1))
	src, err := buffer.From([]int32{1, 2}, near, mr.NewPinned(g.Device(0)))
	testenv.Keep(t, src, err)
	dst, err := buffer.New[int32](2, far, mr.NewPinned(g.Device(1)))
	testenv.Keep(t, dst, err)
	resume := g.Stall(near)
	require.NoError(t, buffer.CopyAll(dst, src, near))
	resume()
	got, err := dst.Host(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int32{1, 2}, got)
}
