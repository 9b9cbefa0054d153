//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGPUsCountsAreHeldToTheirTargets(t *testing.T) {
	r := newRig(t, solves)
	r.onPath(t, "counter", `printf 'BenchmarkGPUCounts/x-2 \t 1\t 10.00 host-iterations\t 13.00 iterations\t 9000 setup-B/row\t 2.500 stores/sector\n'`)
	r.onPath(t, "go", `cp "$(command -v counter)" "$5"`)
	out, err := r.bench("-table", "counts", "-rows", "aniso")
	require.NoError(t, err)
	assert.Contains(t, out, "| aniso2d:200 | 9000 | ≤ 10150 met | 0 | 0 | 2.50 | ≤ 2 MISSED | 0 | 0 | 13 (10) | ≤ 1.2 MISSED |")
}
