package solver_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/cmplxs"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/mtx"
)

// everyConfig has each Krylov method, smoother, coarsening, cycle, scaling and norm somewhere.
func everyConfig(kind symmetry, size int) (all []solver.Config) {
	under := func(inner solver.Config) solver.Config {
		inner.AMG.CoarseRows = 12
		return solver.Config{Method: solver.FGMRES, Preconditioner: &inner}
	}
	all = append(all, solver.Config{}, deep)
	for _, m := range everyMethod {
		switch m {
		case solver.CG, solver.FlexibleCG:
			if kind == selfAdjoint {
				all = append(all, solver.Config{Method: m}, solver.Config{Method: m, Preconditioner: small(solver.AMG)})
			}
		case solver.BiCGStab, solver.GMRES, solver.FGMRES, solver.IDR, solver.IDRMinSync:
			all = append(all, solver.Config{Method: m, Restart: 7}, solver.Config{Method: m, Preconditioner: small(solver.DILU)})
		case solver.AMG, solver.DenseLU:
			all = append(all, *small(m))
		case solver.GaussSeidel, solver.ILU0:
			all = append(all, solver.Config{Method: m, Order: solver.Natural, Symmetric: true})
			fallthrough
		default:
			all = append(all, under(solver.Config{AMG: solver.AMGConfig{Smoother: &solver.Config{Method: m}}}))
		}
	}
	for _, c := range []solver.AMGConfig{
		{Coarsening: solver.PMIS, Cycle: solver.WCycle},
		{Coarsening: solver.HMIS, AggressiveLevels: 1, Cycle: solver.FCycle},
		{Coarsening: solver.Size2, ErrorScaling: solver.LeastResidual},
		{Coarsening: solver.MultiPairwise, ErrorScaling: solver.LeastEnergy},
		{Coarsening: solver.Size4, Cycle: solver.FlexibleCGCycle},
	} {
		all = append(all, under(solver.Config{AMG: c}))
	}
	for _, scaling := range []solver.Scaling{solver.DiagonalRows, solver.DiagonalSymmetric, solver.Binormal} {
		all = append(all, under(solver.Config{Scaling: scaling}))
	}
	all = append(all, solver.Config{Method: solver.BiCGStab, Scaling: solver.Binormal}, under(solver.Config{BlockSize: 1}))
	for _, m := range []solver.Method{solver.ILU, solver.ILUT, solver.SparseLU, solver.CPR, solver.FieldSplit} {
		if size > 1 || m != solver.CPR && m != solver.FieldSplit {
			all = append(all, under(solver.Config{Method: m}))
		}
	}
	return all
}

func TestEveryMethodSolvesEveryTypeAndBlockSizeAndRepeatsLong(t *testing.T) {
	t.Parallel()
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			r := open(t, testenv.Host(t), solver.Options{})
			for k, kind := range []symmetry{selfAdjoint, damped, general} {
				for size := 1; size <= 5; size++ {
					a := lattice(6, size, kind, m.isComplex)
					for i, c := range everyConfig(kind, size) {
						if (i+k+size)%testenv.Rounds(5, 1) != 0 {
							continue
						}
						s := m.setUp(t, r, a, c)
						first, _ := s.converge(t, 1)
						require.NoError(t, s.Setup(t.Context(), s.matrix))
						again, _, _ := s.solve(t, m.noise(2, a.rows()))
						require.Less(t, cmplxs.Distance(first[0], again[0], 2), 100*m.tolerance*cmplxs.Norm(first[0], 2), "among several: %+v", c)
						again, _, _ = s.solve(t, m.noise(1, a.rows()))
						require.Equal(t, first, again)
						require.NoError(t, errors.Join(s.Close(), s.matrix.Close()))
					}
				}
			}
		})
	}
}

// sample calls fn for one in every so many configs, with the modes and block sizes in turn.
func sample(every, side int, fn func(m mode, a blockMatrix, c solver.Config)) {
	n := 0
	for _, kind := range []symmetry{selfAdjoint, general} {
		for k, c := range everyConfig(kind, 2) {
			if k%every == 1%every {
				m := modes[(n+1)%len(modes)]
				size := 1 + (n+n/len(modes)+1)%3
				if k >= len(everyConfig(kind, 1)) {
					size = 2
				}
				fn(m, lattice(side, size, kind, m.isComplex), c)
				n++
			}
		}
	}
}

func TestAGPUSolvesEveryTypeAndBlockSizeLong(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.GPU(t), solver.Options{})
	sample(testenv.Rounds(11, 1), 3, func(m mode, a blockMatrix, c solver.Config) {
		s := m.setUp(t, r, a, c)
		s.converge(t, 1+a.size%2)
		require.NoError(t, errors.Join(s.Close(), s.matrix.Close()))
	})
}

func everyTypeOnRanks(t testing.TB, r rank) {
	resources, every, side := r.open(t), testenv.Rounds(4, 1), 6
	if !r.d.Info().Host {
		every, side = testenv.Rounds(50, 5), 3
	}
	sample(every, side, func(m mode, a blockMatrix, c solver.Config) {
		s := m.cut(r, a).setUp(t, resources, c)
		_, results := s.converge(t, 1+a.size%2)
		r.requireSame(t, results)
		require.NoError(t, errors.Join(s.Close(), s.matrix.Close()))
	})
}

// In real arithmetic each eigenvalue would come with its conjugate, and these would take twice as long.
func TestKrylovMethodsWorkInComplexArithmetic(t *testing.T) {
	a := newBlockMatrix(60, 1)
	for i := range a.nodes {
		a.add(i, i, []complex128{1 + 2i, 2 - 1i, 3 + 0.5i}[i%3], []complex128{1})
	}
	r := open(t, testenv.Host(t), solver.Options{})
	for method, most := range map[solver.Method]int{solver.GMRES: 3, solver.FGMRES: 3, solver.BiCGStab: 3, solver.IDR: 4, solver.IDRMinSync: 4} {
		for _, m := range []mode{complex128Mode, complex64Mode} {
			_, results := m.setUp(t, r, a, solver.Config{Method: method}).converge(t, 1)
			assert.LessOrEqual(t, results[0].Iterations, most, "%s in %s", method, m.name)
		}
	}
}

func TestMultigridIsAsGoodForEveryType(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range modes {
		for _, kind := range []symmetry{selfAdjoint, damped, general} {
			s := m.setUp(t, r, lattice(28, 1+len(kind)%2, kind, m.isComplex), deep)
			_, results := s.converge(t, 1)
			assert.LessOrEqual(t, float64(results[0].Iterations), -3*math.Log10(m.tolerance), "%s, %s", m.name, kind)
			assert.Equal(t, s.a.rows(), s.Hierarchy().Levels[0].Rows)
		}
	}
}

// The phase of a complex matrix, like the sign of a real one, is only a choice of units.
func TestTheDefaultSolvesAComplexMatrixInAnyPhase(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	for _, phase := range []complex128{1, 1i, -1, -0.6 - 0.8i} {
		a := lattice(30, 1, selfAdjoint, true)
		a.each(func(_, _ int, v *complex128) { *v *= phase })
		_, results := complex128Mode.setUp(t, r, a, solver.Config{}).converge(t, 1)
		assert.Less(t, results[0].Iterations, 30, "%v: %q", phase, results[0].Notes)
	}
}

func TestTheDefaultSolvesAPublicAcousticProblem(t *testing.T) {
	t.Parallel()
	f := must(os.Open(data.Shared(t, "matrices/young1c.mtx")))
	defer func() { require.NoError(t, f.Close()) }()
	re, im, err := mtx.ReadComplex(f)
	require.NoError(t, err)
	a := blocksOf(re.Matrix)
	blocksOf(im.Matrix).each(func(i, j int, v *complex128) { a.add(i, j, 1i**v, []complex128{1}) })
	complex128Mode.setUp(t, open(t, testenv.Host(t), solver.Options{}), a, solver.Config{}).converge(t, 2)
}

func TestEveryNormServesEveryType(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range modes {
		a := lattice(5, 2, general, m.isComplex)
		b := m.noise(2, a.rows())
		for norm, p := range map[solver.Norm]float64{solver.L1: 1, solver.LMax: math.Inf(1), solver.L1Scaled: 0, solver.L1Normalized: 0, solver.RowScaled: 0, solver.Preconditioned: 0} {
			for _, method := range []solver.Method{solver.GMRES, solver.BiCGStab, solver.ILU0} {
				c := solver.Config{Method: method, Norm: norm}
				if method != solver.ILU0 {
					c.Preconditioner = jacobi
				}
				x, results, err := m.setUp(t, r, a, c).solve(t, b)
				require.NoError(t, err, "%s %s %s", m.name, norm, method)
				require.Less(t, a.relativeResidual(b[1], x[1]), 10*m.tolerance)
				if p > 0 {
					require.InDelta(t, cmplxs.Distance(b[1], a.times(x[1]), p), results[1].Residual, 1e-12)
				}
			}
		}
	}
}

func TestSinglePrecisionIsHonestAboutWhatItCanReach(t *testing.T) {
	s := float32Mode.setUp(t, open(t, testenv.Host(t), solver.Options{}), lattice(24, 1, selfAdjoint, false), solver.Config{})
	b := float32Mode.noise(1, s.a.rows())
	x, results, err := s.solve(t, b, solver.WithTolerance(1e-12))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	assert.Equal(t, solver.Stalled, results[0].Status)
	assert.Less(t, results[0].Iterations, 200)
	assert.InDelta(t, s.a.relativeResidual(b[0], x[0]), results[0].RelativeResidual, 1e-13)
	assert.Less(t, results[0].RelativeResidual, 1e-6)
}

func TestSinglePrecisionTakesAnyUnits(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range []mode{float32Mode, complex64Mode} {
		for _, units := range [][2]complex128{{0x1p100, 0x1p100}, {0x1p-100, 0x1p-100}, {0x1p60, 0x1p-30}, {0x1p-60, 0x1p40}, {0x1p122, 0x1p110}} {
			a := lattice(8, 1, selfAdjoint, m.isComplex)
			a.each(func(_, _ int, v *complex128) { *v *= units[0] })
			b := m.noise(1, a.rows())
			cmplxs.Scale(units[1], b[0])
			for _, c := range []solver.Config{{}, deep, classical, {Method: solver.CG}, {Method: solver.GMRES}, {Method: solver.BiCGStab}, {Method: solver.IDR}} {
				x, _, err := m.setUp(t, r, a, c).solve(t, b)
				if assert.NoError(t, err, "%s in units of %.0e, %+v", m.name, units, c.Method) {
					assert.Less(t, a.relativeResidual(b[0], x[0]), m.tolerance)
				}
			}
		}
	}
}

func TestUpdatesKeepTheTypeAndTheBlocks(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range modes {
		for size, c := range map[int]solver.Config{1: classical, 2: deep, 3: {Method: solver.GMRES, BlockSize: 1, Scaling: solver.Binormal, Preconditioner: jacobi}} {
			s := m.setUp(t, r, lattice(6, size, selfAdjoint, m.isComplex), c)
			s.converge(t, 2)
			s.a = lattice(6, size, general, m.isComplex)
			require.NoError(t, s.matrix.Update(t.Context(), m.matrix(s.a, s.lo, s.hi)))
			s.converge(t, 2)
			require.NoError(t, s.Refresh(t.Context()))
			s.converge(t, 2)

			s.a.nodes[4][9], s.a.nodes[4][10] = s.a.nodes[4][10], nil
			delete(s.a.nodes[4], 10)
			err := s.matrix.Update(t.Context(), m.matrix(s.a, s.lo, s.hi))
			assert.ErrorContains(t, err, fmt.Sprintf("the pattern has changed in row %d ", 4*size))
		}
	}
}

func TestMismatchedTypesAreErrorsThatNameBoth(t *testing.T) {
	r, ctx := open(t, testenv.Host(t), solver.Options{}), t.Context()
	a, z := lattice(3, 1, selfAdjoint, false), lattice(3, 1, selfAdjoint, true)
	double, single, hermitian := float64Mode.setUp(t, r, a, deep), float32Mode.setUp(t, r, a, deep), complex128Mode.setUp(t, r, z, deep)
	for says, err := range map[string]error{
		"the vectors are float32, and the matrix is float64":      second(solver.Solve(ctx, double.Solver, make([]float32, 9), make([]float32, 9))),
		"the vectors are complex128, and the matrix is float32":   second(solver.Solve(ctx, single.Solver, make([]complex128, 9), make([]complex128, 9))),
		"the vectors are float64, and the matrix is complex128":   second(hermitian.Solve(ctx, make([]float64, 18), make([]float64, 18))),
		"the vectors are complex64, and the matrix is complex128": second(solver.Solve(ctx, hermitian.Solver, make([]complex64, 9), make([]complex64, 9))),
		"b has 18 elements, and the matrix 9 rows":                second(solver.Solve(ctx, hermitian.Solver, make([]complex128, 18), make([]complex128, 9))),
		"b is not finite at element 4":                            second(solver.Solve(ctx, hermitian.Solver, []complex128{4: complex(0, math.NaN()), 8: 0}, make([]complex128, 9))),
		"the values are float32, and the matrix is float64":       double.matrix.Update(ctx, bsr[float32](a, 0, 9, false)),
		"the values are float64, and the matrix is complex128":    hermitian.matrix.Update(ctx, a.scalars()),
		"matrix is float64, and the system complex128":            hermitian.SetupWith(ctx, hermitian.matrix, solver.WithPreconditionerMatrix(double.matrix)),
	} {
		assert.ErrorIs(t, err, device.ErrInvalid)
		assert.ErrorContains(t, err, says)
	}
	for _, s := range []typed{double, single, hermitian} {
		s.converge(t, 1)
	}
}

func TestSolversOfOtherTypesPreconditionEachOther(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, pair := range [][2]mode{{float64Mode, float32Mode}, {complex128Mode, complex64Mode}, {complex128Mode, complex128Mode}} {
		a := lattice(8, 2, general, pair[0].isComplex)
		outer, inner := pair[0].setUp(t, r, a, solver.Config{Method: solver.FGMRES, Preconditioner: small(solver.AMG)}), pair[1].setUp(t, r, a, *small(solver.AMG))
		_, own := outer.converge(t, 1)
		for _, o := range []solver.SetupOption{solver.WithPreconditioner(inner.Solver), solver.WithPreconditionerMatrix(inner.matrix)} {
			require.NoError(t, outer.SetupWith(t.Context(), outer.matrix, o))
			_, results := outer.converge(t, 2)
			assert.InDelta(t, own[0].Iterations, results[0].Iterations, 1)
		}
	}
}

func TestAComplexMatrixMayHaveANullSpace(t *testing.T) {
	a := newBlockMatrix(40, 1)
	for i := range a.nodes { // a ring with a drift, whose rows and columns sum to zero
		for step, v := range map[int]complex128{0: 2, 1: -1 + 0.01i, 39: -1 - 0.01i} {
			a.add(i, (i+step)%40, v, []complex128{1})
		}
	}
	s := complex128Mode.setUp(t, open(t, testenv.Host(t), solver.Options{}), a, deep, solver.WithConstantNullSpace())
	b := [][]complex128{a.times(complex128Mode.noise(1, 40)[0]), slices.Repeat([]complex128{1i}, 40)}
	cmplxs.Add(b[1], b[0])
	x, results, _ := s.solve(t, b)
	assert.Equal(t, []solver.Status{solver.Converged, solver.Inconsistent}, each(results, func(r solver.Result) solver.Status { return r.Status }))
	for _, x := range x {
		assert.Less(t, a.relativeResidual(b[0], x), 1e-7)
		assert.Less(t, cmplxs.Norm([]complex128{cmplxs.Sum(x)}, 2), 1e-10)
	}
}

// The other tests give their matrices as one rank's rows, which take another way to the device.
func TestWholeMatricesOfEveryTypeAreSolvedAndUpdated(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		a, axes := truss(2, 3) // whose blocks lack entries
		for _, m := range []mode{float32Mode, complex128Mode} {
			for _, o := range []solver.MatrixOption{nil, solver.WithCoordinates(axes...), solver.WithCoordinates(noise(12, 1))} {
				m.matrix = func(a blockMatrix, _, _ int) sparse.Matrix {
					if m.isComplex {
						return must(sparse.FromParts[complex128](a.scalars(), nil))
					}
					return must(sparse.FromParts[float32](a.scalars(), nil))
				}
				s := m.setUp(t, r, a, solver.Config{}, o)
				a.each(func(_, _ int, v *complex128) { *v *= 2 })
				require.NoError(t, s.matrix.Update(t.Context(), m.matrix(a, 0, 0)))
				s.converge(t, 1)
				require.ErrorContains(t, s.matrix.Update(t.Context(), m.matrix(blocksOf(chain(12)), 0, 0)), "the pattern has changed in row 0")
			}
		}
	})
}

func TestEmptySystemsOfEveryType(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for _, m := range modes {
		_, _, err := m.setUp(t, r, newBlockMatrix(0, 3), solver.Config{}).solve(t, m.noise(2, 0))
		require.NoError(t, err)
	}
	for _, a := range []sparse.Matrix{&sparse.Typed[complex64]{}, &sparse.Typed[float32]{}} {
		require.Zero(t, must(r.NewMatrix(t.Context(), a)).Rows())
	}
}

func TestAGPULoadsOnlyTheModulesOfTheTypesInUse(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{NoDetector: true})
	r := open(t, g.Device(0), solver.Options{})
	var loaded []int
	for _, m := range []mode{float64Mode, complex128Mode, float32Mode, complex64Mode} {
		m.setUp(t, r, lattice(3, 2, selfAdjoint, m.isComplex), solver.Config{Method: solver.GMRES, Preconditioner: small(solver.AMG)}).converge(t, 2)
		loaded = append(loaded, g.Stats().Modules)
	}
	assert.Equal(t, []int{loaded[0] + 1, loaded[0] + 2, loaded[0] + 2}, loaded[1:])
}
