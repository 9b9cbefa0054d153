//go:build linux && cgo

package main

// The types that a mode chooses at run time. Arrays travel as bytes, and become typed only here.

import (
	"io"
	"unsafe"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

type mode struct {
	onDevice       bool
	vector, matrix scalar
}

var (
	double, float           scalar = typed[float64]{}, typed[float32]{}
	doubleComplex, complexF scalar = typed[complex128]{}, typed[complex64]{}
)

// hostModes has the values of AMGX_Mode. A device mode is one more.
var hostModes = map[int32]mode{
	0x2000: {vector: double, matrix: double},
	0x2100: {vector: double, matrix: float},
	0x2110: {vector: float, matrix: float},
	0x2330: {vector: doubleComplex, matrix: doubleComplex},
	0x2430: {vector: doubleComplex, matrix: complexF},
	0x2440: {vector: complexF, matrix: complexF},
}

func modeOf(number int32) (mode, error) {
	m, ok := hostModes[number&^1]
	if !ok {
		return m, rcBadMode.errorf("%d is not a mode", number)
	}
	m.onDevice = number&1 == 1
	return m, nil
}

// scalar is a type of number.
type scalar interface {
	size() int
	// parts is 2 for a complex type, and otherwise 1.
	parts() int
	// newBuffer returns a *buffer.Buffer of the type, and its bytes.
	newBuffer(n int, at *site) (io.Closer, buffer.View[byte], error)
	// solve takes buffers from newBuffer.
	solve(s *solver.Solver, b, x io.Closer, o ...solver.SolveOption) (solver.Result, error)
	// rows takes a rank's rows, from row first on, of a matrix with so many columns.
	rows(a blockCSR, first, cols int) (sparse.Matrix, error)
}

type typed[T sparse.Scalar] struct{}

func (typed[T]) size() int { return int(unsafe.Sizeof(*new(T))) }

func (t typed[T]) parts() int {
	if scalar(t) == doubleComplex || scalar(t) == complexF {
		return 2
	}
	return 1
}

func (typed[T]) newBuffer(n int, at *site) (io.Closer, buffer.View[byte], error) {
	b, err := buffer.New[T](n, at.stream, at.memory)
	if err != nil {
		return nil, buffer.View[byte]{}, err
	}
	bytes, err := buffer.Reinterpret[byte](buffer.Array[T](b))
	return b, bytes, err
}

func (typed[T]) solve(s *solver.Solver, b, x io.Closer, o ...solver.SolveOption) (solver.Result, error) {
	results, err := solver.SolveManyBuffers(ctx, s, []*buffer.Buffer[T]{b.(*buffer.Buffer[T])}, []*buffer.Buffer[T]{x.(*buffer.Buffer[T])}, o...)
	return results[0], err
}

func (typed[T]) rows(a blockCSR, first, cols int) (sparse.Matrix, error) {
	columns := a.used()
	values, diagonal := foreign.Reinterpret[T](a.values)[:len(columns)*a.bx*a.by], foreign.Reinterpret[T](a.diagonal)
	plain, isPlain := any(values).([]float64)
	isPlain = isPlain && a.bx == 1 && diagonal == nil // which saves several passes over the usual matrix
	whole := cols == a.n()
	switch {
	case a.ready != nil:
		return a.ready, nil
	case whole && isPlain:
		return sparse.NewCSR(cols, cols, a.offsets, columns, plain)
	case whole:
		return sparse.NewBSR(a.bx, cols, a.offsets, columns, values, diagonal)
	case isPlain:
		return sparse.NewRows(cols, a.offsets, convert[int64](columns), plain)
	}
	return sparse.NewBSRRows(a.bx, cols, first, a.offsets, convert[int64](columns), values, diagonal)
}

func isSingle(t scalar) bool { return t.size() == 4*t.parts() }

// widen returns numbers of type t in double precision, with the parts of each together. It may share data.
func widen(t scalar, data []byte) []float64 {
	if isSingle(t) {
		return convert[float64](foreign.Reinterpret[float32](data))
	}
	return foreign.Reinterpret[float64](data)
}

// narrow undoes widen.
func narrow(t scalar, parts []float64) []byte {
	if isSingle(t) {
		return foreign.Reinterpret[byte](convert[float32](parts))
	}
	return foreign.Reinterpret[byte](parts)
}

// ones is n ones of type t, as widen has them.
func ones(t scalar, n int) []float64 {
	v := make([]float64, n*t.parts())
	for i := range n {
		v[i*t.parts()] = 1
	}
	return v
}

func convert[U, T int32 | int64 | float32 | float64](from []T) []U {
	to := make([]U, len(from))
	for i, v := range from {
		to[i] = U(v)
	}
	return to
}
