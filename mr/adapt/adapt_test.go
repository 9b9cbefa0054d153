package adapt_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/mrtest"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

const mib = 1 << 20

func refusal[T any](_ T, err error) error { return err }

func newPool(t *testing.T, d *device.Device, o pool.Options) *pool.Pool {
	p, err := pool.New(mr.NewDevice(d), o)
	return testenv.Keep(t, p, err)
}

// The adaptors that a spec can name go through the same checks in package stack.
func TestTheAdaptorsThatNoSpecNamesKeepTheContract(t *testing.T) {
	tenant := func(d *device.Device) (*adapt.Tenant, error) {
		b, err := adapt.NewBudget(mr.NewDevice(d), adapt.BudgetOptions{Max: 1 << 30})
		if err != nil {
			return nil, err
		}
		return b.NewTenant("a", 0)
	}
	for name, factory := range map[string]mrtest.Factory{
		"retry": func(d *device.Device) (mr.Resource, error) {
			return adapt.NewRetry(mr.NewDevice(d), adapt.RetryOptions{OnOutOfMemory: func(int, error) bool { return true }})
		},
		"tenant": func(d *device.Device) (mr.Resource, error) { return tenant(d) },
		"reservation": func(d *device.Device) (mr.Resource, error) {
			a, err := tenant(d)
			if err != nil {
				return nil, err
			}
			return a.Reserve(t.Context(), 64*mib)
		},
	} {
		t.Run(name, func(t *testing.T) { mrtest.Run(t, factory, mrtest.Options{MaxSize: 4096}) })
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	up := mr.NewDevice(testenv.Host(t))
	for i, err := range []error{
		refusal(adapt.NewAligned(up, adapt.AlignedOptions{To: 768})),
		refusal(adapt.NewAligned(up, adapt.AlignedOptions{To: 255})),
		refusal(adapt.NewAligned(up, adapt.AlignedOptions{Threshold: -1})),
		refusal(adapt.NewLimit(up, adapt.LimitOptions{})),
		refusal(adapt.NewBudget(up, adapt.BudgetOptions{})),
		refusal(adapt.NewRetry(up, adapt.RetryOptions{})),
		refusal(adapt.NewGuard(up, adapt.GuardOptions{Zone: mib})),
		refusal(adapt.NewGuard(up, adapt.GuardOptions{Quarantine: -1})),
		refusal(adapt.NewStats(nil, adapt.StatsOptions{})),
		refusal(adapt.NewPrefetch((*pool.Pool)(nil), adapt.PrefetchOptions{})),
	} {
		require.ErrorIs(t, err, device.ErrInvalid, i)
	}
}

func TestAlignedPadsOnlyRequestsFromItsThreshold(t *testing.T) {
	d := testenv.Host(t)
	p, s := newPool(t, d, pool.Options{}), stream.Default(d)
	a, err := adapt.NewAligned(p, adapt.AlignedOptions{To: 4096, Threshold: 1000})
	testenv.Keep(t, a, err)
	defer testenv.Free(t, a, s, testenv.Allocate(t, a, 999, s))
	require.Equal(t, 999, p.Stats().LiveBytes)
	b := testenv.Allocate(t, a, 1000, s)
	defer testenv.Free(t, a, s, b)
	require.Zero(t, b.Ptr%4096)
	require.Equal(t, 999+1000+4096-256, p.Stats().LiveBytes)
}

func TestALimitIsExactToTheByte(t *testing.T) {
	d := testenv.Host(t)
	s := stream.Default(d)
	l, err := adapt.NewLimit(mr.NewDevice(d), adapt.LimitOptions{Max: 1000})
	testenv.Keep(t, l, err)
	a, b := testenv.Allocate(t, l, 400, s), testenv.Allocate(t, l, 400, s)
	require.Equal(t, &mr.OutOfMemoryError{Resource: "limit (max 1000 bytes)", Requested: 201, Live: 800, Reserved: 800, LargestFree: 200, Available: 200},
		refusal(l.Allocate(201, s)))
	testenv.Free(t, l, s, a)
	c := testenv.Allocate(t, l, 600, s)
	require.Equal(t, 1000, l.Live())
	testenv.Free(t, l, s, b, c)
	require.Zero(t, l.Live())
}

// fickle refuses every call while it has an error.
type fickle struct {
	mr.Resource
	err error
}

func (f *fickle) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if f.err != nil {
		return mr.Block{}, f.err
	}
	return f.Resource.Allocate(size, s)
}

func (f *fickle) Free(b mr.Block, s *stream.Stream) error {
	if f.err != nil {
		return f.err
	}
	return f.Resource.Free(b, s)
}

func TestCountsStayAsTheyWereWhenUpstreamRefuses(t *testing.T) {
	d := testenv.Host(t)
	s, up := stream.Default(d), &fickle{Resource: mr.NewDevice(d)}
	limit, err := adapt.NewLimit(up, adapt.LimitOptions{Max: 1000})
	stats, err := adapt.NewStats(testenv.Keep(t, limit, err), adapt.StatsOptions{})
	tenant := newTenant(t, newBudget(t, testenv.Keep(t, stats, err), 1000), "a", 0)
	b := testenv.Allocate(t, tenant, 100, s)
	counts := func() []any { return []any{limit.Live(), stats.Counts(), tenant.Usage()} }
	before := counts()

	up.err = errors.New("not now")
	require.ErrorIs(t, refusal(tenant.Allocate(100, s)), up.err)
	require.ErrorIs(t, tenant.Free(b, s), up.err)
	require.Equal(t, before, counts())
	up.err = nil
	testenv.Free(t, tenant, s, b)
}

func TestStatsCountCurrentPeakAndTotalInEachScope(t *testing.T) {
	d := testenv.Host(t)
	s := stream.Default(d)
	r, err := adapt.NewStats(mr.NewDevice(d), adapt.StatsOptions{})
	testenv.Keep(t, r, err)
	early := testenv.Allocate(t, r, 100, s)
	outer := r.Begin()
	kept := testenv.Allocate(t, r, 10, s)
	inner := r.Begin()
	testenv.Free(t, r, s, testenv.Allocate(t, r, 20, s), early)
	require.Equal(t, adapt.Counter{Current: -100, Peak: 20, Total: 20}, inner.End().Bytes)
	require.Equal(t, adapt.Counter{Current: -90, Peak: 30, Total: 30}, outer.Counts().Bytes)
	testenv.Free(t, r, s, kept)

	require.Equal(t, -100, inner.Counts().Bytes.Current)
	require.Equal(t, adapt.Counter{Current: -1, Peak: 2, Total: 2}, outer.End().Blocks)
	require.Equal(t, adapt.Counts{Bytes: adapt.Counter{Peak: 130, Total: 130}, Blocks: adapt.Counter{Peak: 3, Total: 3}}, r.Counts())
}

func TestACallbackThatFreesNothingIsTriedABoundedNumberOfTimes(t *testing.T) {
	d := testenv.Host(t)
	for _, c := range []struct {
		retries, calls int
		again          bool
		err            error
	}{{0, 8, true, mr.ErrOutOfMemory}, {3, 3, true, mr.ErrOutOfMemory}, {3, 1, false, mr.ErrOutOfMemory}, {3, 0, true, device.ErrLost}} {
		calls := 0
		r, err := adapt.NewRetry(&fickle{mr.NewDevice(d), c.err}, adapt.RetryOptions{
			Retries:       c.retries,
			OnOutOfMemory: func(int, error) bool { calls++; return c.again },
		})
		require.ErrorIs(t, refusal(testenv.Keep(t, r, err).Allocate(1, stream.Default(d))), c.err)
		require.Equal(t, c.calls, calls)
	}
}

func TestACallbackMayFreeABufferOfTheSamePool(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		var cache *buffer.Buffer[byte]
		r, err := adapt.NewRetry(newPool(t, d, pool.Options{Max: mib}), adapt.RetryOptions{
			OnOutOfMemory: func(size int, _ error) bool { return size == mib && cache.Close() == nil },
		})
		cache, err = buffer.From([]byte{1}, s, testenv.Keep(t, r, err))
		require.NoError(t, err)
		testenv.Free(t, r, s, testenv.Allocate(t, r, mib, s))
		require.Zero(t, cache.Len())
	})
}

func TestPrefetchMovesOnlyManagedMemory(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s := testenv.Stream(t, d)
	for prefetches, up := range []mr.Resource{mr.NewDevice(d), mr.NewManaged(d)} {
		p, err := adapt.NewPrefetch(up, adapt.PrefetchOptions{})
		testenv.Free(t, testenv.Keep(t, p, err), s, testenv.Allocate(t, p, 1024, s))
		require.Equal(t, prefetches, g.Stats().Prefetches)
	}
}
