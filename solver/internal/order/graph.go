package order

import (
	"math"

	"github.com/weir/weir/solver/internal/work"
)

// Graph is a symmetric pattern in compressed rows. A vertex's neighbours are
// distinct, in any order, and may include the vertex itself.
type Graph struct {
	Offsets, Adjacent []int32
	// Weights is the number of rows that each vertex stands for. Only Bisect needs it from its caller.
	Weights []int32
}

// Len is the number of vertices.
func (g *Graph) Len() int { return len(g.Offsets) - 1 }

func (g *Graph) neighbours(v int32) []int32 { return g.Adjacent[g.Offsets[v]:g.Offsets[v+1]] }

// isDense reports whether v has so many neighbours that it is best set aside and eliminated last.
func (g *Graph) isDense(v int32) bool {
	degree := len(g.neighbours(v))
	return degree > 100 && degree*degree > 100*g.Len()
}

func (g *Graph) totalWeight() (total int) {
	for _, w := range g.Weights {
		total += int(w)
	}
	return total
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// IsSymmetric reports whether a square pattern is a Graph. It compares 64-bit
// hashes of the pattern and of its transpose, which takes one pass and no memory.
func IsSymmetric(s *work.Scope, offsets, columns []int32) bool {
	var difference uint64
	for i := 0; i+1 < len(offsets) && !s.Poll(i); i++ {
		for _, j := range columns[offsets[i]:offsets[i+1]] {
			if j := int(j); j < i {
				difference += mix(uint64(i)<<32 | uint64(j))
			} else if j > i {
				difference -= mix(uint64(j)<<32 | uint64(i))
			}
		}
	}
	return difference == 0
}

// compress merges the vertices that have the same closed neighbourhood, such as the unknowns of one mesh node
// (Ashcraft, SIAM J. Sci. Comput. 16, 1995), and drops loops. The vertex v of g becomes group[v].
func compress(s *work.Scope, g Graph) (c Graph, group []int32) {
	n := g.Len()
	tmp := s.Sub()
	defer tmp.Close()
	hash, first := work.Make[int64](tmp, n), work.Make[int32](tmp, n)
	group = work.Filled[int32](s, n, -1)
	s.Split(n, 1+len(g.Adjacent)/max(n, 1), func(_, lo, hi int) {
		for v := int32(lo); v < int32(hi); v++ {
			sum := mix(uint64(v))
			for _, u := range g.neighbours(v) {
				if u != v {
					sum += mix(uint64(u))
				}
			}
			hash[v] = int64(sum)
		}
	})
	groups, edges := int32(0), 0
	for v := int32(0); int(v) < n && !s.Poll(int(v)); v++ {
		if group[v] >= 0 {
			continue
		}
		group[v], first[groups] = groups, v
		for _, u := range g.neighbours(v) {
			if hash[u] == hash[v] {
				group[u] = groups
			}
		}
		groups++
		edges += len(g.neighbours(v))
	}
	c = Graph{work.Filled[int32](s, int(groups)+1, 0), work.Make[int32](s, edges)[:0], work.Filled[int32](s, int(groups), 0)}
	for k := int32(0); k < groups && !s.Poll(int(k)); k++ {
		for _, u := range g.neighbours(first[k]) {
			if to := group[u]; to != k && first[to] == u {
				c.Adjacent = append(c.Adjacent, to)
			}
		}
		c.Offsets[k+1] = int32(len(c.Adjacent))
	}
	if s.Failed() {
		return Graph{}, nil
	}
	for _, k := range group {
		c.Weights[k]++
	}
	return c, group
}

// subgraph returns the part of g on the given side, and the names that its vertices had in g.
func subgraph(s *work.Scope, g Graph, names []int32, sides []Side, side Side) (Graph, []int32) {
	local := work.Make[int32](s, g.Len())
	if s.Failed() {
		return Graph{}, nil
	}
	n, edges := 0, 0
	for v := range int32(g.Len()) {
		if sides[v] == side {
			local[v] = int32(n)
			n++
			edges += len(g.neighbours(v))
		}
	}
	sub := Graph{work.Filled[int32](s, n+1, 0), work.Make[int32](s, edges)[:0], work.Make[int32](s, n)}
	subNames := work.Make[int32](s, n)
	for v := int32(0); int(v) < g.Len() && !s.Poll(int(v)); v++ {
		if sides[v] != side {
			continue
		}
		for _, u := range g.neighbours(v) {
			if sides[u] == side {
				sub.Adjacent = append(sub.Adjacent, local[u])
			}
		}
		k := local[v]
		sub.Offsets[k+1], sub.Weights[k], subNames[k] = int32(len(sub.Adjacent)), g.Weights[v], names[v]
	}
	return sub, subNames
}

// unlimited is a budget that nothing exceeds.
const unlimited = math.MaxFloat64
