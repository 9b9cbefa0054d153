package cpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (st stages) PMISMeasure(states ops.Vec, strong, strongT ops.Matrix, isolated float64, first int64) {
	state, n, s := floats(states), matrix(strong), matrix(strongT)
	st.each(strong, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			switch {
			case state[i] != ops.Undecided:
			case n.Len(i) == 0:
				state[i] = isolated
			default:
				state[i] = float64(s.Len(i)) + ops.Random(first+int64(i))
			}
		}
	})
}

func (st stages) PMISSelectCoarse(nexts ops.Vec, strong, strongT ops.Matrix, states ops.Vec) {
	next, state, n, s := floats(nexts), floats(states), matrix(strong), matrix(strongT)
	outweighed := func(a *csr.Matrix, i int) bool {
		others, _ := a.Row(i)
		return slices.ContainsFunc(others, func(j int32) bool { return state[j] > state[i] })
	}
	st.each(strong, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			next[i] = state[i]
			if state[i] > 0 && !outweighed(&n, i) && !outweighed(&s, i) {
				next[i] = ops.Selected
			}
		}
	})
}

func (st stages) PMISMarkFine(dst ops.Scalar, nexts ops.Vec, strong ops.Matrix, states ops.Vec) {
	next, state, n := floats(nexts), floats(states), matrix(strong)
	st.count(dst, strong, func(lo, hi int) (undecided int) {
		for i := lo; i < hi; i++ {
			next[i] = state[i]
			if state[i] <= 0 {
				continue
			}
			if others, _ := n.Row(i); slices.ContainsFunc(others, func(j int32) bool { return state[j] == ops.Selected }) {
				next[i] = ops.Excluded
			} else {
				undecided++
			}
		}
		return undecided
	})
}

type interpolation struct {
	csr.Graph
	label    []float64
	extended bool
}

func (stages) Interpolate(s *work.Scope, on ops.Graph, rows, cols int, label ops.Vec, extended bool) ops.Matrix {
	g := interpolation{graph(on), floats(label), extended}
	return build(s, rows, cols, g.MeanLen()*g.MeanLen(), g.row)
}

func (g *interpolation) row(r *csr.Accumulator, i int) {
	if g.label[i] >= 0 {
		*r.At(int32(g.label[i])) = 1
		return
	}
	g.addInterpolatory(r, i)
	columns, values, marks := g.MarkedRow(i)
	for k, j := range columns {
		if g.extended && marks[k] != 0 && g.label[j] < 0 && !g.IsDenseRow(int(j)) {
			g.addInterpolatory(r, int(j))
		}
	}
	diagonal := g.Diagonal[i]
	for k, j := range columns {
		switch w := g.weight(r, j); {
		case int(j) == i || g.IsDirichlet(int(j)):
		case w != nil:
			*w += values[k]
		case marks[k] != 0 && !g.IsDenseRow(int(j)):
			diagonal += g.distribute(r, i, int(j), values[k])
		default:
			diagonal += values[k]
		}
	}
	if !(diagonal/g.Diagonal[i] > 1e-3) { // the weak connections have cancelled it
		diagonal = g.Diagonal[i]
	}
	r.Scale(-1 / diagonal)
}

// addInterpolatory makes a weight for each strong coarse neighbour of i.
func (g *interpolation) addInterpolatory(r *csr.Accumulator, i int) {
	columns, _, marks := g.MarkedRow(i)
	for k, j := range columns {
		if marks[k] != 0 && g.label[j] >= 0 {
			r.At(int32(g.label[j]))
		}
	}
}

// weight is the row's weight for point j, or nil.
func (g *interpolation) weight(r *csr.Accumulator, j int32) *float64 {
	if g.label[j] < 0 {
		return nil
	}
	return r.Find(int32(g.label[j]))
}

// distribute spreads aᵢₖ over the interpolatory set, and returns the part that falls to i's diagonal.
func (g *interpolation) distribute(r *csr.Accumulator, i, k int, aik float64) float64 {
	columns, values := g.Row(k)
	negative, total, back := g.Diagonal[k] < 0, 0.0, 0.0
	for p, j := range columns {
		switch {
		case values[p] < 0 == negative:
		case g.extended && int(j) == i:
			back = values[p]
		case g.weight(r, j) != nil:
			total += values[p]
		}
	}
	total += back
	if total == 0 {
		return aik
	}
	scale := aik / total
	for p, j := range columns {
		if w := g.weight(r, j); w != nil && values[p] < 0 != negative {
			*w += scale * values[p]
		}
	}
	return scale * back
}

func (st stages) Truncate(s *work.Scope, m ops.Matrix, limit int, factor float64) ops.Matrix {
	tmp := s.Direct()
	defer tmp.Close()
	p := matrix(m)
	keep, order := work.Filled(tmp, len(p.Values), false), work.Make[int32](tmp, len(p.Values))
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			row, total := order[p.Offsets[i]:p.Offsets[i+1]], 0.0
			for k := range row {
				row[k] = p.Offsets[i] + int32(k)
				total += p.Values[row[k]]
			}
			slices.SortStableFunc(row, func(a, b int32) int { return cmp.Compare(math.Abs(p.Values[b]), math.Abs(p.Values[a])) })
			n, kept := 0, 0.0
			for ; n < len(row) && (n < limit || limit == 0) && math.Abs(p.Values[row[n]]) >= factor*math.Abs(p.Values[row[0]]); n++ {
				kept += p.Values[row[n]]
			}
			for _, k := range row[:n] {
				keep[k] = true
				if kept != 0 {
					p.Values[k] *= total / kept
				}
			}
		}
	})
	return result(csr.Select(s.Direct(), p, func(_ int, k int32) bool { return keep[k] }))
}
