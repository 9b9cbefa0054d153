package solver_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

func statuses(results []solver.Result) []solver.Status {
	return each(results, func(r solver.Result) solver.Status { return r.Status })
}

func zerosLike(b [][]float64) [][]float64 {
	return each(b, func(v []float64) []float64 { return make([]float64, len(v)) })
}

func TestEachRightHandSideIsSolvedAsIfItWereAlone(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range modes[:4] {
		for size, c := range map[int]solver.Config{1: deep, 2: classical, 3: {Method: solver.BiCGStab, Preconditioner: jacobi}} {
			s := m.setUp(t, r, lattice(7, size, selfAdjoint, m.isComplex), c)
			x, results := s.converge(t, 19)
			for k, b := range m.noise(19, s.a.rows()) {
				alone, result, err := s.solve(t, [][]complex128{b})
				require.NoError(t, err)
				require.InDelta(t, result[0].Iterations, results[k].Iterations, 1)
				require.Less(t, s.a.relativeResidual(s.a.times(alone[0]), x[k]), 2*m.tolerance)
			}
			again, _ := s.converge(t, 19)
			require.Equal(t, x, again)
		}
	}
}

// badColumns has a zero, a NaN and one that cannot converge among sound ones.
func badColumns(t testing.TB, r rank) {
	a := lattice(3, 1, selfAdjoint, false)
	a.nodes = append(a.nodes, map[int][]complex128{9: {0}})
	s := float64Mode.cut(r, a).setUp(t, r.open(t), solver.Config{Method: solver.GMRES, MaxIterations: 12})
	b := float64Mode.noise(5, 10)
	b[0][9], b[4][9], b[2][8] = 0, 0, complex(math.NaN(), 0)
	clear(b[1])
	x, results, err := s.solve(t, b)
	require.ErrorIs(t, err, solver.ErrNotConverged)
	require.ErrorIs(t, err, device.ErrInvalid)
	require.Regexp(t, `^right-hand side 2: .*b is not finite.*\nright-hand side 3: .*$`, err.Error())
	require.Equal(t, []solver.Status{solver.Converged, solver.Converged, solver.Failed, results[3].Status, solver.Converged}, statuses(results))
	require.NotContains(t, []solver.Status{solver.Converged, solver.Failed}, results[3].Status)
	require.Zero(t, results[1].Iterations)
	require.Equal(t, [][]complex128{b[1], b[1]}, x[1:3])
	require.Less(t, max(a.relativeResidual(b[0], x[0]), a.relativeResidual(b[4], x[4])), 1e-8)
	r.requireSame(t, results)
}

func TestABadColumnSpoilsNoOther(t *testing.T) {
	onHosts(t, 1, badColumns)
}

func TestAColumnThatOverflowsSpoilsNoOther(t *testing.T) {
	a := scaledBy(poisson2D(24), 1e-200)
	in := setUp(t, testenv.Host(t), a, solver.Config{})
	b := [][]float64{times(scaledBy(poisson2D(24), 1e200), ones(a)), noise(rows(a), 1), noise(rows(a), 2)}
	x := zerosLike(b)
	x[2][5] = math.Inf(1)
	results, err := solver.SolveMany(t.Context(), in.Solver, b, x)
	require.ErrorContains(t, err, "right-hand side 2: solver: x is not finite at element 5")
	assert.Equal(t, []solver.Status{solver.NotANumber, solver.Converged, solver.Failed}, statuses(results))
	assert.Less(t, relativeResidual(a, b[1], x[1]), 1e-8)
}

func TestColumnsChangeTheirMethodsByThemselves(t *testing.T) {
	a := shifted(poisson2D(24), -0.5)
	in := setUp(t, testenv.Host(t), a, solver.Config{})
	b := [][]float64{noise(rows(a), 1), make([]float64, rows(a)), ones(a)}
	x := zerosLike(b)
	results, err := solver.SolveMany(t.Context(), in.Solver, b, x)
	require.NoError(t, err)
	for _, k := range []int{0, 2} {
		assert.Less(t, relativeResidual(a, b[k], x[k]), 1e-8)
		_, alone := in.converge(t, b[k])
		assert.InDelta(t, alone.Iterations, results[k].Iterations, 2)
	}
}

func TestMisshapenColumnsAreRefusedBeforeAnyIsSolved(t *testing.T) {
	in := setUp(t, testenv.Host(t), chain(6), solver.Config{})
	b := slices.Repeat([][]float64{ones(in.a)}, 11)
	x := zerosLike(b)
	_, err := solver.SolveMany(t.Context(), in.Solver, b, x[1:])
	assert.ErrorContains(t, err, "there are 11 right-hand sides and 10 solutions")
	b[9] = b[9][1:]
	results, err := solver.SolveMany(t.Context(), in.Solver, b, x)
	assert.ErrorContains(t, err, "b[9] has 5 elements, and the matrix 6 rows")
	assert.Equal(t, slices.Repeat([]solver.Status{solver.Failed}, 11), statuses(results))
	assert.Equal(t, make([]float64, 6), x[0])

	results, err = solver.SolveMany[float64](t.Context(), in.Solver, nil, nil)
	assert.NoError(t, err)
	assert.Empty(t, results)
}

func TestCancellingStopsEveryColumnThatHasNotFinished(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(20), solver.Config{Method: solver.CG})
	b := slices.Repeat([][]float64{noise(400, 1)}, 10)
	b[0] = make([]float64, 400)
	x := zerosLike(b)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := make([]int, len(b))
	results, err := solver.SolveMany(ctx, in.Solver, b, x, solver.WithProgress(func(p solver.Progress) {
		seen[p.Column] = p.Iteration
		if p.Column == 3 && p.Iteration == 5 {
			cancel()
		}
	}))
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, append([]solver.Status{solver.Converged}, slices.Repeat([]solver.Status{solver.Cancelled}, 9)...), statuses(results))
	for k := 1; k < len(b); k++ {
		assert.Equal(t, seen[k], results[k].Iterations)
		assert.InDelta(t, relativeResidual(in.a, b[k], x[k]), results[k].RelativeResidual, 1e-12)
	}
	require.NoError(t, second(solver.SolveMany(t.Context(), in.Solver, b, x)))
}

func TestColumnsShareTheUsersOperators(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), poisson2D(3)
		inner, calls, failAt := setUpIn(t, r, a, *small(solver.ILU0)), 0, 0
		free := must(r.NewOperator(t.Context(), 9, solver.HostOperator(func(y, x []float64) error {
			calls++
			if calls == failAt {
				return errStuck
			}
			return a.MulVec(y, x)
		})))
		s := must(r.NewSolver(solver.Config{Method: solver.CG, Preconditioner: jacobi}))
		b := [][]float64{noise(9, 1), ones(a), noise(9, 2)}
		for _, o := range []solver.SetupOption{solver.WithPreconditioner(inner.Solver), solver.WithPreconditionerMatrix(inner.matrix)} {
			require.NoError(t, s.SetupWith(t.Context(), free, o))
			x := zerosLike(b)
			failAt = calls + 5
			require.ErrorIs(t, second(solver.SolveMany(t.Context(), s, b, x)), errStuck)
			require.NoError(t, second(solver.SolveMany(t.Context(), s, b, x)))
			for k := range b {
				assert.Less(t, relativeResidual(a, b[k], x[k]), 1e-8)
			}
		}
	})
}

func TestAPanicInOneColumnsProgressLeavesTheSolverUsable(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(8), deep)
	b := [][]float64{noise(64, 1), noise(64, 2), noise(64, 3)}
	require.PanicsWithValue(t, errStuck, func() {
		_, _ = solver.SolveMany(t.Context(), in.Solver, b, zerosLike(b), solver.WithProgress(func(p solver.Progress) {
			if p.Column == 1 {
				panic(errStuck)
			}
		}))
	})
	require.NoError(t, second(solver.SolveMany(t.Context(), in.Solver, b, zerosLike(b))))
}

func TestColumnsInBuffersStayOnAGPUAndShareTheirLaunches(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s := complex64Mode.setUp(t, open(t, d, solver.Options{}), lattice(3, 1, selfAdjoint, true), *jacobi)
	on := testenv.Stream(t, d)
	place := func(v []complex128) *buffer.Buffer[complex64] {
		b, err := buffer.From(narrow[complex64](v), on, mr.NewDevice(d))
		return testenv.Keep(t, b, err)
	}
	b := complex64Mode.noise(3, 9)
	db, dx := each(b, place), each(b, place)
	launches := func(columns int) int {
		return during(g, func() {
			_, err := solver.SolveManyBuffers(t.Context(), s.Solver, db[:columns], dx[:columns], solver.WithMaxIterations(3))
			require.ErrorIs(t, err, solver.ErrNotConverged)
		}).Launches
	}
	launches(3)
	assert.Less(t, launches(3), 3*launches(1))
	require.NoError(t, second(solver.SolveManyBuffers(t.Context(), s.Solver, db, dx)))
	x := make([]complex64, 9)
	require.NoError(t, dx[2].CopyTo(t.Context(), x, on))
	assert.Less(t, s.a.relativeResidual(b[2], widen(x)), 1e-4)
}

func TestRefusingAnyAllocationOfBlocksTypesColumnsOrEigenpairsLeaksNothingLong(t *testing.T) {
	t.Parallel()
	d := testenv.Host(t)
	var countdown int
	counts := counter(t, newPool(t, d))
	r := open(t, d, solver.Options{Memory: refusing{counts, &countdown}, Host: refusing{counts, &countdown}})
	a, axes := truss(3, 4)
	empty := counts.Counts().Bytes.Current
	for k, m := range []mode{float64Mode, complex64Mode, complex128Mode} {
		c := []solver.Config{deep, classical, {Method: solver.IDR, BlockSize: 1, Scaling: solver.Binormal, ComponentNorms: true}}[k]
		given := map[bool]sparse.Matrix{false: a.scalars(), true: m.matrix(a, 0, 12)}[m.isComplex]
		for k, refused := 1, true; refused; k += testenv.Rounds(1+k/100, 1) {
			countdown = k
			matrix, err := r.NewMatrix(t.Context(), given, solver.WithCoordinates(axes...))
			s := typed{instance: instance{Solver: must(r.NewSolver(c))}, mode: m, a: a, hi: 12}
			for _, call := range []func() error{
				func() error { return s.Setup(t.Context(), matrix) },
				func() error { return matrix.Update(t.Context(), given) },
				func() error { _, _, err := s.solve(t, m.noise(2, 24)); return err },
				func() error {
					if m.isComplex {
						return nil
					}
					return second(solver.Eigen[float64](t.Context(), matrix, solver.EigenOptions{}))
				},
			} {
				if err == nil {
					err = call()
					if err != nil { // the next try works
						require.NoError(t, call(), "after allocation %d", k)
					}
				}
			}
			refused, countdown = countdown <= 0, 0
			require.True(t, errors.Is(err, mr.ErrOutOfMemory) || err == nil && !refused, "allocation %d: %v", k, err)
			require.NoError(t, errors.Join(s.Close(), matrix.Close()))
			require.Equal(t, empty, counts.Counts().Bytes.Current, "allocation %d", k)
		}
	}
}

var typedStories = []story{
	{"every type and block size", everyTypeOnRanks},
	{"blocks that are bad on one rank", blocksThatAreBadOnOneRank},
	{"rigid-body modes", rigidBodyModesOnRanks},
	{"a bad column spoils no other", badColumns},
	{"eigenpairs", eigenpairsOnRanks},
}

func TestRanksSolveBlocksTypesAndColumnsLong(t *testing.T) {
	t.Parallel()
	tellInProcess(t, typedStories)
}
