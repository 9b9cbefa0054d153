//go:build mpi && cgo

package mpi_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/comm/mpi/internal/program"
)

func TestMPIThreadLevelTooLowIsRefused(t *testing.T) {
	for _, c := range []struct {
		provided int
		wanted   mpi.Threads
		text     string
	}{
		{program.Single, mpi.Funneled, "MPI_THREAD_FUNNELED is needed, but MPI runs at MPI_THREAD_SINGLE"},
		{program.Funneled, mpi.Serialized, "MPI_THREAD_SERIALIZED is needed, but MPI runs at MPI_THREAD_FUNNELED"},
		{program.Serialized, mpi.Multiple, "MPI_THREAD_MULTIPLE is needed, but MPI runs at MPI_THREAD_SERIALIZED"},
	} {
		hosted(t, 1, c.provided, func() {
			_, err := mpi.Open(mpi.Options{Threads: c.wanted})
			require.ErrorIs(t, err, mpi.ErrThreadLevel)
			require.ErrorContains(t, err, c.text)
			require.Equal(t, 1.0, program.World().Sum(1))
		})
	}
}

func TestMPICallOnTheWrongThreadChangesNothing(t *testing.T) {
	callOnTheWrongThread(t, program.Funneled, mpi.Funneled)
	callOnTheWrongThread(t, program.Single, mpi.Single)
}

func callOnTheWrongThread(t *testing.T, provided int, threads mpi.Threads) {
	hosted(t, 2, provided, func() {
		r, world := open(t, threads)
		var wg sync.WaitGroup
		wg.Go(func() {
			ctx := t.Context()
			_, opening := mpi.Open(mpi.Options{Threads: threads})
			_, connecting := r.World(ctx)
			for i, err := range []error{opening, connecting, world.Sum(ctx, nil), world.Barrier(ctx), world.Close(), r.Close()} {
				assert.ErrorIs(t, err, mpi.ErrThreadLevel, "call %d", i)
			}
		})
		wg.Wait()
		requireUsable(t, world)
		require.NoError(t, r.Close())
		require.Zero(t, program.Seen().OffMain)
	})
}

func TestMPIGoroutinesKeepToTheThreadLevel(t *testing.T) {
	for _, threads := range []mpi.Threads{mpi.Funneled, mpi.Serialized} {
		job(t, 2, func() {
			r, world := open(t, threads)
			var wg sync.WaitGroup
			for range 4 {
				c, err := world.Duplicate(t.Context())
				require.NoError(t, err)
				wg.Go(func() {
					v := []float64{1}
					for range 20 {
						assert.NoError(t, c.Sum(t.Context(), v))
					}
					assert.Equal(t, float64(1<<20), v[0])
				})
			}
			wg.Wait()

			before := program.Seen()
			time.Sleep(20 * time.Millisecond)
			require.Equal(t, before, program.Seen(), "nothing calls MPI in the background")
			require.NoError(t, r.Close())
			require.Zero(t, program.Seen().Overlaps)
			require.Equal(t, threads == mpi.Funneled, program.Seen().OffMain == 0)
		})
	}
}
