// Package amg builds a multigrid hierarchy and cycles through it.
package amg

import (
	"github.com/weir/weir/solver/internal/coarsen"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/krylov"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// slowest is the largest share of a level's rows that the next may keep. Beyond
// it a level costs more than it helps.
const slowest = 0.85

// Params holds the settings of New.
type Params struct {
	Coarsener             coarsen.Coarsener
	MaxLevels, CoarseRows int
	// Single rounds the matrices that a cycle multiplies by.
	Single bool

	Shape                               Shape
	KrylovSteps                         int // on each level of the Krylov shapes
	PreSweeps, PostSweeps, CoarseSweeps int
	Scaling                             Scaling

	// Smoother sets up a level's smoother, or returns nil for none.
	Smoother func(a *linop.Assembled) *method.Inner
	// CoarseSolver sets up the last level's solver and says how many iterations
	// it runs, or returns nil to leave the level to the smoother. stuck says that
	// the level is the last because it has no strong connections.
	CoarseSolver func(a *linop.Assembled, stuck bool) (*method.Inner, int)
}

// Transfers are the prolongators and restrictions of a hierarchy. They outlive
// it, so that the hierarchy for new coefficients can skip the coarsening.
type Transfers struct {
	// Env owns them.
	Env      *local.Env
	list     []*transfer
	complete bool
	stuck    bool // the last level has no strong connections
}

type transfer struct {
	p                 dist.Matrix // for the Galerkin product
	prolong, restrict *dist.SELL
}

// Hierarchy is the levels of a multigrid method. Its step is one cycle.
type Hierarchy struct {
	top *level
}

// New builds the hierarchy of a. It uses t if an earlier New has filled it in, and fills it in otherwise.
func New(e *local.Env, a *linop.Assembled, p Params, t *Transfers) *Hierarchy {
	if p.Single {
		a = a.Copy(true)
	}
	h := &Hierarchy{&level{e: e, Params: &p, a: a}}
	held := e.Sub() // what only set-up needs of this level
	for depth, l := 0, h.top; l != nil; depth, l = depth+1, l.next {
		next := e.Sub()
		l.coarsen(next, depth, t)
		if l.next == nil {
			l.solver, l.solverSteps = p.CoarseSolver(l.a, t.stuck)
		}
		if l.solver == nil {
			l.smoother = p.Smoother(l.a)
		}
		held.Close()
		held = next
		l.allocate(depth)
	}
	held.Close()
	t.complete = true
	return h
}

// coarsen makes the next level, if there is to be one, with its matrix and near null space in held.
func (l *level) coarsen(held *local.Env, depth int, t *Transfers) {
	switch {
	case l.e.Failed() || depth+1 >= l.MaxLevels || l.a.GlobalRows <= l.CoarseRows || t.complete && depth == len(t.list):
		return
	case t.complete:
		l.transfer = t.list[depth]
		l.next = l.below(dist.Galerkin(held, l.a.CSR, l.p, nil))
		return
	}
	kept, tmp := t.Env.Sub(), l.e.Sub()
	p, nearNull := l.Coarsener.Prolongator(kept, tmp, l.a, depth)
	rows := p.Halo.GlobalLen()
	if rows == 0 || float64(rows) > slowest*float64(l.a.GlobalRows) {
		t.stuck = rows == 0
		tmp.Close()
		kept.Close()
		return
	}
	p, move := dist.Agglomerate(kept, p, rows <= l.CoarseRows)
	for j, v := range nearNull {
		nearNull[j] = move(held, v)
	}
	tmp.Close()

	p = dist.WithTranspose(kept, p, l.a.CSR)
	l.transfer = &transfer{p: p}
	t.list = append(t.list, l.transfer)
	// R = Pᵀ, A_c = RAP
	coarse := dist.Galerkin(held, l.a.CSR, p, func(r dist.Matrix) { l.restrict = dist.ToSELL(kept, r, l.Single) })
	l.prolong = dist.ToSELL(kept, p, l.Single)
	l.next = l.below(coarse)
	l.next.a.NearNullSpace = nearNull
}

func (l *level) below(m dist.Matrix) *level {
	return &level{e: l.e, Params: l.Params, a: l.a.Coarse(m, l.restrict, l.Single)}
}

// allocate makes what a cycle needs on l, beside its smoother.
func (l *level) allocate(depth int) {
	e, n := l.e, l.a.Rows
	if depth > 0 {
		l.b, l.start = e.Vec(n), method.NewIterate(e, n)
	}
	if l.next == nil {
		return
	}
	if l.Scaling != Unscaled {
		l.correction, l.scalars = method.NewIterate(e, n), e.Filled(2, 0)
	}
	if depth > 0 && (l.Shape == CG || l.Shape == FlexibleCG) {
		cycle := &method.Inner{A: l.a, Method: method.Stationary{A: l.a, Stepper: l}, Monitor: method.Monitor{Env: e}}
		cg := krylov.CG(e, l.a, cycle.Preconditioner(e, 1), l.Shape == FlexibleCG)
		l.krylov = &method.Inner{A: l.a, Method: cg, Monitor: method.Monitor{Env: e}}
	}
}

// Operators returns the matrix of each level, finest first.
func (h *Hierarchy) Operators() (all []*linop.Assembled) {
	for l := h.top; l != nil; l = l.next {
		all = append(all, l.a)
	}
	return all
}

// Step implements method.Stepper.
func (h *Hierarchy) Step(b ops.Vec, x *method.Iterate) { h.top.Step(b, x) }
