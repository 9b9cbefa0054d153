package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
)

// source is the first cols columns of a matrix, read a slice at a time.
type source struct {
	csr.Matrix
	cols    int32
	at      [lanes + 1]int32 // the slice's offsets; rows past the last are empty
	longest int              // the lane
}

func (src *source) load(s int) {
	if s*lanes+lanes <= src.Rows {
		src.at = [lanes + 1]int32(src.Offsets[s*lanes:])
	} else {
		for r := range src.at {
			src.at[r] = src.Offsets[min(s*lanes+r, src.Rows)]
		}
	}
	var most int64 // the length, and below it the lane counted backwards: a maximum needs no branch
	for r := range lanes {
		most = max(most, int64(src.at[r+1]-src.at[r])*lanes+int64(lanes-1-r))
	}
	src.longest = lanes - 1 - int(most%lanes)
}

func (src *source) row(r int) []int32 { return src.Columns[src.at[r]:src.at[r+1]] }

func (src *source) all() []int32 { return src.Columns[src.at[0]:src.at[lanes]] }

// regular reports whether each row is the one before, moved a column on.
// That is the commonest banded slice, and quick to see.
func (src *source) regular() bool {
	columns, n := src.all(), len(src.row(src.longest))
	if len(columns) != n*lanes {
		return false
	}
	next := columns[n:]
	for k, j := range columns[:len(next)] {
		if next[k] != j+1 {
			return false
		}
	}
	for _, j := range src.row(lanes - 1) {
		if j >= src.cols {
			return false
		}
	}
	return true
}

// banded reports whether each row lies on the diagonals of the longest, in the same order.
func (src *source) banded() bool {
	pattern, cols := src.row(src.longest), src.cols
	for _, j := range pattern {
		if first := j - int32(src.longest); j < cols && (first < 0 || first+lanes > cols) {
			return false
		}
	}
	for r := range lanes {
		shift, step := int32(r-src.longest), 0
		for _, j := range src.row(r) {
			if j >= cols {
				continue
			}
			for step < len(pattern) && (pattern[step]+shift != j || pattern[step] >= cols) {
				step++
			}
			step++
			if step > len(pattern) {
				return false
			}
		}
	}
	return true
}

// span returns the lowest and highest columns of a slice that has some, or bounds that serve as well.
func (src *source) span() (lowest, highest int32) {
	cols := src.cols
	if cols-1 <= math.MaxUint16 {
		return 0, cols - 1
	}
	lowest = cols
	for _, j := range src.all() {
		if j < cols {
			lowest, highest = min(lowest, j), max(highest, j)
		}
	}
	return lowest, highest
}

func narrowLen(steps int) int { return 1 + steps*lanes/2 }

// distances views the indices of a narrow slice.
func distances(indices []int32) []uint16 { return view[uint16](address(indices[1:]), 2*len(indices)-2) }

// size chooses the kind of slice s, and returns its numbers of steps and of indices.
func (src *source) size(s int) (steps, indices int) {
	src.load(s)
	pattern, entries := src.row(src.longest), len(src.all())
	switch steps = len(pattern); {
	case src.regular():
		return steps, steps
	case src.banded():
		for _, j := range pattern {
			steps -= int(when(j >= src.cols))
		}
		return steps, steps
	case steps*lanes > 2*entries+8*lanes:
		steps = (entries + lanes - 1) / lanes
		return steps, steps*lanes + lanes + 1
	}
	if lowest, highest := src.span(); highest-lowest <= math.MaxUint16 {
		return steps, narrowLen(steps)
	}
	return steps, steps * lanes
}

// lay writes slice s, to which size has given so many indices and values. Padding points at a column that the matrix has.
func (src *source) lay(s int, indices []int32, out []float64) {
	src.load(s)
	steps := len(out) / lanes
	if len(indices) == steps && len(src.all()) == len(out) && (int(src.cols) >= src.Cols || src.regular()) {
		copy(indices, src.row(0))
		interleave(out, src.Values[src.at[0]:][:len(out)])
		return
	}
	clear(out)
	switch len(indices) {
	case steps:
		src.layBanded(indices, out)
	case narrowLen(steps):
		indices[0], _ = src.span()
		sideBySide(src, indices[0], distances(indices), out)
	case len(out):
		sideBySide(src, 0, indices, out)
	default:
		src.layRagged(indices, out)
	}
}

// interleave lays eight rows of one length side by side.
func interleave(out, rows []float64) {
	n := len(rows) / lanes
	r0, r1, r2, r3 := rows[:n], rows[n:][:n], rows[2*n:][:n], rows[3*n:][:n]
	r4, r5, r6, r7 := rows[4*n:][:n], rows[5*n:][:n], rows[6*n:][:n], rows[7*n:][:n]
	for step := range n {
		o := (*[lanes]float64)(out[step*lanes:])
		o[0], o[1], o[2], o[3] = r0[step], r1[step], r2[step], r3[step]
		o[4], o[5], o[6], o[7] = r4[step], r5[step], r6[step], r7[step]
	}
}

func (src *source) layBanded(indices []int32, out []float64) {
	cols := src.cols
	indices = indices[:0]
	for _, j := range src.row(src.longest) {
		if j < cols {
			indices = append(indices, j-int32(src.longest))
		}
	}
	for r := range lanes {
		step, values := 0, src.Values[src.at[r]:]
		for k, j := range src.row(r) {
			if j < cols {
				for indices[step] != j-int32(r) {
					step++
				}
				out[step*lanes+r] = values[k]
				step++
			}
		}
	}
}

// sideBySide writes the rows as they come, with their columns counted from base.
func sideBySide[I uint16 | int32](src *source, base int32, indices []I, out []float64) {
	clear(indices)
	out, cols := out[:len(indices)], src.cols
	for r := range lanes {
		columns := src.row(r)
		at, values := r, src.Values[src.at[r]:][:len(columns)]
		for k, j := range columns {
			if j < cols {
				indices[at], out[at] = I(j-base), values[k]
				at += lanes
			}
		}
	}
}

func (src *source) layRagged(indices []int32, out []float64) {
	offsets, at := indices[:lanes+1], int32(0)
	offsets[0], indices = 0, indices[lanes+1:]
	for r := range lanes {
		for k := src.at[r]; k < src.at[r+1]; k++ {
			if j := src.Columns[k]; j < src.cols {
				indices[at], out[at] = j, src.Values[k]
				at++
			}
		}
		offsets[r+1] = at
	}
}
