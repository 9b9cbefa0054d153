//go:build mpi

package solver_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
)

// The ranks report in files, since the one that is cut off cannot reach mpirun.
func TestMPIRanksSolveOverTCPAndOutliveALinkThatGoesDown(t *testing.T) {
	const size, cutOff, patience = 4, 2, 2 * time.Second
	if !mpi.Launched() {
		t.Setenv("WEIR_TEST_OUTCOMES", t.TempDir())
	}
	dir := os.Getenv("WEIR_TEST_OUTCOMES")
	reported := func() bool { return len(must(os.ReadDir(dir))) == size }
	out, _ := ranks.NetworkJob(t, size, func() {
		r := rank{must(must(mpi.Open(mpi.Options{})).World(t.Context())), testenv.Host(t)}
		a := poisson3D(24)
		s := r.cut(a).setUp(t, r.open(t), solver.Config{})
		s.converge(t, ones(a))

		deadline := time.Now().Add(patience)
		ctx, cancel := context.WithDeadline(t.Context(), deadline)
		defer cancel()
		_, err := s.Solve(ctx, s.own(ones(a)), s.zeros(), solver.WithProgress(func(p solver.Progress) {
			if p.Iteration == 2 && r.Rank() == cutOff {
				ranks.SetLink(t, "down")
			}
		}))
		require.ErrorIs(t, err, comm.ErrBroken)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Less(t, time.Since(deadline), 3*time.Second, "the grace is half a second for each rank that is asked")
		require.NoError(t, s.resources.Close())
		require.NoError(t, os.WriteFile(filepath.Join(dir, must(os.Readlink("/proc/self/ns/net"))), nil, 0o600))
		require.Eventually(t, reported, 10*time.Second, 10*time.Millisecond)
		ranks.SetLink(t, "up")
	})
	require.True(t, reported(), "not every rank, in a namespace of its own, came to the end:\n%s", out)
}
