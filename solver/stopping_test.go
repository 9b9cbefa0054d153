package solver_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

var norms = map[solver.Norm]func([]float64) float64{
	solver.L2:       func(v []float64) float64 { return floats.Norm(v, 2) },
	solver.L1:       func(v []float64) float64 { return floats.Norm(v, 1) },
	solver.L1Scaled: func(v []float64) float64 { return floats.Norm(v, 1) / float64(len(v)) },
	solver.LMax:     func(v []float64) float64 { return floats.Norm(v, math.Inf(1)) },
}

func TestResidualsAreMeasuredInTheConfiguredNorm(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), shifted(poisson2D(4), 4), noise(16, 1)
		for name, norm := range norms {
			for _, method := range []solver.Method{solver.CG, solver.BiCGStab, solver.GMRES, solver.IDR, solver.Jacobi} {
				in := setUpIn(t, r, a, solver.Config{Method: method, Norm: name, Convergence: solver.Absolute, Tolerance: 1e-2, ShadowVectors: 1})
				x := ones(a)
				result, err := in.Solve(t.Context(), b, x, solver.WithHistory())
				require.NoError(t, err)
				about := fmt.Sprint(method, " in ", name)
				assert.InEpsilon(t, norm(residual(a, b, ones(a))), result.InitialResidual, 1e-12, about)
				assert.InEpsilon(t, norm(residual(a, b, x)), result.Residual, 1e-9, about)
				assert.InEpsilon(t, relativeResidual(a, b, x), result.RelativeResidual, 1e-9, about)
				assert.LessOrEqual(t, result.Residual, 1e-2, about)
				if method != solver.GMRES { // which has only an estimate
					assert.InEpsilon(t, result.Residual, result.History[result.Iterations], 1e-6, about)
					assert.Greater(t, result.History[result.Iterations-1], 1e-2, about)
				}
			}
		}
	})
}

func TestEachRuleStopsAtTheFirstIterationThatMeetsIt(t *testing.T) {
	// Jacobi's residual grows tenfold here before it falls, and the guess is poor.
	a := assemble(8, func(i int, add func(int, float64)) {
		add(i, 1)
		add((i+1)%8, []float64{8, 8, 0.5, 0.5, 0.2, 0.2, 0.2, 0.2}[i])
	})
	b, guess := slices.Repeat([]float64{100}, 8), slices.Repeat([]float64{1e5}, 8)
	var history []float64
	for x := guess; len(history) < 200; x = plus(x, 1, residual(a, b, x)) {
		history = append(history, floats.Norm(residual(a, b, x), 2))
	}
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, stops := open(t, d, solver.Options{}), map[int]bool{}
		for _, c := range []struct {
			rule                        solver.Convergence
			tolerance, relative, target float64
		}{
			{solver.RelativeToRHS, 1e-2, 0, 1e-2 * floats.Norm(b, 2)},
			{solver.RelativeToInitial, 1e-2, 0, 1e-2 * history[0]},
			{solver.RelativeToMax, 1e-2, 0, 1e-2 * floats.Max(history)},
			{solver.Absolute, 1e-2, 0.5, 1e-2},
			{solver.AbsoluteOrRelative, 1e-2, 1e-4, 1e-4 * history[0]},
			{solver.AbsoluteOrRelative, 0.2, 1e-12, 0.2},
		} {
			in := setUpIn(t, r, a, solver.Config{Method: solver.Jacobi, Convergence: c.rule, Tolerance: c.tolerance, RelativeTolerance: c.relative})
			var last solver.Progress
			result, err := in.Solve(t.Context(), b, slices.Clone(guess), solver.WithProgress(func(p solver.Progress) { last = p }))
			require.NoError(t, err)
			assert.Equal(t, slices.IndexFunc(history, func(r float64) bool { return r <= c.target }), result.Iterations, c.rule)
			assert.InEpsilon(t, c.target, last.Target, 1e-9, c.rule)
			stops[result.Iterations] = true
		}
		assert.Len(t, stops, 6, "two rules stop at the same iteration")
	})
}

func TestWithoutMonitoringTheIterationsAreFixedAndTheVerdictIsStillTrue(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), poisson2D(6)
		for _, c := range []solver.Config{deep, classical, *small(solver.AMG)} {
			c.MaxIterations, c.Tolerance, c.Monitor = 1, 1e-12, new(false)
			in, x := setUpIn(t, r, a, c), make([]float64, 36)
			result, err := in.Solve(t.Context(), ones(a), x)
			require.ErrorIs(t, err, solver.ErrNotConverged)
			assert.Equal(t, solver.IterationLimit, result.Status)
			assert.Equal(t, 1, result.Iterations)
			assert.InEpsilon(t, floats.Norm(residual(a, ones(a), x), 2), result.Residual, 1e-12)

			result, err = in.Solve(t.Context(), ones(a), x, solver.WithMaxIterations(5), solver.WithTolerance(0.5))
			require.NoError(t, err)
			assert.Equal(t, 5, result.Iterations)
		}
	})
}

// A Krylov method that goes on after it has the exact answer divides zero by zero, unless it takes care.
func TestUnmonitoredMethodsKeepAnAnswerThatCameEarly(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, a := range []*sparse.CSR{diagonal([]float64{2, 2, 2, 2}), chain(3)} {
		for _, method := range everyMethod[:7] {
			t.Run(fmt.Sprint(method, rows(a)), func(t *testing.T) {
				setUpIn(t, r, a, solver.Config{Method: method, MaxIterations: 20, Monitor: new(false)}).converge(t, ones(a))
			})
		}
	}
}

func TestOneSetUpServesManyTolerances(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		in, iterations := setUp(t, d, poisson2D(8), deep), 0
		for _, tolerance := range []float64{1e-4, 1e-10, 1e-13} {
			x := make([]float64, 64)
			result, err := in.Solve(t.Context(), ones(in.a), x, solver.WithTolerance(tolerance))
			require.NoError(t, err)
			assert.LessOrEqual(t, relativeResidual(in.a, ones(in.a), x), 1.1*tolerance)
			assert.Greater(t, result.Iterations, iterations)
			iterations = result.Iterations
		}
		_, result := in.converge(t, ones(in.a))
		assert.Less(t, result.Iterations, iterations, "an option outlasted its solve")
	})
}

func TestProgressAndHistoryTellTheSameStory(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		in, b := setUp(t, d, poisson2D(6), deep), noise(36, 1)
		story := []float64{floats.Norm(b, 2)}
		result, err := in.Solve(t.Context(), b, make([]float64, 36), solver.WithHistory(), solver.WithProgress(func(p solver.Progress) {
			assert.Len(t, story, p.Iteration)
			assert.InEpsilon(t, p.Residual/story[0], p.Relative, 1e-12)
			assert.InEpsilon(t, 1e-8*story[0], p.Target, 1e-12)
			assert.Positive(t, in.resources.Stats().LiveBytes*len(in.Hierarchy().Levels)*in.Config().MaxIterations)
			story = append(story, p.Residual)
		}))
		require.NoError(t, err)
		require.Len(t, result.History, result.Iterations+1)
		assert.InEpsilonSlice(t, story, result.History, 1e-12)
		_, plain := in.converge(t, b)
		assert.Nil(t, plain.History)
	})
}

func TestNoIterationsOnlyJudgeTheGuess(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(6), deep)
	x := noise(36, 1)
	result, err := in.Solve(t.Context(), ones(in.a), x, solver.WithMaxIterations(0))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	assert.Equal(t, noise(36, 1), x)
	assert.InEpsilon(t, relativeResidual(in.a, ones(in.a), x), result.RelativeResidual, 1e-12)
	_, err = in.Solve(t.Context(), times(in.a, x), x, solver.WithMaxIterations(0))
	assert.NoError(t, err)
}

func TestEachWayOfFailingHasItsOwnStatusAndReason(t *testing.T) {
	rotation := assemble(8, func(i int, add func(int, float64)) { add((i+1)%8, 1) })
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, c := range []struct {
			status solver.Status
			says   string
			a      *sparse.CSR
			config solver.Config
		}{
			{solver.IterationLimit, "iteration limit after 3 iterations", chain(20), solver.Config{Method: solver.Jacobi, MaxIterations: 3}},
			{solver.Stalled, "gained nothing", rotation, solver.Config{Method: solver.GMRES, Restart: 2}},
			{solver.Stalled, "rounding", rough(3, true), solver.Config{Method: solver.CG, Preconditioner: small(solver.DenseLU), Tolerance: 1e-30}},
			{solver.Breakdown, "not definite", diagonal([]float64{0, 1}), solver.Config{Method: solver.CG}},
			{solver.Diverged, "diverged", shifted(chain(4), -1.99), solver.Config{Method: solver.Jacobi}},
			{solver.NotANumber, "not a number", shifted(chain(4), -2+1e-12), solver.Config{Method: solver.Jacobi, Monitor: new(false), MaxIterations: 40}},
		} {
			b, x := make([]float64, rows(c.a)), make([]float64, rows(c.a))
			b[0] = 1
			result, err := setUpIn(t, r, c.a, c.config).Solve(t.Context(), b, x)
			require.ErrorIs(t, err, solver.ErrNotConverged, c.status)
			assert.ErrorContains(t, err, c.says)
			assert.Equal(t, c.status, result.Status)
			assert.InDelta(t, relativeResidual(c.a, b, x), result.RelativeResidual, 1e-12*(1+result.RelativeResidual), c.status)
			if c.status == solver.NotANumber {
				assert.Equal(t, make([]float64, len(x)), x, "x is still the guess")
			}
		}
	})
}

func TestNoMethodClaimsAConvergenceThatItDoesNotHave(t *testing.T) {
	units := noise(36, 4)
	r, outcomes := open(t, testenv.Host(t), solver.Options{}), map[solver.Status]int{}
	for name, a := range map[string]*sparse.CSR{
		"inconsistent": flow{n: 6, neumann: true}.matrix(),
		"indefinite":   shifted(poisson2D(6), -3.3),
		"zero":         scaledBy(poisson2D(6), 0),
		"empty rows":   assemble(36, func(i int, add func(int, float64)) { add(i/2, float64(i%2)) }),
		"skew":         mapped(poisson2D(6), func(i, j int, _ float64) float64 { return float64(i - j) }),
		"wild units":   mapped(poisson2D(6), func(i, j int, v float64) float64 { return v * math.Exp(20*units[i]-15*units[j]) }),
		"overflowing":  scaledBy(poisson2D(6), 1e-308),
		"convective":   flow{n: 6, central: true, velocity: whirl(1e4)}.matrix(),
		"hilbert": assemble(14, func(i int, add func(int, float64)) {
			for j := range 14 {
				add(j, 1/float64(i+j+1))
			}
		}),
	} {
		m := must(r.NewMatrix(t.Context(), a))
		configs := []solver.Config{{}, deep, classical}
		for _, method := range everyMethod {
			configs = append(configs, *small(method), solver.Config{Method: solver.BiCGStab, Preconditioner: small(method), Scaling: solver.DiagonalSymmetric})
		}
		for i, c := range configs {
			t.Run(fmt.Sprint(name, " ", i), func(t *testing.T) {
				c.MaxIterations = 150
				s, err := r.NewSolver(c)
				if err := testenv.Keep(t, s, err).Setup(t.Context(), m); err != nil {
					require.ErrorIs(t, err, device.ErrInvalid)
					return
				}
				outcomes[instance{s, r, m, a}.honest(t, noise(rows(a), 1)).Status]++
			})
		}
	}
	assert.GreaterOrEqual(t, len(outcomes), 5, "the systems should end in many ways: %v", outcomes)
}

func TestACancelledSolveReturnsItsProgressAndTheCause(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, why := open(t, d, solver.Options{}), poisson2D(6), errors.New("the user left")
		for _, c := range []solver.Config{deep, classical, *small(solver.AMG)} {
			in, x := setUpIn(t, r, a, c), make([]float64, 36)
			ctx, cancel := context.WithCancelCause(t.Context())
			result, err := in.Solve(ctx, ones(a), x, solver.WithProgress(func(p solver.Progress) {
				if p.Iteration == 2 {
					cancel(why)
				}
			}))
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorIs(t, err, why)
			assert.Equal(t, solver.Cancelled, result.Status)
			assert.Equal(t, 2, result.Iterations)
			requireClose(t, columnsOf(in.after(t, 2, ones(a))), columnsOf(x))

			result, err = in.Solve(ctx, ones(a), x)
			assert.ErrorIs(t, err, why)
			assert.Equal(t, solver.Cancelled, result.Status)
			assert.ErrorIs(t, in.Setup(ctx, in.matrix), why)
			assert.ErrorIs(t, in.Refresh(ctx), why)
			assert.ErrorIs(t, in.matrix.Update(ctx, a), why)
			in.converge(t, ones(a))
		}
	})
}

// endingAt returns a context that ends when it is asked for the k-th time.
func endingAt(t testing.TB, k int) context.Context {
	f := &fickle{}
	f.Context, f.cancel = context.WithCancel(t.Context())
	f.left.Store(int64(k))
	return f
}

func TestASetUpCancelledHalfWayGivesTheCause(t *testing.T) {
	in, why := setUp(t, testenv.Host(t), poisson2D(6), deep), errors.New("the user left")
	ctx, cancel := context.WithCancelCause(t.Context())
	f := &fickle{Context: ctx, cancel: func() { cancel(why) }}
	f.left.Store(10)
	err := in.Setup(f, in.matrix)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, why)
}

func TestCancellingAPreconditionerDoesNotSpoilTheLastIterate(t *testing.T) {
	a := poisson2D(12)
	for _, m := range []solver.Method{solver.CG, solver.BiCGStab, solver.GMRES, solver.FGMRES} {
		for _, p := range []*solver.Config{deep.Preconditioner, {Method: solver.Jacobi, MaxIterations: 4}} {
			in := setUp(t, testenv.Host(t), a, solver.Config{Method: m, Preconditioner: p})
			whole := in.honest(t, ones(a), solver.WithHistory()).History
			for k := 1; k < 60; k++ {
				result, _ := in.Solve(endingAt(t, k), ones(a), make([]float64, rows(a)))
				if n := result.Iterations; n > 1 {
					require.Less(t, result.Residual, 2*max(whole[n-1], whole[n]), "%s with %q, at %d", m, p.Method, k)
				}
			}
		}
	}
}

func TestCancellingAChangeOfMethodSpoilsNoLaterSolve(t *testing.T) {
	// CG breaks down, and the next method's set-up runs the inner sweeps to estimate a spectrum.
	a, sweeps := shifted(poisson2D(6), -1), &solver.Config{Method: solver.Jacobi, MaxIterations: 3}
	in := setUp(t, testenv.Host(t), a, solver.Config{Preconditioner: &solver.Config{Method: solver.Chebyshev, Preconditioner: sweeps}})
	b := noise(rows(a), 1)
	want, result := in.converge(t, b)
	require.NotEmpty(t, result.Notes)
	for k := 1; k < 100; k++ {
		require.NoError(t, in.Refresh(t.Context()))
		_, _ = in.Solve(endingAt(t, k), b, make([]float64, rows(a)))
		x, _ := in.converge(t, b)
		require.Equal(t, want, x, "at %d", k)
	}
}

func TestCancellingFreesASolveFromADeviceThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{})
	s := testenv.Stream(t, g.Device(0))
	in := setUpIn(t, open(t, g.Device(0), solver.Options{Stream: s}), poisson2D(5), deep)
	x := make([]float64, 25)
	resume := g.Stall(s)
	ctx, cancel := context.WithCancel(t.Context())
	err := testenv.Blocks(t, func() error { return second(in.Solve(ctx, ones(in.a), x)) }, cancel)
	resume()
	require.ErrorIs(t, err, context.Canceled)
	in.converge(t, ones(in.a))
	assert.Equal(t, make([]float64, 25), x, "x was written after its solve had returned")
}

func TestCancellingFreesASetUpFromADeviceThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{})
	s := testenv.Stream(t, g.Device(0))
	in := setUpIn(t, open(t, g.Device(0), solver.Options{Stream: s}), poisson2D(5), deep)
	resume := g.Stall(s)
	rescue := time.AfterFunc(20*time.Second, resume)
	ctx, cancel := context.WithCancel(t.Context())
	err := testenv.Blocks(t, func() error { return in.Setup(ctx, in.matrix) }, cancel)
	require.True(t, rescue.Stop(), "the set-up outlasted its context")
	resume()
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, in.Setup(t.Context(), in.matrix))
	in.converge(t, ones(in.a))
}

func TestAnAnswerIsJudgedAsFloat64HoldsIt(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		in := setUp(t, d, scaledBy(poisson2D(4), 1e300), solver.Config{})
		in.converge(t, noise(16, 1)) // x is near 1e-300, and has all its bits

		result, err := in.Solve(t.Context(), slices.Repeat([]float64{1e-20}, 16), make([]float64, 16))
		require.ErrorContains(t, err, "outside the range of float64")
		assert.Equal(t, solver.NotANumber, result.Status)

		in = setUp(t, d, scaledBy(poisson2D(4), 1e-100), solver.Config{})
		_, err = in.Solve(t.Context(), slices.Repeat([]float64{1e300}, 16), make([]float64, 16))
		require.ErrorContains(t, err, "outside the range of float64")
	})
}
