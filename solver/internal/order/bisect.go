package order

import (
	"math"

	"github.com/weir/weir/solver/internal/work"
)

// Side is where a bisection puts a vertex.
type Side uint8

// No edge joins Left to Right.
const (
	Left Side = iota
	Right
	Separator
)

const (
	coarsest = 100 // vertices at which coarsening stops
	seeds    = 6   // first bisections to choose from
)

// Bisect finds a light vertex separator of g, which must have Weights, by the multilevel method
// of Karypis and Kumar, SIAM J. Sci. Comput. 20, 1998. Left is to have the given share of the weight,
// and each side may exceed its share by the fraction slack. To partition g, give the separator to either side.
func Bisect(s *work.Scope, g Graph, share, slack float64) []Side {
	sides := work.Make[Side](s, g.Len())
	tmp := s.Sub()
	defer tmp.Close()
	r := newRefiner(tmp, g, share, slack)
	if !s.Failed() && g.Len() > 0 {
		r.bisect(tmp, g, nil, sides)
	}
	if s.Failed() {
		return nil
	}
	return sides
}

// bisect fills in sides. The edges of g have the given weights, or all 1 if there are none.
func (r *refiner) bisect(s *work.Scope, g Graph, edgeWeights []int32, sides []Side) {
	if g.Len() <= coarsest {
		r.growBest(s, g, sides)
		return
	}
	mate, group, groups := matchHeavyEdges(s, g, edgeWeights, int32(2+2*r.total/coarsest))
	if groups > g.Len()-g.Len()/10 {
		r.growBest(s, g, sides)
		return
	}
	coarse, coarseWeights := contract(s, g, edgeWeights, mate, group, groups)
	coarseSides := work.Make[Side](s, groups)
	if !s.Failed() {
		r.bisect(s, coarse, coarseWeights, coarseSides)
	}
	if s.Failed() {
		return
	}
	for v, k := range group {
		sides[v] = coarseSides[k]
	}
	r.refine(s, g, sides)
}

// matchHeavyEdges pairs each vertex with the free neighbour to which it is most strongly tied for that neighbour's
// weight, or with itself. No pair weighs more than limit. The pairs are numbered in the order of their first vertices.
func matchHeavyEdges(s *work.Scope, g Graph, edgeWeights []int32, limit int32) (mate, group []int32, groups int) {
	mate, group = work.Filled[int32](s, g.Len(), -1), work.Make[int32](s, g.Len())
	for v := int32(0); int(v) < g.Len() && !s.Poll(int(v)); v++ {
		if mate[v] >= 0 {
			continue
		}
		best, bestTie, bestWeight := v, 0, 1
		for k := g.Offsets[v]; k < g.Offsets[v+1]; k++ {
			u := g.Adjacent[k]
			if mate[u] >= 0 || u == v || g.Weights[u] > limit-g.Weights[v] {
				continue
			}
			if tie, weight := int(weightOf(edgeWeights, k)), int(g.Weights[u]); tie*bestWeight > bestTie*weight {
				best, bestTie, bestWeight = u, tie, weight
			}
		}
		mate[v], mate[best], group[v], group[best] = best, v, int32(groups), int32(groups)
		groups++
	}
	return mate, group, groups
}

func weightOf(edgeWeights []int32, k int32) int32 {
	if edgeWeights == nil {
		return 1
	}
	return edgeWeights[k]
}

// contract makes one vertex of each pair, and sums the weights of the edges that come to coincide.
func contract(s *work.Scope, g Graph, edgeWeights, mate, group []int32, groups int) (Graph, []int32) {
	offsets, weights := work.Filled[int32](s, groups+1, 0), work.Filled[int32](s, groups, 0)
	adjacent, sums := work.Make[int32](s, len(g.Adjacent)), work.Make[int32](s, len(g.Adjacent))
	slot := work.Filled[int32](s, groups, -1) // where the latest edge to each group is
	edges := int32(0)
	for v := int32(0); int(v) < g.Len() && !s.Poll(int(v)); v++ {
		if mate[v] < v {
			continue
		}
		own, first := group[v], edges
		for u := v; ; u = mate[v] {
			weights[own] += g.Weights[u]
			for k, end := g.Offsets[u], g.Offsets[u+1]; k < end; k++ {
				if to := group[g.Adjacent[k]]; slot[to] >= first {
					sums[slot[to]] += weightOf(edgeWeights, k)
				} else if to != own {
					slot[to], adjacent[edges], sums[edges] = edges, to, weightOf(edgeWeights, k)
					edges++
				}
			}
			if u == mate[v] {
				break
			}
		}
		offsets[own+1] = edges
	}
	return Graph{offsets, adjacent[:edges], weights}, sums[:edges]
}

// growBest grows Left from each of a few seeds, refines the results, and keeps the best.
func (r *refiner) growBest(s *work.Scope, g Graph, sides []Side) {
	trial, queue := work.Make[Side](s, g.Len()), work.Make[int32](s, g.Len())
	best := math.Inf(1)
	for seed := 0; seed < seeds && !s.Poll(0); seed++ {
		r.grow(g, int32(mix(uint64(seed))%uint64(g.Len())), trial, queue[:0])
		r.refine(s, g, trial)
		if cost := r.cost(); cost < best {
			best = cost
			copy(sides, trial)
		}
	}
}

// grow searches breadth first until Left has its share. The vertices still in the queue are the separator.
func (r *refiner) grow(g Graph, seed int32, sides []Side, queue []int32) {
	for v := range sides {
		sides[v] = Right
	}
	left, right := 0, r.total
	reach := func(v int32) {
		if sides[v] == Right {
			sides[v], queue = Separator, append(queue, v)
			right -= int(g.Weights[v])
		}
	}
	for done := 0; done < g.Len() && float64(left)*(1-r.share) < float64(right)*r.share; done++ {
		for ; done == len(queue); seed = (seed + 1) % int32(g.Len()) {
			reach(seed)
		}
		v := queue[done]
		sides[v] = Left
		left += int(g.Weights[v])
		for _, u := range g.neighbours(v) {
			reach(u)
		}
	}
}
