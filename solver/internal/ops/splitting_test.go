package ops_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func TestSplit(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, strong := len(a.rows), pivots(a).markClassical(0).strong()
		strongT := matrix{a.cols, strong.transpose().rows[:n]}
		dn, ds, next, left := l.matrix(strong), l.matrix(strongT), l.blank(n), l.scalar()
		state := l.picks(a.cols, ops.Undecided, ops.Undecided, ops.Undecided, ops.Undecided, ops.Excluded, ops.Selected, 2.5)
		ranked := l.vec(state)
		for i := range n {
			if state[i] == ops.Undecided {
				state[i] = ops.Random(int64(9+i)) + float64(len(strongT.rows[i]))
				if len(strong.rows[i]) == 0 {
					state[i] = ops.Excluded
				}
			}
		}
		l.PMISMeasure(ranked, dn, ds, ops.Excluded, 9)
		l.expect("PMISMeasure", ranked, state...)

		// decide gives the verdict to the undecided points for which the rule holds.
		decide := func(verdict float64, rule func(i int) bool) {
			for _, i := range those(tabulate(n, func(i int) int { return i }), func(i int) bool { return state[i] > 0 && rule(i) }) {
				state[i] = verdict
			}
		}
		for range 2 {
			l.PMISSelectCoarse(next, dn, ds, l.vec(state))
			decide(ops.Selected, func(i int) bool {
				return state[i] >= largest(slices.Concat(strong.rows[i], strongT.rows[i]), func(e entry) float64 { return state[e.j] })
			})
			l.expect("PMISSelectCoarse", next, state[:n]...)
			l.PMISMarkFine(left, next, dn, l.vec(state))
			decide(ops.Excluded, func(i int) bool {
				return slices.ContainsFunc(strong.rows[i], func(e entry) bool { return state[e.j] == ops.Selected })
			})
			l.expect("PMISMarkFine", next, state[:n]...)
			l.expect("PMISMarkFine's count", left.Vec(), sum(state[:n], func(s float64) float64 { return when(s > 0, 1) }))
		}
	})
}

func interpolate(g graph, i int, label []float64, extended bool) (row []entry) {
	if label[i] >= 0 {
		return []entry{{j: int(label[i]), v: 1}}
	}
	shared := func(e entry) bool { return e.mark != 0 && label[e.j] < 0 && !g.hub(e.j) }
	weights, sources := map[int]float64{}, g.neighbours(i, ops.Strong)
	for _, e := range g.rows[i] {
		if extended && shared(e) {
			sources = append(sources, g.neighbours(e.j, ops.Strong)...)
		}
	}
	for _, e := range sources {
		if label[e.j] >= 0 {
			weights[e.j] = 0
		}
	}
	drawn := func(j int) bool { _, ok := weights[j]; return ok }
	diagonal := g.diagonal[i]
	for _, e := range those(g.rows[i], func(e entry) bool { return e.j != i && !g.fixed(e.j) }) {
		parts := []entry{e}
		if shared(e) {
			among := those(g.rows[e.j], func(f entry) bool { return f.v*g.diagonal[e.j] < 0 && (drawn(f.j) || extended && f.j == i) })
			if len(among) > 0 {
				parts = scaled(e.v/sum(among, signed), among)
			}
		}
		for _, part := range parts {
			if drawn(part.j) {
				weights[part.j] += part.v
			} else {
				diagonal += part.v
			}
		}
	}
	if diagonal/g.diagonal[i] <= 1e-3 {
		diagonal = g.diagonal[i]
	}
	for j, w := range weights {
		row = append(row, entry{j: int(label[j]), v: -w / diagonal})
	}
	return row
}

func TestInterpolate(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		g, cols := pivots(a.square()).markClassical(0), 0
		label := tabulate(g.cols, func(i int) float64 {
			if g.fixed(i) || l.IntN(3) > 0 {
				return ops.Excluded
			}
			cols++
			return float64(cols - 1)
		})
		dg, dl, rows := l.graph(g), l.vec(label), g.cols-g.cols/5
		for _, extended := range []bool{false, true} {
			want := matrix{cols, tabulate(rows, func(i int) []entry { return interpolate(g, i, label, extended) })}
			l.expectMatrix(fmt.Sprint("extended: ", extended), want, func(s *work.Scope) ops.Matrix { return l.Interpolate(s, dg, rows, cols, dl, extended) })
		}
	})
}

func truncate(row []entry, limit int, factor float64) []entry {
	kept := those(row, func(e entry) bool { return magnitude(e) >= factor*largest(row, magnitude) })
	slices.SortStableFunc(kept, func(a, b entry) int { return cmp.Compare(magnitude(b), magnitude(a)) })
	if limit > 0 {
		kept = kept[:min(limit, len(kept))]
	}
	if total := sum(kept, signed); total != 0 {
		return scaled(sum(row, signed)/total, kept)
	}
	return kept
}

func TestTruncate(t *testing.T) {
	shapes(t, func(l *lab, p matrix) {
		for _, c := range []struct {
			limit  int
			factor float64
		}{{4, 0}, {0, 0.25}, {2, 0.1}} {
			want := p.remake(p.cols, func(_ int, row []entry) []entry { return truncate(row, c.limit, c.factor) })
			l.expectMatrix(fmt.Sprint(c), want, func(s *work.Scope) ops.Matrix { return l.Truncate(s, l.matrix(p), c.limit, c.factor) })
		}
	})
}
