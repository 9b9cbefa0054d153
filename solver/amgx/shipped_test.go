package amgx_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/sparse/mtx"
)

func load(t *testing.T, path string) amgx.File {
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	return parse(t, string(source))
}

// solveOnes solves Ax = 1 from x = 0, and recomputes by how much the residual
// fell in the config's norm.
func solveOnes(t *testing.T, d *device.Device, f amgx.File, a *sparse.CSR, o ...solver.MatrixOption) (result solver.Result, reduction float64, err error) {
	resources, err := solver.NewResources(t.Context(), d, solver.Options{MemorySpec: f.MemorySpec})
	require.NoError(t, err)
	defer func() { require.NoError(t, resources.Close()) }()
	matrix, err := resources.NewMatrix(t.Context(), a, o...)
	require.NoError(t, err)
	s, err := resources.NewSolver(f.Config)
	require.NoError(t, err)
	require.NoError(t, s.Setup(t.Context(), matrix))

	n, _ := a.Dims()
	b, x, ax := slices.Repeat([]float64{1}, n), make([]float64, n), make([]float64, n)
	result, err = s.Solve(t.Context(), b, x)
	require.NoError(t, a.MulVec(ax, x))
	norm := map[solver.Norm]float64{solver.L1: 1, solver.L2: 2}[f.Config.Norm]
	return result, floats.Distance(b, ax, norm) / floats.Norm(b, norm), err
}

func usesAMG(c *solver.Config) bool {
	return c != nil && (c.Method == solver.AMG || usesAMG(c.Preconditioner))
}

func shipped(t *testing.T) []string {
	paths, err := filepath.Glob(filepath.Join(data.Shared(t, "amgx-configs"), "*.json"))
	require.NoError(t, err)
	require.Len(t, paths, 62)
	return paths
}

func TestEveryShippedConfigRunsUnchanged(t *testing.T) {
	a, err := gallery.Poisson3D(16)
	require.NoError(t, err)
	for _, path := range shipped(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			f := load(t, path)
			result, reduction, err := solveOnes(t, testenv.Host(t), f, a)
			t.Log(result.Status, "after", result.Iterations)
			assert.LessOrEqual(t, result.Iterations, f.Config.MaxIterations)
			if err != nil && !usesAMG(&f.Config) {
				assert.Equal(t, solver.IterationLimit, result.Status)
				assert.Less(t, reduction, 1.0)
				return
			}
			assert.NoError(t, err)
			assert.LessOrEqual(t, reduction, f.Config.Tolerance)
		})
	}
}

// coupled returns a 2D Poisson matrix with two unknowns at each node, which the blocks tie together.
func coupled(t *testing.T, side int) *sparse.CSR {
	p, err := gallery.Poisson2D(side)
	require.NoError(t, err)
	var values []float64
	for _, v := range p.Values() {
		values = append(values, 2*v, 1.9*v, 1.9*v, 3*v)
	}
	a, err := sparse.NewBSR(2, side*side, p.Offsets(), p.Columns(), values, nil)
	require.NoError(t, err)
	re, _ := a.Parts()
	return re.(*sparse.CSR)
}

func TestEveryShippedConfigSolvesABlockSystemInEachComponent(t *testing.T) {
	a := coupled(t, 16)
	for _, path := range shipped(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			f := load(t, path)
			result, reduction, err := solveOnes(t, testenv.Host(t), f, a, solver.WithBlockSize(2))
			if err != nil && !usesAMG(&f.Config) {
				assert.Equal(t, solver.IterationLimit, result.Status)
				return
			}
			require.NoError(t, err)
			assert.LessOrEqual(t, reduction, f.Config.Tolerance)
			assert.Equal(t, f.Config.ComponentNorms, len(result.Components) == 2)
			for _, norms := range result.Components {
				assert.LessOrEqual(t, norms[len(norms)-1], f.Config.Tolerance*norms[0])
			}
		})
	}
}

func TestTheMethodsThatNoShippedConfigUsesConverge(t *testing.T) {
	const pcg = `config_version=2, solver(s)=PCGF, s:monitor_residual=1, s:convergence=RELATIVE_INI, s:tolerance=1e-8, s:max_iters=40,
		s:preconditioner(p)=AMG, p:max_iters=1, p:dense_lu_num_rows=20, `
	a := coupled(t, 12)
	for _, settings := range []string{
		"p:smoother=GS", "p:smoother=CF_JACOBI", "p:smoother=CF_JACOBI, cf_smoothing_mode=1, p:algorithm=AGGREGATION, p:selector=SIZE_4",
		"p:smoother=POLYNOMIAL", "p:smoother=KPZ_POLYNOMIAL", "p:selector=AGGRESSIVE_PMIS", "p:selector=AGGRESSIVE_HMIS, p:smoother=CF_JACOBI",
		"s:scaling=BINORMALIZATION", "p:smoother=MULTICOLOR_ILU, ilu_sparsity_level=1",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			result, reduction, err := solveOnes(t, testenv.Host(t), parse(t, pcg+settings), a, solver.WithBlockSize(2))
			require.NoError(t, err)
			assert.LessOrEqual(t, reduction, 1e-8)
			t.Log(result.Iterations)
		})
	}
}

func TestEachLevelOfFillSavesIterations(t *testing.T) {
	const ilu = `config_version=2, solver(s)=PCG, s:monitor_residual=1, s:convergence=RELATIVE_INI, s:tolerance=1e-8,
		s:preconditioner(p)=MULTICOLOR_ILU, p:max_iters=1, p:ilu_sparsity_level=`
	a, err := gallery.Poisson2D(32)
	require.NoError(t, err)
	var iterations []int
	for _, level := range []string{"0", "1", "2", "3"} {
		result, _, err := solveOnes(t, testenv.Host(t), parse(t, ilu+level), a)
		require.NoError(t, err)
		iterations = append(iterations, result.Iterations)
	}
	assert.IsDecreasing(t, iterations)
}

// Without $WEIR_LONG it takes two of them.
func TestEveryShippedConfigConvergesOnAGPULong(t *testing.T) {
	a, err := gallery.Poisson2D(12) // just too large for the dense solver
	require.NoError(t, err)
	for group := range slices.Chunk(shipped(t), testenv.Rounds(31, 1)) {
		t.Run(filepath.Base(group[0]), func(t *testing.T) {
			t.Parallel()
			f := load(t, group[0])
			result, reduction, err := solveOnes(t, testenv.GPU(t), f, a)
			if err != nil && !usesAMG(&f.Config) {
				assert.Equal(t, solver.IterationLimit, result.Status)
				return
			}
			assert.NoError(t, err)
			assert.LessOrEqual(t, reduction, f.Config.Tolerance)
		})
	}
}

func TestAmgXsSampleTakesThePublishedIteration(t *testing.T) {
	source, err := os.ReadFile(data.Shared(t, "matrices/amgx_matrix.mtx"))
	require.NoError(t, err)
	system, err := mtx.Read(bytes.NewReader(source))
	require.NoError(t, err)
	f := load(t, data.Shared(t, "amgx-configs/FGMRES_AGGREGATION.json"))
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		result, reduction, err := solveOnes(t, d, f, system.Matrix)
		require.NoError(t, err)
		assert.Equal(t, 1, result.Iterations)
		assert.InDelta(t, 3.464102, result.InitialResidual, 5e-7)
		assert.Less(t, reduction, 1e-12)
	})
}
