package solver_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
)

var jacobi = &solver.Config{Method: solver.Jacobi}

// krylovSpace has the columns Mb, MAMb, …, of which there are k.
func krylovSpace(a, m mat.Matrix, b []float64, k int) *mat.Dense {
	basis := [][]float64{apply(m, b)}
	for len(basis) < k {
		basis = append(basis, apply(product(m, a), basis[len(basis)-1]))
	}
	return columnsOf(basis...)
}

// leastEnergy is the x in the range of v whose error is least in the A-norm.
func leastEnergy(a, v *mat.Dense, b []float64) []float64 {
	return mat.Col(nil, 0, product(v, divide(product(v.T(), a, v), product(v.T(), columnsOf(b)))))
}

// leastResidual is the x in the range of v whose residual is least.
func leastResidual(a, v *mat.Dense, b []float64) []float64 {
	return mat.Col(nil, 0, product(v, divide(product(a, v), columnsOf(b))))
}

// conjugateGradients takes k steps from zero. The flexible form has Polak and Ribière's β.
func conjugateGradients(a mat.Matrix, m operator, b []float64, k int, flexible bool) []float64 {
	x, r, z := make([]float64, len(b)), b, m(b)
	for p := z; k > 0; k-- {
		rz, q := floats.Dot(r, z), apply(a, p)
		alpha := rz / floats.Dot(p, q)
		next := plus(r, -alpha, q)
		x, z = plus(x, alpha, p), m(next)
		beta := floats.Dot(next, z) / rz
		if flexible {
			beta -= floats.Dot(r, z) / rz
		}
		r, p = next, plus(z, beta, p)
	}
	return x
}

func TestCGLeavesTheLeastEnergyInItsKrylovSpace(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(4, true), noise(16, 1)
		dense := toDense(a)
		for p, m := range map[*solver.Config]*mat.Dense{nil: identity(16), jacobi: inverse(diagonalOf(dense))} {
			for _, method := range []solver.Method{solver.CG, solver.FlexibleCG} {
				in := setUpIn(t, r, a, solver.Config{Method: method, Preconditioner: p})
				for k := 1; k <= 4; k++ {
					requireClose(t, columnsOf(leastEnergy(dense, krylovSpace(dense, m, b, k), b)), columnsOf(in.after(t, k, b)), "%s, %d steps", method, k)
				}
			}
		}
	})
}

func TestOnlyFlexibleCGKeepsItsStepsConjugateWhenThePreconditionerVaries(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(4, true), noise(16, 1)
		dense := toDense(a)
		varying := func(r []float64) []float64 { return leastResidual(dense, krylovSpace(dense, identity(16), r, 2), r) }
		for _, method := range []solver.Method{solver.CG, solver.FlexibleCG} {
			flexible := method == solver.FlexibleCG
			in := setUpIn(t, r, a, solver.Config{Method: method, Preconditioner: &solver.Config{Method: solver.GMRES, MaxIterations: 2}})
			requireClose(t, columnsOf(conjugateGradients(dense, varying, b, 4, flexible)), columnsOf(in.after(t, 4, b)), method)
			first := in.after(t, 1, b)
			second := plus(in.after(t, 2, b), -1, first)
			assert.Equal(t, flexible, math.Abs(floats.Dot(first, times(a, second))) < 1e-10, method)
		}
	})
}

func TestGMRESLeavesTheLeastResidualInItsKrylovSpaceAndRestarts(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(4, false), noise(16, 1)
		dense := toDense(a)
		for p, m := range map[*solver.Config]*mat.Dense{nil: identity(16), jacobi: inverse(diagonalOf(dense))} {
			cycle := func(r []float64, k int) []float64 { return leastResidual(dense, krylovSpace(dense, m, r, k), r) }
			three := cycle(b, 3)
			for _, method := range []solver.Method{solver.GMRES, solver.FGMRES} {
				in := setUpIn(t, r, a, solver.Config{Method: method, Preconditioner: p, Restart: 3})
				for k, want := range map[int][]float64{1: cycle(b, 1), 3: three, 5: plus(three, 1, cycle(residual(a, b, three), 2))} {
					requireClose(t, columnsOf(want), columnsOf(in.after(t, k, b)), "%s, %d steps", method, k)
				}
			}
		}
	})
}

func TestOnlyFGMRESSearchesWhatAVaryingPreconditionerReturned(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(4, false), noise(16, 1)
		dense := toDense(a)
		varying := func(r []float64) []float64 { return leastResidual(dense, krylovSpace(dense, identity(16), r, 2), r) }
		var v, z [][]float64 // Arnoldi's basis, and what the preconditioner makes of it
		for w := b; len(v) < 3; w = times(a, z[len(z)-1]) {
			for _, u := range v {
				w = plus(w, -floats.Dot(w, u)/floats.Dot(u, u), u)
			}
			v, z = append(v, w), append(z, varying(w))
		}
		y := mat.Col(nil, 0, divide(product(dense, columnsOf(z...)), columnsOf(b)))
		flexible, plain := columnsOf(apply(columnsOf(z...), y)), columnsOf(varying(apply(columnsOf(v...), y)))
		requireDistinct(t, flexible, plain)
		for method, want := range map[solver.Method]*mat.Dense{solver.FGMRES: flexible, solver.GMRES: plain} {
			in := setUpIn(t, r, a, solver.Config{Method: method, Preconditioner: &solver.Config{Method: solver.GMRES, MaxIterations: 2}})
			requireClose(t, want, columnsOf(in.after(t, 3, b)), method)
		}
	})
}

func TestBiCGStabFollowsVanDerVorstsRecurrence(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a, b := rough(4, false), noise(16, 1)
		in, m := setUp(t, d, a, solver.Config{Method: solver.BiCGStab, Preconditioner: jacobi}), linear(inverse(diagonalOf(toDense(a))))
		x, r, p := make([]float64, 16), b, b
		for k := 1; k <= 4; k++ {
			rho, v := floats.Dot(b, r), times(a, m(p))
			alpha := rho / floats.Dot(b, v)
			s := plus(r, -alpha, v)
			as := times(a, m(s))
			omega := floats.Dot(as, s) / floats.Dot(as, as)
			x, r = plus(plus(x, alpha, m(p)), omega, m(s)), plus(s, -omega, as)
			p = plus(r, floats.Dot(b, r)/rho*alpha/omega, plus(p, -omega, v))
			requireClose(t, columnsOf(x), columnsOf(in.after(t, k, b)), "%d steps", k)
		}
	})
}

// Each cycle of IDR(s) takes s dimensions from the space that holds the residual.
func TestIDREndsAfterExactlyNOverSCyclesInBothForms(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(4, false), noise(16, 1)
		for _, s := range []int{4, 8} {
			var before []*mat.Dense
			for _, method := range []solver.Method{solver.IDR, solver.IDRMinSync} {
				in := setUpIn(t, r, a, solver.Config{Method: method, ShadowVectors: s})
				x := in.after(t, 16/s-1, b)
				assert.Greater(t, relativeResidual(a, b, x), 1e-5, "%s(%d)", method, s)
				assert.Less(t, relativeResidual(a, b, in.after(t, 16/s, b)), 1e-8, "%s(%d)", method, s)
				before = append(before, columnsOf(x))
			}
			requireClose(t, before[0], before[1], "the two forms have the same iterates")
		}
	})
}

func TestIDRMinSyncWaitsForTheDeviceLessOften(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	r := open(t, g.Device(0), solver.Options{})
	waits := func(method solver.Method) int { // in two more cycles, as the driver calls that launch nothing
		in, b := setUpIn(t, r, rough(6, false), solver.Config{Method: method, ShadowVectors: 6}), noise(36, 1)
		calls := func(cycles int) int {
			before := g.Stats()
			in.after(t, cycles, b)
			return g.Stats().Calls - before.Calls - (g.Stats().Launches - before.Launches)
		}
		calls(1)
		return calls(3) - calls(1)
	}
	assert.Less(t, 2*waits(solver.IDRMinSync), waits(solver.IDR))
}

func TestScalingHandsTheMethodTheScaledSystem(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), scaledBy(rough(4, false), -1), noise(16, 1)
		dense := toDense(a)
		root := diagonalOf(build(16, 16, func(i, _ int) float64 { return 1 / math.Sqrt(-dense.At(i, i)) }))
		var references []mat.Matrix
		for scaling, sides := range map[solver.Scaling][2]*mat.Dense{
			solver.NoScaling:         {identity(16), identity(16)},
			solver.DiagonalSymmetric: {root, root},
			solver.DiagonalRows:      {inverse(diagonalOf(dense)), identity(16)},
		} {
			lar, lb := product(sides[0], dense, sides[1]), apply(sides[0], b)
			want := columnsOf(apply(sides[1], leastResidual(lar, krylovSpace(lar, identity(16), lb, 3), lb)))
			in := setUpIn(t, r, a, solver.Config{Method: solver.GMRES, Scaling: scaling})
			requireClose(t, want, columnsOf(in.after(t, 3, b)), scaling)
			references = append(references, want)
		}
		requireDistinct(t, references...)
	})
}

func TestUnderScalingTheToleranceStillAppliesToTheSystemAsGiven(t *testing.T) {
	units := noise(100, 2)
	a := mapped(poisson2D(10), func(i, j int, v float64) float64 { return v * math.Exp(2*(units[i]+units[j])) })
	r := open(t, testenv.Host(t), solver.Options{})
	for _, scaling := range []solver.Scaling{solver.DiagonalSymmetric, solver.DiagonalRows} {
		setUpIn(t, r, a, solver.Config{Method: solver.BiCGStab, Scaling: scaling}).converge(t, ones(a))
	}
}

var everyMethod = []solver.Method{
	solver.CG, solver.FlexibleCG, solver.BiCGStab, solver.GMRES, solver.FGMRES, solver.IDR, solver.IDRMinSync,
	solver.AMG, solver.Chebyshev, solver.ChebyshevPolynomial, solver.Jacobi, solver.JacobiL1, solver.GaussSeidel,
	solver.DILU, solver.ILU0, solver.DenseLU,
}

// small is the method with several levels, if it has levels, on a tiny matrix.
func small(m solver.Method) *solver.Config {
	return &solver.Config{Method: m, AMG: solver.AMGConfig{CoarseRows: 4}}
}

// An inner method must do just what it does outermost.
func TestAnyMethodCanPreconditionSmoothOrSolveTheLastLevel(t *testing.T) {
	r, a, b := open(t, testenv.Host(t), solver.Options{}), rough(6, true), noise(36, 1)
	for _, m := range everyMethod {
		t.Run(string(m), func(t *testing.T) {
			inner := small(m)
			inner.Relaxation, inner.MaxIterations = 0.8, 2
			alone := setUpIn(t, r, a, *inner).after(t, 2, b)
			require.Less(t, relativeResidual(a, b, alone), 1.0)

			in := setUpIn(t, r, a, solver.Config{Method: solver.FGMRES, Preconditioner: inner})
			requireClose(t, columnsOf(leastResidual(toDense(a), columnsOf(alone), b)), columnsOf(in.after(t, 1, b)), "as a preconditioner")
			for role, c := range map[string]solver.AMGConfig{
				"a smoother":      {MaxLevels: 1, Smoother: inner, CoarseSolver: &solver.Config{Method: solver.None}, CoarseSweeps: new(2)},
				"a coarse solver": {MaxLevels: 1, CoarseSolver: inner},
			} {
				in := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: c})
				requireClose(t, columnsOf(alone), columnsOf(in.after(t, 1, b)), "as %s", role)
			}
			nested := solver.AMGConfig{CoarseRows: 10, Smoother: small(m), CoarseSolver: small(m)}
			setUpIn(t, r, a, solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: nested}}).converge(t, b)
		})
	}
}

func TestAMonitoredInnerMethodStopsAtItsOwnTolerance(t *testing.T) {
	r, a, b := open(t, testenv.Host(t), solver.Options{}), rough(6, true), noise(36, 1)
	inner := solver.Config{Method: solver.CG, MaxIterations: 100, Monitor: new(true), Tolerance: 1e-2}
	want := make([]float64, 36)
	must(setUpIn(t, r, a, inner).Solve(t.Context(), b, want))
	in := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{MaxLevels: 1, CoarseSolver: &inner}})
	requireClose(t, columnsOf(want), columnsOf(in.after(t, 1, b)))
}
