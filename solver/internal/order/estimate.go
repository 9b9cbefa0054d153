package order

import "github.com/weir/weir/solver/internal/work"

// Estimate guesses at the Flops of g's best order, in the time of a few sparse products. The pattern need not be symmetric.
//
// A level of a breadth-first search is a separator, and the dense block of the one that halves a mesh
// costs a fixed share of the whole (George and Liu, Computer Solution of Large Sparse Positive Definite
// Systems, 1981). On meshes the guess is low, by up to some tens of times in two dimensions and a few in three.
// On graphs like trees, whose levels are poor separators, it is far too high.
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
		// The first search finds a component and a vertex on its rim. The second goes half way back from there.
		component := search(s, g, append(queue[:0], v), depth, 0, n)
		base := depth[component[len(component)-1]]
		reached := search(s, g, append(queue[:0], component[len(component)-1]), depth, base, len(component)/2)
		width, last := 0.0, depth[reached[len(reached)-1]]
		// Of the last level but one, only the vertices that touch the last are needed to separate.
		for i := len(reached) - 1; i >= 0 && depth[reached[i]] >= last-1; i-- {
			if depth[reached[i]] == last {
				continue
			}
			for _, u := range g.neighbours(reached[i]) {
				if depth[u] == last {
					width++
					break
				}
			}
		}
		flops += width * width * width
	}
	return flops
}

// search extends a queue of one vertex by whole levels, until it has searched from enough vertices. It takes those whose
// depth is at most base for new, unless that is negative or is zero while base is not, and gives them depths above base.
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
