package adapt_test

import (
	"fmt"
	"strings"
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

// unwatched runs fn on host and on a simulator that leaves the findings to the guard.
func unwatched(t *testing.T, fn func(t *testing.T, d *device.Device)) {
	t.Run("host", func(t *testing.T) { fn(t, testenv.Host(t)) })
	t.Run("gpu", func(t *testing.T) { fn(t, testenv.Fast(t)) })
}

func newGuard(t *testing.T, d *device.Device, o adapt.GuardOptions) *adapt.Guard {
	g, err := adapt.NewGuard(newPool(t, d, pool.Options{}), o)
	return testenv.Keep(t, g, err)
}

func poke(t *testing.T, b mr.Block, offset int, s *stream.Stream) {
	require.NoError(t, s.Fill(b.Ptr+device.Ptr(offset), 1, []byte{0}))
}

func TestAWriteInEitherZoneIsFoundWithItsOffset(t *testing.T) {
	unwatched(t, func(t *testing.T, d *device.Device) {
		heard := 0
		g, s := newGuard(t, d, adapt.GuardOptions{OnCorruption: func(error) { heard++ }}), testenv.Stream(t, d)
		for _, offset := range []int{-256, -1, 0, 99, 100, 355} {
			b := testenv.Allocate(t, g, 100, s)
			poke(t, b, offset, s)
			testenv.Free(t, g, s, b)
			err := g.Check(t.Context())
			if 0 <= offset && offset < b.Size {
				require.NoError(t, err)
				continue
			}
			require.ErrorIs(t, err, adapt.ErrCorrupted)
			require.ErrorContains(t, err, fmt.Sprintf("offset %d of the block of 100 bytes", offset))
			require.ErrorContains(t, err, "guard_test.go")
		}
		require.Equal(t, 4, heard)
	})
}

func TestFreshAndFreedMemoryIsPoisoned(t *testing.T) {
	unwatched(t, func(t *testing.T, d *device.Device) {
		g, s := newGuard(t, d, adapt.GuardOptions{}), testenv.Stream(t, d)
		b := testenv.Allocate(t, g, 100, s)
		testenv.Expect(t, b, 0xFF, s)
		testenv.Free(t, g, s, b)
		testenv.Expect(t, b, 0xFE, s)
		poke(t, b, 42, s)
		testenv.Sync(t, s)
		require.Regexp(t, "offset 42 of the block of 100 bytes at .*, after it was freed", g.Close())
	})
}

func TestPoisonIsCheckedInStreamOrderAndNothingWaits(t *testing.T) {
	gpu := sim.Test(t, sim.Options{NoDetector: true})
	d := gpu.Device(0)
	g, s := newGuard(t, d, adapt.GuardOptions{Quarantine: 2048}), testenv.Stream(t, d)
	resume := gpu.Stall(s)
	for i := range 20 { // each block leaves the quarantine, and has a new owner, before any work runs
		b := testenv.Allocate(t, g, 512, s)
		testenv.Paint(t, b, 1, s)
		testenv.Free(t, g, s, b)
		if i == 3 {
			poke(t, b, 7, s)
		}
		require.LessOrEqual(t, g.Stats().ReservedBytes, 2048)
	}
	err := testenv.Blocks(t, func() error { return g.Check(t.Context()) }, resume)
	require.ErrorContains(t, err, "offset 7 of the block of 512 bytes")
	require.Equal(t, 1, strings.Count(err.Error(), adapt.ErrCorrupted.Error()))
}

func TestAFreeIsNotHeldUpByAnotherStreamsQuarantine(t *testing.T) {
	gpu := sim.Test(t, sim.Options{})
	d := gpu.Device(0)
	g, stalled, s := newGuard(t, d, adapt.GuardOptions{Quarantine: 2048}), testenv.Stream(t, d), testenv.Stream(t, d)
	blocks := []mr.Block{testenv.Allocate(t, g, 512, s), testenv.Allocate(t, g, 512, s), testenv.Allocate(t, g, 512, s)}
	defer gpu.Stall(stalled)()
	testenv.Free(t, g, stalled, testenv.Allocate(t, g, 512, stalled))
	testenv.Free(t, g, s, blocks...)
	testenv.Sync(t, s)
	released, err := g.Trim(0)
	require.NoError(t, err)
	require.Equal(t, []int{1024, 1024}, []int{released, g.Stats().ReservedBytes})
}

func TestManyFindingsAreSummedUp(t *testing.T) {
	d := testenv.Host(t)
	g, s := newGuard(t, d, adapt.GuardOptions{}), stream.Default(d)
	for range 20 {
		b := testenv.Allocate(t, g, 1, s)
		poke(t, b, 1, s)
		testenv.Free(t, g, s, b)
	}
	require.ErrorContains(t, g.Check(t.Context()), "and 4 more blocks")
	require.NoError(t, g.Check(t.Context()))
}

func TestAStalledStreamCostsAGuardAConstantAndHidesNoOthersDamage(t *testing.T) {
	gpu := sim.Test(t, sim.Options{NoDetector: true})
	d, heard := gpu.Device(0), 0
	g := newGuard(t, d, adapt.GuardOptions{Quarantine: 1 << 20, OnCorruption: func(error) { heard++ }})
	stalled, s := testenv.Stream(t, d), testenv.Stream(t, d)
	resume := gpu.Stall(stalled)
	defer resume()
	damaged := testenv.Allocate(t, g, 100, s)
	for range 600 {
		b, before := testenv.Allocate(t, g, 100, stalled), gpu.Stats().Calls
		testenv.Free(t, g, stalled, b)
		require.Less(t, gpu.Stats().Calls-before, 300)
	}
	poke(t, damaged, 100, s)
	testenv.Free(t, g, s, damaged)
	testenv.Sync(t, s)
	for range 350 {
		testenv.Free(t, g, stalled, testenv.Allocate(t, g, 100, stalled))
	}
	require.Equal(t, 1, heard)
	resume()
	require.ErrorIs(t, g.Check(t.Context()), adapt.ErrCorrupted)
}
