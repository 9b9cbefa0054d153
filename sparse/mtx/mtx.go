// Package mtx reads and writes Matrix Market files.
//
// It reads all of the format: coordinate and array files; real, complex, integer
// and pattern values; general, symmetric, Hermitian and skew-symmetric matrices;
// and vectors, as matrices of one column. It also reads AmgX's extension, in
// which a %%AMGX line announces blocks, a separate diagonal, a right-hand side
// and a first guess; its older format, %%MatrixNVAMG; and its binary format.
// A file may be compressed with gzip. Spacing, blank lines,
// letter case, line ends, a byte-order mark and Fortran exponents make no
// difference. Repeated entries are summed.
//
// Time and memory are in proportion to what a file holds, whatever its header
// claims. Rows, columns and stored entries are each limited to sparse.MaxSize.
// Past 2²⁰ rows, a file must hold one entry for every 16 further rows.
package mtx

import (
	"fmt"
	"io"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
)

// System is a matrix with whatever else its file held.
type System struct {
	// Matrix has both triangles of a symmetric file, and blocks as scalars.
	// The zeros that a coordinate file lists are kept; an array's are not.
	Matrix *sparse.CSR
	// RHS and Guess are the vectors of an AmgX file, or nil.
	RHS, Guess []float64
	// BlockSize is the number of rows in a block of an AmgX file, or 1.
	BlockSize int
	// SeparateDiagonal says that the file lists the diagonal blocks apart. Matrix has them either way.
	SeparateDiagonal bool
}

// Array is a dense matrix. A vector is an Array with one column.
type Array struct {
	Rows, Cols int
	// Values holds the columns one after another.
	Values []float64
}

// ParseError says where a file is wrong, and how. It matches device.ErrInvalid.
type ParseError struct {
	Line   int // counted from 1, or 0 in a binary file
	Reason string
}

func (e *ParseError) Error() string {
	if e.Line == 0 {
		return e.Reason
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Reason)
}

// Is makes the error a device.ErrInvalid.
func (e *ParseError) Is(target error) bool { return target == errs.ErrInvalid }

// Read reads a real coordinate or array file as a sparse matrix.
func Read(r io.Reader) (*System, error) {
	re, _, err := read(r, (*file).system, "ReadComplex")
	return re, err
}

// ReadComplex is Read for a file that may be complex. The imaginary parts have
// the pattern of the real ones, as sparse.FromParts takes them, or are nil if the file is real.
func ReadComplex(r io.Reader) (re, im *System, err error) { return read(r, (*file).system, "") }

// ReadArray reads a real array or coordinate file as a dense matrix. For a
// coordinate file, the limit on empty rows applies to rows × columns.
func ReadArray(r io.Reader) (*Array, error) {
	re, _, err := read(r, (*file).denseArray, "ReadComplexArray")
	return re, err
}

// ReadComplexArray is ReadArray for a file that may be complex. im is nil if it is real.
func ReadComplexArray(r io.Reader) (re, im *Array, err error) { return read(r, (*file).denseArray, "") }

// read makes something of each part of a file. If another function is named, it refuses a complex one.
func read[T any](r io.Reader, convert func(*file) (*T, error), instead string) (re, im *T, err error) {
	f, err := parse(r, nil)
	if err != nil {
		return nil, nil, err
	}
	if f.complex && instead != "" {
		return nil, nil, &ParseError{f.bannerLine, "the values are complex, which " + instead + " reads"}
	}
	re, err = convert(f)
	if err == nil && f.complex {
		im, err = convert(f.other)
	}
	if err != nil {
		return nil, nil, err
	}
	return re, im, nil
}

func (f *file) system() (*System, error) {
	a, err := f.sparse()
	return &System{Matrix: a, RHS: f.rhs, Guess: f.guess, BlockSize: f.blockRows, SeparateDiagonal: f.hasDiagonal}, err
}

func (f *file) denseArray() (*Array, error) {
	values, err := f.dense()
	return &Array{Rows: f.rows, Cols: f.cols, Values: values}, err
}
