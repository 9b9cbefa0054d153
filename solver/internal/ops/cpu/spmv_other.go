//go:build !amd64

package cpu

func spmvSIMD(_ *call, lo, _ int) (next int, dot float64) { return lo, 0 }

func csrTimes(ax []float64, offsets, columns []int32, values, x []float64) {
	csrTimesPlain(ax, offsets, columns, values, x)
}

func toSingle(single []float32, values []float64) bool {
	return toSinglePlain(single, values)
}
