//go:build linux && cgo && mpi

package main

/*
#cgo !mpicc pkg-config: mpi
#include <mpi.h>
#include <string.h>

static int running(void) {
	int initialized = 0, finalized = 0;
	MPI_Initialized(&initialized);
	MPI_Finalized(&finalized);
	return initialized && !finalized;
}

// Whether the program's MPI is of the family that this library was compiled for. Their handles differ in size.
static int compatible(void) {
	char version[8192]; // the larger of their MPI_MAX_LIBRARY_VERSION_STRING
	int length;
	MPI_Get_library_version(version, &length);
#ifdef OPEN_MPI
	return strstr(version, "MPICH") == NULL;
#else
	return strstr(version, "Open MPI") == NULL;
#endif
}

static int world_rank(void) {
	int rank = 0;
	if (running() && compatible()) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	return rank;
}

static void abort_job(int status) {
	if (running() && compatible()) MPI_Abort(MPI_COMM_WORLD, status);
}

static int to_fortran(const void *comm) {
	MPI_Comm c = *(const MPI_Comm *)comm;
	return MPI_Comm_c2f(c ? c : MPI_COMM_NULL);
}

enum { comm_size = sizeof(MPI_Comm) };
*/
import "C"

import (
	"errors"
	"io"
	"unsafe"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
)

// connect duplicates the MPI_Comm at p. Closing the result's closer closes all that is made from it.
func connect(p address) (comm.Comm, io.Closer, error) {
	given := foreign.Copy[byte]("comm", p, C.comm_size)
	if C.compatible() == 0 {
		return nil, nil, rcNotImplemented.errorf("this libamgxsh was built for another MPI library than the program's")
	}
	if C.running() == 0 {
		return nil, nil, invalidf("there is a communicator, but MPI is not running: call MPI_Init first")
	}
	runtime, err := mpi.Open(mpi.Options{Threads: mpi.Single})
	if err != nil {
		return nil, nil, rcBadParameters.wrap(err)
	}
	ranks, err := runtime.FromFortran(ctx, int32(C.to_fortran(unsafe.Pointer(&given[0]))))
	if err != nil {
		return nil, nil, rcBadParameters.wrap(errors.Join(err, runtime.Close()))
	}
	return ranks, runtime, nil
}

func worldRank() int { return int(C.world_rank()) }

func abortMPI(status int32) { C.abort_job(C.int(status)) }
