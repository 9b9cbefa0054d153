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
	size   int
	isView bool        // diag shares the memory of the Matrix
	single *work.Scope // holds diag, if it may be rounded

	halo   *Halo
	ghosts ops.Vec
	offd   ops.OffDiagonal

	// For multigrid: see transfers.go.
	partial   *ops.SELL // a restriction's, or nil
	sums      ops.Vec   // room for its product, of any type
	ghostRows *ghostRows
	current   ops.Vec // the next product needs no exchange if it is with this

	// The product under way. Keeping it here saves making a closure for each.
	pending   ops.Product
	meanwhile func() error
}

// ToSELL returns a copy of a that stands alone. single is as in ops.Kernels.ToSELL.
func ToSELL(e *local.Env, a Matrix, single bool) *SELL {
	p := newSELL(e, a, single, nil)
	p.copyDiag(a, single)
	return p
}

// View is ToSELL in full precision, but if the kernels allow, it shares a's memory.
func View(e *local.Env, a Matrix) *SELL {
	v, ok := e.Kernels.(ops.Viewer)
	if !ok {
		return ToSELL(e, a, false)
	}
	p := newSELL(e, a, false, nil)
	p.diag, p.isView = v.View(a.Matrix, a.Halo.LocalLen()), true
	return p
}

// newSELL makes all but the diagonal block. Its halo has the listed ghosts too.
func newSELL(e *local.Env, a Matrix, single bool, ghosts []int64) *SELL {
	p := &SELL{e: e, layout: a.Layout.Times(a.Block.Rows()), halo: a.Halo.NoGhosts()}
	p.size, p.meanwhile = p.layout.GlobalLen()+a.Halo.GlobalLen()*a.Block.Cols(), p.spmvDiag
	if a.partial != nil {
		p.makePartial(a, single)
	} else if !e.Alone() {
		p.makeOffd(a, ghosts)
	}
	return p
}

func (p *SELL) copyDiag(a Matrix, single bool) {
	s := p.e.Scope
	if single {
		s = s.Sub()
		p.single = s
	}
	p.diag = p.e.Kernels.ToSELL(s, a.Matrix, a.Halo.LocalLen(), single)
}

// makeOffd makes a halo of the ghosts that a uses, and of those listed.
func (p *SELL) makeOffd(a Matrix, more []int64) {
	e := p.e
	tmp := e.Sub()
	defer tmp.Close()
	a = a.Scalar(tmp)
	own := a.Halo.LocalLen()
	p.offd = e.Stages.OffDiagonal(e.Scope, a.Matrix, own)
	used := columnMap{global: a.Halo.Global}.used(tmp, p.offd.Columns, a.Cols)
	p.halo = newHalo(e, a.Halo.Layout, used.globals, more)
	by := used.into(tmp, p.halo)
	e.Stages.Renumber(by.To, ops.Renumbering{Own: ops.Range{Hi: own}}) // the ghosts count from zero
	e.Stages.Renumber(p.offd.Columns, by)
	p.offd.Cols, p.ghosts = len(p.halo.ghosts), e.Doubles(len(p.halo.ghosts))
	e.Kernels.Gather(p.offd.Values, a.Values, p.offd.Sources)
}

// CopySELL is ToSELL, given p, which was made from a. It shares p's halo, and lasts no longer than p.
func CopySELL(e *local.Env, p *SELL, a Matrix, single bool) *SELL {
	q := *p
	q.e, q.meanwhile, q.isView, q.single = e, q.spmvDiag, false, nil
	q.copyDiag(a, single)
	q.offd.Values = e.Vec(p.offd.Sources.Len)
	e.Kernels.Gather(q.offd.Values, a.Values, q.offd.Sources)
	return &q
}

// IsView reports whether p shares the memory of its matrix. A scalar matrix then multiplies more slowly than a copy.
func (p *SELL) IsView() bool { return p.isView }

// Update gives p the new values of the matrix that it was made from.
func (p *SELL) Update(a Matrix) {
	switch {
	case p.single != nil: // the new values may have another range
		p.single.Close()
		p.copyDiag(a, true)
	case !p.isView:
		p.e.Kernels.UpdateSELL(p.diag, a.Matrix)
	}
	p.e.Kernels.Gather(p.offd.Values, a.Values, p.offd.Sources)
}

func (p *SELL) spmvDiag() error {
	if c := &p.pending; c.D.Ptr != 0 {
		p.e.Kernels.Relax(c.Y, c.Keep, c.Old, -c.K, c.D, c.B, p.diag, c.X)
	} else {
		p.e.Kernels.SpMV(c.Y, c.B, c.K, p.diag, c.X)
	}
	return nil
}

// spmvOffd exchanges the halo, calling meanwhile unless that is nil, and then adds the off-diagonal block's part.
func (p *SELL) spmvOffd(c ops.Product, meanwhile func() error) {
	e, h := p.e, p.halo
	switch {
	case p.partial != nil:
		p.sums.Type = c.X.Type
		e.Kernels.SpMV(p.sums, ops.Vec{}, 1, *p.partial, c.X)
		e.Copy(h.outgoing, p.sums)
		h.route.move(e, p.ghosts.Ptr, h.outgoing.Ptr, meanwhile)
	case c.X == p.current && c.X.Len > 0:
		e.Fail(meanwhile())
	default:
		exchangeInto(e, h, p.ghosts, c.X, meanwhile)
	}
	p.current = ops.Vec{}
	e.Kernels.SpMVRows(c.Y, p.offd.Targets, c.K, c.D, p.offd.Matrix, p.ghosts)
}

func (p *SELL) spmv(c ops.Product) {
	p.pending = c
	switch {
	case p.e.Call.Task != nil:
		p.e.Share(p, c)
	case p.halo.isolated():
		p.e.Fail(p.spmvDiag())
	default:
		p.spmvOffd(c, p.meanwhile)
	}
}

// Size implements local.Multiplier.
func (p *SELL) Size() int { return p.size }

// MultiplyAll implements local.Multiplier.
func (p *SELL) MultiplyAll(products []ops.Product) {
	p.e.Kernels.SpMM(p.diag, products)
	for k := 0; k < len(products) && !p.halo.isolated(); k++ {
		p.spmvOffd(products[k], nil)
	}
}

// Layout is that of the scalar rows.
func (p *SELL) Layout() Layout { return p.layout }

// Apply sets y = b + k·Ax. b may be absent.
func (p *SELL) Apply(y, b ops.Vec, k float64, x ops.Vec) { p.spmv(ops.Product{Y: y, B: b, K: k, X: x}) }

// Relax sets y = keep·x + old·y + ω·d∘(b − Ax).
func (p *SELL) Relax(y ops.Vec, keep, old, omega float64, d, b, x ops.Vec) {
	p.spmv(ops.Product{Y: y, D: d, B: b, X: x, K: -omega, Keep: keep, Old: old})
}

// ApplyDot sets y = Ax, and dst to this rank's share of the real part of x·y.
func (p *SELL) ApplyDot(dst ops.Scalar, y, x ops.Vec) {
	if p.halo.isolated() && p.e.Call.Task == nil {
		p.e.Kernels.SpMVDot(dst, y, p.diag, x)
	} else {
		p.Apply(y, ops.Vec{}, 1, x)
		p.e.Kernels.Dot(dst, x.Real(), y.Real())
	}
}
