// Package amg builds a multigrid hierarchy and cycles through it.
package amg

import (
	"fmt"

	"github.com/weir/weir/solver/internal/coarsen"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
)

// slowest is the largest share of a level's rows that the next may keep. Beyond
// it a level costs more than it helps.
const slowest = 0.85

// A level may have maxFill times the entries of the one above, or any number up to freeFill. On a mesh it has
// less than twice. On a graph with hubs or long links it is nearly dense, and would take quadratic time.
const maxFill, freeFill = 4, 1 << 17

// Params holds the settings of New.
type Params struct {
	Coarsener             coarsen.Coarsener
	MaxLevels, CoarseRows int
	// Single rounds the matrices that a cycle multiplies by. The finest has been rounded already.
	Single bool

	Shape                               Shape
	KrylovSteps                         int // on each level of the Krylov shapes
	PreSweeps, PostSweeps, CoarseSweeps int
	Scaling                             Scaling

	// Smoother sets up a level's smoother, or returns nil for none.
	Smoother func(a *linop.Assembled, depth int) method.Factory[*method.Inner]
	// CoarseSolver sets up the last level's solver and says how many iterations
	// it runs, or returns nil to leave the level to the smoother. stuck says that
	// the level is the last because it has no strong connections.
	CoarseSolver func(a *linop.Assembled, stuck bool) (method.Factory[*method.Inner], int)
	// Note tells the user of a change of plan.
	Note func(text string)
}

// Transfers are the prolongators and restrictions of a hierarchy. They outlive
// it, so that the hierarchy for new coefficients can skip the coarsening.
type Transfers struct {
	// Env owns them.
	Env      *local.Env
	list     []*transfer
	complete bool
	stuck    bool // the last level has no strong connections
	// rows and blockSize are those of the matrix that they were made for.
	rows, blockSize int
}

type transfer struct {
	p                 dist.Matrix // for the Galerkin product
	freed             bool        // p has no entries: most hierarchies are never refreshed
	prolong, restrict *dist.SELL
}

// Hierarchy is the levels of a multigrid method.
type Hierarchy struct {
	Params
	e      *local.Env
	levels []*level
}

// level is what set-up has made for one level.
type level struct {
	a                *linop.Assembled
	*transfer                                      // to the next level, or nil on the last
	smoother, solver method.Factory[*method.Inner] // either may be nil, and only the last level has a solver
	solverSteps      int
}

// New builds the hierarchy of a. It uses t if an earlier New has filled it in for a matrix of that shape, and fills it in otherwise.
func New(e *local.Env, a *linop.Assembled, p Params, t *Transfers) *Hierarchy {
	if dist.Any(e, !t.complete || t.rows != a.Rows || t.blockSize != a.BlockSize()) {
		t.Env.Scope.Clear()
		*t = Transfers{Env: t.Env, rows: a.Rows, blockSize: a.BlockSize()}
	}
	h := &Hierarchy{Params: p, e: e}
	held := e.Sub() // what only set-up needs of this level
	for a != nil {
		l, next := &level{a: a}, e.Sub()
		h.levels = append(h.levels, l)
		a = h.coarsen(next, l, t)
		if a == nil {
			l.solver, l.solverSteps = p.CoarseSolver(l.a, t.stuck)
		}
		if l.solver == nil {
			l.smoother = p.Smoother(l.a, len(h.levels)-1)
		}
		held.Close()
		held = next
	}
	held.Close()
	t.complete = !e.Failed()
	return h
}

// coarsen returns the matrix below the last level, l, or nil. What only set-up needs of it is in held.
func (h *Hierarchy) coarsen(held *local.Env, l *level, t *Transfers) *linop.Assembled {
	depth := len(h.levels) - 1
	switch {
	case h.e.Failed() || depth+1 >= h.MaxLevels || l.a.GlobalRows <= h.CoarseRows || t.complete && depth == len(t.list):
		return nil
	case t.complete:
		l.transfer = t.list[depth]
		if l.freed {
			l.p, l.freed = dist.Unpack(t.Env, l.p, l.prolong, l.restrict), false
		}
		return l.a.Coarse(dist.Galerkin(held, l.a.CSR, l.p, nil), l.restrict, h.Single)
	}
	coarse, dense := h.coarsenBy(h.Coarsener, held, l, t)
	if dense {
		h.Note(fmt.Sprintf("level %d would be too dense, as on a graph with hubs or long links, so it is made by plain aggregation", depth+1))
		coarse, _ = h.coarsenBy(coarsen.Plain, held, l, t)
	}
	return coarse
}

// coarsenBy makes l's transfer and returns the next matrix, unless that would be hardly smaller, or too dense.
func (h *Hierarchy) coarsenBy(c coarsen.Coarsener, held *local.Env, l *level, t *Transfers) (_ *linop.Assembled, dense bool) {
	kept, tmp := t.Env.Sub(), h.e.Sub()
	entries := kept.Sub()
	p, near := c.Prolongator(entries, tmp, l.a, len(h.levels)-1)
	rows := p.Halo.GlobalLen() * p.Block.Cols()
	if rows == 0 || float64(rows) > slowest*float64(l.a.GlobalRows) {
		t.stuck = rows == 0
		tmp.Close()
		kept.Close()
		return nil, false
	}
	p, move := dist.Agglomerate(kept, p, rows <= h.CoarseRows)
	if near.Count > 0 {
		near.Values = move(held, near.Values, near.Count*p.Block.Cols())
	}
	tmp.Close()
	next := &transfer{p: dist.WithTranspose(kept, p, l.a.CSR)}
	// R = Pᵀ, A_c = RAP
	m, ok := dist.GalerkinWithin(held, l.a.CSR, next.p, max(maxFill*l.a.GlobalEntries, freeFill), func(r dist.Matrix) {
		next.restrict = dist.ToSELL(kept, r, h.Single)
	})
	if !ok {
		kept.Close()
		return nil, true
	}
	next.prolong = dist.Prolongation(kept, l.a.SELL, p, h.Single)
	if dist.WorthUnpacking(kept, p, l.a.CSR) {
		next.freed = true
		entries.Close()
	}
	l.transfer, t.list = next, append(t.list, next)
	coarse := l.a.Coarse(m, next.restrict, h.Single)
	coarse.NearNullSpace = near
	return coarse, false
}

// Operators returns the matrix of each level, finest first.
func (h *Hierarchy) Operators() (all []*linop.Assembled) {
	for _, l := range h.levels {
		all = append(all, l.a)
	}
	return all
}
