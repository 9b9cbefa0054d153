//go:build linux && cgo

package main

/*
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// Standard output is C's own, so that the text keeps its place among the program's.
static void show(uintptr_t callback, const char *text, int length) {
	if (callback) {
		((void (*)(const char *, int))callback)(text, length);
	} else {
		fputs(text, stdout);
		fflush(stdout);
	}
}

// Unlike C.malloc, it can return NULL.
static uintptr_t allocate(size_t size) { return (uintptr_t)malloc(size ? size : 1); }

static void release(uintptr_t p) { free((void *)p); }
*/
import "C"

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/mr"
)

// printCallback is the program's AMGX_print_callback, or 0.
var printCallback atomic.Uintptr

func show(text string) {
	terminated := C.CString(text)
	defer C.free(unsafe.Pointer(terminated))
	C.show(C.uintptr_t(printCallback.Load()), terminated, C.int(len(text)))
}

// cCopy returns a copy of v in memory from malloc.
func cCopy[T any](v []T) (address, error) {
	data := foreign.Reinterpret[byte](v)
	p := address(C.allocate(C.size_t(len(data))))
	if p == 0 {
		return 0, fmt.Errorf("%w: malloc refused %d bytes", mr.ErrOutOfMemory, len(data))
	}
	copy(foreign.View[byte]("the copy", p, len(data)), data)
	return p, nil
}

func cFree(p address) { C.release(C.uintptr_t(p)) }

// cString returns a string that is never freed.
func cString(text string) address { return address(unsafe.Pointer(C.CString(text))) }

// abort ends the job.
func abort(status int32) {
	C.fflush(nil)
	abortMPI(status)
	C.exit(C.int(status))
}
