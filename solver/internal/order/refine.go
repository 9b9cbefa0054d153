package order

import (
	"math"

	"github.com/weir/weir/solver/internal/work"
)

// refiner improves a vertex separator by passes in the manner of Fiduccia and Mattheyses (Ashcraft and Liu, 1994).
// A pass moves vertices of the separator to one side, best first, and their neighbours on the other side take
// their place. It goes on through some moves that make things worse, and then returns to the best that it saw.
type refiner struct {
	share   float64
	total   int
	limit   [2]int  // the most that each side may weigh
	weight  [3]int  // of each Side
	heap    Heap    // the separator, by how much moving each vertex would add to its weight
	changes []int32 // since the best: v for a vertex that left the separator, ^v for one that joined it
}

const (
	maxPasses = 12
	// patience bounds the moves that a pass makes after its best.
	patience = 1500
)

func newRefiner(s *work.Scope, g Graph, share, slack float64) *refiner {
	n, total := g.Len(), g.totalWeight()
	most := (1 + slack) * float64(total)
	return &refiner{
		share: share, total: total, limit: [2]int{int(share * most), int((1 - share) * most)},
		heap: NewHeap(s, n), changes: work.Make[int32](s, 2*n),
	}
}

// excess is positive if Left is too heavy for Right.
func (r *refiner) excess() float64 {
	return float64(r.weight[Left])*(1-r.share) - float64(r.weight[Right])*r.share
}

// cost is the separator's weight, with a small charge for imbalance and a large one for passing a limit.
func (r *refiner) cost() float64 {
	over := max(0, r.weight[Left]-r.limit[Left], r.weight[Right]-r.limit[Right])
	return (float64(r.weight[Separator])+1)*(1+0.5*math.Abs(r.excess())/float64(r.total)) + 2*float64(over)
}

func (r *refiner) refine(s *work.Scope, g Graph, sides []Side) {
	r.weight = [3]int{}
	for v, side := range sides {
		r.weight[side] += int(g.Weights[v])
	}
	to := Left
	if r.excess() > 0 {
		to = Right
	}
	for pass, idle := 0, 0; pass < maxPasses && idle < 2 && !s.Poll(0); pass++ {
		idle++
		if r.pass(g, sides, to) {
			idle = 0
		}
		to = 1 - to
	}
}

// pass moves vertices to one side, and reports whether that helped.
func (r *refiner) pass(g Graph, sides []Side, to Side) (improved bool) {
	from := 1 - to
	move := func(v int32, side Side) {
		r.weight[sides[v]] -= int(g.Weights[v])
		r.weight[side] += int(g.Weights[v])
		sides[v] = side
	}
	r.heap.Clear()
	r.changes = r.changes[:0]
	for v, side := range sides {
		if side == Separator {
			r.push(g, sides, int32(v), from, 0)
		}
	}
	best, allowed := r.cost(), min(patience, 3*r.heap.Len())
	for since := 0; r.heap.Len() > 0 && since < allowed; since++ {
		v := r.heap.Pop()
		if r.weight[to]+int(g.Weights[v]) > r.limit[to] {
			break
		}
		move(v, to)
		r.changes = append(r.changes, v)
		for _, u := range g.neighbours(v) {
			if sides[u] == from {
				move(u, Separator)
				r.changes = append(r.changes, ^u)
				r.push(g, sides, u, from, g.Weights[u])
			}
		}
		if cost := r.cost(); cost < best {
			best, improved, since, r.changes = cost, true, 0, r.changes[:0]
		}
	}
	for i := len(r.changes) - 1; i >= 0; i-- {
		if v := r.changes[i]; v >= 0 {
			move(v, Separator)
		} else {
			move(^v, from)
		}
	}
	return improved
}

// push adds v to the heap, and takes relief off the keys of its neighbours in the separator.
func (r *refiner) push(g Graph, sides []Side, v int32, from Side, relief int32) {
	growth := -g.Weights[v]
	for _, u := range g.neighbours(v) {
		if side := sides[u]; side == from {
			growth += g.Weights[u]
		} else if relief > 0 && side == Separator && u != v {
			r.heap.Push(u, r.heap.Keys[u]-float64(relief))
		}
	}
	r.heap.Push(v, float64(growth))
}
