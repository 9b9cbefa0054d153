package coarsen

import (
	"slices"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const none = -1

// firstPass is Ruge and Stüben's. The point of the largest measure becomes coarse, and those
// that depend on it fine. A point's measure counts the undecided points that it influences, and
// the fine ones twice. Points whose measure falls to zero are left undecided, and so are those
// connected to other ranks, unless they depend on a coarse point.
func firstPass(s *work.Scope, strong, strongT csr.Matrix, state []float64) {
	q := newQueue(s, len(state), 2*strongT.MaxLen())
	if s.Failed() {
		return
	}
	ghost := func(j int32) bool { return int(j) >= len(state) }
	for i := range state {
		dependsOn, _ := strong.Row(i)
		influences, _ := strongT.Row(i)
		if state[i] > 0 && !slices.ContainsFunc(dependsOn, ghost) && !slices.ContainsFunc(influences, ghost) {
			q.push(int32(i), int32(len(influences)))
		}
	}
	adjust := func(i, by int32) {
		others, _ := strong.Row(int(i))
		for _, j := range others {
			if !ghost(j) && q.remove(j) {
				q.push(j, q.measure[j]+by)
			}
		}
	}
	for turn := 0; q.top() != none && !s.Poll(turn); turn++ {
		i := q.top()
		q.remove(i)
		state[i] = ops.Selected
		influences, _ := strongT.Row(int(i))
		for _, j := range influences {
			if state[j] > 0 {
				q.remove(j)
				state[j] = ops.Excluded
				adjust(j, +1)
			}
		}
		adjust(i, -1)
	}
}

// queue holds points by measure, first in first out among equals, which makes
// the coarse points of a grid a grid. Each measure has a ring, headed by node n+measure.
type queue struct {
	measure, next, prev []int32
	n, highest          int32
}

func newQueue(s *work.Scope, n, maxMeasure int) queue {
	nodes := n + maxMeasure + 1
	q := queue{work.Make[int32](s, n), work.Filled[int32](s, nodes, none), work.Make[int32](s, nodes), int32(n), 0}
	for head := n; head < nodes && !s.Failed(); head++ {
		q.next[head], q.prev[head] = int32(head), int32(head)
	}
	return q
}

func (q *queue) push(i, measure int32) {
	head := q.n + measure
	last := q.prev[head]
	q.next[last], q.prev[i], q.next[i], q.prev[head] = i, last, head, i
	q.measure[i], q.highest = measure, max(q.highest, measure)
}

// remove reports whether i was in the queue.
func (q *queue) remove(i int32) bool {
	if q.next[i] == none {
		return false
	}
	q.next[q.prev[i]], q.prev[q.next[i]] = q.next[i], q.prev[i]
	q.next[i] = none
	return true
}

// top is the first point of the highest measure above zero, or none.
func (q *queue) top() int32 {
	for ; q.highest > 0; q.highest-- {
		if i := q.next[q.n+q.highest]; i < q.n {
			return i
		}
	}
	return none
}
