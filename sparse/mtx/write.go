package mtx

import (
	"bufio"
	"fmt"
	"io"
	"strconv"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/internal/csr"
)

const writeBuffer = 64 << 10

// Write writes a as a general coordinate file, row by row. Read gives back the same
// pattern, explicit zeros included, and the same bits. One rank's Rows are written
// as a matrix of just those rows, with the columns of the whole.
func Write(w io.Writer, a sparse.Matrix) error {
	if errs.Missing(w) || errs.Missing(a) {
		return errs.Invalid("the writer or the matrix is nil")
	}
	m, _ := a.(*sparse.CSR)
	var names []int64
	if part, ok := a.(*sparse.Rows); ok {
		m, names = part.Compact()
	}
	rows, cols := a.Dims()
	offsets, columns, values := m.Offsets(), m.Columns(), m.Values()

	out := bufio.NewWriterSize(w, writeBuffer)
	line := fmt.Appendf(nil, "%s\n%d %d %d\n", exampleBanner, rows, cols, len(values))
	_, _ = out.Write(line) // later calls return the first error
	for i := range rows {
		for k := offsets[i]; k < offsets[i+1]; k++ {
			j := int64(columns[k])
			if names != nil {
				j = names[j]
			}
			line = append(strconv.AppendInt(line[:0], int64(i)+1, 10), ' ')
			line = append(strconv.AppendInt(line, j+1, 10), ' ')
			line = appendValue(line, values[k])
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// WriteArray writes a as a general array file, with as many digits as bring
// each value back exactly. It writes nothing unless every value is finite.
func WriteArray(w io.Writer, a *Array) error {
	if errs.Missing(w) || a == nil {
		return errs.Invalid("the writer or the array is nil")
	}
	if min(a.Rows, a.Cols) < 0 || max(a.Rows, a.Cols) > sparse.MaxSize || a.Rows*a.Cols != len(a.Values) {
		return errs.Invalid("%d values do not make a %d×%d array", len(a.Values), a.Rows, a.Cols)
	}
	for k, v := range a.Values {
		if !csr.Finite(v) {
			return errs.Invalid("the value in row %d, column %d is %v", k%a.Rows+1, k/a.Rows+1, v)
		}
	}
	out := bufio.NewWriterSize(w, writeBuffer)
	line := fmt.Appendf(nil, "%%%%MatrixMarket matrix array real general\n%d %d\n", a.Rows, a.Cols)
	_, _ = out.Write(line) // Flush returns the first error
	for _, v := range a.Values {
		line = appendValue(line[:0], v)
		_, _ = out.Write(line)
	}
	return out.Flush()
}

// appendValue ends a line with the fewest digits that read back as v.
func appendValue(line []byte, v float64) []byte {
	return append(strconv.AppendFloat(line, v, 'e', -1, 64), '\n')
}
