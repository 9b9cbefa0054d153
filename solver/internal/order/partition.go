package order

import "github.com/weir/weir/solver/internal/work"

// Partition splits g, which must have Weights, into parts of about equal weight with few edges between
// them, by recursive bisection. It returns each vertex's part.
func Partition(s *work.Scope, g Graph, parts int) []int32 {
	partOf, names := work.Filled[int32](s, g.Len(), 0), work.Make[int32](s, g.Len())
	for v := range names {
		names[v] = int32(v)
	}
	partition(s, g, names, partOf, 0, parts)
	return partOf
}

func partition(s *work.Scope, g Graph, names, partOf []int32, first, parts int) {
	if parts == 1 || len(names) == 0 {
		for _, v := range names {
			partOf[v] = int32(first)
		}
		return
	}
	s = s.Sub()
	defer s.Close()
	const slack = 0.01
	share := float64(parts/2) / float64(parts)
	sides := Bisect(s, g, share, slack)
	if s.Failed() {
		return
	}
	balance(s, g, sides, share)
	left, leftNames := subgraph(s, g, names, sides, Left)
	partition(s, left, leftNames, partOf, first, parts/2)
	right, rightNames := subgraph(s, g, names, sides, Right)
	partition(s, right, rightNames, partOf, first+parts/2, parts-parts/2)
}

// balance gives out the separator so that Left has just its share. The side that lacks more grows breadth
// first, so that it stays in one piece: through the separator, and if that is not enough, into the other side.
func balance(s *work.Scope, g Graph, sides []Side, share float64) {
	total := float64(g.totalWeight())
	lacking := [...]float64{Left: share * total, Right: (1 - share) * total, Separator: 0}
	for v, side := range sides {
		lacking[side] -= float64(g.Weights[v])
	}
	light, heavy, queue := Left, Right, work.Make[int32](s, g.Len())[:0]
	if lacking[Right] > lacking[Left] {
		light, heavy = Right, Left
	}
	for _, from := range [...]Side{Separator, heavy} {
		take := func(v int32) {
			if weight := float64(g.Weights[v]); sides[v] == from && lacking[light] > weight/2 {
				sides[v], queue = light, append(queue, v)
				lacking[light] -= weight
			}
		}
		for seed, done := int32(0), 0; int(seed) < g.Len() && !s.Failed(); seed++ {
			for ; done < len(queue); done++ {
				for _, u := range g.neighbours(queue[done]) {
					take(u)
				}
			}
			take(seed)
		}
	}
	for v, side := range sides {
		if side == Separator {
			sides[v] = heavy
		}
	}
}
