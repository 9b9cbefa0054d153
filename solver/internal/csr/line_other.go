//go:build !amd64

package csr

func lineUp(l *line, rows []int32, scales []float64, a *Matrix) (taken, entries int) {
	return lineUpPlain(l, rows, scales, a)
}

func (r *Accumulator) addLine(entries int) { r.addLinePlain(entries) }
