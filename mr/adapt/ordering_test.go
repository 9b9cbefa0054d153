package adapt_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/sim"
)

func TestABlockThatFailedToLeaveQuarantineWaitsForItsLastCheck(t *testing.T) {
	gpu := sim.Test(t, sim.Options{})
	d := gpu.Device(0)
	s, up := testenv.Stream(t, d), &fickle{Resource: mr.NewDevice(d)}
	g, err := adapt.NewGuard(up, adapt.GuardOptions{Quarantine: 1024})
	testenv.Keep(t, g, err)
	second := testenv.Allocate(t, g, 512, s)
	testenv.Free(t, g, s, testenv.Allocate(t, g, 512, s))
	testenv.Sync(t, s)

	resume := gpu.Stall(s)
	up.err = io.ErrNoProgress
	require.ErrorIs(t, g.Free(second, s), io.ErrNoProgress)
	up.err = nil
	released, err := g.Trim(0)
	resume()
	testenv.Free(t, g, s, second)
	require.NoError(t, err)
	require.Zero(t, released)
}

func TestCheckAndCloseWaitForWhatTheyMustLookAt(t *testing.T) {
	for _, quarantine := range []int{1, 4096} {
		d := testenv.Fast(t)
		g, s := newGuard(t, d, adapt.GuardOptions{Quarantine: quarantine}), testenv.Stream(t, d)
		for _, look := range []func() error{func() error { return g.Check(t.Context()) }, g.Close} {
			b := testenv.Allocate(t, g, 100, s)
			poke(t, b, 100, s)
			testenv.Free(t, g, s, b)
			require.ErrorIs(t, look(), adapt.ErrCorrupted)
			require.Zero(t, g.Stats().ReservedBytes)
		}
	}
}
