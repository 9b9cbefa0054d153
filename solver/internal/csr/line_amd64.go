package csr

import (
	"math"

	"golang.org/x/sys/cpu"
)

// lineUpAVX2 is lineUpPlain for one row or more. It checks no row numbers or offsets,
// which is safe because every matrix here has been validated or was built by set-up.
//
//go:noescape
func lineUpAVX2(l *line, rows []int32, scales []float64, a *Matrix) (taken, entries int)

func lineUp(l *line, rows []int32, scales []float64, a *Matrix) (taken, entries int) {
	if cpu.X86.HasAVX2 {
		return lineUpAVX2(l, rows, scales, a)
	}
	return lineUpPlain(l, rows, scales, a)
}

// addLineAVX2 is addLinePlain for whole strides, one or more. As with lineUpAVX2, the columns are known to be in range.
//
//go:noescape
func addLineAVX2(r *Accumulator, entries int, table *[1 << stride][stride]uint8)

func (r *Accumulator) addLine(entries int) {
	if !cpu.X86.HasAVX2 || entries == 0 {
		r.addLinePlain(entries)
		return
	}
	l := r.line
	for p := range stride { // adding −0 to a column that the row has changes nothing
		l.columns[entries+p], l.values[entries+p] = l.columns[0], math.Copysign(0, -1)
	}
	addLineAVX2(r, entries, &zeros)
}

// zeros lists the places of each byte's zero bits, counting from the highest.
var zeros = func() (table [1 << stride][stride]uint8) {
	for b := range table {
		list := table[b][:0]
		for place := range uint8(stride) {
			if b<<place&(1<<(stride-1)) == 0 {
				list = append(list, place)
			}
		}
	}
	return table
}()
