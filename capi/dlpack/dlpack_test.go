//go:build linux

package dlpack_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/dlpack"
	"github.com/weir/weir/device"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// The simulator fails the test on a race or a leak.
func TestATensorCrossesStreamsInOrder(t *testing.T) {
	d := sim.Test(t, sim.Options{}).Device(0)
	streams, err := stream.NewPool(d, 2)
	require.NoError(t, err)
	host, err := device.Open("host")
	require.NoError(t, err)
	producer, consumer := streams.At(0), streams.At(1)
	for _, form := range []dlpack.Form{dlpack.Versioned, dlpack.Legacy} {
		b, err := buffer.New[int32](6, producer, nil)
		require.NoError(t, err)
		require.NoError(t, b.Fill(7, producer))
		_, err = dlpack.Export(t.Context(), b, dlpack.Layout{Shape: []int64{7}}, form, consumer)
		require.ErrorIs(t, err, device.ErrInvalid)
		tensor, err := dlpack.Export(t.Context(), b, dlpack.Layout{}, form, consumer)
		require.NoError(t, err)

		_, _, err = dlpack.Import[float32](tensor, consumer)
		require.ErrorIs(t, err, device.ErrInvalid)
		_, _, err = dlpack.Import[int32](tensor, stream.Default(host))
		require.ErrorIs(t, err, device.ErrWrongDevice)
		same, layout, err := dlpack.Import[int32](tensor, consumer)
		require.NoError(t, err)
		assert.Equal(t, dlpack.Layout{Type: dlpack.DataType{Bits: 32, Lanes: 1}, Shape: []int64{6}, Strides: []int64{1}}, layout)
		last, err := same.Get(t.Context(), 5, consumer)
		require.NoError(t, err)
		assert.EqualValues(t, 7, last)
		require.NoError(t, same.Close())
		assert.Eventually(t, func() bool { return b.Len() == 0 }, time.Minute, time.Millisecond, "the deleter closes b")
	}
	require.NoError(t, streams.Close())
	require.NoError(t, host.Close())
}

func TestTheBytesOfALayout(t *testing.T) {
	const refused = -1
	for _, c := range []struct {
		shape, strides []int64
		bytes          int
	}{
		{nil, nil, 4}, {[]int64{3, 5}, nil, 60}, {[]int64{3, 0}, nil, 0}, {[]int64{3, 5}, []int64{0, 2}, 36},
		{[]int64{1, 2}, []int64{-9, 1}, 8}, {[]int64{2}, []int64{-1}, refused}, {[]int64{-1}, nil, refused},
		{[]int64{2}, []int64{1, 1}, refused}, {[]int64{1 << 32, 1 << 32, 1 << 32}, nil, refused}, {[]int64{3}, []int64{math.MaxInt64}, refused},
	} {
		bytes, err := dlpack.Layout{Type: dlpack.DataType{Code: 2, Bits: 32, Lanes: 1}, Shape: c.shape, Strides: c.strides}.Bytes()
		if err != nil {
			bytes = refused
		}
		assert.Equal(t, c.bytes, bytes, "%v", c)
	}
}
