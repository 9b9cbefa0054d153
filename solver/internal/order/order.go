// Package order finds orders in which a sparse symmetric pattern can be
// eliminated with little fill, and says what the elimination will cost.
//
// Minimum degree is quick, and as good as any on small, thin or irregular graphs.
// Nested dissection takes several times as long, and saves most of the work on
// large meshes. So minimum degree goes first, and dissection is tried only if the
// factorisation would otherwise take much longer than dissection does.
//
// Each function puts its result in the scope that it is given and frees its own
// scratch. If the scope's job has failed, the result means nothing.
package order

import "github.com/weir/weir/solver/internal/work"

const (
	// dissectionFlops is the cost of a factorisation, for each edge of the
	// compressed graph, above which dissection is likely to repay its own time.
	dissectionFlops = 16_000
	// dissectionGain is the most by which dissection is expected to beat minimum degree.
	dissectionGain = 8
)

// Order is an order of elimination, which is a postorder of its elimination tree.
type Order struct {
	Vertices []int32 // the vertex that is eliminated at each step
	Parent   []int32 // the step that is its parent in the tree, or -1
	Counts   []int32 // the entries in its column of the Cholesky factor, with the diagonal
	Flops    float64 // of a Cholesky factorisation: the sum of the squares of Counts
	// Dissected says that the order is by nested dissection, and not by minimum degree.
	Dissected bool
}

// Find returns a fill-reducing order of g. It reports false, as soon as it can tell, if
// it will find none whose Flops is within the budget. The order then has only Flops, and that is a guess.
func Find(s *work.Scope, g Graph, budget float64) (o Order, ok bool) {
	tmp := s.Sub()
	defer tmp.Close()
	c, group := compress(tmp, g)
	if s.Failed() {
		return Order{}, false
	}
	worthDissecting, hope := dissectionFlops*float64(len(c.Adjacent)+c.Len()), budget
	if budget > worthDissecting {
		hope *= dissectionGain
	}
	vertices, flops := minimumDegree(tmp, c, nil, hope)
	if flops > hope {
		return Order{Flops: flops}, false
	}
	o = eliminate(tmp, c, vertices)
	if min(o.Flops, budget) > worthDissecting {
		if other := eliminate(tmp, c, dissect(tmp, c)); other.Flops < o.Flops {
			o = other
			o.Dissected = true
		}
	}
	if o.Flops > budget {
		return Order{Flops: o.Flops}, false
	}
	o = expand(s, o, c.Weights, group)
	return o, !s.Failed()
}

// expand turns an order of a compressed graph into one of the graph itself.
func expand(s *work.Scope, o Order, weights, group []int32) Order {
	tmp := s.Sub()
	defer tmp.Close()
	n := len(group)
	full := Order{work.Make[int32](s, n), work.Make[int32](s, n), work.Make[int32](s, n), o.Flops, o.Dissected}
	next := work.Make[int32](tmp, len(weights)) // each group's first free step
	if s.Failed() {
		return Order{}
	}
	step := int32(n)
	for k := len(weights) - 1; k >= 0; k-- {
		v := o.Vertices[k]
		step -= weights[v]
		next[v] = step
		for i := range weights[v] {
			full.Parent[step+i], full.Counts[step+i] = step+i+1, o.Counts[k]-i
		}
		last := &full.Parent[step+weights[v]-1]
		*last = -1
		if p := o.Parent[k]; p >= 0 {
			*last = next[o.Vertices[p]]
		}
	}
	for v, k := range group {
		full.Vertices[next[k]] = int32(v)
		next[k]++
	}
	return full
}
