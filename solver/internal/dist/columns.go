package dist

import (
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// A columnMap gives each column's global index. Those in own are a rank's first own
// elements, in order. Nearly all entries lie there, and the host never sees them.
type columnMap struct {
	global func(int32) int64
	own    ops.Range
}

// columnMap is that of h's columns, for l.
func (h *Halo) columnMap(l Layout) columnMap {
	n := columnMap{global: h.Global}
	if h.First() == l.First() {
		n.own.Hi = min(h.LocalLen(), l.LocalLen())
	}
	return n
}

// usedColumns is the columns that some entries lie in, outside a columnMap's own.
type usedColumns struct {
	own     ops.Range
	columns []int32 // rising
	globals []int64
}

// used finds those of some entries, among so many columns.
func (n columnMap) used(e *local.Env, entries ops.Ints, cols int) usedColumns {
	columns := e.Stages.Distinct(e.Scope, entries, cols, n.own)
	globals := work.Make[int64](e.Scope, len(columns))
	for k := range globals {
		globals[k] = n.global(columns[k])
	}
	return usedColumns{n.own, columns, globals}
}

// into renumbers the entries for a halo that has all these columns.
func (u usedColumns) into(e *local.Env, h *Halo) ops.Renumbering {
	return ops.Renumbering{Own: u.own, Shift: -u.own.Lo, From: e.PlaceInts(nil, u.columns), To: h.indices(e, u.globals)}
}

// into renumbers h's elements for a wider halo of the same layout.
func (h *Halo) into(e *local.Env, wider *Halo) ops.Renumbering {
	return ops.Renumbering{Own: ops.Range{Hi: h.LocalLen()}, To: wider.indices(e, h.ghosts)}
}

// indices returns the index of each of the listed elements, on the device.
func (h *Halo) indices(e *local.Env, globals []int64) ops.Ints {
	tmp := e.Sub()
	defer tmp.Close()
	list := work.Make[int32](tmp.Scope, len(globals))
	for k := range list {
		list[k] = h.index(globals[k])
	}
	return e.PlaceInts(tmp.Scope, list)
}

// compressColumns renumbers a's columns, in place, in a halo that has just those in use.
func compressColumns(e *local.Env, a ops.Matrix, rows, columns Layout, n columnMap) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	used := n.used(tmp, a.Columns, a.Cols)
	h := newHalo(e, columns, used.globals)
	e.Stages.Renumber(a.Columns, used.into(tmp, h))
	a.Cols = h.Len()
	return Matrix{Matrix: a, Layout: rows, Halo: h}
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
		e.Stages.Renumber(m.Columns, m.Halo.into(tmp, both))
		m.Cols, m.Halo = both.Len(), both
	}
}
