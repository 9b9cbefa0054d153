package dist

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Matrix is one rank's rows of a matrix, as set-up works on it.
//
// An operation's result lives in its Env. It may share its operands' memory and
// halos, and then lasts no longer than they do, unless it says that it stands alone.
type Matrix struct {
	ops.Matrix
	// Layout is that of the rows, or in a block matrix of the nodes. Any beyond its own are copies of other ranks'.
	Layout Layout
	// Halo numbers the columns.
	Halo *Halo

	// withGhostRows, if not nil, is the same arrays with the rows that MakeProlongator has put after these.
	withGhostRows *ops.Matrix
	// transposed, if not nil, is what WithTranspose has kept.
	transposed *ops.Matrix
	// partial, if not nil, makes this a restriction that only ToSELL can take.
	partial *partialRows
}

// With returns a matrix of a's shape and m's entries.
func (a Matrix) With(m ops.Matrix) Matrix { return Matrix{Matrix: m, Layout: a.Layout, Halo: a.Halo} }

// NewMatrix takes over a, which is this rank's rows of a square matrix. Column j
// of a is column names[j] of the whole, or if there are no names, column j.
func NewMatrix(e *local.Env, a ops.Matrix, rows Layout, names []int64) Matrix {
	if e.Alone() && (names == nil || len(names) == rows.LocalLen()) { // then column j is column j
		return Matrix{Matrix: a, Layout: rows, Halo: rows.NoGhosts()}
	}
	n := columnMap{global: func(j int32) int64 { return int64(j) }}
	if names != nil {
		n.global = func(j int32) int64 { return names[j] }
	}
	lo := sort.Search(a.Cols, func(j int) bool { return n.global(int32(j)) >= rows.First() })
	run := sort.Search(min(rows.LocalLen(), a.Cols-lo), func(k int) bool { return n.global(int32(lo+k)) > rows.First()+int64(k) })
	n.own = ops.Range{Lo: lo, Hi: lo + run}
	return compressColumns(e, a, rows, rows, n)
}

// MakeProlongator has build make a prolongator of a, and returns it with its entries in out.
// It keeps beside them the other ranks' rows that Galerkin needs. Galerkin would
// otherwise hold a second copy, just when memory peaks, and fetch them at each refresh.
func MakeProlongator(e, out *local.Env, a Matrix, build func(*work.Scope) Matrix) Matrix {
	if e.Alone() {
		return build(out.Scope)
	}
	tmp := e.Sub()
	defer tmp.Close()
	p := build(tmp.Scope)
	long := withGhostRows(e, out, tmp.Scope, p, a.Halo)
	return Matrix{Matrix: firstRows(long.Matrix, p.Matrix), Layout: p.Layout, Halo: long.Halo, withGhostRows: &long.Matrix}
}

// firstRows returns the part of long that is a copy of short.
func firstRows(long, short ops.Matrix) ops.Matrix {
	long.Rows, long.Offsets.Len, long.Columns.Len, long.Values.Len = short.Rows, short.Offsets.Len, short.Columns.Len, short.Values.Len
	return long
}

// Agglomerate gives a prolongator a halo of its own, in place. If that is small, its
// elements move to fewer ranks, and if whole, to one. move takes there a vector that has width numbers for each element.
func Agglomerate(e *local.Env, p Matrix, whole bool) (_ Matrix, move func(to *local.Env, v ops.Vec, width int) ops.Vec) {
	from := p.Halo.Layout
	grouped := from.agglomerated(whole, fewestRows(e))
	switch {
	case e.Alone():
	case slices.Equal(from.starts, grouped.starts):
		p.Halo = newHalo(e, from, p.Halo.ghosts)
	default:
		long := compressColumns(e, *cmp.Or(p.withGhostRows, &p.Matrix), p.Layout, grouped, p.Halo.columnMap(grouped))
		p.Cols, p.Halo = long.Cols, long.Halo
		if p.withGhostRows != nil {
			p.withGhostRows = &long.Matrix
		}
	}
	return p, func(to *local.Env, v ops.Vec, width int) ops.Vec {
		from, grouped := from.Times(width), grouped.Times(width)
		moved, tmp := to.Vec(grouped.LocalLen()), to.Sub()
		defer tmp.Close()
		// A rank that keeps anything keeps its own, and takes what follows.
		s := rangeHalo(tmp, from, grouped.First(), grouped.First()+int64(moved.Len))
		to.Copy(moved, WithGhosts(tmp, s, v).Slice(0, moved.Len))
		return moved
	}
}
