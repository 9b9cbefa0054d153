//go:build linux

// Package foreign is what the C libraries need in order to distrust their callers:
// memory that may not be there, handles that may be stale, and streams that may vanish.
//
// Addresses are integers, since Go's runtime ends the process when it meets a wild pointer. Each is
// probed through the kernel before it becomes a slice, and a fault that the probe misses becomes a
// panic. Either way the call unwinds to Try, which returns an error.
package foreign

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/device"
)

// ErrPanic means a fault of Weir's own. Memory that is NULL, unmapped, too short or read-only is a device.ErrInvalid.
var ErrPanic = errors.New("internal error")

// badAddress is the value of this package's panics.
type badAddress struct{ error }

// Try runs fn, which may use the functions below, and returns any panic as an error.
func Try(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch v := recover().(type) {
		case nil:
		case badAddress:
			err = v.error
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w: an argument leads to %#x, which cannot be read or written", device.ErrInvalid, v.Addr())
		default:
			err = fmt.Errorf("%w: %v\n%s", ErrPanic, v, debug.Stack())
		}
	}()
	return fn()
}

// View returns the n elements at p, which the argument of that name gave. With none, p may be anything.
func View[T any](name string, p uintptr, n int) []T { return checked[T](name, p, n, false) }

// Output is View for elements that are to be written.
func Output[T any](name string, p uintptr, n int) []T { return checked[T](name, p, n, true) }

func checked[T any](name string, p uintptr, n int, write bool) []T {
	size := unsafe.Sizeof(*new(T))
	switch {
	case n == 0:
		return []T{}
	case p == 0:
		panic(badAddress{fmt.Errorf("%w: %s is NULL", device.ErrInvalid, name)})
	case n < 0 || uintptr(n) > math.MaxInt/size || !probe(p, p+uintptr(n)*size, write):
		use := map[bool]string{false: "read", true: "written"}[write]
		panic(badAddress{fmt.Errorf("%w: %s, at %#x, is not %d bytes that can be %s", device.ErrInvalid, name, p, uintptr(n)*size, use)})
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, p)), n)
}

// probe has the kernel read a byte of each page from p to end, and write it back if asked. That takes no signal, so
// it works whichever handler the program has for SIGSEGV. A sandbox that forbids the calls leaves faults to Try.
func probe(p, end uintptr, write bool) bool {
	page := uintptr(os.Getpagesize())
	if p < page || end < p {
		return false
	}
	var bytes [128]byte
	var places [len(bytes)]unix.RemoteIovec
	for p < end {
		n := 0
		for ; n < len(places) && p < end; n++ {
			places[n] = unix.RemoteIovec{Base: p, Len: 1}
			p += min(page-p%page, end-p)
		}
		if faults(unix.SYS_PROCESS_VM_WRITEV, places[:n], bytes[:n]) || write && faults(unix.SYS_PROCESS_VM_READV, places[:n], bytes[:n]) {
			return false
		}
	}
	return true
}

// faults copies within this process. The places are the call's local side, whose pages the kernel need not pin.
func faults(call uintptr, places []unix.RemoteIovec, bytes []byte) bool {
	remote := unix.Iovec{Base: &bytes[0], Len: uint64(len(bytes))}
	moved, _, errno := unix.Syscall6(call, uintptr(os.Getpid()),
		uintptr(unsafe.Pointer(&places[0])), uintptr(len(places)), uintptr(unsafe.Pointer(&remote)), 1, 0)
	return errno == unix.EFAULT || errno == 0 && int(moved) < len(bytes)
}

// Copy is View for elements that must outlast the call.
func Copy[T any](name string, p uintptr, n int) []T { return slices.Clone(View[T](name, p, n)) }

// At returns the one element at p.
func At[T any](name string, p uintptr) *T { return &View[T](name, p, 1)[0] }

// Result is At for an element that is to be written.
func Result[T any](name string, p uintptr) *T { return &Output[T](name, p, 1)[0] }

// String copies the C string at p.
func String(name string, p uintptr) string {
	var text []byte
	for page := uintptr(os.Getpagesize()); ; p += page - p%page {
		for _, c := range View[byte](name, p, int(page-p%page)) {
			if c == 0 {
				return string(text)
			}
			text = append(text, c)
		}
	}
}

// Reinterpret views the same memory as elements of another type. Neither type may hold pointers.
func Reinterpret[U, T any](v []T) []U {
	bytes := uintptr(len(v)) * unsafe.Sizeof(*new(T))
	return unsafe.Slice((*U)(unsafe.Pointer(unsafe.SliceData(v))), bytes/unsafe.Sizeof(*new(U)))
}
