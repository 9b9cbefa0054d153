package coarsen

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Classical is a splitting into coarse and fine points (De Sterck, Yang and Heys,
// 2006), and interpolation from the former.
type Classical struct {
	Threshold, MaxRowSum float64
	// Hybrid starts with Ruge and Stüben's first pass, which makes PMIS into HMIS.
	Hybrid bool
	// AggressiveLevels split their coarse points again, counting those two links apart as neighbours.
	AggressiveLevels    int
	Extended, Multipass bool // the interpolation, if not distance-1
	MaxWeights          int
	TruncationFactor    float64
}

// Prolongator implements Coarsener.
func (c Classical) Prolongator(out, e dist.Env, level *method.Operator, depth int) (p dist.Matrix, _ []ops.Vec) {
	a, aggressive := level.Matrix, depth < c.AggressiveLevels
	g := c.strength(e, a, denseRow(level))
	scratch := e.Sub()
	strong := a.With(e.Stages.StrengthMatrix(scratch.Scope, g))
	points := c.split(e, &strong, ops.Excluded)
	if aggressive || c.Multipass {
		if p = points.tentative(e, ops.Vec{}); aggressive {
			far := distanceTwo(scratch, strong, p)
			p = e.SpGEMM(e, p, c.split(e, &far, ops.Selected).tentative(e, ops.Vec{}))
		}
		scratch.Close()
		p = multipass(e, g, a.Halo, p)
	} else if scratch.Close(); c.MaxWeights > 0 || c.TruncationFactor > 0 {
		p = c.interpolate(e, e, a, g, points)
	} else {
		return c.interpolate(out, e, a, g, points), nil
	}
	return p.With(e.Stages.Truncate(out.Scope, p.Matrix, c.MaxWeights, c.TruncationFactor)), nil
}

func (c Classical) strength(e dist.Env, a dist.Matrix, dense int) ops.Graph {
	g := newGraph(e, a, dense, ops.Vec{})
	e.Stages.ClassicalStrength(g, c.Threshold, c.MaxRowSum)
	return g
}

// split numbers coarse points so that every other point which needs any needs a coarse
// one. Those that need none become isolated. It gives needs a new space, in e.
//
// In each round of PMIS, the points that outweigh their undecided neighbours
// become coarse, and the points that need those become fine.
func (c Classical) split(e dist.Env, strong *dist.Matrix, isolated float64) *labels {
	tmp := e.Sub()
	defer tmp.Close()
	strongT := tmp.Transpose(*strong)
	e.MergeHalos(strong, &strongT)
	l := newLabels(e, strong.Halo)
	e.Stages.PMISMeasure(l.now, strong.Matrix, strongT.Matrix, isolated, l.halo.First())
	if c.Hybrid {
		n, s := tmp.FetchMatrix(strong.Matrix), tmp.FetchMatrix(strongT.Matrix)
		e.Edit(l.own(), func(state []float64) { firstPass(tmp.Scope, n, s, state) })
	}
	for e.Exchange(l.halo, l.now); ; l.advance() {
		e.Stages.PMISMarkFine(e.Scratch, l.next, strong.Matrix, l.now)
		undecided := e.Count()
		if l.advance(); undecided == 0 {
			break
		}
		e.Stages.PMISSelectCoarse(l.next, strong.Matrix, strongT.Matrix, l.now)
	}
	l.enumerate(ops.Selected)
	return l
}

// distanceTwo returns, for each of the points that t picks out, the others that it needs by one link or two.
func distanceTwo(e dist.Env, strong, t dist.Matrix) dist.Matrix {
	near := e.SpGEMM(e, e.Transpose(t), strong)
	beyond := e.SpGEMM(e, strong, t)
	far := e.SpGEMM(e, near, e.SpAdd(&t, &beyond))
	tmp := e.Sub()
	defer tmp.Close()
	h := tmp.FetchMatrix(far.Matrix)
	return far.With(e.PlaceMatrix(tmp.Scope, csr.Select(tmp.Scope, h, func(i int, k int32) bool { return int(h.Columns[k]) != i })))
}

// interpolate reads the rows of each point's neighbours too, so it fetches those that are other ranks'.
func (c Classical) interpolate(out, e dist.Env, a dist.Matrix, g ops.Graph, points *labels) dist.Matrix {
	wide := e.Overlap(a)
	if !e.Alone() {
		g = c.strength(e, wide, g.DenseRow)
	}
	label := e.WithGhosts(wide.Halo, points.own())
	s := e.Localize(label, points.count)
	return dist.Matrix{Matrix: e.Stages.Interpolate(out.Scope, g, a.Rows, s.Len(), label, c.Extended), Layout: a.Layout, Halo: s}
}
