//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedRealisticProblemMissesItsTargetAndTheMean(t *testing.T) {
	r := newRig(t, solves)
	require.NoError(t, os.Mkdir(filepath.Join(string(r), "problems"), 0o755))
	r.onPath(t, "problems/make", "echo usage; echo stokes supg; exit 1")
	r.onPath(t, "problems/compare", `echo 'stokes   0.50 s (   1)   1.00 s ( 27)  2.00  Schur'
[ $# = 2 ] || echo 'supg    inf s (1000)   0.49 s (  1)  0.00  hypre ILU'`)
	out, err := r.bench("-table", "realistic")
	require.NoError(t, err)
	assert.Contains(t, out, "| stokes | 0.50 (1) | 1.00 (27) | Schur | 2.00× | ≥ 0.5 met |\n| supg | inf (1000) | 0.49 (1) | hypre ILU | 0.00× | ≥ 0.5 MISSED |")
	assert.Contains(t, out, "| 0.00× | ≥ 1.7 MISSED |")

	out, err = r.bench("-table", "realistic", "-rows", "stokes")
	require.NoError(t, err)
	assert.NotContains(t, out, "mean")
}
