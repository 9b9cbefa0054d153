package dist

import (
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// SELL is one rank's rows of a matrix, as a solve multiplies by it. As in hypre, they
// are split into the diagonal block, which has the rank's own columns, and the
// off-diagonal block, which has the ghosts'. The first is multiplied while the halo
// is being exchanged, and the second afterwards.
type SELL struct {
	e      *local.Env
	layout Layout
	diag   ops.SELL
	isView bool // diag shares the memory of the Matrix

	halo        *Halo
	ghosts      ops.Vec
	offd        ops.Matrix // only the rows that have entries; the ghosts count from zero here
	offdRows    ops.Ints   // the row that each of those is
	offdSources ops.Ints   // where each value lies in the Matrix

	// The product under way. Keeping it here saves making a closure for each.
	pending   spmvArgs
	meanwhile func() error
}

// spmvArgs is the operands of Kernels.SpMV or, if relax, of Kernels.Relax with ω = −k.
type spmvArgs struct {
	relax        bool
	y, d, b, x   ops.Vec
	k, keep, old float64
}

// ToSELL returns a copy of a that stands alone. single is as in ops.Kernels.ToSELL.
func ToSELL(e *local.Env, a Matrix, single bool) *SELL {
	return newSELL(e, a, e.Kernels.ToSELL(e.Scope, a.Matrix, a.Halo.LocalLen(), single))
}

// View is ToSELL in full precision, but if the kernels allow, it shares a's memory.
func View(e *local.Env, a Matrix) *SELL {
	v, ok := e.Kernels.(ops.Viewer)
	if !ok {
		return ToSELL(e, a, false)
	}
	p := newSELL(e, a, v.View(a.Matrix, a.Halo.LocalLen()))
	p.isView = true
	return p
}

func newSELL(e *local.Env, a Matrix, diag ops.SELL) *SELL {
	p := &SELL{e: e, layout: a.Layout, diag: diag, halo: a.Halo.NoGhosts()}
	p.meanwhile = p.spmvDiag
	if !e.Alone() {
		p.makeOffd(a)
	}
	return p
}

func (p *SELL) makeOffd(a Matrix) {
	e := p.e
	tmp := e.Sub()
	defer tmp.Close()
	offsets, columns, own := tmp.FetchInts(a.Offsets), tmp.FetchInts(a.Columns), int32(a.Halo.LocalLen())
	ghosts := ghostColumns(tmp, columns, a.Halo.Layout, a.Halo.columnMap(a.Halo.Layout))
	p.halo = newHalo(e, a.Halo.Layout, ghosts)
	n := len(ghosts)
	sources, renamed := work.Make[int32](tmp.Scope, n)[:0], work.Make[int32](tmp.Scope, n)[:0]
	rows, starts := work.Make[int32](tmp.Scope, n)[:0], work.Filled[int32](tmp.Scope, n+1, 0)
	if e.Failed() {
		return
	}
	for k, i := int32(0), int32(0); len(sources) < n; k++ {
		if columns[k] < own {
			continue
		}
		if k >= offsets[i+1] || len(rows) == 0 {
			for k >= offsets[i+1] {
				i++
			}
			rows = append(rows, i)
		}
		sources, renamed = append(sources, k), append(renamed, p.halo.index(a.Halo.Global(columns[k]))-own)
		starts[len(rows)] = int32(len(sources))
	}
	p.ghosts, p.offdRows, p.offdSources = e.Vec(len(p.halo.ghosts)), e.PlaceInts(nil, rows), e.PlaceInts(nil, sources)
	p.offd = ops.Matrix{
		Rows: len(rows), Cols: p.ghosts.Len,
		Offsets: e.PlaceInts(nil, starts[:len(rows)+1]), Columns: e.PlaceInts(nil, renamed), Values: e.Vec(n),
	}
	e.Kernels.Gather(p.offd.Values, a.Values, p.offdSources)
}

// CopySELL is ToSELL, given p, which was made from a. It shares p's halo, and lasts no longer than p.
func CopySELL(e *local.Env, p *SELL, a Matrix, single bool) *SELL {
	q := *p
	q.e, q.meanwhile, q.isView = e, q.spmvDiag, false
	q.diag, q.offd.Values = e.Kernels.ToSELL(e.Scope, a.Matrix, p.diag.Cols, single), e.Vec(p.offdSources.Len)
	e.Kernels.Gather(q.offd.Values, a.Values, q.offdSources)
	return &q
}

// IsView reports whether p shares the memory of its matrix, and so multiplies more slowly than a copy.
func (p *SELL) IsView() bool { return p.isView }

// Update gives p, which is not single, the new values of the matrix that it was made from.
func (p *SELL) Update(a Matrix) {
	if !p.isView {
		p.e.Kernels.UpdateSELL(p.diag, a.Matrix)
	}
	p.e.Kernels.Gather(p.offd.Values, a.Values, p.offdSources)
}

func (p *SELL) spmvDiag() error {
	if c := &p.pending; c.relax {
		p.e.Kernels.Relax(c.y, c.keep, c.old, -c.k, c.d, c.b, p.diag, c.x)
	} else {
		p.e.Kernels.SpMV(c.y, c.b, c.k, p.diag, c.x)
	}
	return nil
}

func (p *SELL) spmv(c spmvArgs) {
	p.pending = c
	if p.halo.isolated() {
		p.e.Fail(p.spmvDiag())
		return
	}
	exchangeInto(p.e, p.halo, p.ghosts, c.x, p.meanwhile)
	p.e.Kernels.SpMVRows(c.y, p.offdRows, c.k, c.d, p.offd, p.ghosts)
}

// Layout is that of the rows.
func (p *SELL) Layout() Layout { return p.layout }

// Apply sets y = b + k·Ax. b may be absent.
func (p *SELL) Apply(y, b ops.Vec, k float64, x ops.Vec) { p.spmv(spmvArgs{y: y, b: b, k: k, x: x}) }

// Relax sets y = keep·x + old·y + ω·d∘(b − Ax).
func (p *SELL) Relax(y ops.Vec, keep, old, omega float64, d, b, x ops.Vec) {
	p.spmv(spmvArgs{relax: true, y: y, d: d, b: b, x: x, k: -omega, keep: keep, old: old})
}

// ApplyDot sets y = Ax and dst = x·y.
func (p *SELL) ApplyDot(dst ops.Scalar, y, x ops.Vec) {
	if p.halo.isolated() {
		p.e.Kernels.SpMVDot(dst, y, p.diag, x)
	} else {
		p.Apply(y, ops.Vec{}, 1, x)
		p.e.Kernels.Dot(dst, x, y)
	}
	AllReduce(p.e, dst.Vec())
}
