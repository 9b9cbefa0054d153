package order

import "github.com/weir/weir/solver/internal/work"

// quotient is the quotient graph of the approximate minimum degree algorithm
// (Amestoy, Davis and Duff, SIAM J. Matrix Anal. Appl. 17, 1996).
//
// A vertex is a variable until it is eliminated. Then it is an element, which
// stands for the clique of its neighbours, so the graph never grows. Variables that
// come to have the same neighbours merge into a supervariable.
type quotient struct {
	// The list of v is space[start[v]:][:length[v]]. A variable's has its
	// elements[v] elements and then its variables. An element's has its variables.
	space, start, length, elements []int32
	// weight is the rows in a supervariable. It is negated while the variable is
	// in the pivot's list, and zero for whatever is no longer a variable.
	weight []int32
	// degree bounds a variable's external degree, and is the weight of an element's variables.
	degree []int32
	// outside[e]-now is the weight of the variables of element e that the pivot
	// lacks, if it is not negative. Zero marks an element that has been absorbed.
	outside []int
	now     int
	// The variables of each degree are in a doubly linked list. While a variable is in the
	// pivot's list, previous holds its hash, and next links it into that hash's bucket.
	head, next, previous, bucket []int32
	least                        int32   // no degree is less
	member                       []int32 // links the vertices of a supervariable in a ring
	held                         []bool  // variables that must not be eliminated
	remaining                    int32   // the weight of the variables
	order                        []int32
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
		flops += blockFlops(columns, columns+q.degree[p])
	}
	order = append(q.order, last...)
	for v := range int32(g.Len()) {
		if g.isDense(v) {
			order = append(order, v)
		}
	}
	return order, flops
}

func newQuotient(s *work.Scope, g Graph, last []int32) *quotient {
	n := g.Len()
	ints := func() []int32 { return work.Make[int32](s, n) }
	room := len(g.Adjacent) + len(g.Adjacent)/2 + n
	s.CheckEntries(room)
	q := &quotient{
		space: work.Make[int32](s, room)[:0], start: ints(), length: ints(), elements: work.Filled[int32](s, n, 0),
		weight: ints(), degree: ints(), outside: work.Filled(s, n, 1), now: 2,
		head: work.Filled[int32](s, g.totalWeight()+1, -1), next: ints(), previous: ints(), bucket: work.Filled[int32](s, n, -1),
		member: ints(), held: work.Filled(s, n, false),
	}
	if s.Failed() {
		return nil
	}
	for _, v := range last {
		q.held[v] = true
	}
	for v := range int32(n) {
		q.weight[v], q.member[v], q.start[v], q.length[v] = 0, v, g.Offsets[v], 0
		if !g.isDense(v) {
			q.weight[v], q.length[v] = g.Weights[v], int32(len(g.neighbours(v)))
			q.remaining += g.Weights[v]
		}
	}
	q.space = append(q.space, g.Adjacent...)
	for v := int32(0); int(v) < n && !s.Poll(int(v)); v++ {
		degree := int32(0)
		for _, u := range q.list(v) {
			degree += q.weight[u]
		}
		if q.weight[v] > 0 {
			q.link(v, degree)
		}
	}
	return q
}

func (q *quotient) list(v int32) []int32 { return q.space[q.start[v]:][:q.length[v]] }

func (q *quotient) link(v, degree int32) {
	q.degree[v] = degree
	if q.held[v] {
		return
	}
	first := q.head[degree]
	if first >= 0 {
		q.previous[first] = v
	}
	q.head[degree], q.next[v], q.previous[v] = v, first, -1
	q.least = min(q.least, degree)
}

func (q *quotient) unlink(v int32) {
	if q.held[v] {
		return
	}
	before, after := q.previous[v], q.next[v]
	if after >= 0 {
		q.previous[after] = before
	}
	if before >= 0 {
		q.next[before] = after
	} else {
		q.head[q.degree[v]] = after
	}
}

// emit puts the vertices of supervariable v, of the given weight, next in the order.
func (q *quotient) emit(v, weight int32) {
	q.order = append(q.order, v)
	for u := q.member[v]; u != v; u = q.member[u] {
		q.order = append(q.order, u)
	}
	q.weight[v] = 0
	q.remaining -= weight
}

// formElement eliminates p. Its list becomes the union of its variables and those of its elements, which it absorbs.
func (q *quotient) formElement(p int32) {
	if len(q.space)+min(int(q.degree[p]), len(q.start)) > cap(q.space) {
		q.compact()
	}
	q.emit(p, q.weight[p])
	start, list := len(q.space), q.list(p)
	for _, e := range list[:q.elements[p]] {
		q.gather(q.list(e))
		q.outside[e], q.length[e] = 0, 0
	}
	q.gather(list[q.elements[p]:])
	q.start[p], q.length[p] = int32(start), int32(len(q.space)-start)
}

func (q *quotient) gather(variables []int32) {
	space, weight := q.space, q.weight
	for _, v := range variables {
		if weight[v] > 0 {
			weight[v] = -weight[v]
			space = append(space, v)
			q.unlink(v)
		}
	}
	q.space = space
}

// measureElements sets outside for each element that shares a variable with p.
func (q *quotient) measureElements(p int32) {
	q.now += len(q.head)
	outside, degree, now := q.outside, q.degree, q.now
	for _, v := range q.list(p) {
		minusWeight := int(q.weight[v])
		for _, e := range q.space[q.start[v]:][:q.elements[v]] {
			if o := outside[e]; o >= now {
				outside[e] = o + minusWeight
			} else if o != 0 {
				outside[e] = now + int(degree[e]) + minusWeight
			}
		}
	}
}

// updateVariables prunes the list of each of p's variables, adds p to it, and bounds the variable's degree outside p.
func (q *quotient) updateVariables(p int32) {
	outside, weight, now := q.outside, q.weight, q.now
	for _, v := range q.list(p) {
		list, kept, degree, hash := q.list(v), 0, 0, uint32(0)
		for _, e := range list[:q.elements[v]] {
			if o := outside[e]; o > now {
				degree += o - now
				hash += uint32(e)
				list[kept] = e
				kept++
			} else if o != 0 { // aggressive absorption: e lies within p
				outside[e], q.length[e] = 0, 0
			}
		}
		elements := kept
		for _, u := range list[q.elements[v]:] {
			if w := weight[u]; w > 0 {
				degree += int(w)
				hash += uint32(u)
				list[kept] = u
				kept++
			}
		}
		if kept == 0 && !q.held[v] { // mass elimination: v has no neighbour but p
			q.emit(v, -weight[v])
			q.length[v] = 0
			continue
		}
		// There is room for p, since p or an element that it absorbed was in the list.
		list[kept] = list[elements]
		list[elements] = list[0]
		list[0] = p
		q.elements[v], q.length[v] = int32(elements+1), int32(kept+1)
		q.degree[v] = int32(min(int(q.degree[v]), degree))
		// As many buckets as p has variables stay in the cache.
		hash = uint32(uint64(hash*0x9e3779b1) * uint64(min(4*int(q.length[p]), len(q.bucket))) >> 32)
		q.previous[v] = int32(hash)
		if !q.held[v] {
			q.next[v], q.bucket[hash] = q.bucket[hash], v
		}
	}
}

// mergeVariables makes one supervariable of those of p's variables that have equal lists.
func (q *quotient) mergeVariables(p int32) {
	q.now += len(q.head)
	for _, first := range q.list(p) {
		if q.weight[first] == 0 {
			continue
		}
		bucket := &q.bucket[q.previous[first]]
		for v := *bucket; v >= 0 && q.next[v] >= 0; v = q.next[v] {
			marked := false
			for before, u := v, q.next[v]; u >= 0; u = q.next[u] {
				alike := q.length[u] == q.length[v] && q.elements[u] == q.elements[v]
				if alike && !marked {
					q.mark(v)
					marked = true
				}
				if !alike || !q.isMarked(u) {
					before = u
					continue
				}
				q.weight[v] += q.weight[u]
				q.weight[u], q.length[u] = 0, 0
				q.member[u], q.member[v] = q.member[v], q.member[u]
				q.next[before] = q.next[u]
			}
		}
		*bucket = -1
	}
}

func (q *quotient) mark(v int32) {
	q.now++
	for _, u := range q.list(v)[1:] {
		q.outside[u] = q.now
	}
}

func (q *quotient) isMarked(v int32) bool {
	for _, u := range q.list(v)[1:] {
		if q.outside[u] != q.now {
			return false
		}
	}
	return true
}

// finishElement drops from p what has been merged or eliminated, and files the rest under their new degrees.
func (q *quotient) finishElement(p int32) {
	list, kept, total := q.list(p), int32(0), int32(0)
	for _, v := range list {
		if w := -q.weight[v]; w > 0 {
			q.weight[v], list[kept] = w, v
			kept++
			total += w
		}
	}
	for _, v := range list[:kept] {
		q.link(v, int32(min(int(q.degree[v])+int(total), int(q.remaining)))-q.weight[v])
	}
	q.length[p], q.degree[p] = kept, total
	q.space = q.space[:q.start[p]+kept]
}

// compact closes the gaps between the lists. To find them, it swaps each one's first entry for its owner, complemented.
func (q *quotient) compact() {
	for v, length := range q.length {
		if length > 0 {
			q.start[v], q.space[q.start[v]] = q.space[q.start[v]], ^int32(v)
		} else {
			q.start[v] = 0
		}
	}
	used := int32(0)
	for at := 0; at < len(q.space); at++ {
		if v := ^q.space[at]; v >= 0 {
			q.space[at], q.start[v] = q.start[v], used
			used += int32(copy(q.space[used:], q.space[at:][:q.length[v]]))
			at += int(q.length[v]) - 1
		}
	}
	q.space = q.space[:used]
}
