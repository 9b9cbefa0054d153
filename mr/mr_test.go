package mr_test

import (
	"io"
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/arena"
	"github.com/weir/weir/mr/binning"
	"github.com/weir/weir/mr/logging"
	"github.com/weir/weir/mr/mrtest"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/mr/track"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func refusal[T any](_ T, err error) error { return err }

// overFuncs is plain device memory behind two functions, which add skew to each address.
func overFuncs(d *device.Device, skew device.Ptr) (mr.Resource, error) {
	inner := mr.NewDevice(d)
	var blocks sync.Map
	return mr.FromFuncs(inner.Space(),
		func(size int, s *stream.Stream) (device.Ptr, error) {
			b, err := inner.Allocate(size, s)
			blocks.Store(b.Ptr+skew, b)
			return b.Ptr + skew, err
		},
		func(p device.Ptr, _ int, s *stream.Stream) error {
			b, _ := blocks.Load(p)
			return inner.Free(b.(mr.Block), s)
		})
}

// The bases that a spec can name go through the same checks in package stack.
func TestTheBasesThatNoSpecNamesKeepTheContract(t *testing.T) {
	o := mrtest.Options{MaxSize: 4096}
	t.Run("funcs", func(t *testing.T) {
		mrtest.Run(t, func(d *device.Device) (mr.Resource, error) { return overFuncs(d, 0) }, o)
	})
	t.Run("host", func(t *testing.T) {
		mrtest.Run(t, func(d *device.Device) (mr.Resource, error) { return mr.NewHost(d), nil }, o)
	})
}

func TestAMisalignedAddressFromAUsersFunctionIsGivenBack(t *testing.T) {
	d := testenv.Host(t)
	r, err := overFuncs(d, 8)
	require.NoError(t, err)
	require.ErrorContains(t, refusal(r.Allocate(16, stream.Default(d))), "not aligned to 256")
	require.Zero(t, d.Stats().Bytes)
	require.ErrorIs(t, refusal(mr.FromFuncs(r.Space(), nil, nil)), device.ErrInvalid)
}

func TestEachBaseSaysItsKind(t *testing.T) {
	gpu, host := testenv.GPU(t), testenv.Host(t)
	var kinds []string
	for _, r := range []mr.Resource{mr.NewDevice(gpu), mr.NewManaged(gpu), mr.NewPinned(gpu), mr.NewHost(gpu), mr.NewDevice(host)} {
		kinds = append(kinds, r.Space().Kind.String())
	}
	require.Equal(t, []string{"device", "managed", "pinned", "host", "host"}, kinds)
	require.ErrorIs(t, refusal(mr.NewAsync(host, mr.AsyncOptions{})), device.ErrUnsupported)
}

func TestAsyncKeepsItsSettings(t *testing.T) {
	d := testenv.GPU(t)
	for given, want := range map[int]uint64{0: math.MaxUint64, 1000: 1000} {
		a, err := mr.NewAsync(d, mr.AsyncOptions{ReleaseThreshold: given})
		got, err := testenv.Keep(t, a, err).ReleaseThreshold()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	a, err := mr.NewAsync(d, mr.AsyncOptions{Initial: 4 << 20})
	st := testenv.Keep(t, a, err).Stats()
	require.Zero(t, st.LiveBytes)
	require.GreaterOrEqual(t, st.ReservedBytes, 4<<20)
	require.ErrorIs(t, refusal(mr.NewAsync(d, mr.AsyncOptions{Initial: -1})), device.ErrInvalid)
}

func TestABorrowedDriverPoolOutlivesItsBorrower(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	owner, err := mr.NewAsync(d, mr.AsyncOptions{})
	testenv.Keep(t, owner, err)
	view, err := mr.BorrowAsync(d, owner.Handle())
	require.NoError(t, err)
	testenv.Free(t, view, s, testenv.Allocate(t, view, 1024, s))
	require.NoError(t, view.Close())
	require.Positive(t, owner.Stats().ReservedBytes)
	testenv.Free(t, owner, s, testenv.Allocate(t, owner, 1024, s))
	require.ErrorIs(t, refusal(mr.BorrowAsync(d, 0)), device.ErrInvalid)
}

func TestHostBytesWaitsForTheStreamAndChecksTheBlock(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	ctx, s, r := t.Context(), testenv.Stream(t, d), mr.NewPinned(d)
	b := testenv.Allocate(t, r, 2, s)
	resume := g.Stall(s)
	testenv.Paint(t, b, 5, s)
	var mem []byte
	require.NoError(t, testenv.Blocks(t, func() (err error) { mem, err = mr.HostBytes(ctx, r, b, s); return err }, resume))
	require.Equal(t, []byte{5, 5}, mem)
	testenv.Free(t, r, s, b)
	require.ErrorIs(t, refusal(mr.HostBytes(ctx, r, b, s)), mr.ErrInvalidFree)
	require.ErrorIs(t, refusal(mr.HostBytes(ctx, mr.NewDevice(d), testenv.Scratch(t, 1, s), s)), device.ErrUnsupported)
}

func TestEachDeviceHasItsOwnCurrentResource(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	first, second := g.Device(0), g.Device(1)
	standard, chosen := mr.Current(first), mr.NewManaged(first)
	previous, err := mr.SetCurrent(first, chosen)
	require.NoError(t, err)
	require.Same(t, standard, previous)
	require.Same(t, chosen, mr.Current(first))
	require.ErrorIs(t, refusal(mr.SetCurrent(second, chosen)), device.ErrWrongDevice)
	require.Equal(t, mr.Space{Device: second, Kind: mr.Device}, mr.Current(second).Space())
	require.NoError(t, refusal(mr.SetCurrent(first, nil)))
	require.Same(t, standard, mr.Current(first))
}

func TestAsFindsTheOutermostLayerOfAType(t *testing.T) {
	r, err := stack.Build(testenv.Host(t), "stats > pool(initial=256) > pool(initial=2MiB)")
	p, ok := mr.As[*pool.Pool](testenv.Keep(t, r, err))
	require.True(t, ok)
	require.Equal(t, 256, p.Stats().ReservedBytes)
	_, ok = mr.As[*adapt.Stats](p)
	require.False(t, ok)
}

func TestAResourceThatNoConstructorMadeReturnsErrors(t *testing.T) {
	s, b := stream.Default(testenv.Host(t)), mr.Block{Ptr: 256, Size: 1, Tag: 1}
	for _, r := range []mr.Resource{
		mr.NewDevice(nil), new(mr.Async), new(pool.Pool), new(arena.Arena), new(binning.Binning), new(binning.Fixed),
		new(adapt.Aligned), new(adapt.Guard), new(adapt.Limit), new(adapt.Prefetch), new(adapt.Reservation),
		new(adapt.Retry), new(adapt.Stats), new(adapt.Tenant), new(track.Tracker), new(logging.Logger), new(stack.Stack),
	} {
		require.ErrorIs(t, refusal(r.Allocate(1, s)), device.ErrInvalid, "%T", r)
		require.Error(t, r.Free(b, s), "%T", r)
		require.Error(t, mr.UseOn(r, b, s), "%T", r)
		require.ErrorIs(t, refusal(pool.New(r, pool.Options{})), device.ErrInvalid, "%T", r)
		if reporter, ok := r.(mr.Reporter); ok {
			require.Zero(t, reporter.Stats(), "%T", r)
		}
		if closer, ok := r.(io.Closer); ok {
			require.NoError(t, closer.Close(), "%T", r)
		}
	}
}

func TestWhatAFailedConstructorReturnsCanBeClosed(t *testing.T) {
	for _, c := range []io.Closer{
		(*mr.Async)(nil), (*pool.Pool)(nil), (*arena.Arena)(nil), (*binning.Binning)(nil), (*binning.Fixed)(nil),
		(*adapt.Aligned)(nil), (*adapt.Budget)(nil), (*adapt.Guard)(nil), (*adapt.Limit)(nil), (*adapt.Prefetch)(nil),
		(*adapt.Reservation)(nil), (*adapt.Retry)(nil), (*adapt.Stats)(nil), (*adapt.Tenant)(nil),
		(*track.Tracker)(nil), (*logging.Logger)(nil), (*stack.Stack)(nil), (*stream.Pool)(nil),
	} {
		require.NoError(t, c.Close(), "%T", c)
	}
}
