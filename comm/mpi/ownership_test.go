//go:build mpi && cgo

package mpi_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/comm/mpi/internal/program"
	"github.com/weir/weir/device"
)

func TestMPICallersCommunicatorStaysItsOwn(t *testing.T) {
	hosted(t, 4, program.Serialized, func() {
		r, err := mpi.Open(mpi.Options{})
		require.NoError(t, err)
		world := program.World()
		kept, freed := world.Split(world.Rank()%2, -world.Rank()), world.Split(world.Rank()/2, 0)
		var made []comm.Comm
		for _, theirs := range []program.Comm{world, kept, freed} {
			c, err := r.FromFortran(t.Context(), int32(theirs))
			require.NoError(t, err)
			require.Equal(t, theirs.Rank(), c.Rank())
			require.Equal(t, theirs.Sum(1), float64(c.Size()))
			require.True(t, theirs.ErrorsAreFatal())
			made = append(made, c)
		}
		freed.Free()
		for _, c := range made {
			requireUsable(t, c)
			require.NoError(t, c.Close())
			require.NoError(t, c.Close())
		}
		world.Sum(0) // every rank has closed, so the duplicates can go
		require.NoError(t, r.Close())
		require.NoError(t, r.Close())

		seen := program.Seen()
		require.Equal(t, []int{3, 3}, []int{seen.Duplicates, seen.Frees})
		require.Equal(t, []float64{4, 2}, []float64{world.Sum(1), kept.Sum(1)})
		kept.Free()
	})
}

func TestMPIDuplicatesDoNotPileUp(t *testing.T) {
	job(t, 2, func() {
		r, world := open(t, mpi.Serialized)
		for range 20 {
			c, err := r.World(t.Context())
			require.NoError(t, err)
			// Nobody reads this, and it must not reach the next duplicate.
			require.NoError(t, c.Exchange(t.Context(), []comm.Message{{Rank: 1 - c.Rank(), Data: []byte{1}}}, nil, nil))
			require.NoError(t, c.Close())
			requireUsable(t, world)
		}
		require.GreaterOrEqual(t, program.Seen().Frees, 18)
		require.NoError(t, r.Close())
		require.Equal(t, 21, program.Seen().Frees)
	})
}

func TestMPICloseAfterFinalizeMakesNoCall(t *testing.T) {
	hosted(t, 2, program.Serialized, func() {
		r, world := open(t, mpi.Serialized)
		dup, err := world.Duplicate(t.Context())
		require.NoError(t, err)
		program.Finalize()
		before := program.Seen()

		require.ErrorIs(t, dup.Sum(t.Context(), nil), mpi.ErrFinalized)
		_, err = r.World(t.Context())
		require.ErrorIs(t, err, mpi.ErrFinalized)
		require.NoError(t, dup.Close())
		require.NoError(t, world.Close())
		require.NoError(t, r.Close())
		require.Equal(t, before, program.Seen())
	})
}

func TestMPIIsFinalisedByTheLastClose(t *testing.T) {
	job(t, 2, func() {
		first, closed := open(t, mpi.Serialized)
		second, world := open(t, mpi.Serialized)
		require.NoError(t, first.Close())
		require.ErrorIs(t, closed.Barrier(t.Context()), device.ErrClosed)
		_, err := first.World(t.Context())
		require.ErrorIs(t, err, device.ErrClosed)
		requireUsable(t, world)

		if world.Rank() == 1 { // the other waits, so that no message is left unreceived
			time.Sleep(1200 * time.Millisecond)
		}
		require.NoError(t, second.Close())
		require.NoError(t, second.Close())
		seen := program.Seen()
		require.Equal(t, []int{2, 1}, []int{seen.Frees, seen.Finalizes})
		_, err = mpi.Open(mpi.Options{})
		require.ErrorIs(t, err, mpi.ErrFinalized)
	})
}

func TestMPIErrorsComeBack(t *testing.T) {
	hosted(t, 2, program.Serialized, func() {
		r, c := open(t, mpi.Serialized)
		world := program.World()
		inter := world.Split(c.Rank(), 0).Join(1 - c.Rank())
		for handle, text := range map[program.Comm]string{
			program.Null(): "MPI_COMM_NULL", -7: "no communicator's", 99999: "no communicator's", inter: "intercommunicator",
		} {
			_, err := r.FromFortran(t.Context(), int32(handle))
			require.ErrorContains(t, err, text)
		}
		require.True(t, world.ErrorsAreFatal())

		ctx := t.Context()
		if c.Rank() == 1 {
			program.SpoilSend()
		}
		err := c.Together(ctx, func() error { return c.Sum(ctx, nil) })
		require.Regexp(t, "rank 1: mpi: MPI_Isend: (MPI_ERR_COUNT|Invalid count)", err)
		if c.Rank() == 1 {
			require.ErrorAs(t, err, new(*mpi.Error))
		}
		requireUsable(t, c)
		require.NoError(t, r.Close())
	})
}
