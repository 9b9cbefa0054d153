package arena_test

import (
	"errors"
	"fmt"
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

func newArena(t testing.TB, d *device.Device, o arena.Options) *arena.Arena {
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
	require.Equal(t, 8*mib, a.Stats().ReservedBytes)
	require.Equal(t, 8*mib, a.Stats().LargestFree)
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
	for _, o := range []arena.Options{{Superblock: -1}, {Reuse: 2}, {Superblock: 2 << 30}, {Initial: 2 * mib, Max: mib}} {
		_, err := arena.New(mr.NewDevice(testenv.Host(t)), o)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
}

func TestLargestFreeCountsEmptySuperblocks(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := newArena(t, d, arena.Options{Initial: 32 * mib, Max: 32 * mib})
		streams := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d)}
		var blocks []mr.Block
		for i := range 50 {
			blocks = append(blocks, testenv.Allocate(t, a, mib/2, streams[i%2]))
			testenv.Paint(t, blocks[i], 1, streams[i%2])
		}
		for i, b := range blocks[1:] {
			testenv.Free(t, a, streams[(i+1)%2], b)
		}
		require.Equal(t, 31*mib, a.Stats().LargestFree)
		testenv.Free(t, a, streams[0], blocks[0])
		require.Equal(t, 32*mib, a.Stats().LargestFree)
		testenv.Free(t, a, streams[1], testenv.Allocate(t, a, 32*mib, streams[1]))
	})
}

// The slow paths all allocate on Go's heap, so a count of zero shows that none is taken.
func TestPairsOnManyStreamsSettleOnTheQuickPaths(t *testing.T) {
	for _, o := range []arena.Options{{}, {Max: 128 * mib}, {Max: 128 * mib, Reuse: mr.ReuseCompleted}} {
		for _, live := range []int{0, 8 << 20} {
			for _, n := range []int{256, 1500} {
				d := testenv.Fast(t)
				pairs := manyStreams(t, d, newArena(t, d, o), n, live)
				for range 20 {
					pairs()
				}
				before := d.Stats().DriverCalls
				require.Zero(t, testing.AllocsPerRun(2, pairs), "%+v, %d streams, %d live", o, n, live)
				require.Equal(t, before, d.Stats().DriverCalls)
			}
		}
	}
}

// manyStreams spreads live bytes over n streams, and returns a function that allocates and frees once on each.
func manyStreams(t testing.TB, d *device.Device, a *arena.Arena, n, live int) func() {
	streams := make([]*stream.Stream, n)
	for i := range streams {
		streams[i] = testenv.Stream(t, d)
		kept := testenv.Allocate(t, a, live/n, streams[i])
		t.Cleanup(func() { testenv.Free(t, a, streams[i], kept) })
	}
	return func() {
		for _, s := range streams {
			b, err := a.Allocate(4096, s)
			if err == nil {
				err = a.Free(b, s)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
}

func BenchmarkPairOnManyStreams(b *testing.B) {
	for _, n := range []int{128, 256, 1024, 4096} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			d := testenv.Fast(b)
			pairs := manyStreams(b, d, newArena(b, d, arena.Options{Max: 128 * mib}), n, 8<<20)
			for b.Loop() {
				pairs()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/op")
		})
	}
}
