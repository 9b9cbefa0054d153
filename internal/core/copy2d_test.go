package core_test

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
)

func TestStridedCopiesAndFillsAgreeWithSlices(t *testing.T) {
	const size = 150_000 // over two of the simulator's pages
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		inner, block := (*core.Stream)(s), testenv.Scratch(t, size, s)
		base, want, got := uint64(block.Ptr), make([]byte, size), make([]byte, size)
		require.NoError(t, s.Fill(block.Ptr, size, []byte{0}))
		random, refused := rand.New(rand.NewPCG(3, 4)), 0
		for range 300 {
			scale := 1 << random.IntN(10)
			unit, count, height := 1<<random.IntN(3), 1+random.IntN(4), 1+random.IntN(12)
			width := unit * count
			place := func() (at, pitch int) { return unit * random.IntN(9*scale), width + unit*random.IntN(4*scale) }
			to, toPitch := place()
			from, fromPitch := place()
			if random.IntN(2) == 0 {
				fromPitch = toPitch
			}
			value := random.Uint32()
			if gpu := inner.Device().GPU(); gpu != nil {
				require.NoError(t, inner.Queue("a fill", core.MayCapture, func(h driver.Stream) error {
					return gpu.Set2D(base+uint64(from), fromPitch, value, unit, count, height, h)
				}))
			} else {
				for row := range height {
					require.NoError(t, inner.Fill(base+uint64(from+row*fromPitch), count, binary.LittleEndian.AppendUint32(nil, value)[:unit]))
				}
			}
			read := map[int]bool{}
			for i := range height * width {
				at := from + i/width*fromPitch + i%width
				want[at], read[at] = byte(value>>(8*(i%unit))), true
			}
			after, overlaps := slices.Clone(want), false
			for i := range height * width {
				at := to + i/width*toPitch + i%width
				after[at], overlaps = want[from+i/width*fromPitch+i%width], overlaps || read[at]
			}
			c := driver.Copy2D{Dst: base + uint64(to), Src: base + uint64(from), DstPitch: toPitch, SrcPitch: fromPitch, Width: width, Height: height}
			err := inner.Copy2D(c)
			if overlaps {
				require.ErrorContains(t, err, "overlap", "%+v", c)
				refused++
			} else {
				require.NoError(t, err, "%+v", c)
				want = after
			}
		}
		require.NoError(t, s.Download(t.Context(), got, block.Ptr))
		require.True(t, slices.Equal(want, got))
		require.Greater(t, refused, 20)

		for _, c := range []driver.Copy2D{
			{Width: -1, Height: 1}, {Width: 8, Height: 2, DstPitch: 7, SrcPitch: 8},
			{Width: 8, Height: math.MaxInt, DstPitch: 16, SrcPitch: 16}, {Width: 8, Height: 2, DstPitch: size, SrcPitch: 16},
		} {
			c.Dst, c.Src = base+64, base
			require.ErrorIs(t, inner.Copy2D(c), device.ErrInvalid, "%+v", c)
		}
	})
}

func TestAStridedFillRacesOnlyOnItsOwnBytes(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	a, b := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(0))
	base := uint64(testenv.Scratch(t, 8000, a).Ptr)
	column := func(s *core.Stream, offset uint64) error {
		return s.Queue("a fill", core.MayCapture, func(h driver.Stream) error { return s.Device().GPU().Set2D(base+offset, 8, 1, 4, 1, 1000, h) })
	}
	require.NoError(t, errors.Join(column((*core.Stream)(a), 0), column((*core.Stream)(b), 4)))
	require.Empty(t, g.Findings())
	require.NoError(t, column((*core.Stream)(b), 0))
	found := g.Findings()
	require.Len(t, found, 1)
	require.Equal(t, sim.Race, found[0].Kind)
	testenv.Sync(t, a, b)
}
