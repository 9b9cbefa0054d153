// Package hostmem maps pages outside Go's heap, and views addresses as Go values.
//
// Its use of unsafe is sound because the collector neither moves nor frees
// these pages, so an integer address stays good until it is unmapped. What is
// stored there must hold no Go pointer.
package hostmem

import (
	"reflect"
	"unsafe"
)

// HugePage is the size of a transparent huge page.
const HugePage = 2 << 20

// At views the memory at addr as one T.
func At[T any](addr uint64) *T { return (*T)(pointer(addr)) }

// Slice views the memory at addr as n values of T.
func Slice[T any](addr uint64, n int) []T {
	if n == 0 {
		return nil
	}
	return unsafe.Slice(At[T](addr), n)
}

// Addr is the inverse of At.
func Addr[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// Bytes views a slice of pointer-free values as its bytes.
func Bytes[T any](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*SizeOf[T]())
}

// As views v's memory as another pointer-free type, which needs no stricter alignment.
func As[T, From any](v []From) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*SizeOf[From]()/SizeOf[T]())
}

// ValueBytes copies the bytes of a pointer-free value.
func ValueBytes(v reflect.Value) []byte {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return unsafe.Slice((*byte)(p.UnsafePointer()), v.Type().Size())
}

// SizeOf returns the size of a T in bytes.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*(*T)(nil))) }

// String copies the zero-terminated C string at addr.
func String(addr uint64) string {
	n := 0
	for *At[byte](addr + uint64(n)) != 0 {
		n++
	}
	return string(Slice[byte](addr, n))
}

// Map returns size bytes of zeroed, page-aligned memory.
func Map(size int) (uint64, error) { return MapInParts(size, size) }

// MapInParts is Map for memory that is used and discarded part bytes at a time.
func MapInParts(size, part int) (uint64, error) {
	addr, err := mapPages(size, true)
	if err == nil && part >= HugePage {
		adviseHuge(Slice[byte](addr, size))
	}
	return addr, err
}

// Reserve returns size bytes of addresses with no memory behind them.
func Reserve(size int) (uint64, error) { return mapPages(size, false) }

// pointer reinterprets the integer, as a conversion could only be checked against Go's own heap.
func pointer(addr uint64) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }
