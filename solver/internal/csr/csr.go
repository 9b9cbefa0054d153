// Package csr makes sparse matrices in host memory: for the host device's
// stages, and for those parts of a set-up that run on the host on any device.
//
// Each function puts its result in the scope that it is given, frees its own
// scratch, and gives the same result on any number of threads. If the scope's
// job has failed, the result is the zero value.
package csr

import (
	"math"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Matrix is ops.Matrix on the host.
type Matrix struct {
	Rows, Cols       int
	Offsets, Columns []int32
	Values           []float64
	Block            ops.Block
}

// Row returns the columns and values of row i of a scalar matrix.
func (a *Matrix) Row(i int) ([]int32, []float64) {
	lo, hi := a.Offsets[i], a.Offsets[i+1]
	return a.Columns[lo:hi], a.Values[lo:hi]
}

// ColumnsOf returns the columns of row i.
func (a *Matrix) ColumnsOf(i int) []int32 { return a.Columns[a.Offsets[i]:a.Offsets[i+1]] }

// Len is the number of entries in row i.
func (a *Matrix) Len(i int) int { return int(a.Offsets[i+1] - a.Offsets[i]) }

// MeanLen is the mean number of entries in a row, rounded up.
func (a *Matrix) MeanLen() int { return (len(a.Columns) + a.Rows - 1) / max(a.Rows, 1) }

// MaxLen is the number of entries in the longest row.
func (a *Matrix) MaxLen() (longest int) {
	for i := range a.Rows {
		longest = max(longest, a.Len(i))
	}
	return longest
}

// Each calls fn for ranges of a's rows, on all the job's threads.
func (a *Matrix) Each(s *work.Scope, fn func(worker, lo, hi int)) {
	s.Split(a.Rows, a.MeanLen()*a.Block.Len()+2, fn)
}

// PrefixSum turns the count of each row i, in offsets[i+1], into offsets, and returns their sum.
func PrefixSum(s *work.Scope, offsets []int32) (total int) {
	if s.Failed() {
		return 0
	}
	offsets[0] = 0
	for i, n := range offsets {
		total += int(n)
		offsets[i] = int32(total)
	}
	s.CheckEntries(total)
	return total
}

// FromCounts is PrefixSum, and makes room for the matrix.
func FromCounts(s *work.Scope, cols int, offsets []int32, block ops.Block) Matrix {
	total := PrefixSum(s, offsets)
	s.CheckEntries(total * block.Len())
	a := Matrix{len(offsets) - 1, cols, offsets, work.Make[int32](s, total), work.Make[float64](s, total*block.Len()), block}
	if s.Failed() {
		return Matrix{}
	}
	return a
}

// Select returns the entries of a that keep accepts, given their row and their place in a.Values.
func Select(s *work.Scope, a Matrix, keep func(i int, k int32) bool) Matrix {
	offsets := work.Make[int32](s, a.Rows+1)
	a.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			n := int32(0)
			for k := a.Offsets[i]; k < a.Offsets[i+1]; k++ {
				if keep(i, k) {
					n++
				}
			}
			offsets[i+1] = n
		}
	})
	b := FromCounts(s, a.Cols, offsets, a.Block)
	a.Each(s, func(_, lo, hi int) {
		at := b.Offsets[lo]
		for i := lo; i < hi; i++ {
			for k := a.Offsets[i]; k < a.Offsets[i+1]; k++ {
				if keep(i, k) {
					b.Columns[at], b.Values[at] = a.Columns[k], a.Values[k]
					at++
				}
			}
		}
	})
	return b
}

// Transpose returns aᵀ, with rising columns.
func Transpose(s *work.Scope, a Matrix) Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	// A counting sort, in which each part of the rows has its own counters.
	parts := min(s.Team.Size(), 1+len(a.Columns)/max(a.Cols, 1<<16))
	eachPart := func(fn func(next []int32, lo, hi int), next []int32) {
		s.Split(parts, math.MaxInt32, func(_, p, _ int) {
			if a.Rows > 0 {
				fn(next[p*a.Cols:][:a.Cols], p*a.Rows/parts, (p+1)*a.Rows/parts)
			}
		})
	}
	offsets := work.Make[int32](s, a.Cols+1)
	next := work.Filled[int32](tmp, parts*a.Cols, 0)
	eachPart(func(count []int32, lo, hi int) {
		for _, j := range a.Columns[a.Offsets[lo]:a.Offsets[hi]] {
			count[j]++
		}
	}, next)
	s.For(a.Cols, func(_, lo, hi int) {
		for j := lo; j < hi; j++ {
			total := int32(0)
			for k := j; k < len(next); k += a.Cols {
				next[k], total = total, total+next[k]
			}
			offsets[j+1] = total
		}
	})
	t := FromCounts(s, a.Rows, offsets, a.Block.Transposed())
	eachPart(func(next []int32, lo, hi int) {
		if !a.Block.IsScalar() {
			transposeBlocks(&t, &a, next, lo, hi)
			return
		}
		for i := lo; i < hi; i++ {
			columns, values := a.Row(i)
			for k, j := range columns {
				at := t.Offsets[j] + next[j]
				next[j]++
				t.Columns[at], t.Values[at] = int32(i), values[k]
			}
		}
	}, next)
	return t
}
