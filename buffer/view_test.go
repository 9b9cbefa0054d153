package buffer_test

import (
	"errors"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func slice[T any](t *testing.T, a buffer.Array[T], i, j int) buffer.View[T] {
	t.Helper()
	v, err := a.Slice(i, j)
	require.NoError(t, err)
	return v
}

func count(n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i)
	}
	return values
}

// refused checks that each error is of its class.
func refused(t *testing.T, classes map[error][]error) {
	t.Helper()
	for want, errs := range classes {
		for i, err := range errs {
			require.ErrorIs(t, err, want, "case %d", i)
		}
	}
}

func TestAViewHasItsOwnIndicesAndTouchesOnlyItsRange(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		ctx, s := t.Context(), testenv.Stream(t, d)
		b := from(t, count(8), s, nil)
		middle := slice(t, b, 2, 7)
		inner := slice(t, middle, 1, 3)
		require.Equal(t, []int{5, 2, 12}, []int{middle.Len(), inner.Len(), int(inner.Ptr() - b.Ptr())})
		require.NoError(t, errors.Join(inner.Fill(-1, s), middle.Set(4, 60, s), middle.CopyFromAt(ctx, []int32{20}, 0, s)))
		require.Equal(t, []int32{0, 1, 20, -1, -1, 5, 60, 7}, contents(t, b, s))

		require.NoError(t, errors.Join(inner.CopyFrom(ctx, []int32{30, 40}, s), buffer.CopyAll(slice(t, b, 0, 2), inner, s)))
		got := make([]int32, 5)
		require.NoError(t, middle.CopyTo(ctx, got, s))
		require.Equal(t, []int32{20, 30, 40, 5, 60}, got)
		clone, err := slice(t, b, 0, 3).Clone(s, nil)
		require.Equal(t, []int32{30, 40, 20}, contents(t, testenv.Keep(t, clone, err), s))
		require.NoError(t, slice(t, b, 8, 8).Fill(9, s))
	})
}

func TestAViewFollowsItsBufferAndEndsWithIt(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		b := from(t, count(4), s, nil)
		v := slice(t, b, 2, 4)
		require.NoError(t, errors.Join(b.Resize(1000, s), v.Fill(9, s), b.Resize(4, s)))
		require.Equal(t, []int32{0, 1, 9, 9}, contents(t, b, s))
		require.NoError(t, b.Resize(3, s))
		require.ErrorContains(t, v.Fill(0, s), "its buffer has shrunk to 12 bytes")
		require.Zero(t, v.Ptr())
		require.Equal(t, []int32{0, 1, 9}, contents(t, b, s))
		require.NoError(t, b.Close())
		require.ErrorIs(t, v.Fill(0, s), device.ErrClosed)
		require.Zero(t, v.Len())
	})
}

func TestAViewsUseOnAnotherStreamComesBeforeTheNextOwner(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, writer, r := testenv.Stream(t, d), testenv.Stream(t, d), stackOf(t, d, "pool(max=256)")
	b, err := buffer.New[byte](4, home, r)
	require.NoError(t, err)
	resume := g.Stall(writer)
	require.NoError(t, errors.Join(slice(t, b, 1, 2).Fill(1, writer), b.Close()))
	next := from(t, []byte{6, 7, 8}, home, r)
	testenv.Held(t, home)
	resume()
	require.Equal(t, []byte{6, 7, 8}, contents(t, next, home))
}

func TestAViewKeepsItsBufferFromBeingReportedAsDropped(t *testing.T) {
	d := testenv.Host(t)
	s, r := stream.Default(d), &lender{Resource: mr.NewDevice(d)}
	var leaks atomic.Int32
	d.OnLeak(func(device.Leak) { leaks.Add(1) })
	b, err := buffer.New[byte](2, s, r)
	require.NoError(t, err)
	v := slice(t, b, 0, 1)
	for range 3 {
		runtime.GC()
	}
	require.Zero(t, leaks.Load())
	require.NoError(t, v.Fill(1, s))
	require.Eventually(t, func() bool { runtime.GC(); return leaks.Load() == 1 }, time.Minute, time.Millisecond)
	testenv.Free(t, r, s, r.last)
}

func TestReinterpretingKeepsTheBytes(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		b := from(t, []float32{0, 1, -2, 0}, s, nil)
		bits, err := buffer.Reinterpret[uint32](slice(t, b, 1, 3))
		require.NoError(t, err)
		x, err := bits.Get(t.Context(), 1, s)
		require.NoError(t, err)
		require.Equal(t, math.Float32bits(-2), x)
		pairs, err := buffer.Reinterpret[complex64](b)
		require.NoError(t, errors.Join(err, pairs.Set(1, 3+4i, s)))
		require.Equal(t, []float32{0, 1, 3, 4}, contents(t, b, s))
		require.Equal(t, 2, pairs.Len())
	})
}

func TestAStridedCopyIsOneDriverCall(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		src, dst := from(t, count(12), s, nil), from(t, make([]int32, 8), s, nil) // 3 × 4, and rows at a stride of 3
		calls := func(fn func() error) uint64 {
			testenv.Sync(t, s)
			before := d.Stats().DriverCalls
			require.NoError(t, fn())
			return d.Stats().DriverCalls - before
		}
		plain := calls(func() error { return buffer.Copy(dst, 0, src, 0, 1, s) })
		require.Equal(t, plain, calls(func() error { return buffer.Copy2D(dst, 3, slice(t, src, 2, 12), 4, 3, 2, s) }))
		require.Equal(t, []int32{2, 3, 0, 6, 7, 0, 10, 11}, contents(t, dst, s))

		require.NoError(t, buffer.Copy2D(slice(t, src, 1, 12), 4, src, 4, 3, 1, s)) // one column to the next
		require.Equal(t, []int32{0, 0, 2, 3, 4, 4, 6, 7, 8, 8, 10, 11}, contents(t, src, s))
		require.NoError(t, errors.Join(buffer.Copy2D(dst, math.MaxInt, src, math.MaxInt, 1, 1, s), buffer.Copy2D(dst, 0, src, 0, 9, 0, s)))
	})
}

func TestMisuseOfAViewIsRefusedAndChangesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		ctx, s := t.Context(), testenv.Stream(t, d)
		b, closed := from(t, count(6), s, nil), from(t, count(1), s, nil)
		v, stale := slice(t, b, 1, 4), slice(t, closed, 0, 1)
		require.NoError(t, closed.Close())
		var zero buffer.View[int32]
		var none *buffer.Buffer[int32]
		refused(t, map[error][]error{
			device.ErrInvalid: {
				refusal(b.Slice(-1, 2)), refusal(b.Slice(3, 2)), refusal(b.Slice(0, 7)), refusal(v.Slice(0, 4)), refusal(b.Slice(math.MinInt, math.MaxInt)),
				refusal(none.Slice(0, 0)), refusal(zero.Slice(0, 0)), zero.Fill(1, s), zero.UseOn(s), refusal(zero.Host(ctx)), refusal(zero.Clone(s, nil)),
				zero.Advise(buffer.ReadMostly), zero.Prefetch(mr.Device, s), refusal(none.Ready()), refusal(none.Detach(s)),
				v.Set(3, 0, s), refusal(v.Get(ctx, -1, s)), v.CopyFrom(ctx, count(6), s), v.CopyFromAt(ctx, count(2), 2, s), v.Fill(0, nil),
				buffer.CopyAll(b, v, s), buffer.CopyAll(v, slice(t, b, 2, 5), s), buffer.CopyAll(v, nil, s), buffer.CopyAll(none, v, s),
				refusal(buffer.Reinterpret[int64](v)), refusal(buffer.Reinterpret[int64](slice(t, b, 1, 3))),
				refusal(buffer.Reinterpret[*int](b)), refusal(buffer.Reinterpret[struct{}](b)), refusal(buffer.Reinterpret[byte](none)),
				buffer.Copy2D(v, 2, b, 2, 2, 2, s), buffer.Copy2D(b, 1, b, 3, 2, 2, s), buffer.Copy2D(b, 3, b, 3, -1, 1, s),
				buffer.Copy2D(b, 3, slice(t, b, 1, 6), 3, 2, 2, s), buffer.Copy2D(b, math.MaxInt, v, 1, 2, 1, s),
			},
			device.ErrClosed: {
				refusal(closed.Slice(0, 0)), stale.Fill(0, s), stale.UseOn(s), buffer.CopyAll(slice(t, b, 0, 1), stale, s),
				refusal(buffer.Reinterpret[byte](stale)), refusal(new(buffer.Buffer[int32]).Slice(0, 0)),
			},
			device.ErrWrongDevice: {v.Fill(0, stream.Default(testenv.Host(t))), buffer.CopyAll(slice(t, b, 0, 1), slice(t, b, 1, 2), stream.Default(testenv.Host(t)))},
		})
		require.Equal(t, count(6), contents(t, b, s))
		require.Zero(t, zero.Len()+int(zero.Ptr()))
	})
}

func TestElementsOfNoSizeTakeNoMemory(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		b := from(t, make([]struct{}, 3), s, mr.NewPinned(d))
		require.NoError(t, errors.Join(b.Resize(5, s), slice(t, b, 1, 5).Fill(struct{}{}, s)))
		elements, err := b.Host(t.Context())
		require.NoError(t, err)
		require.Equal(t, []int{5, 0}, []int{len(elements), d.Stats().Bytes})
	})
}
