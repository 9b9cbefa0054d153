package dist

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Packed is one rank's rows of a matrix, as a solve multiplies by it. The entries
// in own columns are multiplied while the ghosts are on their way, and the rest after.
type Packed struct {
	own    ops.Packed
	viewed bool // own is a view of the matrix

	space  *Space
	ghosts ops.Vec
	border ops.Matrix // the entries in ghost columns, which count from zero here
	rows   ops.Ints   // the row that each of border's belongs to
	places ops.Ints   // where its values came from

	// The product under way. Keeping it here saves making a closure for each.
	pending   product
	meanwhile func() error
}

// product is the operands of Kernels.Product or, if relax, of Kernels.Relax with ω = −k.
type product struct {
	relax        bool
	y, d, b, x   ops.Vec
	k, keep, old float64
}

// Pack returns a copy of a that stands alone. single is as in Kernels.Pack.
func (e Env) Pack(a Matrix, single bool) *Packed {
	return e.withBorder(&Packed{own: e.Kernels.Pack(e.Scope, a.Matrix, a.Space.Own(), single)}, a)
}

// View is Pack in full precision, but if the kernels allow, it shares a's memory.
func (e Env) View(a Matrix) *Packed {
	v, ok := e.Kernels.(ops.Frugal)
	if !ok {
		return e.Pack(a, false)
	}
	return e.withBorder(&Packed{own: v.View(e.Scope, a.Matrix, a.Space.Own()), viewed: true}, a)
}

func (e Env) withBorder(p *Packed, a Matrix) *Packed {
	if p.space = a.Space.Bare(); !e.Alone() {
		e.packBorder(p, a)
	}
	return p.bind(e)
}

func (e Env) packBorder(p *Packed, a Matrix) {
	tmp := e.Sub()
	defer tmp.Close()
	offsets, columns, own := tmp.FetchInts(a.Offsets), tmp.FetchInts(a.Columns), int32(a.Space.Own())
	ghosts := tmp.foreign(columns, a.Space.Layout, a.Space.naming(a.Space.Layout))
	p.space = e.newSpace(a.Space.Layout, ghosts)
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
		places, renamed = append(places, k), append(renamed, p.space.local(a.Space.Global(columns[k]))-own)
		starts[len(rows)] = int32(len(places))
	}
	p.ghosts, p.rows, p.places = e.Vec(len(p.space.ghosts)), e.placeInts(nil, rows), e.placeInts(nil, places)
	p.border = ops.Matrix{
		Rows: len(rows), Cols: p.ghosts.Len,
		Offsets: e.placeInts(nil, starts[:len(rows)+1]), Columns: e.placeInts(nil, renamed), Values: e.Vec(n),
	}
	e.Gather(p.border.Values, a.Values, p.places)
}

// Viewed reports whether p shares the memory of its matrix, and so multiplies more slowly than a copy.
func (p *Packed) Viewed() bool { return p.viewed }

// PackLike is Pack, given p, which was made from a. It talks to no other rank, and lasts no longer than p.
func (e Env) PackLike(p *Packed, a Matrix, single bool) *Packed {
	return e.like(p, a, e.Kernels.Pack(e.Scope, a.Matrix, p.own.Cols, single))
}

// PackBoth is PackLike in both precisions, for a p that is Viewed, as in ops.Frugal.
func (e Env) PackBoth(p *Packed, a Matrix) (double, single *Packed) {
	exact, rounded := e.Kernels.(ops.Frugal).PackBoth(e.Scope, p.own)
	return e.like(p, a, exact), e.like(p, a, rounded)
}

func (e Env) like(p *Packed, a Matrix, own ops.Packed) *Packed {
	q := *p
	q.own, q.viewed, q.border.Values = own, false, e.Vec(p.places.Len)
	e.Gather(q.border.Values, a.Values, q.places)
	return q.bind(e)
}

// Become has p multiply by q from now on.
func (e Env) Become(p, q *Packed) {
	*p = *q
	p.bind(e)
}

func (p *Packed) bind(e Env) *Packed {
	p.meanwhile = func() error {
		e.multiplyOwn(p)
		return nil
	}
	return p
}

// Repack gives p, which is not single, the new values of the matrix that it was made from.
func (e Env) Repack(p *Packed, a Matrix) {
	if !p.viewed {
		e.Kernels.Repack(p.own, a.Matrix)
	}
	e.Gather(p.border.Values, a.Values, p.places)
}

func (e Env) multiplyOwn(a *Packed) {
	if c := &a.pending; c.relax {
		e.Kernels.Relax(c.y, c.keep, c.old, -c.k, c.d, c.b, a.own, c.x)
	} else {
		e.Kernels.Product(c.y, c.b, c.k, a.own, c.x)
	}
}

func (e Env) multiply(a *Packed, c product) {
	if a.pending = c; a.space.isolated() {
		e.multiplyOwn(a)
		return
	}
	e.exchange(a.space, a.ghosts, c.x, a.meanwhile)
	e.AddRows(c.y, a.rows, c.k, c.d, a.border, a.ghosts)
}

// Product sets y = b + k·Ax. b may be absent.
func (e Env) Product(y, b ops.Vec, k float64, a *Packed, x ops.Vec) {
	e.multiply(a, product{y: y, b: b, k: k, x: x})
}

// Apply sets y = Ax.
func (e Env) Apply(y ops.Vec, a *Packed, x ops.Vec) { e.Product(y, ops.Vec{}, 1, a, x) }

// Relax sets y = keep·x + old·y + ω·d∘(b − Ax).
func (e Env) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a *Packed, x ops.Vec) {
	e.multiply(a, product{relax: true, y: y, d: d, b: b, x: x, k: -omega, keep: keep, old: old})
}

// ProductDot sets y = Ax and dst = x·y.
func (e Env) ProductDot(dst ops.Scalar, y ops.Vec, a *Packed, x ops.Vec) {
	if a.space.isolated() {
		e.Kernels.ProductDot(dst, y, a.own, x)
	} else {
		e.Apply(y, a, x)
		e.Kernels.Dot(dst, x, y)
	}
	e.Sum(dst.Vec())
}
