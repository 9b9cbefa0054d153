package buffer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
)

func TestAGraphHoldsEachBufferThatWasMadeOrUsedInItsCapture(t *testing.T) {
	for _, madeInside := range []bool{true, false} {
		d := sim.Test(t, sim.Options{}).Device(0)
		s, r := testenv.Stream(t, d), stackOf(t, d, "pool(initial=256, max=256)")
		var b *buffer.Buffer[byte]
		inside := func() (err error) {
			b, err = buffer.New[byte](1, s, r)
			return err
		}
		if !madeInside {
			require.NoError(t, inside())
			inside = func() error { return b.Fill(1, s) }
		}
		graph, err := s.Capture(inside)
		require.NoError(t, err)
		require.NoError(t, b.Close())
		_, err = r.Allocate(1, s)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.NoError(t, graph.Close())
		require.Zero(t, liveBytes(r))
	}
}

func TestABufferMadeInACaptureIsUsedOnlyAfterItsLastOwner(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, user, r := testenv.Stream(t, d), testenv.Stream(t, d), stackOf(t, d, "pool(max=256)")
	defer g.Stall(home)()
	require.NoError(t, from(t, []byte{1}, home, r).Close())
	var b *buffer.Buffer[byte]
	graph, err := home.Capture(func() (err error) {
		b, err = buffer.New[byte](1, home, r)
		return err
	})
	testenv.Keep(t, graph, err)
	require.NoError(t, testenv.Keep(t, b, nil).UseOn(user))
	testenv.Held(t, user)
}
