package cpu

import (
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
)

// rowTimes is a sparse row times x.
func rowTimes[T, X float](columns []int32, values []T, x []X) (sum float64) {
	values = values[:len(columns)]
	for k, j := range columns {
		sum += float64(values[k]) * float64(x[j])
	}
	return sum
}

func spmvListedRows[T float](c *call, lo, hi int) float64 {
	a, x, y, d := matrix(c.a), floats(c.x), reals[T](c.y), floats(c.d)
	for r, i := range ints(c.rows)[lo:hi] {
		columns, values := a.Row(lo + r)
		sum := rowTimes(columns, values, x)
		if d != nil {
			sum *= d[i]
		}
		y[i] += T(real(c.p) * sum)
	}
	return 0
}

func substitute[T float](c *call, lo, hi int) float64 {
	a, x := matrix(c.a), reals[T](c.x)
	for _, i := range ints(c.rows)[lo:hi] {
		columns, values := a.Row(int(i))
		x[i] -= T(rowTimes(columns, values, x))
	}
	return 0
}

func sweep[T float](a csr.Matrix, x []T, backward bool) {
	i, step := 0, 1
	if backward {
		i, step = a.Rows-1, -1
	}
	for range a.Rows {
		columns, values := a.Row(i)
		x[i] -= T(rowTimes(columns, values, x))
		i += step
	}
}

func diagonal(c *call, lo, hi int) float64 {
	a, d, n := matrix(c.a), floats(c.d), c.a.Block.Rows()
	for i := lo; i < hi; i++ {
		columns, strip := a.Node(i)
		k := slices.Index(columns, int32(i))
		for r := range n {
			own, values := 0.0, strip.Row(r)
			if k >= 0 {
				own = values[k*n+r]
			}
			d[i*n+r] = own
			if c.l1 {
				d[i*n+r] = withSign(absSum(values), own)
			}
		}
	}
	return 0
}

func absSum(values []float64) (sum float64) {
	for _, v := range values {
		sum += math.Abs(v)
	}
	return sum
}

// withSign is −size if of is negative, and otherwise size.
func withSign(size, of float64) float64 {
	if of < 0 {
		return -size
	}
	return size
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
