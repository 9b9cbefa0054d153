package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
)

// majority is the share of its neighbours that a point left over by the rounds
// needs free in order to found an aggregate. Random founders leave wide gaps, and
// the aggregates around a gap would grow too large if they had to fill it.
const majority = 0.5

// sparseCandidates is the number of points to a bidder from which it pays to copy the part of the graph around the bidders.
const sparseCandidates = 16

// symmetricStrength weighs each link as |aᵢⱼ|/√|aᵢᵢaⱼⱼ|, and marks it if it has
// at least theta of the smaller of its two rows' largest weights. Unlike a fixed
// threshold, that finds links in a stencil of any width.
//
// Across a jump in the coefficients that is not enough. A link may be all that
// the soft row has and nothing to the stiff one. The soft row must then follow
// its neighbour, so the link is strong in that row; but it must not tie two stiff
// regions into one aggregate, so it is not binding.
func symmetricStrength(e dist.Env, a dist.Matrix, dense int, theta float64) ops.Graph {
	tmp := e.Sub()
	defer tmp.Close()
	scale, weight, size := tmp.Vec(a.Cols), tmp.Vec(a.Cols), tmp.Vec(a.Cols)
	g := newGraph(e, a, dense, scale)
	e.Exchange(a.Halo, scale)
	e.Stages.Thresholds(weight, size, g, scale, theta)
	e.Exchange(a.Halo, weight)
	e.Exchange(a.Halo, size)
	e.Stages.SymmetricStrength(g, scale, weight, size)
	return g
}

// aggregate groups the points (Vaněk, Mandel and Brezina, 1996). A point whose
// binding neighbours are all free takes them as its aggregate, and each point
// left over joins the neighbour to which it has the heaviest strong link.
func aggregate(e dist.Env, g ops.Graph, s *dist.Halo) *labels {
	l := newLabels(e, s)
	if e.OnHost {
		h := e.FetchGraph(g)
		l.edit(func(label []float64) { greedyAggregate(&h, label, l.fresh) })
	}
	if l.mis2(g, ops.Mutual, 1) {
		l.mis2(g, ops.Mutual, majority)
	}
	l.join(g, ops.Strong, ops.Vec{})
	l.join(g, ops.Strong, ops.Vec{})
	l.mis2(g, ops.Strong, 0) // what is left hangs on other left-overs
	return l
}

// greedyAggregate founds aggregates in the order of the rows, wherever no other rank has a say.
func greedyAggregate(g *csr.Graph, label []float64, fresh func() float64) {
points:
	for i := range label {
		if label[i] != ops.Undecided {
			continue
		}
		columns, _, marks := g.MarkedRow(i)
		founds := g.IsDenseRow(i) && !g.IsDirichlet(i)
		for k, j := range columns {
			if marks[k]&ops.Mutual != 0 {
				if founds = true; int(j) >= len(label) || label[j] != ops.Undecided {
					continue points
				}
			}
		}
		if !founds {
			continue
		}
		label[i] = fresh()
		for k, j := range columns {
			if marks[k]&ops.Mutual != 0 {
				label[j] = label[i]
			}
		}
	}
}

// mis2 founds aggregates until no point can, and reports whether any could. In each round the
// founders are those that outbid all within two links (Bell, Dalton and Olson, 2012).
func (l *labels) mis2(g ops.Graph, m ops.Mark, share float64) (some bool) {
	e := l.e.Sub()
	defer e.Close()
	for key, narrowed := e.Vec(l.now.Len), false; ; some = true {
		e.Stages.MIS2Candidates(e.Scratch, key, g, m, l.now, share, l.halo.First())
		roots := e.Count()
		if roots == 0 {
			return some
		}
		best := l.next
		if e.Exchange(l.halo, key); e.OnHost && !narrowed && roots < l.halo.GlobalLen()/sparseCandidates {
			// A point that does not bid now never will, so the rounds to come need only some of the rows.
			g, narrowed = e.PlaceGraph(e.Scope, csr.Neighbourhood(e.Scope, e.FetchGraph(g), e.FetchVec(key))), true
		}
		e.Stages.MIS2Propagate(best, g, m, key)
		e.Exchange(l.halo, best)
		e.Stages.MIS2Select(l.now, g, m, key, best)
		l.enumerate(ops.Selected)
		l.join(g, m, key)
	}
}
