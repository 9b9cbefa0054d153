package solver_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

// onNode runs fn on four ranks that have the GPUs of one simulator.
func onNode(t *testing.T, o sim.Options, fn func(t testing.TB, r rank, node *sim.GPU)) {
	o.Devices = 4
	node := sim.Test(t, o)
	ranks.Run(t, 4, func(t testing.TB, c comm.Comm) { fn(t, rank{c, node.Device(c.Rank())}, node) })
}

func TestPeerCopiesGiveTheBitsOfStagedOnes(t *testing.T) {
	t.Parallel()
	a := oneWay(4)
	onNode(t, sim.Options{Seed: 1}, func(t testing.TB, r rank, node *sim.GPU) {
		if r.Rank() == 0 { // some pairs have direct access, and some do not
			require.NoError(t, r.d.EnablePeerAccess(node.Device(1)))
		}
		answer := func(r rank) []float64 {
			s := r.cut(a, 2, 1, 0, 2).setUp(t, r.open(t), underFGMRES(solver.AMGConfig{}))
			return s.after(t, 2, s.own(ones(a)))
		}
		require.Equal(t, answer(rank{r.Comm, testenv.Fast(t)}), answer(r))
	})
}

func TestRanksOfOneNodeFailTogetherLong(t *testing.T) {
	t.Parallel()
	if testenv.Rounds(0, 1) == 0 {
		t.Skip("it takes a minute; set WEIR_LONG")
	}
	for _, cause := range []error{mr.ErrOutOfMemory, context.Canceled} {
		onNode(t, sim.Options{}, func(t testing.TB, r rank, _ *sim.GPU) {
			failEverywhere(t, r, cause, func(k int) int { return 2 * k })
		})
	}
}

func TestOneLostGPUOfANodeLeavesNoRankWaiting(t *testing.T) {
	t.Parallel()
	a := poisson2D(4)
	onNode(t, sim.Options{}, func(t testing.TB, r rank, node *sim.GPU) {
		s := r.cut(a).setUp(t, r.open(t), solver.Config{Method: solver.CG, Preconditioner: jacobi})
		_, err := s.Solve(t.Context(), s.own(noise(rows(a), 1)), s.zeros(), solver.WithProgress(func(p solver.Progress) {
			if p.Iteration == 2 && r.Rank() == 1 {
				node.Fault(1)
			}
		}))
		require.ErrorIs(t, err, device.ErrLost)
		require.NoError(t, s.resources.Close())
	})
}

// With WEIR_LONG and -v it prints the figures in docs/mpi.md.
func TestTheHostSeesLittleOfASolveOnOneNodeLong(t *testing.T) {
	t.Parallel()
	// The host sees the borders, and a last level of up to 500 rows. On a small grid both must be small.
	name, side := "poisson2d", 170
	if testenv.Rounds(0, 1) == 1 {
		name, side = "poisson3d", 48
	}
	onNode(t, sim.Options{NoDetector: true}, func(t testing.TB, r rank, node *sim.GPU) {
		counts := func() sim.Stats {
			require.NoError(t, r.Barrier(t.Context()))
			defer func() { require.NoError(t, r.Barrier(t.Context())) }()
			return node.Stats()
		}
		resources := r.open(t)
		m := must(resources.NewMatrix(t.Context(), must(gallery.Part(name, side, r.Rank(), r.Size()))))
		s := must(resources.NewSolver(solver.Config{}))
		require.NoError(t, s.Setup(t.Context(), m))
		share := float64(counts().BytesToHost) / float64(12*s.Hierarchy().Levels[0].Nonzeros)
		var waits []int
		_, err := s.Solve(t.Context(), slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows()),
			solver.WithMaxIterations(4), solver.WithProgress(func(solver.Progress) { waits = append(waits, counts().Waits) }))
		require.ErrorIs(t, err, solver.ErrNotConverged)
		if r.Rank() == 0 {
			t.Logf("set-up copied %.1f%% of the matrix's bytes to the host; waits %v; levels %v", 100*share, waits, s.Hierarchy().Levels)
			assert.LessOrEqual(t, waits[3]-waits[1], 2*2*r.Size())
			assert.Less(t, share, 0.05)
		}
	})
}
