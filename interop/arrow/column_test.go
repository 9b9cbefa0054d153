package arrow_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	weirarrow "github.com/weir/weir/interop/arrow"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

var int32Type = arrow.PrimitiveTypes.Int32

// roundTrip sends slices of an array with nulls, and of the two values given, to the device and back.
func roundTrip[T arrow.FixedWidthType](t *testing.T, mem memory.Allocator, s *stream.Stream, typ arrow.DataType, values string) {
	t.Helper()
	whole := fromJSON(t, mem, typ, "["+strings.Repeat(values+", null, ", 7)+values+"]")
	defer whole.Release()
	for _, part := range [][2]int64{{0, 23}, {5, 22}, {9, 11}, {4, 4}} {
		want := array.NewSlice(whole, part[0], part[1])
		c, err := weirarrow.Upload[T](t.Context(), mem, want, s, nil)
		require.NoError(t, err)
		require.Equal(t, want.Len(), c.Values.Len())
		require.Equal(t, want.NullN() > 0, c.Validity != nil)
		got, err := weirarrow.Download(t.Context(), mem, c, s)
		require.NoError(t, err)
		require.True(t, array.Equal(want, got), "%v: want %v, got %v", typ, want, got)
		require.NoError(t, c.Close())
		got.Release()
		want.Release()
	}
}

func TestEveryTypeComesBackAsItWent(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, mem := testenv.Stream(t, d), allocator(t, fixedPool(t, mr.NewPinned(d)))
		plain, fixed := arrow.PrimitiveTypes, arrow.FixedWidthTypes
		roundTrip[int8](t, mem, s, plain.Int8, "-1, 2")
		roundTrip[int16](t, mem, s, plain.Int16, "-1, 2")
		roundTrip[int32](t, mem, s, plain.Int32, "-1, 2")
		roundTrip[int64](t, mem, s, plain.Int64, "-1, 2")
		roundTrip[uint8](t, mem, s, plain.Uint8, "1, 2")
		roundTrip[uint16](t, mem, s, plain.Uint16, "1, 2")
		roundTrip[uint32](t, mem, s, plain.Uint32, "1, 2")
		roundTrip[uint64](t, mem, s, plain.Uint64, "1, 2")
		roundTrip[float16.Num](t, mem, s, fixed.Float16, "0.5, -2")
		roundTrip[float32](t, mem, s, plain.Float32, "0.5, -2")
		roundTrip[float64](t, mem, s, plain.Float64, "0.1, -2")
		roundTrip[decimal.Decimal32](t, mem, s, &arrow.Decimal32Type{Precision: 5, Scale: 1}, `"1.5", "-2"`)
		roundTrip[decimal.Decimal64](t, mem, s, &arrow.Decimal64Type{Precision: 5, Scale: 1}, `"1.5", "-2"`)
		roundTrip[decimal.Decimal128](t, mem, s, &arrow.Decimal128Type{Precision: 5, Scale: 1}, `"1.5", "-2"`)
		roundTrip[decimal.Decimal256](t, mem, s, &arrow.Decimal256Type{Precision: 5, Scale: 1}, `"1.5", "-2"`)
		roundTrip[arrow.Date32](t, mem, s, fixed.Date32, "1, 2")
		roundTrip[arrow.Date64](t, mem, s, fixed.Date64, "0, 86400000")
		roundTrip[arrow.Time32](t, mem, s, fixed.Time32ms, "1, 2")
		roundTrip[arrow.Time64](t, mem, s, fixed.Time64ns, "1, 2")
		roundTrip[arrow.Timestamp](t, mem, s, fixed.Timestamp_us, "1, 2")
		roundTrip[arrow.Duration](t, mem, s, fixed.Duration_s, "1, 2")
		roundTrip[arrow.MonthInterval](t, mem, s, fixed.MonthInterval, `{"months": 1}, {"months": 2}`)
		roundTrip[arrow.DayTimeInterval](t, mem, s, fixed.DayTimeInterval, `{"days": 1}, {"milliseconds": 2}`)
		roundTrip[arrow.MonthDayNanoInterval](t, mem, s, fixed.MonthDayNanoInterval, `{"months": 1}, {"nanoseconds": 2}`)
	})
}

func TestEveryAllocatorServes(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		checked := memory.NewCheckedAllocator(memory.NewGoAllocator())
		for _, mem := range []memory.Allocator{
			checked, allocator(t, mr.NewPinned(d)), allocator(t, mr.NewManaged(d)), allocator(t, mr.NewHost(d)),
			allocator(t, mr.NewPinned(testenv.Host(t))),
		} {
			roundTrip[int32](t, mem, testenv.Stream(t, d), int32Type, "1, 2")
		}
		checked.AssertSize(t, 0)
	})
}

// filling returns an array that takes all of a fixedPool, in a slice of a buffer as Arrow's readers make them.
func filling(mem memory.Allocator, value int32) arrow.Array {
	whole := memory.NewResizableBuffer(mem)
	defer whole.Release()
	whole.Resize(poolSize)
	part := memory.SliceBuffer(whole, 64, poolSize-64)
	defer part.Release()
	values := arrow.GetData[int32](part.Bytes())
	for i := range values {
		values[i] = value
	}
	data := array.NewData(int32Type, len(values), []*memory.Buffer{nil, part}, nil, 0, 0)
	defer data.Release()
	return array.MakeFromData(data)
}

func TestPinnedArrayIsCopiedInPlaceAndMayBeReleasedAtOnce(t *testing.T) {
	gpu := sim.Test(t, sim.Options{})
	d := gpu.Device(0)
	s, mem := testenv.Stream(t, d), allocator(t, fixedPool(t, mr.NewPinned(d)))
	r, err := pool.New(mr.NewDevice(d), pool.Options{Initial: 2 * poolSize})
	testenv.Keep(t, r, err)
	resume, before := gpu.Stall(s), gpu.Stats().Bytes

	first := filling(mem, 1)
	c, err := weirarrow.Upload[int32](t.Context(), mem, first, s, r)
	testenv.Keep(t, c, err)
	first.Release()
	require.NoError(t, testenv.Blocks(t, func() error { filling(mem, 2).Release(); return nil }, resume))

	got, err := weirarrow.Download(t.Context(), mem, c, s)
	require.NoError(t, err)
	defer got.Release()
	require.True(t, slices.Equal(slices.Repeat([]int32{1}, got.Len()), got.(*array.Int32).Values()))
	require.Equal(t, before, gpu.Stats().Bytes, "no staging ring was made")
}

func TestCancelledDownloadWritesToNobodysMemory(t *testing.T) {
	gpu := sim.Test(t, sim.Options{})
	d := gpu.Device(0)
	s, mem := testenv.Stream(t, d), allocator(t, fixedPool(t, mr.NewPinned(d)))
	values, err := buffer.From(make([]int32, poolSize/4), s, nil)
	c := testenv.Keep(t, weirarrow.Column[int32]{Type: int32Type, Values: values}, err)
	resume := gpu.Stall(s)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = weirarrow.Download(ctx, mem, c, s)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, testenv.Blocks(t, func() error { filling(mem, 2).Release(); return nil }, resume))
}

func TestBadArraysAndColumnsAreErrors(t *testing.T) {
	d := testenv.GPU(t)
	s, mem := testenv.Stream(t, d), allocator(t, mr.NewPinned(d))
	heap := memory.NewGoAllocator()
	released := fromJSON(t, heap, int32Type, "[1]")
	released.Release()
	for a, want := range map[arrow.Array]error{
		nil:                 device.ErrInvalid,
		(*array.Int32)(nil): device.ErrInvalid,
		released:            device.ErrInvalid,
		fromJSON(t, heap, arrow.PrimitiveTypes.Float32, "[1]"):     device.ErrInvalid,
		fromJSON(t, heap, arrow.BinaryTypes.String, `["a"]`):       device.ErrUnsupported,
		fromJSON(t, heap, arrow.FixedWidthTypes.Boolean, "[true]"): device.ErrUnsupported,
	} {
		_, err := weirarrow.Upload[int32](t.Context(), nil, a, s, nil)
		require.ErrorIs(t, err, want)
	}

	nine := fromJSON(t, heap, int32Type, "[1, 2, 3, 4, 5, 6, 7, 8, null]")
	_, err := weirarrow.Upload[int32](t.Context(), nil, nine, nil, nil)
	require.ErrorIs(t, err, device.ErrInvalid)
	for _, bitmap := range []*memory.Buffer{nil, memory.NewBufferBytes([]byte{0})} {
		short := array.NewData(int32Type, 9, []*memory.Buffer{bitmap, nine.Data().Buffers()[1]}, nil, 1, 0)
		_, err = weirarrow.Upload[int32](t.Context(), nil, array.MakeFromData(short), s, nil)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
	c, err := weirarrow.Upload[int32](t.Context(), nil, nine, s, nil)
	require.NoError(t, err)
	require.NoError(t, c.Validity.Resize(1, s))
	for _, bad := range []weirarrow.Column[int32]{
		c, {}, {Type: int32Type}, {Values: c.Values}, {Type: arrow.FixedWidthTypes.Date32, Values: c.Values},
	} {
		_, err = weirarrow.Download(t.Context(), mem, bad, s)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
	require.NoError(t, c.Close())
	_, err = weirarrow.Download(t.Context(), nil, c, s)
	require.ErrorIs(t, err, device.ErrClosed)
}

func TestUploadThatRunsOutOfMemoryHoldsNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := fixedPool(t, mr.NewDevice(d))
		b := array.NewInt32Builder(memory.NewGoAllocator())
		b.AppendNulls(poolSize / 4) // the values fit, and then the bitmap does not
		_, err := weirarrow.Upload[int32](t.Context(), nil, b.NewArray(), testenv.Stream(t, d), r)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.Zero(t, r.Stats().LiveBytes)
	})
}
