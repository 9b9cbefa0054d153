package solver_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/sparse/mtx"
)

// The simulator takes those with over 10,000 entries only under $WEIR_LONG.
func TestPublicMatricesAreSolvedOnEveryDeviceAndLeaveNothingBehindLong(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ani4", "1138_bus", "airfoil", "bar", "ldg_diffusion", "recirc_flow", "watt_2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := shared(t, name)
			testenv.Each(t, func(t *testing.T, d *device.Device) {
				if path.Base(t.Name()) == "sim" && a.Nonzeros() > testenv.Rounds(10_000, math.MaxInt) {
					t.Skip("set WEIR_LONG=1 to simulate this one")
				}
				in := setUp(t, d, a, solver.Config{})
				_, result := in.converge(t, times(a, ones(a)))
				t.Log(result.Iterations, "iterations")
				if rows(a) > 500 {
					assert.GreaterOrEqual(t, len(in.Hierarchy().Levels), 2)
				}
				require.NoError(t, in.resources.Close())
				assert.Zero(t, in.resources.Stats().LiveBytes)
				assert.Zero(t, d.Stats().Bytes)
			})
		})
	}
}

func TestTheDefaultSolvesAwkwardPublicMatrices(t *testing.T) {
	for _, name := range []string{"sherman5", "bcsstk13", "fs_183_6", "skew_int32", "full", "nist_ex1_freeformat"} {
		t.Run(name, func(t *testing.T) {
			a := shared(t, name)
			_, result := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, times(a, ones(a)))
			t.Log(result.Iterations, "iterations", result.Notes)
		})
	}
}

func TestMatricesThatDefeatMultigridAreSolvedOrFailWithTheReason(t *testing.T) {
	for _, name := range []string{"adder_dcop_05", "west0479", "unit_square"} {
		t.Run(name, func(t *testing.T) {
			a := shared(t, name)
			result := setUp(t, testenv.Host(t), a, solver.Config{}).honest(t, times(a, ones(a)))
			t.Log(result.Status, "after", result.Iterations, "iterations", result.Notes)
		})
	}
}

// A million rows under $WEIR_LONG, and otherwise some 30,000.
func TestModelProblemsTakeAtMost30IterationsLong(t *testing.T) {
	for _, p := range modelProblems {
		t.Run(p.name, func(t *testing.T) {
			a := must(p.make(testenv.Rounds(p.small, p.side)))
			_, result := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, ones(a))
			t.Log(result.Iterations, "iterations")
			assert.LessOrEqual(t, result.Iterations, 30)
			assert.Empty(t, result.Notes)
		})
	}
}

// The counts are those of hypre's BoomerAMG with its default settings, under CG or GMRES(30).
func TestClassicalMultigridIsWithinTwiceHypresIterationsPlusFiveLong(t *testing.T) {
	check := func(t *testing.T, outer solver.Method, a *sparse.CSR, b []float64, hypre int) {
		in := setUp(t, testenv.Host(t), a, solver.Config{Method: outer, Preconditioner: &solver.Config{
			AMG: solver.AMGConfig{Coarsening: solver.HMIS, MaxWeights: 4},
		}})
		_, result := in.converge(t, b)
		t.Logf("%d iterations, and hypre %d", result.Iterations, hypre)
		assert.LessOrEqual(t, result.Iterations, 2*hypre+5)
	}
	for _, p := range modelProblems {
		t.Run(p.name, func(t *testing.T) {
			counts := hypreIterations[p.name]
			a := must(p.make(testenv.Rounds(p.small, p.side)))
			check(t, solver.CG, a, ones(a), testenv.Rounds(counts[0], counts[1]))
		})
	}
	for _, c := range []struct {
		name  string
		outer solver.Method
		hypre int
	}{
		{"ani4", solver.CG, 14}, {"1138_bus", solver.CG, 7}, {"bar", solver.CG, 36},
		{"ldg_diffusion", solver.CG, 24}, {"bcsstk13", solver.CG, 291}, {"watt_2", solver.FGMRES, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := shared(t, c.name)
			check(t, c.outer, a, times(a, ones(a)), c.hypre)
		})
	}
}

// hypreIterations has the counts on one rank, at each problem's small and full size.
var hypreIterations = map[string][2]int{"poisson2d": {8, 8}, "poisson3d": {10, 12}, "poisson27": {7, 10}, "aniso2d": {8, 8}}

func TestRigidBodyModesHalveTheIterationsOnAnElasticBar(t *testing.T) {
	a := shared(t, "bar")
	f, err := os.Open(data.Shared(t, "matrices/bar_B.mtx"))
	modes := must(mtx.ReadArray(testenv.Keep(t, f, err)))
	d, b := testenv.Host(t), times(a, ones(a))
	_, without := setUp(t, d, a, solver.Config{}).converge(t, b)
	_, with := setUp(t, d, a, solver.Config{}, solver.WithNearNullSpace(slices.Collect(slices.Chunk(modes.Values, modes.Rows))...)).converge(t, b)
	t.Log(with.Iterations, "iterations, and", without.Iterations, "without")
	assert.Less(t, 2*with.Iterations, without.Iterations)
}

func checkerboard(jump float64) func(x, y float64) float64 {
	return func(x, y float64) float64 { return math.Pow(jump, float64((int(8*x)+int(8*y))%2)) }
}

func island(jump float64) func(x, y float64) float64 {
	return func(x, y float64) float64 {
		if max(math.Abs(x-0.5), math.Abs(y-0.5)) < 0.25 {
			return jump
		}
		return 1
	}
}

// speckle gives each cell its own coefficient, between 1 and jump.
func speckle(jump float64) func(x, y float64) float64 {
	return func(x, y float64) float64 {
		return math.Pow(jump, rand.New(rand.NewPCG(uint64(1000*x), uint64(1000*y))).Float64())
	}
}

func TestTheDefaultCopesOnGridsOfTenThousandRows(t *testing.T) {
	t.Parallel()
	const plain, jumps, convection = 40, 60, 100
	p, signs := poisson2D(100), noise(10000, 3)
	for _, c := range []struct {
		name  string
		limit int
		a     *sparse.CSR
	}{
		{"shuffled", plain, shuffled(p)},
		{"shuffled in 3D", plain, shuffled(poisson3D(22))},
		{"shuffled and anisotropic", plain, shuffled(must(gallery.Aniso2D(100)))},
		{"rows of either sign", plain, mapped(p, func(i, _ int, v float64) float64 { return v * math.Copysign(1, signs[i]) })},
		{"identity rows", plain, withBoundaryRows(p, 100)},
		{"identity rows in a negative matrix", plain, withBoundaryRows(scaledBy(p, -1e4), 100)},
		{"identity rows in a tiny matrix", plain, withBoundaryRows(scaledBy(p, 1e-6), 100)},
		{"penalty rows", plain, mapped(p, func(i, j int, v float64) float64 {
			if i == j && i < 100 {
				return 1e30
			}
			return v
		})},
		{"one dimension", plain, chain(10000)},
		{"dominant diagonal", plain, shifted(p, 1000)},
		{"slightly indefinite", plain, shifted(p, -0.01)},
		{"checkerboard", jumps, flow{n: 100, k: checkerboard(1e3)}.matrix()},
		{"island", jumps, flow{n: 100, k: island(1e4)}.matrix()},
		{"speckle", jumps, flow{n: 100, k: speckle(1e6)}.matrix()},
		{"breeze", convection, flow{n: 100, velocity: wind(1, -0.5)}.matrix()},
		{"gale", convection, flow{n: 100, velocity: wind(1000, -500)}.matrix()},
		{"shuffled whirl", convection, shuffled(flow{n: 100, velocity: whirl(100)}.matrix())},
		{"central differences", convection, flow{n: 100, central: true, velocity: whirl(5)}.matrix()},
		{"whirl over a checkerboard", convection, flow{n: 100, velocity: whirl(50), k: checkerboard(1e3)}.matrix()},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := setUp(t, testenv.Host(t), c.a, solver.Config{})
			for _, b := range [][]float64{ones(c.a), times(c.a, noise(rows(c.a), 1))} {
				_, result := in.converge(t, b)
				t.Log(result.Iterations, "iterations")
				assert.LessOrEqual(t, result.Iterations, c.limit)
			}
		})
	}
}

func TestTheDefaultIsIndifferentToScaleAndSign(t *testing.T) {
	for name, a := range map[string]*sparse.CSR{
		"diffusion": poisson2D(40), "convection": flow{n: 40, velocity: whirl(20)}.matrix(), "small": poisson2D(6),
	} {
		d := testenv.Host(t)
		_, plain := setUp(t, d, a, solver.Config{}).converge(t, ones(a))
		for _, k := range []struct{ a, b float64 }{{-1, 1}, {1e-45, 1}, {-1e150, 1}, {1e-200, 1e-200}, {1e200, -1e200}, {1, 1e-250}} {
			t.Run(fmt.Sprint(name, k), func(t *testing.T) {
				_, result := setUp(t, d, scaledBy(a, k.a), solver.Config{}).converge(t, slices.Repeat([]float64{k.b}, rows(a)))
				assert.InDelta(t, plain.Iterations, result.Iterations, 2)
			})
		}
	}
}

func TestAConsistentSingularSystemNeedsNoDeclaration(t *testing.T) {
	for _, n := range []int{10, 100} {
		a := flow{n: n, neumann: true}.matrix()
		_, result := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, times(a, noise(n*n, 1)))
		assert.LessOrEqual(t, result.Iterations, 40)
	}
}

func TestTrivialSystemsAreSolved(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, a := range []*sparse.CSR{
			diagonal(nil), diagonal([]float64{-3}), diagonal(noise(600, 1)),
			assemble(4, func(i int, add func(int, float64)) { add(3-i, 2) }),
		} {
			_, result := setUpIn(t, r, a, solver.Config{}).converge(t, ones(a))
			assert.LessOrEqual(t, result.Iterations, 2, "%d rows", rows(a))
		}

		in, zero := setUpIn(t, r, poisson2D(6), deep), make([]float64, 36)
		for _, x := range [][]float64{make([]float64, 36), noise(36, 1)} {
			result, err := in.Solve(t.Context(), zero, x)
			require.NoError(t, err)
			assert.Zero(t, result.Iterations)
			assert.Equal(t, zero, x)
		}

		x := ones(in.a)
		result, err := in.Solve(t.Context(), times(in.a, x), x)
		require.NoError(t, err)
		assert.Zero(t, result.Iterations, "the guess is the answer")
		assert.Equal(t, ones(in.a), x)
	})
}

func TestTheDefaultChoosesBySizeAndSymmetry(t *testing.T) {
	d := testenv.Host(t)
	nearlySymmetric := mapped(poisson2D(30), func(i, j int, v float64) float64 { return v * (1 + 1e-15*float64(min(max(i-j, 0), 1))) })
	for _, c := range []struct {
		a            *sparse.CSR
		outer, inner solver.Method
	}{
		{chain(500), solver.FGMRES, solver.DenseLU},
		{chain(501), solver.CG, solver.AMG},
		{nearlySymmetric, solver.CG, solver.AMG},
		{flow{n: 30, velocity: wind(0.1, 0)}.matrix(), solver.FGMRES, solver.AMG},
	} {
		got := setUp(t, d, c.a, solver.Config{}).Config()
		assert.Equal(t, []solver.Method{c.outer, c.inner}, []solver.Method{got.Method, got.Preconditioner.Method})
		assert.Equal(t, 1000, got.MaxIterations)
		assert.Equal(t, 1e-8, got.Tolerance)
	}
}

func TestTheDefaultChangesMethodWhenItStallsAndSaysSo(t *testing.T) {
	for name, a := range map[string]*sparse.CSR{
		"indefinite": shifted(poisson2D(24), -1),
		"no diagonal": assemble(600, func(i int, add func(int, float64)) {
			add((i+1)%600, 2)
			add((i+599)%600, -1)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			in := setUp(t, testenv.Host(t), a, solver.Config{})
			b := noise(rows(a), 1)
			first, result := in.converge(t, b)
			require.NotEmpty(t, result.Notes)
			assert.Regexp(t, "changed to|using", result.Notes[0])
			again, _ := in.converge(t, b)
			assert.Equal(t, first, again, "a change of method outlasted its solve")
		})
	}
}

func TestADeclaredNullSpaceGivesTheSolutionOrthogonalToIt(t *testing.T) {
	check := func(t *testing.T, d *device.Device, n int, c solver.Config) {
		a := flow{n: n, neumann: true}.matrix()
		want := noise(n*n, 1)
		floats.AddConst(-floats.Sum(want)/float64(n*n), want)
		in, b := setUp(t, d, a, c, solver.WithConstantNullSpace()), times(a, want)
		x := ones(a) // a guess that lies wholly in the null space
		_, err := in.Solve(t.Context(), b, x)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want, x, 1e-5)
		assert.InDelta(t, 0, floats.Sum(x), 1e-10)

		floats.AddConst(0.1, b)
		clear(x)
		result, err := in.Solve(t.Context(), b, x)
		require.ErrorIs(t, err, solver.ErrNotConverged)
		assert.ErrorContains(t, err, "null space")
		assert.Equal(t, solver.Inconsistent, result.Status)
		assert.InDeltaSlice(t, want, x, 1e-5, "the least-squares solution")
		assert.InEpsilon(t, relativeResidual(a, b, x), result.RelativeResidual, 1e-9)
	}
	t.Run("32 by 32", func(t *testing.T) { check(t, testenv.Host(t), 32, solver.Config{}) })
	t.Run("gpu", func(t *testing.T) { check(t, testenv.GPU(t), 8, deep) })
}

func TestAGuessThatNeedsNoIterationLosesItsNullPartToo(t *testing.T) {
	for _, f := range []flow{{n: 8, neumann: true}, {n: 8, neumann: true, velocity: whirl(5)}} {
		a, x := f.matrix(), noise(64, 1)
		floats.AddConst(5, x)
		result, err := setUp(t, testenv.Host(t), a, solver.Config{}, solver.WithConstantNullSpace()).Solve(t.Context(), times(a, x), x)
		require.NoError(t, err)
		assert.Zero(t, result.Iterations)
		assert.InDelta(t, 0, floats.Sum(x), 1e-10)
	}
}

func TestASymmetricMatrixWithRowsOfEitherSignHasALeastSquaresSolution(t *testing.T) {
	one := flow{n: 4, neumann: true}.matrix()
	a := assemble(17, func(i int, add func(int, float64)) {
		if i == 16 {
			add(i, -1)
			return
		}
		for k := one.Offsets()[i]; k < one.Offsets()[i+1]; k++ {
			add(int(one.Columns()[k]), one.Values()[k])
		}
	})
	in := setUp(t, testenv.Host(t), a, solver.Config{}, solver.WithNullSpace(append(ones(one), 0)))
	b, x := noise(17, 1), make([]float64, 17)
	result, err := in.Solve(t.Context(), b, x)
	require.Equal(t, solver.Inconsistent, result.Status, "%v", err)
	assert.InDelta(t, 0, floats.Norm(times(a, residual(a, b, x)), 2), 1e-7)
}

func TestAnInconsistencyOnAStaleSetUpSaysSo(t *testing.T) {
	a := flow{n: 4, neumann: true}.matrix()
	in := setUp(t, testenv.Host(t), a, solver.Config{}, solver.WithConstantNullSpace())
	require.NoError(t, in.matrix.Update(t.Context(), shifted(a, 0.01)))
	assert.ErrorContains(t, second(in.Solve(t.Context(), noise(16, 1), make([]float64, 16))), "has been updated")
}

func TestANullSpaceMayHaveSeveralVectors(t *testing.T) {
	// Two grids that do not touch, with a basis that is not orthogonal.
	one := flow{n: 20, neumann: true}.matrix()
	a := assemble(800, func(i int, add func(int, float64)) {
		for k := one.Offsets()[i%400]; k < one.Offsets()[i%400+1]; k++ {
			add(i/400*400+int(one.Columns()[k]), one.Values()[k])
		}
	})
	first := append(ones(one), make([]float64, 400)...)
	x, _ := setUp(t, testenv.Host(t), a, solver.Config{}, solver.WithNullSpace(first, ones(a))).converge(t, times(a, noise(800, 1)))
	assert.InDelta(t, 0, floats.Sum(x[:400]), 1e-10)
	assert.InDelta(t, 0, floats.Sum(x[400:]), 1e-10)
}
