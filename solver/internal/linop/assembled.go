package linop

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// UnsuitableError says that a matrix rules out a method. All ranks get it at one step.
type UnsuitableError string

func (e UnsuitableError) Error() string { return string(e) }

// Assembled is a square Op whose entries are known. During one set-up it remembers
// what has been learnt about it, so that two methods do not work out the same thing twice.
type Assembled struct {
	// SELL is the form that a solve uses.
	*dist.SELL
	// CSR is the form that set-up uses. A coarse level's is freed as soon as its methods are set up.
	CSR dist.Matrix
	// Rows counts this rank's scalar rows, and GlobalRows and GlobalEntries those of all ranks.
	Rows, GlobalRows, GlobalEntries int
	// Parts is 2 if each two of those rows stand for a complex one, and otherwise 1.
	Parts         int
	NearNullSpace NearNullSpace

	env            *local.Env
	single         bool       // SELL may be rounded
	fine           *Assembled // the level above, if this is a coarse one
	restriction    Op         // from that level
	properties     *Properties
	inverse        *Diagonal
	radius, lowest float64 // the ends of the spectrum of D⁻¹A, as far as they show
}

// NearNullSpace is the vectors that multigrid keeps on every level. With none, it keeps the constant in each component.
type NearNullSpace struct {
	Count  int
	Values ops.Vec // by rows: Count for each
}

// NewAssembled wraps a, whose columns must rise. What it makes and learns is kept in e.
func NewAssembled(e *local.Env, a dist.Matrix, parts int) *Assembled {
	return (&Assembled{env: e, Parts: parts}).of(a, dist.View(e, a))
}

// BlockSize is the number of scalar rows in a node.
func (a *Assembled) BlockSize() int { return a.CSR.Block.Rows() }

// Regrouped wraps m, which has a's entries in other blocks.
func (a *Assembled) Regrouped(m dist.Matrix) *Assembled {
	return a.In(a.env).of(m, dist.View(a.env, m))
}

func (a *Assembled) of(m dist.Matrix, p *dist.SELL) *Assembled {
	a.CSR, a.SELL = m, p
	a.Rows, a.GlobalRows, a.GlobalEntries = p.Layout().LocalLen(), p.Layout().GlobalLen(), dist.SumInt(a.env, m.Values.Len)
	return a
}

// In returns a for another set-up, which keeps what it learns in e.
func (a *Assembled) In(e *local.Env) *Assembled {
	b := *a
	b.env, b.inverse, b.radius = e, nil, 0
	return &b
}

// Copy returns a with a SELL of its own, which is rounded if single. If a is rounded already, it returns a.
func (a *Assembled) Copy(single bool) *Assembled {
	if a.single {
		return a
	}
	b := *a
	b.single, b.SELL = single, dist.CopySELL(a.env, a.SELL, a.CSR, single)
	return &b
}

// Coarse wraps the Galerkin product RAP of a, which is rounded if single.
func (a *Assembled) Coarse(m dist.Matrix, r Op, single bool) *Assembled {
	return (&Assembled{env: a.env, Parts: a.Parts, single: single, fine: a, restriction: r}).of(m, dist.ToSELL(a.env, m, single))
}

// Magnitudes returns, for each row of a coarse level, a random number whose square is about
// the size of the terms that cancelled in its Galerkin products. Its rounding errors are a share of those.
// That is R√D·ξ, for the finest level's diagonal D and a random ξ.
func (a *Assembled) Magnitudes(e *local.Env) ops.Vec {
	v := e.Vec(a.Rows)
	if a.restriction != nil {
		Mul(v, a.restriction, a.fine.Magnitudes(e))
		return v
	}
	a.diagonal(v)
	return Random(e, a.Layout(), 0, v)
}

// IsCoarse reports whether a is a Galerkin product.
func (a *Assembled) IsCoarse() bool { return a.restriction != nil }

// Scaled wraps m, which is a with its rows scaled and, if symmetric, its columns alike.
func (a *Assembled) Scaled(e *local.Env, m dist.Matrix, symmetric bool) *Assembled {
	b := a.In(e)
	b.restriction = nil
	if !symmetric {
		b.properties = &Properties{}
	}
	return b.of(m, dist.ToSELL(e, m, a.single))
}
