package suballoc

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// Memory is short here, so that every attempt of the slow path is reached.
func TestInvariantsHoldAfterEveryStep(t *testing.T) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		d := sim.Test(t, sim.Options{Capacity: 40 << 20, Seed: seed / 4}).Device(0)
		upstream := mr.NewDevice(d)
		if seed%2 == 1 {
			var err error
			upstream, err = mr.NewVirtual(d)
			require.NoError(t, err)
		}
		a := new(Allocator)
		require.NoError(t, a.Init(Config{Name: "pool", Upstream: upstream, Max: int(seed&2) * 16 << 20, Step: 2 << 20}))
		streams := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d), stream.Default(d)}
		type held struct {
			mr.Block
			on *stream.Stream
		}
		var live []held
		refusals := 0
		for step := 0; step < 500 || len(live) > 0; step++ {
			s := streams[rng.IntN(len(streams))]
			switch op := rng.IntN(20); {
			case op < 10 && step < 500:
				size := 1 + rng.IntN(1<<(12+rng.IntN(13)))
				b, err := a.Allocate(size, s)
				if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok {
					require.Less(t, oom.LargestFree, size)
					refusals++
					break
				}
				require.NoError(t, err)
				testenv.Paint(t, b, byte(size), s)
				live = append(live, held{b, s})
			case op < 18 && len(live) > 0:
				i := rng.IntN(len(live))
				require.NoError(t, s.Wait(live[i].on))
				if op == 17 {
					testenv.Expect(t, live[i].Block, byte(live[i].Size), s)
				}
				testenv.Free(t, a, s, live[i].Block)
				live = slices.Delete(live, i, i+1)
			case op == 19:
				_, err := a.Trim(rng.IntN(32 << 20))
				require.NoError(t, err)
			}
			require.NoError(t, a.Check(), "seed %d, step %d", seed, step)
			require.Equal(t, d.Stats().Bytes, a.Stats().ReservedBytes)
		}
		require.Positive(t, refusals, "seed %d", seed)
		require.NoError(t, a.Close())
		require.NoError(t, a.Check())
	}
}

func TestStreamsThatComeAndGoLeaveNoBookkeeping(t *testing.T) {
	d := testenv.GPU(t)
	a := new(Allocator)
	require.NoError(t, a.Init(Config{Name: "pool", Upstream: mr.NewDevice(d), Initial: 64 << 20, Max: 64 << 20, Step: 256}))
	for range 10000 {
		s, err := stream.New(d)
		require.NoError(t, err)
		b := testenv.Allocate(t, a, 1000, s)
		require.NoError(t, errors.Join(s.Fill(b.Ptr, 1, []byte{1}), a.Free(b, s), s.Close()))
	}
	require.Less(t, len(a.pending)+len(a.spare), 200)
	require.Less(t, d.Stats().Events, 200)
	s := stream.Default(d)
	whole := testenv.Allocate(t, a, 64<<20, s)
	testenv.Paint(t, whole, 2, s)
	testenv.Expect(t, whole, 2, s)
	testenv.Free(t, a, s, whole)
	require.NoError(t, a.Close())
}

func TestARunOfFreesAfterTheSameUsesSharesOneList(t *testing.T) {
	d := testenv.GPU(t)
	a := new(Allocator)
	require.NoError(t, a.Init(Config{Name: "pool", Upstream: mr.NewDevice(d), Initial: 1 << 20, Step: 256}))
	home, user := testenv.Stream(t, d), testenv.Stream(t, d)
	blocks := make([]mr.Block, 100)
	for i := range blocks {
		blocks[i] = testenv.Allocate(t, a, 256, home)
		require.NoError(t, a.UseOn(blocks[i], user))
		testenv.Paint(t, blocks[i], 1, user)
	}
	testenv.Free(t, a, home, blocks...)
	require.NoError(t, a.Check())
	require.Len(t, a.pending, 1)
	require.NoError(t, a.Close())
}
