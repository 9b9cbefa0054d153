package stack_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestTrimFindsOutByItselfThatAFreeHasPassed(t *testing.T) {
	on(t, sim.Options{}, []string{"pool", "guard"}, func(t *testing.T, w world) {
		for _, user := range []*stream.Stream{w.a, w.b} {
			b := testenv.Allocate(t, w.r, 256, w.a)
			require.NoError(t, user.Wait(w.a))
			if user != w.a {
				require.NoError(t, mr.UseOn(w.r, b, user))
			}
			testenv.Paint(t, b, 1, user)
			testenv.Free(t, w.r, w.a, b)
			for range 4 { // the simulator runs work only after it has been asked about
				_, err := w.r.Trim(0)
				require.NoError(t, err)
			}
			require.Zero(t, w.held().ReservedBytes)
		}
	})
}

func TestOneTrimTakesAGuardsIdleBlocksAllTheWayUp(t *testing.T) {
	on(t, sim.Options{}, []string{"guard > pool"}, func(t *testing.T, w world) {
		testenv.Free(t, w.r, w.a, testenv.Allocate(t, w.r, 256, w.a))
		testenv.Sync(t, w.a)
		inner, _ := mr.As[*pool.Pool](w.r)
		_, err := w.r.Upstream().(mr.Trimmer).Trim(0)
		require.NoError(t, err)
		waits := w.Stats().Waits
		_, err = inner.Trim(0)
		require.NoError(t, err)
		require.Zero(t, inner.Stats().ReservedBytes)
		require.Equal(t, waits, w.Stats().Waits)
	})
}

func TestADeclaredUseOfALargeBlockGoesPastTheBins(t *testing.T) {
	on(t, sim.Options{}, []string{"binning > pool(max=64MiB)"}, func(t *testing.T, w world) {
		defer w.Stall(w.b)()
		b := testenv.Allocate(t, w.r, 64*mib, w.a)
		require.NoError(t, mr.UseOn(w.r, b, w.b))
		testenv.Paint(t, b, 1, w.b)
		testenv.Free(t, w.r, w.a, b)
		testenv.Free(t, w.r, w.c, testenv.Allocate(t, w.r, 64*mib, w.c))
		testenv.Held(t, w.c)
	})
}

func TestANewChunkReachesAnotherStreamOnlyAfterTheOneThatAskedForIt(t *testing.T) {
	on(t, sim.Options{}, []string{"pool > async"}, func(t *testing.T, w world) {
		defer w.Stall(w.a)()
		first, second := testenv.Allocate(t, w.r, 256, w.a), testenv.Allocate(t, w.r, 256, w.b)
		testenv.Held(t, w.b)
		testenv.Free(t, w.r, w.a, first)
		testenv.Free(t, w.r, w.b, second)
	})
}

var errKept = errors.New("kept")

// keeper refuses frees while it is told to.
type keeper struct {
	mr.Resource
	refuse bool
}

func (k *keeper) Free(b mr.Block, s *stream.Stream) error {
	if k.refuse {
		return errKept
	}
	return k.Resource.Free(b, s)
}

func TestAChunkThatUpstreamWillNotTakeBackIsStillPending(t *testing.T) {
	on(t, sim.Options{}, []string{"device"}, func(t *testing.T, w world) {
		up := &keeper{Resource: w.r}
		p, err := pool.New(up, pool.Options{Max: 256})
		testenv.Keep(t, p, err)
		defer w.Stall(w.a)()
		b := testenv.Allocate(t, p, 256, w.a)
		testenv.Paint(t, b, 1, w.a)
		testenv.Free(t, p, w.a, b)
		up.refuse = true
		require.ErrorIs(t, p.Close(), errKept)
		up.refuse = false
		testenv.Free(t, p, w.b, testenv.Allocate(t, p, 256, w.b))
		testenv.Held(t, w.b)
	})
}

// A user's own suballocator tells the detector nothing, and may lend a range again in other pieces.
func TestWhatGoesBackToAUsersResourceKeepsNoBounds(t *testing.T) {
	for name, over := range map[string]func(mr.Resource) (mr.Resource, error){
		"pool":  func(up mr.Resource) (mr.Resource, error) { return pool.New(up, pool.Options{Initial: 4096}) },
		"guard": func(up mr.Resource) (mr.Resource, error) { return adapt.NewGuard(up, adapt.GuardOptions{}) },
	} {
		t.Run(name, func(t *testing.T) {
			d := sim.Test(t, sim.Options{}).Device(0)
			s, base := stream.Default(d), mr.NewDevice(d)
			all, err := base.Allocate(4<<20, s)
			require.NoError(t, err)
			slab, err := mr.FromFuncs(base.Space(),
				func(int, *stream.Stream) (device.Ptr, error) { return all.Ptr, nil },
				func(_ device.Ptr, _ int, s *stream.Stream) error { return s.Sync(t.Context()) })
			require.NoError(t, err)
			r, err := over(slab)
			require.NoError(t, err)
			b := testenv.Allocate(t, r, 100, s)
			require.NoError(t, r.Free(b, s))
			require.NoError(t, r.(io.Closer).Close())
			require.NoError(t, s.Fill(b.Ptr, 3<<20, []byte{1}))
			require.NoError(t, base.Free(all, s))
		})
	}
}
