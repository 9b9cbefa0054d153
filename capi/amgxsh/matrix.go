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

// assign gives m new rows.
func (m *matrix) assign(rows blockCSR, l layout) error {
	m.rows, m.layout, m.local = rows, l, nil
	return m.unplace()
}

func (m *matrix) unplace() error {
	placed := m.placed
	m.placed = nil
	return placed.Close()
}

func (m *matrix) release() error {
	m.users--
	if m.users > 0 {
		return nil
	}
	return m.unplace()
}

func (m *matrix) checkSolvable() error {
	if m.total == 0 {
		return invalidf("the matrix has not been uploaded")
	}
	return m.rows.checkSquare(m.total)
}

// place sets m.placed. It is collective.
func (m *matrix) place() error {
	if m.placed != nil {
		return nil
	}
	var rows sparse.Matrix
	err := together(m.ranks, func() (err error) {
		if err = m.checkSolvable(); err == nil {
			rows, err = m.mode.matrix.rows(m.rows, m.first, m.total)
		}
		return err
	})
	if err != nil {
		return err
	}
	instance, err := m.r.instance(m.site, m.ranks)
	if err == nil {
		m.placed, err = instance.NewMatrix(ctx, rows)
	}
	m.rows.ready = nil
	return err
}

// checkVector returns an error unless v has an element for each of this rank's rows.
func (m *matrix) checkVector(name string, v *vector) error {
	if rows := m.rows.n() * m.rows.bx; v.len() != rows {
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
	return with(h, func(m *matrix) error {
		u := upload{n, nnz, bx, by, offsets, columns, values, diagonal, false}
		if m.mapped {
			return m.uploadWithMaps(u)
		}
		if n < 1 {
			return invalidf("a matrix cannot have %d rows", n)
		}
		rows, err := u.read(m.resident, true)
		if err != nil {
			return err
		}
		return m.assign(rows.clone(m.mode.matrix), layout{m.r.alone, 0, rows.n()})
	})
}

//export AMGX_matrix_replace_coefficients
func AMGX_matrix_replace_coefficients(h handle, n, nnz int32, values, diagonal address) code {
	return with(h, func(m *matrix) error {
		next := m.rows
		next.ready = nil
		var update sparse.Matrix
		err := together(m.ranks, func() (err error) {
			switch {
			case int(n) != next.n() || int(nnz) != len(next.columns):
				return invalidf("the matrix has %d rows and %d blocks, not %d and %d", next.n(), len(next.columns), n, nnz)
			case diagonal != 0 && next.diagonal == nil:
				return invalidf("there is a diagonal, and the matrix was uploaded without one")
			}
			if values != 0 {
				next.values, err = fetch[byte](m.r, "values", values, len(next.values))
			}
			if diagonal != 0 && err == nil {
				next.diagonal, err = fetch[byte](m.r, "diagonal", diagonal, len(next.diagonal))
			}
			if m.placed != nil && err == nil {
				update, err = m.mode.matrix.rows(next, m.first, m.total)
			}
			return err
		})
		if err != nil {
			return err
		}
		if m.placed != nil {
			if err := m.placed.Update(ctx, update); err != nil {
				return errors.Join(err, m.unplace()) // its next use places the old coefficients again
			}
		}
		m.rows = next
		return nil
	})
}

//export AMGX_matrix_get_size
func AMGX_matrix_get_size(h handle, n, bx, by address) code {
	return with(h, func(m *matrix) error {
		setInt("n", n, m.rows.n())
		setInt("block_x", bx, m.rows.bx)
		setInt("block_y", by, m.rows.by)
		return nil
	})
}

//export AMGX_matrix_get_nnz
func AMGX_matrix_get_nnz(h handle, nnz address) code {
	return with(h, func(m *matrix) error {
		setInt("nnz", nnz, len(m.rows.columns))
		return nil
	})
}

//export AMGX_matrix_download_all
func AMGX_matrix_download_all(h handle, offsets, columns, values, diagonal address) code {
	return with(h, func(m *matrix) error {
		if diagonal != 0 || m.rows.diagonal != nil {
			*foreign.Result[address]("diagonal", diagonal) = 0
		}
		err := cmp.Or(deliver(m.r, "row_ptrs", offsets, m.rows.offsets), deliver(m.r, "columns", columns, m.localColumns()),
			deliver(m.r, "values", values, m.rows.values))
		if err == nil && m.rows.diagonal != nil {
			*foreign.Result[address]("diagonal", diagonal), err = cCopy(m.rows.diagonal)
		}
		return err
	})
}

//export AMGX_matrix_vector_multiply
func AMGX_matrix_vector_multiply(h, hx, hy handle) code {
	return with(h, func(m *matrix) (err error) {
		var x, y *vector
		var in, out *buffer.Buffer[float64] // in double precision, which is all that Apply takes
		defer func() { err = errors.Join(err, in.Close(), out.Close()) }()
		err = together(m.ranks, func() (err error) {
			if x, y, err = vectorPair(m.resident, hx, hy); err != nil {
				return err
			}
			if err := m.checkVector("x", x); err != nil {
				return err
			}
			if in, err = x.widened(); err == nil {
				out, err = buffer.New[float64](in.Len(), m.stream, m.memory)
			}
			return err
		})
		if err == nil {
			err = m.place()
		}
		if err == nil {
			err = m.placed.Apply(ctx, solver.VectorOf(out), solver.VectorOf(in), m.stream)
		}
		if err != nil {
			return err
		}
		return y.setWidened(m.rows.n(), m.rows.bx, out)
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
