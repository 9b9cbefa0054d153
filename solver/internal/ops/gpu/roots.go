package gpu

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (k *kernels) Aggregate(s *work.Scope, label ops.Vec, g ops.Graph, window int, first float64) int {
	tmp := s.Sub()
	defer tmp.Close()
	owner := k.noOwners(tmp, g.Rows)
	if k.fitsWindows(g, window) {
		k.kernel("sweep_aggregates", ceilDiv(g.Rows, window)).size(g.Rows).graph(g).size(window).ints(owner).run()
	}
	if g.Rows > window && k.mis2(tmp, owner, g, 1) {
		k.mis2(tmp, owner, g, ops.Majority)
	}
	return k.labelOwned(tmp, label, owner, first)
}

func (k *kernels) Pair(s *work.Scope, label ops.Vec, w ops.Matrix, window int, first float64) int {
	if !k.fitsWindows(ops.Graph{Matrix: w}, window) {
		return 0
	}
	tmp := s.Sub()
	defer tmp.Close()
	owner := k.noOwners(tmp, w.Rows)
	k.kernel("sweep_pairs", ceilDiv(w.Rows, window)).size(w.Rows).matrix(w).size(window).ints(owner).vecs(label).run()
	return k.labelOwned(tmp, label, owner, first)
}

// noOwners returns the owners of n points that are all free: see roots.cuh.
func (k *kernels) noOwners(s *work.Scope, n int) ops.Ints {
	owner := newInts(s, n)
	k.overItems("free_points", n).ints(owner).run()
	return owner
}

// labelOwned numbers the roots from first on, gives each point that has an owner its number, and returns how many there are.
func (k *kernels) labelOwned(s *work.Scope, label ops.Vec, owner ops.Ints, first float64) int {
	offsets := newInts(s, owner.Len+1)
	k.overItems("count_roots", owner.Len).ints(owner).ints(offsets).run()
	k.scan(k.sizes.At(0), offsets)
	k.overItems("label_owned", owner.Len).vecs(label).ints(owner).ints(offsets).num(first).run()
	return int(k.readSizes(1)[0])
}

// linkShift sizes the teams that read only a graph's columns and marks: a lane gets one or two.
func linkShift(g ops.Graph) int { return teamShift(4 * meanLen(g.Matrix)) }

// fitsWindows reports whether windows of so many rows cut few enough of g's links.
func (k *kernels) fitsWindows(g ops.Graph, window int) bool {
	if g.Rows <= window {
		return true
	}
	k.overTeams("count_links", g.Rows, linkShift(g)).graph(g).size(window).reduce(k.sizes.At(0))
	counts := k.readSizes(2)
	return counts[1] <= ops.MaxCut*counts[0]
}

// mis2 makes roots until no point can be one, and reports whether any could. A point
// that is no candidate in one round never will be, so each round lists those for the next.
func (k *kernels) mis2(s *work.Scope, owner ops.Ints, g ops.Graph, share float64) (some bool) {
	tmp := s.Sub()
	defer tmp.Close()
	stakes, lists := newInts(tmp, g.Rows), [...]ops.Ints{newInts(tmp, g.Rows), newInts(tmp, g.Rows)}
	for round, list := 0, (ops.Ints{Len: g.Rows}); ; round++ { // an absent list has every row
		next := lists[round%2]
		k.overItems("clear", g.Rows).ints(stakes).run()
		list = k.gathered(next, func(count ops.Vec) {
			k.overTeams("mis2_claim", list.Len, linkShift(g)).graph(g).ints(list).size(g.Rows).ints(owner).num(share).ints(stakes).ints(next).vecs(count).run()
		})
		if list.Len == 0 {
			return round > 0
		}
		k.overTeams("mis2_win", list.Len, teamShift(meanLen(g.Matrix))).graph(g).ints(list).ints(stakes).ints(owner).run()
	}
}
