package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (st stages) MIS2Candidates(dst ops.Scalar, keys ops.Vec, on ops.Graph, m ops.Mark, labels ops.Vec, share float64, first int64) {
	g, key, label := graph(on), floats(keys), floats(labels)
	st.count(dst, on.Matrix, func(lo, hi int) (candidates int) {
		for i := lo; i < hi; i++ {
			key[i] = 0
			if label[i] != ops.Undecided {
				continue
			}
			all, free := 0, 0
			columns, _, marks := g.MarkedRow(i)
			for k, j := range columns {
				if marks[k]&m != 0 {
					all++
					free += int(when(label[j] == ops.Undecided))
				}
			}
			if all > 0 && float64(free) >= share*float64(all) || g.IsDenseRow(i) && !g.IsDirichlet(i) {
				key[i] = ops.Random(first + int64(i))
				candidates++
			}
		}
		return candidates
	})
}

// largestNear is the largest element of v at i or a neighbour.
func largestNear(g *csr.Graph, m ops.Mark, v []float64, i int) float64 {
	largest := v[i]
	columns, _, marks := g.MarkedRow(i)
	for k, j := range columns {
		if v[j] > largest && marks[k]&m != 0 {
			largest = v[j]
		}
	}
	return largest
}

func (st stages) MIS2Propagate(bests ops.Vec, on ops.Graph, m ops.Mark, keys ops.Vec) {
	g, best, key := graph(on), floats(bests), floats(keys)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			best[i] = largestNear(&g, m, key, i)
		}
	})
}

func (st stages) MIS2Select(labels ops.Vec, on ops.Graph, m ops.Mark, keys, bests ops.Vec) {
	g, label, key, best := graph(on), floats(labels), floats(keys), floats(bests)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			if key[i] > 0 && key[i] >= largestNear(&g, m, best, i) {
				label[i] = ops.Selected
			}
		}
	})
}

func (st stages) JoinAggregates(nexts ops.Vec, on ops.Graph, m ops.Mark, labels, keys ops.Vec) {
	g, next, label, key := graph(on), floats(nexts), floats(labels), floats(keys)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			next[i] = label[i]
			if label[i] != ops.Undecided {
				continue
			}
			heaviest := -1.0
			for k := g.Offsets[i]; k < g.Offsets[i+1]; k++ {
				j, v := g.Columns[k], g.Values[k]
				counts := m == ops.AnyEntry && v > 0 || m != ops.AnyEntry && g.Marks[k]&m != 0
				if counts && label[j] >= 0 && math.Abs(v) > heaviest && (key == nil || key[j] > 0) {
					next[i], heaviest = label[j], math.Abs(v)
				}
			}
		}
	})
}

func (stages) SmoothProlongator(s *work.Scope, on ops.Graph, tentative ops.Matrix, omega float64) ops.Matrix {
	g, t := graph(on), matrix(tentative)
	tmp := s.Direct()
	defer tmp.Close()
	return result(csr.BuildFast(s.Direct(), g.Rows, t.Cols, (g.MeanLen()+2)*t.MeanLen()+2, func(r *csr.Accumulator, i int) {
		own := t.Len(i)
		if own == 0 {
			return
		}
		if g.IsDenseRow(i) {
			r.AddRow(1, &t, i)
			return
		}
		r.AddRow(1-omega, &t, i)
		step, weak := -omega/g.Diagonal[i], 0.0
		columns, values, marks := g.MarkedRow(i)
		for k, j := range columns {
			lo, hi := t.Offsets[j], t.Offsets[j+1]
			switch {
			case marks[k]&ops.Strong == 0:
				if hi-lo == 1 && int(j) != i {
					weak += values[k] * t.Values[lo]
				}
			case hi-lo == 1:
				r.Add(t.Columns[lo], step*values[k]*t.Values[lo])
			default:
				r.AddRow(step*values[k], &t, int(j))
			}
		}
		if own == 1 {
			r.Add(t.Columns[t.Offsets[i]], step*weak)
		}
	}, smoothSIMD(tmp, &g, &t, omega)))
}
