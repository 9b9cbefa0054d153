package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/mtx"
)

// A matrix is a square matrix on the host, with what its file and the flags say of it.
type matrix struct {
	name       string
	rows       int           // of the whole
	blockSize  int           // the file's own, until the flags have been heard
	re, im     sparse.Matrix // im is nil if it is real
	rhs, guess vectors       // the file's own, if any
	moved      bool          // the rows have been repartitioned

	// These two are for the solver.
	entries sparse.Matrix
	options []solver.MatrixOption
}

// blame puts the matrix's name before an error that says that it is invalid.
func (m *matrix) blame(err error) error {
	switch {
	case !errors.Is(err, device.ErrInvalid):
		return err
	case m.moved:
		return fmt.Errorf("%s, as repartitioned (--keep-order keeps the file's row numbers): %w", m.name, err)
	}
	return fmt.Errorf("%s: %w", m.name, err)
}

// readMatrix returns this rank's rows of the job's matrix. It settles how the team shares rows.
func (j *matrixJob) readMatrix(ctx context.Context) (m *matrix, err error) {
	var coords *mtx.Array
	if j.coords != "" {
		if coords, err = j.readRealArray(ctx, "--coords", j.coords); err != nil {
			return nil, err
		}
	}
	if j.path != "" {
		m, err = j.readMatrixFile(ctx, j.path, func(rows, own int) int { return j.blockSizeFor(rows, own, coords) })
	} else {
		m, err = j.buildMatrix()
	}
	if err != nil {
		return nil, err
	}
	if err := j.settleBlockSize(m, coords); err != nil {
		return nil, err
	}
	j.unit = m.blockSize
	lo, hi := j.share(m.rows, j.world.Rank())
	if whole, ok := m.re.(*sparse.CSR); ok && j.world.Size() > 1 {
		if m.re, err = whole.Slice(lo, hi); err != nil {
			return nil, err
		}
	}
	axes := columnsOf(coords, lo/m.blockSize, hi/m.blockSize)
	if err := j.repartition(ctx, m, axes); err != nil {
		return nil, err
	}
	if m.options, err = j.readSpaces(ctx, m.rows); err != nil {
		return nil, err
	}
	m.options = append(m.options, solver.WithBlockSize(m.blockSize))
	if coords != nil {
		m.options = append(m.options, solver.WithCoordinates(axes...))
	}
	return m, nil
}

func (j *matrixJob) buildMatrix() (*matrix, error) {
	rank, ranks := j.world.Rank(), j.world.Size()
	if j.blockSize > 1 || j.coords != "" { // the gallery's shares would split blocks
		rank, ranks = 0, 1
	}
	a, err := buildProblem(j.problem, rank, ranks)
	if err != nil {
		return nil, fmt.Errorf("--problem: %w", err)
	}
	_, rows := a.Dims()
	return &matrix{name: j.problem, rows: rows, blockSize: 1, re: a}, nil
}

// readMatrixFile reads this rank's rows of a file. unit is as in mtx.ReadShare.
func (j *matrixJob) readMatrixFile(ctx context.Context, path string, unit func(rows, blockSize int) int) (*matrix, error) {
	return readFile(ctx, j.console, path, func(r io.Reader) (*matrix, error) {
		if j.world.Size() > 1 {
			re, im, err := mtx.ReadShare(ctx, j.world, r, unit)
			if err != nil {
				return nil, j.own(err)
			}
			m := &matrix{name: path, rows: re.Rows, blockSize: re.BlockSize, re: re.Matrix}
			m.rhs.re, m.guess.re = oneColumn(re.RHS), oneColumn(re.Guess)
			if im != nil {
				m.im, m.rhs.im, m.guess.im = im.Matrix, oneColumn(im.RHS), oneColumn(im.Guess)
			}
			return m, nil
		}
		re, im, err := mtx.ReadComplex(r)
		if err != nil {
			return nil, err
		}
		rows, cols := re.Matrix.Dims()
		if rows != cols {
			return nil, fmt.Errorf("the size line gives %d rows and %d columns, but only a square matrix can be solved", rows, cols)
		}
		m := &matrix{name: path, rows: rows, blockSize: re.BlockSize, re: re.Matrix}
		m.rhs.re, m.guess.re = oneColumn(re.RHS), oneColumn(re.Guess)
		if im != nil {
			m.im, m.rhs.im, m.guess.im = im.Matrix, oneColumn(im.RHS), oneColumn(im.Guess)
		}
		return m, nil
	})
}

// blockSizeFor takes it from --block-size, else from the matrix's file, else from the number of nodes.
func (j *matrixJob) blockSizeFor(rows, own int, coords *mtx.Array) int {
	if own > sparse.MaxBlockSize {
		own = 1
	}
	if coords != nil && own == 1 && coords.Rows > 0 && rows%coords.Rows == 0 && rows/coords.Rows <= sparse.MaxBlockSize {
		own = max(rows/coords.Rows, 1)
	}
	return cmp.Or(j.blockSize, own)
}

// settleBlockSize sets and checks m's.
func (j *matrixJob) settleBlockSize(m *matrix, coords *mtx.Array) error {
	if j.blockSize == 0 && m.blockSize > sparse.MaxBlockSize {
		j.warn(m.name, fmt.Sprintf("its blocks of %d rows are over the limit of %d, and are taken as scalars", m.blockSize, sparse.MaxBlockSize))
	}
	m.blockSize = j.blockSizeFor(m.rows, m.blockSize, coords)
	switch {
	case m.rows%m.blockSize != 0:
		return fmt.Errorf("--block-size %d does not divide the %d rows of %s", m.blockSize, m.rows, m.name)
	case coords != nil && (coords.Cols < 1 || coords.Cols > 3):
		return fmt.Errorf("--coords %s: its size is %d×%d, but it needs a row for each node and a column for each of 1 to 3 axes", j.coords, coords.Rows, coords.Cols)
	case coords != nil && coords.Rows*m.blockSize != m.rows:
		return fmt.Errorf("--coords %s: it has %d nodes, but the matrix has %d rows at a block size of %d", j.coords, coords.Rows, m.rows, m.blockSize)
	}
	return nil
}

// readSpaces reads what the user knows of the matrix's null space.
func (j *matrixJob) readSpaces(ctx context.Context, rows int) (options []solver.MatrixOption, err error) {
	if j.nearNullSpace != "" {
		vectors, err := j.readRealVectors(ctx, "--near-null-space", j.nearNullSpace, rows)
		if err != nil {
			return nil, err
		}
		options = append(options, solver.WithNearNullSpace(vectors...))
	}
	if strings.EqualFold(j.nullSpace, "constant") {
		options = append(options, solver.WithConstantNullSpace())
	} else if j.nullSpace != "" {
		vectors, err := j.readRealVectors(ctx, "--null-space", j.nullSpace, rows)
		if err != nil {
			return nil, err
		}
		options = append(options, solver.WithNullSpace(vectors...))
	}
	return options, nil
}

// chooseType makes m.entries from the two parts.
func (m *matrix) chooseType(isComplex, single bool) (err error) {
	switch {
	case isComplex && single:
		m.entries, err = sparse.FromParts[complex64](m.re, m.im)
	case isComplex:
		m.entries, err = sparse.FromParts[complex128](m.re, m.im)
	case single:
		m.entries, err = sparse.FromParts[float32](m.re, nil)
	default:
		m.entries = m.re
	}
	return m.blame(err)
}

// stored returns the entries of a *sparse.CSR or a *sparse.Rows.
func stored(a sparse.Matrix) *sparse.CSR {
	if part, ok := a.(*sparse.Rows); ok {
		a, _ = part.Compact()
	}
	m, _ := a.(*sparse.CSR)
	return m
}
