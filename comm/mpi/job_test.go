//go:build mpi && cgo

package mpi_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/internal/test/ranks"
)

func TestMPIReplicasMeetAndExit(t *testing.T) {
	job(t, 4, func() {
		require.True(t, mpi.Launched())
		r, world := open(t, mpi.Serialized)
		replica, err := world.Split(t.Context(), world.Rank()/2, -world.Rank())
		require.NoError(t, err)
		for range 1 + 30*(world.Rank()/2) {
			requireUsable(t, replica)
		}
		for _, c := range []comm.Comm{world, replica} {
			place, err := r.NodeRank(t.Context(), c)
			require.NoError(t, err)
			require.Equal(t, c.Rank(), place)
		}
		require.NoError(t, world.Barrier(t.Context()))
		require.NoError(t, r.Close())
	})
}

func TestMPIAnotherLibrarysLauncherIsRefused(t *testing.T) {
	job(t, 1, func() {
		r, err := mpi.Open(mpi.Options{})
		require.NoError(t, err)
		t.Setenv("PMI_SIZE", "4")
		_, err = r.World(t.Context())
		require.Regexp(t, `started 4 processes, but (Open MPI|MPICH) [^,\n]+, which`, err)
		require.NoError(t, r.Close())
	})
}

func TestMPIExitLetsTheOtherRanksFinish(t *testing.T) {
	out, _ := ranks.Job(t, 2, func() {
		r, world := open(t, mpi.Serialized)
		require.NoError(t, r.Close())
		time.Sleep(time.Duration(world.Rank()) * 300 * time.Millisecond)
		fmt.Println("exits:", world.Rank())
		mpi.Exit(0)
	})
	require.Contains(t, out, "exits: 1")
}

// The absent rank sleeps for an hour, so these jobs end only if the others can end them.
func TestMPIJobEndsThoughARankNeverArrives(t *testing.T) {
	for name, meet := range map[string]func(context.Context, *mpi.Runtime, comm.Comm) error{
		"Barrier": func(ctx context.Context, _ *mpi.Runtime, world comm.Comm) error { return world.Barrier(ctx) },
		"World": func(ctx context.Context, r *mpi.Runtime, _ comm.Comm) error {
			_, err := r.World(ctx)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := ranks.Job(t, 2, func() {
				r, world := open(t, mpi.Serialized)
				if world.Rank() == 1 {
					time.Sleep(time.Hour)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				err := meet(ctx, r, world)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.ErrorIs(t, err, comm.ErrBroken)
				if name == "Barrier" {
					require.Equal(t, err, world.Sum(t.Context(), nil))
				}
				require.NoError(t, world.Close())
				require.ErrorIs(t, r.Close(), comm.ErrBroken)
				fmt.Println("closed after:", err)
			})
			require.Error(t, err)
			require.Regexp(t, "closed after: .*did not arrive at "+name, out)
		})
	}
}

func TestMPIExchangesAnyMemory(t *testing.T) {
	ranks.MPI(t, 2, func(t testing.TB, c comm.Comm) {
		size, peer := 300*os.Getpagesize(), 1-c.Rank()
		mapped, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		require.NoError(t, err)
		pattern := func(rank int) []byte { return bytes.Repeat([]byte(strconv.Itoa(rank)+"abc"), size/4) }
		swap := func(out, in []byte) {
			require.NoError(t, c.Exchange(t.Context(), []comm.Message{{Rank: peer, Data: out}},
				[]comm.Message{{Rank: peer, Data: in}}, func() error { runtime.GC(); return nil }))
		}
		swap(pattern(c.Rank()), mapped)
		require.True(t, bytes.Equal(pattern(peer), mapped))
		back := make([]byte, size)
		swap(mapped, back)
		require.NoError(t, syscall.Munmap(mapped))
		require.True(t, bytes.Equal(pattern(c.Rank()), back))

		// MPI has signal handlers of its own, which must not have replaced Go's.
		var missing *comm.Message
		require.Panics(t, func() { missing.Rank++ })
	})
}
