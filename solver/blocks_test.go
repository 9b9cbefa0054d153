package solver_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/cmplxs"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

func TestEveryWayToGiveBlocksGivesTheSameBits(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	a, _ := truss(6, 7)
	b, c := noise(a.rows(), 1), classical
	want, _ := setUpIn(t, r, a.scalars(), c, solver.WithBlockSize(2)).converge(t, b) // whose blocks lack entries
	for _, apart := range []bool{false, true} {
		in := instance{must(r.NewSolver(c)), r, must(r.NewMatrix(t.Context(), bsr[float64](a, 0, len(a.nodes), apart))), a.scalars()}
		require.NoError(t, in.Setup(t.Context(), in.matrix))
		x, _ := in.converge(t, b)
		assert.Equal(t, want, x)
	}
	c.BlockSize = 2
	x, _ := setUpIn(t, r, a.scalars(), c).converge(t, b)
	assert.InDeltaSlice(t, want, x, 1e-12, "by the config")
}

// blockChain is block tridiagonal, and its diagonal blocks have zeros on their own diagonals.
func blockChain(size int, below, above complex128) blockMatrix {
	const nodes = 5
	a := newBlockMatrix(nodes, size)
	for i := range nodes {
		for j := max(i-1, 0); j < min(i+2, nodes); j++ {
			a.add(i, j, []complex128{below, 0.2, above}[j-i+1], widen(noise(size*size, uint64(3*i+j))))
		}
		for c := range size {
			a.nodes[i][i][c*size+c] = 0
			a.nodes[i][i][c*size+(c+1)%size] = 8
		}
	}
	return a
}

func TestBlockSmoothersAreExactWhereTheyShouldBe(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, size := range []int{2, 5} {
			for method, a := range map[solver.Method]blockMatrix{
				solver.Jacobi: blockChain(size, 0, 0), solver.JacobiL1: blockChain(size, 0, 0), solver.GaussSeidel: blockChain(size, 1, 0),
				solver.DILU: blockChain(size, 1, 1), solver.ILU0: blockChain(size, 1, 1i),
			} {
				m := map[bool]mode{false: float64Mode, true: complex128Mode}[method == solver.ILU0]
				_, results := m.setUp(t, r, a, solver.Config{Method: method, Order: solver.Natural}).converge(t, 1)
				assert.Equal(t, 1, results[0].Iterations, "%s on blocks of %d", method, size)
			}
		}
	})
}

func TestLargeBlocks(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	for size, m := range map[int]mode{7: complex64Mode, 17: float32Mode, sparse.MaxBlockSize: complex128Mode} {
		for _, c := range []solver.Config{deep, classical} {
			m.setUp(t, r, lattice(2+17/size, size, general, m.isComplex), c).converge(t, 2)
		}
	}
}

func TestBadBlocksAreErrorsThatNameThePlace(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), lattice(3, 2, general, false)
		made := func(o ...solver.MatrixOption) error { return second(r.NewMatrix(t.Context(), a.scalars(), o...)) }
		setUpFor := func(a sparse.Matrix, c solver.Config) error {
			return must(r.NewSolver(c)).Setup(t.Context(), must(r.NewMatrix(t.Context(), a)))
		}
		nine := make([]float64, 9)
		for says, err := range map[string]error{
			"the block size, 4, does not divide the 18 rows": made(solver.WithBlockSize(4)),
			"the block size, 5, does not divide the 18 rows": setUpFor(a.scalars(), solver.Config{BlockSize: 5}),
			"the block size is 0":                            made(solver.WithBlockSize(0)),
			"the block size is 65":                           made(solver.WithBlockSize(65)),
			"1 to 3 axes, not 0":                             made(solver.WithCoordinates()),
			"axis 1 has the coordinates of 8 nodes":          made(solver.WithCoordinates(nine, nine[1:])),
			"axis 0 has the coordinates of 9 nodes":          made(solver.WithCoordinates(nine, nine), solver.WithBlockSize(3)),
			"4 nodes, which cannot share the 18 rows":        made(solver.WithCoordinates(nine[:4], nine[:4])),
			"axis 1 has NaN at node 8":                       made(solver.WithCoordinates(nine, []float64{8: math.NaN()})),
		} {
			assert.ErrorIs(t, err, device.ErrInvalid)
			assert.ErrorContains(t, err, says)
		}
		a.nodes[4][4] = []complex128{1, 2, 2, 4}
		for _, m := range []solver.Method{solver.Jacobi, solver.GaussSeidel, solver.AMG, solver.DILU, solver.ILU0} {
			for _, matrix := range []sparse.Matrix{bsr[float64](a, 0, 9, true), bsr[complex64](a, 0, 9, false)} {
				err := setUpFor(matrix, *small(m))
				assert.ErrorIs(t, err, device.ErrInvalid, m)
				assert.ErrorContains(t, err, "diagonal block 4, in rows 8 to 9 (counting from 0), is singular", m)
			}
		}
		float64Mode.setUp(t, r, a, solver.Config{}).converge(t, 1)
	})
}

func blocksThatAreBadOnOneRank(t testing.TB, r rank) {
	resources, a := r.open(t), lattice(4, 2, general, false)
	_, err := resources.NewMatrix(t.Context(), r.cut(chain(31), 8, 8, 7, 8).rowsOf(chain(31)), solver.WithBlockSize(2))
	r.requireBlamed(t, err, 2, device.ErrInvalid, "the block size, 2, does not divide the 7 rows")
	s := pick(r, 3, float32Mode, float64Mode).cut(r, a)
	_, err = resources.NewMatrix(t.Context(), s.mode.matrix(a, s.lo, s.hi))
	r.requireBlamed(t, err, 3, device.ErrInvalid, "type")
	s = pick(r, 3, complex128Mode, float64Mode).cut(r, a)
	_, err = resources.NewMatrix(t.Context(), s.mode.matrix(a, s.lo, s.hi))
	r.requireBlamed(t, err, 3, device.ErrInvalid, "type")
	clear(a.nodes[13][13])
	m := must(resources.NewMatrix(t.Context(), float64Mode.matrix(a, s.lo, s.hi)))
	require.ErrorContains(t, must(resources.NewSolver(*jacobi)).Setup(t.Context(), m), "diagonal block 13, in rows 26 to 27")
}

func TestRigidBodyModesKeepTheIterationsFewOnASlenderBeam(t *testing.T) {
	t.Parallel()
	r := open(t, testenv.Host(t), solver.Options{})
	for _, sides := range [][]int{{8, 150}, {4, 4, 60}} {
		a, axes := truss(sides...)
		iterations := func(m mode, o ...solver.MatrixOption) int {
			_, results, err := m.setUp(t, r, a, underCG(solver.AMGConfig{CoarseRows: 30}), o...).solve(t, m.noise(1, a.rows()), solver.WithTolerance(1e-6))
			require.NoError(t, err)
			return results[0].Iterations
		}
		without, with := iterations(float64Mode), iterations(float64Mode, solver.WithCoordinates(axes...))
		assert.Less(t, with, without/2)
		assert.InDelta(t, with, iterations(complex128Mode, solver.WithCoordinates(axes...)), 4)
		for _, axis := range axes { // a survey's coordinates are far from their origin
			floats.Scale(1e-5, axis)
			floats.AddConst(4e6, axis)
		}
		assert.InDelta(t, with, iterations(float64Mode, solver.WithCoordinates(axes...)), 2)
	}
}

func rigidBodyModesOnRanks(t testing.TB, r rank) {
	a, axes := truss(3, 3, r.afford(2, 30))
	s := float64Mode.cut(r, a)
	own := each(axes, func(axis []float64) []float64 { return axis[s.lo:s.hi] })
	_, results := s.setUp(t, r.open(t), underCG(solver.AMGConfig{CoarseRows: 30}), solver.WithCoordinates(own...)).converge(t, 1)
	require.Less(t, results[0].Iterations, 50)
}

func TestTheStrengthThresholdCountsWithANearNullSpace(t *testing.T) {
	r, a := open(t, testenv.Host(t), solver.Options{}), must(modelProblems[3].make(40))
	ramp := floats.Span(make([]float64, rows(a)), 1, 2)
	solve := func(threshold float64) (coarse, iterations int) {
		in := setUpIn(t, r, a, underCG(solver.AMGConfig{StrengthThreshold: &threshold, CoarseRows: 50}), solver.WithNearNullSpace(ramp))
		_, result := in.converge(t, ones(a))
		return in.Hierarchy().Levels[1].Rows, result.Iterations
	}
	fewRows, slow := solve(0)
	moreRows, quick := solve(0.25)
	assert.Greater(t, moreRows, fewRows)
	assert.Less(t, quick, slow)
}

func TestComponentNormsHoldASmallComponentToTheTolerance(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	component := func(v []complex128, c int) (part []complex128) {
		for node := range slices.Chunk(v, 3) {
			part = append(part, node[c])
		}
		return part
	}
	for _, m := range modes {
		a := lattice(8, 3, general, m.isComplex)
		b := m.noise(2, a.rows())
		for i := 1; i < a.rows(); i += 3 {
			b[1][i] /= 64
		}
		for _, method := range []solver.Method{solver.BiCGStab, solver.GMRES} {
			x, results, err := m.setUp(t, r, a, solver.Config{Method: method, ComponentNorms: true}).solve(t, b, solver.WithHistory())
			require.NoError(t, err, m.name)
			require.Len(t, results[1].Components, 3)
			for c, norms := range results[1].Components {
				size, left := cmplxs.Norm(component(b[1], c), 2), cmplxs.Distance(component(b[1], c), component(a.times(x[1]), c), 2)
				require.Len(t, norms, results[1].Iterations+2)
				assert.InEpsilon(t, size, norms[0], 1e-12)
				assert.InDelta(t, left, norms[len(norms)-1], 1e-12)
				assert.LessOrEqual(t, left, 1.001*m.tolerance*size)
			}
		}
	}
}

func TestQRScalingAndFactorisationsStayOnAGPU(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{NoDetector: true})
	r := open(t, g.Device(0), solver.Options{})
	a, axes := truss(16, 16)
	blocks, scalars := must(r.NewMatrix(t.Context(), a.scalars(), solver.WithCoordinates(axes...))), must(r.NewMatrix(t.Context(), poisson2D(23)))
	for name, c := range map[string]solver.Config{
		"QR":   {Method: solver.AMG, AMG: solver.AMGConfig{MaxLevels: 2, CoarseSolver: &solver.Config{Method: solver.None}, Smoother: jacobi}},
		"ILU":  {Method: solver.ILU0, Scaling: solver.DiagonalRows},
		"DILU": {Method: solver.DILU, Scaling: solver.Binormal},
	} {
		for _, m := range []*solver.Matrix{blocks, scalars} {
			used := during(g, func() { require.NoError(t, must(r.NewSolver(c)).Setup(t.Context(), m)) })
			assert.Less(t, used.BytesToHost+used.BytesToDevice, 4*m.Rows(), "%s copies as much as half a vector", name)
		}
	}
}
