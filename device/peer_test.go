package device_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/test/modules"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// Each of these kinds of memory is opened to a peer in a way of its own.
var peerStacks = []string{"device", "async", "virtual", "pool > virtual"}

func TestEachCardHasItsOwnNames(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	a, b := g.Device(0).Info(), g.Device(1).Info()
	assert.Regexp(t, `^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, a.UUID)
	assert.Equal(t, "0000:1a:00.0", a.PCIAddress)
	assert.NotEqual(t, a.UUID, b.UUID)
	assert.NotEqual(t, a.PCIAddress, b.PCIAddress)
	assert.Empty(t, testenv.Host(t).Info().UUID)
}

func TestPeerAccessOpensMemoryFromBeforeAndAfter(t *testing.T) {
	for _, spec := range peerStacks {
		for k := 1; enableFailing(t, spec, k); k++ {
		}
	}
}

// enableFailing reports whether enabling access makes k driver calls.
func enableFailing(t *testing.T, spec string, k int) bool {
	g, err := sim.New(sim.Options{Devices: 2})
	require.NoError(t, err)
	owner, user := g.Device(0), g.Device(1)
	r, err := stack.Build(owner, spec)
	require.NoError(t, err)
	there, here := stream.Default(owner), stream.Default(user)
	before := testenv.Allocate(t, r, 3<<20, there)
	require.NoError(t, here.Wait(there))
	require.ErrorIs(t, here.Fill(before.Ptr, 1, []byte{1}), device.ErrInvalid)

	fired := g.FailCall(k)
	err = user.EnablePeerAccess(owner)
	failed := fired()
	g.FailCall(0)
	_, _, late := user.Memory() // a failure in tidying up is reported by the next call
	_, _, later := owner.Memory()
	require.Equal(t, failed, errors.Join(err, late, later) != nil, "%s, call %d", spec, k)
	require.NoError(t, user.EnablePeerAccess(owner))

	after := testenv.Allocate(t, r, 3<<20, there)
	require.NoError(t, here.Wait(there))
	for _, b := range []mr.Block{before, after} {
		require.NoError(t, here.Fill(b.Ptr, b.Size, []byte{7}))
		require.NoError(t, there.Wait(here))
		testenv.Expect(t, b, 7, there)
	}
	testenv.Free(t, r, there, before, after)
	require.NoError(t, errors.Join(r.Close(), g.Close()), "%s, call %d", spec, k)
	return failed
}

func TestAKernelReachesAPeerOneWayAndOnlyOnceAccessIsEnabled(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	require.NoError(t, g.Device(1).EnablePeerAccess(g.Device(0)))
	for user := range 2 {
		s, home := testenv.Stream(t, g.Device(1-user)), stream.Default(g.Device(user))
		x := testenv.Scratch(t, 8, home)
		require.NoError(t, errors.Join(home.Upload(t.Context(), x.Ptr, []byte{1, 0, 0, 0, 2, 0, 0, 0}), s.Wait(home)))
		m, err := s.Device().LoadPTX(string(modules.Read(t, "filter.ptx")))
		require.NoError(t, err)
		k, err := m.Kernel("reverse")
		require.NoError(t, err)
		require.NoError(t, s.Launch(k, stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 2}, SharedBytes: 8}, x.Ptr, 2))
		got := make([]byte, 8)
		err = s.Download(t.Context(), got, x.Ptr)
		if user == 0 {
			require.NoError(t, err)
			require.Equal(t, []byte{2, 0, 0, 0, 1, 0, 0, 0}, got)
		} else {
			require.ErrorIs(t, err, device.ErrLost)
			require.ErrorContains(t, g.Findings()[0], "that is memory of sim:1")
		}
	}
}

func TestCopiesBetweenCardsNeedNoPeerAccess(t *testing.T) {
	for _, spec := range peerStacks {
		t.Run(spec, func(t *testing.T) {
			g := sim.Test(t, sim.Options{Devices: 9})
			from, to := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(8))
			r, err := stack.Build(from.Device(), spec)
			testenv.Keep(t, r, err)
			src, dst := testenv.Allocate(t, r, 256, from), testenv.Scratch(t, 256, to)
			testenv.Paint(t, src, 5, from)
			require.NoError(t, to.Wait(from))
			require.NoError(t, (*core.Stream)(to).CopyPeer(uint64(dst.Ptr), (*core.Device)(to.Device()), uint64(src.Ptr), (*core.Device)(from.Device()), 256))
			testenv.Expect(t, dst, 5, to)
			testenv.Free(t, r, from, src)
		})
	}
}

func TestPeerAccessThatCannotWorkIsRefused(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 9})
	d := g.Device(0)
	for peer, want := range map[*device.Device]bool{
		d: true, g.Device(7): true, g.Device(8): false, testenv.Host(t): false, sim.Test(t, sim.Options{}).Device(0): false,
	} {
		can, err := d.CanAccessPeer(peer)
		require.NoError(t, err)
		require.Equal(t, want, can, peer)
		err = d.EnablePeerAccess(peer)
		if want {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, device.ErrUnsupported)
		}
	}
	require.NoError(t, g.Device(1).Close())
	require.ErrorIs(t, d.EnablePeerAccess(g.Device(1)), device.ErrClosed)
	require.ErrorIs(t, d.EnablePeerAccess(nil), device.ErrInvalid)
}
