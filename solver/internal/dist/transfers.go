package dist

import (
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Multigrid's two transfers are SELLs that send less than a plain one would.

// partialRows is what a rank's part of Pᵀ has in other ranks' rows.
type partialRows struct {
	ops.Matrix
	globals []int64 // of the rows
}

// restriction returns Pᵀ for ToSELL, given r, the transpose of this rank's rows of p.
func restriction(e *local.Env, r ops.Matrix, p Matrix) Matrix {
	m := Matrix{Matrix: r, Layout: p.Halo.Layout, Halo: p.Layout.NoGhosts()}
	if !e.Alone() {
		used := p.Halo.columnMap(m.Layout).used(e, p.Columns, p.Cols)
		m.Matrix, m.partial = head(e, r, m.Layout.LocalLen()), &partialRows{e.Stages.SelectRows(e.Scope, r, e.PlaceInts(nil, used.columns)), used.globals}
	}
	return m
}

// makePartial is makeOffd for a restriction. Each rank multiplies out its own part of the fine vector, and sends
// the owners of other rows their sums, which are far fewer than the elements. The off-diagonal block adds them up.
func (p *SELL) makePartial(a Matrix, single bool) {
	e := p.e
	tmp := e.Sub()
	defer tmp.Close()
	h := newHalo(tmp, a.Layout, a.partial.globals).Times(tmp, a.Block.Rows())
	p.partial = new(e.Kernels.ToSELL(e.Scope, a.partial.Matrix, a.Halo.LocalLen(), single))
	p.halo = &Halo{sendRuns: h.recvRuns, recvRuns: h.sendRuns, outgoing: e.Doubles(len(h.ghosts)), route: newRoute(e, h.recvRuns, h.sendRuns, 8)}
	p.sums, p.ghosts = e.Doubles(len(h.ghosts)), e.Doubles(len(h.sendIndices))
	p.offd = e.Stages.OffDiagonal(e.Scope, picker(tmp, h.LocalLen(), h.sendIndices), 0)
	e.Kernels.Fill(p.offd.Values, 1)
}

// ghostRows is a prolongator's rows for the ghosts of the fine level. Its columns are the prolongator's
// ghosts, and then the listed own elements.
type ghostRows struct {
	ops.Matrix
	rows, own ops.Ints
}

// Prolongation is ToSELL for p, a prolongator of a, which can then also Correct.
func Prolongation(e *local.Env, a *SELL, p Matrix, single bool) *SELL {
	if e.Alone() {
		return ToSELL(e, p, single)
	}
	tmp := e.Sub()
	scalar := p.Scalar(tmp)
	theirs := fetchGhostRows(tmp, scalar, a.halo)
	q := newSELL(e, scalar, single, theirs.globals)
	rows, n := theirs.into(tmp, q.halo), q.halo.LocalLen()
	own := e.PlaceInts(nil, e.Stages.Distinct(tmp.Scope, rows.Columns, rows.Cols, ops.Range{Lo: n, Hi: rows.Cols}))
	ghosts := len(q.halo.ghosts)
	q.ghosts = e.Doubles(ghosts + own.Len)
	by := ops.Renumbering{Own: ops.Range{Lo: n, Hi: rows.Cols}, Shift: -n, From: own, To: count(tmp, ghosts, own.Len)}
	q.ghostRows = &ghostRows{e.Stages.Splice(e.Scope, rows.Rows, rows, by, ops.Ints{}, ops.Matrix{Cols: q.ghosts.Len}), count(e, 0, rows.Rows), own}
	tmp.Close()
	q.copyDiag(p, single)
	return q
}

// count returns the n integers from first on.
func count(e *local.Env, first, n int) ops.Ints {
	tmp := e.Sub()
	defer tmp.Close()
	list := work.Make[int32](tmp.Scope, n)
	for k := range list {
		list[k] = int32(first + k)
	}
	return e.PlaceInts(tmp.Scope, list)
}

// Correct sets x += Pc. The last product with a must have been with x. It corrects a's copy of
// the ghosts too, so that the next product, if it is with x, needs no exchange.
func (p *SELL) Correct(a *SELL, x, c ops.Vec) {
	p.Apply(x, x, 1, c)
	if g, e := p.ghostRows, p.e; g != nil && e.Call.Task == nil { // several right-hand sides take turns with the ghosts
		e.Kernels.Gather(p.ghosts.Slice(len(p.halo.ghosts), p.ghosts.Len), c, g.own)
		e.Kernels.SpMVRows(a.ghosts, g.rows, 1, ops.Vec{}, g.Matrix, p.ghosts)
		a.current = x
	}
}

// ForgetGhosts must come between a Correct and any change of its x, unless a product does.
func (p *SELL) ForgetGhosts() { p.current = ops.Vec{} }
