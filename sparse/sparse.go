// Package sparse holds sparse matrices in host memory, in the form that the
// solver takes them.
//
// A matrix is checked once, when it is made, and never changes afterwards, so
// it is always valid and any number of goroutines may share it. Rows and
// columns are counted from 0. Package mtx reads matrices from files, and
// package gallery builds model problems.
//
// Every error from this package matches device.ErrInvalid.
package sparse

import (
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse/internal/csr"
)

// MaxSize is the most rows, columns or stored entries that a CSR can have.
const MaxSize = csr.Max

// Matrix is a sparse matrix in one of this package's layouts. Only types in
// this package implement it.
type Matrix interface {
	// Dims returns the number of rows and of columns.
	Dims() (rows, cols int)
	// Nonzeros returns the number of stored entries, explicit zeros included.
	Nonzeros() int
	// MulVec sets y = Ax.
	MulVec(y, x []float64) error

	sealed()
}

// CSR is a matrix of float64 in compressed sparse rows. Its values are finite,
// and the columns rise strictly within each row. The zero value and a nil
// pointer are the 0×0 matrix.
type CSR csr.Matrix

// NewCSR makes a matrix in which row i has values[k] in column columns[k], for
// offsets[i] ≤ k < offsets[i+1]. It copies the slices and leaves them as they
// are. The columns of a row may come in any order, and repeated ones are summed.
func NewCSR(rows, cols int, offsets, columns []int32, values []float64) (*CSR, error) {
	return newCSR(rows, cols, offsets, columns, values, nil)
}

// newCSR calls column j names[j] in its errors, if there are names.
func newCSR(rows, cols int, offsets, columns []int32, values []float64, names []int64) (*CSR, error) {
	a := csr.Arrays{Rows: rows, Cols: cols, Offsets: offsets, Columns: columns, Values: values}
	if err := checkPattern(&a); err != nil {
		return nil, err
	}
	if err := checkValues(&a, names); err != nil {
		return nil, err
	}
	a.Offsets, a.Columns, a.Values = slices.Clone(offsets), slices.Clone(columns), slices.Clone(values)
	var places []int32
	if !a.Normal() {
		places = make([]int32, len(columns))
		a.Normalize(places)
		if err := checkValues(&a, names); err != nil { // a sum can overflow
			return nil, err
		}
	}
	return (*CSR)(csr.Adopt(a, places)), nil
}

// WithValues returns a matrix that shares a's pattern and has a copy of the
// given values. They are in the order of those that a was made from: the order
// given to NewCSR or FromTriplets, repeats included, which is the order of Values
// unless they had to be sorted or summed.
func (a *CSR) WithValues(values []float64) (*CSR, error) { return a.withValues(values, nil) }

func (a *CSR) withValues(values []float64, names []int64) (*CSR, error) {
	b, places := (*csr.Matrix)(a).Parts()
	if want := max(len(b.Columns), len(places)); len(values) != want {
		return nil, invalid("%d values for a pattern of %d entries", len(values), want)
	}
	if places == nil {
		b.Values = slices.Clone(values)
	} else {
		b.Values = make([]float64, len(b.Columns))
		scatterSum(b.Values, places, values)
	}
	if err := checkValues(&b, names); err != nil {
		return nil, err
	}
	return (*CSR)(csr.Adopt(b, places)), nil
}

// Dims returns the number of rows and of columns.
func (a *CSR) Dims() (rows, cols int) {
	m := a.arrays()
	return m.Rows, m.Cols
}

// Nonzeros returns the number of stored entries, explicit zeros included.
func (a *CSR) Nonzeros() int { return len(a.arrays().Values) }

// Offsets returns where each row starts in Columns and Values, and last of all
// their length. The slice is the matrix's own: do not change it.
func (a *CSR) Offsets() []int32 {
	if offsets := a.arrays().Offsets; offsets != nil {
		return slices.Clip(offsets)
	}
	return []int32{0}
}

// Columns returns the column of each entry. The slice is the matrix's own: do
// not change it.
func (a *CSR) Columns() []int32 { return slices.Clip(a.arrays().Columns) }

// Values returns the value of each entry. The slice is the matrix's own: do
// not change it.
func (a *CSR) Values() []float64 { return slices.Clip(a.arrays().Values) }

// MulVec sets y = Ax. The two slices must not overlap.
func (a *CSR) MulVec(y, x []float64) error {
	if err := checkProduct(a, y, x); err != nil {
		return err
	}
	m := a.arrays()
	for i := range y {
		start, end := m.Offsets[i], m.Offsets[i+1]
		values := m.Values[start:end]
		var sum float64
		for k, j := range m.Columns[start:end] {
			sum += values[k] * x[j]
		}
		y[i] = sum
	}
	return nil
}

func (a *CSR) sealed() {}

func (a *CSR) arrays() csr.Arrays {
	m, _ := (*csr.Matrix)(a).Parts()
	return m
}

func checkProduct(a Matrix, y, x []float64) error {
	if rows, cols := a.Dims(); len(y) != rows || len(x) != cols {
		return invalid("a %d×%d matrix cannot multiply %d values into %d", rows, cols, len(x), len(y))
	}
	if len(x) > 0 && len(y) > 0 && &x[0] == &y[0] {
		return invalid("the product cannot overwrite the vector that it multiplies")
	}
	return nil
}

func checkSize(rows, cols int) error {
	if min(rows, cols) < 0 || max(rows, cols) > MaxSize {
		return invalid("the size is %d×%d, but each side must be from 0 to %d", rows, cols, MaxSize)
	}
	return nil
}

func checkPattern(a *csr.Arrays) error {
	if err := checkSize(a.Rows, a.Cols); err != nil {
		return err
	}
	switch {
	case len(a.Offsets) != a.Rows+1:
		return invalid("%d rows need %d offsets, not %d", a.Rows, a.Rows+1, len(a.Offsets))
	case len(a.Columns) != len(a.Values):
		return invalid("there are %d columns but %d values", len(a.Columns), len(a.Values))
	}
	return checkRows(a.Rows, a.Cols, a.Offsets, a.Columns)
}

func checkRows[I int32 | int64](rows, cols int, offsets []int32, columns []I) error {
	if offsets[0] != 0 {
		return invalid("offsets[0] is %d, not 0", offsets[0])
	}
	for i := range rows {
		if start, end := offsets[i], offsets[i+1]; end < start {
			return invalid("row %d: offsets[%d] is %d, less than the %d before it", i, i+1, end, start)
		}
	}
	if last := int(offsets[rows]); last != len(columns) {
		return invalid("offsets[%d] is %d, but there are %d entries", rows, last, len(columns))
	}
	for i := range rows {
		for k := offsets[i]; k < offsets[i+1]; k++ {
			if j := int(columns[k]); j < 0 || j >= cols {
				return invalid("row %d: columns[%d] is %d, outside the %d columns counted from 0", i, k, j, cols)
			}
		}
	}
	return nil
}

func checkValues(a *csr.Arrays, names []int64) error {
	i, k, found := a.NonFinite()
	if !found {
		return nil
	}
	j := int64(a.Columns[k])
	if names != nil {
		j = names[j]
	}
	return invalid("row %d, column %d: the value is %v", i, j, a.Values[k])
}

func invalid(format string, args ...any) error {
	return errs.Invalid("matrix: "+format, args...)
}
