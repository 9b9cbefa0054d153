package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// sparseCandidates is the number of points for each candidate root from which it
// pays to copy the part of the graph around the candidates.
const sparseCandidates = 16

// symmetricStrength measures each connection as |aᵢⱼ|/√|aᵢᵢaⱼⱼ|, and calls it strong if
// that is at least θ times the smaller of its two rows' maxima. Unlike a fixed
// threshold, that works for a stencil of any width.
//
// Across a jump in the coefficients it is not enough. A connection may be all that
// the soft row has and nothing to the stiff one. The soft point must then be interpolated
// from its neighbour, so the connection is strong in that row; but it must not tie two
// stiff regions into one aggregate, so it is not mutual.
func symmetricStrength(e *local.Env, a dist.Matrix, dense int, theta, sameSign float64) ops.Graph {
	tmp := e.Sub()
	defer tmp.Close()
	scale, scaled, plain := tmp.Vec(a.Cols), tmp.Vec(a.Cols), tmp.Vec(a.Cols)
	g := newGraph(e, a, dense, scale)
	dist.Exchange(e, a.Halo, scale)
	e.Stages.Thresholds(scaled, plain, g, scale, theta, sameSign)
	dist.Exchange(e, a.Halo, scaled)
	dist.Exchange(e, a.Halo, plain)
	e.Stages.SymmetricStrength(g, scale, scaled, plain, sameSign)
	return g
}

// aggregate groups the points (Vaněk, Mandel and Brezina, 1996). A point whose
// mutually strong neighbours are all unaggregated becomes the root of an aggregate with
// them, and each point left over joins the neighbour to which it is most strongly connected.
//
// If aggressive, a root of the host's sweep takes its neighbours' free neighbours too. A GPU's sweep would be slow at that.
func aggregate(e *local.Env, g ops.Graph, s *dist.Halo, aggressive bool) *labels {
	l := newLabels(e, s)
	if device, ok := e.Stages.(ops.Aggregator); ok {
		l.count = device.Aggregate(e.Scope, l.own(), g, ops.MaxWindow, dist.FirstLabel(e.Comm.Rank()))
		dist.Exchange(e, s, l.now)
	} else {
		h := e.FetchGraph(g)
		l.edit(func(label []float64) { greedyAggregate(e.Scope, &h, label, l.fresh, aggressive) })
	}
	if l.mis2(g, ops.Mutual, 1) {
		l.mis2(g, ops.Mutual, ops.Majority)
	}
	l.join(g, ops.Strong, ops.Vec{})
	l.join(g, ops.Strong, ops.Vec{})
	l.mis2(g, ops.Strong, 0) // what is left hangs on other left-overs
	return l
}

// greedyAggregate makes aggregates in the order of the rows. They leave out the ghosts, so a point
// is no root if a third or more of its neighbours are such.
func greedyAggregate(s *work.Scope, g *csr.Graph, label []float64, fresh func() float64, aggressive bool) {
	takeNeighbours := func(i int) {
		columns, _, marks := g.MarkedRow(i)
		for k, j := range columns {
			if marks[k]&ops.Mutual != 0 && int(j) < len(label) && label[j] == ops.Undecided {
				label[j] = label[i]
			}
		}
	}
points:
	for i := 0; i < len(label) && !s.Poll(i); i++ {
		if label[i] != ops.Undecided {
			continue
		}
		columns, _, marks := g.MarkedRow(i)
		own, ghosts := 0, 0
		for k, j := range columns {
			switch {
			case marks[k]&ops.Mutual == 0:
			case int(j) >= len(label):
				ghosts++
			case label[j] != ops.Undecided:
				continue points
			default:
				own++
			}
		}
		if lone := own+ghosts == 0 && g.IsDenseRow(i) && !g.IsDirichlet(i); own <= 2*ghosts && !lone {
			continue
		}
		label[i] = fresh()
		takeNeighbours(i)
		for k, j := range columns {
			if aggressive && marks[k]&ops.Mutual != 0 && int(j) < len(label) {
				takeNeighbours(int(j))
			}
		}
	}
}

// mis2 makes aggregates until no point can be a root, and reports whether many could. In each round
// the roots are the candidates with the largest key within distance 2 (Bell, Dalton and Olson, 2012).
func (l *labels) mis2(g ops.Graph, m ops.Mark, share float64) (many bool) {
	e := l.e.Sub()
	defer e.Close()
	for key, narrowed := e.Vec(l.now.Len), false; ; {
		e.Stages.MIS2Candidates(e.Scratch, key, g, m, l.now, share, l.halo.First())
		candidates := dist.Count(e)
		if candidates == 0 {
			return many
		}
		few := candidates < l.halo.GlobalLen()/sparseCandidates
		many = many || !few
		best := l.next
		dist.Exchange(e, l.halo, key)
		if e.OnHost && !narrowed && few {
			// A point that is no candidate now never will be, so the rounds to come need only some of the rows.
			g, narrowed = e.PlaceGraph(e.Scope, csr.Neighbourhood(e.Scope, e.FetchGraph(g), e.FetchVec(key))), true
		}
		e.Stages.MIS2Propagate(best, g, m, key)
		dist.Exchange(e, l.halo, best)
		e.Stages.MIS2Select(l.now, g, m, key, best)
		l.enumerate(ops.Selected)
		l.join(g, m, key)
	}
}
