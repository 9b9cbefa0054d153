package sparse

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse/internal/csr"
)

// Scalar is a type that a system's numbers can have.
type Scalar interface {
	float32 | float64 | complex64 | complex128
}

// Typed is a matrix of any scalar type, which may be made of square blocks. Like a CSR, it is
// valid and never changes. Dims and Nonzeros count scalars. The zero value and a nil pointer are the 0×0 matrix.
type Typed[T Scalar] struct {
	re, im Matrix // each a *CSR or a *Rows, of one pattern; im is nil for real types
	blocks blockOrder
}

// FromParts makes a matrix from its real and imaginary parts, rounded to T. Each is a *CSR or a *Rows, and the two
// have one pattern. im may be nil. So float32 and complex matrices can come from triplets or from files.
func FromParts[T Scalar](re, im Matrix) (*Typed[T], error) {
	x, names, ok := compact(re)
	if !ok {
		return nil, invalid("the real part is %T, not a *CSR or a *Rows", re)
	}
	switch y, others, ok := compact(im); {
	case errs.Missing(im) && isComplex[T]():
		im = withStored(re, make([]float64, x.Nonzeros()))
	case errs.Missing(im):
		im = nil
	case !isComplex[T]():
		return nil, invalid("a matrix of %T has no imaginary part", *new(T))
	case !ok || !sameDims(re, im) || !slices.Equal(names, others) || !slices.Equal(x.Offsets(), y.Offsets()) || !slices.Equal(x.Columns(), y.Columns()):
		return nil, invalid("the imaginary part does not have the pattern of the real part")
	}
	return rounded(&Typed[T]{re: re, im: im})
}

func sameDims(a, b Matrix) bool {
	rows, cols := a.Dims()
	m, n := b.Dims()
	return rows == m && cols == n
}

// WithValues returns a matrix that shares a's pattern. The values and the diagonal are as
// NewBSR took them. For a matrix from FromParts, they are as the real part's WithValues takes them.
func (a *Typed[T]) WithValues(values, diagonal []T) (*Typed[T], error) {
	re, _ := a.Parts()
	b := &Typed[T]{}
	if a != nil {
		b.blocks = a.blocks
	}
	if order := b.blocks; len(diagonal) != order.diagonal || order.size > 0 && len(values) != order.values {
		return nil, invalid("%d values and %d on the diagonal, for a pattern of %d and %d", len(values), len(diagonal), order.values, order.diagonal)
	}
	part := func(k int) (Matrix, error) {
		given := slices.Concat(partOf(values, k), partOf(diagonal, k))
		inRows := given
		if b.blocks.sources != nil {
			inRows = make([]float64, len(given))
			for at, source := range b.blocks.sources {
				inRows[at] = given[source]
			}
		}
		if rows, ok := re.(*Rows); ok {
			return rows.WithValues(inRows)
		}
		return re.(*CSR).WithValues(inRows)
	}
	var err error
	if b.re, err = part(0); err == nil && isComplex[T]() {
		b.im, err = part(1)
	}
	if err != nil {
		return nil, err
	}
	return rounded(b)
}

// rounded gives a's parts the precision of T.
func rounded[T Scalar](a *Typed[T]) (*Typed[T], error) {
	switch any(*new(T)).(type) {
	case float64, complex128:
		return a, nil
	}
	for _, part := range []*Matrix{&a.re, &a.im} {
		m, names, ok := compact(*part)
		if !ok {
			continue
		}
		arrays := m.arrays()
		arrays.Values = make([]float64, len(arrays.Values))
		for k, v := range m.Values() {
			arrays.Values[k] = float64(float32(v))
		}
		if err := checkValues(&arrays, names); err != nil {
			return nil, fmt.Errorf("%w in single precision", err)
		}
		*part = withStored(*part, arrays.Values)
	}
	return a, nil
}

// withStored returns a *CSR or a *Rows with other values in its stored entries.
func withStored(a Matrix, values []float64) Matrix {
	m, names, _ := compact(a)
	arrays, places := (*csr.Matrix)(m).Parts()
	arrays.Values = values
	m = (*CSR)(csr.Adopt(arrays, places))
	if rows, ok := a.(*Rows); ok {
		_, cols := rows.Dims()
		return adoptRows(cols, m, names)
	}
	return m
}

// compact is Rows.Compact for a *CSR too. It is not ok for any other matrix.
func compact(a Matrix) (m *CSR, names []int64, ok bool) {
	if rows, ok := a.(*Rows); ok {
		m, names = rows.Compact()
		return m, names, true
	}
	m, ok = a.(*CSR)
	return m, nil, ok
}

func isComplex[T Scalar]() bool {
	switch any(*new(T)).(type) {
	case complex64, complex128:
		return true
	}
	return false
}

// partOf returns the real parts of v or, if k is 1, the imaginary ones.
func partOf[T Scalar](v []T, k int) []float64 {
	part := make([]float64, len(v))
	switch v := any(v).(type) {
	case []float64:
		copy(part, v)
	case []float32:
		for i, x := range v {
			part[i] = float64(x)
		}
	case []complex128:
		for i, x := range v {
			part[i] = [...]float64{real(x), imag(x)}[k]
		}
	case []complex64:
		for i, x := range v {
			part[i] = float64([...]float32{real(x), imag(x)}[k])
		}
	}
	return part
}

// Parts returns the real and the imaginary part as scalar matrices of one pattern, each a *CSR or a *Rows.
// The second is nil for a real type.
func (a *Typed[T]) Parts() (re, im Matrix) {
	switch {
	case a != nil && a.re != nil:
		return a.re, a.im
	case isComplex[T]():
		return &CSR{}, &CSR{}
	}
	return &CSR{}, nil
}

// BlockSize returns the number of rows in a block.
func (a *Typed[T]) BlockSize() int {
	if a == nil {
		return 1
	}
	return max(a.blocks.size, 1)
}

// Dims returns the number of rows and of columns.
func (a *Typed[T]) Dims() (rows, cols int) {
	re, _ := a.Parts()
	return re.Dims()
}

// Nonzeros returns the number of stored entries, explicit zeros included.
func (a *Typed[T]) Nonzeros() int {
	re, _ := a.Parts()
	return re.Nonzeros()
}

// MulVec sets y = Ax. For a complex matrix that is an error: use its parts.
func (a *Typed[T]) MulVec(y, x []float64) error {
	re, im := a.Parts()
	if im != nil {
		return invalid("the product of a complex matrix is not a vector of float64")
	}
	return re.MulVec(y, x)
}

func (a *Typed[T]) sealed() {}
