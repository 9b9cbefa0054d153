//go:build mpi

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/ranks"
)

func TestMPITheJobGivesTheAnswersOfOneRank(t *testing.T) {
	out, err := ranks.Job(t, 4, func() { require.NoError(t, launch(t.Context(), "host", 30)) })
	require.NoError(t, err, out)
	require.Contains(t, out, alone(t, 30))
}
