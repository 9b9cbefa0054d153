package order

import (
	"math"
	"unsafe"

	"github.com/weir/weir/solver/internal/work"
)

// quotient is the quotient graph of the approximate minimum degree algorithm
// (Amestoy, Davis and Duff, SIAM J. Matrix Anal. Appl. 17, 1996).
//
// A vertex is a variable until it is eliminated. Then it is an element, which
// stands for the clique of its neighbours, so the graph never grows. Variables that
// come to have the same neighbours merge into a supervariable.
type quotient struct {
	nodes []node
	space []int32 // for the nodes' lists
	// now is above every node's outside between pivots. widest is the greatest degree that an element has had.
	now, widest int32
	head        []int32 // the first variable of each degree
	least       int32   // no degree is less
	bucket      []int32 // the first variable with each hash
	member      []int32 // links the vertices of a supervariable in a ring
	held        []bool  // variables that must not be eliminated
	remaining   int32   // the weight of the variables
	order       []int32
}

// node is a variable or an element, in half a cache line.
type node struct {
	// The list of a variable has so many elements, and then its variables. An element's has its variables.
	start, length, elements int32
	// weight is the rows in a supervariable. It is negated while the variable is
	// in the pivot's list, and zero for whatever is no longer a variable.
	weight int32
	// degree bounds a variable's external degree, and is the weight of an element's variables.
	degree int32
	// outside-now, unless negative, is the weight of an element's variables
	// that the pivot lacks. Zero marks an element that has been absorbed.
	outside int32
	// The variables of each degree are in a doubly linked list. While a variable is in the
	// pivot's list, previous holds its hash, and next links it into that hash's bucket.
	next, previous int32
}

// makeNodes is work.Make for nodes. The cast is safe because a node is only int32s.
func makeNodes(s *work.Scope, n int) []node {
	words := work.Make[int32](s, n*int(unsafe.Sizeof(node{}))/4)
	if words == nil {
		return nil
	}
	return unsafe.Slice((*node)(unsafe.Pointer(&words[0])), n)
}

// minimumDegree orders g, with the vertices of last at the end, and then the dense ones, which last must not
// hold. It also returns a bound on the flops, but for those vertices, and gives up once that passes the budget.
func minimumDegree(s *work.Scope, g Graph, last []int32, budget float64) (order []int32, flops float64) {
	tmp := s.Sub()
	defer tmp.Close()
	order = work.Make[int32](s, g.Len())[:0]
	q := newQuotient(tmp, g, last)
	if s.Failed() {
		return nil, 0
	}
	q.order = order
	for !s.Poll(0) && flops <= budget {
		for int(q.least) < len(q.head) && q.head[q.least] < 0 {
			q.least++
		}
		if int(q.least) == len(q.head) {
			break
		}
		p, before := q.head[q.least], q.remaining
		q.unlink(p)
		q.formElement(p)
		q.measureElements(p)
		q.updateVariables(p)
		q.mergeVariables(p)
		q.finishElement(p)
		columns := before - q.remaining
		flops += blockFlops(columns, columns+q.nodes[p].degree)
	}
	q.order = append(q.order, last...)
	for v := range int32(g.Len()) {
		if g.isDense(v) {
			q.order = append(q.order, v)
		}
	}
	return q.order, flops
}

func newQuotient(s *work.Scope, g Graph, last []int32) *quotient {
	n, total := g.Len(), g.totalWeight()
	room := len(g.Adjacent) + len(g.Adjacent)/2 + n
	s.CheckEntries(max(room, 4*total))
	q := &quotient{
		nodes: makeNodes(s, n), space: work.Make[int32](s, room)[:0], now: 2,
		head: work.Filled[int32](s, total+1, -1), bucket: work.Filled[int32](s, n, -1),
		member: work.Make[int32](s, n), held: work.Filled(s, n, false),
	}
	if s.Failed() {
		return nil
	}
	for _, v := range last {
		q.held[v] = true
	}
	for v := range int32(n) {
		q.nodes[v], q.member[v] = node{start: g.Offsets[v], outside: 1}, v
		if !g.isDense(v) {
			q.nodes[v].weight, q.nodes[v].length = g.Weights[v], int32(len(g.neighbours(v)))
			q.remaining += g.Weights[v]
		}
	}
	q.space = append(q.space, g.Adjacent...)
	for v := int32(0); int(v) < n && !s.Poll(int(v)); v++ {
		degree := int32(0)
		for _, u := range q.list(v) {
			degree += q.nodes[u].weight
		}
		if q.nodes[v].weight > 0 {
			q.link(v, degree)
		}
	}
	return q
}

func (q *quotient) list(v int32) []int32 {
	x := &q.nodes[v]
	return q.space[x.start : x.start+x.length]
}

func (q *quotient) link(v, degree int32) {
	x := &q.nodes[v]
	x.degree = degree
	if q.held[v] {
		return
	}
	x.next, x.previous, q.head[degree] = q.head[degree], -1, v
	if x.next >= 0 {
		q.nodes[x.next].previous = v
	}
	q.least = min(q.least, degree)
}

func (q *quotient) unlink(v int32) {
	if q.held[v] {
		return
	}
	x := &q.nodes[v]
	if x.next >= 0 {
		q.nodes[x.next].previous = x.previous
	}
	if x.previous >= 0 {
		q.nodes[x.previous].next = x.next
	} else {
		q.head[x.degree] = x.next
	}
}

// emit puts the vertices of supervariable v, of the given weight, next in the order.
func (q *quotient) emit(v, weight int32) {
	q.order = append(q.order, v)
	for u := q.member[v]; u != v; u = q.member[u] {
		q.order = append(q.order, u)
	}
	q.nodes[v].weight = 0
	q.remaining -= weight
}

// formElement eliminates p. Its list becomes the union of its variables and those of its elements, which it absorbs.
func (q *quotient) formElement(p int32) {
	x := &q.nodes[p]
	if len(q.space)+min(int(x.degree), len(q.nodes)) > cap(q.space) {
		q.compact()
	}
	q.emit(p, x.weight)
	start, list := len(q.space), q.list(p)
	for _, e := range list[:x.elements] {
		q.gather(q.list(e))
		q.nodes[e].absorb()
	}
	q.gather(list[x.elements:])
	x.start, x.length = int32(start), int32(len(q.space)-start)
}

func (x *node) absorb() { x.outside, x.length = 0, 0 }

func (q *quotient) gather(variables []int32) {
	space, nodes := q.space, q.nodes
	for _, v := range variables {
		if x := &nodes[v]; x.weight > 0 {
			x.weight = -x.weight
			space = append(space, v)
			q.unlink(v)
		}
	}
	q.space = q.space[:len(space)]
}

// measureElements sets outside for each element that shares a variable with p.
func (q *quotient) measureElements(p int32) {
	if int(q.now) > math.MaxInt32-2*len(q.head) {
		for v := range q.nodes {
			q.nodes[v].outside = min(q.nodes[v].outside, 1)
		}
		q.now = 2
	}
	nodes, now := q.nodes, q.now
	for _, v := range q.list(p) {
		x := &nodes[v]
		for _, e := range q.space[x.start : x.start+x.elements] {
			y := &nodes[e]
			outside, first := y.outside, now+y.degree
			if outside >= now {
				first = outside
			}
			if outside != 0 {
				outside = first + x.weight
			}
			y.outside = outside
		}
	}
}

// updateVariables prunes the list of each of p's variables, adds p to it, and bounds the variable's degree outside p.
func (q *quotient) updateVariables(p int32) {
	nodes, now := q.nodes, q.now
	buckets := uint64(min(4*int(nodes[p].length), len(nodes))) // few enough to stay in the cache
	for _, v := range q.list(p) {
		x, list, kept, degree, hash := &nodes[v], q.list(v), 0, 0, uint32(0)
		for _, e := range list[:x.elements] {
			if y := &nodes[e]; y.outside > now {
				degree += int(y.outside - now)
				hash += uint32(e)
				list[kept] = e
				kept++
			} else { // aggressive absorption: e lies within p
				y.absorb()
			}
		}
		elements := kept
		for _, u := range list[x.elements:] {
			if w := nodes[u].weight; w > 0 {
				degree += int(w)
				hash += uint32(u)
				list[kept] = u
				kept++
			}
		}
		if kept == 0 && !q.held[v] { // mass elimination: v has no neighbour but p
			q.emit(v, -x.weight)
			x.length = 0
			continue
		}
		// There is room for p, since p or an element that it absorbed was in the list.
		list[kept] = list[elements]
		list[elements] = list[0]
		list[0] = p
		x.elements, x.length, x.degree = int32(elements+1), int32(kept+1), int32(min(int(x.degree), degree))
		x.previous = int32(uint64(hash*0x9e3779b1) * buckets >> 32)
		if !q.held[v] {
			x.next, q.bucket[x.previous] = q.bucket[x.previous], v
		}
	}
	q.now += q.widest + 1
}

// mergeVariables makes one supervariable of those of p's variables that have equal lists.
func (q *quotient) mergeVariables(p int32) {
	nodes := q.nodes
	for _, first := range q.list(p) {
		if nodes[first].weight == 0 {
			continue
		}
		bucket := &q.bucket[nodes[first].previous]
		for v := *bucket; v >= 0 && nodes[v].next >= 0; v = nodes[v].next {
			x := &nodes[v]
			for _, u := range q.list(v)[1:] {
				nodes[u].outside = q.now
			}
			for link := &x.next; *link >= 0; {
				u := *link
				y := &nodes[u]
				if y.length != x.length || y.elements != x.elements || !q.allMarked(q.list(u)[1:]) {
					link = &y.next
					continue
				}
				x.weight += y.weight
				y.weight, y.length, *link = 0, 0, y.next
				q.member[u], q.member[v] = q.member[v], q.member[u]
			}
			q.now++
		}
		*bucket = -1
	}
}

func (q *quotient) allMarked(list []int32) bool {
	for _, u := range list {
		if q.nodes[u].outside != q.now {
			return false
		}
	}
	return true
}

// finishElement drops from p what has been merged or eliminated, and files the rest under their new degrees.
func (q *quotient) finishElement(p int32) {
	list, kept, total := q.list(p), int32(0), int32(0)
	for _, v := range list {
		if x := &q.nodes[v]; x.weight != 0 {
			x.weight, list[kept] = -x.weight, v
			kept++
			total += x.weight
		}
	}
	for _, v := range list[:kept] {
		q.link(v, min(q.nodes[v].degree+total, q.remaining)-q.nodes[v].weight)
	}
	x := &q.nodes[p]
	x.length, x.degree, q.widest = kept, total, max(q.widest, total)
	q.space = q.space[:x.start+kept]
}

// compact closes the gaps between the lists. To find them, it swaps each one's first entry for its owner, complemented.
func (q *quotient) compact() {
	for v := range q.nodes {
		if x := &q.nodes[v]; x.length > 0 {
			x.start, q.space[x.start] = q.space[x.start], ^int32(v)
		} else {
			x.start = 0
		}
	}
	used := int32(0)
	for at := 0; at < len(q.space); at++ {
		if v := ^q.space[at]; v >= 0 {
			x := &q.nodes[v]
			q.space[at], x.start = x.start, used
			used += int32(copy(q.space[used:], q.space[at:][:x.length]))
			at += int(x.length) - 1
		}
	}
	q.space = q.space[:used]
}
