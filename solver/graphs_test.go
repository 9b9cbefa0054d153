package solver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// oneIteration is what a solve of k+1 iterations takes beyond one of k.
func oneIteration(t *testing.T, g *sim.GPU, in instance, k int) sim.Stats {
	b := noise(rows(in.a), 1)
	solve := func(k int) sim.Stats { return during(g, func() { in.after(t, k, b) }) }
	solve(k + 1)
	solve(k + 1)
	return since(solve(k), solve(k+1))
}

func TestAnIterationOnAGPUIsOneGraphAndOneWaitLong(t *testing.T) {
	symmetric := poisson3D(testenv.Rounds(9, 32))
	leaning := mapped(symmetric, func(i, j int, v float64) float64 { return v + 0.02*float64(min(max(j-i, -1), 1)) })
	deep := solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{CoarseRows: 20}}
	for method, c := range map[solver.Method]struct {
		a *sparse.CSR
		solver.Config
	}{
		solver.CG: {a: symmetric}, solver.FGMRES: {a: leaning}, solver.AMG: {symmetric, deep},
		solver.BiCGStab: {leaning, solver.Config{Method: solver.BiCGStab, Preconditioner: &deep}},
	} {
		t.Run(string(method), func(t *testing.T) {
			g := sim.Test(t, sim.Options{})
			in := setUp(t, g.Device(0), c.a, c.Config)
			require.Equal(t, method, in.Config().Method)
			used := oneIteration(t, g, in, 3)
			t.Logf("%d levels: %d kernels in %d driver calls", len(in.Hierarchy().Levels), used.Launches, used.Calls)
			assert.LessOrEqual(t, used.Calls, 10)
			assert.Greater(t, used.Launches, used.Calls)
			assert.Equal(t, 1, used.Waits)
			assert.Zero(t, used.Allocations)
			assert.Zero(t, used.BytesToDevice)

			assert.Positive(t, g.Stats().Graphs)
			require.NoError(t, in.Close())
			assert.Zero(t, g.Stats().Graphs)
		})
	}
}

func TestGraphsChangeNoBitsAndNoStreamIsEverCaptured(t *testing.T) {
	a, b := poisson2D(14), noise(14*14, 1)
	cycle := &solver.Config{AMG: solver.AMGConfig{CoarseRows: 20}}
	for name, c := range map[string]solver.Config{
		"cg":       {Method: solver.FlexibleCG, Preconditioner: cycle},
		"gmres":    {Method: solver.GMRES, Restart: 3, Preconditioner: cycle},
		"idr":      {Method: solver.IDR, Preconditioner: &solver.Config{Method: solver.DILU}},
		"k cycle":  {Method: solver.AMG, AMG: solver.AMGConfig{CoarseRows: 20, Cycle: solver.CGCycle}},
		"watchful": {Method: solver.FGMRES, Preconditioner: &solver.Config{Method: solver.CG, Monitor: new(true), MaxIterations: 3, Tolerance: 0.1, Preconditioner: cycle}},
	} {
		t.Run(name, func(t *testing.T) {
			g := sim.Test(t, sim.Options{})
			answers := func(o solver.Options) (all [][]float64) {
				in := setUpIn(t, open(t, g.Device(0), o), a, c)
				all = append(all, in.after(t, 4, b), in.after(t, 4, b))
				require.NoError(t, in.matrix.Update(t.Context(), shifted(a, 0.5)))
				all = append(all, in.after(t, 2, b))
				require.NoError(t, in.Refresh(t.Context()))
				return append(all, in.after(t, 2, b))
			}
			captured := g.FailNamed("cuStreamBeginCapture", 1)
			plain := answers(solver.Options{Stream: testenv.Stream(t, g.Device(0))})
			require.Equal(t, plain, answers(solver.Options{}))
			require.False(t, captured(), "another library's cudaDeviceSynchronize would fail during a capture")
			require.Positive(t, g.Stats().Graphs)
		})
	}
}
