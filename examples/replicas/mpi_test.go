//go:build mpi

package main

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
)

func TestMPITheJobStartsAndExitsCleanlyEveryTimeLong(t *testing.T) {
	for k := range testenv.Rounds(2, 100) {
		require.True(t, t.Run(strconv.Itoa(k), func(t *testing.T) {
			out, err := ranks.Job(t, 4, func() { require.NoError(t, launch(t.Context(), "host", 30)) })
			require.NoError(t, err, out)
			require.Contains(t, out, "replica 1: 3 × aniso2d")
			require.Contains(t, out, "the replicas have met")
		}))
	}
}
