//go:build mpi

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMPIRanksShareBlocksColumnsAndEigenproblems(t *testing.T) {
	matrix, coords := truss(11) // whose rows, dealt one by one to three ranks, would split a node
	scratch(t, map[string]string{
		"a.mtx": matrix, "nodes.mtx": coords, "b.mtx": complexCoordinate + "242 2 2\n7 1 1 2\n200 2 0 1\n",
		"cf": "config_version=2, solver(s)=PCGF, s:preconditioner(p)=AMG, p:max_iters=1, p:dense_lu_num_rows=20, p:smoother=CF_JACOBI, s:convergence=RELATIVE_INI",
	})
	for _, args := range []string{"a.mtx --coords nodes.mtx --rhs b.mtx", "--problem poisson2d:10 --block-size 2 --precision mixed --config cf"} {
		solveJSON(t, 0, args+" --tol 1e-10")
		onRanks(t, 3, "solve --json --tol 1e-10 --out team.mtx "+args).object(t, 0)
		want, got := solution(t, "x.mtx"), solution(t, "team.mtx")
		require.Len(t, got, len(want))
		assert.InDeltaSlice(t, want, got, 1e-6, args)
	}
	const eigen = "eigen a.mtx --coords nodes.mtx --count 3 --json --out v.mtx"
	assert.InEpsilonSlice(t, weir(strings.Fields(eigen)...).object(t, 0)["eigenvalues"], onRanks(t, 3, eigen).object(t, 0)["eigenvalues"], 1e-9)
	assert.Len(t, solution(t, "v.mtx"), 3*242)
	assert.Contains(t, onRanks(t, 2, "solve a.mtx : eigen a.mtx").stderr, "rank 1 differs from rank 0 in the command")
}
