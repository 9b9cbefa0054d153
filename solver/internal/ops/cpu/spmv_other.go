//go:build !amd64

package cpu

func multiplyVectors(_ *call, lo, _ int) (next int, dot float64) { return lo, 0 }

func rowsTimes(ax []float64, offsets, columns []int32, values, x []float64) {
	rowsTimesPlain(ax, offsets, columns, values, x)
}

func toSingle(single []float32, values []float64) bool {
	return toSinglePlain(single, values)
}
