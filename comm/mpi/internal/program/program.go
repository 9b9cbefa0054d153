//go:build mpi && cgo

// Package program is, for tests, the C or Fortran program that Weir is linked into.
// It makes MPI calls of its own, whose errors end the job, and watches Weir's.
package program

/*
#cgo !mpicc pkg-config: mpi
#include "program.h"

static MPI_Fint world(void) { return MPI_Comm_c2f(MPI_COMM_WORLD); }
static MPI_Fint null(void) { return MPI_Comm_c2f(MPI_COMM_NULL); }

static int errors_are_fatal(MPI_Comm c) {
	MPI_Errhandler h;
	MPI_Comm_get_errhandler(c, &h);
	int fatal = h == MPI_ERRORS_ARE_FATAL;
	MPI_Errhandler_free(&h);
	return fatal;
}

static MPI_Fint split(MPI_Comm c, int color, int key) {
	MPI_Comm part;
	MPI_Comm_split(c, color, key, &part);
	return MPI_Comm_c2f(part);
}

static MPI_Fint join(MPI_Comm c, int leader) {
	MPI_Comm inter;
	MPI_Intercomm_create(c, 0, MPI_COMM_WORLD, leader, 0, &inter);
	return MPI_Comm_c2f(inter);
}

static void release(MPI_Comm c) { PMPI_Comm_free(&c); }

static double sum(MPI_Fint c, double x) {
	MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_DOUBLE, MPI_SUM, MPI_Comm_f2c(c));
	return x;
}

static void swap(MPI_Fint c, int peer, void *out, void *in, int n) {
	MPI_Sendrecv(out, n, MPI_BYTE, peer, 0, in, n, MPI_BYTE, peer, 0, MPI_Comm_f2c(c), MPI_STATUS_IGNORE);
}
*/
import "C"

import "unsafe"

// The thread levels.
const (
	Single     = C.MPI_THREAD_SINGLE
	Funneled   = C.MPI_THREAD_FUNNELED
	Serialized = C.MPI_THREAD_SERIALIZED
)

// Init initialises MPI. The caller has locked its thread.
func Init(level int) {
	var provided C.int
	C.MPI_Init_thread(nil, nil, C.int(level), &provided)
}

// Finalize finalises MPI, unwatched.
func Finalize() { C.PMPI_Finalize() }

// Finalized reports whether anyone has finalised MPI.
func Finalized() bool {
	var flag C.int
	C.MPI_Finalized(&flag)
	return flag != 0
}

// Counts describes the calls of Weir's that communicate, or make or free something.
type Counts struct {
	Calls    int
	OffMain  int // made on a thread that did not initialise MPI
	Overlaps int // made during another

	Duplicates, Frees, Finalizes int
}

// Seen returns the counts so far.
func Seen() Counts {
	c := C.program_read()
	return Counts{int(c.calls), int(c.off_main), int(c.overlaps), int(c.duplicates), int(c.frees), int(c.finalizes)}
}

// SpoilSend gives the next MPI_Isend a negative count, for MPI to refuse.
func SpoilSend() { C.program_spoil_send() }

// Comm is the Fortran handle of a communicator.
type Comm int32

// World is MPI_COMM_WORLD.
func World() Comm { return Comm(C.world()) }

// Null is MPI_COMM_NULL.
func Null() Comm { return Comm(C.null()) }

func (c Comm) c() C.MPI_Comm { return C.MPI_Comm_f2c(C.MPI_Fint(c)) }

// Rank is the caller's rank.
func (c Comm) Rank() int {
	var rank C.int
	C.MPI_Comm_rank(c.c(), &rank)
	return int(rank)
}

// Split is MPI_Comm_split.
func (c Comm) Split(color, key int) Comm { return Comm(C.split(c.c(), C.int(color), C.int(key))) }

// Join returns an intercommunicator to the group that is led by that rank of the world.
func (c Comm) Join(leader int) Comm { return Comm(C.join(c.c(), C.int(leader))) }

// Free frees c, unwatched.
func (c Comm) Free() { C.release(c.c()) }

// ErrorsAreFatal reports whether c has the default error handler.
func (c Comm) ErrorsAreFatal() bool { return C.errors_are_fatal(c.c()) != 0 }

// Sum is MPI_Allreduce.
func (c Comm) Sum(x float64) float64 { return float64(C.sum(C.MPI_Fint(c), C.double(x))) }

// Swap is MPI_Sendrecv, of buffers that have the same length.
func (c Comm) Swap(peer int, out, in []byte) {
	C.swap(C.MPI_Fint(c), C.int(peer), unsafe.Pointer(&out[0]), unsafe.Pointer(&in[0]), C.int(len(out)))
}
