package ops_test

import (
	"slices"
	"testing"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// partLabels is a coarsening that is under way.
func (l *lab) partLabels(n int) []float64 {
	return tabulate(n, func(i int) float64 {
		return l.picks(1, ops.Undecided, ops.Undecided, ops.Undecided, ops.Excluded, float64(i), float64(i))[0]
	})
}

// firstBest is the first of the entries with the highest score.
func firstBest(row []entry, score func(entry) float64) (best entry, ok bool) {
	for _, e := range row {
		if !ok || score(e) > score(best) {
			best, ok = e, true
		}
	}
	return best, ok
}

func TestMIS2(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, g, label := len(a.rows), pivots(a).markSymmetric(), l.partLabels(a.cols)
		for i := range n {
			if g.hub(i) {
				label[i] = ops.Undecided
			}
		}
		dg, count := l.graph(g), l.scalar()
		for _, m := range []ops.Mark{ops.Strong, ops.Mutual} {
			share, out, dl := 0.5/float64(m), l.blank(n), l.vec(label)
			key := tabulate(a.cols, func(i int) float64 {
				if i >= n {
					return when(i%2 == 0, l.Float64())
				}
				near := g.neighbours(i, m)
				free := sum(near, func(e entry) float64 { return when(label[e.j] == ops.Undecided, 1) })
				may := len(near) > 0 && free >= share*float64(len(near)) || g.hub(i) && !g.fixed(i)
				return when(label[i] == ops.Undecided && may, ops.Random(int64(100+i)))
			})
			l.MIS2Candidates(count, out, dg, m, dl, share, 100)
			l.expect("MIS2Candidates", out, key[:n]...)
			l.expect("MIS2Candidates's count", count.Vec(), sum(key[:n], func(k float64) float64 { return when(k > 0, 1) }))

			highest := func(v []float64, i int) float64 {
				return max(v[i], largest(g.neighbours(i, m), func(e entry) float64 { return v[e.j] }))
			}
			best := append(tabulate(n, func(i int) float64 { return highest(key, i) }), key[n:]...)
			l.MIS2Propagate(out, dg, m, l.vec(key))
			l.expect("MIS2Propagate", out, best[:n]...)

			won := slices.Clone(label)
			for i := range n {
				if key[i] > 0 && key[i] >= highest(best, i) {
					won[i] = ops.Selected
				}
			}
			l.MIS2Select(dl, dg, m, l.vec(key), l.vec(best))
			l.expect("MIS2Select", dl, won...)
		}
	})
}

func TestJoin(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, g, label, key := len(a.rows), pivots(a).markSymmetric(), l.partLabels(a.cols), l.picks(a.cols, 0, 0.5)
		for _, m := range []ops.Mark{ops.AnyEntry, ops.Strong, ops.Mutual} {
			dg, dk, next := l.graph(g), absent, l.blank(n)
			switch m {
			case ops.AnyEntry:
				dg = ops.Graph{Matrix: dg.Matrix}
			case ops.Mutual:
				dk = l.vec(key)
			}
			l.JoinAggregates(next, dg, m, l.vec(label), dk)
			l.expect("JoinAggregates", next, tabulate(n, func(i int) float64 {
				hosts := those(g.rows[i], func(e entry) bool {
					return (e.mark&m != 0 || m == ops.AnyEntry && e.v > 0) && label[e.j] >= 0 && (dk == absent || key[e.j] > 0)
				})
				if e, ok := firstBest(hosts, magnitude); ok && label[i] == ops.Undecided {
					return label[e.j]
				}
				return label[i]
			})...)
		}
	})
}

func smooth(g graph, t matrix, omega float64) matrix {
	return g.remake(t.cols, func(i int, row []entry) []entry {
		own := t.rows[i]
		if len(own) == 0 || g.hub(i) {
			return own
		}
		terms := scaled(1-omega, own)
		for _, e := range row {
			other := scaled(-omega*e.v/g.diagonal[i], t.rows[e.j])
			if e.mark&ops.Strong != 0 {
				terms = append(terms, other...)
			} else if e.j != i && len(own) == 1 && len(other) == 1 {
				terms = append(terms, entry{j: own[0].j, v: other[0].v})
			}
		}
		return added(terms)
	})
}

func TestSmooth(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		g := pivots(a).markSymmetric()
		for _, widths := range [][]float64{{0, 1, 1, 1, 1, 1}, {1, 3, 3}} {
			tentative := scattered(l.Rand, a.cols, (a.cols+2)/3, func(i int) int { return int(when(!g.fixed(i), l.picks(1, widths...)[0])) })
			dg, dt := l.graph(g), l.matrix(tentative)
			l.expectMatrix("SmoothProlongator", smooth(g, tentative, 0.6), func(s *work.Scope) ops.Matrix { return l.SmoothProlongator(s, dg, dt, 0.6) })
		}
	})
}
