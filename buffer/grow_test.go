package buffer_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func growable[T any](t *testing.T, maxLen int, s *stream.Stream, r mr.Resource) *buffer.Buffer[T] {
	t.Helper()
	b, err := buffer.NewGrowable[T](maxLen, s, r)
	return testenv.Keep(t, b, err)
}

func TestAGrowableBufferReachesSixtyMiBOfSixtyFourWithNoMove(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, r := testenv.Stream(t, d), stackOf(t, d, "pool(max=64MiB) > virtual")
		b := growable[byte](t, 1<<30, s, r)
		at := b.Ptr()
		require.Equal(t, []int{0, 0}, []int{b.Len(), d.Stats().Bytes})
		for i := range 60 {
			require.NoError(t, errors.Join(b.Resize((i+1)<<20, s), b.Set(i<<20, byte(i), s)))
			require.Equal(t, at, b.Ptr())
			require.Equal(t, (i+1)<<20, liveBytes(r))
		}
		require.ErrorIs(t, b.Resize(65<<20, s), mr.ErrOutOfMemory)
		require.ErrorIs(t, refusal(buffer.New[byte](5<<20, s, r)), mr.ErrOutOfMemory)
		require.Equal(t, 60<<20, b.Len())
		for i := range 60 {
			got, err := b.Get(t.Context(), i<<20, s)
			require.NoError(t, err)
			require.Equal(t, byte(i), got)
		}
		require.NoError(t, errors.Join(b.Resize(1, s), b.Shrink(s)))
		require.Equal(t, at, b.Ptr())
		require.NoError(t, b.Close())
		require.Zero(t, liveBytes(r))
	})
}

func TestGrowthCountsAgainstABudget(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		budget, err := adapt.NewBudget(stackOf(t, d, "pool"), adapt.BudgetOptions{Max: 1 << 20})
		tenant, err := testenv.Keep(t, budget, err).NewTenant("a", 4000)
		require.NoError(t, err)
		b := growable[int32](t, 1<<20, s, tenant)
		require.NoError(t, b.Resize(1000, s))
		require.ErrorIs(t, b.Resize(1001, s), mr.ErrOutOfMemory)
		require.Equal(t, 1000, b.Cap())
	})
}

func TestAGraphStaysValidAsItsBufferGrows(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	b := growable[int32](t, 1<<24, s, stackOf(t, d, "pool > virtual"))
	graph, err := s.Capture(func() error { return errors.Join(b.Resize(2, s), b.Set(0, 7, s)) })
	testenv.Keep(t, graph, err)
	require.NoError(t, errors.Join(b.Resize(1<<20, s), slice(t, b, 0, 3).Fill(1, s), graph.Launch(s), b.Resize(3, s)))
	require.Equal(t, []int32{7, 1, 1}, contents(t, b, s))
}

func TestGrowthOnASecondStreamOrdersTheNewElementsAndTheFree(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	first, second := testenv.Stream(t, d), testenv.Stream(t, d)
	b := growable[byte](t, 100, first, stackOf(t, d, "guard > pool"))
	require.NoError(t, b.Resize(1, first))
	resume := g.Stall(second)
	require.NoError(t, errors.Join(b.Resize(2, second), b.Set(1, 9, first)))
	require.Equal(t, second, b.Stream())
	testenv.Held(t, first)
	resume()
	got, err := b.Get(t.Context(), 1, first)
	require.NoError(t, err)
	require.EqualValues(t, 9, got)
}

func TestAGrowableBufferIsFreedAfterTheWorkOfItsFirstStream(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	first, second := testenv.Stream(t, d), testenv.Stream(t, d)
	b := growable[byte](t, 100, first, mr.NewDevice(d))
	require.NoError(t, errors.Join(b.Resize(1, first), first.Sync(t.Context())))
	resume := g.Stall(first)
	require.NoError(t, errors.Join(b.Fill(1, first), b.Resize(2, second)))
	require.NoError(t, testenv.Blocks(t, b.Close, resume))
}

func TestMisuseOfAGrowableBufferIsRefusedAndChangesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		b, empty := growable[int64](t, 10, s, nil), growable[int64](t, 0, s, nil)
		require.NoError(t, errors.Join(b.Resize(2, s), b.Fill(3, s)))
		refused(t, map[error][]error{
			device.ErrInvalid: {
				b.Resize(11, s), b.Reserve(math.MaxInt, s), empty.Resize(1, s), b.Set(2, 0, s), b.Resize(3, nil),
				refusal(buffer.NewGrowable[int64](-1, s, nil)), refusal(buffer.NewGrowable[int64](math.MaxInt/2, s, nil)), refusal(buffer.NewGrowable[*int](1, s, nil)),
			},
			device.ErrUnsupported: {refusal(buffer.NewGrowable[byte](1, s, &lender{Resource: mr.NewDevice(d)}))},
			device.ErrWrongDevice: {b.Resize(3, stream.Default(testenv.Host(t)))},
		})
		require.Equal(t, []int64{3, 3}, contents(t, b, s))
	})
}

func TestARefusalToGrowSaysWhyAChunksRoomIsOfNoUse(t *testing.T) {
	d := testenv.GPU(t)
	s, r := testenv.Stream(t, d), stackOf(t, d, "pool(initial=8MiB, max=8MiB)")
	from(t, []byte{1}, s, r)
	err := growable[byte](t, 1<<20, s, r).Resize(1, s)
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	require.ErrorContains(t, err, "only over virtual")

	_, err = buffer.NewGrowable[byte](1<<62, s, r)
	require.ErrorContains(t, err, "address space")
	require.NotContains(t, err.Error(), "only over virtual")
}
