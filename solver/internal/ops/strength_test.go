package ops_test

import (
	"math"
	"testing"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const theta = 0.25

// graph is ops.Graph for the references. Its vectors have an element for each column.
type graph struct {
	matrix
	diagonal, scale []float64
}

func (g graph) fixed(i int) bool { return g.diagonal[i] == 0 }
func (g graph) hub(i int) bool   { return len(g.rows[i]) > hubLen }

func (g graph) neighbours(i int, m ops.Mark) []entry {
	return those(g.rows[i], func(e entry) bool { return e.mark&m != 0 })
}

// pivots makes up the values of other ranks' points.
func pivots(a matrix) graph {
	g := graph{a, make([]float64, a.cols), make([]float64, a.cols)}
	for i := range a.cols {
		own, rest, hub := float64(i%7), 1.0, false
		if i < len(a.rows) {
			own, rest, hub = a.at(i, i), sum(a.rows[i], func(e entry) float64 { return when(e.j != i, magnitude(e)) }), g.hub(i)
		}
		g.diagonal[i] = when(rest > ops.DirichletThreshold*math.Abs(own), own)
		g.scale[i] = when(!g.fixed(i) && !hub, 1/math.Sqrt(math.Abs(own)))
	}
	return g
}

const sameSign = 0.125

// weight is wᵢⱼ of Thresholds.
func (g graph) weight(i int, e entry) float64 {
	if e.v < 0 == (g.diagonal[i] < 0) {
		return sameSign * magnitude(e)
	}
	return magnitude(e)
}

func (g graph) bars() (weight, size []float64) {
	weight, size = make([]float64, g.cols), make([]float64, g.cols)
	for i := range g.cols {
		weight[i], size[i] = 0.05, float64(i%3)
		if i < len(g.rows) {
			links := those(g.rows[i], func(e entry) bool { return e.j != i && g.scale[e.j] != 0 })
			weight[i] = theta * largest(links, func(e entry) float64 { return g.weight(i, e) * g.scale[e.j] }) * g.scale[i]
			size[i] = theta * largest(links, func(e entry) float64 { return g.weight(i, e) })
		}
	}
	return weight, size
}

func (g graph) markSymmetric() graph {
	weight, size := g.bars()
	g.matrix = g.change(func(i int, e *entry) {
		if e.j == i || g.scale[i] == 0 || g.scale[e.j] == 0 {
			return
		}
		v := g.weight(i, *e)
		heavy := v*g.scale[e.j]*g.scale[i] >= min(weight[i], weight[e.j])
		if heavy || v >= ops.OneSidedFactor*size[i] {
			e.mark = ops.Strong
		}
		if heavy && v >= ops.MutualFactor*max(size[i], size[e.j]) {
			e.mark |= ops.Mutual
		}
	})
	return g
}

func (g graph) markClassical(maxRowSum float64) graph {
	g.matrix = g.change(func(i int, e *entry) {
		pull := func(e entry) float64 { return when(!g.fixed(e.j) && e.v*g.diagonal[i] < 0, magnitude(e)) }
		dominant := maxRowSum > 0 && maxRowSum < 1 && math.Abs(sum(g.rows[i], signed)) > maxRowSum*math.Abs(g.diagonal[i])
		if !g.hub(i) && !dominant && pull(*e) > 0 && pull(*e) >= theta*largest(g.rows[i], pull) {
			e.mark = ops.Strong
		}
	})
	return g
}

func (g graph) strong() matrix {
	return g.filter(func(_ int, e entry) bool { return e.mark&ops.Strong != 0 })
}

func (g graph) marks() (marks []ops.Mark) {
	for _, row := range g.rows {
		for _, e := range row {
			marks = append(marks, e.mark)
		}
	}
	return marks
}

func (l *lab) graph(g graph) ops.Graph {
	return ops.Graph{Matrix: l.matrix(g.matrix), Diagonal: l.vec(g.diagonal), Marks: put(l, g.marks()), DenseRow: hubLen}
}

// expectMarks gives mark a graph whose marks have no contents.
func (l *lab) expectMarks(what string, want graph, mark func(ops.Graph)) {
	l.t.Helper()
	g, marks := l.graph(want), want.marks()
	g.Marks = l.scope.DeviceBytes(len(marks))
	mark(g)
	for k, m := range get[ops.Mark](l, g.Marks, len(marks)) {
		if m != marks[k] {
			l.t.Fatalf("%s: entry %d has the mark %d, not %d", what, k, m, marks[k])
		}
	}
}

func TestStrength(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, g := len(a.rows), pivots(a)
		dg := ops.Graph{Matrix: l.matrix(a), Diagonal: l.blank(n), DenseRow: hubLen}
		l.FilterDiagonal(dg, absent)
		l.expect("FilterDiagonal", dg.Diagonal, g.diagonal[:n]...)
		out, other := l.blank(n), l.blank(n)
		l.FilterDiagonal(dg, out)
		l.expect("FilterDiagonal' scale", out, g.scale[:n]...)

		weight, size := g.bars()
		scale := l.vec(g.scale)
		l.Thresholds(out, other, dg, scale, theta, sameSign)
		l.expect("Thresholds' weight", out, weight[:n]...)
		l.expect("Thresholds' size", other, size[:n]...)

		symmetric := g.markSymmetric()
		l.expectMarks("SymmetricStrength", symmetric, func(dg ops.Graph) { l.SymmetricStrength(dg, scale, l.vec(weight), l.vec(size), sameSign) })
		for _, maxRowSum := range []float64{0, 0.4, 1} {
			l.expectMarks("ClassicalStrength", g.markClassical(maxRowSum), func(dg ops.Graph) { l.ClassicalStrength(dg, theta, maxRowSum) })
		}
		dg = l.graph(symmetric)
		l.expectInOrder("StrengthMatrix", l.made(func(s *work.Scope) ops.Matrix { return l.StrengthMatrix(s, dg) }), symmetric.strong())
	})
}
