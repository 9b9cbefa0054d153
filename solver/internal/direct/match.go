package direct

import (
	"math"

	"github.com/weir/weir/solver/internal/order"
	"github.com/weir/weir/solver/internal/work"
)

// widestScale bounds the exponent of the scales that a matching may propose. Along a chain of
// entries that each outweigh the diagonal they grow geometrically, and would overflow.
const widestScale = 300

// matcher solves the assignment problem with costs -log₂|aᵢⱼ| by shortest augmenting paths
// (Duff and Koster, SIAM J. Matrix Anal. Appl. 22, 2001).
type matcher struct {
	Pattern
	cost         []float64
	u, v         []float64 // the duals: costᵢⱼ ≥ uᵢ + vⱼ, with equality on the matching
	rowOf, colOf []int32   // the matching, or -1

	// The state of Dijkstra's search, by column.
	heap     order.Heap
	distance []float64
	via      []int32 // the row before it on the shortest path
	touched  []int32
}

// match returns the row for each column that makes the product of the diagonal greatest. It also returns column
// scales under which each row's largest entry is its matched one, or nil if they are extreme. If a is
// structurally singular it fails the job, or, if that is allowed, pairs the rows and columns left over.
func match(s *work.Scope, a Matrix, allowSingular bool) (rowOf []int32, colScale []float64) {
	tmp := s.Sub()
	defer tmp.Close()
	n := a.Rows()
	m := matcher{
		Pattern: a.Pattern, cost: work.Make[float64](tmp, len(a.Values)), u: work.Make[float64](tmp, n), v: work.Filled(s, n, math.Inf(1)),
		rowOf: work.Filled[int32](s, n, -1), colOf: work.Filled[int32](tmp, n, -1),
		heap: order.NewHeap(tmp, n), distance: work.Filled(tmp, n, math.Inf(1)), via: work.Make[int32](tmp, n), touched: work.Make[int32](tmp, n),
	}
	s.For(len(a.Values), func(_, lo, hi int) {
		for k := lo; k < hi; k++ {
			// Rounded costs add up exactly, and their ties shorten the searches.
			m.cost[k] = math.Round(-8*math.Log2(math.Abs(a.Values[k]))) / 8
		}
	})
	m.start(s)
	for i := int32(0); int(i) < n && !s.Poll(0); i++ {
		if m.colOf[i] < 0 && !m.augment(s, i) && !allowSingular {
			s.Fail(&SingularError{Row: int(i), Structural: true})
		}
	}
	if s.Failed() {
		return nil, nil
	}
	spare, extreme := 0, false
	for j, v := range m.v {
		if m.rowOf[j] < 0 {
			for m.colOf[spare] >= 0 {
				spare++
			}
			m.rowOf[j], m.colOf[spare] = int32(spare), int32(j)
		}
		m.v[j], extreme = math.Exp2(v), extreme || math.Abs(v) > widestScale
	}
	if extreme {
		return m.rowOf, nil
	}
	return m.rowOf, m.v
}

// start makes the duals feasible, and matches greedily where that costs nothing, on the diagonal if it can.
func (m *matcher) start(s *work.Scope) {
	for i := int32(0); int(i) < m.Rows() && !s.Poll(int(i)); i++ {
		costs := m.cost[m.Offsets[i]:m.Offsets[i+1]]
		m.u[i] = math.MaxFloat64
		for _, c := range costs {
			m.u[i] = min(m.u[i], c)
		}
		for k, j := range m.row(i) {
			m.v[j] = min(m.v[j], costs[k]-m.u[i])
		}
	}
	for j, v := range m.v {
		if math.IsInf(v, 1) {
			m.v[j] = 0
		}
	}
	for _, anywhere := range []bool{false, true} {
		for i := int32(0); int(i) < m.Rows() && !s.Poll(int(i)); i++ {
			for k := m.Offsets[i]; k < m.Offsets[i+1] && m.colOf[i] < 0; k++ {
				if j := m.Columns[k]; (anywhere || j == i) && m.rowOf[j] < 0 && m.cost[k]-m.u[i] == m.v[j] {
					m.rowOf[j], m.colOf[i] = i, j
				}
			}
		}
	}
}

// augment matches a row by the shortest alternating path to a free column, if there is one.
func (m *matcher) augment(s *work.Scope, root int32) bool {
	m.touched = m.touched[:0]
	free, shortest := int32(-1), math.Inf(1)
	for i, reached := root, 0.0; reached < shortest && !s.Poll(0); {
		for k := m.Offsets[i]; k < m.Offsets[i+1]; k++ {
			j := m.Columns[k]
			d := reached + m.cost[k] - m.u[i] - m.v[j]
			if d >= m.distance[j] || d >= shortest {
				continue
			}
			if math.IsInf(m.distance[j], 1) {
				m.touched = append(m.touched, j)
			}
			m.distance[j], m.via[j] = d, i
			if m.rowOf[j] < 0 {
				free, shortest = j, d
			} else {
				// Of equally near columns the oldest goes first, which keeps the search local.
				m.heap.Push(j, d+float64(len(m.touched))*0x1p-36)
			}
		}
		if m.heap.Len() == 0 {
			break
		}
		j := m.heap.Pop()
		i, reached = m.rowOf[j], m.distance[j]
	}
	m.heap.Clear()
	if free < 0 {
		for _, j := range m.touched { // No later path gets out of these columns either.
			m.distance[j] = math.Inf(-1)
		}
		return false
	}
	m.u[root] += shortest
	for _, j := range m.touched {
		if gap := shortest - m.distance[j]; gap > 0 && m.rowOf[j] >= 0 {
			m.v[j] -= gap
			m.u[m.rowOf[j]] += gap
		}
		m.distance[j] = math.Inf(1)
	}
	for j := free; j >= 0; {
		i := m.via[j]
		m.rowOf[j], m.colOf[i], j = i, j, m.colOf[i]
	}
	return true
}
