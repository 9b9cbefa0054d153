package ops_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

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

// sweep returns the root that each point gets from the windows of an Aggregator, or −1.
func (g graph) sweep(window int) []int {
	n := len(g.rows)
	owner, links, cut := slices.Repeat([]int{-1}, n), 0, 0
	for i := range n {
		near := g.neighbours(i, ops.Mutual)
		own := those(near, func(e entry) bool { return e.j < n })
		inside := those(own, func(e entry) bool { return e.j/window == i/window })
		links, cut = links+len(own), cut+len(own)-len(inside)
		may := len(near) > 0 && len(own) == len(near) && 2*len(inside) >= len(near) || g.hub(i) && !g.fixed(i)
		if members := slices.Concat(inside, []entry{{j: i}}); may && !slices.ContainsFunc(members, func(e entry) bool { return owner[e.j] >= 0 }) {
			for _, e := range members {
				owner[e.j] = i
			}
		}
	}
	if float64(cut) > ops.MaxCut*float64(links) {
		return slices.Repeat([]int{-1}, n)
	}
	return owner
}

func checkAggregates(l *lab, g graph, window int, label []float64, count int) {
	n, members := len(g.rows), make([][]int, count)
	for i, a := range label {
		if a != ops.Undecided {
			members[int(a)-100] = append(members[int(a)-100], i)
		}
	}
	for i, root := range g.sweep(window) {
		require.True(l.t, root < 0 || label[root] >= 0 && label[i] == label[root], "point %d is not with %d", i, root)
	}
	root := -1
	for a, points := range members { // each has a root, later than the last one's, whose neighbours the others are
		at := slices.IndexFunc(points, func(i int) bool {
			near := g.neighbours(i, ops.Mutual)
			return i > root && len(those(near, func(e entry) bool { return e.j < n && label[e.j] == label[i] })) == len(points)-1
		})
		require.GreaterOrEqual(l.t, at, 0, "aggregate %d is %v", a, points)
		root = points[at]
	}
	for i := range n {
		near := g.neighbours(i, ops.Mutual)
		free := those(near, func(e entry) bool { return e.j < n && label[e.j] == ops.Undecided })
		may := len(near) > 0 && len(free) == len(near) || g.hub(i) && !g.fixed(i)
		require.False(l.t, may && label[i] == ops.Undecided, "point %d could still be a root", i)
	}
}

func TestAggregate(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		device, ok := l.Stages.(ops.Aggregator)
		require.NotEqual(l.t, l.device.Info().Host, ok)
		if !ok {
			return
		}
		g := pivots(a).markSymmetric()
		dg := l.graph(g)
		for _, window := range []int{1, 5 * 23, ops.MaxWindow} { // rounds alone; five lines of the grid; a sweep alone
			label := l.vec(l.picks(len(a.rows), ops.Undecided))
			count := device.Aggregate(l.scope, label, dg, window, 100)
			checkAggregates(l, g, window, get[float64](l, label.Ptr, label.Len), count)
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
