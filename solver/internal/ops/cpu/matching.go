package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (st stages) EdgeWeights(s *work.Scope, labels ops.Vec, on ops.Graph, signed bool) ops.Matrix {
	g, label := graph(on), floats(labels)
	w := csr.Select(s.Direct(), g.Matrix, func(i int, k int32) bool {
		j := int(g.Columns[k])
		return j != i && !g.IsDirichlet(i) && !g.IsDirichlet(j)
	})
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, values := w.Row(i)
			for k, j := range columns {
				if signed {
					values[k] /= -g.Diagonal[i]
				} else {
					values[k] = math.Abs(values[k]) / max(math.Abs(g.Diagonal[i]), math.Abs(g.Diagonal[j]))
				}
			}
			if label == nil {
				continue
			}
			label[i] = ops.Undecided
			if g.IsDirichlet(i) {
				label[i] = ops.Excluded
			}
		}
	})
	return result(w)
}

func (stages) CoarseEdgeWeights(s *work.Scope, left, middle, right ops.Matrix) ops.Matrix {
	members, w, t := matrix(left), matrix(middle), matrix(right)
	return build(s, members.Rows, t.Cols, members.MeanLen()*w.MeanLen(), func(r *csr.Accumulator, a int) {
		rows, _ := members.Row(a)
		for _, i := range rows {
			columns, values := w.Row(int(i))
			for k, j := range columns {
				if b, _ := t.Row(int(j)); len(b) > 0 && int(b[0]) != a {
					heaviest := r.At(b[0])
					*heaviest = max(*heaviest, values[k])
				}
			}
		}
	})
}

func (st stages) MatchPropose(choices ops.Vec, m ops.Matrix, labels, ids ops.Vec) {
	choice, w, label, id := floats(choices), matrix(m), floats(labels), floats(ids)
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			choice[i] = ops.Undecided
			if label[i] != ops.Undecided {
				continue
			}
			columns, values := w.Row(i)
			threshold, best := 0.0, 0.0
			for _, v := range values {
				threshold = max(threshold, ops.MatchThreshold*v)
			}
			for k, j := range columns {
				if v := values[k] * ops.Jitter(id[i], id[j]); label[j] == ops.Undecided && values[k] >= threshold && v > best {
					choice[i], best = id[j], v
				}
			}
		}
	})
}

func (st stages) MatchHandshake(nexts ops.Vec, m ops.Matrix, labels, choices, ids ops.Vec) {
	next, w, label, choice, id := floats(nexts), matrix(m), floats(labels), floats(choices), floats(ids)
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			next[i] = label[i]
			if label[i] != ops.Undecided {
				continue
			}
			columns, _ := w.Row(i)
			for _, j := range columns {
				switch {
				case id[j] != choice[i] || choice[j] != id[i]:
				case label[j] >= 0:
					next[i] = label[j]
				case id[i] < id[j]:
					next[i] = ops.Selected
				}
			}
		}
	})
}
