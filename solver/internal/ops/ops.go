// Package ops is the contract between the solver's algorithms and the kernels
// that carry them out: cpu in Go, gpu in CUDA C. Kernels are the operations of a
// solve, and Stages those of a set-up. Both know of one rank only.
//
// Scalars live on the device. A reduction writes one, and a later kernel takes
// it as part of a Coef, so an algorithm waits for the device only when it has a
// decision to make.
package ops

import "github.com/weir/weir/device"

// Type is the type of a vector's elements. Set-up works in F64 alone.
type Type uint8

// The types.
const (
	F64  Type = 0
	F32  Type = 1
	C128 Type = 2
	C64       = C128 | F32
)

// Single reports whether t is in single precision.
func (t Type) Single() bool { return t&F32 != 0 }

// Complex reports whether t is complex.
func (t Type) Complex() bool { return t&C128 != 0 }

// Parts is how many real numbers make one element.
func (t Type) Parts() int { return 1 + int(t/C128) }

// Size is the bytes of one real number.
func (t Type) Size() int { return 8 >> (t & F32) }

// Vec is an array on the device. The zero Vec stands for an operand that is absent.
//
// Len counts real numbers, and a complex vector has each element's two parts side by side.
// Matrices are always real: a complex entry a + bi is the block [a −b; b a], which acts on those
// parts as the entry would. So only sums of multiples, dot products and norms differ for complex vectors.
type Vec struct {
	Ptr  device.Ptr
	Len  int
	Type Type
}

// Slice is v[lo:hi].
func (v Vec) Slice(lo, hi int) Vec { return Vec{device.Ptr(v.At(lo)), hi - lo, v.Type} }

// At is the place of v[i].
func (v Vec) At(i int) Scalar { return Scalar(v.Ptr) + Scalar(v.Type.Size()*i) }

// Real views a complex vector as its parts.
func (v Vec) Real() Vec { return Vec{v.Ptr, v.Len, v.Type &^ C128} }

// Scalar is the address of one float64 on the device, whatever the precision of the vectors.
// For complex vectors the next float64 is its imaginary part.
type Scalar device.Ptr

// Vec views s as a vector of one element.
func (s Scalar) Vec() Vec { return Vec{Ptr: device.Ptr(s), Len: 1} }

// Imag is the place of s's imaginary part.
func (s Scalar) Imag() Scalar { return s + 8 }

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
//
// In a block matrix, Rows, Cols, Offsets and Columns count blocks, and a row of blocks is
// called a node. Its values are its scalar rows, one after another. That is the order of
// the scalar matrix with the same entries, so the two can share their values.
type Matrix struct {
	Rows, Cols       int
	Offsets, Columns Ints
	Values           Vec
	Block            Block
}

// Pattern is the scalar matrix that has an entry for each block. Its values mean nothing.
func (a Matrix) Pattern() Matrix {
	a.Values.Len, a.Block = a.Columns.Len, Block{}
	return a
}

// Block is the shape of a matrix's entries. The zero Block is 1×1.
type Block struct{ moreRows, moreCols int32 }

// BlockOf returns the shape rows×cols.
func BlockOf(rows, cols int) Block { return Block{int32(rows - 1), int32(cols - 1)} }

// Rows is the height of a block.
func (b Block) Rows() int { return int(b.moreRows) + 1 }

// Cols is the width of a block.
func (b Block) Cols() int { return int(b.moreCols) + 1 }

// Len is the number of values in a block.
func (b Block) Len() int { return b.Rows() * b.Cols() }

// IsScalar reports whether b is 1×1.
func (b Block) IsScalar() bool { return b == Block{} }

// Transposed is the shape of a block's transpose.
func (b Block) Transposed() Block { return Block{b.moreCols, b.moreRows} }

// Times is the shape of the product of two blocks.
func (b Block) Times(c Block) Block { return Block{b.moreRows, c.moreCols} }

// SELL is a matrix in the form that SpMV reads: SELL-C, or sliced ELLPACK, in which the rows of
// a slice are padded to one length and stored side by side. Layout is the back end's own,
// and keeps compressed rows for blocks, and where padding would cost too much. Rows and Cols count scalars.
type SELL struct {
	Rows, Cols int
	Layout     any
}

// Coef is the number K·Num/Den, worked out on the device. An absent Num or Den
// counts as 1. A Den that holds zero makes the whole zero, so that an iteration
// which has reached the exact answer stays there.
type Coef struct {
	K        complex128
	Num, Den Scalar
}

// Const is the coefficient k.
func Const(k float64) Coef { return Coef{K: complex(k, 0)} }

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
	BadDiagonal                   // from Reciprocal and InvertDiagonal: too small to divide by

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
