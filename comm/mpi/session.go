//go:build mpi && cgo

package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/internal/wire"
)

// librarySession is a session of the real library.
type librarySession struct{ closed atomic.Bool }

func open(t Threads) (session, error) {
	if err := lib.acquire(t.level()); err != nil {
		return nil, err
	}
	return &librarySession{}, nil
}

func (s *librarySession) world(ctx context.Context) (comm.Comm, error) {
	return s.connect(ctx, true, 0)
}

func (s *librarySession) fromFortran(ctx context.Context, handle int32) (comm.Comm, error) {
	return s.connect(ctx, false, handle)
}

func (s *librarySession) connect(ctx context.Context, world bool, handle int32) (comm.Comm, error) {
	if ctx == nil {
		ctx = context.Background()
	}
	d := newDuplicate()
	var rank, size int
	var q request
	err := lib.call(func() (err error) {
		if s.closed.Load() {
			return errClosed
		}
		if err := lib.sweep(); err != nil {
			return err
		}
		if rank, size, err = d.find(world, handle); err == nil && size > 1 {
			q, err = d.start()
		} else if err == nil && world {
			err = checkAlone()
		}
		return err
	})
	if err != nil || size == 1 {
		d.discard()
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		return comm.Self(), nil
	}
	if err := finishDuplicate(ctx, d, q); err != nil {
		return nil, err
	}

	lib.mu.Lock()
	n := newNetwork(s, d, rank, size)
	c := wire.NewComm(&n.port, rank, size).(comm.Comm)
	lib.networks = append(lib.networks, n)
	lib.mu.Unlock()
	if s.closed.Load() { // too early to have seen n
		return nil, errors.Join(errClosed, c.Close())
	}
	// A rank that was cancelled has still taken part, and tells the others here.
	if err := c.Barrier(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// checkAlone refuses a world of one rank if the launcher started more. A library that does
// not know its launcher says nothing, and each process would solve the whole system by itself.
func checkAlone() error {
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"} {
		if size, _ := strconv.Atoi(os.Getenv(name)); size > 1 {
			return fmt.Errorf("mpi: the launcher started %d processes, but %s, which this program is linked with, sees only one: "+
				"use that library's mpirun, or build with the other's wrapper, as in CC=mpicc go build -tags mpi,mpicc", size, libraryName())
		}
	}
	return nil
}

// finishDuplicate waits for q. MPI cannot take back a collective, so one that is
// given up keeps d for ever.
func finishDuplicate(ctx context.Context, d duplicate, q request) error {
	made := false
	step := func() (done bool, err error) {
		made, err = test(q)
		return made, err
	}
	err := lib.await(forever, func() (bool, error) {
		done, err := step()
		return done || ctx.Err() != nil, err
	})
	if err == nil && !made {
		err = lib.await(wire.Grace, step)
	}
	if err == nil && !made {
		err = fmt.Errorf("mpi: some rank did not arrive at World or FromFortran (MPI_Comm_idup): %w: %w", ctx.Err(), comm.ErrBroken)
	}
	return errors.Join(err, lib.call(func() error {
		lib.stranded = lib.stranded || !made
		return d.end(err == nil)
	}))
}

func (s *librarySession) processorName() (name processorName, err error) {
	if s.closed.Load() {
		return name, errClosed
	}
	err = lib.call(func() error { return readProcessorName(&name) })
	return name, err
}

func (s *librarySession) close() error {
	if s.closed.Load() {
		return nil
	}
	// On the wrong thread nothing is closed, so that the right one still can.
	if err := unlessFinalized(lib.call(allowed)); err != nil || s.closed.Swap(true) {
		return err
	}
	lib.mu.Lock()
	networks := slices.Clone(lib.networks)
	lib.mu.Unlock()
	var err error
	for _, n := range networks {
		if n.session == s {
			err = errors.Join(err, n.port.Close(), n.Close())
		}
	}
	return errors.Join(err, lib.release())
}
