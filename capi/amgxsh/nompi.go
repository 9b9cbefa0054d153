//go:build linux && cgo && !mpi

package main

import (
	"io"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
)

// connect can only serve a process that is alone. Ranks that each solved their own rows would get wrong answers.
func connect(address) (comm.Comm, io.Closer, error) {
	if mpi.Launched() {
		return nil, nil, rcNotImplemented.errorf("this libamgxsh was built without MPI")
	}
	self := comm.Self()
	return self, self, nil
}

func worldRank() int { return 0 }

func abortMPI(int32) {}
