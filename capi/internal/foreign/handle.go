//go:build linux

package foreign

import (
	"sync"
	"sync/atomic"
)

// A handle is a number that is never used twice, so a stale one cannot come to mean a newer object.
// Handles are spaced like pointers, and start far above any small integer passed by mistake.
const firstHandle, handleStep = 0x5745_0000_0000, 16

var (
	objects sync.Map
	handles atomic.Uintptr
)

// NewHandle returns a handle of v.
func NewHandle(v any) uintptr {
	h := firstHandle + handles.Add(handleStep)
	objects.Store(h, v)
	return h
}

// Lookup returns the object of a handle, if that is live and of type T.
func Lookup[T any](h uintptr) (_ T, ok bool) {
	object, _ := objects.Load(h)
	v, ok := object.(T)
	return v, ok
}

// Take is Lookup, and ends the handle. Of several callers, only one gets the object.
func Take[T any](h uintptr) (_ T, ok bool) {
	v, ok := Lookup[T](h)
	return v, ok && objects.CompareAndDelete(h, v)
}
