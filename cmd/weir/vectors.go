package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/mtx"
)

// vectors are columns of one length, as their real and imaginary parts. im is empty if they are real.
type vectors struct{ re, im [][]float64 }

func (v vectors) isComplex() bool { return len(v.im) > 0 }

// slice returns a copy of the rows from lo up to hi.
func (v vectors) slice(lo, hi int) (part vectors) {
	for _, column := range v.re {
		part.re = append(part.re, slices.Clone(column[lo:hi]))
	}
	for _, column := range v.im {
		part.im = append(part.im, slices.Clone(column[lo:hi]))
	}
	return part
}

func filled(rows, cols int, value float64) [][]float64 {
	columns := make([][]float64, cols)
	for k := range columns {
		columns[k] = slices.Repeat([]float64{value}, rows)
	}
	return columns
}

func oneColumn(v []float64) [][]float64 {
	if v == nil {
		return nil
	}
	return [][]float64{v}
}

// columnsOf returns a copy of the rows of a from lo up to hi, or nil if there is no a.
func columnsOf(a *mtx.Array, lo, hi int) (columns [][]float64) {
	for k := 0; a != nil && k < a.Cols; k++ {
		columns = append(columns, slices.Clone(a.Values[k*a.Rows:][lo:hi]))
	}
	return columns
}

// joinParts returns v as numbers of type T. If that is float64, they are v's own.
func joinParts[T sparse.Scalar](v vectors) [][]T {
	if same, ok := any(v.re).([][]T); ok {
		return same
	}
	columns := make([][]T, len(v.re))
	for k, re := range v.re {
		columns[k] = make([]T, len(re))
		for i, x := range re {
			z := complex(x, 0)
			if v.isComplex() {
				z = complex(x, v.im[k][i])
			}
			switch to := any(&columns[k][i]).(type) {
			case *float32:
				*to = float32(x)
			case *complex64:
				*to = complex64(z)
			case *complex128:
				*to = z
			}
		}
	}
	return columns
}

// splitParts undoes joinParts.
func splitParts[T sparse.Scalar](columns [][]T) (v vectors) {
	if same, ok := any(columns).([][]float64); ok {
		return vectors{re: same}
	}
	for _, column := range columns {
		re, im := make([]float64, len(column)), make([]float64, len(column))
		for i := range column {
			switch from := any(&column[i]).(type) {
			case *float32:
				re[i] = float64(*from)
			case *complex64:
				re[i], im[i] = float64(real(*from)), float64(imag(*from))
			case *complex128:
				re[i], im[i] = real(*from), imag(*from)
			}
		}
		v.re = append(v.re, re)
		if _, isReal := any(column).([]float32); !isReal {
			v.im = append(v.im, im)
		}
	}
	return v
}

// readArray reads the file of a flag. im is nil if it is real.
func (j *matrixJob) readArray(ctx context.Context, flag, path string) (re, im *mtx.Array, err error) {
	re, err = readFile(ctx, j.console, path, func(r io.Reader) (re *mtx.Array, err error) {
		re, im, err = mtx.ReadComplexArray(r)
		return re, err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("%s %w", flag, err)
	}
	return re, im, nil
}

func (j *matrixJob) readRealArray(ctx context.Context, flag, path string) (*mtx.Array, error) {
	re, im, err := j.readArray(ctx, flag, path)
	if im != nil {
		err = notReal(flag, path)
	}
	return re, err
}

func notReal(flag, path string) error {
	return fmt.Errorf("%s %s: its values are complex, but must be real", flag, path)
}

// readVectors returns this rank's share of each column of a file. A single row is one vector too.
func (j *matrixJob) readVectors(ctx context.Context, flag, path string, rows int) (vectors, error) {
	re, im, err := j.readArray(ctx, flag, path)
	switch {
	case err != nil:
		return vectors{}, err
	case len(re.Values) == rows && min(re.Rows, re.Cols) <= 1:
		re.Rows, re.Cols = rows, 1
		if im != nil {
			im.Rows, im.Cols = rows, 1
		}
	case re.Rows != rows || len(re.Values) == 0:
		return vectors{}, fmt.Errorf("%s %s: its size is %d×%d, but the matrix has %d rows", flag, path, re.Rows, re.Cols, rows)
	}
	lo, hi := j.share(rows, j.world.Rank())
	v := vectors{columnsOf(re, lo, hi), columnsOf(im, lo, hi)}
	return v, j.move(ctx, (*partition.Plan).Forward, v.re, v.im)
}

func (j *matrixJob) readRealVectors(ctx context.Context, flag, path string, rows int) ([][]float64, error) {
	v, err := j.readVectors(ctx, flag, path, rows)
	if v.isComplex() {
		err = notReal(flag, path)
	}
	return v.re, err
}

// writeOut has rank 0 write the vectors of which each rank has its share to the file of --out, unless they have been abandoned.
func (j *matrixJob) writeOut(ctx context.Context, v vectors, rows int, abandoned bool) error {
	if err := j.move(context.WithoutCancel(ctx), (*partition.Plan).Back, v.re, v.im); err != nil {
		return unwritten("--out", err)
	}
	var parts [2]*mtx.Array
	for p, columns := range [...][][]float64{v.re, v.im} {
		if len(columns) > 0 {
			parts[p] = &mtx.Array{Rows: rows, Cols: len(columns)}
		}
		for _, column := range columns {
			whole, err := j.gather(column, rows)
			if err != nil {
				return unwritten("--out", err)
			}
			parts[p].Values = append(parts[p].Values, whole...)
		}
	}
	if abandoned || j.world.Rank() > 0 {
		return nil
	}
	return unwritten("--out", writeFile(ctx, j.out, func(w io.Writer) error { return mtx.WriteComplexArray(w, parts[0], parts[1]) }))
}
