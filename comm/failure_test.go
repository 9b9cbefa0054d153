package comm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
)

var (
	errFull  = errors.New("out of memory")
	errOther = errors.New("something else")
)

func requireBlames(t testing.TB, err error, rank int) {
	t.Helper()
	var e *comm.RankError
	require.ErrorAs(t, err, &e)
	require.Equal(t, rank, e.Rank, "%v", err)
}

func badArgumentsFailEveryRank(t testing.TB, c comm.Comm) {
	ctx, last := t.Context(), c.Size()-1
	for _, bad := range []struct {
		text string
		fn   func() error
	}{
		{"names rank -1", func() error { return c.Exchange(ctx, to(-1, nil), nil, nil) }},
		{"the ranks are 0 to", func() error { return c.Exchange(ctx, nil, to(c.Size(), nil), nil) }},
		{"to itself", func() error { return c.Exchange(ctx, nil, to(last, nil), nil) }},
		{"lengths differ", func() error { return c.Exchange(ctx, to(last, nil), to(last, []byte{1}), nil) }},
		{"Gather of 1 bytes", func() error { return c.Gather(ctx, []byte{1}, nil) }},
		{"AllToAll among", func() error { return c.AllToAll(ctx, []byte{1}, nil) }},
		{"nil function", nil},
	} {
		if c.Rank() != last {
			bad.fn = func() error { return c.Sum(ctx, nil) }
		}
		require.ErrorContains(t, c.Together(ctx, bad.fn), bad.text)
	}
	requireUsable(t, c)
}

func failureAtAnyPointReachesEveryRank(t testing.TB, c comm.Comm) {
	ctx := t.Context()
	next, previous := neighbours(c)
	size := 100
	if c.Size() <= 4 {
		size = long
	}
	out, in := make([]byte, size), make([]byte, size)
	for point := range 5 {
		culprit := point * 3 % c.Size()
		at := func(p int) func() error {
			return func() error {
				if p == point && c.Rank() == culprit {
					return fmt.Errorf("level %d: %w, %w", p, errFull, io.EOF)
				}
				return nil
			}
		}
		steps := []func() error{
			at(0), func() error { return c.Sum(ctx, []float64{1}) },
			at(1), func() error { return c.Exchange(ctx, to(next, out), to(previous, in), at(2)) },
			at(3), func() error { return operations(c)["Split"](ctx) },
			at(4),
		}
		err := c.Together(ctx, func() error {
			for _, step := range steps {
				if err := step(); err != nil {
					return fmt.Errorf("setup: %w", err)
				}
			}
			return nil
		}, errOther, errFull)
		requireBlames(t, err, culprit)
		require.EqualError(t, err, fmt.Sprintf("rank %d: setup: level %d: out of memory, EOF", culprit, point))
		require.ErrorIs(t, err, errFull)
		require.NotErrorIs(t, err, errOther)
		require.NotErrorIs(t, err, comm.ErrBroken)
		require.Equal(t, c.Rank() == culprit, errors.Is(err, io.EOF), "only the origin has the error itself")
		requireUsable(t, c)
	}
	require.NoError(t, c.Exchange(ctx, to(next, out), to(previous, in), nil))
}

func simultaneousFailuresNameOneRank(t testing.TB, c comm.Comm) {
	for round := range 4 {
		start := time.Now()
		err := c.Together(t.Context(), func() error {
			if c.Rank() >= round%c.Size() {
				return fmt.Errorf("bad row on %d", c.Rank())
			}
			return nil
		})
		require.Error(t, err)
		// The contract excepts a round in which some rank was half a second late.
		took := []float64{time.Since(start).Seconds()}
		require.NoError(t, c.Max(t.Context(), took))
		if took[0] < 0.5 {
			requireSame(t, c, fmt.Appendf(nil, "%40v", err))
		}
	}
}

func ranksOutOfStepAreAnError(t testing.TB, c comm.Comm) {
	ctx, odd := t.Context(), c.Rank() == 1
	extra := 0
	if odd {
		extra = 1
	}
	next, previous := neighbours(c)
	for _, fn := range []func() error{
		func() error { return c.Sum(ctx, make([]float64, 2+extra)) },
		func() error { return c.Gather(ctx, make([]byte, extra), make([]byte, extra*c.Size())) },
		func() error {
			n := (256 + extra) * c.Size()
			return c.AllToAll(ctx, make([]byte, n), make([]byte, n))
		},
		func() error { return c.Exchange(ctx, to(next, make([]byte, extra*long)), to(previous, nil), nil) },
	} {
		require.ErrorContains(t, c.Together(ctx, fn), "lengths differ")
	}
	err := c.Together(ctx, func() error {
		if odd {
			return nil
		}
		return c.Max(ctx, nil)
	})
	require.ErrorContains(t, err, "is at Max")
	requireUsable(t, c)
}

func cancellationWhileWaitingIsAFailure(t testing.TB, c comm.Comm) {
	// Each rank waits for a message that is never sent, so only cancellation ends it.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if c.Rank() == 1 {
		time.AfterFunc(5*time.Millisecond, cancel)
	}
	next, _ := neighbours(c)
	err := c.Together(ctx, func() error { return c.Exchange(ctx, nil, to(next, nil), nil) })
	requireBlames(t, err, 1)
	require.ErrorIs(t, err, context.Canceled)
	requireUsable(t, c)

	// A deadline that has passed on arrival is no different.
	if c.Rank() == 1 {
		ctx, cancel = context.WithTimeout(t.Context(), 0)
		defer cancel()
	}
	_, err = c.Duplicate(ctx)
	requireBlames(t, err, 1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	requireUsable(t, c)
}

// fuse is a context that is cancelled at the given look at it, which puts
// cancellation between any two steps of an operation.
type fuse struct {
	context.Context
	looks int
}

func (f *fuse) Err() error {
	f.looks--
	if f.looks < 0 {
		return context.Canceled
	}
	return f.Context.Err()
}

func ranksAgreeWheneverCancellationComes(t testing.TB, c comm.Comm) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range max(200/c.Size(), 8) {
		ctx, culprit := t.Context(), random.IntN(c.Size())
		if c.Rank() == culprit {
			ctx = &fuse{ctx, round % 16}
		}
		err := c.Together(ctx, func() error { return c.Sum(ctx, nil) })
		outcome := byte(0)
		if err != nil {
			requireBlames(t, err, culprit)
			require.ErrorIs(t, err, context.Canceled)
			outcome = 1
		}
		requireSame(t, c, []byte{outcome})
	}
}

func nestedAndIgnoredFailuresCount(t testing.TB, c comm.Comm) {
	ctx := t.Context()
	failOnOne := func() error {
		if c.Rank() == 1 {
			return errFull
		}
		return nil
	}
	err := c.Together(ctx, func() error {
		requireBlames(t, c.Together(ctx, failOnOne), 1)
		return nil
	}, errFull)
	require.EqualError(t, err, "rank 1: out of memory")
	require.ErrorIs(t, err, errFull)

	err = c.Together(ctx, func() error {
		_ = c.Exchange(ctx, nil, nil, failOnOne)
		return nil
	})
	requireBlames(t, err, 1)

	err = c.Together(ctx, func() error { return c.Exchange(ctx, nil, nil, func() error { return c.Sum(ctx, nil) }) })
	require.ErrorContains(t, err, "another operation is in progress")

	if c.Rank() == 1 {
		require.Panics(t, func() {
			_ = c.Together(ctx, func() error { return c.Exchange(ctx, nil, nil, func() error { panic("bug") }) })
		})
	} else {
		requireBlames(t, c.Barrier(ctx), 1)
	}
	requireUsable(t, c)
}

func failureOutsideTogetherBreaksEveryRank(t testing.TB, c comm.Comm) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sibling := duplicate(t, c)
	if c.Rank() == 1 {
		cancel()
	}
	err := c.Sum(ctx, nil)
	requireBlames(t, err, 1)
	require.ErrorIs(t, err, context.Canceled)
	for name, call := range operations(c) {
		require.ErrorIs(t, call(t.Context()), comm.ErrBroken, name)
	}
	requireUsable(t, sibling)
}

func nobodyWaitsForARankThatClosed(t testing.TB, c comm.Comm) {
	if c.Rank() == 1 {
		require.NoError(t, c.Close())
		return
	}
	err := c.Barrier(t.Context())
	requireBlames(t, err, 1)
	require.ErrorIs(t, err, comm.ErrBroken)
	require.ErrorContains(t, err, "closed the communicator instead of arriving at Barrier")
}

// absentRankIsNamedAtTheDeadline keeps the last rank away from every operation.
// Some of the others wait for it only through a third.
func absentRankIsNamedAtTheDeadline(t testing.TB, world comm.Comm) {
	absent := world.Size() - 1
	done := make(chan struct{})
	names := []string{"AllToAll", "Barrier", "Duplicate", "Exchange", "Gather", "Max", "Split", "Sum", "Together"}
	var all []comm.Comm
	for range names {
		all = append(all, duplicate(t, world))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	errs := make([]error, len(names))
	for i, name := range names {
		go func() {
			defer func() { done <- struct{}{} }()
			for world.Rank() != absent && errs[i] == nil {
				errs[i] = operations(all[i])[name](ctx)
			}
		}()
	}
	for range names {
		<-done
	}
	require.NoError(t, world.Barrier(t.Context()))
	for i, name := range names {
		if world.Rank() == absent {
			errs[i] = operations(all[i])[name](t.Context())
		}
		requireBlames(t, errs[i], absent)
		require.ErrorIs(t, errs[i], context.DeadlineExceeded)
		require.ErrorIs(t, errs[i], comm.ErrBroken)
		require.Regexp(t, "did not arrive at .*"+name, errs[i].Error())
		require.ErrorIs(t, all[i].Barrier(t.Context()), comm.ErrBroken)
		require.NoError(t, all[i].Close())
	}
}
