package dist

import (
	"cmp"
	"sort"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Matrix is one rank's rows of a matrix, as set-up works on it.
//
// An operation's result lives in its Env. It may share its operands' memory and
// spaces, and then lasts no longer than they do, unless it says that it stands alone.
type Matrix struct {
	ops.Matrix
	// Layout is that of the rows. Any beyond its own are copies of other ranks'.
	Layout Layout
	// Space numbers the columns.
	Space *Space

	// longer, if not nil, is the same arrays with the rows that MakeProlongator has put after these.
	longer *ops.Matrix
	// transposed, if not nil, is what WithTranspose has kept.
	transposed *ops.Matrix
}

// With returns a matrix of a's shape and m's entries.
func (a Matrix) With(m ops.Matrix) Matrix { return Matrix{Matrix: m, Layout: a.Layout, Space: a.Space} }

// NewMatrix takes over a, which is this rank's rows of a square matrix. Column j
// of a is column names[j] of the whole, or if there are no names, column j.
func (e Env) NewMatrix(a ops.Matrix, rows Layout, names []int64) Matrix {
	if e.Alone() && names == nil {
		return Matrix{Matrix: a, Layout: rows, Space: rows.Bare()}
	}
	n := naming{global: func(j int32) int64 { return int64(j) }}
	if names != nil {
		n.global = func(j int32) int64 { return names[j] }
	}
	n.lo = int32(sort.Search(a.Cols, func(j int) bool { return n.global(int32(j)) >= rows.First() }))
	for int(n.run) < min(rows.Own(), a.Cols-int(n.lo)) && n.global(n.lo+n.run) == rows.First()+int64(n.run) {
		n.run++
	}
	return e.tighten(a, rows, rows, n)
}

// A naming gives each column's place in the whole. The run of columns from lo on is
// a rank's first own elements, in order. Nearly all entries lie there, and need no call.
type naming struct {
	global  func(int32) int64
	lo, run int32
}

func (n naming) inRun(j int32) bool { return uint32(j-n.lo) < uint32(n.run) }

// naming is that of s's columns, for l.
func (s *Space) naming(l Layout) naming {
	n := naming{global: s.Global}
	if s.First() == l.First() {
		n.run = int32(min(s.Own(), l.Own()))
	}
	return n
}

// tighten renumbers a's columns, in place, in a space that has just those in use.
func (e Env) tighten(a ops.Matrix, rows, columns Layout, n naming) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	h := tmp.FetchInts(a.Columns)
	s := e.newSpace(columns, tmp.foreign(h, columns, n))
	return Matrix{Matrix: e.renumber(a, h, n, s), Layout: rows, Space: s}
}

// foreign lists the places in the whole of those columns that are other ranks' in l.
func (e Env) foreign(columns []int32, l Layout, n naming) []int64 {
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

// renumber moves a, whose fetched columns are given, into another space.
func (e Env) renumber(a ops.Matrix, columns []int32, n naming, to *Space) ops.Matrix {
	e.Split(len(columns), 1, func(_, lo, hi int) {
		for k, j := range columns[lo:hi] {
			if n.inRun(j) {
				columns[lo+k] = j - n.lo
			} else {
				columns[lo+k] = to.local(n.global(j))
			}
		}
	})
	putBack(e, a.Columns.Ptr, columns)
	a.Cols = to.Len()
	return a
}

// Align gives a and b, whose columns have one layout, one space. It changes their entries in place.
func (e Env) Align(a, b *Matrix) {
	if e.Alone() {
		return
	}
	tmp := e.Sub()
	defer tmp.Close()
	both := e.newSpace(a.Space.Layout, a.Space.ghosts, b.Space.ghosts)
	for _, m := range [...]*Matrix{a, b} {
		m.Matrix, m.Space = e.renumber(m.Matrix, tmp.FetchInts(m.Columns), m.Space.naming(both.Layout), both), both
	}
}

// MakeProlongator has build make a prolongator of a, and returns it with its entries in out.
// It keeps beside them the other ranks' rows that Galerkin needs. Galerkin would
// otherwise hold a second copy, just when memory peaks, and fetch them at each refresh.
func (e Env) MakeProlongator(out Env, a Matrix, build func(*work.Scope) Matrix) Matrix {
	if e.Alone() {
		return build(out.Scope)
	}
	tmp := e.Sub()
	defer tmp.Close()
	p := build(tmp.Scope)
	long := e.extend(out, p, a.Space)
	return Matrix{Matrix: firstRows(long.Matrix, p.Matrix), Layout: p.Layout, Space: long.Space, longer: &long.Matrix}
}

// firstRows returns the part of long that is a copy of short.
func firstRows(long, short ops.Matrix) ops.Matrix {
	long.Rows, long.Offsets.Len, long.Columns.Len, long.Values.Len = short.Rows, short.Offsets.Len, short.Columns.Len, short.Values.Len
	return long
}

// Regroup gives a prolongator a space of its own, in place. If that is small, its
// elements move to fewer ranks, and if whole, to one. move takes a vector there.
func (e Env) Regroup(p Matrix, whole bool) (_ Matrix, move func(to Env, v ops.Vec) ops.Vec) {
	from := p.Space.Layout
	grouped := from.grouped(whole)
	if !e.Alone() {
		long := e.tighten(*cmp.Or(p.longer, &p.Matrix), p.Layout, grouped, p.Space.naming(grouped))
		if p.Cols, p.Space = long.Cols, long.Space; p.longer != nil {
			p.longer = &long.Matrix
		}
	}
	return p, func(to Env, v ops.Vec) ops.Vec {
		moved, tmp := to.Vec(grouped.Own()), to.Sub()
		defer tmp.Close()
		// A rank that keeps anything keeps its own, and takes what follows.
		s := tmp.span(from, grouped.First(), grouped.First()+int64(moved.Len))
		to.Copy(moved, tmp.Shared(s, v).Slice(0, moved.Len))
		return moved
	}
}

// WithTranspose returns p, a prolongator of a, with its transpose if that is small beside a.
// Galerkin then need not make it at each refresh.
func (e Env) WithTranspose(p, a Matrix) Matrix {
	if e.Alone() && p.Values.Len <= a.Values.Len/4 {
		p.transposed = new(e.Stages.Transpose(e.Scope, p.Matrix))
	}
	return p
}

// Transpose returns aᵀ.
func (e Env) Transpose(a Matrix) Matrix {
	return e.collect(a.Space, a.Layout.Bare(), add, func(s *work.Scope) ops.Matrix { return e.Stages.Transpose(s, a.Matrix) })
}

// Plus returns a + b, having aligned them.
func (e Env) Plus(a, b *Matrix) Matrix {
	e.Align(a, b)
	return a.With(e.Stages.Add(e.Scope, a.Matrix, b.Matrix))
}

// Multiply returns a·b, with its entries in out.
func (e Env) Multiply(out Env, a, b Matrix) Matrix {
	b = e.Extend(b, a.Space)
	return Matrix{Matrix: e.Stages.Multiply(out.Scope, a.Matrix, b.Matrix), Layout: a.Layout, Space: b.Space}
}

// Galerkin returns pᵀ·a·p, which stands alone. It lends pᵀ to restriction, unless that is nil.
func (e Env) Galerkin(a, p Matrix, restriction func(Matrix)) Matrix {
	return e.project(a, p, e.Stages.Galerkin, add, restriction)
}

// Heaviest is Galerkin for ops.Pairing.Heaviest.
func (e Env) Heaviest(w, t Matrix) Matrix {
	return e.project(w, t, e.Stages.Heaviest, func(a, b float64) float64 { return max(a, b) }, nil)
}

// project has each rank multiply out its own rows of a, which gives parts of other ranks' coarse rows too.
func (e Env) project(a, p Matrix, stage func(s *work.Scope, r, a, p ops.Matrix) ops.Matrix,
	combine func(a, b float64) float64, restriction func(Matrix)) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	var long Matrix
	if p.longer != nil {
		long = p.With(*p.longer)
	} else {
		long = tmp.Extend(p, a.Space)
	}
	r := p.transposed
	if r == nil {
		r = new(e.Stages.Transpose(tmp.Scope, firstRows(long.Matrix, p.Matrix)))
	}
	coarse := e.collect(long.Space, long.Space, combine, func(s *work.Scope) ops.Matrix { return stage(s, *r, a.Matrix, long.Matrix) })
	if restriction != nil {
		restriction(tmp.collect(long.Space, p.Layout.Bare(), add, func(*work.Scope) ops.Matrix { return *r }))
	}
	return coarse
}

func add(a, b float64) float64 { return a + b }
