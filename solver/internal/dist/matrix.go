package dist

import (
	"cmp"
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
}

// With returns a matrix of a's shape and m's entries.
func (a Matrix) With(m ops.Matrix) Matrix { return Matrix{Matrix: m, Layout: a.Layout, Halo: a.Halo} }

// NewMatrix takes over a, which is this rank's rows of a square matrix. Column j
// of a is column names[j] of the whole, or if there are no names, column j.
func NewMatrix(e *local.Env, a ops.Matrix, rows Layout, names []int64) Matrix {
	if e.Alone() && names == nil {
		return Matrix{Matrix: a, Layout: rows, Halo: rows.NoGhosts()}
	}
	n := columnMap{global: func(j int32) int64 { return int64(j) }}
	if names != nil {
		n.global = func(j int32) int64 { return names[j] }
	}
	n.lo = int32(sort.Search(a.Cols, func(j int) bool { return n.global(int32(j)) >= rows.First() }))
	for int(n.run) < min(rows.LocalLen(), a.Cols-int(n.lo)) && n.global(n.lo+n.run) == rows.First()+int64(n.run) {
		n.run++
	}
	return compressColumns(e, a, rows, rows, n)
}

// A columnMap gives each column's global index. The run of columns from lo on is
// a rank's first own elements, in order. Nearly all entries lie there, and need no call.
type columnMap struct {
	global  func(int32) int64
	lo, run int32
}

func (n columnMap) inRun(j int32) bool { return uint32(j-n.lo) < uint32(n.run) }

// columnMap is that of s's columns, for l.
func (s *Halo) columnMap(l Layout) columnMap {
	n := columnMap{global: s.Global}
	if s.First() == l.First() {
		n.run = int32(min(s.LocalLen(), l.LocalLen()))
	}
	return n
}

// compressColumns renumbers a's columns, in place, in a halo that has just those in use.
func compressColumns(e *local.Env, a ops.Matrix, rows, columns Layout, n columnMap) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	h := tmp.FetchInts(a.Columns)
	s := newHalo(e, columns, ghostColumns(tmp, h, columns, n))
	return Matrix{Matrix: renumber(e, a, h, n, s), Layout: rows, Halo: s}
}

// ghostColumns lists the global indices of those columns that are other ranks' in l.
func ghostColumns(e *local.Env, columns []int32, l Layout, n columnMap) []int64 {
	if e.Failed() {
		return nil
	}
	count := 0
	for _, j := range columns {
		if !n.inRun(j) && !l.owns(n.global(j)) {
			count++
		}
	}
	list := work.Make[int64](e.Scope, count)[:0]
	for k := 0; len(list) < cap(list); k++ {
		if j := columns[k]; !n.inRun(j) && !l.owns(n.global(j)) {
			list = append(list, n.global(j))
		}
	}
	return list
}

// renumber moves a, whose fetched columns are given, into another halo.
func renumber(e *local.Env, a ops.Matrix, columns []int32, n columnMap, to *Halo) ops.Matrix {
	e.Scope.Split(len(columns), 1, func(_, lo, hi int) {
		for k, j := range columns[lo:hi] {
			if n.inRun(j) {
				columns[lo+k] = j - n.lo
			} else {
				columns[lo+k] = to.index(n.global(j))
			}
		}
	})
	local.PutBack(e, a.Columns.Ptr, columns)
	a.Cols = to.Len()
	return a
}

// MergeHalos gives a and b, whose columns have one layout, one halo. It changes their entries in place.
func MergeHalos(e *local.Env, a, b *Matrix) {
	if e.Alone() {
		return
	}
	tmp := e.Sub()
	defer tmp.Close()
	both := newHalo(e, a.Halo.Layout, a.Halo.ghosts, b.Halo.ghosts)
	for _, m := range [...]*Matrix{a, b} {
		m.Matrix, m.Halo = renumber(e, m.Matrix, tmp.FetchInts(m.Columns), m.Halo.columnMap(both.Layout), both), both
	}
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
	long := withGhostRows(e, out, p, a.Halo)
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
	grouped := from.agglomerated(whole)
	if !e.Alone() {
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
