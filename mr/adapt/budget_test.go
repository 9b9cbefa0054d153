package adapt_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

func newBudget(t *testing.T, up mr.Resource, size int) *adapt.Budget {
	b, err := adapt.NewBudget(up, adapt.BudgetOptions{Max: size})
	return testenv.Keep(t, b, err)
}

func newTenant(t *testing.T, b *adapt.Budget, name string, limit int) *adapt.Tenant {
	tenant, err := b.NewTenant(name, limit)
	require.NoError(t, err)
	return tenant
}

func TestReservationsAreServedInTurnAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testenv.Host(t)
		s, budget := stream.Default(d), newBudget(t, newPool(t, d, pool.Options{}), 100*mib)
		started, finish := make(chan string, 4), make(chan struct{})
		job := func(ctx context.Context, name string, size int) {
			tenant := newTenant(t, budget, name, 0)
			go func() {
				r, err := tenant.Reserve(ctx, size)
				if err != nil {
					assert.ErrorIs(t, err, context.Canceled)
					started <- "never " + name
					return
				}
				var steps [4]mr.Block
				for i := range steps {
					steps[i], err = r.Allocate(size/len(steps), s)
					assert.NoError(t, err)
				}
				assert.ErrorIs(t, refusal(r.Allocate(1, s)), mr.ErrOutOfMemory)
				started <- name
				<-finish
				for _, b := range steps {
					assert.NoError(t, r.Free(b, s))
				}
				assert.NoError(t, r.Close())
			}()
			synctest.Wait()
		}
		impatient, cancel := context.WithCancel(t.Context())
		job(t.Context(), "first", 80*mib)
		job(t.Context(), "second", 80*mib)
		job(impatient, "third", mib) // it would fit, but is behind the second
		require.Equal(t, "first", <-started)
		require.Empty(t, started)
		require.ErrorIs(t, budget.Close(), device.ErrInUse)

		cancel()
		require.Equal(t, "never third", <-started)
		require.Equal(t, adapt.Usage{Tenant: "third", Limit: 100 * mib}, budget.Usage()[2])
		finish <- struct{}{}
		require.Equal(t, "second", <-started)
		finish <- struct{}{}
		synctest.Wait()
	})
}

func TestATenantsBytesFallAtOnceAndReservedBytesOnTrim(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, p := testenv.Stream(t, d), newPool(t, d, pool.Options{})
		budget := newBudget(t, p, 200*mib)
		a, b := newTenant(t, budget, "A", 0), newTenant(t, budget, "B", 0)
		x, y := testenv.Allocate(t, a, 100*mib, s), testenv.Allocate(t, b, 50*mib, s)
		defer testenv.Free(t, b, s, y)
		testenv.Free(t, a, s, x)
		require.Equal(t, []adapt.Usage{{Tenant: "A", Limit: 200 * mib}, {Tenant: "B", Live: 50 * mib, Charged: 50 * mib, Limit: 200 * mib}}, budget.Usage())
		require.Equal(t, 150*mib, p.Stats().ReservedBytes)
		testenv.Sync(t, s)
		require.NoError(t, refusal(p.Trim(0)))
		require.Equal(t, 50*mib, p.Stats().ReservedBytes)
	})
}

func TestATenantIsHeldToItsLimitAndToTheBudget(t *testing.T) {
	d := testenv.Host(t)
	s, budget := stream.Default(d), newBudget(t, mr.NewDevice(d), 100)
	a, b := newTenant(t, budget, "a", 60), newTenant(t, budget, "b", 60)
	require.ErrorContains(t, refusal(a.Allocate(61, s)), `tenant "a" (max 60 of a budget of 100 bytes)`)
	require.ErrorIs(t, refusal(a.Reserve(t.Context(), 61)), mr.ErrOutOfMemory)
	x := testenv.Allocate(t, a, 60, s)
	require.ErrorIs(t, refusal(b.Allocate(41, s)), mr.ErrOutOfMemory)
	testenv.Free(t, b, s, testenv.Allocate(t, b, 40, s))
	require.ErrorIs(t, b.Free(x, s), mr.ErrInvalidFree)
	require.ErrorIs(t, a.Close(), device.ErrInUse)
	testenv.Free(t, a, s, x)

	require.ErrorIs(t, refusal(budget.NewTenant("a", 0)), device.ErrInvalid)
	require.NoError(t, a.Close())
	newTenant(t, budget, "a", 0)
	require.ErrorIs(t, refusal(a.Reserve(t.Context(), 1)), device.ErrClosed)
	require.NoError(t, budget.Close())
	require.ErrorIs(t, refusal(b.Allocate(1, s)), device.ErrClosed)
	require.ErrorIs(t, refusal(budget.NewTenant("c", 0)), device.ErrClosed)
}

func TestABudgetThatIsInUseClosesNoTenant(t *testing.T) {
	d := testenv.Host(t)
	b, s := newBudget(t, mr.NewDevice(d), mib), stream.Default(d)
	idle, busy := newTenant(t, b, "a", 0), newTenant(t, b, "b", 0)
	empty, err := busy.Reserve(t.Context(), 0)
	testenv.Keep(t, empty, err)
	require.ErrorIs(t, b.Close(), device.ErrInUse)
	testenv.Free(t, idle, s, testenv.Allocate(t, idle, 1, s))
}
