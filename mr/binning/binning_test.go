package binning_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/binning"
	"github.com/weir/weir/stream"
)

func TestARequestGoesToTheSmallestBinThatHoldsIt(t *testing.T) {
	d := testenv.Host(t)
	s := stream.Default(d)
	r, err := binning.New(mr.NewDevice(d), binning.Options{Sizes: []int{1024, 256, 1024}})
	testenv.Keep(t, r, err)
	for size, reserved := range map[int]int{1: 128 * 256, 256: 128 * 256, 257: 128 * 1024, 1024: 128 * 1024, 1025: 1025} {
		b := testenv.Allocate(t, r, size, s)
		require.Equal(t, reserved, r.Stats().ReservedBytes, size)
		require.Equal(t, size, r.Stats().LiveBytes)
		testenv.Free(t, r, s, b)
		_, err := r.Trim(0)
		require.NoError(t, err)
		require.Zero(t, d.Stats().Bytes)
	}
}

func TestFixedTakesItsBlocksSeveralAtATimeAndRefusesMore(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		f, err := binning.NewFixed(mr.NewDevice(d), binning.FixedOptions{Size: 1000, Blocks: 2})
		testenv.Keep(t, f, err)
		for i, reserved := range []int{2048, 2048, 4096} {
			defer testenv.Free(t, f, s, testenv.Allocate(t, f, 1000>>(4*i), s))
			require.Equal(t, reserved, f.Stats().ReservedBytes)
		}
		require.Equal(t, 1000, f.Stats().LargestFree)
		_, err = f.Allocate(1001, s)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.ErrorContains(t, err, "blocks of at most 1000 bytes")
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	up, tooMany := mr.NewDevice(testenv.Host(t)), make([]int, 257)
	for i := range tooMany {
		tooMany[i] = i + 1
	}
	for _, sizes := range [][]int{{0}, {256, -1}, {1 << 40}, tooMany} {
		_, err := binning.New(up, binning.Options{Sizes: sizes})
		require.ErrorIs(t, err, device.ErrInvalid)
	}
	for _, o := range []binning.FixedOptions{{Size: -1}, {Size: 1 << 40}, {Blocks: -1}, {Blocks: 1 << 20}} {
		_, err := binning.NewFixed(up, o)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
}
