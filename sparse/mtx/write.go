package mtx

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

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
	banner, imaginary := exampleBanner, []float64(nil)
	if typed, ok := a.(interface{ Parts() (re, im sparse.Matrix) }); ok {
		var im sparse.Matrix
		if a, im = typed.Parts(); im != nil {
			m, _ := compact(im)
			banner, imaginary = strings.Replace(banner, "real", "complex", 1), m.Values()
		}
	}
	m, names := compact(a)
	rows, cols := a.Dims()
	offsets, columns, values := m.Offsets(), m.Columns(), m.Values()

	out := bufio.NewWriterSize(w, writeBuffer)
	line := fmt.Appendf(nil, "%s\n%d %d %d\n", banner, rows, cols, len(values))
	_, _ = out.Write(line) // later calls return the first error
	for i := range rows {
		for k := offsets[i]; k < offsets[i+1]; k++ {
			j := int64(columns[k])
			if names != nil {
				j = names[j]
			}
			line = appendValues(appendPlace(line[:0], int64(i), j), values, imaginary, int(k))
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func compact(a sparse.Matrix) (m *sparse.CSR, names []int64) {
	if rows, ok := a.(*sparse.Rows); ok {
		return rows.Compact()
	}
	return a.(*sparse.CSR), nil
}

// WriteArray writes a as a general array file, with as many digits as bring
// each value back exactly. It writes nothing unless every value is finite.
func WriteArray(w io.Writer, a *Array) error { return WriteComplexArray(w, a, nil) }

// WriteComplexArray is WriteArray for real and imaginary parts of one size. If im is nil the file is real.
func WriteComplexArray(w io.Writer, re, im *Array) error {
	if errs.Missing(w) || re == nil {
		return errs.Invalid("the writer or the array is nil")
	}
	parts, field := []*Array{re}, "real"
	if im != nil {
		parts, field = append(parts, im), "complex"
	}
	for _, part := range parts {
		if err := part.check(); err != nil {
			return err
		}
		if part.Rows != re.Rows || part.Cols != re.Cols {
			return errs.Invalid("the real parts are %d×%d, and the imaginary ones %d×%d", re.Rows, re.Cols, im.Rows, im.Cols)
		}
	}
	out := bufio.NewWriterSize(w, writeBuffer)
	line := fmt.Appendf(nil, "%%%%MatrixMarket matrix array %s general\n%d %d\n", field, re.Rows, re.Cols)
	_, _ = out.Write(line) // Flush returns the first error
	for k := range re.Values {
		line = appendValues(line[:0], re.Values, cmp.Or(im, &Array{}).Values, k)
		_, _ = out.Write(line)
	}
	return out.Flush()
}

func (a *Array) check() error {
	if min(a.Rows, a.Cols) < 0 || max(a.Rows, a.Cols) > sparse.MaxSize || a.Rows*a.Cols != len(a.Values) {
		return errs.Invalid("%d values do not make a %d×%d array", len(a.Values), a.Rows, a.Cols)
	}
	for k, v := range a.Values {
		if !csr.Finite(v) {
			return errs.Invalid("the value in row %d, column %d is %v", k%a.Rows+1, k/a.Rows+1, v)
		}
	}
	return nil
}

// appendPlace starts a line with a row and a column, which it is given counted from 0.
func appendPlace(line []byte, i, j int64) []byte {
	line = append(strconv.AppendInt(line, i+1, 10), ' ')
	return append(strconv.AppendInt(line, j+1, 10), ' ')
}

// appendValues ends a line with value k, and its imaginary part if there are any, in the fewest digits that read back alike.
func appendValues(line []byte, re, im []float64, k int) []byte {
	line = strconv.AppendFloat(line, re[k], 'e', -1, 64)
	if len(im) > 0 {
		line = strconv.AppendFloat(append(line, ' '), im[k], 'e', -1, 64)
	}
	return append(line, '\n')
}
