package buffer_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/stream"
)

func from[T any](t *testing.T, src []T, s *stream.Stream, r mr.Resource) *buffer.Buffer[T] {
	t.Helper()
	b, err := buffer.From(src, s, r)
	return testenv.Keep(t, b, err)
}

func contents[T any](t *testing.T, b *buffer.Buffer[T], s *stream.Stream) []T {
	t.Helper()
	got := make([]T, b.Len())
	require.NoError(t, b.CopyTo(testenv.Context(t), got, s))
	return got
}

func stackOf(t *testing.T, d *device.Device, spec string) *stack.Stack {
	t.Helper()
	r, err := stack.Build(d, spec)
	return testenv.Keep(t, r, err)
}

func liveBytes(r mr.Resource) int {
	reporter, _ := mr.As[mr.Reporter](r)
	return reporter.Stats().LiveBytes
}

func refusal[T any](_ T, err error) error { return err }

func TestElementsAndRangesAreReadAndWritten(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		ctx, s := t.Context(), testenv.Stream(t, d)
		b, other := from(t, make([]int16, 6), s, nil), from(t, []int16{-1, -2}, s, nil)
		require.NoError(t, errors.Join(b.Fill(7, s), b.Set(0, 42, s), b.CopyFromAt(ctx, []int16{1, 2}, 1, s)))
		require.Equal(t, []int16{42, 1, 2, 7, 7, 7}, contents(t, b, s))
		require.NoError(t, errors.Join(buffer.Copy(b, 4, b, 0, 2, s), buffer.Copy(b, 3, other, 1, 1, s), buffer.Copy(other, 0, b, 2, 1, s)))
		require.Equal(t, []int16{42, 1, 2, -2, 42, 1}, contents(t, b, s))
		require.Equal(t, []int16{2, -2}, contents(t, other, s))

		part := make([]int16, 2)
		require.NoError(t, b.CopyToAt(ctx, part, 2, s))
		require.Equal(t, []int16{2, -2}, part)
		last, err := b.Get(ctx, 5, s)
		require.NoError(t, err)
		require.EqualValues(t, 1, last)
	})
}

func TestOnlyAChangeOfCapacityMovesTheElements(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, r := testenv.Stream(t, d), stackOf(t, d, "pool")
		b := from(t, []int32{1, 2, 3, 4}, s, r)
		for i, step := range []struct {
			do               func() error
			length, capacity int
		}{
			{func() error { return b.Resize(3, s) }, 3, 4},
			{func() error { return b.Reserve(2, s) }, 3, 4},
			{func() error { return b.Shrink(s) }, 3, 3},
			{func() error { return b.Reserve(100, s) }, 3, 100},
			{func() error { return b.Resize(101, s) }, 101, 101},
			{func() error { return b.Resize(0, s) }, 0, 101},
			{func() error { return b.Shrink(s) }, 0, 0},
			{func() error { return b.Reserve(5, s) }, 0, 5},
		} {
			at, capacity := b.Ptr(), b.Cap()
			require.NoError(t, step.do())
			require.Equal(t, []int{step.length, step.capacity, 4 * step.capacity}, []int{b.Len(), b.Cap(), liveBytes(r)}, "step %d", i)
			require.Equal(t, capacity == b.Cap(), at == b.Ptr(), "step %d", i)
			kept := make([]int32, min(3, b.Len()))
			require.NoError(t, b.CopyToAt(t.Context(), kept, 0, s))
			require.Equal(t, []int32{1, 2, 3}[:len(kept)], kept)
		}
	})
}

func TestAResizeThatFailsLeavesTheBufferAsItWas(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		b := from(t, []int64{1, 2}, s, stackOf(t, d, "limit(max=100)"))
		require.ErrorIs(t, b.Resize(11, s), mr.ErrOutOfMemory)
		require.ErrorIs(t, b.Reserve(math.MaxInt/4, s), device.ErrInvalid)
		require.ErrorIs(t, b.Resize(-1, s), device.ErrInvalid)
		require.Equal(t, []int64{1, 2}, contents(t, b, s))
	})
}

func TestACloneHasItsOwnBytesAndNoSpareCapacity(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, own, other := testenv.Stream(t, d), stackOf(t, d, "pool"), stackOf(t, d, "pinned")
		b := from(t, []byte{1, 2, 3}, s, own)
		require.NoError(t, b.Resize(2, s))
		for _, r := range []mr.Resource{nil, other} {
			clone, err := b.Clone(s, r)
			testenv.Keep(t, clone, err)
			require.NoError(t, clone.Set(0, 9, s))
			require.Equal(t, []byte{9, 2}, contents(t, clone, s))
		}
		require.Equal(t, []byte{1, 2}, contents(t, b, s))
		require.Equal(t, []int{5, 2}, []int{liveBytes(own), liveBytes(other)})
	})
}

func TestTypesWithGoPointersAreRefused(t *testing.T) {
	s := stream.Default(testenv.Host(t))
	type named struct {
		ID    int
		Names [2]string
	}
	for part, err := range map[string]error{
		"*int":         refusal(buffer.New[*int](1, s, nil)),
		"[]uint8":      refusal(buffer.New[[]byte](1, s, nil)),
		"interface {}": refusal(buffer.New[any](0, s, nil)),
		"func()":       refusal(buffer.New[func()](1, s, nil)),
		"string":       refusal(buffer.From([]named{{}}, s, nil)),
	} {
		require.ErrorIs(t, err, device.ErrInvalid)
		require.ErrorContains(t, err, part+" is or holds a Go pointer")
	}
}

func TestMisuseIsRefusedAndChangesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		ctx, s := t.Context(), testenv.Stream(t, d)
		b, closed := from(t, []int32{1, 2, 3}, s, nil), from(t, []int32{1}, s, nil)
		gone, foreign := testenv.Stream(t, d), stream.Default(testenv.Host(t))
		require.NoError(t, errors.Join(closed.Close(), gone.Close()))
		var none *buffer.Buffer[int32]
		for want, errs := range map[error][]error{
			device.ErrInvalid: {
				refusal(buffer.New[int32](-1, s, nil)), refusal(buffer.New[int32](math.MaxInt/2, s, nil)),
				refusal(buffer.New[int32](1, nil, nil)), refusal(buffer.New[int32](1, s, (*stack.Stack)(nil))),
				refusal(b.Get(ctx, 3, s)), b.Set(-1, 0, s), b.Set(math.MaxInt, 0, s), b.Fill(0, nil),
				b.CopyTo(ctx, make([]int32, 2), s), b.CopyFrom(ctx, make([]int32, 4), s), b.CopyFromAt(ctx, make([]int32, 2), 2, s),
				buffer.Copy(b, 0, b, 1, 2, s), buffer.Copy(b, 0, b, 1, -1, s), buffer.Copy(b, 0, none, 0, 1, s),
				none.Fill(0, s), none.Shrink(s),
			},
			device.ErrClosed: {
				closed.Fill(0, s), closed.Resize(2, s), closed.UseOn(s), refusal(closed.Clone(s, nil)), buffer.Copy(b, 0, closed, 0, 1, s),
				new(buffer.Buffer[int32]).Fill(0, s), b.Fill(0, gone), b.Resize(1, gone),
			},
			device.ErrWrongDevice: {b.Fill(0, foreign), b.Resize(9, foreign), refusal(b.Clone(foreign, nil))},
		} {
			wrong := slices.IndexFunc(errs, func(err error) bool { return !errors.Is(err, want) })
			require.Equal(t, -1, wrong, "%v: %v", want, errs)
		}
		require.Equal(t, []int32{1, 2, 3}, contents(t, b, s))
		require.Zero(t, closed.Len()+none.Cap())
		require.Equal(t, 12, d.Stats().Bytes)
	})
}

func TestAGPUsBufferCannotBeInPageableMemory(t *testing.T) {
	d := testenv.GPU(t)
	require.ErrorIs(t, refusal(buffer.New[byte](1, stream.Default(d), mr.NewHost(d))), device.ErrUnsupported)
}
