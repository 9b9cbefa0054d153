//go:build mpi && cgo

package mpi_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/comm/mpi/internal/program"
	"github.com/weir/weir/internal/test/ranks"
)

// job runs main in n processes, which must all succeed.
func job(t *testing.T, n int, main func()) {
	t.Helper()
	out, err := ranks.Job(t, n, main)
	require.NoError(t, err, out)
}

// hosted is job in a program that initialises and finalises MPI itself.
func hosted(t *testing.T, n, level int, main func()) {
	t.Helper()
	job(t, n, func() {
		runtime.LockOSThread()
		program.Init(level)
		main()
		require.Zero(t, program.Seen().Finalizes)
		if !program.Finalized() {
			program.Finalize()
		}
	})
}

func open(t testing.TB, threads mpi.Threads) (*mpi.Runtime, comm.Comm) {
	t.Helper()
	r, err := mpi.Open(mpi.Options{Threads: threads})
	require.NoError(t, err)
	world, err := r.World(t.Context())
	require.NoError(t, err)
	return r, world
}

func requireUsable(t testing.TB, c comm.Comm) {
	t.Helper()
	v := []float64{1}
	require.NoError(t, c.Sum(t.Context(), v))
	require.Equal(t, float64(c.Size()), v[0])
}
