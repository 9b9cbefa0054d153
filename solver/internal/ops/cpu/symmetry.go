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
	var totals [ops.RowKinds]atomic.Int64
	var imbalance atomic.Uint64
	st.Split(rows, rowCost(m), func(_, lo, hi int) {
		sum, positive, negative := balance(&a, lo, hi, rows)
		imbalance.Add(sum)
		totals[ops.Positive].Add(positive)
		totals[ops.Negative].Add(negative)
	})
	if imbalance.Load() != 0 {
		st.Split(rows, rowCost(m), func(_, lo, hi int) {
			var asymmetric, skewed int64
			for i := lo; i < hi; i++ {
				differs, skew := classifyRow(&a, i)
				asymmetric, skewed = asymmetric+differs, skewed+skew
			}
			totals[ops.Asymmetric].Add(asymmetric)
			totals[ops.Skewed].Add(skewed)
		})
	}
	for k := range totals {
		st.store(dst.At(k), float64(totals[k].Load()))
	}
}

// balance counts the signs on the diagonal. It adds a 64-bit hash of each entry above
// that and takes away one of each below, so that an entry and an equal reverse cancel.
// The reverse of an entry in a column from own on is in another rank's row, and is looked up.
func balance(a *csr.Matrix, lo, hi, own int) (sum uint64, positive, negative int64) {
	for i := lo; i < hi; i++ {
		columns, values := a.Row(i)
		values = values[:len(columns)]
		k := 0
		for ; k < len(columns) && int(columns[k]) < i; k++ {
			sum -= hash(uint64(columns[k]), uint64(i), values[k])
		}
		if k < len(columns) && int(columns[k]) == i {
			positive, negative = positive+int64(when(values[k] > 0)), negative+int64(when(values[k] < 0))
			k++
		}
		for ; k < len(columns) && int(columns[k]) < own; k++ {
			sum += hash(uint64(i), uint64(columns[k]), values[k])
		}
		for ; k < len(columns); k++ {
			j := columns[k]
			sum += hash(uint64(i), uint64(j), values[k]) - hash(uint64(i), uint64(j), entry(a, int(j), int32(i)))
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
