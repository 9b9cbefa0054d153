package mtx

import (
	"fmt"

	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/internal/csr"
)

// Empty rows take memory but no room in a file, so their number is tied to what
// the file does hold.
const (
	freeCells     = 1 << 20
	cellsPerEntry = 16
)

// all yields every entry of the matrix, mirror images and repeats included.
func (f *file) all(yield func(entry)) {
	both := func(e entry) {
		yield(e)
		if f.mirrored(e.row, e.col) {
			yield(entry{e.col, e.row, f.sign * f.mirror * e.value})
		}
	}
	for _, e := range f.entries {
		both(e)
	}
	for _, piece := range f.pieces {
		for _, e := range piece {
			both(e)
		}
	}
	for k, v := range f.diagonal {
		row := k / f.blockRows
		yield(entry{int32(row), int32(row - row%f.blockRows + k%f.blockRows), v})
	}
	for col, rest := 0, f.values; len(rest) > 0; col++ {
		top := 0
		if f.mirror > 0 {
			top = col
		} else if f.mirror < 0 {
			top = col + 1
		}
		for k, v := range rest[:f.rows-top] {
			if v != 0 || f.other != nil && f.other.values[len(f.values)-len(rest)+k] != 0 {
				both(entry{int32(top + k), int32(col), v})
			}
		}
		rest = rest[f.rows-top:]
	}
}

// afford checks that the file is big enough to justify that many cells.
func (f *file) afford(cells int, what string) error {
	if held := f.count + len(f.diagonal); cells > freeCells+cellsPerEntry*held {
		return f.fail("the size line claims %d %s for only %d entries, and the limit is %d plus %d an entry", cells, what, held, freeCells, cellsPerEntry)
	}
	return nil
}

func (f *file) sparse() (*sparse.CSR, error) {
	a, err := f.assemble(0, f.rows)
	if err != nil {
		return nil, err
	}
	return (*sparse.CSR)(csr.Adopt(a, nil)), nil
}

// assemble sorts the entries of the rows from lo up to hi into those rows, by counting.
func (f *file) assemble(lo, hi int) (a csr.Arrays, err error) {
	if err := f.afford(f.rows, "rows"); err != nil {
		return a, err
	}
	rows := hi - lo
	// Row i is counted at i+2. Summed, next[i+1] is where it starts, and once it
	// is filled, where it ends.
	next, total := make([]int32, rows+2), 0
	f.all(func(e entry) {
		if i := int(e.row) - lo; i >= 0 && i < rows {
			next[i+2]++
			total++
		}
	})
	if total > sparse.MaxSize {
		return a, f.fail("the whole matrix has %d entries, over the limit of %d", total, sparse.MaxSize)
	}
	for i := 2; i < len(next); i++ {
		next[i] += next[i-1]
	}
	a = csr.Arrays{Rows: rows, Cols: f.cols, Offsets: next[:rows+1], Columns: make([]int32, total), Values: make([]float64, total)}
	f.all(func(e entry) {
		if i := int(e.row) - lo; i >= 0 && i < rows {
			k := next[i+1]
			a.Columns[k], a.Values[k], next[i+1] = e.col, e.value, k+1
		}
	})
	if !a.Normal() {
		a.Normalize(nil)
		if i, k, found := a.NonFinite(); found {
			return a, f.overflow(lo+i, int(a.Columns[k]))
		}
	}
	return a, nil
}

func (f *file) dense() (values []float64, err error) {
	if f.array && f.mirror == 0 {
		return f.values, nil
	}
	if err := f.afford(f.rows*f.cols, "values"); err != nil {
		return nil, err
	}
	values = make([]float64, f.rows*f.cols)
	f.all(func(e entry) {
		sum := &values[int(e.col)*f.rows+int(e.row)]
		*sum += e.value
		if !csr.Finite(*sum) && err == nil {
			err = f.overflow(int(e.row), int(e.col))
		}
	})
	return values, err
}

func (f *file) overflow(row, col int) error {
	return f.fail("the sum of the entries at (%d, %d) is not a finite number", row+f.base, col+f.base)
}

// fail describes a fault of the matrix as a whole, which is laid at its size line.
func (f *file) fail(format string, args ...any) error {
	return &ParseError{f.sizeLine, fmt.Sprintf(format, args...)}
}
