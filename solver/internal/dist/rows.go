package dist

import (
	"slices"
	"sort"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// sparseRows is rows on their way between ranks, with their columns' global indices.
type sparseRows struct {
	offsets []int32
	columns []int64
	values  []float64
	block   ops.Block
}

// open makes room for rows whose lengths are in offsets[1:], and returns the runs of their entries.
func (p *sparseRows) open(e *local.Env, rows []run) []run {
	total := csr.PrefixSum(e.Scope, p.offsets)
	p.columns, p.values = work.Make[int64](e.Scope, total), work.Make[float64](e.Scope, total*p.block.Len())
	if e.Failed() {
		return nil
	}
	entries := make([]run, len(rows))
	for i, r := range rows {
		entries[i] = run{r.rank, int(p.offsets[r.lo]), int(p.offsets[r.hi])}
	}
	return entries
}

// node returns the columns and values of the k-th row.
func (p *sparseRows) node(k int) ([]int64, csr.Strip) {
	lo, hi := int(p.offsets[k]), int(p.offsets[k+1])
	return p.columns[lo:hi], csr.Strip{Values: p.values[lo*p.block.Len() : hi*p.block.Len()], Stride: (hi - lo) * p.block.Cols()}
}

// stretched returns runs of entries as runs of their values.
func stretched(runs []run, size int) (all []run) {
	for _, r := range runs {
		all = append(all, run{r.rank, r.lo * size, r.hi * size})
	}
	return all
}

// sendRows sends row(k) of a for each k of the runs to, and returns the rows that come in the runs from.
func sendRows(e *local.Env, a csr.Matrix, columns *Halo, row func(k int) int, to, from []run) (in sparseRows) {
	out := sparseRows{offsets: work.Make[int32](e.Scope, length(to)+1), block: a.Block}
	in = sparseRows{offsets: work.Make[int32](e.Scope, length(from)+1), block: a.Block}
	if e.Failed() {
		return sparseRows{}
	}
	for k := range length(to) {
		out.offsets[k+1] = int32(a.Len(row(k)))
	}
	sendRecv(e, out.offsets[1:], to, in.offsets[1:], from)
	toEntries, fromEntries := out.open(e, to), in.open(e, from)
	if e.Failed() {
		return sparseRows{}
	}
	for k := range length(to) {
		js, strip := a.Node(row(k))
		global, sent := out.node(k)
		copy(sent.Values, strip.Values)
		for p, j := range js {
			global[p] = columns.Global(j)
		}
	}
	sendRecv(e, out.columns, toEntries, in.columns, fromEntries)
	sendRecv(e, out.values, stretched(toEntries, a.Block.Len()), in.values, stretched(fromEntries, a.Block.Len()))
	return in
}

// merge is a matrix to be made of a rank's own rows and those that it has received.
type merge struct {
	own      csr.Matrix
	from, to *Halo // of own's columns, and of the result's
	sparseRows
	rows    int
	target  func(k int) int // the row of the result to which the k-th row received goes
	combine func(a, b float64) float64
}

// build makes the matrix on the host.
func (m *merge) build(s *work.Scope) csr.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	// The rows received are listed by target: first[i], next[first[i]] and so on.
	first, next := work.Filled[int32](tmp, m.rows, -1), work.Make[int32](tmp, len(m.offsets))
	renamed := work.Make[int32](tmp, m.from.Len())
	if s.Failed() {
		return csr.Matrix{}
	}
	for k := len(m.offsets) - 2; k >= 0; k-- {
		i := m.target(k)
		first[i], next[k] = int32(k), first[i]
	}
	for j := range renamed {
		renamed[j] = m.to.index(m.from.Global(int32(j)))
	}
	if !m.block.IsScalar() {
		return m.buildBlocks(s, first, next, renamed)
	}
	offsets, accumulators := work.Make[int32](s, m.rows+1), csr.Accumulators(tmp, m.to.Len())
	// each hands every row to fn, with columns that are yet to be renamed unless they were merged.
	each := func(fn func(i int, columns []int32, values []float64, merged bool)) {
		s.Split(m.rows, m.own.MeanLen()+2, func(worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				var columns []int32
				var values []float64
				if i < m.own.Rows {
					columns, values = m.own.Row(i)
				}
				if first[i] < 0 {
					fn(i, columns, values, false)
					continue
				}
				r := &accumulators[worker]
				for p, j := range columns {
					*r.At(renamed[j]) = values[p]
				}
				for k := first[i]; k >= 0; k = next[k] {
					for p := m.offsets[k]; p < m.offsets[k+1]; p++ {
						v := r.At(m.to.index(m.columns[p]))
						*v = m.combine(*v, m.values[p])
					}
				}
				columns, values = r.Take()
				fn(i, columns, values, true)
			}
		})
	}
	each(func(i int, columns []int32, _ []float64, _ bool) { offsets[i+1] = int32(len(columns)) })
	a := csr.FromCounts(s, m.to.Len(), offsets, m.block)
	each(func(i int, columns []int32, values []float64, merged bool) {
		js, vs := a.Row(i)
		copy(vs, values)
		for p, j := range columns {
			js[p] = j
			if !merged {
				js[p] = renamed[j]
			}
		}
	})
	return a
}

// buildBlocks is the rest of build for a block matrix, whose parts are always added.
func (m *merge) buildBlocks(s *work.Scope, first, next, renamed []int32) csr.Matrix {
	width := m.block.Cols()
	return csr.BuildBlocks(s, m.rows, m.to.Len(), m.block, m.own.MeanLen()*m.block.Len(), func(r *csr.BlockAccumulator, i int) {
		if i < m.own.Rows {
			columns, strip := m.own.Node(i)
			for p, j := range columns {
				r.Add(renamed[j], strip.From(p*width))
			}
		}
		for k := first[i]; k >= 0; k = next[k] {
			columns, strip := m.node(int(k))
			for p, g := range columns {
				r.Add(m.to.index(g), strip.From(p*width))
			}
		}
	}, nil)
}

// fetchGhostRows fetches the rows of a that are ghosts in rows. The new halo goes in e.
func fetchGhostRows(e, tmp *local.Env, a Matrix, rows *Halo) *merge {
	m := &merge{own: tmp.FetchMatrix(a.Matrix), from: a.Halo, combine: add}
	m.sparseRows = sendRows(tmp, m.own, a.Halo, func(k int) int { return int(rows.sendIndices[k]) }, rows.sendRuns, rows.recvRuns)
	m.to = newHalo(e, a.Halo.Layout, a.Halo.ghosts, m.columns)
	return m
}

// WithGhostRows returns a with a row for each element of rows, a halo of a's own layout.
func WithGhostRows(e *local.Env, a Matrix, rows *Halo) Matrix {
	if e.Alone() {
		return a
	}
	return withGhostRows(e, e, a, rows)
}

// withGhostRows puts the entries in out.
func withGhostRows(e, out *local.Env, a Matrix, rows *Halo) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	m := fetchGhostRows(e, tmp, a, rows)
	m.rows, m.target = rows.Len(), func(k int) int { return rows.LocalLen() + k }
	return Matrix{Matrix: out.PlaceMatrix(tmp.Scope, m.build(tmp.Scope)), Layout: a.Layout, Halo: m.to}
}

// Overlap returns a with the rows of its ghosts, and empty rows for the further
// ghosts that those bring. If a's columns rise in the whole, the result's do here.
func Overlap(e *local.Env, a Matrix) Matrix {
	if e.Alone() {
		return a
	}
	tmp := e.Sub()
	defer tmp.Close()
	m := fetchGhostRows(e, tmp, a, a.Halo)
	m.rows, m.target = m.to.Len(), func(k int) int { return int(m.to.index(a.Halo.ghosts[k])) }
	h := m.build(tmp.Scope)
	h.Each(e.Scope, func(_, lo, hi int) {
		var r byColumn
		for i := lo; i < hi; i++ {
			r.columns, r.values = h.Row(i)
			if !slices.IsSorted(r.columns) {
				sort.Sort(&r)
			}
		}
	})
	return Matrix{Matrix: e.PlaceMatrix(tmp.Scope, h), Layout: a.Layout, Halo: m.to}
}

type byColumn struct {
	columns []int32
	values  []float64
}

func (r *byColumn) Len() int           { return len(r.columns) }
func (r *byColumn) Less(i, j int) bool { return r.columns[i] < r.columns[j] }
func (r *byColumn) Swap(i, j int) {
	r.columns[i], r.columns[j], r.values[i], r.values[j] = r.columns[j], r.columns[i], r.values[j], r.values[i]
}

// sumIntoOwners has parts make a row for each element of rows, and combines those for
// ghosts into their owners'. The result has a halo of its own.
func sumIntoOwners(e *local.Env, rows, columns *Halo, combine func(a, b float64) float64, parts func(*work.Scope) ops.Matrix) Matrix {
	if e.Alone() {
		return Matrix{Matrix: parts(e.Scope), Layout: rows.Layout, Halo: columns}
	}
	tmp := e.Sub()
	defer tmp.Close()
	m := merge{own: tmp.FetchMatrix(parts(tmp.Scope)), from: columns, rows: rows.LocalLen(), combine: combine}
	m.sparseRows = sendRows(tmp, m.own, columns, func(k int) int { return rows.LocalLen() + k }, rows.recvRuns, rows.sendRuns)
	m.target = func(k int) int { return int(rows.sendIndices[k]) }
	var kept []int32
	m.own.Rows = min(m.own.Rows, m.rows)
	if m.own.Rows > 0 {
		kept = m.own.Columns[:m.own.Offsets[m.own.Rows]]
	}
	m.to = newHalo(e, columns.Layout, ghostColumns(tmp, kept, columns.Layout, columns.columnMap(columns.Layout)), m.columns)
	return Matrix{Matrix: e.PlaceMatrix(tmp.Scope, m.build(tmp.Scope)), Layout: rows.Layout, Halo: m.to}
}
