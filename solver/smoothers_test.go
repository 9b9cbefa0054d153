package solver_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// requireStationary checks that two iterations of c are x += M⁻¹(b − Ax), from zero and then not.
func requireStationary(t *testing.T, r *solver.Resources, a *sparse.CSR, c solver.Config, m *mat.Dense) {
	t.Helper()
	in, b, solve := setUpIn(t, r, a, c), noise(rows(a), 1), linear(inverse(m))
	x := make([]float64, len(b))
	for k := 1; k <= 2; k++ {
		x = plus(x, 1, solve(residual(a, b, x)))
		requireClose(t, columnsOf(x), columnsOf(in.after(t, k, b)), "%s, iteration %d", c.Method, k)
	}
}

func TestJacobiDividesByTheDiagonalAndL1JacobiByTheRowSums(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), rough(4, false)
		dense := toDense(a)
		sums := diagonalOf(build(16, 16, func(i, _ int) float64 { return floats.Norm(dense.RawRowView(i), 1) }))
		for method, m := range map[solver.Method]*mat.Dense{solver.Jacobi: diagonalOf(dense), solver.JacobiL1: sums} {
			requireStationary(t, r, a, solver.Config{Method: method}, m)
			requireStationary(t, r, a, solver.Config{Method: method, Relaxation: 0.8}, combined(1/0.8, m, 0, m))
		}
	})
}

// colours finds the order that Gauss-Seidel sweeps in, from the triangle of A that
// it inverts. A row's colour is the length of the longest chain of rows before it.
func colours(t *testing.T, r *solver.Resources, a *sparse.CSR) []int {
	m := inverse(setUpIn(t, r, a, solver.Config{Method: solver.GaussSeidel}).step(t))
	colour := make([]int, rows(a))
	for range colour {
		for i := range colour {
			for j := range colour {
				if i != j && math.Abs(m.At(i, j)) > 1e-9 {
					colour[i] = max(colour[i], colour[j]+1)
				}
			}
		}
	}
	// A greedy colouring needs at most 9, and the grid's own order would have 16.
	require.Less(t, slices.Max(colour), 9)
	return colour
}

// incomplete is the LU product of a, eliminated in the order of the colours, with only the entries changed that may be.
func incomplete(a *mat.Dense, colour []int, may func(i, j int) bool) *mat.Dense {
	order := make([]int, len(colour))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(colour[i], colour[j]) })
	f := mat.DenseCopyOf(a)
	for p, k := range order {
		for _, i := range order[p+1:] {
			for _, j := range order[p+1:] {
				if may(i, j) {
					f.Set(i, j, f.At(i, j)-f.At(i, k)*f.At(k, j)/f.At(k, k))
				}
			}
		}
	}
	lower := keep(f, func(i, j int) bool { return i == j || colour[j] < colour[i] })
	upper := keep(f, func(i, j int) bool { return i == j || colour[j] > colour[i] })
	return product(lower, inverse(diagonalOf(f)), upper)
}

func TestMulticolourSmoothersMatchTheirDenseSplittings(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), rough(6, false)
		dense, colour := toDense(a), colours(t, r, a)
		diag := diagonalOf(dense)
		lower := keep(dense, func(i, j int) bool { return colour[j] < colour[i] })
		upper := keep(dense, func(i, j int) bool { return colour[j] > colour[i] })
		requireClose(t, dense, combined(1, diag, 1, combined(1, lower, 1, upper)), "two rows of one colour are linked")

		onPattern := func(i, j int) bool { return dense.At(i, j) != 0 }
		dilu, ilu := incomplete(dense, colour, func(i, j int) bool { return i == j }), incomplete(dense, colour, onPattern)
		requireClose(t, diag, diagonalOf(dilu), "DILU agrees with A on the diagonal")
		requireClose(t, dense, keep(ilu, onPattern), "ILU(0) agrees with A on its pattern")

		for _, omega := range []float64{1, 0.8} {
			forward, backward := combined(1/omega, diag, 1, lower), combined(1/omega, diag, 1, upper)
			ssor := product(forward, inverse(combined(2/omega, diag, -1, diag)), backward)
			requireDistinct(t, forward, ssor, dilu, ilu, dense)
			requireStationary(t, r, a, solver.Config{Method: solver.GaussSeidel, Relaxation: omega}, forward)
			requireStationary(t, r, a, solver.Config{Method: solver.GaussSeidel, Relaxation: omega, Symmetric: true}, ssor)
			requireStationary(t, r, a, solver.Config{Method: solver.DILU, Relaxation: omega}, combined(1/omega, dilu, 0, dilu))
			requireStationary(t, r, a, solver.Config{Method: solver.ILU0, Relaxation: omega}, combined(1/omega, ilu, 0, ilu))
		}
	})
}

func TestDenseLUPivotsAndIsExactInOneIteration(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		values := noise(400, 1)
		a := assemble(20, func(i int, add func(int, float64)) {
			for j := range 20 {
				if j != i {
					add(j, values[20*i+j])
				}
			}
		})
		b := noise(20, 2)
		requireClose(t, divide(toDense(a), columnsOf(b)), columnsOf(setUp(t, d, a, solver.Config{Method: solver.DenseLU}).after(t, 1, b)))
	})
}

// chebyshevT is the polynomial of the first kind, for any x.
func chebyshevT(k int, x float64) float64 {
	if math.Abs(x) <= 1 {
		return math.Cos(float64(k) * math.Acos(x))
	}
	return math.Pow(math.Copysign(1, x), float64(k)) * math.Cosh(float64(k)*math.Acosh(math.Abs(x)))
}

// requirePolynomial checks that each iteration multiplies the error by p(MA). A
// is symmetric, and M is diagonal and positive.
func requirePolynomial(t *testing.T, in instance, m *mat.Dense, p func(lambda float64) float64) {
	t.Helper()
	n := rows(in.a)
	root := build(n, n, func(i, j int) float64 { return math.Sqrt(m.At(i, j)) })
	var eigen mat.EigenSym
	require.True(t, eigen.Factorize(mat.NewSymDense(n, product(root, toDense(in.a), root).RawMatrix().Data), true))
	var q mat.Dense
	eigen.VectorsTo(&q)
	factors := diagonalOf(build(n, n, func(i, _ int) float64 { return p(eigen.RawValues()[i]) }))
	damping := product(root, &q, factors, q.T(), inverse(root))

	exact := noise(n, 1)
	for k, e := 1, exact; k <= 2; k++ {
		e = apply(damping, e)
		requireClose(t, columnsOf(plus(exact, -1, e)), columnsOf(in.after(t, k, times(in.a, exact))), "iteration %d", k)
	}
}

func smallestOn(degree int, lo, hi float64) func(float64) float64 {
	return func(lambda float64) float64 {
		return chebyshevT(degree, (hi+lo-2*lambda)/(hi-lo)) / chebyshevT(degree, (hi+lo)/(hi-lo))
	}
}

func TestChebyshevAppliesThePolynomialThatIsSmallestOnItsInterval(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), rough(4, true)
		dense := toDense(a)
		bound, weights := mat.Norm(dense, math.Inf(1)), inverse(diagonalOf(dense))
		for _, degree := range []int{1, 2, 5} {
			given := solver.ChebyshevConfig{Degree: degree, Spectrum: solver.GivenBounds, Min: 0.3, Max: 1.9}
			for _, p := range []*solver.Config{jacobi, {Method: solver.AMG, AMG: solver.AMGConfig{CoarseSolver: jacobi}}} {
				in := setUpIn(t, r, a, solver.Config{Method: solver.Chebyshev, Chebyshev: given, Preconditioner: p})
				requirePolynomial(t, in, weights, smallestOn(degree, 0.3, 1.9))
			}
			bounded := solver.ChebyshevConfig{Degree: degree, Spectrum: solver.RowSumBound, Ratio: 6}
			in := setUpIn(t, r, a, solver.Config{Method: solver.Chebyshev, Chebyshev: bounded})
			requirePolynomial(t, in, identity(16), smallestOn(degree, bound/6, bound))
		}
	})
}

// At degree 1 the step is b over the centre of the interval, which shows what was estimated.
func TestChebyshevEstimatesTheEndsOfTheSpectrumThatItIsAskedTo(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), diagonal(floats.Span(make([]float64, 30), 7, 10))
		for c, centre := range map[solver.ChebyshevConfig]float64{
			{Degree: 1}:            (11 + 11.0/4) / 2,
			{Degree: 1, Ratio: 20}: (11 + 11.0/20) / 2,
			{Degree: 1, Spectrum: solver.EstimateBoth}: (11 + 7.0) / 2,
		} {
			x := setUpIn(t, r, a, solver.Config{Method: solver.Chebyshev, Chebyshev: c}).after(t, 1, ones(a))
			assert.InEpsilon(t, centre, 1/x[0], 0.04, "%+v", c)
		}
	})
}

func TestChebyshevPolynomialHasTheRootsOfTheOddPolynomialUnderTheRowSum(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), rough(4, true)
		bound := mat.Norm(toDense(a), math.Inf(1))
		for _, degree := range []int{1, 4} {
			sin, cos := math.Sincos(math.Pi / float64(4*degree+2))
			q := func(lambda float64) float64 {
				s := math.Sqrt(sin*sin + cos*cos*lambda/bound)
				return chebyshevT(2*degree+1, s) / s
			}
			in := setUpIn(t, r, a, solver.Config{Method: solver.ChebyshevPolynomial, Chebyshev: solver.ChebyshevConfig{Degree: degree}})
			requirePolynomial(t, in, identity(16), func(lambda float64) float64 { return q(lambda) / q(0) })
		}
	})
}

// By Chebyshev's alternation theorem, a polynomial of degree k − 1 is the nearest to 1/λ if
// its error reaches the largest magnitude k + 1 times, with alternating signs.
func TestKPZAppliesThePolynomialThatIsNearestToTheReciprocal(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		lambda := floats.Span(make([]float64, 400), 2, 10)
		r, a := open(t, d, solver.Options{}), diagonal(lambda)
		for _, degree := range []int{1, 2, 3, 6} {
			c := solver.ChebyshevConfig{KPZ: true, Degree: degree, Spectrum: solver.RowSumBound, Ratio: 5}
			in := setUpIn(t, r, a, solver.Config{Method: solver.Chebyshev, Chebyshev: c})
			q, twice := in.after(t, 1, ones(a)), in.after(t, 2, ones(a))
			largest, peaks := math.Abs(q[0]-1/lambda[0]), []bool{}
			for i, l := range lambda {
				e := q[i] - 1/l
				require.LessOrEqual(t, math.Abs(e), largest*(1+1e-9))
				require.InDelta(t, q[i]*(2-l*q[i]), twice[i], 1e-12)
				if math.Abs(e) > 0.99*largest {
					peaks = append(peaks, e > 0)
				}
			}
			assert.Len(t, slices.Compact(peaks), degree+1)
		}
	})
}

// On a chain, no two fine points of HMIS are neighbours. Relaxing them last leaves an error that interpolation has exactly.
func TestCoarseFirstJacobiMakesTwoLevelsExactOnAChain(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), chain(31), noise(31, 1)
		cycle := func(order solver.Order, pre, post int) instance {
			return setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{
				Coarsening: solver.HMIS, Interpolation: solver.Distance1, MaxLevels: 2, CoarseRows: 2, PreSweeps: &pre, PostSweeps: &post,
				Smoother: &solver.Config{Method: solver.Jacobi, Relaxation: 1, Order: order},
			}})
		}
		assert.Less(t, relativeResidual(a, b, cycle(solver.CoarseFirst, 1, 0).after(t, 1, b)), 1e-12)
		assert.Less(t, relativeResidual(a, b, cycle(solver.CoarseFirst, 0, 1).after(t, 1, b)), 1e-12)
		assert.Greater(t, relativeResidual(a, b, cycle(solver.FineFirst, 1, 0).after(t, 1, b)), 1e-2)
		assert.Greater(t, relativeResidual(a, b, cycle(solver.FineFirst, 0, 1).after(t, 1, b)), 1e-2)
	})
	smoother := &solver.Config{Method: solver.Jacobi, Order: solver.CoarseFirst}
	assert.ErrorContains(t, smoother.Validate(), "order: coarse_first is only for a smoother")
	assert.ErrorContains(t, solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{Smoother: smoother}}.Validate(), "has no coarse points")
}
