package order

import "github.com/weir/weir/solver/internal/work"

// eliminate returns the Order that has the same fill as eliminating the vertices of g
// as they are listed. It takes time nearly linear in the size of g, whatever the fill.
func eliminate(s *work.Scope, g Graph, vertices []int32) Order {
	tmp := s.Sub()
	defer tmp.Close()
	n := g.Len()
	o := Order{Vertices: work.Make[int32](s, n), Parent: work.Make[int32](s, n)}
	step := work.Make[int32](tmp, n)
	if s.Failed() {
		return Order{}
	}
	for k, v := range vertices {
		step[v] = int32(k)
	}
	parent := eliminationTree(tmp, g, vertices, step)
	place := postorder(tmp, parent)
	if s.Failed() {
		return Order{}
	}
	for k, v := range vertices {
		step[v], o.Vertices[place[k]], o.Parent[place[k]] = place[k], v, -1
		if p := parent[k]; p >= 0 {
			o.Parent[place[k]] = place[p]
		}
	}
	o.Counts = columnCounts(s, g, o, step)
	for k, count := range o.Counts {
		o.Flops += blockFlops(g.Weights[o.Vertices[k]], count)
	}
	return o
}

// blockFlops is the sum of the squares of count, count-1, … over so many columns.
func blockFlops(columns, count int32) float64 {
	w := float64(columns)
	mean := float64(count) - (w-1)/2
	return w * (mean*mean + (w*w-1)/12)
}

// eliminationTree is the algorithm of Liu, ACM TOMS 12, 1986, with path compression.
func eliminationTree(s *work.Scope, g Graph, vertices, step []int32) (parent []int32) {
	parent, ancestor := work.Make[int32](s, g.Len()), work.Make[int32](s, g.Len())
	for k := int32(0); int(k) < g.Len() && !s.Poll(int(k)); k++ {
		parent[k], ancestor[k] = -1, k
		for _, u := range g.neighbours(vertices[k]) {
			for i := step[u]; i < k; {
				above := ancestor[i]
				ancestor[i] = k
				if above == i {
					parent[i] = k
					break
				}
				i = above
			}
		}
	}
	return parent
}

// postorder returns each node's place in a postorder of a forest in which parents follow their children.
func postorder(s *work.Scope, parent []int32) (place []int32) {
	n := len(parent)
	size, free := work.Filled[int32](s, n, 1), work.Make[int32](s, n+1)
	place = work.Make[int32](s, n)
	if s.Failed() {
		return nil
	}
	for k, p := range parent {
		if p >= 0 {
			size[p] += size[k]
		}
	}
	// free[p+1] is the last place that is left for the descendants of p.
	free[0] = int32(n) - 1
	for k := n - 1; k >= 0; k-- {
		place[k] = free[parent[k]+1]
		free[parent[k]+1] -= size[k]
		free[k+1] = place[k] - 1
	}
	return place
}

// columnCounts is the algorithm of Gilbert, Ng and Peyton, SIAM J. Matrix Anal. Appl. 15, 1994.
// Row i of the factor is the union of the paths from i's earlier neighbours up to i. Its weight is added
// where a path starts, and taken off where two paths meet and above i. A count is then the sum over a subtree.
func columnCounts(s *work.Scope, g Graph, o Order, step []int32) (counts []int32) {
	tmp := s.Sub()
	defer tmp.Close()
	n := g.Len()
	counts = work.Filled[int32](s, n, 0)
	previous, set := work.Filled[int32](tmp, n, -1), work.Filled[int32](tmp, n, -1)
	for k := int32(0); int(k) < n && !s.Poll(int(k)); k++ {
		v := o.Vertices[k]
		if previous[v] < 0 {
			counts[k] += g.Weights[v]
		}
		for _, u := range g.neighbours(v) {
			if step[u] < k {
				continue
			}
			counts[k] += g.Weights[u]
			if previous[u] >= 0 {
				counts[find(set, previous[u])] -= g.Weights[u]
			}
			previous[u] = k
		}
		if p := o.Parent[k]; p >= 0 {
			counts[p] += counts[k] - g.Weights[v]
			set[k] = p
		}
	}
	if s.Failed() {
		return nil
	}
	return counts
}

// find returns the root of i in a forest of disjoint sets, and shortens the path to it.
func find(set []int32, i int32) int32 {
	root := i
	for set[root] >= 0 {
		root = set[root]
	}
	for i != root {
		i, set[i] = set[i], root
	}
	return root
}
