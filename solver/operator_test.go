package solver_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/stream"
)

// operatorFunc makes an Operator of a function.
type operatorFunc func(ctx context.Context, y, x solver.Vector, s *stream.Stream) error

func (f operatorFunc) Apply(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
	return f(ctx, y, x, s)
}

func hostProduct(a *sparse.CSR) solver.Operator {
	return solver.HostOperator(func(y, x []float64) error {
		copy(y, times(a, x))
		return nil
	})
}

var unchanged = solver.HostOperator(func(y, x []float64) error {
	copy(y, x)
	return nil
})

// setUpWith is setUpIn for any system, which multiplies as a does.
func setUpWith(t testing.TB, r *solver.Resources, a *sparse.CSR, m *solver.Matrix, c solver.Config, o ...solver.SetupOption) instance {
	t.Helper()
	s := must(r.NewSolver(c))
	require.NoError(t, s.SetupWith(t.Context(), m, o...))
	return instance{s, r, m, a}
}

func newVector(t testing.TB, s *stream.Stream, v []float64) solver.Vector {
	return solver.VectorOf(keptBuffer(t, s, v))
}

func fetched(t testing.TB, s *stream.Stream, v solver.Vector) []float64 {
	out := make([]float64, v.Len())
	require.NoError(t, v.View().CopyTo(t.Context(), out, s))
	return out
}

func TestAMatrixFreeSystemHasTheIteratesOfItsMatrix(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), poisson2D(5), noise(25, 1)
		assembled := must(r.NewMatrix(t.Context(), a))
		for _, op := range []solver.Operator{hostProduct(a), assembled} {
			free := must(r.NewOperator(t.Context(), 25, op))
			assert.Equal(t, [2]int{25, 0}, [2]int{free.Rows(), free.Nonzeros()})
			for _, c := range []solver.Config{
				{Method: solver.CG}, {Method: solver.BiCGStab}, {Method: solver.IDR, ShadowVectors: 2},
				{Method: solver.FGMRES, Preconditioner: &solver.Config{Method: solver.CG, MaxIterations: 2}},
				{Method: solver.Chebyshev, Chebyshev: solver.ChebyshevConfig{Spectrum: solver.GivenBounds, Min: 1, Max: 8}},
			} {
				want := setUpWith(t, r, a, assembled, c).after(t, 3, b)
				assert.InDeltaSlice(t, want, setUpWith(t, r, a, free, c).after(t, 3, b), 1e-12, c.Method)
			}
			for _, c := range []solver.Config{{Method: solver.CG, Preconditioner: small(solver.AMG)}, *small(solver.AMG), {Method: solver.GaussSeidel}} {
				want := setUpWith(t, r, a, assembled, c).after(t, 3, b)
				in := setUpWith(t, r, a, free, c, solver.WithPreconditionerMatrix(assembled))
				assert.InDeltaSlice(t, want, in.after(t, 3, b), 0.01*floats.Norm(want, 2), c.Method)
				in.converge(t, b)
			}
			setUpWith(t, r, a, free, solver.Config{}).converge(t, b)
		}
	})
}

func TestTheDefaultTurnsToCGWhenTheUsersOperatorsProveSymmetric(t *testing.T) {
	r, a := open(t, testenv.Host(t), solver.Options{}), poisson2D(120)
	free, assembled := must(r.NewOperator(t.Context(), rows(a), hostProduct(a))), must(r.NewMatrix(t.Context(), a))
	for _, in := range []instance{setUpWith(t, r, a, free, solver.Config{}), setUpWith(t, r, a, assembled, solver.Config{}, solver.WithPreconditioner(unchanged))} {
		_, result := in.converge(t, ones(a))
		assert.Less(t, result.Iterations, 400)
		require.Len(t, result.Notes, 2)
		assert.Contains(t, result.Notes[0], "changed to cg")
		assert.Contains(t, result.Notes[1], "hint: ")
	}
	a = flow{n: 60, velocity: wind(0.01, 0)}.matrix()
	_, result := setUpWith(t, r, a, must(r.NewOperator(t.Context(), rows(a), hostProduct(a))), solver.Config{}).converge(t, ones(a))
	assert.NotContains(t, strings.Join(result.Notes, ";"), "changed to")
}

func TestAPreconditionerMatrixLagsUntilRefresh(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), flow{n: 6, velocity: wind(2, 1)}.matrix()
		p := must(r.NewMatrix(t.Context(), flow{n: 6}.matrix()))
		in := setUpWith(t, r, a, must(r.NewMatrix(t.Context(), a)), solver.Config{}, solver.WithPreconditionerMatrix(p))
		_, lagging := in.converge(t, ones(a))
		assert.Greater(t, lagging.Iterations, 5)
		require.NoError(t, p.Update(t.Context(), a))
		require.NoError(t, in.Refresh(t.Context()))
		_, exact := in.converge(t, ones(a))
		assert.Equal(t, 1, exact.Iterations)
		require.NoError(t, p.Close())
		assert.ErrorIs(t, second(in.Solve(t.Context(), ones(a), ones(a))), device.ErrClosed)
	})
}

func TestASolverPreconditionsAsItsConfigWould(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, other, a, b := open(t, d, solver.Options{}), open(t, d, solver.Options{}), poisson2D(6), noise(36, 1)
		for _, c := range []solver.Config{*small(solver.AMG), {Method: solver.Jacobi, MaxIterations: 3}, {Method: solver.CG, MaxIterations: 2}} {
			nested := setUpIn(t, r, a, solver.Config{Method: solver.FlexibleCG, Preconditioner: &c})
			want := nested.after(t, 3, b)
			for _, owner := range []*solver.Resources{r, other} {
				in := setUpWith(t, r, a, nested.matrix, solver.Config{Method: solver.FlexibleCG}, solver.WithPreconditioner(setUpIn(t, owner, a, c).Solver))
				assert.Equal(t, want, in.after(t, 3, b), c.Method)
			}
		}

		// Auto applies its preconditioner, which is linear and symmetric.
		in, u, v := setUpIn(t, r, a, deep), noise(36, 2), noise(36, 3)
		mu, mv := make([]float64, 36), slices.Clone(v)
		require.NoError(t, in.ApplyHost(t.Context(), mu, u))
		require.NoError(t, in.ApplyHost(t.Context(), mv, mv))
		assert.InEpsilon(t, floats.Dot(v, mu), floats.Dot(u, mv), 1e-12)
		assert.Less(t, relativeResidual(a, u, mu), 0.5)
	})
}

func TestABlockPreconditionerAppliesTheInstancesOwnSolversToSlices(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		const n = 16
		r, blocks := open(t, d, solver.Options{}), []*sparse.CSR{poisson2D(4), shifted(scaledBy(poisson2D(4), 100), 7)}
		a := assemble(2*n, func(i int, add func(int, float64)) {
			block := blocks[i/n]
			for k := block.Offsets()[i%n]; k < block.Offsets()[i%n+1]; k++ {
				add(i/n*n+int(block.Columns()[k]), block.Values()[k])
			}
			if i < n {
				add(i+n, 3)
			}
		})
		solvers := []instance{setUpIn(t, r, blocks[0], solver.Config{}), setUpIn(t, r, blocks[1], solver.Config{})}
		jacobi := operatorFunc(func(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
			var group errgroup.Group
			for k, block := range solvers {
				group.Go(func() error { return block.Apply(ctx, must(y.Slice(k*n, k*n+n)), must(x.Slice(k*n, k*n+n)), s) })
			}
			return group.Wait()
		})
		_, result := setUpWith(t, r, a, must(r.NewMatrix(t.Context(), a)), solver.Config{}, solver.WithPreconditioner(jacobi)).converge(t, noise(2*n, 1))
		assert.Equal(t, 2, result.Iterations, "block Jacobi on a block triangular matrix")
	})
}

func TestACallbackMayCallItsInstanceButNotChangeWhatIsInUse(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, ctx := open(t, d, solver.Options{}), poisson2D(4), context.Background()
		inner, m := setUpIn(t, r, a, solver.Config{Method: solver.CG}), must(r.NewMatrix(ctx, a))
		var in instance
		var kept solver.Vector
		solve := solver.HostOperator(func(y, x []float64) error {
			for _, err := range []error{r.Close(), m.Close(), in.Close(), in.Refresh(ctx), in.Setup(ctx, m), m.Update(ctx, a), second(in.Solve(ctx, x, y))} {
				assert.ErrorIs(t, err, device.ErrInUse)
			}
			assert.NoError(t, inner.Refresh(ctx))
			return second(inner.Solve(ctx, x, y, solver.WithTolerance(1e-12)))
		})
		in = setUpWith(t, r, a, m, solver.Config{}, solver.WithPreconditioner(operatorFunc(func(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
			kept = y
			return solve.Apply(ctx, y, x, s)
		})))
		_, result := in.converge(t, plus(ones(a), 1e10, ones(a)))
		assert.Equal(t, 1, result.Iterations)
		assert.ErrorIs(t, kept.View().Fill(0, testenv.Stream(t, d)), device.ErrClosed)

		var endless *solver.Matrix
		endless = must(r.NewOperator(ctx, 16, operatorFunc(func(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
			return endless.Apply(ctx, y, x, s)
		})))
		assert.ErrorContains(t, second(setUpWith(t, r, a, endless, solver.Config{}).Solve(ctx, ones(a), ones(a))), "applies itself")
		in.converge(t, ones(a))
	})
}

func TestACallbacksErrorOrPanicEndsTheSolveOnEveryRank(t *testing.T) {
	mine, a := errors.New("the mesh is inside out"), poisson2D(5)
	for _, size := range []int{1, 3} {
		for _, newDevice := range []func(testing.TB) *device.Device{testenv.Host, testenv.GPU} {
			ranks.Run(t, size, func(t testing.TB, c comm.Comm) {
				r, lo, hi := open(t, newDevice(t), solver.Options{Comm: c}), c.Rank()*25/size, (c.Rank()+1)*25/size
				assembled, left, panics := must(r.NewMatrix(t.Context(), must(a.Slice(lo, hi)))), 0, false
				failing := func(op solver.Operator) solver.Operator {
					return operatorFunc(func(ctx context.Context, y, x solver.Vector, s *stream.Stream) error {
						left--
						if left == 0 && c.Rank() == size-1 {
							if panics {
								panic(mine)
							}
							return mine
						}
						return op.Apply(ctx, y, x, s)
					})
				}
				free := must(r.NewOperator(t.Context(), hi-lo, failing(assembled)))
				in := setUpWith(t, r, a, free, solver.Config{Method: solver.CG}, solver.WithPreconditioner(failing(unchanged)))
				held, b := r.Stats().LiveBytes, ones(a)[lo:hi]
				for k := 1; k <= 4; k++ {
					left, panics = k, k > 2
					x := make([]float64, hi-lo)
					result, err := in.Solve(t.Context(), b, x)
					require.ErrorContains(t, err, mine.Error())
					assert.Equal(t, c.Rank() == size-1, errors.Is(err, mine))
					assert.Equal(t, solver.Failed, result.Status)
					assert.Equal(t, make([]float64, hi-lo), x)
					assert.Equal(t, held, r.Stats().LiveBytes)
				}
				left = 0
				require.NoError(t, second(in.Solve(t.Context(), b, make([]float64, hi-lo))))
			})
		}
	}
}

func TestCancellingReachesAnOperator(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	stuck := must(r.NewOperator(ctx, 4, operatorFunc(func(ctx context.Context, _, _ solver.Vector, _ *stream.Stream) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	})))
	result, err := setUpWith(t, r, nil, stuck, solver.Config{}).Solve(ctx, []float64{1, 2, 3, 4}, make([]float64, 4))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, solver.Cancelled, result.Status)
}

func TestAnOperatorThatCannotServeIsRefusedByName(t *testing.T) {
	r, a, ctx := open(t, testenv.Host(t), solver.Options{}), poisson2D(3), t.Context()
	m, free := must(r.NewMatrix(ctx, a)), must(r.NewOperator(ctx, 9, hostProduct(a)))
	setUp := func(c solver.Config, m *solver.Matrix, o ...solver.SetupOption) error {
		return must(r.NewSolver(c)).SetupWith(ctx, m, o...)
	}
	s := must(r.NewSolver(solver.Config{}))
	for says, err := range map[string]error{
		"nil operator":              second(r.NewOperator(ctx, 9, solver.HostOperator(nil))),
		"cannot have -1 rows":       second(r.NewOperator(ctx, -1, unchanged)),
		"no coefficients":           free.Update(ctx, a),
		"amg needs the entries":     setUp(solver.Config{Preconditioner: &solver.Config{}}, free),
		"ilu0 needs the entries":    setUp(solver.Config{Method: solver.ILU0}, free),
		"row_scaled needs":          setUp(solver.Config{Norm: solver.RowScaled}, free),
		"scaling needs":             setUp(solver.Config{Scaling: solver.DiagonalRows}, m, solver.WithPreconditioner(unchanged)),
		"takes no preconditioner":   setUp(solver.Config{Method: solver.Jacobi}, m, solver.WithPreconditioner(unchanged)),
		"has no preconditioner":     setUp(solver.Config{Method: solver.CG}, free, solver.WithPreconditionerMatrix(m)),
		"nil preconditioner":        setUp(solver.Config{}, m, solver.WithPreconditioner((*solver.Solver)(nil))),
		"nil matrix":                setUp(solver.Config{}, m, solver.WithPreconditionerMatrix(nil)),
		"is matrix-free, so":        setUp(solver.Config{}, m, solver.WithPreconditionerMatrix(free)),
		"has 4 rows":                setUp(solver.Config{}, m, solver.WithPreconditionerMatrix(must(r.NewMatrix(ctx, poisson2D(2))))),
		"leaves nothing":            setUp(solver.Config{}, m, solver.WithPreconditioner(unchanged), solver.WithPreconditionerMatrix(m)),
		"its own preconditioner":    s.SetupWith(ctx, m, solver.WithPreconditioner(s)),
		"solver has not been set":   second(setUpWith(t, r, a, m, solver.Config{}, solver.WithPreconditioner(s)).Solve(ctx, ones(a), ones(a))),
		"y has 3 elements, and the": setUpWith(t, r, a, m, solver.Config{}).ApplyHost(ctx, make([]float64, 3), ones(a)),
	} {
		assert.ErrorIs(t, err, device.ErrInvalid, says)
		assert.ErrorContains(t, err, says)
	}
}

func TestVectorAlgebraIsInTheOrderOfTheCallersStream(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, s, ctx := open(t, d, solver.Options{}), flow{n: 5, velocity: wind(1, 2)}.matrix(), testenv.Stream(t, d), t.Context()
		m, u := must(r.NewMatrix(ctx, a)), noise(25, 1)
		x, y := newVector(t, s, u), newVector(t, s, slices.Repeat([]float64{math.NaN()}, 25))
		require.NoError(t, r.Axpby(ctx, 2, x, 0, y, s))
		require.NoError(t, x.View().Fill(3, s))
		require.NoError(t, r.PointwiseMul(ctx, y, y, x, s))
		require.NoError(t, m.Apply(ctx, x, y, s))
		require.NoError(t, r.Axpby(ctx, -1, y, 0.5, x, s))
		want := plus(make([]float64, 25), 6, plus(times(scaledBy(a, 0.5), u), -1, u))
		assert.InDeltaSlice(t, want, fetched(t, s, x), 1e-12)
		assert.InEpsilon(t, 6*floats.Dot(want, u), must(r.Dot(ctx, x, y, s)), 1e-12)
		for _, size := range []float64{1, 1e200, 1e-200, 0} {
			assert.InDelta(t, 5*size, must(r.Norm(ctx, newVector(t, s, []float64{3 * size, 4 * size}), s)), 1e-15*size)
		}

		front, back := must(x.Slice(0, 24)), must(x.Slice(1, 25))
		for says, err := range map[string]error{
			"overlap, which":   m.Apply(ctx, x, x, s),
			"overlaps part":    r.Axpby(ctx, 1, front, 1, back, s),
			"and another 24":   second(r.Dot(ctx, x, front, s)),
			"the matrix 25":    m.Apply(ctx, front, must(y.Slice(0, 24)), s),
			"nil or closed":    second(r.Norm(ctx, solver.VectorOf(nil), s)),
			"nil stream":       second(r.Norm(ctx, x, nil)),
			"a vector is zero": r.PointwiseMul(ctx, x, y, solver.Vector{}, s),
		} {
			assert.ErrorIs(t, err, device.ErrInvalid, says)
			assert.ErrorContains(t, err, says)
		}
		assert.InDeltaSlice(t, want, fetched(t, s, x), 1e-12)
	})
}

func TestTripletsOnTheDeviceGiveTheHostsMatrix(t *testing.T) {
	const n, count = 23, 300
	rng := rand.New(rand.NewPCG(1, 2))
	i, j := make([]int32, count), make([]int32, count)
	for k := range i {
		i[k], j[k] = int32(rng.IntN(n-1)), int32(rng.IntN(n)*rng.IntN(2)) // the last row is empty
	}
	for _, size := range []int{1, 3} {
		for _, newDevice := range []func(testing.TB) *device.Device{testenv.Host, testenv.GPU} {
			ranks.Run(t, size, func(t testing.TB, c comm.Comm) {
				d, ctx := newDevice(t), t.Context()
				r, s, lo, hi := open(t, d, solver.Options{Comm: c}), testenv.Stream(t, d), c.Rank()*n/size, (c.Rank()+1)*n/size
				ownValues := func(all []float64) (*buffer.Buffer[int32], *buffer.Buffer[int32], *buffer.Buffer[float64]) {
					var is, js []int32
					var values []float64
					for k, row := range i {
						if int(row) >= lo && int(row) < hi {
							is, js, values = append(is, row-int32(lo)), append(js, j[k]), append(values, all[k])
						}
					}
					return keptBuffer(t, s, is), keptBuffer(t, s, js), keptBuffer(t, s, values)
				}
				is, js, values := ownValues(noise(count, 1))
				m, x := must(r.NewMatrixFromTriplets(ctx, hi-lo, is, js, values)), noise(n, 3)
				check := func(all []float64) {
					y := newVector(t, s, x[lo:hi])
					require.NoError(t, m.Apply(ctx, y, newVector(t, s, x[lo:hi]), s))
					assert.InDeltaSlice(t, times(must(sparse.FromTriplets(n, n, i, j, all)), x)[lo:hi], fetched(t, s, y), 1e-12)
				}
				check(noise(count, 1))
				_, _, values = ownValues(noise(count, 2))
				require.NoError(t, m.UpdateFromTriplets(ctx, values))
				check(noise(count, 2))

				require.NoError(t, values.Set(2, math.NaN(), s))
				assert.ErrorContains(t, m.UpdateFromTriplets(ctx, values), "triplet 2 has a value that is not finite")
				require.NoError(t, values.Fill(math.MaxFloat64, s))
				assert.ErrorContains(t, m.UpdateFromTriplets(ctx, values), "overflows")
				assert.ErrorContains(t, m.UpdateFromTriplets(ctx, keptBuffer(t, s, x)), "23 values")
				check(noise(count, 2))
				require.NoError(t, js.Set(1, n, s))
				assert.ErrorContains(t, second(r.NewMatrixFromTriplets(ctx, hi-lo, is, js, values)), "triplet 1 is at row")
			})
		}
	}
}

func keptBuffer[T any](t testing.TB, s *stream.Stream, v []T) *buffer.Buffer[T] {
	b, err := buffer.From(v, s, mr.NewDevice(s.Device()))
	return testenv.Keep(t, b, err)
}
