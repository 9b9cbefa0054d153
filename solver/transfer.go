package solver

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/sparse"
)

// typeOf is the tag of T.
func typeOf[T sparse.Scalar]() ops.Type {
	switch any(*new(T)).(type) {
	case float32:
		return ops.F32
	case complex128:
		return ops.C128
	case complex64:
		return ops.C64
	}
	return ops.F64
}

var typeNames = [...]string{ops.F64: "float64", ops.F32: "float32", ops.C128: "complex128", ops.C64: "complex64"}

// vector is the caller's b or x. Its methods take device vectors of its own type.
type vector interface {
	// check fails the job unless it can be loaded, and has so many elements.
	check(e *local.Env, name string, rows int)
	load(e *local.Env, name string, v ops.Vec)
	store(e *local.Env, v ops.Vec)
	// notFinite is the error for one that has such an element.
	notFinite(name string) error
}

func checkLen(e *local.Env, name string, got, rows int) {
	if got != rows {
		e.Fail(invalidf("%s has %d elements, and the matrix %d rows", name, got, rows))
	}
}

type hostVector[T sparse.Scalar] []T

func (h hostVector[T]) check(e *local.Env, name string, rows int) { checkLen(e, name, len(h), rows) }

func (h hostVector[T]) load(e *local.Env, _ string, v ops.Vec) {
	e.Kernels.Upload(v.Ptr, hostmem.Bytes(h))
}

func (h hostVector[T]) store(e *local.Env, v ops.Vec) { e.Kernels.Download(hostmem.Bytes(h), v.Ptr) }

func (h hostVector[T]) notFinite(name string) error {
	return invalidf("%s is not finite at element %d", name, slices.IndexFunc(h, func(v T) bool { return v*0 != 0 }))
}

type deviceVector[T sparse.Scalar] struct{ *buffer.Buffer[T] }

func (d deviceVector[T]) check(e *local.Env, name string, rows int) {
	use(e, name, d.Buffer)
	if !e.Failed() {
		checkLen(e, name, d.Len(), rows)
	}
}

func (d deviceVector[T]) load(e *local.Env, name string, v ops.Vec) {
	d.check(e, name, v.Len/v.Type.Parts()) // a callback may have changed the buffer
	e.Kernels.Memcpy(v.Ptr, d.Ptr(), v.Type.Size()*v.Len)
}

func (d deviceVector[T]) store(e *local.Env, v ops.Vec) {
	e.Kernels.Memcpy(use(e, "x", d.Buffer), v.Ptr, v.Type.Size()*v.Len)
	wait(e)
}

func (d deviceVector[T]) notFinite(name string) error {
	return invalidf("%s has an element that is not finite", name)
}

// use orders the instance's stream after b's, and b's free after what the instance queues.
func use[T any](e *local.Env, name string, b *buffer.Buffer[T]) device.Ptr {
	switch {
	case e.Failed():
		return 0
	case b == nil:
		e.Fail(invalidf("%s is nil", name))
		return 0
	}
	if err := b.UseOn(e.Scope.Stream); err != nil {
		e.Fail(fmt.Errorf("%s: %w", name, err))
	} else if home := b.Stream(); home != e.Scope.Stream {
		e.Fail(e.Scope.Stream.Wait(home))
	}
	return b.Ptr()
}

// wait waits for the instance's stream, so that the caller's buffers are the caller's again.
func wait(e *local.Env) {
	if !e.Failed() {
		e.Fail(e.Scope.Stream.Sync(e.Scope.Context()))
	}
}

// firstNonFinite returns the place of the first NaN or infinity in v, or -1.
func firstNonFinite(v []float64) int {
	return slices.IndexFunc(v, func(x float64) bool { return !finite(x) })
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
