package solver_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
)

var failingStories = []story{
	{"bad input on one rank is an error on all and changes nothing", badInputOnOneRank},
	{"ranks that ask for different things are refused", differingRanks},
	{"memory may run out on one rank at any point", func(t testing.TB, r rank) { failEverywhere(t, r, mr.ErrOutOfMemory, r.stride) }},
	{"one rank may be cancelled at any point", func(t testing.TB, r rank) { failEverywhere(t, r, context.Canceled, r.stride) }},
	{"a smaller solve works after one rank ran out of memory", smallerSolve},
	{"a rank that never arrives is named at the deadline", absentRank},
	{"a rank that closes early leaves no other waiting", leavingRank},
}

func TestRanksFailTogetherLong(t *testing.T) { tellInProcess(t, failingStories) }

// pick is odd on the given rank, and usual on the others.
func pick[T any](r rank, which int, odd, usual T) T {
	if r.Rank() == which {
		return odd
	}
	return usual
}

func badInputOnOneRank(t testing.TB, r rank) {
	ctx, a := t.Context(), chain(12)
	s := r.cut(a, 1, 1, 0, 1).setUp(t, r.open(t), solver.Config{Method: solver.CG})
	own, b := s.rowsOf(a), s.own(ones(a))
	want, _ := s.converge(t, ones(a))
	held := s.resources.Stats().LiveBytes
	refused := func(culprit int, says string, err error) {
		t.Helper()
		r.requireBlamed(t, err, culprit, device.ErrInvalid, says)
	}
	refused(2, "nil device", second(solver.NewResources(ctx, pick(r, 2, nil, r.d), solver.Options{Comm: r.Comm})))
	refused(1, "pol", second(solver.NewResources(ctx, r.d, solver.Options{Comm: r.Comm, MemorySpec: pick(r, 1, "pol", "pool")})))
	refused(2, "nil matrix", second(s.resources.NewMatrix(ctx, pick(r, 2, nil, own))))
	refused(3, "12×13, not square", second(s.resources.NewMatrix(ctx, pick(r, 3, s.rowsOf(chain(13)), own))))
	refused(1, "vector 0 has 1 elements", second(s.resources.NewMatrix(ctx, own, solver.WithNearNullSpace(pick(r, 1, []float64{1}, b)))))
	refused(3, "pattern has changed in row 0", s.matrix.Update(ctx, s.rowsOf(pick(r, 3, diagonal(ones(a)), scaledBy(a, 2)))))
	refused(2, "nil matrix", s.Setup(ctx, pick(r, 2, nil, s.matrix)))
	refused(2, "b has 1 elements", second(s.Solve(ctx, pick(r, 2, []float64{1}, b), s.zeros())))
	refused(3, "x is not finite", second(s.Solve(ctx, b, pick(r, 3, []float64{0, math.NaN(), 0, 0}, s.zeros()))))
	again, _ := s.converge(t, ones(a))
	require.Equal(t, want, again)
	require.Equal(t, held, s.resources.Stats().LiveBytes)
}

func differingRanks(t testing.TB, r rank) {
	ctx, a, resources, cg := t.Context(), chain(8), r.open(t), solver.Config{Method: solver.CG}
	s, other := r.cut(a).setUp(t, resources, cg), r.cut(a).setUp(t, resources, cg)
	own, b := s.rowsOf(a), s.own(ones(a))
	refused := func(culprit int, says string, err error) {
		t.Helper()
		r.requireBlamed(t, err, culprit, device.ErrInvalid, "differs from rank 0 in .*"+says)
	}
	refused(2, "config", must(resources.NewSolver(pick(r, 2, classical, cg))).Setup(ctx, s.matrix))
	refused(1, "which matrix", s.Setup(ctx, pick(r, 1, other, s).matrix))
	refused(3, "which matrix", pick(r, 3, other, s).matrix.Update(ctx, own))
	refused(3, "which solver", pick(r, 3, other, s).Refresh(ctx))
	refused(1, "which solver", second(pick(r, 1, other, s).Solve(ctx, b, s.zeros())))
	refused(2, "tolerance", second(s.Solve(ctx, b, s.zeros(), solver.WithTolerance(pick(r, 2, 0.1, 0.2)))))
	refused(1, "null-space", second(resources.NewMatrix(ctx, own, pick(r, 1, solver.WithConstantNullSpace(), nil))))
	refused(3, "kind of device", second(solver.NewResources(ctx, pick(r, 3, testenv.GPU, testenv.Host)(t), solver.Options{Comm: r.Comm})))
	require.Error(t, pick(r, 2, func() error { return second(resources.NewMatrix(ctx, own)) }, func() error { return s.Refresh(ctx) })())
	s.converge(t, ones(a))
}

func TestARankCancelledWhileItWaitsForItsTurnTellsTheOthers(t *testing.T) {
	onHosts(t, 2, func(t testing.TB, r rank) {
		a := chain(8)
		s := r.cut(a).setUp(t, r.open(t), solver.Config{Method: solver.CG})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		refreshed := make(chan error, 1)
		_, err := s.Solve(t.Context(), s.own(ones(a)), s.zeros(), solver.WithProgress(func(p solver.Progress) {
			if p.Iteration == 1 {
				go func() { refreshed <- s.Refresh(pick(r, 1, ended, t.Context())) }()
				time.Sleep(20 * time.Millisecond)
			}
		}))
		require.NoError(t, err)
		r.requireBlamed(t, <-refreshed, 1, context.Canceled, "refresh")
		require.NoError(t, s.Refresh(t.Context()))
		s.converge(t, ones(a))
	})
}

// fickle is a context that ends when it has been asked often enough whether it has.
type fickle struct {
	context.Context
	cancel func()
	left   atomic.Int64
}

func (f *fickle) Err() error {
	if f.left.Add(-1) == 0 {
		f.cancel()
	}
	return f.Context.Err()
}

// stride is how much later the next failure comes than the k-th.
func (r rank) stride(k int) int {
	switch {
	case !r.d.Info().Host:
		return testenv.Rounds(20*k, 2*k)
	case mpi.Launched(): // where ranks that share a core take turns slowly
		return testenv.Rounds(6*k, k)
	}
	return 1 + k/testenv.Rounds(3, 16)
}

func TestEverySingleAllocationMayFailOnOneRankLong(t *testing.T) {
	if testenv.Rounds(0, 1) == 0 {
		t.Skip("TestRanksFailTogetherLong takes a sample; set WEIR_LONG to take them all")
	}
	onHosts(t, 4, func(t testing.TB, r rank) { failEverywhere(t, r, mr.ErrOutOfMemory, func(int) int { return 1 }) })
}

// failEverywhere goes through an instance's life again and again, with one rank failing ever
// later. The call that fails is made once more, and the life must then end on the same bits.
func failEverywhere(t testing.TB, r rank, kind error, step func(k int) int) {
	configs := []solver.Config{
		{Method: solver.CG, Scaling: solver.DiagonalSymmetric, Preconditioner: deep.Preconditioner},
		{Preconditioner: jacobi}, // CG breaks down, and the solve sets up FGMRES
	}
	for _, c := range multigrids[1:testenv.Rounds(4, 5)] {
		configs = append(configs, underFGMRES(c))
	}
	var countdown int
	counts := newCounters(t, r.d)
	if r.d.Info().Host { // mapping each block would take most of the time
		counts[0] = counter(t, newPool(t, r.d))
		counts[2] = counts[0]
	} else {
		configs = configs[:testenv.Rounds(1, 3)]
	}
	resources := open(t, r.d, solver.Options{
		Comm: r.Comm, Memory: refusing{counts[0], &countdown}, Pinned: refusing{counts[1], &countdown}, Host: refusing{counts[2], &countdown},
	})
	empty, _, _ := counts.total()

	for i, c := range configs {
		a := poisson2D(4)
		if i == 1 {
			a = shifted(a, -3.5)
		}
		s, culprit := r.cut(a, 2, 0, 1, 1), (i+2)%4
		first, next, b := s.rowsOf(a), s.rowsOf(scaledBy(a, 2)), s.own(noise(16, 2))
		var want []float64
		life := func(from, k int) (failed bool) { // k counts from the start of the given call
			base, cancel := context.WithCancel(t.Context())
			defer cancel()
			ctx := &fickle{Context: base, cancel: cancel}
			var m *solver.Matrix
			sv, x := must(resources.NewSolver(c)), s.zeros()
			for n, call := range []func(context.Context) error{
				func(ctx context.Context) (err error) {
					m, err = resources.NewMatrix(ctx, first, solver.WithNearNullSpace(s.own(ones(a)), b))
					return err
				},
				func(ctx context.Context) error { return sv.Setup(ctx, m) },
				sv.Refresh,
				func(ctx context.Context) error { return m.Update(ctx, next) },
				func(ctx context.Context) error {
					clear(x)
					result, err := sv.Solve(ctx, b, x, solver.WithMaxIterations(r.afford(1, 4)))
					if result.Status == solver.IterationLimit {
						require.Equal(t, i == 1, len(result.Notes) > 0, "a change of method")
						return nil
					}
					return err
				},
			} {
				if due := n == from && r.Rank() == culprit; due && errors.Is(kind, context.Canceled) {
					ctx.left.Store(int64(k))
				} else if due {
					countdown = k
				}
				if !failed {
					err := call(ctx)
					failed = err != nil
					if !failed {
						continue
					}
					r.requireBlamed(t, err, culprit, kind, "")
				}
				require.NoError(t, call(t.Context()), "config %d, failure %d", i, k)
			}
			if want == nil {
				want = x
			}
			require.Equal(t, want, x, "config %d, failure %d", i, k)
			require.NoError(t, errors.Join(sv.Close(), m.Close()))
			held, _, _ := counts.total()
			require.Equal(t, empty, held, "config %d, failure %d", i, k)
			countdown = 0
			return failed
		}
		require.False(t, life(0, 0))
		k := 1
		for life(0, k) {
			k += step(k)
		}
		require.Greater(t, k, 10)
		// These solves set something up, which some ranks finish before they hear of the failure.
		for k = 1; i < 2 && r.d.Info().Host && life(4, k); {
			k += 1 + k/3
		}
	}
}

func smallerSolve(t testing.TB, r rank) {
	resources := open(t, r.d, solver.Options{Comm: r.Comm, MemorySpec: pick(r, 3, "limit(max=1MiB) > pool", "pool")})
	large := chain(40_000)
	_, err := resources.NewMatrix(t.Context(), r.cut(large, 0, 1, 0, 999).rowsOf(large))
	r.requireBlamed(t, err, 3, mr.ErrOutOfMemory, "making a matrix")
	r.cut(chain(8)).setUp(t, resources, solver.Config{Method: solver.CG}).converge(t, noise(8, 1))
}

func absentRank(t testing.TB, r rank) {
	s := r.cut(chain(8)).setUp(t, r.open(t), solver.Config{Method: solver.CG})
	if r.Rank() != 2 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := s.Solve(ctx, s.own(noise(8, 1)), s.zeros())
		require.ErrorIs(t, err, comm.ErrBroken)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Regexp(t, "solve: rank .: did not arrive", err.Error())
		require.ErrorIs(t, s.Refresh(t.Context()), comm.ErrBroken)
		require.NoError(t, s.resources.Close())
	}
	require.NoError(t, r.Barrier(t.Context()), "the caller's own communicator")
}

// This is what follows when NewSolver, which is not collective, refuses one rank's config.
func leavingRank(t testing.TB, r rank) {
	s := r.cut(chain(8)).setUp(t, r.open(t), solver.Config{Method: solver.CG})
	if r.Rank() != 1 {
		err := s.Setup(t.Context(), s.matrix)
		require.ErrorIs(t, err, comm.ErrBroken)
		require.ErrorContains(t, err, "rank 1")
	}
	require.NoError(t, s.resources.Close())
	require.Zero(t, s.resources.Stats().LiveBytes)
}

func TestADeviceLostOnOneRankIsThatErrorOnAllAndEverythingCloses(t *testing.T) {
	ranks.Run(t, 3, func(t testing.TB, c comm.Comm) {
		g := sim.Test(t, sim.Options{})
		r := rank{c, g.Device(0)}
		s := r.cut(chain(8)).setUp(t, r.open(t), solver.Config{Method: solver.CG})
		if r.Rank() == 1 {
			g.Fault(0)
		}
		_, err := s.Solve(t.Context(), s.own(noise(8, 1)), s.zeros())
		r.requireBlamed(t, err, 1, device.ErrLost, "")
		require.NotErrorIs(t, err, mr.ErrOutOfMemory)
	})
}

func TestARankWithNoDiagonalIsNamedByItsRowOfTheWhole(t *testing.T) {
	a := withoutDiagonal(chain(9), 7)
	onHosts(t, 3, func(t testing.TB, r rank) {
		resources := r.open(t)
		m := must(resources.NewMatrix(t.Context(), r.cut(a).rowsOf(a)))
		requireInvalid(t, must(resources.NewSolver(*jacobi)).Setup(t.Context(), m), "row 7 .* no diagonal")
	})
}
