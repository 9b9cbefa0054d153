// Package coarsen leads from a matrix to its prolongator: strength of
// connection, then aggregates or coarse points, then interpolation.
//
// A block matrix is coarsened by nodes, on the matrix of its blocks' norms.
//
// It strings the stages of package ops together, and exchanges halos
// between them, so one text serves the host, a GPU and any number of
// ranks. Points are chosen in parallel rounds that take no notice of who owns them.
// A greedy sweep makes better choices but is serial, so on the host it goes first
// and leaves the rounds only what lies near other ranks. A GPU sweeps many windows of rows at once to aggregate or pair them.
package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// A Coarsener makes the prolongator of a level.
type Coarsener interface {
	// Prolongator returns p with its entries in out. Its halo, and the next level's
	// near null space, are in e, which the caller closes once it has agglomerated them.
	Prolongator(out, e *local.Env, a *linop.Assembled, depth int) (p dist.Matrix, near linop.NearNullSpace)
}

// newGraph finds the Dirichlet points of a. scale is as in ops.Strength.FilterDiagonal. The marks have no contents yet.
func newGraph(e *local.Env, a dist.Matrix, dense int, scale ops.Vec) ops.Graph {
	g := ops.Graph{Matrix: a.Matrix, Diagonal: e.Vec(a.Cols), Marks: e.Scope.DeviceBytes(a.Values.Len), DenseRow: dense}
	e.Stages.FilterDiagonal(g, scale)
	dist.Exchange(e, a.Halo, g.Diagonal)
	return g
}

func denseRow(e *local.Env, a dist.Matrix) int {
	return csr.DenseRow(a.Layout.GlobalLen(), dist.SumInt(e, a.Columns.Len))
}

// labels says what each point of a halo has become. Each method leaves the ghosts up to date.
type labels struct {
	e         *local.Env
	halo      *dist.Halo
	now, next ops.Vec // a stage reads the one and writes the other
	count     int     // of the numbers that this rank has given out
}

// newLabels returns labels that are all Undecided.
func newLabels(e *local.Env, s *dist.Halo) *labels {
	return &labels{e: e, halo: s, now: e.Filled(s.Len(), ops.Undecided), next: e.Vec(s.Len())}
}

func (l *labels) own() ops.Vec { return l.now.Slice(0, l.halo.LocalLen()) }

// advance takes what a stage has written.
func (l *labels) advance() {
	l.now, l.next = l.next, l.now
	dist.Exchange(l.e, l.halo, l.now)
}

// fresh gives out the next number.
func (l *labels) fresh() float64 {
	l.count++
	return dist.FirstLabel(l.e.Comm.Rank()) + float64(l.count-1)
}

// edit lets the host change this rank's labels.
func (l *labels) edit(fn func(label []float64)) {
	l.e.Edit(l.own(), fn)
	dist.Exchange(l.e, l.halo, l.now)
}

// enumerate gives each point with the given label a number, and returns how many this rank has.
func (l *labels) enumerate(which float64) int {
	n := l.e.Stages.Enumerate(l.e.Scope, l.own(), which, dist.FirstLabel(l.e.Comm.Rank())+float64(l.count))
	l.count += n
	dist.Exchange(l.e, l.halo, l.now)
	return n
}

// join has each Undecided point take the number of a neighbour, as in ops.Aggregation.JoinAggregates.
func (l *labels) join(g ops.Graph, m ops.Mark, key ops.Vec) {
	l.e.Stages.JoinAggregates(l.next, g, m, l.now, key)
	l.advance()
}

// selection returns the matrix that has a 1 in the column of each point's number. It spoils l.
func (l *labels) selection(out *local.Env) dist.Matrix {
	return l.tentative(out, ops.Vec{}, ops.Block{})
}

// tentative is selection with each point's weight, which is a block of the given shape.
func (l *labels) tentative(out *local.Env, weights ops.Vec, block ops.Block) dist.Matrix {
	s := dist.Localize(l.e, l.own(), l.count)
	return dist.Matrix{Matrix: out.Stages.Tentative(out.Scope, s.Len(), l.own(), weights, block), Layout: l.halo.Layout, Halo: s}
}
