//go:build mpi

package solver_test

import (
	"slices"
	"testing"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
)

func TestMPIRanksLong(t *testing.T) {
	for _, s := range slices.Concat(solvingStories, typedStories, failingStories) {
		t.Run(s.name, func(t *testing.T) {
			ranks.MPI(t, 4, func(t testing.TB, c comm.Comm) {
				s.tell(t, rank{c, testenv.Host(t)})
				s.tell(t, rank{c, testenv.GPU(t)})
			})
		})
	}
}

func TestMPIRanksRunEveryShippedConfig(t *testing.T) {
	paths := shippedConfigs(t)
	ranks.MPI(t, 4, func(t testing.TB, c comm.Comm) { runShipped(t, rank{c, testenv.Host(t)}, paths, poisson3D(10)) })
}
