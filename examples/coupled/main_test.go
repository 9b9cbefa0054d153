package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
)

func alone(t testing.TB, side int) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, comm.Self(), testenv.Host(t), side))
	require.Regexp(t, `step 3: fluid 0\.\d*[1-9]\d*, solid 0\.\d*[1-9]`, out.String())
	return out.String()
}

func matchesOneRank(t testing.TB, world comm.Comm, d *device.Device, side int) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, world, d, side))
	require.Zero(t, d.Stats().Bytes)
	if world.Rank() == 0 {
		require.Equal(t, alone(t, side), out.String())
	}
}

func TestOverlappingGroupsGiveTheAnswersOfOneRank(t *testing.T) {
	ranks.Run(t, 4, func(t testing.TB, c comm.Comm) { matchesOneRank(t, c, testenv.Host(t), 30) })
	ranks.Run(t, 3, func(t testing.TB, c comm.Comm) { matchesOneRank(t, c, testenv.GPU(t), 3) })
}
