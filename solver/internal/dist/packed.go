package dist

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// SELL is one rank's rows of a matrix, as a solve multiplies by it. The entries
// in own columns are multiplied while the ghosts are on their way, and the rest after.
type SELL struct {
	diag   ops.SELL
	isView bool // own is a view of the matrix

	halo        *Halo
	ghosts      ops.Vec
	offd        ops.Matrix // the entries in ghost columns, which count from zero here
	offdRows    ops.Ints   // the row that each of border's belongs to
	offdSources ops.Ints   // where its values came from

	// The product under way. Keeping it here saves making a closure for each.
	pending   spmvArgs
	meanwhile func() error
}

// spmvArgs is the operands of Kernels.Product or, if relax, of Kernels.Relax with ω = −k.
type spmvArgs struct {
	relax        bool
	y, d, b, x   ops.Vec
	k, keep, old float64
}

// ToSELL returns a copy of a that stands alone. single is as in Kernels.Pack.
func (e Env) ToSELL(a Matrix, single bool) *SELL {
	return e.withOffd(&SELL{diag: e.Kernels.ToSELL(e.Scope, a.Matrix, a.Halo.LocalLen(), single)}, a)
}

// View is Pack in full precision, but if the kernels allow, it shares a's memory.
func (e Env) View(a Matrix) *SELL {
	v, ok := e.Kernels.(ops.Viewer)
	if !ok {
		return e.ToSELL(a, false)
	}
	return e.withOffd(&SELL{diag: v.View(e.Scope, a.Matrix, a.Halo.LocalLen()), isView: true}, a)
}

func (e Env) withOffd(p *SELL, a Matrix) *SELL {
	if p.halo = a.Halo.NoGhosts(); !e.Alone() {
		e.makeOffd(p, a)
	}
	return p.bind(e)
}

func (e Env) makeOffd(p *SELL, a Matrix) {
	tmp := e.Sub()
	defer tmp.Close()
	offsets, columns, own := tmp.FetchInts(a.Offsets), tmp.FetchInts(a.Columns), int32(a.Halo.LocalLen())
	ghosts := tmp.ghostColumns(columns, a.Halo.Layout, a.Halo.columnMap(a.Halo.Layout))
	p.halo = e.newHalo(a.Halo.Layout, ghosts)
	n := len(ghosts)
	places, renamed := work.Make[int32](tmp.Scope, n)[:0], work.Make[int32](tmp.Scope, n)[:0]
	rows, starts := work.Make[int32](tmp.Scope, n)[:0], work.Filled[int32](tmp.Scope, n+1, 0)
	if e.Failed() {
		return
	}
	for k, i := int32(0), int32(0); len(places) < n; k++ {
		if columns[k] < own {
			continue
		}
		if k >= offsets[i+1] || len(rows) == 0 {
			for k >= offsets[i+1] {
				i++
			}
			rows = append(rows, i)
		}
		places, renamed = append(places, k), append(renamed, p.halo.local(a.Halo.Global(columns[k]))-own)
		starts[len(rows)] = int32(len(places))
	}
	p.ghosts, p.offdRows, p.offdSources = e.Vec(len(p.halo.ghosts)), e.placeInts(nil, rows), e.placeInts(nil, places)
	p.offd = ops.Matrix{
		Rows: len(rows), Cols: p.ghosts.Len,
		Offsets: e.placeInts(nil, starts[:len(rows)+1]), Columns: e.placeInts(nil, renamed), Values: e.Vec(n),
	}
	e.Gather(p.offd.Values, a.Values, p.offdSources)
}

// IsView reports whether p shares the memory of its matrix, and so multiplies more slowly than a copy.
func (p *SELL) IsView() bool { return p.isView }

// PackLike is Pack, given p, which was made from a. It talks to no other rank, and lasts no longer than p.
func (e Env) PackLike(p *SELL, a Matrix, single bool) *SELL {
	return e.like(p, a, e.Kernels.ToSELL(e.Scope, a.Matrix, p.diag.Cols, single))
}

// PackBoth is PackLike in both precisions, for a p that is Viewed, as in ops.Frugal.
func (e Env) PackBoth(p *SELL, a Matrix) (double, single *SELL) {
	exact, rounded := e.Kernels.(ops.Viewer).PackBoth(e.Scope, p.diag)
	return e.like(p, a, exact), e.like(p, a, rounded)
}

func (e Env) like(p *SELL, a Matrix, own ops.SELL) *SELL {
	q := *p
	q.diag, q.isView, q.offd.Values = own, false, e.Vec(p.offdSources.Len)
	e.Gather(q.offd.Values, a.Values, q.offdSources)
	return q.bind(e)
}

// Become has p multiply by q from now on.
func (e Env) Become(p, q *SELL) {
	*p = *q
	p.bind(e)
}

func (p *SELL) bind(e Env) *SELL {
	p.meanwhile = func() error {
		e.spmvDiag(p)
		return nil
	}
	return p
}

// UpdateSELL gives p, which is not single, the new values of the matrix that it was made from.
func (e Env) UpdateSELL(p *SELL, a Matrix) {
	if !p.isView {
		e.Kernels.UpdateSELL(p.diag, a.Matrix)
	}
	e.Gather(p.offd.Values, a.Values, p.offdSources)
}

func (e Env) spmvDiag(a *SELL) {
	if c := &a.pending; c.relax {
		e.Kernels.Relax(c.y, c.keep, c.old, -c.k, c.d, c.b, a.diag, c.x)
	} else {
		e.Kernels.SpMV(c.y, c.b, c.k, a.diag, c.x)
	}
}

func (e Env) spmv(a *SELL, c spmvArgs) {
	if a.pending = c; a.halo.isolated() {
		e.spmvDiag(a)
		return
	}
	e.exchangeInto(a.halo, a.ghosts, c.x, a.meanwhile)
	e.SpMVRows(c.y, a.offdRows, c.k, c.d, a.offd, a.ghosts)
}

// SpMV sets y = b + k·Ax. b may be absent.
func (e Env) SpMV(y, b ops.Vec, k float64, a *SELL, x ops.Vec) {
	e.spmv(a, spmvArgs{y: y, b: b, k: k, x: x})
}

// Apply sets y = Ax.
func (e Env) Apply(y ops.Vec, a *SELL, x ops.Vec) { e.SpMV(y, ops.Vec{}, 1, a, x) }

// Relax sets y = keep·x + old·y + ω·d∘(b − Ax).
func (e Env) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a *SELL, x ops.Vec) {
	e.spmv(a, spmvArgs{relax: true, y: y, d: d, b: b, x: x, k: -omega, keep: keep, old: old})
}

// SpMVDot sets y = Ax and dst = x·y.
func (e Env) SpMVDot(dst ops.Scalar, y ops.Vec, a *SELL, x ops.Vec) {
	if a.halo.isolated() {
		e.Kernels.SpMVDot(dst, y, a.diag, x)
	} else {
		e.Apply(y, a, x)
		e.Kernels.Dot(dst, x, y)
	}
	e.AllReduce(dst.Vec())
}
