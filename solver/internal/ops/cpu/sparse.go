package cpu

import (
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/ops"
)

// rowTimes is a sparse row times x.
func rowTimes[T float32 | float64](columns []int32, values []T, x []float64) (sum float64) {
	values = values[:len(columns)]
	for k, j := range columns {
		sum += float64(values[k]) * x[j]
	}
	return sum
}

func spmvListedRows(c *call, lo, hi int) float64 {
	a, x, y, d := matrix(c.a), floats(c.x), floats(c.y), floats(c.d)
	for r, i := range ints(c.rows)[lo:hi] {
		columns, values := a.Row(lo + r)
		sum := rowTimes(columns, values, x)
		if d != nil {
			sum *= d[i]
		}
		y[i] += c.p * sum
	}
	return 0
}

func relaxRows(c *call, lo, hi int) float64 {
	a, x, b, d := matrix(c.a), floats(c.x), floats(c.b), floats(c.d)
	for _, i := range ints(c.rows)[lo:hi] {
		columns, values := a.Row(int(i))
		r := -rowTimes(columns, values, x)
		if b != nil {
			r += b[i]
		}
		x[i] += d[i] * r
	}
	return 0
}

func diagonal(c *call, lo, hi int) float64 {
	a, d := matrix(c.a), floats(c.d)
	for i := lo; i < hi; i++ {
		columns, values := a.Row(i)
		own := 0.0
		if k := slices.Index(columns, int32(i)); k >= 0 {
			own = values[k]
		}
		d[i] = own
		if !c.l1 {
			continue
		}
		sum := 0.0
		for _, v := range values {
			sum += math.Abs(v)
		}
		d[i] = sum
		if own < 0 {
			d[i] = -sum
		}
	}
	return 0
}

func validate(c *call, lo, hi int) float64 {
	offsets, columns, values := ints(c.a.Offsets), ints(c.a.Columns), floats(c.a.Values)
	for i := lo; i < hi; i++ {
		start, end := int(offsets[i]), int(offsets[i+1])
		if start < 0 || end < start || end > len(values) || i == 0 && start != 0 || i == c.a.Rows-1 && end != len(values) {
			return ops.BadOffsets.Encode(i, c.a.Rows)
		}
		for k := start; k < end; k++ {
			switch {
			case columns[k] < 0 || int(columns[k]) >= c.a.Cols:
				return ops.BadColumn.Encode(i, c.a.Rows)
			case k > start && columns[k] <= columns[k-1]:
				return ops.BadOrder.Encode(i, c.a.Rows)
			case !finite(values[k]):
				return ops.BadValue.Encode(i, c.a.Rows)
			}
		}
	}
	return 0
}
