// Package ops is the contract between the solver's algorithms and the kernels
// that carry them out: cpu in Go, gpu in CUDA C. Kernels are the operations of a
// solve, and Stages those of a set-up. Both know of one rank only.
//
// Scalars live on the device. A reduction writes one, and a later kernel takes
// it as part of a Coef, so an algorithm waits for the device only when it has a
// decision to make.
package ops

import "github.com/weir/weir/device"

// Vec is an array of float64 on the device. The zero Vec stands for an operand
// that is absent.
type Vec struct {
	Ptr device.Ptr
	Len int
}

// Slice is v[lo:hi].
func (v Vec) Slice(lo, hi int) Vec { return Vec{v.Ptr + device.Ptr(8*lo), hi - lo} }

// At is the place of v[i].
func (v Vec) At(i int) Scalar { return Scalar(v.Ptr) + Scalar(8*i) }

// Scalar is the address of one float64 on the device.
type Scalar device.Ptr

// Vec views s as a vector of one element.
func (s Scalar) Vec() Vec { return Vec{device.Ptr(s), 1} }

// Ints is an array of int32 on the device.
type Ints struct {
	Ptr device.Ptr
	Len int
}

// Slice is v[lo:hi].
func (v Ints) Slice(lo, hi int) Ints { return Ints{v.Ptr + device.Ptr(4*lo), hi - lo} }

// Matrix is compressed sparse rows on the device. A row's columns are distinct,
// in any order. Offsets has Rows+1 elements and starts at zero, but need not
// exist if there are no rows.
type Matrix struct {
	Rows, Cols       int
	Offsets, Columns Ints
	Values           Vec
}

// SELL is a matrix in the form that SpMV reads: SELL-C, or sliced ELLPACK, in which the rows of
// a slice are padded to one length and stored side by side. Layout is the back end's own,
// and keeps compressed rows where padding would cost too much.
type SELL struct {
	Rows, Cols int
	Layout     any
}

// Coef is the number K·Num/Den, worked out on the device. An absent Num or Den
// counts as 1. A Den that holds zero makes the whole zero, so that an iteration
// which has reached the exact answer stays there.
type Coef struct {
	K        float64
	Num, Den Scalar
}

// Const is the coefficient k.
func Const(k float64) Coef { return Coef{K: k} }

// Ratio is the coefficient num/den.
func Ratio(num, den Scalar) Coef { return Coef{1, num, den} }

// Neg is −c.
func (c Coef) Neg() Coef { return Coef{-c.K, c.Num, c.Den} }

// Defect is something wrong with a row of a Matrix.
type Defect int

// The defects that Kernels.Validate finds. gpu/validate.cuh has the same numbers.
const (
	BadOffsets  Defect = iota + 1 // they fall, or do not run from 0 to the number of entries
	BadColumn                     // out of range
	BadOrder                      // the columns do not rise
	BadValue                      // not finite
	BadDiagonal                   // from Reciprocal: too small to divide by

	defectKinds = 8
)

// Encode packs a defect of one of n rows into a number that is larger for an
// earlier row, so that a maximum finds the first. Zero is no defect.
func (f Defect) Encode(row, n int) float64 { return float64(n-row)*defectKinds + float64(f) }

// DecodeDefect undoes Defect.Encode.
func DecodeDefect(code float64, n int) (f Defect, row int) {
	c := int64(code)
	return Defect(c % defectKinds), n - int(c/defectKinds)
}

// Random is a fixed pseudo-random number in (0, 1) for each i. Set-up takes its
// randomness from here, so that it repeats bit for bit in any order of work.
func Random(i int64) float64 {
	z := uint64(i+1) * 0x9e3779b97f4a7c15 // SplitMix64
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return float64((z^z>>31)>>11|1) / (1 << 53)
}
