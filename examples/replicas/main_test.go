package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
)

var reports = []string{
	`^replica 0: 1 × poisson2d on 2 of the ranks, in \d+ iterations\nthe replicas have met\n$`, `^$`,
	`^replica 1: 3 × aniso2d on 2 of the ranks, in \d+ iterations\n$`, `^$`,
}

func TestReplicasSolveAndMeet(t *testing.T) {
	ranks.Run(t, 4, func(t testing.TB, c comm.Comm) {
		var onHost, onGPU strings.Builder
		require.NoError(t, run(t.Context(), &onHost, c, testenv.Host(t), 30))
		require.Regexp(t, reports[c.Rank()], onHost.String())
		require.NoError(t, run(t.Context(), &onGPU, c, testenv.GPU(t), 3))
		require.Regexp(t, reports[c.Rank()], onGPU.String())
	})
}

func TestOneReplicaHearsThatTheOtherFailed(t *testing.T) {
	ranks.Run(t, 4, func(t testing.TB, c comm.Comm) {
		side := []int{5, 0}[c.Rank()/2]
		require.Regexp(t, "^rank [23]: invalid argument: a grid needs", run(t.Context(), new(strings.Builder), c, testenv.Host(t), side))
	})
}
