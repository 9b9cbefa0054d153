package solver_test

import (
	"context"
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/cmplxs"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// spectrum is the eigenvalues of a Hermitian a, rising, by a dense method. mass, unless nil, is the diagonal of B.
func spectrum(a blockMatrix, mass []float64) (values []float64) {
	n := a.rows()
	h := mat.NewSymDense(2*n, nil)
	a.each(func(i, j int, entry *complex128) {
		v := *entry
		if mass != nil {
			v /= complex(math.Sqrt(mass[i]*mass[j]), 0)
		}
		h.SetSym(i, j, real(v))
		h.SetSym(n+i, n+j, real(v))
		h.SetSym(n+i, j, imag(v))
	})
	var dense mat.EigenSym
	dense.Factorize(h, false)
	for pair := range slices.Chunk(dense.RawValues(), 2) {
		values = append(values, pair[0])
	}
	return values
}

func blocksOf(a *sparse.CSR) blockMatrix {
	b := newBlockMatrix(rows(a), 1)
	mapped(a, func(i, j int, v float64) float64 {
		b.add(i, j, complex(v, 0), []complex128{1})
		return v
	})
	return b
}

// findPairs checks Eigen's values against want, which has them all, and its vectors by arithmetic of its own.
func findPairs[T float64 | complex128](t testing.TB, r *solver.Resources, s typed, mass, want []float64, o solver.EigenOptions) solver.EigenResult[T] {
	t.Helper()
	b := newBlockMatrix(s.a.rows(), 1)
	for i := range b.nodes {
		b.add(i, i, 1, []complex128{1})
		if mass != nil {
			b.nodes[i][i][0] = complex(mass[i], 0)
		}
	}
	if mass != nil {
		o.Mass = must(r.NewMatrix(t.Context(), s.mode.matrix(b, s.lo*s.a.size, s.hi*s.a.size)))
	}
	result, err := solver.Eigen[T](t.Context(), must(r.NewMatrix(t.Context(), s.mode.matrix(s.a, s.lo, s.hi))), o)
	require.NoError(t, err, "%d of %d, largest %v", o.Count, s.a.rows(), o.Largest)
	floor := 1e-5 * floats.Norm(want, math.Inf(1))
	if o.Largest {
		want = want[len(want)-o.Count:]
	}
	require.Len(t, result.Values, o.Count)
	require.True(t, slices.IsSorted(result.Values))
	vectors := each(result.Vectors, func(v []T) []complex128 { return s.whole(t, widen(v)) })
	for k, x := range vectors {
		size, bx := max(math.Abs(want[k]), floor), b.times(x)
		require.InDelta(t, want[k], result.Values[k], 1e-8*size, "value %d of %v", k, result.Values)
		left := cmplxs.AddScaledTo(make([]complex128, len(x)), s.a.times(x), complex(-result.Values[k], 0), bx)
		require.LessOrEqual(t, cmplxs.Norm(cmplxs.ScaleRealTo(left, 1/max(size, 1e-300), left), 2), 1.01e-8*cmplxs.Norm(bx, 2))
		require.InDelta(t, 1, real(cmplxs.Dot(x, bx)), 1e-10)
		for _, y := range vectors[:k] {
			require.Less(t, cmplx.Abs(cmplxs.Dot(y, bx)), 1e-10)
		}
	}
	return result
}

func alone(m mode, a blockMatrix) typed { return typed{mode: m, a: a, hi: len(a.nodes)} }

func masses(n int) []float64 {
	return each(noise(n, 9), func(v float64) float64 { return float64(float32(math.Exp(v))) })
}

func TestEigenFindsEitherEndOfEveryKindOfSpectrum(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	twoGrids := blocksOf(poisson2D(5))
	twoGrids.nodes = append(twoGrids.nodes, newBlockMatrix(25, 1).nodes...)
	blocksOf(poisson2D(5)).each(func(i, j int, v *complex128) { twoGrids.add(25+i, 25+j, *v, []complex128{1}) })
	free, _ := truss(3, 3, 3)
	for p := range 9 {
		free.add(p, p, -4, []complex128{1, 0, 0, 0, 1, 0, 0, 0, 1})
	}
	for name, a := range map[string]blockMatrix{
		"repeated": blocksOf(poisson3D(4)), "two equal parts": twoGrids, "blocks": lattice(5, 2, selfAdjoint, false),
		"neumann": blocksOf(flow{n: 8, neumann: true}.matrix()), "a free body": free,
		"indefinite": blocksOf(shifted(poisson2D(8), -1.1)), "barely indefinite": blocksOf(shifted(chain(70), -0.003)),
		"negative": blocksOf(scaledBy(poisson2D(8), -1)), "no diagonal": blocksOf(shifted(poisson2D(8), -4)),
		"huge": blocksOf(scaledBy(poisson2D(7), 1e200)), "tiny": blocksOf(scaledBy(poisson2D(7), 1e-200)),
		"identity": blocksOf(diagonal(slices.Repeat([]float64{3}, 50))), "zero": blocksOf(diagonal(make([]float64, 50))),
		"jumps": blocksOf(flow{n: 8, k: island(1e4)}.matrix()),
	} {
		t.Run(name, func(t *testing.T) {
			for _, mass := range [][]float64{nil, masses(a.rows())} {
				want := spectrum(a, mass)
				for _, o := range []solver.EigenOptions{{Count: 1}, {Count: 7}, {Count: 3, Largest: true}} {
					findPairs[float64](t, r, alone(float64Mode, a), mass, want, o)
				}
			}
		})
	}
}

func TestEigenTakesHermitianAndSinglePrecisionMatrices(t *testing.T) {
	t.Parallel()
	r, mass := open(t, testenv.Host(t), solver.Options{}), masses(50)
	z, a := lattice(5, 2, selfAdjoint, true), lattice(5, 2, selfAdjoint, false)
	findPairs[complex128](t, r, alone(complex128Mode, z), mass, spectrum(z, mass), solver.EigenOptions{Count: 4})
	findPairs[complex128](t, r, alone(complex64Mode, z), nil, spectrum(z, nil), solver.EigenOptions{Count: 3, Largest: true})
	findPairs[float64](t, r, alone(float32Mode, a), mass, spectrum(a, mass), solver.EigenOptions{Count: 2})
	repeated := blocksOf(poisson3D(4))
	findPairs[complex128](t, r, alone(complex128Mode, repeated), nil, spectrum(repeated, nil), solver.EigenOptions{Count: 9})
}

func TestEigenFindsAnyNumberOfATinyMatrixsPairs(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	for _, side := range []int{1, 2, 3, 4} {
		a, z, mass := blocksOf(poisson2D(side)), lattice(side, 1, selfAdjoint, true), masses(side*side)
		for count := 1; count <= side*side; count += 1 + count/6 {
			findPairs[float64](t, r, alone(float64Mode, a), nil, spectrum(a, nil), solver.EigenOptions{Count: count, Largest: count%2 == 0})
			findPairs[complex128](t, r, alone(complex128Mode, z), mass, spectrum(z, mass), solver.EigenOptions{Count: count, Largest: count%2 == 1})
		}
	}
}

// poissonSpectrum is the eigenvalues of poisson2D(n), or of its Neumann form.
func poissonSpectrum(n int, neumann bool) (values []float64) {
	wave := func(k int) float64 {
		if neumann {
			return 4 * math.Pow(math.Sin(float64(k)*math.Pi/float64(2*n)), 2)
		}
		return 4 * math.Pow(math.Sin(float64(k+1)*math.Pi/float64(2*n+2)), 2)
	}
	for k := range n * n {
		values = append(values, wave(k/n)+wave(k%n))
	}
	slices.Sort(values)
	return values
}

func TestEigenTakesFewIterationsOnALargeGridAndRepeatsLong(t *testing.T) {
	t.Parallel()
	r, n := open(t, testenv.Host(t), solver.Options{}), testenv.Rounds(40, 200)
	for _, neumann := range []bool{false, true} {
		a, o := alone(float64Mode, blocksOf(flow{n: n, neumann: neumann}.matrix())), solver.EigenOptions{Count: 8}
		result := findPairs[float64](t, r, a, nil, poissonSpectrum(n, neumann), o)
		assert.Less(t, result.Iterations, 40)
		assert.Equal(t, result, must(solver.Eigen[float64](t.Context(), must(r.NewMatrix(t.Context(), a.a.scalars())), o)))
	}
}

func TestEigenTakesAnyPreconditionerAndOperator(t *testing.T) {
	t.Parallel()
	r, a := open(t, testenv.Host(t), solver.Options{}), poisson2D(12)
	iterations := func(p solver.Operator) int {
		return findPairs[float64](t, r, alone(float64Mode, blocksOf(a)), nil, poissonSpectrum(12, false), solver.EigenOptions{Count: 3, Preconditioner: p}).Iterations
	}
	none := iterations(solver.HostOperator(func(y, x []float64) error {
		copy(y, x)
		return nil
	}))
	for _, c := range []solver.Config{deep, classical, {Method: solver.ILU0}, {Method: solver.CG, MaxIterations: 5}} {
		assert.Less(t, iterations(setUpIn(t, r, a, c).Solver), none)
	}
	result, err := solver.Eigen[float64](t.Context(), must(r.NewOperator(t.Context(), 144, solver.HostOperator(a.MulVec))), solver.EigenOptions{Count: 3})
	require.NoError(t, err)
	assert.InDeltaSlice(t, poissonSpectrum(12, false)[:3], result.Values, 1e-10)
}

func eigenpairsOnRanks(t testing.TB, r rank) {
	resources, side, count := r.open(t), r.afford(2, 6), r.afford(1, 4)
	a, z, mass := blocksOf(poisson2D(side)), lattice(side, 1, selfAdjoint, true), masses(side*side)
	r.requireSame(t, findPairs[float64](t, resources, float64Mode.cut(r, a), nil, spectrum(a, nil), solver.EigenOptions{Count: count}).Values)
	r.requireSame(t, findPairs[complex128](t, resources, complex128Mode.cut(r, z), mass, spectrum(z, mass), solver.EigenOptions{Count: count, Largest: true}).Values)
}

func TestEigenOnAGPU(t *testing.T) {
	t.Parallel()
	r, z, mass := open(t, testenv.GPU(t), solver.Options{}), lattice(3, 1, selfAdjoint, true), masses(9)
	findPairs[complex128](t, r, alone(complex128Mode, z), mass, spectrum(z, mass), solver.EigenOptions{Count: 1})
}

func TestEigenSaysTrulyHowFarItGot(t *testing.T) {
	r, a := open(t, testenv.Host(t), solver.Options{}), poisson2D(12)
	m := must(r.NewMatrix(t.Context(), a))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		status solver.Status
		err    error
		o      solver.EigenOptions
	}{
		{solver.IterationLimit, solver.ErrNotConverged, solver.EigenOptions{MaxIterations: 1, Largest: true}},
		{solver.Stalled, solver.ErrNotConverged, solver.EigenOptions{Tolerance: 1e-30}},
		{solver.Cancelled, context.Canceled, solver.EigenOptions{Progress: func(solver.Progress) { cancel() }}},
	} {
		c.o.Count = 2
		result, err := solver.Eigen[float64](ctx, m, c.o)
		require.ErrorIs(t, err, c.err, "%s: %+v", c.status, result.Residuals)
		assert.Equal(t, c.status, result.Status)
		assert.Less(t, result.Iterations, 300)
		require.Len(t, result.Vectors, 2)
		for k, x := range result.Vectors {
			assert.InDelta(t, relativeResidual(a, floats.ScaleTo(make([]float64, len(x)), result.Values[k], x), x), result.Residuals[k], 1e-12)
		}
	}
}

func TestEigenRefusesWhatItCannotSolve(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	made := func(a sparse.Matrix) *solver.Matrix { return must(r.NewMatrix(t.Context(), a)) }
	try := func(a *solver.Matrix, o solver.EigenOptions) error {
		return second(solver.Eigen[float64](t.Context(), a, o))
	}
	windy := flow{n: 6, velocity: wind(1, 0)}.matrix()
	a, z := made(poisson2D(6)), made(bsr[complex128](lattice(6, 1, damped, true), 0, 36, false))
	oneNegative := ones(windy)
	oneNegative[7] = -0.01
	for _, c := range []struct {
		says string
		err  error
	}{
		{"the matrix is not symmetric", try(made(windy), solver.EigenOptions{})},
		{"the matrix is not symmetric", try(must(r.NewOperator(t.Context(), 36, solver.HostOperator(windy.MulVec))), solver.EigenOptions{})},
		{"the matrix is not Hermitian", second(solver.Eigen[complex128](t.Context(), z, solver.EigenOptions{}))},
		{"the mass matrix is not symmetric", try(a, solver.EigenOptions{Mass: made(windy)})},
		{"the mass matrix is not positive definite", try(a, solver.EigenOptions{Mass: made(scaledBy(poisson2D(6), -1))})},
		{"the mass matrix is not positive definite", try(a, solver.EigenOptions{Mass: made(diagonal(oneNegative))})},
		{"the mass matrix is not positive definite", try(a, solver.EigenOptions{Mass: made(shifted(poisson2D(6), -2))})},
		{"the mass matrix has 9 rows, and the matrix 36", try(a, solver.EigenOptions{Mass: made(poisson2D(3))})},
		{"the mass matrix is complex128, and the matrix float64", try(a, solver.EigenOptions{Mass: z})},
		{"the eigenvectors are float64, and the matrix is complex128", try(z, solver.EigenOptions{})},
		{"cannot find 37 eigenpairs: the matrix has 36 rows", try(a, solver.EigenOptions{Count: 37})},
		{"cannot find -1 eigenpairs", try(a, solver.EigenOptions{Count: -1})},
		{"the tolerance, NaN,", try(a, solver.EigenOptions{Tolerance: math.NaN()})},
		{"the iteration limit, -1,", try(a, solver.EigenOptions{MaxIterations: -1})},
		{"nil pointer", try(a, solver.EigenOptions{Preconditioner: (*solver.Solver)(nil)})},
		{"has not been set up", try(a, solver.EigenOptions{Preconditioner: must(r.NewSolver(solver.Config{}))})},
		{"did not come from a constructor", try(nil, solver.EigenOptions{})},
	} {
		assert.ErrorIs(t, c.err, device.ErrInvalid, c.says)
		assert.ErrorContains(t, c.err, c.says)
	}
}

func TestEigenFactorsAMatrixOnWhichMultigridIsSlow(t *testing.T) {
	t.Parallel()
	a := shared(t, "bcsstk13")
	result, err := solver.Eigen[float64](t.Context(), must(open(t, testenv.Host(t), solver.Options{}).NewMatrix(t.Context(), a)), solver.EigenOptions{})
	require.NoError(t, err)
	assert.Less(t, result.Iterations, 100)
	assert.Regexp(t, "sparse_lu", result.Notes)
	assert.InEpsilon(t, 284.33, result.Values[0], 1e-4)
}
