package scalar_test

import (
	"errors"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func value[T any](t *testing.T, x *scalar.Scalar[T], s *stream.Stream) T {
	t.Helper()
	v, err := x.Value(testenv.Context(t), s)
	require.NoError(t, err)
	return v
}

func roundTrip[T any](t *testing.T, s *stream.Stream, first, second T) {
	x, err := scalar.New(first, s, nil)
	testenv.Keep(t, x, err)
	clone, err := x.Clone(s, nil)
	testenv.Keep(t, clone, err)
	require.NoError(t, x.Set(second, s))
	require.Equal(t, second, value(t, x, s))
	require.Equal(t, first, value(t, clone, s))
	require.Same(t, s, clone.Stream())
}

func TestEveryKindOfValueIsReadBack(t *testing.T) {
	type body struct {
		At   [3]float64
		Tag  uint16
		Live bool
	}
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		roundTrip(t, s, true, false)
		roundTrip(t, s, int8(-128), 127)
		roundTrip(t, s, int16(-2), 0x0102)
		roundTrip(t, s, uint64(math.MaxUint64), 1<<40|7)
		roundTrip(t, s, complex(1.5, -2), 0)
		roundTrip(t, s, [3]byte{1, 2, 3}, [3]byte{4, 4, 5})
		roundTrip(t, s, body{[3]float64{1, 1, 2}, 7, true}, body{})
		roundTrip(t, s, struct{}{}, struct{}{})

		zero, err := scalar.New(math.Copysign(0, -1), s, nil)
		require.True(t, math.Signbit(value(t, testenv.Keep(t, zero, err), s)))
	})
}

func TestSetTakesItsValueAtTheCall(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	s := testenv.Stream(t, g.Device(0))
	x, err := scalar.New(int64(0), s, nil)
	testenv.Keep(t, x, err)
	copies, err := buffer.New[int64](2, s, nil)
	testenv.Keep(t, copies, err)

	resume := g.Stall(s)
	v := new(int64)
	for i := range device.Ptr(2) {
		*v++
		require.NoError(t, errors.Join(x.Set(*v, s), s.Copy(copies.Ptr()+8*i, x.Ptr(), 8)))
	}
	*v = -1
	runtime.GC()
	resume()
	got := make([]int64, 2)
	require.NoError(t, copies.CopyTo(t.Context(), got, s))
	require.Equal(t, []int64{1, 2}, got)
}

func TestAScalarThatCannotBeSetIsGivenBack(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s := testenv.Stream(t, d)
	g.FailNamed("cuMemsetD32Async", 1)
	x, err := scalar.New(int32(1), s, mr.NewDevice(d))
	require.ErrorContains(t, err, "cuMemsetD32Async")
	require.Zero(t, d.Stats().Bytes)
	require.ErrorIs(t, x.Set(2, s), device.ErrInvalid)
	require.NoError(t, x.Close())
}
