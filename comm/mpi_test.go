//go:build mpi

package comm_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/test/ranks"
)

func TestMPIConforms(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 7} {
		t.Run(strconv.Itoa(n), func(t *testing.T) { ranks.MPI(t, n, conform) })
	}
}

// Without single-copy transfers a long frame moves only while both ranks poll, as on most networks.
func TestMPIConformsWhenSendersMustPoll(t *testing.T) {
	t.Setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none")
	t.Setenv("GOMAXPROCS", "1")
	ranks.MPI(t, 3, conform)
}

func TestMPIConformsAtEachThreadLevel(t *testing.T) {
	for _, threads := range []mpi.Threads{mpi.Funneled, mpi.Multiple} {
		out, err := ranks.Job(t, 2, func() {
			r, err := mpi.Open(mpi.Options{Threads: threads})
			require.NoError(t, err)
			world, err := r.World(t.Context())
			require.NoError(t, err)
			conform(t, world)
			require.NoError(t, r.Close())
		})
		require.NoError(t, err, out)
	}
}

// A rank that a loaded machine stalls for half a second looks absent too. So on the
// real clock there are two ranks, and the search among more is tested on synctest's.
func TestMPIAbsentRankIsNamedAtTheDeadline(t *testing.T) {
	ranks.MPI(t, 2, absentRankIsNamedAtTheDeadline)
}

func TestMPIInnerLoopAllocatesNothing(t *testing.T) { ranks.MPI(t, 2, innerLoopAllocatesNothing) }
