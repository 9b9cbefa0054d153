package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Classical is a splitting into coarse and fine points (De Sterck, Yang and Heys,
// 2006), and interpolation from the former.
type Classical struct {
	Threshold, MaxRowSum float64
	// Hybrid starts with Ruge and Stüben's first pass, which makes PMIS into HMIS.
	Hybrid bool
	// AggressiveLevels split their coarse points again, counting those at distance 2 as neighbours.
	AggressiveLevels    int
	Extended, Multipass bool // the interpolation, if not distance-1
	MaxWeights          int
	TruncationFactor    float64
}

// Prolongator implements Coarsener. The components of a node share its weights.
func (c Classical) Prolongator(out, e *local.Env, a *linop.Assembled, depth int) (_ dist.Matrix, near linop.NearNullSpace) {
	return dist.Kronecker(out, c.prolongator(out, e, dist.Nodal(e, a.CSR), depth < c.AggressiveLevels), a.BlockSize()), near
}

func (c Classical) prolongator(out, e *local.Env, a dist.Matrix, aggressive bool) (p dist.Matrix) {
	g := c.strength(e, a, denseRow(e, a))
	scratch := e.Sub()
	strong := a.With(e.Stages.StrengthMatrix(scratch.Scope, g))
	points := c.split(e, &strong, ops.Excluded)
	if aggressive || c.Multipass {
		p = points.selection(e)
	}
	if aggressive {
		p = c.splitAgain(e, scratch, strong, p)
	}
	scratch.Close()
	switch {
	case aggressive || c.Multipass:
		p = multipass(e, g, a.Halo, p)
	case c.MaxWeights > 0 || c.TruncationFactor > 0:
		p = c.interpolate(e, e, a, g, points)
	default:
		return c.interpolate(out, e, a, g, points)
	}
	return p.With(e.Stages.Truncate(out.Scope, p.Matrix, c.MaxWeights, c.TruncationFactor))
}

func (c Classical) strength(e *local.Env, a dist.Matrix, dense int) ops.Graph {
	g := newGraph(e, a, dense, ops.Vec{})
	e.Stages.ClassicalStrength(g, c.Threshold, c.MaxRowSum)
	return g
}

// split numbers coarse points so that every fine point depends strongly on a coarse one. A point
// with no strong connections gets the label isolated. split gives strong a new halo, in e.
//
// In each round of PMIS, the points whose measure exceeds their undecided neighbours'
// become coarse, and the points that depend on those become fine.
func (c Classical) split(e *local.Env, strong *dist.Matrix, isolated float64) *labels {
	tmp := e.Sub()
	defer tmp.Close()
	strongT := dist.Transpose(tmp, *strong)
	dist.MergeHalos(e, strong, &strongT)
	l := newLabels(e, strong.Halo)
	e.Stages.PMISMeasure(l.now, strong.Matrix, strongT.Matrix, isolated, l.halo.First())
	if c.Hybrid {
		s, st := tmp.FetchMatrix(strong.Matrix), tmp.FetchMatrix(strongT.Matrix)
		e.Edit(l.own(), func(state []float64) { firstPass(tmp.Scope, s, st, state) })
	}
	dist.Exchange(e, l.halo, l.now)
	for {
		e.Stages.PMISMarkFine(e.Scratch, l.next, strong.Matrix, l.now)
		undecided := dist.Count(e)
		l.advance()
		if undecided == 0 {
			break
		}
		e.Stages.PMISSelectCoarse(l.next, strong.Matrix, strongT.Matrix, l.now)
		l.advance()
	}
	l.enumerate(ops.Selected)
	return l
}

// splitAgain is aggressive coarsening's second pass. Of the points that p selects, it selects those that are coarse at distance 2.
func (c Classical) splitAgain(e, scratch *local.Env, strong, p dist.Matrix) dist.Matrix {
	far := distanceTwo(scratch, strong, p)
	return dist.SpGEMM(e, e, p, c.split(e, &far, ops.Selected).selection(e))
}

// distanceTwo returns Tᵀ(S + S²)T without its diagonal: the strength matrix, at distance 1 or 2, of the points that t selects.
func distanceTwo(e *local.Env, strong, t dist.Matrix) dist.Matrix {
	near := dist.SpGEMM(e, e, dist.Transpose(e, t), strong)
	beyond := dist.SpGEMM(e, e, strong, t)
	far := dist.SpGEMM(e, e, near, dist.SpAdd(e, &t, &beyond))
	tmp := e.Sub()
	defer tmp.Close()
	h := tmp.FetchMatrix(far.Matrix)
	return far.With(e.PlaceMatrix(tmp.Scope, csr.Select(tmp.Scope, h, func(i int, k int32) bool { return int(h.Columns[k]) != i })))
}

// interpolate reads the rows of each point's neighbours too, so it fetches those that are other ranks'.
func (c Classical) interpolate(out, e *local.Env, a dist.Matrix, g ops.Graph, points *labels) dist.Matrix {
	wide := dist.Overlap(e, a)
	if !e.Alone() {
		g = c.strength(e, wide, g.DenseRow)
	}
	label := dist.WithGhosts(e, wide.Halo, points.own())
	s := dist.Localize(e, label, points.count)
	return dist.Matrix{Matrix: e.Stages.Interpolate(out.Scope, g, a.Rows, s.Len(), label, c.Extended), Layout: a.Layout, Halo: s}
}
