package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (st stages) FilterDiagonal(on ops.Graph, scales ops.Vec) {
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
			if rest <= ops.DirichletThreshold*math.Abs(own) {
				own = 0
			}
			g.Diagonal[i] = own
			if scale == nil {
				continue
			}
			scale[i] = 0
			if own != 0 && len(columns) <= g.DenseRow {
				scale[i] = 1 / math.Sqrt(math.Abs(own))
			}
		}
	})
}

// weight is wᵢⱼ of ops.Strength.Thresholds.
func weight(aij, aii, sameSign float64) float64 {
	if aij < 0 == (aii < 0) {
		return sameSign * math.Abs(aij)
	}
	return math.Abs(aij)
}

func (st stages) Thresholds(scaledOut, plainOut ops.Vec, on ops.Graph, scales ops.Vec, theta, sameSign float64) {
	g, scaled, plain, scale := graph(on), floats(scaledOut), floats(plainOut), floats(scales)
	st.each(on.Matrix, func(lo, hi int) {
		for i := thresholdsSIMD(&g, lo, hi, scale, scaled, plain, theta, sameSign); i < hi; i++ {
			var heaviest, largest uint64 // the bits of numbers that are not negative order as they do, with no branch
			columns, values := g.Row(i)
			for k, j := range columns {
				if s := scale[j]; int(j) != i && s != 0 {
					v := weight(values[k], g.Diagonal[i], sameSign)
					heaviest, largest = max(heaviest, math.Float64bits(v*s)), max(largest, math.Float64bits(v))
				}
			}
			scaled[i], plain[i] = theta*math.Float64frombits(heaviest)*scale[i], theta*math.Float64frombits(largest)
		}
	})
}

func (st stages) SymmetricStrength(on ops.Graph, scales, scaledIn, plainIn ops.Vec, sameSign float64) {
	g, scale, scaled, plain := graph(on), floats(scales), floats(scaledIn), floats(plainIn)
	st.each(on.Matrix, func(lo, hi int) {
		for i := markSIMD(&g, lo, hi, scale, scaled, plain, sameSign); i < hi; i++ {
			columns, values, marks := g.MarkedRow(i)
			own, threshold, oneSided, mutual := scale[i], scaled[i], ops.OneSidedFactor*plain[i], ops.MutualFactor*plain[i]
			for k, j := range columns {
				v := weight(values[k], g.Diagonal[i], sameSign)
				w := v * scale[j] * own
				heavy := when(w >= threshold) | when(w >= scaled[j])
				isMutual := heavy & when(v >= mutual) & when(v >= ops.MutualFactor*plain[j])
				marks[k] = (heavy|when(v >= oneSided))*ops.Strong | isMutual*ops.Mutual
				if int(j) == i || own == 0 || scale[j] == 0 {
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

func (st stages) ClassicalStrength(on ops.Graph, theta, maxRowSum float64) {
	g := graph(on)
	st.each(on.Matrix, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, values, marks := g.MarkedRow(i)
			against := math.Copysign(1, -g.Diagonal[i])
			most, sum := 0.0, 0.0
			for k, j := range columns {
				sum += values[k]
				if w := against * values[k]; w > most && !g.IsDirichlet(int(j)) {
					most = w
				}
			}
			dominant := maxRowSum > 0 && maxRowSum < 1 && math.Abs(sum) > maxRowSum*math.Abs(g.Diagonal[i])
			if dominant || g.IsDirichlet(i) || g.IsDenseRow(i) {
				clear(marks)
				continue
			}
			for k, j := range columns {
				w := against * values[k]
				marks[k] = when(w > 0 && w >= theta*most && !g.IsDirichlet(int(j))) * ops.Strong
			}
		}
	})
}

func (stages) StrengthMatrix(s *work.Scope, on ops.Graph) ops.Matrix {
	g := graph(on)
	return result(csr.Select(s.Direct(), g.Matrix, func(_ int, k int32) bool { return g.Marks[k]&ops.Strong != 0 }))
}
