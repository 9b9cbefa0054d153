package solver_test

// These tests hold a GPU's set-up and solve to counted limits. Under $WEIR_LONG
// they run at 30,000 rows and more, and on the public matrices.

import (
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

func underCG(c solver.AMGConfig) solver.Config {
	return solver.Config{Method: solver.CG, Preconditioner: &solver.Config{AMG: c}}
}

// setUpOnDevice is the methods whose whole set-up stays on a GPU.
var setUpOnDevice = map[string]solver.Config{
	"default":        {},
	"pmis":           underCG(solver.AMGConfig{Coarsening: solver.PMIS, Interpolation: solver.Distance2, MaxWeights: 4}),
	"size_8":         underCG(solver.AMGConfig{Coarsening: solver.Size8}),
	"multi_pairwise": underCG(solver.AMGConfig{Coarsening: solver.MultiPairwise}),
	"gauss_seidel":   underCG(solver.AMGConfig{Smoother: &solver.Config{Method: solver.GaussSeidel, Symmetric: true}}),
}

// during is what fn adds to the simulator's counts.
func during(g *sim.GPU, fn func()) sim.Stats {
	before := g.Stats()
	fn()
	return since(before, g.Stats())
}

func since(a, b sim.Stats) sim.Stats {
	return sim.Stats{
		Calls: b.Calls - a.Calls, Waits: b.Waits - a.Waits, Launches: b.Launches - a.Launches, Allocations: b.Allocations - a.Allocations,
		BytesToHost: b.BytesToHost - a.BytesToHost, BytesToDevice: b.BytesToDevice - a.BytesToDevice,
	}
}

func TestOnlyScalarsAndTheCoarsestLevelLeaveAGPUInSetUpAndRefreshLong(t *testing.T) {
	a := poisson3D(testenv.Rounds(11, 32))
	for name, c := range setUpOnDevice {
		t.Run(name, func(t *testing.T) {
			g := sim.Test(t, sim.Options{NoDetector: true})
			r := open(t, g.Device(0), solver.Options{})
			m, s := must(r.NewMatrix(t.Context(), a)), must(r.NewSolver(c))
			check := func(what string, fn func() error) {
				used := during(g, func() { require.NoError(t, fn()) })
				levels := s.Hierarchy().Levels
				require.Greater(t, len(levels), 1)
				last := levels[len(levels)-1]
				back, out := used.BytesToHost-12*last.Nonzeros-4*(last.Rows+1), used.BytesToDevice-8*last.Rows*last.Rows
				t.Logf("%s of %d levels: %d bytes to the host and %d to the device beside the coarsest level; %d launches, %d waits",
					what, len(levels), back, out, used.Launches, used.Waits)
				assert.Less(t, back, min(2*rows(a), 64<<10), what) // far too few for one vector
				assert.Less(t, out, rows(a), what)
			}
			check("set-up", func() error { return s.Setup(t.Context(), m) })
			require.NoError(t, m.Update(t.Context(), shifted(a, 0.01)))
			check("refresh", func() error { return s.Refresh(t.Context()) })
		})
	}
}

// nearTheHost checks a GPU's iterations against the host's, and that a second set-up gives the same bits.
func nearTheHost(t *testing.T, a *sparse.CSR, b []float64, c solver.Config) {
	_, onHost := setUp(t, testenv.Host(t), a, c).converge(t, b)
	first := setUp(t, testenv.Fast(t), a, c)
	_, onGPU := first.converge(t, b)
	t.Logf("%d rows: %d iterations on the host and %d on the GPU, with operator complexity %.2f",
		rows(a), onHost.Iterations, onGPU.Iterations, first.Hierarchy().OperatorComplexity())
	assert.LessOrEqual(t, 5*onGPU.Iterations, 6*onHost.Iterations, "over a fifth more iterations than on the host")

	d := testenv.Fast(t)
	if strings.HasPrefix(d.Info().Name, "sim") {
		d = sim.Test(t, sim.Options{NoDetector: true, Seed: 5}).Device(0)
	}
	second := setUp(t, d, a, c)
	require.Equal(t, first.Hierarchy(), second.Hierarchy())
	require.Equal(t, first.after(t, 1, b), second.after(t, 1, b))
}

// sameOnBoth stands in for the default where that differs between the devices in more than its hierarchy:
// the host hands bcsstk13 to sparse LU sooner, and colours sherman5 for its smoother in another way.
var sameOnBoth = map[string]solver.Config{
	"bcsstk13": underCG(solver.AMGConfig{}),
	"sherman5": {Method: solver.FGMRES, Preconditioner: &solver.Config{
		Scaling: solver.DiagonalRows,
		AMG:     solver.AMGConfig{Coarsening: solver.HMIS, MaxWeights: 4, Smoother: &solver.Config{Method: solver.ILU0, Order: solver.Natural}},
	}},
}

func TestAGPUsHierarchyIsNearlyAsGoodAsTheHostsAndRepeatsLong(t *testing.T) {
	for _, p := range modelProblems {
		dimensions := math.Round(math.Log(1e6) / math.Log(float64(p.side)))
		a := must(p.make(int(math.Ceil(math.Pow(float64(testenv.Rounds(700, 30_000)), 1/dimensions)))))
		for _, name := range []string{"default", "pmis", "size_8"}[:testenv.Rounds(1, 3)] {
			t.Run(p.name+"/"+name, func(t *testing.T) { nearTheHost(t, a, ones(a), setUpOnDevice[name]) })
		}
	}
	if testenv.Rounds(0, 1) == 0 {
		return
	}
	for _, name := range []string{"ani4", "1138_bus", "airfoil", "bar", "ldg_diffusion", "recirc_flow", "watt_2", "sherman5", "bcsstk13"} {
		t.Run("public/"+name, func(t *testing.T) {
			a, c := shared(t, name), sameOnBoth[name]
			if rows(a) <= 500 { // the default would factor it
				c = solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: solver.AMGConfig{CoarseRows: 30}}}
			}
			nearTheHost(t, a, times(a, ones(a)), c)
		})
	}
}

func TestInstancesOnOneGPUShareItsKernels(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{})
	var instances sync.WaitGroup
	for range 3 {
		instances.Go(func() {
			_, err := solveOnce(t.Context(), g.Device(0), solver.Options{}, chain(12), deep)
			assert.NoError(t, err)
		})
	}
	instances.Wait()
	require.Equal(t, 1, g.Stats().Modules)
	require.NoError(t, g.Close())
	require.Zero(t, g.Stats().Modules)
}
