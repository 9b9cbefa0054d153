//go:build mpi

package solver_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
)

func TestMPIRanksSolveOverTCPAndOutliveALinkThatGoesDown(t *testing.T) {
	const size, cutOff, patience = 4, 2, 2 * time.Second
	ranks.NetworkJob(t, size, func() {
		r := rank{must(must(mpi.Open(mpi.Options{})).World(t.Context())), testenv.Host(t)}
		a := poisson3D(24)
		s := r.cut(a).setUp(t, r.open(t), solver.Config{})
		s.converge(t, ones(a))

		deadline := time.Now().Add(patience)
		ctx, cancel := context.WithDeadline(t.Context(), deadline)
		defer cancel()
		_, err := s.Solve(ctx, s.own(ones(a)), s.zeros(), solver.WithProgress(func(p solver.Progress) {
			if p.Iteration == 2 && r.Rank() == cutOff {
				ranks.CutLink(t)
			}
		}))
		require.ErrorIs(t, err, comm.ErrBroken)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Less(t, time.Since(deadline), 3*time.Second, "the grace is half a second for each rank that is asked")
		require.NoError(t, s.resources.Close())
	})
}
