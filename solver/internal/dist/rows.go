package dist

import (
	"math"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Rows travel from device to device. Only the global indices of their columns go from host to host, once each.

// parcel describes the rows that one rank sends to another.
type parcel struct{ firstEntry, entries, columns int }

// foreignRows is the rows that a rank has received. Each entry's column is a place among its parcel's globals.
type foreignRows struct {
	ops.Matrix
	parcels []parcel
	globals []int64 // of each parcel in turn
}

// offsetAt waits for the place of the first entry of a's row i.
func offsetAt(e *local.Env, a ops.Matrix, i int) int {
	var offset [1]int32
	if i > 0 && !e.Failed() {
		e.Kernels.Download(hostmem.Bytes(offset[:]), a.Offsets.Slice(i, i+1).Ptr)
	}
	return int(offset[0])
}

// head returns a's first rows, in place.
func head(e *local.Env, a ops.Matrix, rows int) ops.Matrix {
	entries := offsetAt(e, a, rows)
	a.Rows, a.Offsets.Len, a.Columns.Len, a.Values.Len = rows, min(rows+1, a.Offsets.Len), entries, entries*a.Block.Len()
	return a
}

// sendRows sends the runs to of a's rows, counted from first on, and returns the rows that come in the runs from.
// It spoils the columns of those that it sends.
func sendRows(e *local.Env, a ops.Matrix, first int, columns *Halo, to, from []run) foreignRows {
	in := foreignRows{parcels: make([]parcel, len(from))}
	var sends, receives, names []comm.Message
	var toEntries, fromEntries, fromGlobals []run
	start := offsetAt(e, a, first)
	for _, r := range to {
		lo := start + length(toEntries)
		entries := a.Columns.Slice(lo, max(lo, offsetAt(e, a, first+r.hi)))
		used := columnMap{global: columns.Global}.used(e, entries, a.Cols)
		e.Stages.Renumber(entries, ops.Renumbering{From: e.PlaceInts(nil, used.columns)})
		toEntries = extend(toEntries, r.rank, entries.Len)
		sends = append(sends, comm.Message{Rank: r.rank, Data: hostmem.Bytes([]parcel{{lo, entries.Len, len(used.globals)}})})
		if entries.Len > 0 {
			names = append(names, comm.Message{Rank: r.rank, Data: hostmem.Bytes(used.globals)})
		}
	}
	for k, r := range from {
		receives = append(receives, comm.Message{Rank: r.rank, Data: hostmem.Bytes(in.parcels[k : k+1])})
	}
	exchange(e, sends, receives, nil)
	for k, p := range in.parcels {
		fromEntries, fromGlobals = extend(fromEntries, from[k].rank, p.entries), extend(fromGlobals, from[k].rank, p.columns)
	}
	rows, entries, size := length(from), length(fromEntries), a.Block.Len()
	e.Scope.CheckEntries(entries * size)
	in.globals = work.Make[int64](e.Scope, length(fromGlobals))
	in.Matrix = ops.Matrix{Rows: rows, Block: a.Block, Offsets: e.Ints(rows + 1), Columns: e.Ints(entries), Values: e.Doubles(entries * size)}
	if e.Failed() {
		return foreignRows{}
	}
	exchange(e, names, messages(in.globals, fromGlobals), nil)
	e.Kernels.Upload(in.Offsets.Ptr, make([]byte, 4))
	moveOnce(e, in.Offsets.Slice(1, rows+1).Ptr, a.Offsets.Slice(first+1, first+1).Ptr, to, from, 4)
	moveOnce(e, in.Columns.Ptr, a.Columns.Slice(start, start).Ptr, toEntries, fromEntries, 4)
	moveOnce(e, in.Values.Ptr, a.Values.Slice(start*size, start*size).Ptr, toEntries, fromEntries, 8*size)
	entries = 0
	for k, p := range in.parcels { // the offsets are still the senders'
		e.Stages.Renumber(in.Offsets.Slice(from[k].lo+1, from[k].hi+1), ops.Renumbering{Own: ops.Range{Hi: math.MaxInt32}, Shift: entries - p.firstEntry})
		entries += p.entries
	}
	return in
}

// into returns the rows with their columns numbered by a halo that has them all.
func (f foreignRows) into(e *local.Env, h *Halo) ops.Matrix {
	entry, indices := 0, h.indices(e, f.globals)
	for _, p := range f.parcels {
		e.Stages.Renumber(f.Columns.Slice(entry, entry+p.entries), ops.Renumbering{To: indices.Slice(0, p.columns)})
		entry, indices = entry+p.entries, indices.Slice(p.columns, indices.Len)
	}
	f.Cols = h.Len()
	return f.Matrix
}

// fetchGhostRows returns the rows of a that are ghosts in rows, a halo of a's own layout.
func fetchGhostRows(e *local.Env, a Matrix, rows *Halo) foreignRows {
	return sendRows(e, e.Stages.SelectRows(e.Scope, a.Matrix, rows.deviceIndices), 0, a.Halo, rows.sendRuns, rows.recvRuns)
}

// WithGhostRows returns a with a row for each element of rows, a halo of a's own layout.
func WithGhostRows(e *local.Env, a Matrix, rows *Halo) Matrix {
	if e.Alone() {
		return a
	}
	return withGhostRows(e, e, nil, a, rows)
}

// splice is ops.Stages.Splice. Unless owner is nil, a is not needed again, and out may take its entries from there.
func splice(out *local.Env, owner *work.Scope, rows int, a ops.Matrix, by ops.Renumbering, at ops.Ints, b ops.Matrix) ops.Matrix {
	if quick, ok := out.Stages.(ops.Splicer); ok && owner != nil {
		return quick.SpliceInPlace(out.Scope, owner, rows, a, by, at, b)
	}
	return out.Stages.Splice(out.Scope, rows, a, by, at, b)
}

// withGhostRows puts the entries in out. owner is as in splice.
func withGhostRows(e, out *local.Env, owner *work.Scope, a Matrix, rows *Halo) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	ghostRows := fetchGhostRows(tmp, a, rows)
	h := newHalo(e, a.Halo.Layout, a.Halo.ghosts, ghostRows.globals)
	return Matrix{Matrix: splice(out, owner, rows.Len(), a.Matrix, a.Halo.into(tmp, h), ops.Ints{}, ghostRows.into(tmp, h)), Layout: a.Layout, Halo: h}
}

// Overlap returns a, which is scalar, with the rows of its ghosts, and empty rows for the further
// ghosts that those bring. If a's columns rise in the whole, the result's do here.
func Overlap(e *local.Env, a Matrix) Matrix {
	if e.Alone() {
		return a
	}
	tmp := e.Sub()
	defer tmp.Close()
	s, ghostRows := tmp.Scope, fetchGhostRows(tmp, a, a.Halo)
	h := newHalo(e, a.Halo.Layout, a.Halo.ghosts, ghostRows.globals)
	wider := a.Halo.into(tmp, h)
	// Ghosts come after the own columns, so the rows that have any need sorting.
	border := e.Stages.OffDiagonal(s, a.Matrix, a.Halo.LocalLen()).Targets
	at := tmp.Ints(border.Len + wider.To.Len)
	e.Kernels.Memcpy(at.Ptr, border.Ptr, 4*border.Len)
	e.Kernels.Memcpy(at.Slice(border.Len, at.Len).Ptr, wider.To.Ptr, 4*wider.To.Len)
	rows := e.Stages.Splice(s, at.Len, e.Stages.SelectRows(s, a.Matrix, border), wider, ops.Ints{}, ghostRows.into(tmp, h))
	rows = e.Stages.Transpose(s, e.Stages.Transpose(s, rows))
	return Matrix{Matrix: e.Stages.Splice(e.Scope, h.Len(), a.Matrix, wider, at, rows), Layout: a.Layout, Halo: h}
}

// CountRows is ops.Algebra.CountRows for the rows of all ranks.
func CountRows(e *local.Env, a Matrix) (counts [ops.RowKinds]float64) {
	e = e.Sub()
	defer e.Close()
	own := e.Doubles(len(counts))
	if quick, ok := e.Stages.(ops.Balancer); !ok || e.Alone() || !cancels(e, quick.Imbalance(own, a.Matrix, a.Layout.First(), a.Halo.Global)) {
		e.Stages.CountRows(own, Overlap(e, a).Matrix, a.Rows)
	}
	AllReduce(e, own)
	e.Kernels.Read(counts[:], own)
	return counts
}

// cancels reports whether the ranks' hashes add up to zero.
func cancels(e *local.Env, hash uint64) bool {
	return uint64(SumInt(e, int(hash>>32)))<<32+uint64(SumInt(e, int(uint32(hash)))) == 0
}

// A combiner makes each row of its result out of those rows of parts that the same row of pick has a 1 for.
type combiner func(e *local.Env, pick, parts ops.Matrix) ops.Matrix

func add(e *local.Env, pick, parts ops.Matrix) ops.Matrix {
	return e.Stages.SpGEMM(e.Scope, Kronecker(e, Matrix{Matrix: pick}, parts.Block.Rows()).Matrix, parts)
}

// keepLargest is for edge weights.
func keepLargest(e *local.Env, pick, parts ops.Matrix) ops.Matrix {
	return e.Stages.CoarseEdgeWeights(e.Scope, pick, parts, diagonal(e, parts.Cols, ops.Vec{}, ops.Block{}))
}

// sumIntoOwners has parts make a row for each element of rows, and combines those for
// ghosts into their owners'. The result has a halo of its own.
func sumIntoOwners(e *local.Env, rows, columns *Halo, combine combiner, parts func(*work.Scope) ops.Matrix) Matrix {
	if e.Alone() {
		return Matrix{Matrix: parts(e.Scope), Layout: rows.Layout, Halo: columns}
	}
	tmp := e.Sub()
	defer tmp.Close()
	s, all := tmp.Scope, parts(tmp.Scope)
	theirs, own := sendRows(tmp, all, rows.LocalLen(), columns, rows.recvRuns, rows.sendRuns), head(tmp, all, rows.LocalLen())
	used := columns.columnMap(columns.Layout).used(tmp, own.Columns, own.Cols)
	h := newHalo(e, columns.Layout, used.globals, theirs.globals)
	renumbering := used.into(tmp, h)

	// The own rows that have parts elsewhere are stacked on those parts, combined with them, and put back.
	shared := e.Stages.Distinct(s, rows.deviceIndices, rows.LocalLen(), ops.Range{})
	at := tmp.PlaceInts(nil, shared)
	stack := e.Stages.Splice(s, at.Len+theirs.Rows, e.Stages.SelectRows(s, own, at), renumbering, ops.Ints{}, theirs.into(tmp, h))
	combined := e.Stages.SelectRows(s, combine(tmp, picker(tmp, own.Rows, shared, rows.sendIndices), stack), at)
	return Matrix{Matrix: splice(e, s, own.Rows, own, renumbering, at, combined), Layout: rows.Layout, Halo: h}
}

// picker returns the matrix of so many rows that has a column for each index in the lists, with a 1 in that row.
func picker(e *local.Env, rows int, lists ...[]int32) ops.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	n := 0
	for _, list := range lists {
		n += len(list)
	}
	targets := work.Make[float64](tmp.Scope, n)[:0]
	for _, list := range lists {
		for k := 0; k < len(list) && !e.Failed(); k++ {
			targets = append(targets, float64(list[k]))
		}
	}
	return e.Stages.Transpose(e.Scope, e.Stages.Tentative(tmp.Scope, rows, tmp.PlaceVec(nil, targets), ops.Vec{}, ops.Block{}))
}
