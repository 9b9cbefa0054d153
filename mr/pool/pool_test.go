package pool_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/mrtest"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stress"
)

// The contract, and the cases that the pool shares with the arena, are tested in package stack.

const mib = 1 << 20

func newPool(t *testing.T, d *device.Device, o pool.Options) *pool.Pool {
	p, err := pool.New(mr.NewDevice(d), o)
	return testenv.Keep(t, p, err)
}

func TestBadOptionsAreRefusedAndHoldNothing(t *testing.T) {
	d := testenv.Host(t)
	for want, o := range map[string]pool.Options{
		"over the maximum of 256": {Initial: 1024, Max: 256},
		"must be from 0":          {Max: -1},
		"under the 256":           {Max: 100},
		"taking the initial size": {Initial: 1 << 45},
	} {
		_, err := pool.New(mr.NewDevice(d), o)
		require.ErrorContains(t, err, want)
	}
	_, err := pool.New(nil, pool.Options{})
	require.ErrorIs(t, err, device.ErrInvalid)
}

func TestOddSizesAreRoundedAndTheMaximumHolds(t *testing.T) {
	d := testenv.Host(t)
	require.Equal(t, 1000192, newPool(t, d, pool.Options{Initial: 1000031}).Stats().ReservedBytes)
	require.Equal(t, 999936, newPool(t, d, pool.Options{Initial: 1000031, Max: 1000031}).Stats().ReservedBytes)
}

func TestFreesCoalesceInAnyOrder(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		p, s := newPool(t, d, pool.Options{Initial: 3072, Max: 3072}), testenv.Stream(t, d)
		for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {0, 2, 1}, {1, 0, 2}} {
			var blocks [3]mr.Block
			for i := range blocks {
				blocks[i] = testenv.Allocate(t, p, 1024, s)
				testenv.Paint(t, blocks[i], 1, s)
			}
			require.Zero(t, p.Stats().LargestFree)
			for _, i := range order {
				testenv.Free(t, p, s, blocks[i])
			}
			require.Equal(t, 3072, p.Stats().LargestFree)
		}
	})
}

func TestGrowthTakesFewChunksAndLeavesLittleUnused(t *testing.T) {
	d := testenv.Fast(t)
	p, s := newPool(t, d, pool.Options{}), stream.Default(d)
	var blocks []mr.Block
	for range 1000 {
		blocks = append(blocks, testenv.Allocate(t, p, mib, s))
		require.LessOrEqual(t, p.Stats().ReservedBytes, len(blocks)*mib*5/4+2*mib)
	}
	require.Less(t, d.Stats().Blocks, 30)
	testenv.Free(t, p, s, blocks...)
}

func TestCachesKeepTheContract(t *testing.T) {
	mrtest.Run(t, func(d *device.Device) (mr.Resource, error) { return pool.NewContended(d, pool.Options{}) }, mrtest.Options{})
}

func TestCachesSurviveEveryStressScenario(t *testing.T) {
	for seed, o := range []pool.Options{{}, {Max: 16 * mib, Reuse: mr.ReuseCompleted}} {
		g := sim.Test(t, sim.Options{Seed: uint64(seed)})
		_, err := stress.Run(t.Context(), g.Device(0), func(d *device.Device) (mr.Resource, error) { return pool.NewContended(d, o) },
			stress.Options{Operations: 150, Simulator: g, Exclusive: true})
		require.NoError(t, err)
	}
}
