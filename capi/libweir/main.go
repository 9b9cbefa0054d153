//go:build linux && cgo

// Command libweir is libweir.so, which opens Weir's memory to C. Build it with "make c".
// Each function of include/weir.h is an exported Go function of the same name.
package main

// void keep_error(char *text);
// const char *kept_error(void);
import "C"

import (
	"errors"
	"fmt"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/capi/internal/process"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
)

// The types of the header, as the exported functions see them. A C int is an int32.
type (
	handle    = uintptr
	address   = uintptr // any pointer of the caller's: see package foreign
	rawStream = uintptr
	status    int32 // weir_status
)

const (
	ok status = iota
	invalid
	outOfMemory
	inUse
	noDevice
	unsupported
	deviceLost
	failed
)

// classes gives the status of each class of error. The first that matches counts.
var classes = []struct {
	err    error
	status status
}{
	{mr.ErrOutOfMemory, outOfMemory}, {device.ErrLost, deviceLost}, {device.ErrInUse, inUse},
	{device.ErrNoDevice, noDevice}, {device.ErrUnsupported, unsupported}, {device.ErrInvalid, invalid},
	{mr.ErrInvalidFree, invalid}, {device.ErrWrongDevice, invalid}, {device.ErrClosed, invalid},
}

// call runs the body of a function, and keeps any error for weir_last_error.
func call(fn func() error) status {
	process.MoveHandlers()
	err := foreign.Try(fn)
	if err == nil {
		return ok
	}
	C.keep_error(C.CString(err.Error()))
	for _, class := range classes {
		if errors.Is(err, class.err) {
			return class.status
		}
	}
	return failed
}

//export weir_last_error
func weir_last_error() *C.char { return C.kept_error() }

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", device.ErrInvalid, fmt.Sprintf(format, args...))
}

func unknown(h handle) error { return invalidf("%#x is not a live handle of the right kind", h) }

// with is call for a function that takes a handle.
func with[T any](h handle, fn func(T) error) status {
	return call(func() error {
		v, found := foreign.Lookup[T](h)
		if !found {
			return unknown(h)
		}
		return fn(v)
	})
}

// result clears the place for a handle or an address, and returns it.
func result(out address) *uintptr {
	place := foreign.Result[uintptr]("the place for the result", out)
	*place = 0
	return place
}

func main() {}
