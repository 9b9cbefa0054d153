package solver_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// penalised has the given penalty added to the diagonal of the rows that fixed has a value for, and
// returns the system with that source elsewhere, and the solution of the one with those values imposed.
func penalised(t *testing.T, a *sparse.CSR, penalty, source float64, fixed func(i int) (float64, bool)) (_ *sparse.CSR, b, want []float64) {
	b, exactB := make([]float64, rows(a)), make([]float64, rows(a))
	for i := range b {
		b[i], exactB[i] = source, source
		if v, ok := fixed(i); ok {
			b[i], exactB[i] = penalty*v, v
		}
	}
	exact := mapped(a, func(i, j int, v float64) float64 {
		switch _, ok := fixed(i); {
		case !ok:
			return v
		case i == j:
			return 1
		}
		return 0
	})
	want = make([]float64, len(b))
	_, err := setUp(t, testenv.Host(t), exact, solver.Config{}).Solve(t.Context(), exactB, want, solver.WithTolerance(1e-12))
	require.NoError(t, err)
	return mapped(a, func(i, j int, v float64) float64 {
		if _, ok := fixed(i); ok && i == j {
			return v + penalty
		}
		return v
	}), b, want
}

func neumannChain(n int) *sparse.CSR {
	return assemble(n, func(i int, add func(int, float64)) {
		for _, j := range []int{i - 1, i + 1} {
			if j >= 0 && j < n {
				add(i, 1)
				add(j, -1)
			}
		}
	})
}

func maxError(want, x []float64) float64 {
	return floats.Distance(want, x, math.Inf(1)) / floats.Norm(want, math.Inf(1))
}

func TestPenaltyRowsDoNotSatisfyTheDefaultRuleForTheRest(t *testing.T) {
	t.Parallel()
	ends := func(n int) func(int) (float64, bool) {
		return func(i int) (float64, bool) { return float64(i) / float64(n-1), i == 0 || i == n-1 }
	}
	sides := func(i int) (float64, bool) { return math.Sin(float64(i)/300) + 1.0/3, i%40 == 0 || i%40 == 39 }
	for name, c := range map[string]struct {
		a      *sparse.CSR
		source float64
		fixed  func(int) (float64, bool)
	}{
		"chain":       {neumannChain(501), 0, ends(501)},
		"short chain": {neumannChain(50), 0.01, ends(50)},
		"long chain":  {neumannChain(20000), 0, ends(20000)},
		"grid":        {flow{n: 40, neumann: true}.matrix(), 1e-3, sides},
		"convection":  {flow{n: 40, neumann: true, velocity: whirl(3)}.matrix(), 1e-3, sides},
	} {
		for _, penalty := range []float64{1e8, 1e9, 1e16, 1e30} {
			t.Run(fmt.Sprint(name, " ", penalty), func(t *testing.T) {
				a, b, want := penalised(t, c.a, penalty, c.source, c.fixed)
				in := setUp(t, testenv.Host(t), a, solver.Config{})
				x, result := in.converge(t, b)
				assert.Less(t, maxError(want, x), 1e-6)
				assert.Less(t, result.Iterations, 60)
				if rows(a) > 500 {
					assert.Contains(t, strings.Join(result.Notes, ";"), "row-scaled")
				}

				// A guess that has only the boundary values is no solution either.
				for i := range x {
					x[i] = 0
					if b[i] > penalty/1e3 || b[i] < -penalty/1e3 {
						x[i] = want[i]
					}
				}
				require.NoError(t, second(in.Solve(t.Context(), b, x)))
				assert.Less(t, maxError(want, x), 1e-6)
			})
		}
	}
}

func TestAnExplicitConfigKeepsItsRuleAndCanChooseAFairerNorm(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		a, b, want := penalised(t, neumannChain(41), 1e20, 0, func(i int) (float64, bool) { return 0.1 + float64(i)/70, i%40 == 0 })
		amg := small(solver.AMG)
		x, result := setUpIn(t, r, a, solver.Config{Method: solver.CG, Preconditioner: &solver.Config{Method: solver.Jacobi}}).converge(t, b)
		assert.Greater(t, maxError(want, x), 0.1)
		assert.Contains(t, strings.Join(result.Notes, ";"), "the largest rows of the matrix decided convergence")

		for _, norm := range []solver.Norm{solver.RowScaled, solver.Preconditioned} {
			methods := []solver.Method{solver.CG, solver.FGMRES, solver.BiCGStab, solver.GMRES, solver.IDR, solver.AMG}
			if !d.Info().Host {
				methods = methods[:2]
			}
			for _, method := range methods {
				c := solver.Config{Method: method, Preconditioner: amg, Norm: norm}
				if method == solver.AMG {
					c = *amg
					c.Norm = norm
				}
				clear(x)
				result, err := setUpIn(t, r, a, c).Solve(t.Context(), b, x)
				require.NoError(t, err, "%s in %s", method, norm)
				assert.Less(t, maxError(want, x), 1e-6, "%s in %s", method, norm)
				assert.Empty(t, result.Notes)
			}
		}
	})
}

func TestLongSingularProblemsConvergeUnderCG(t *testing.T) {
	t.Parallel()
	rough := func(x, y float64) float64 { return math.Exp(3 * math.Sin(40*x) * math.Cos(31*y)) }
	twoChains := assemble(6000, func(i int, add func(int, float64)) {
		for _, j := range []int{i - 2, i + 2} {
			if j >= 0 && j < 6000 {
				add(i, 0.7)
				add(j, -0.7)
			}
		}
	})
	for name, a := range map[string]*sparse.CSR{
		"chain": neumannChain(10000), "scaled chain": scaledBy(neumannChain(30011), 0.37), "two chains": twoChains,
		"grid": flow{n: testenv.Rounds(200, 400), neumann: true}.matrix(), "rough grid": flow{n: 150, neumann: true, k: rough}.matrix(),
	} {
		for _, options := range [][]solver.MatrixOption{nil, {solver.WithConstantNullSpace()}} {
			t.Run(fmt.Sprint(name, len(options)), func(t *testing.T) {
				b := make([]float64, rows(a))
				b[0], b[len(b)-2] = 1, -1
				if name == "chain" {
					b[len(b)-2], b[len(b)-1] = 0, -1
				}
				in := setUp(t, testenv.Host(t), a, solver.Config{}, options...)
				x, result := in.converge(t, b)
				assert.Equal(t, solver.CG, in.Config().Method)
				assert.Empty(t, result.Notes)
				assert.Less(t, result.Iterations, 35)
				for i := 0; i < len(x) && name == "chain" && len(options) > 0; i++ {
					require.InDelta(t, 4999.5-float64(i), x[i], 1e-3)
				}
			})
		}
	}
}

func TestTheNormalizedNormIsOpenFOAMs(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a, b := poisson2D(5), noise(25, 1)
		floats.Scale(1e-9, b)
		in := setUp(t, d, a, solver.Config{Method: solver.CG, Norm: solver.L1Normalized, Convergence: solver.Absolute, Tolerance: 1e-6})
		for _, guess := range [][]float64{make([]float64, 25), plus(b, 3e-9, ones(a))} {
			mean := times(a, slices.Repeat([]float64{floats.Sum(guess) / 25}, 25))
			factor := floats.Distance(times(a, guess), mean, 1) + floats.Distance(b, mean, 1)
			x := slices.Clone(guess)
			result, err := in.Solve(t.Context(), b, x)
			require.NoError(t, err)
			assert.Positive(t, result.Iterations)
			assert.InEpsilon(t, floats.Norm(residual(a, b, guess), 1)/factor, result.InitialResidual, 1e-12)
			assert.InDelta(t, floats.Norm(residual(a, b, x), 1)/factor, result.Residual, 1e-12)
			assert.LessOrEqual(t, result.Residual, 1e-6)
		}
	})
}

func TestAGuessFarLargerThanTheSolutionIsNoObstacle(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := poisson2D(6)
		in := setUp(t, d, a, deep)
		for _, size := range [][2]float64{{1e-170, 1}, {1e-300, 1e100}, {1e-20, 1}, {1, 1e200}} {
			b, x := slices.Repeat(size[:1], 36), slices.Repeat(size[1:], 36)
			initial := floats.Norm(residual(a, b, x), 2)
			result, err := in.Solve(t.Context(), b, x)
			require.NoError(t, err, size)
			assert.Less(t, relativeResidual(a, b, x), 1e-8)
			assert.InEpsilon(t, initial, result.InitialResidual, 1e-12)
			assert.Len(t, result.Notes, 1)
		}

		// A rule that the guess can meet keeps it.
		x := ones(a)
		result, err := setUpIn(t, in.resources, a, solver.Config{Method: solver.CG, Convergence: solver.RelativeToInitial}).
			Solve(t.Context(), slices.Repeat([]float64{1e-170}, 36), x)
		require.NoError(t, err)
		assert.Positive(t, result.Iterations)
		assert.Less(t, floats.Norm(x, 2), 1e-7)
	})
}

func TestAnUpdateThatSpoilsSymmetryEndsCG(t *testing.T) {
	in := setUp(t, testenv.Host(t), flow{n: 30}.matrix(), solver.Config{})
	require.Equal(t, solver.CG, in.Config().Method)
	symmetric := in.a
	in.a = flow{n: 30, velocity: wind(0.3, 0.1)}.matrix()
	require.NoError(t, in.matrix.Update(t.Context(), in.a))
	_, result := in.converge(t, ones(in.a))
	assert.Less(t, result.Iterations, 30)
	require.Len(t, result.Notes, 1)
	assert.Contains(t, result.Notes[0], "not symmetric")

	in.a = symmetric
	require.NoError(t, in.matrix.Update(t.Context(), in.a))
	_, result = in.converge(t, ones(in.a))
	assert.Empty(t, result.Notes)
}

// asked is a context that counts how often it is asked whether it has ended.
type asked struct {
	context.Context
	times atomic.Int64
}

func (a *asked) Err() error {
	a.times.Add(1)
	return a.Context.Err()
}

// A factorisation's work grows with the cube of the rows. So that a cancellation is
// soon noticed at any size, the looks for one must grow at least with the rows.
func TestLongFactorisationsKeepLookingForACancellation(t *testing.T) {
	t.Parallel()
	const n = 400
	full := assemble(n, func(i int, add func(int, float64)) {
		add(i, n)
		for j := range n {
			add(j, math.Sin(float64(i*j+i)))
		}
	})
	for _, method := range []solver.Method{solver.ILU0, solver.DILU, solver.DenseLU} {
		in, ctx := setUp(t, testenv.Host(t), full, solver.Config{Method: method}), &asked{Context: t.Context()}
		require.NoError(t, in.Setup(ctx, in.matrix))
		looks := int(ctx.times.Load())
		require.Greater(t, looks, n, method)
		require.ErrorIs(t, in.Setup(endingAt(t, looks/2), in.matrix), context.Canceled)
		require.NoError(t, in.Setup(t.Context(), in.matrix))
		in.converge(t, ones(full))
	}
}

func TestASetUpSurvivesACancellationAtEveryPoint(t *testing.T) {
	t.Parallel()
	a, r := flow{n: 7, velocity: wind(1, 2)}.matrix(), open(t, testenv.Host(t), solver.Options{})
	configs := []solver.Config{deep, classical, {Method: solver.FGMRES, Scaling: solver.DiagonalRows, Preconditioner: small(solver.GaussSeidel)}}
	for _, amg := range []solver.AMGConfig{{Coarsening: solver.HMIS, AggressiveLevels: 1, MaxWeights: 2}, {Coarsening: solver.MultiPairwise, Singletons: solver.JoinBalanced}} {
		amg.CoarseRows, amg.Smoother = 10, &solver.Config{Method: solver.ILU0}
		configs = append(configs, solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: amg}})
	}
	for _, c := range configs {
		in := setUpIn(t, r, a, c, solver.WithNearNullSpace(ones(a), noise(49, 1)))
		for k := 1; ; k++ {
			err := in.Setup(endingAt(t, k), in.matrix)
			if err == nil {
				break
			}
			require.ErrorIs(t, err, context.Canceled)
		}
		in.converge(t, ones(a))
	}
}
