//go:build mpi && cgo

package mpi

/*
#cgo !mpicc pkg-config: mpi
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// This file is all of the package's cgo. Its functions, yield and exit aside, run inside
// library.call. The only Go memory that MPI keeps after a call is a pinned frame.

type (
	request = C.MPI_Request
	message = C.MPI_Message
	// level is one of MPI's thread levels, which the standard orders.
	level C.int
)

func (t Threads) level() level {
	return [...]level{C.MPI_THREAD_SINGLE, C.MPI_THREAD_FUNNELED, C.MPI_THREAD_SERIALIZED, C.MPI_THREAD_MULTIPLE}[t-Single]
}

func (l level) String() string {
	switch l {
	case C.MPI_THREAD_FUNNELED:
		return "MPI_THREAD_FUNNELED"
	case C.MPI_THREAD_SERIALIZED:
		return "MPI_THREAD_SERIALIZED"
	case C.MPI_THREAD_MULTIPLE:
		return "MPI_THREAD_MULTIPLE"
	}
	return "MPI_THREAD_SINGLE"
}

func errorOf(r C.weir_result) error {
	switch r.code {
	case C.MPI_SUCCESS:
		return nil
	case C.WEIR_FINALIZED:
		return ErrFinalized
	case C.WEIR_WRONG_THREAD:
		return fmt.Errorf("%w: below MPI_THREAD_SERIALIZED, call Weir only on the thread that initialised MPI", ErrThreadLevel)
	case C.WEIR_NO_COMM:
		return errors.New("mpi: the handle is MPI_COMM_NULL, or no communicator's")
	case C.WEIR_INTERCOMM:
		return errors.New("mpi: the handle is an intercommunicator's: merge it first")
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length C.int
	C.MPI_Error_string(r.code, &text[0], &length)
	return &Error{Call: C.GoString(r.call), Code: int(r.code), Text: C.GoStringN(&text[0], length)}
}

func query() (running bool, provided level, err error) {
	r := C.weir_query()
	return r.flag != 0, level(r.level), errorOf(r)
}

func initialize(wanted level) (provided level, err error) {
	r := C.weir_init(C.int(wanted))
	return level(r.level), errorOf(r)
}

// allowed says why this thread may not call MPI now, if it may not.
func allowed() error { return errorOf(C.weir_check()) }

func finalize() error { return errorOf(C.weir_finalize()) }

func exit(code int) { C.exit(C.int(code)) }

func yield() { C.sched_yield() }

func readProcessorName(name *processorName) error {
	return errorOf(C.weir_processor_name((*C.char)(unsafe.Pointer(name)), C.int(len(name))))
}

// libraryName is the start of the library's account of itself, such as "Open MPI v4.1.4".
func libraryName() string {
	var version [C.MPI_MAX_LIBRARY_VERSION_STRING]C.char
	C.weir_library(&version[0])
	line, _, _ := strings.Cut(C.GoString(&version[0]), "\n")
	name, _, _ := strings.Cut(line, ",")
	return strings.Join(strings.Fields(name), " ")
}

func test(q request) (done bool, err error) {
	r := C.weir_test(q)
	return r.flag != 0, errorOf(r)
}

// duplicate is Weir's own copy of a communicator.
type duplicate struct{ c *C.weir_duplicate }

func newDuplicate() duplicate {
	return duplicate{(*C.weir_duplicate)(C.malloc(C.sizeof_weir_duplicate))}
}

func (d duplicate) find(world bool, handle int32) (rank, size int, err error) {
	r := C.weir_find(d.c, flag(world), C.MPI_Fint(handle))
	return int(r.rank), int(r.size), errorOf(r)
}

func (d duplicate) start() (request, error) {
	r := C.weir_start_duplicate(d.c)
	return r.request, errorOf(r)
}

func (d duplicate) end(made bool) error { return errorOf(C.weir_end_duplicate(d.c, flag(made))) }

// discard releases a duplicate that was never started.
func (d duplicate) discard() { C.free(unsafe.Pointer(d.c)) }

func (d duplicate) free() error {
	defer d.discard()
	return errorOf(C.weir_free(d.c))
}

func (d duplicate) send(to int, data []byte) (q request, done bool, err error) {
	r := C.weir_send(d.c, C.int(to), unsafe.Pointer(unsafe.SliceData(data)), C.int(len(data)))
	return r.request, r.flag != 0, errorOf(r)
}

// arrival is a message that has been matched, and must now be received.
type arrival struct {
	message     message
	from, bytes int
}

func (d duplicate) probe() (a arrival, found bool, err error) {
	r := C.weir_probe(d.c)
	return arrival{r.message, int(r.rank), int(r.count)}, r.flag != 0, errorOf(r)
}

func (a arrival) receive(data []byte) (q request, done bool, err error) {
	r := C.weir_receive(a.message, unsafe.Pointer(unsafe.SliceData(data)), C.int(len(data)))
	return r.request, r.flag != 0, errorOf(r)
}

func flag(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
