package arena_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// The contract, and the cases that the arena shares with the pool, are tested in package stack.

const mib = 1 << 20

func newArena(t *testing.T, d *device.Device, o arena.Options) *arena.Arena {
	a, err := arena.New(mr.NewDevice(d), o)
	return testenv.Keep(t, a, err)
}

func TestEachStreamHasItsOwnSuperblockUntilTheArenaIsFull(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := newArena(t, d, arena.Options{Initial: 8192, Max: 8192, Superblock: 4096})
		var blocks []mr.Block
		for range 3 {
			s := testenv.Stream(t, d)
			blocks = append(blocks, testenv.Allocate(t, a, 256, s))
			defer testenv.Free(t, a, s, blocks[len(blocks)-1])
		}
		require.Equal(t, blocks[0].Ptr+4096, blocks[1].Ptr)
		require.Equal(t, blocks[0].Ptr+256, blocks[2].Ptr)
	})
}

func TestEmptySuperblocksAreTakenBackBeforeTheArenaGrows(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := newArena(t, d, arena.Options{Initial: 4 * mib})
		for _, size := range []int{32 << 10, 32 << 10, 32 << 10, 32 << 10, 4 * mib} {
			s := testenv.Stream(t, d)
			b := testenv.Allocate(t, a, size, s)
			testenv.Paint(t, b, 1, s)
			testenv.Free(t, a, s, b)
			testenv.Sync(t, s)
		}
		require.Equal(t, 4*mib, a.Stats().PeakReservedBytes)
	})
}

func TestNoFreeWaitsForItsStream(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	a, own, other := newArena(t, d, arena.Options{}), testenv.Stream(t, d), testenv.Stream(t, d)
	defer g.Stall(own)()
	large, foreign := testenv.Allocate(t, a, 64*mib, own), testenv.Allocate(t, a, 256, own)
	testenv.Paint(t, large, 1, own)
	require.NoError(t, other.Wait(own))
	testenv.Free(t, a, own, large)
	testenv.Free(t, a, other, foreign)
	testenv.Held(t, other)
	require.Zero(t, a.Stats().LiveBlocks)
}

func TestStreamsThatComeAndGoShareOneSuperblock(t *testing.T) {
	d := testenv.Fast(t)
	a := newArena(t, d, arena.Options{Initial: 8 * mib})
	for range testenv.Rounds(2000, 10000) {
		s, err := stream.New(d)
		require.NoError(t, err)
		b := testenv.Allocate(t, a, 1000, s)
		require.NoError(t, errors.Join(s.Fill(b.Ptr, 1, []byte{1}), a.Free(b, s), s.Close()))
	}
	require.Equal(t, 7*mib, a.Stats().LargestFree)
	require.Less(t, d.Stats().Events, 200)
}

func TestMoreStreamsThanShardsAreAllServed(t *testing.T) {
	d := testenv.Host(t)
	a := newArena(t, d, arena.Options{Superblock: 256})
	owners := map[device.Ptr]bool{}
	for range 1100 {
		s := testenv.Stream(t, d)
		b := testenv.Allocate(t, a, 256, s)
		owners[b.Ptr] = true
		defer testenv.Free(t, a, s, b)
	}
	require.Len(t, owners, 1100)
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, o := range []arena.Options{{Superblock: -1}, {Superblock: 2 << 30}, {Initial: 2 * mib, Max: mib}} {
		_, err := arena.New(mr.NewDevice(testenv.Host(t)), o)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
}
