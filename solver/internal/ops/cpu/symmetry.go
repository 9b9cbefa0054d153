package cpu

import (
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
)

// CountRows first makes one pass that reads the matrix in order. That is enough for
// one which is exactly symmetric; looking up each entry's reverse costs several times as much.
func (st stages) CountRows(dst ops.Vec, m ops.Matrix, rows int) {
	a := matrix(m)
	var asymmetric, skewed atomic.Int64
	m.Rows = rows
	if st.Imbalance(dst, m, 0, func(j int32) int64 { return int64(j) }) != 0 {
		st.each(m, func(lo, hi int) {
			var differing, skew int64
			for i := lo; i < hi; i++ {
				differs, skews := classifyRow(&a, i)
				differing, skew = differing+differs, skew+skews
			}
			asymmetric.Add(differing)
			skewed.Add(skew)
		})
	}
	st.store(dst.At(ops.Asymmetric), float64(asymmetric.Load()))
	st.store(dst.At(ops.Skewed), float64(skewed.Load()))
}

// Imbalance implements ops.Balancer.
func (st stages) Imbalance(dst ops.Vec, m ops.Matrix, first int64, ghost func(int32) int64) uint64 {
	a := matrix(m)
	var total atomic.Uint64
	var positive, negative atomic.Int64
	st.each(m, func(lo, hi int) {
		sum, plus, minus := balance(&a, lo, hi, first, ghost)
		total.Add(sum)
		positive.Add(plus)
		negative.Add(minus)
	})
	for kind, count := range [ops.RowKinds]int64{ops.Positive: positive.Load(), ops.Negative: negative.Load()} {
		st.store(dst.At(kind), float64(count))
	}
	return total.Load()
}

// balance counts the signs on the diagonal. It adds a 64-bit hash of each entry above
// that and takes away one of each below, so that an entry and an equal reverse cancel.
func balance(a *csr.Matrix, lo, hi int, first int64, ghost func(int32) int64) (sum uint64, positive, negative int64) {
	for i := lo; i < hi; i++ {
		columns, values := a.Row(i)
		values = values[:len(columns)]
		row := uint64(first) + uint64(i)
		for k, j := range columns {
			column := uint64(first) + uint64(j)
			if int(j) >= a.Rows {
				column = uint64(ghost(j))
			}
			switch {
			case column < row:
				sum -= hash(column, row, values[k])
			case column > row:
				sum += hash(row, column, values[k])
			default:
				positive, negative = positive+int64(when(values[k] > 0)), negative+int64(when(values[k] < 0))
			}
		}
	}
	return sum, positive, negative
}

func hash(i, j uint64, v float64) uint64 {
	hi, lo := bits.Mul64((i<<32|j)^0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9)
	hi, lo = bits.Mul64(hi^lo^math.Float64bits(v), 0x94d049bb133111eb)
	return hi ^ lo
}

func classifyRow(a *csr.Matrix, i int) (asymmetric, skewed int64) {
	columns, values := a.Row(i)
	largest := -1.0
	for k, j := range columns {
		v, back := values[k], entry(a, int(j), int32(i))
		if v == back {
			continue
		}
		if largest < 0 {
			largest = largestOf(values)
		}
		if math.Abs(v-back) > ops.SymmetryTolerance*largest {
			asymmetric = 1
		}
		if skewed == 0 && math.Abs(v) > largest/20 && back/v < 0.5 && hasOffDiagonal(a, int(j)) {
			skewed = 1
		}
	}
	return asymmetric, skewed
}

// hasOffDiagonal reports whether row i has anything off the diagonal.
func hasOffDiagonal(a *csr.Matrix, i int) bool {
	columns, values := a.Row(i)
	for k, j := range columns {
		if int(j) != i && values[k] != 0 {
			return true
		}
	}
	return false
}

// entry is aᵢⱼ, where the columns rise.
func entry(a *csr.Matrix, i int, j int32) float64 {
	lo, hi := int(a.Offsets[i]), int(a.Offsets[i+1])
	for hi-lo > 8 {
		if mid := (lo + hi) / 2; a.Columns[mid] <= j {
			lo = mid
		} else {
			hi = mid
		}
	}
	for k, column := range a.Columns[lo:hi] {
		if column == j {
			return a.Values[lo+k]
		}
	}
	return 0
}
