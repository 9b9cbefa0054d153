package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (st stages) Pivots(on ops.Graph, scales ops.Vec) {
	g, scale := graph(on), floats(scales)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			own, rest := 0.0, 0.0
			columns, values := g.Row(i)
			for k, j := range columns {
				if int(j) == i {
					own = values[k]
				} else {
					rest += math.Abs(values[k])
				}
			}
			if rest <= ops.Dominance*math.Abs(own) {
				own = 0
			}
			if g.Diagonal[i] = own; scale == nil {
				continue
			}
			if scale[i] = 0; own != 0 && len(columns) <= g.Hub {
				scale[i] = 1 / math.Sqrt(math.Abs(own))
			}
		}
	})
}

func (st stages) Bars(weights, sizes ops.Vec, on ops.Graph, scales ops.Vec, theta float64) {
	g, weight, size, scale := graph(on), floats(weights), floats(sizes), floats(scales)
	st.each(on.Matrix, func(lo, hi int) {
		for i := barsInVectors(&g, lo, hi, scale, weight, size, theta); i < hi; i++ {
			var heaviest, largest uint64 // the bits of numbers that are not negative order as they do, with no branch
			columns, values := g.Row(i)
			for k, j := range columns {
				if s := scale[j]; int(j) != i && s != 0 {
					v := math.Abs(values[k])
					heaviest, largest = max(heaviest, math.Float64bits(v*s)), max(largest, math.Float64bits(v))
				}
			}
			weight[i], size[i] = theta*math.Float64frombits(heaviest)*scale[i], theta*math.Float64frombits(largest)
		}
	})
}

func (st stages) MarkSymmetric(on ops.Graph, scales, weights, sizes ops.Vec) {
	g, scale, weight, size := graph(on), floats(scales), floats(weights), floats(sizes)
	st.each(on.Matrix, func(lo, hi int) {
		for i := markInVectors(&g, lo, hi, scale, weight, size); i < hi; i++ {
			columns, values, marks := g.Links(i)
			own, bar, follows, binds := scale[i], weight[i], ops.Follows*size[i], ops.Binds*size[i]
			for k, j := range columns {
				v := math.Abs(values[k])
				w := v * scale[j] * own
				heavy := when(w >= bar) | when(w >= weight[j])
				binding := heavy & when(v >= binds) & when(v >= ops.Binds*size[j])
				if marks[k] = (heavy|when(v >= follows))*ops.Strong | binding*ops.Binding; int(j) == i || own == 0 || scale[j] == 0 {
					marks[k] = 0
				}
			}
		}
	})
}

// when compiles to a comparison with no jump.
func when(holds bool) ops.Mark {
	if holds {
		return 1
	}
	return 0
}

func (st stages) MarkClassical(on ops.Graph, theta, maxRowSum float64) {
	g := graph(on)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, values, marks := g.Links(i)
			against := math.Copysign(1, -g.Diagonal[i])
			most, sum := 0.0, 0.0
			for k, j := range columns {
				sum += values[k]
				if w := against * values[k]; w > most && !g.IsFixed(int(j)) {
					most = w
				}
			}
			dominant := maxRowSum > 0 && maxRowSum < 1 && math.Abs(sum) > maxRowSum*math.Abs(g.Diagonal[i])
			if dominant || g.IsFixed(i) || g.IsHub(i) {
				clear(marks)
				continue
			}
			for k, j := range columns {
				w := against * values[k]
				marks[k] = when(w > 0 && w >= theta*most && !g.IsFixed(int(j))) * ops.Strong
			}
		}
	})
}

func (stages) StrongLinks(s *work.Scope, on ops.Graph) ops.Matrix {
	g := graph(on)
	return result(csr.Select(s.Direct(), g.Matrix, func(_ int, k int32) bool { return g.Marks[k]&ops.Strong != 0 }))
}
