//go:build linux && cgo

package main

import (
	"iter"
	"slices"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/sparse"
)

// blockCSR is a rank's rows as they were uploaded, in any order and with any repeats.
// The arrays may go on past the last offset. diagonal is nil unless it came apart.
type blockCSR struct {
	bx, by           int
	offsets, columns []int32
	values, diagonal []byte
	ready            *sparse.CSR // the same for the solver, if the upload has made that already
}

// noRows is a matrix before its first upload.
var noRows = blockCSR{bx: 1, by: 1, offsets: []int32{0}}

func (a blockCSR) n() int { return len(a.offsets) - 1 }

// used is the columns that belong to some row.
func (a blockCSR) used() []int32 { return a.columns[:a.offsets[a.n()]] }

// renumber turns column j into places[j].
func (a blockCSR) renumber(places []int32) {
	for k, j := range a.used() {
		a.columns[k] = places[j]
	}
}

// clone copies a matrix of type t that is on one rank. The usual one, of sorted scalars in double
// precision, is copied only once, since it shares the arrays of the form that the solver takes.
func (a blockCSR) clone(t scalar) blockCSR {
	if t == double && a.bx*a.by == 1 && a.diagonal == nil {
		a.ready, _ = sparse.NewCSR(a.n(), a.n(), a.offsets, a.columns, foreign.Reinterpret[float64](a.values)) // any fault is for set-up to report
	}
	if a.ready != nil && slices.Equal(a.ready.Columns(), a.columns) {
		a.offsets, a.columns, a.values = a.ready.Offsets(), a.ready.Columns(), foreign.Reinterpret[byte](a.ready.Values())
		return a
	}
	a.offsets, a.columns, a.values, a.diagonal = slices.Clone(a.offsets), slices.Clone(a.columns), slices.Clone(a.values), slices.Clone(a.diagonal)
	return a
}

// upload is the arguments that every upload of a matrix has.
type upload struct {
	n, nnz, bx, by                     int32
	offsets, columns, values, diagonal address
	wide                               bool // the columns have 64 bits
}

// read takes the arrays as fetchOrView does, and checks all that does not depend on the number of columns.
func (u upload) read(o resident, inPlace bool) (a blockCSR, err error) {
	n, nnz, area := int(u.n), int(u.nnz), int(u.bx)*int(u.by)
	switch {
	case n < 0 || nnz < 0 || u.bx < 1 || u.by < 1:
		return a, invalidf("a matrix cannot have %d rows and %d blocks of %d×%d", n, nnz, u.bx, u.by)
	case max(u.bx, u.by) > sparse.MaxBlockSize:
		return a, rcBadBlockSize.errorf("blocks of %d×%d are over the limit of %d×%[3]d", u.bx, u.by, sparse.MaxBlockSize)
	case max(n, nnz)*area > sparse.MaxSize:
		return a, invalidf("%d rows and %d blocks of %d×%d are over the limit of %d values on a rank", n, nnz, u.bx, u.by, sparse.MaxSize)
	}
	a = blockCSR{bx: int(u.bx), by: int(u.by), offsets: noRows.offsets}
	if n > 0 {
		if a.offsets, err = fetchOrView[int32](o.r, "row_ptrs", u.offsets, n+1, inPlace); err != nil {
			return a, err
		}
	}
	if a.offsets[0] != 0 {
		return a, invalidf("row_ptrs starts at %d; indices count from 0", a.offsets[0])
	}
	for i, end := range a.offsets[1:] {
		if end < a.offsets[i] || int(end) > nnz {
			return a, invalidf("row_ptrs goes from %d to %d in row %d, and must rise to at most nnz, %d", a.offsets[i], end, i, nnz)
		}
	}
	if a.columns, err = u.readColumns(o.r, inPlace); err != nil {
		return a, err
	}
	for k, j := range a.used() {
		if j < 0 {
			return a, invalidf("the column of entry %d is outside 0 to %d", k, sparse.MaxSize)
		}
	}
	a.values, err = fetchOrView[byte](o.r, "values", u.values, nnz*area*o.mode.matrix.size(), inPlace)
	if err == nil && u.diagonal != 0 {
		a.diagonal, err = fetchOrView[byte](o.r, "diagonal", u.diagonal, n*area*o.mode.matrix.size(), inPlace)
	}
	return a, err
}

// readColumns gives -1 for a column beyond 32 bits, which no matrix has, as n_global is an int.
func (u upload) readColumns(r *resources, inPlace bool) ([]int32, error) {
	if !u.wide {
		return fetchOrView[int32](r, "columns", u.columns, int(u.nnz), inPlace)
	}
	wide, err := fetchOrView[int64](r, "columns", u.columns, int(u.nnz), true)
	columns := convert[int32](wide)
	for k, j := range wide {
		if j != int64(columns[k]) {
			columns[k] = -1
		}
	}
	return columns, err
}

// checkSquare returns an error unless a can be some rows of a square matrix of that size.
func (a blockCSR) checkSquare(size int) error {
	if a.bx != a.by {
		return rcBadBlockSize.errorf("the blocks are %d×%d, not square", a.bx, a.by)
	}
	return a.checkColumns(size)
}

func (a blockCSR) checkColumns(count int) error {
	for k, j := range a.used() {
		if int(j) >= count {
			return invalidf("entry %d is in column %d, and the columns are 0 to %d", k, j, count-1)
		}
	}
	return nil
}

// block is one block of a matrix, with its values as widen has them.
type block struct {
	row, column int32
	values      []float64
}

// blocks yields all of a's, which are of type t, and in the rows from first on.
func (a blockCSR) blocks(t scalar, first int) iter.Seq[block] {
	return func(yield func(block) bool) {
		values, diagonal, size := widen(t, a.values), widen(t, a.diagonal), a.bx*a.by*t.parts()
		for i := range a.n() {
			row := int32(first + i)
			if a.diagonal != nil && !yield(block{row, row, diagonal[i*size:][:size]}) {
				return
			}
			for k := int(a.offsets[i]); k < int(a.offsets[i+1]); k++ {
				if !yield(block{row, a.columns[k], values[k*size:][:size]}) {
					return
				}
			}
		}
	}
}
