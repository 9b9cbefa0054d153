package csr

import "github.com/weir/weir/solver/internal/work"

// Strip is the values of one node: its scalar rows, one after another.
type Strip struct {
	Values []float64
	Stride int // the length of a scalar row
}

// Row is scalar row r.
func (s Strip) Row(r int) []float64 { return s.Values[r*s.Stride:][:s.Stride] }

// From drops the first columns of each row, so that some block comes first.
func (s Strip) From(column int) Strip { return Strip{s.Values[column:], s.Stride} }

// Node returns the columns and values of row i of a block matrix.
func (a *Matrix) Node(i int) ([]int32, Strip) {
	lo, hi, size := int(a.Offsets[i]), int(a.Offsets[i+1]), a.Block.Len()
	return a.Columns[lo:hi], Strip{a.Values[lo*size : hi*size], (hi - lo) * a.Block.Cols()}
}

// transposeBlocks moves some nodes of a to t. next counts what each node of t has so far.
func transposeBlocks(t, a *Matrix, next []int32, lo, hi int) {
	height, width := a.Block.Rows(), a.Block.Cols()
	for i := lo; i < hi; i++ {
		columns, from := a.Node(i)
		for k, j := range columns {
			rows, to := t.Node(int(j))
			at := int(next[j])
			next[j]++
			rows[at] = int32(i)
			for r := range height {
				for c, v := range from.Row(r)[k*width:][:width] {
					to.Values[c*to.Stride+at*height+r] = v
				}
			}
		}
	}
}

// Expand is ops.Blocks.Expand on the host.
func Expand(s *work.Scope, a Matrix) Matrix {
	height, width := a.Block.Rows(), a.Block.Cols()
	b := Matrix{Rows: a.Rows * height, Cols: a.Cols * width, Values: a.Values}
	entries := len(a.Columns) * height * width
	b.Offsets, b.Columns = work.Filled(s, b.Rows+1, int32(entries)), work.Make[int32](s, entries)
	a.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			columns := a.ColumnsOf(i)
			start, stride := int(a.Offsets[i])*height*width, len(columns)*width
			first := b.Columns[start:start]
			for _, j := range columns {
				for c := range int32(width) {
					first = append(first, j*int32(width)+c)
				}
			}
			for r := range height {
				b.Offsets[i*height+r] = int32(start + r*stride)
				copy(b.Columns[start+r*stride:], first)
			}
		}
	})
	if s.Failed() {
		return Matrix{}
	}
	return b
}
