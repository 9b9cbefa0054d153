package adapt_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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

// outcome runs a call that may wait, and returns once it has ended or is waiting.
func outcome(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func reserve(t *testing.T, tenant *adapt.Tenant, size int) *adapt.Reservation {
	r, err := tenant.Reserve(t.Context(), size)
	return testenv.Keep(t, r, err)
}

// borrow waits for a reservation, and gives it straight back.
func borrow(ctx context.Context, tenant *adapt.Tenant, size int) <-chan error {
	return outcome(func() error {
		r, err := tenant.Reserve(ctx, size)
		return errors.Join(err, r.Close())
	})
}

func TestARefusalNamesTheReservationThatIsAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testenv.Host(t)
		s, budget := stream.Default(d), newBudget(t, mr.NewDevice(d), 100)
		a, b := newTenant(t, budget, "a", 0), newTenant(t, budget, strings.Repeat("b", 1<<20), 0)
		first := reserve(t, b, 60)
		second := borrow(t.Context(), a, 60)
		err := refusal(b.Allocate(1, s))
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		require.ErrorContains(t, err, "whose 40 free bytes are kept for 1 waiting reservation")
		require.Less(t, len(err.Error()), 400)

		time.Sleep(3 * time.Second)
		require.Equal(t, adapt.Contention{Tenant: "a", Waiting: 1}, a.Contention())
		require.NoError(t, errors.Join(first.Close(), <-second))
		require.Equal(t, adapt.Contention{Tenant: "a", Waits: 1, Waited: 3 * time.Second}, budget.Contention()[0])
		require.Equal(t, 1, b.Contention().Refusals)
	})
}

func TestAReservationIsExtendedAheadOfTheQueueAndNeverDeadlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testenv.Host(t)
		s, budget := stream.Default(d), newBudget(t, mr.NewDevice(d), 100)
		a, b := newTenant(t, budget, "a", 0), newTenant(t, budget, "b", 0)
		x, y := reserve(t, a, 40), reserve(t, b, 40)
		queued := borrow(t.Context(), b, 70) // it waits for the bytes of both
		require.NoError(t, x.Extend(t.Context(), 10))
		testenv.Free(t, x, s, testenv.Allocate(t, x, 50, s))
		require.ErrorIs(t, x.Extend(t.Context(), 51), mr.ErrOutOfMemory)

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, x.Extend(impatient, 30), context.DeadlineExceeded)
		extended := outcome(func() error { return x.Extend(t.Context(), 30) })
		require.Empty(t, extended)
		require.ErrorIs(t, x.Close(), device.ErrInUse)
		require.ErrorIs(t, x.Extend(t.Context(), 1), device.ErrInUse)
		require.ErrorContains(t, y.Extend(t.Context(), 30), "could deadlock")
		require.NoError(t, y.Extend(t.Context(), 10))
		require.NoError(t, errors.Join(y.Close(), <-extended))
		require.Equal(t, 80, a.Usage().Charged)
		require.NoError(t, errors.Join(x.Close(), <-queued))
		require.ErrorIs(t, x.Extend(t.Context(), 1), device.ErrClosed)
		require.ErrorIs(t, x.Extend(t.Context(), -1), device.ErrInvalid)
	})
}

func TestATenantsLimitChangesUnderItsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testenv.Host(t)
		s, budget := stream.Default(d), newBudget(t, mr.NewDevice(d), 100)
		a, b := newTenant(t, budget, "a", 50), newTenant(t, budget, "b", 0)
		held := reserve(t, a, 30)
		waiting := borrow(t.Context(), a, 30)
		testenv.Free(t, b, s, testenv.Allocate(t, b, 70, s)) // a tenant at its limit holds up no other
		require.Empty(t, waiting)
		require.NoError(t, errors.Join(a.SetLimit(60), <-waiting))

		large, small := borrow(t.Context(), a, 60), borrow(t.Context(), a, 20)
		more := outcome(func() error { return held.Extend(t.Context(), 0) })
		require.NoError(t, errors.Join(<-more, a.SetLimit(20)))
		require.ErrorIs(t, <-large, mr.ErrOutOfMemory)
		require.Equal(t, adapt.Usage{Tenant: "a", Charged: 30, Limit: 20}, a.Usage())
		require.ErrorIs(t, refusal(a.Allocate(1, s)), mr.ErrOutOfMemory)
		testenv.Free(t, held, s, testenv.Allocate(t, held, 30, s))
		require.NoError(t, errors.Join(held.Close(), <-small))

		require.ErrorIs(t, a.SetLimit(-1), device.ErrInvalid)
		require.NoError(t, a.Close())
		require.ErrorIs(t, a.SetLimit(1), device.ErrClosed)
	})
}

// A job that never ended would leave the bubble blocked, which fails the test.
func TestRandomJobsAllEndAndNeverPassTheBudget(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			budget := newBudget(t, mr.NewDevice(testenv.Host(t)), 100)
			tenants := []*adapt.Tenant{newTenant(t, budget, "a", 0), newTenant(t, budget, "b", 60), newTenant(t, budget, "c", 40)}
			var jobs sync.WaitGroup
			for job := range uint64(40) {
				jobs.Go(func() {
					rng := rand.New(rand.NewPCG(seed, job))
					pause := func() { time.Sleep(time.Duration(rng.IntN(1000))) }
					tenant, ctx := tenants[rng.IntN(3)], t.Context()
					pause()
					if job%8 == 0 {
						assert.NoError(t, tenant.SetLimit(20+rng.IntN(80)))
					}
					if job%5 == 0 {
						var cancel func()
						ctx, cancel = context.WithTimeout(ctx, time.Duration(rng.IntN(3000)))
						defer cancel()
					}
					r, err := tenant.Reserve(ctx, rng.IntN(40))
					for step := 0; err == nil && step < 3; step++ {
						total := 0
						for _, u := range budget.Usage() {
							total += u.Charged
						}
						assert.LessOrEqual(t, total, 100)
						pause()
						err = r.Extend(ctx, rng.IntN(20))
					}
					assert.True(t, err == nil || errors.Is(err, mr.ErrOutOfMemory) || errors.Is(err, context.DeadlineExceeded), err)
					assert.NoError(t, r.Close())
				})
			}
			jobs.Wait()
			for _, c := range budget.Contention() {
				require.Zero(t, c.Waiting)
			}
		})
	}
}
