package ops_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func TestEdgeWeights(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, g := len(a.rows), pivots(a)
		dg, label := ops.Graph{Matrix: l.matrix(a), Diagonal: l.vec(g.diagonal), DenseRow: hubLen}, l.blank(n)
		links := a.filter(func(i int, e entry) bool { return e.j != i && !g.fixed(i) && !g.fixed(e.j) })
		l.expectMatrix("signed", links.change(func(i int, e *entry) { e.v /= -g.diagonal[i] }),
			func(s *work.Scope) ops.Matrix { return l.EdgeWeights(s, absent, dg, true) })
		l.expectMatrix("unsigned",
			links.change(func(i int, e *entry) { e.v = math.Abs(e.v) / max(math.Abs(g.diagonal[i]), math.Abs(g.diagonal[e.j])) }),
			func(s *work.Scope) ops.Matrix { return l.EdgeWeights(s, label, dg, false) })
		l.expect("labels", label, tabulate(n, func(i int) float64 { return when(g.fixed(i), ops.Excluded) + when(!g.fixed(i), ops.Undecided) })...)
	})
}

// weights is a symmetric matrix with no diagonal, most of it positive.
func weights(a matrix) matrix {
	a = a.square().filter(func(i int, e entry) bool { return e.j != i }).change(func(_ int, e *entry) { e.v = -e.v })
	return plus(a, a.transpose())
}

func TestCoarseEdgeWeights(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		w := weights(a)
		cols := (w.cols + 1) / 2
		label := tabulate(w.cols, func(int) float64 { return float64(l.IntN(cols+cols/8) - cols/8) })
		into := piecewise(cols, label, l.noise(w.cols))
		members := into.transpose()
		want := members.remake(cols, func(i int, row []entry) (terms []entry) {
			for _, m := range row {
				for _, e := range w.rows[m.j] {
					if j := int(label[e.j]); j >= 0 && j != i {
						terms = append(terms, entry{j: j, v: e.v})
					}
				}
			}
			return merged(terms, math.Max)
		})
		dr, dw, dt := l.matrix(members), l.matrix(w), l.matrix(into)
		l.expectMatrix("CoarseEdgeWeights", want, func(s *work.Scope) ops.Matrix { return l.CoarseEdgeWeights(s, dr, dw, dt) })
	})
}

func TestHandshake(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		w := weights(a)
		n, label, order := w.cols, l.partLabels(w.cols), l.Perm(w.cols)
		id := tabulate(n, func(i int) float64 { return float64(1<<33 + order[i]) })
		choice := tabulate(n, func(i int) float64 {
			bar := ops.MatchThreshold * largest(w.rows[i], signed)
			open := those(w.rows[i], func(e entry) bool { return label[e.j] == ops.Undecided && e.v > 0 && e.v >= bar })
			if e, ok := firstBest(open, func(e entry) float64 { return e.v * ops.Jitter(id[i], id[e.j]) }); ok && label[i] == ops.Undecided {
				return id[e.j]
			}
			return ops.Undecided
		})
		dw, out := l.matrix(w), l.blank(n)
		l.MatchPropose(out, dw, l.vec(label), l.vec(id))
		l.expect("MatchPropose", out, choice...)

		for i := 0; i < n; i += 3 { // some partners have their numbers already
			label[i] = float64(i)
		}
		l.MatchHandshake(out, dw, l.vec(label), l.vec(choice), l.vec(id))
		l.expect("MatchHandshake", out, tabulate(n, func(i int) float64 {
			k := slices.IndexFunc(w.rows[i], func(e entry) bool { return choice[i] == id[e.j] && choice[e.j] == id[i] })
			switch {
			case label[i] != ops.Undecided || k < 0:
				return label[i]
			case label[w.rows[i][k].j] >= 0:
				return label[w.rows[i][k].j]
			case id[i] < choice[i]:
				return ops.Selected
			}
			return ops.Undecided
		})...)
	})
}

// pair returns the labels and the count of ops.Aggregator.Pair.
func pair(w matrix, start []float64, window int, first float64) (label []float64, count int) {
	label = slices.Clone(start)
	var links, cut int
	for i, row := range w.rows {
		outside := those(row, func(e entry) bool { return e.j/window != i/window })
		links, cut = links+len(row), cut+len(outside)
		open := those(row, func(e entry) bool { return e.j/window == i/window && label[e.j] == ops.Undecided })
		e, _ := firstBest(open, signed)
		if label[i] == ops.Undecided && e.v > 0 && e.v >= max(ops.MatchThreshold*largest(row, signed), largest(outside, signed)) {
			label[i], label[e.j] = first+float64(count), first+float64(count)
			count++
		}
	}
	if float64(cut) > ops.MaxCut*float64(links) {
		return start, 0
	}
	return label, count
}

func TestPair(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		device, ok := l.Stages.(ops.Aggregator)
		if !ok {
			return
		}
		w := weights(a)
		dw, start := l.matrix(w), l.picks(w.cols, ops.Excluded, ops.Undecided, ops.Undecided, ops.Undecided)
		for _, window := range []int{5 * 23, ops.MaxWindow} {
			label := l.vec(start)
			want, count := pair(w, start, window, 100)
			require.Equal(l.t, count, device.Pair(l.scope, label, dw, window, 100))
			l.expect("Pair", label, want...)
		}
	})
}
