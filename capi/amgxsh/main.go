//go:build linux && cgo

// Command amgxsh is libamgxsh.so, the C API of AmgX 2.5 over Weir. Build it with "make c".
//
// Each function of include/amgx_c.h is an exported Go function of the same name. It runs on the
// caller's thread from start to end, and so makes its MPI calls there. The calls on one resources
// handle take turns; those on different ones share nothing.
package main

import "C"

import "context"

// The types of the header, as the exported functions see them. A C int is an int32.
type (
	handle  = uintptr
	address = uintptr // any pointer of the caller's: see package foreign
	code    int32     // AMGX_RC
)

// ctx never ends, as no call of AmgX's can be cancelled.
var ctx = context.Background()

func main() {}
