package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// handshakes bounds the rounds of one matching. Each pairs about half of what can still be paired.
const handshakes = 12

// pairWindow is the rows that a GPU matches in order. A level takes several passes, and pairs suffer less from seams than aggregates do.
const pairWindow = ops.MaxWindow / 4

// Singletons says what becomes of a row that finds no partner.
type Singletons int

// The fates of a lone row.
const (
	JoinStrongest Singletons = iota // it joins the neighbour with the heaviest edge
	JoinBalanced                    // the same, with each weight divided by the aggregate's size
	Keep                            // it is an aggregate by itself
)

// Pairwise makes aggregates of about 2^Passes rows, by pairing rows and then pairs, and does not smooth them.
type Pairwise struct {
	Passes int
	// Galerkin weighs each later pass by the coarse matrix of the passes so far
	// (Notay, 2010). Otherwise two aggregates have the weight of their heaviest edge.
	Galerkin bool
	// Signed weighs an edge by how much it opposes the diagonal, and not by its magnitude.
	Signed     bool
	Singletons Singletons
}

// Prolongator implements Coarsener.
func (c Pairwise) Prolongator(out, e *local.Env, a *linop.Assembled, _ int) (_ dist.Matrix, near linop.NearNullSpace) {
	return dist.Kronecker(out, c.prolongator(out, e, dist.Nodal(e, a.CSR)), a.BlockSize()), near
}

func (c Pairwise) prolongator(out, e *local.Env, a dist.Matrix) dist.Matrix {
	start := e.Vec(a.Rows)
	w := c.weights(e, a, start)
	l := newLabels(e, w.Halo)
	e.Copy(l.now, start)
	dist.Exchange(e, l.halo, l.now)
	c.match(l, w.Matrix)
	if c.Passes == 1 {
		return l.selection(out)
	}
	last := l.selection(e)
	for p, pass := last, 2; ; pass++ {
		if c.Galerkin {
			a = dist.Galerkin(e, a, last, nil)
			w = c.weights(e, a, ops.Vec{})
		} else {
			w = dist.CoarseEdgeWeights(e, w, last)
		}
		l = newLabels(e, w.Halo)
		c.match(l, w.Matrix)
		last = l.selection(e)
		if pass == c.Passes {
			return dist.SpGEMM(e, out, p, last)
		}
		p = dist.SpGEMM(e, e, p, last)
	}
}

// weights returns W + Wᵀ. label is as in ops.Matching.EdgeWeights.
func (c Pairwise) weights(e *local.Env, a dist.Matrix, label ops.Vec) dist.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	w := a.With(e.Stages.EdgeWeights(tmp.Scope, label, newGraph(tmp, a, 0, ops.Vec{}), c.Signed))
	back := dist.Transpose(tmp, w)
	return dist.SpAdd(e, &w, &back)
}

// match numbers every Undecided point, in pairs where two propose each other.
func (c Pairwise) match(l *labels, w ops.Matrix) {
	e := l.e.Sub()
	defer e.Close()
	if device, ok := e.Stages.(ops.Aggregator); ok {
		l.count = device.Pair(e.Scope, l.own(), w, pairWindow, dist.FirstLabel(e.Comm.Rank()))
		dist.Exchange(e, l.halo, l.now)
	} else {
		h := e.FetchMatrix(w)
		l.edit(func(label []float64) { greedyMatch(e.Scope, &h, label, l.fresh) })
	}
	id, choice := e.Filled(w.Cols, ops.Undecided), e.Vec(w.Cols)
	e.Stages.Enumerate(e.Scope, id.Slice(0, w.Rows), ops.Undecided, float64(l.halo.First()))
	dist.Exchange(e, l.halo, id)
	handshake := func() {
		e.Stages.MatchHandshake(l.next, w, l.now, choice, id)
		l.advance()
	}
	for range handshakes {
		e.Stages.MatchPropose(choice, w, l.now, id)
		dist.Exchange(e, l.halo, choice)
		handshake()
		if dist.SumInt(e, l.enumerate(ops.Selected)) == 0 {
			break
		}
		handshake()
	}
	switch c.Singletons {
	case JoinStrongest:
		l.join(ops.Graph{Matrix: w}, ops.AnyEntry, ops.Vec{})
	case JoinBalanced:
		joined, h := work.Filled[int32](e.Scope, l.count, 0), e.FetchMatrix(w)
		e.Edit(l.now, func(label []float64) { joinBalanced(&h, label, dist.FirstLabel(e.Comm.Rank()), joined) })
	}
	l.enumerate(ops.Undecided)
}

// greedyMatch pairs each point in turn with its heaviest unmatched neighbour, unless that is another rank's.
func greedyMatch(s *work.Scope, w *csr.Matrix, label []float64, fresh func() float64) {
	for i := 0; i < len(label) && !s.Poll(i); i++ {
		if label[i] != ops.Undecided {
			continue
		}
		partner, best, heaviest := 0, 0.0, 0.0
		columns, values := w.Row(i)
		for k, j := range columns {
			v, ghost := values[k], int(j) >= len(label)
			heaviest = max(heaviest, v)
			if (ghost || label[j] == ops.Undecided) && (v > best || v == best && partner >= len(label)) {
				partner, best = int(j), v
			}
		}
		if best > 0 && best >= ops.MatchThreshold*heaviest && partner < len(label) {
			label[i] = fresh()
			label[partner] = label[i]
		}
	}
}

// joinBalanced has each unmatched point in turn join an aggregate. joined counts those
// that have joined each of this rank's; another rank's is taken to be a pair.
func joinBalanced(w *csr.Matrix, label []float64, first float64, joined []int32) {
	var elsewhere int32
	size := func(label float64) *int32 {
		if k := int(label - first); k >= 0 && k < len(joined) {
			return &joined[k]
		}
		elsewhere = 0
		return &elsewhere
	}
	for i := range w.Rows {
		if label[i] != ops.Undecided {
			continue
		}
		best := 0.0
		columns, values := w.Row(i)
		for k, j := range columns {
			if v := values[k] / float64(2+*size(label[j])); label[j] >= 0 && v > best {
				label[i], best = label[j], v
			}
		}
		*size(label[i])++
	}
}
