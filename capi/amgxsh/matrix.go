//go:build linux && cgo

package main

import "C"

import (
	"cmp"
	"errors"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// matrix keeps what was uploaded, which need not be a system that can be solved, and gives it to
// the solver when it is first used. It lasts until its handle and its solvers have let go of it.
type matrix struct {
	resident
	layout
	rows   blockCSR // the columns are those of the whole, in the order of the layout
	local  []int32  // the columns as they were uploaded, if that was with maps
	maps   []neighbour
	mapped bool // uploads are to use maps, of which this rank may have none
	placed *solver.Matrix
	users  int
}

// layout is a rank's place in a matrix, whose rows are those of its ranks in turn.
type layout struct {
	ranks        comm.Comm
	first, total int
}

func (*matrix) kind() (string, code) { return "matrix", rcBadMode }

// assign gives A new rows.
func (A *matrix) assign(rows blockCSR, l layout) error {
	A.rows, A.layout, A.local = rows, l, nil
	return A.unplace()
}

func (A *matrix) unplace() error {
	placed := A.placed
	A.placed = nil
	return placed.Close()
}

func (A *matrix) release() error {
	if A.users--; A.users > 0 {
		return nil
	}
	return A.unplace()
}

func (A *matrix) checkSolvable() error {
	if A.total == 0 {
		return invalidf("the matrix has not been uploaded")
	}
	return A.rows.checkSquare(A.total)
}

// place sets A.placed. It is collective.
func (A *matrix) place() error {
	if A.placed != nil {
		return nil
	}
	var rows sparse.Matrix
	err := together(A.ranks, func() (err error) {
		if err = A.checkSolvable(); err == nil {
			rows, err = A.mode.matrix.rows(A.rows, A.first, A.total)
		}
		return err
	})
	if err != nil {
		return err
	}
	instance, err := A.r.instance(A.site, A.ranks)
	if err == nil {
		A.placed, err = instance.NewMatrix(ctx, rows)
	}
	return err
}

// checkVector returns an error unless v has an element for each of this rank's rows.
func (A *matrix) checkVector(name string, v *vector) error {
	if rows := A.rows.n() * A.rows.bx; v.len() != rows {
		return invalidf("%s has %d elements, and the matrix %d rows", name, v.len(), rows)
	}
	return nil
}

//export AMGX_matrix_create
func AMGX_matrix_create(out address, h handle, mode int32) code {
	return createResident(out, h, mode, func(o resident) (*matrix, error) {
		return &matrix{resident: o, layout: layout{ranks: o.r.alone}, rows: noRows, users: 1}, nil
	})
}

//export AMGX_matrix_destroy
func AMGX_matrix_destroy(h handle) code { return destroy(h, (*matrix).release) }

//export AMGX_matrix_upload_all
func AMGX_matrix_upload_all(h handle, n, nnz, bx, by int32, offsets, columns, values, diagonal address) code {
	return with(h, func(A *matrix) error {
		u := upload{n, nnz, bx, by, offsets, columns, values, diagonal, false}
		if A.mapped {
			return A.uploadWithMaps(u)
		}
		if n < 1 {
			return invalidf("a matrix cannot have %d rows", n)
		}
		rows, err := u.read(A.resident)
		if err != nil {
			return err
		}
		return A.assign(rows, layout{A.r.alone, 0, rows.n()})
	})
}

//export AMGX_matrix_replace_coefficients
func AMGX_matrix_replace_coefficients(h handle, n, nnz int32, values, diagonal address) code {
	return with(h, func(A *matrix) error {
		next := A.rows
		var update sparse.Matrix
		err := together(A.ranks, func() (err error) {
			switch {
			case int(n) != next.n() || int(nnz) != len(next.columns):
				return invalidf("the matrix has %d rows and %d blocks, not %d and %d", next.n(), len(next.columns), n, nnz)
			case diagonal != 0 && next.diagonal == nil:
				return invalidf("there is a diagonal, and the matrix was uploaded without one")
			}
			if values != 0 {
				next.values, err = fetch[byte](A.r, "values", values, len(next.values))
			}
			if diagonal != 0 && err == nil {
				next.diagonal, err = fetch[byte](A.r, "diagonal", diagonal, len(next.diagonal))
			}
			if A.placed != nil && err == nil {
				update, err = A.mode.matrix.rows(next, A.first, A.total)
			}
			return err
		})
		if err != nil {
			return err
		}
		if A.placed != nil {
			if err := A.placed.Update(ctx, update); err != nil {
				return errors.Join(err, A.unplace()) // its next use places the old coefficients again
			}
		}
		A.rows = next
		return nil
	})
}

//export AMGX_matrix_get_size
func AMGX_matrix_get_size(h handle, n, bx, by address) code {
	return with(h, func(A *matrix) error {
		setInt("n", n, A.rows.n())
		setInt("block_x", bx, A.rows.bx)
		setInt("block_y", by, A.rows.by)
		return nil
	})
}

//export AMGX_matrix_get_nnz
func AMGX_matrix_get_nnz(h handle, nnz address) code {
	return with(h, func(A *matrix) error {
		setInt("nnz", nnz, len(A.rows.columns))
		return nil
	})
}

//export AMGX_matrix_download_all
func AMGX_matrix_download_all(h handle, offsets, columns, values, diagonal address) code {
	return with(h, func(A *matrix) error {
		if diagonal != 0 || A.rows.diagonal != nil {
			*foreign.At[address]("diagonal", diagonal) = 0
		}
		err := cmp.Or(deliver(A.r, "row_ptrs", offsets, A.rows.offsets), deliver(A.r, "columns", columns, A.localColumns()),
			deliver(A.r, "values", values, A.rows.values))
		if err == nil && A.rows.diagonal != nil {
			*foreign.At[address]("diagonal", diagonal), err = cCopy(A.rows.diagonal)
		}
		return err
	})
}

//export AMGX_matrix_vector_multiply
func AMGX_matrix_vector_multiply(h, hx, hy handle) code {
	return with(h, func(A *matrix) (err error) {
		var x, y *vector
		var in, out *buffer.Buffer[float64] // in double precision, which is all that Apply takes
		defer func() { err = errors.Join(err, in.Close(), out.Close()) }()
		err = together(A.ranks, func() (err error) {
			if x, y, err = vectorPair(A.resident, hx, hy); err != nil {
				return err
			}
			if err := A.checkVector("x", x); err != nil {
				return err
			}
			if in, err = x.widened(); err == nil {
				out, err = buffer.New[float64](in.Len(), A.stream, A.memory)
			}
			return err
		})
		if err == nil {
			err = A.place()
		}
		if err == nil {
			err = A.placed.Apply(ctx, solver.VectorOf(out), solver.VectorOf(in), A.stream)
		}
		if err != nil {
			return err
		}
		return y.setWidened(A.rows.n(), A.rows.bx, out)
	})
}

// The next three are hints that Weir has no use for: it colours and coarsens by the matrix alone.

//export AMGX_matrix_set_boundary_separation
func AMGX_matrix_set_boundary_separation(h handle, _ int32) code {
	return with(h, func(*matrix) error { return nil })
}

//export AMGX_matrix_attach_coloring
func AMGX_matrix_attach_coloring(h handle, colours address, n, _ int32) code {
	return with(h, func(*matrix) error {
		foreign.View[int32]("colours", colours, int(n))
		return nil
	})
}

//export AMGX_matrix_attach_geometry
func AMGX_matrix_attach_geometry(h handle, x, y, _ address, n int32) code {
	return with(h, func(*matrix) error {
		foreign.View[float64]("x", x, int(n))
		foreign.View[float64]("y", y, int(n))
		return nil
	})
}
