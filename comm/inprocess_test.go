package comm_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestInProcessRanksConform(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 7, 64} {
		t.Run(strconv.Itoa(n), func(t *testing.T) { ranks.Run(t, n, conform) })
	}
}

func TestAbsentRankIsNamedAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { ranks.Run(t, max(6, crowd()), absentRankIsNamedAtTheDeadline) })
}

// crowd is more ranks than there are processors, which then sleep and never
// spin, as a test on synctest's clock needs.
func crowd() int { return runtime.GOMAXPROCS(0) + 2 }

// On synctest's clock no rank is late unless it sleeps, so none is excused.
func TestSimultaneousFailuresNameOneRankAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ranks.Run(t, max(7, crowd()), simultaneousFailuresNameOneRank)
		require.Zero(t, time.Since(start))
	})
}

func TestDeadlineWithEveryRankPresentBreaksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks.Run(t, crowd(), func(t testing.TB, c comm.Comm) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			err := c.Together(ctx, func() error {
				for {
					if c.Rank() == 1 {
						time.Sleep(300 * time.Millisecond)
					}
					if err := c.Sum(ctx, nil); err != nil {
						return err
					}
				}
			})
			require.ErrorIs(t, err, context.DeadlineExceeded)
			requireUsable(t, c)
		})
	})
}

func TestCancelledRankDoesNotWaitForABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks.Run(t, crowd(), func(t testing.TB, c comm.Comm) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.Rank() == 1 {
				time.AfterFunc(time.Second, cancel)
			}
			start := time.Now()
			err := c.Together(ctx, func() error {
				if c.Rank() == 0 {
					time.Sleep(time.Minute)
					return errOther
				}
				return nil
			})
			require.EqualError(t, err, "rank 1: context canceled")
			require.Equal(t, c.Rank() == 0, time.Since(start) > 2*time.Second)
			requireUsable(t, c)
		})
	})
}

func TestCloseEndsAWait(t *testing.T) {
	world, err := comm.InProcess(2)
	require.NoError(t, err)
	time.AfterFunc(time.Millisecond, func() { _ = world[0].Close() })
	require.ErrorIs(t, world[0].Barrier(t.Context()), device.ErrClosed)
	require.ErrorIs(t, world[1].Sum(t.Context(), nil), comm.ErrBroken)
}

func TestInProcessRefusesBadCounts(t *testing.T) {
	for _, n := range []int{-1, 0, 2049} {
		_, err := comm.InProcess(n)
		require.ErrorContains(t, err, "from 1 to 2048")
	}
}

// innerLoop returns one iteration of a solver's traffic.
func innerLoop(t testing.TB, c comm.Comm, bytes int) func() {
	ctx, v := t.Context(), make([]float64, 2)
	next, previous := neighbours(c)
	sends, receives := to(next, make([]byte, bytes)), to(previous, make([]byte, bytes))
	meanwhile := func() error { return nil }
	return func() {
		if err := errors.Join(c.Exchange(ctx, sends, receives, meanwhile), c.Sum(ctx, v), c.Max(ctx, v)); err != nil {
			t.Fatal(err)
		}
	}
}

// innerLoopAllocatesNothing counts on rank 0, for all the ranks of its process.
func innerLoopAllocatesNothing(t testing.TB, c comm.Comm) {
	const runs = 100
	step := innerLoop(t, c, 80_000)
	for range 20 {
		step()
	}
	if c.Rank() == 0 {
		require.Zero(t, testing.AllocsPerRun(runs, step))
	} else {
		for range runs + 1 {
			step()
		}
	}
	require.NoError(t, c.Barrier(t.Context()))
}

func TestInnerLoopAllocatesNothing(t *testing.T) {
	for _, n := range []int{1, 2, 5} {
		ranks.Run(t, n, innerLoopAllocatesNothing)
	}
}

func BenchmarkSum(b *testing.B) {
	for _, n := range []int{1, 2, 4, 64, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			ranks.Run(b, n, func(t testing.TB, c comm.Comm) {
				v := make([]float64, 2)
				for range b.N {
					if err := c.Sum(t.Context(), v); err != nil {
						t.Fatal(err)
					}
				}
			})
		})
	}
}
