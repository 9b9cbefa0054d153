// Package csr is the storage behind sparse.CSR. It lets the packages that
// produce matrices hand their arrays over without a copy, while users can only
// go through the checks in sparse.NewCSR.
package csr

import (
	"math"
	"slices"
)

// Max is the most rows, columns or stored entries that a matrix can have.
const Max = math.MaxInt32

// Arrays are the three arrays of compressed sparse rows, with the shape.
type Arrays struct {
	Rows, Cols       int
	Offsets, Columns []int32
	Values           []float64
}

// Matrix is Arrays that are known to be valid, with rising columns in each row.
type Matrix struct {
	arrays Arrays
	places []int32
}

// Adopt wraps valid, normalised arrays. The places are nil, or give the entry
// that each of the values it was made from went to.
func Adopt(a Arrays, places []int32) *Matrix { return &Matrix{a, places} }

// Parts returns what Adopt was given. A nil Matrix has zero parts.
func (m *Matrix) Parts() (Arrays, []int32) {
	if m == nil {
		return Arrays{}, nil
	}
	return m.arrays, m.places
}

// Normal reports whether the columns rise strictly within every row.
func (a *Arrays) Normal() bool {
	for i := range a.Rows {
		row := a.Columns[a.Offsets[i]:a.Offsets[i+1]]
		for k := 1; k < len(row); k++ {
			if row[k-1] >= row[k] {
				return false
			}
		}
	}
	return true
}

// Normalize sorts each row by column and sums repeated columns in the order
// they came, in place. If places is not nil, places[k] is set to where the
// entry at k went.
func (a *Arrays) Normalize(places []int32) {
	var (
		keys       []uint64 // column above position: sorting these is stable
		values     []float64
		start, out int32
	)
	for i := range a.Rows {
		end := a.Offsets[i+1]
		keys = keys[:0]
		for k, j := range a.Columns[start:end] {
			keys = append(keys, uint64(j)<<32|uint64(k))
		}
		slices.Sort(keys)
		values = append(values[:0], a.Values[start:end]...)
		for _, key := range keys {
			j, k := int32(key>>32), int32(uint32(key))
			if out > a.Offsets[i] && a.Columns[out-1] == j {
				a.Values[out-1] += values[k]
			} else {
				a.Columns[out], a.Values[out] = j, values[k]
				out++
			}
			if places != nil {
				places[start+k] = out - 1
			}
		}
		start, a.Offsets[i+1] = end, out
	}
	a.Columns, a.Values = a.Columns[:out], a.Values[:out]
}

// Finite reports whether v is neither infinite nor NaN.
func Finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// NonFinite returns the place of the first value that is infinite or NaN.
func (a *Arrays) NonFinite() (row, entry int, found bool) {
	entry = slices.IndexFunc(a.Values, func(v float64) bool { return !Finite(v) })
	if entry < 0 {
		return 0, 0, false
	}
	next, _ := slices.BinarySearch(a.Offsets, int32(entry)+1)
	return next - 1, entry, true
}

// Rows is some rows of a wider matrix. Column j of matrix is column names[j] of that.
type Rows struct {
	cols   int
	matrix *Matrix
	names  []int64
}

// AdoptRows wraps what Compact has numbered.
func AdoptRows(cols int, m *Matrix, names []int64) *Rows { return &Rows{cols, m, names} }

// Parts returns what AdoptRows was given. Nil Rows have zero parts.
func (r *Rows) Parts() (cols int, m *Matrix, names []int64) {
	if r == nil {
		return 0, nil, nil
	}
	return r.cols, r.matrix, r.names
}

// Compact returns the distinct columns, rising, and the place among them of each
// that was given. None may be negative.
func Compact[T int32 | int64](columns []T) (names []int64, places []int32) {
	if len(columns) == 0 {
		return nil, nil
	}
	places = make([]int32, len(columns))
	lowest := slices.Min(columns)
	span := int64(slices.Max(columns) - lowest)
	if span >= int64(len(columns)) { // too scattered for a table
		sorted := slices.Clone(columns)
		slices.Sort(sorted)
		for _, j := range slices.Compact(sorted) {
			names = append(names, int64(j))
		}
		for k, j := range columns {
			at, _ := slices.BinarySearch(names, int64(j))
			places[k] = int32(at)
		}
		return names, places
	}
	table, used := make([]int32, span+1), 0
	for _, j := range columns {
		used += int(1 - table[j-lowest])
		table[j-lowest] = 1
	}
	names = make([]int64, 0, used)
	for k, present := range table {
		if present != 0 {
			table[k], names = int32(len(names)), append(names, int64(lowest)+int64(k))
		}
	}
	for k, j := range columns {
		places[k] = table[j-lowest]
	}
	return names, places
}
