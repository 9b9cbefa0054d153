//go:build linux

// Package process lets Go's runtime live in a C program without disturbing it, or being disturbed:
// process.c says how. Only the shared libraries import it.
package process

/*
#cgo LDFLAGS: -lm
#include "process.h"
*/
import "C"

import "runtime"

// Enter runs fn, on a thread that came from C, with floating-point arithmetic as Go expects it and
// with the program's signal handlers made safe. It takes a system call for each signal.
func Enter(fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var saved C.fenv_t
	C.process_enter(&saved)
	defer C.fesetenv(&saved)
	fn()
}

// MoveHandlers is the part of Enter that a call of under a microsecond can afford: it looks at
// the program's signal handlers only once in each tick of the coarse clock.
func MoveHandlers() { C.move_handlers_at_times() }

// ReportSignals has SIGINT, SIGTERM and SIGABRT named on standard error before they end the process, or
// no longer. It leaves alone any that the program handles or ignores, and those that Go's runtime needs.
func ReportSignals(on bool) { C.report_signals(C.bool(on)) }
