package order

import "github.com/weir/weir/solver/internal/work"

// Estimate guesses at the Flops of g's best order, in the time of a few sparse products. The pattern need not be symmetric.
//
// A level of a breadth-first search is a separator, and a mesh costs a small multiple of the cube of its widest
// (George and Liu, Computer Solution of Large Sparse Positive Definite Systems, 1981). The level that cuts a fifth off
// the graph follows that width more closely, over stencils and shapes, than the middle one does. The guess is good to a
// factor of about three on solid meshes, and low on flat ones. On graphs like trees, whose levels separate badly, it is far too high.
func Estimate(s *work.Scope, g Graph) (flops float64) {
	tmp := s.Sub()
	defer tmp.Close()
	n := g.Len()
	depth, queue := work.Filled[int32](tmp, n, 0), work.Make[int32](tmp, n)
	if s.Failed() {
		return 0
	}
	for v := range int32(n) {
		if g.isDense(v) {
			depth[v] = -1
		}
	}
	for v := int32(0); int(v) < n && !s.Poll(int(v)); v++ {
		if depth[v] != 0 {
			continue
		}
		// The first search finds a component, and a vertex on its rim for the second to start from.
		component := search(s, g, append(queue[:0], v), depth, 0, n)
		fifth, rim := len(component)/5, component[len(component)-1]
		width := levelWidth(g, component, depth, fifth)
		if reached := search(s, g, append(queue[:0], rim), depth, depth[rim], fifth); len(reached) > fifth {
			width = levelWidth(g, reached, depth, fifth)
		}
		flops += 8 * width * width * width
	}
	return flops
}

// levelWidth counts the vertices that are in the level of queue[at] and touch the next. No others are needed to separate.
func levelWidth(g Graph, queue, depth []int32, at int) (width float64) {
	level := depth[queue[at]]
	for at > 0 && depth[queue[at-1]] == level {
		at--
	}
	for ; at < len(queue) && depth[queue[at]] == level; at++ {
		for _, u := range g.neighbours(queue[at]) {
			if depth[u] == level+1 {
				width++
				break
			}
		}
	}
	return width
}

// search extends a queue of one vertex by whole levels, until it has searched from more than enough vertices, and gives
// them depths above base. It enters the vertices of depth 0 if base is 0, and otherwise those of depths 1 to base.
func search(s *work.Scope, g Graph, queue, depth []int32, base int32, enough int) []int32 {
	depth[queue[0]] = base + 1
	least := min(base, 1)
	for done := 0; done < len(queue) && done <= enough; {
		for end := len(queue); done < end; done++ {
			if s.Poll(done + 1) {
				return queue
			}
			next := depth[queue[done]] + 1
			for _, u := range g.neighbours(queue[done]) {
				if uint32(depth[u]-least) <= uint32(base-least) {
					depth[u], queue = next, append(queue, u)
				}
			}
		}
	}
	return queue
}
