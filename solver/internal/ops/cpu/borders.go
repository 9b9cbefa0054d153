package cpu

import (
	"slices"
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (stages) Distinct(s *work.Scope, list ops.Ints, limit int, skip ops.Range) []int32 {
	tmp := s.Sub()
	defer tmp.Close()
	v, seen := ints(list), work.Filled[int32](tmp, (limit+31)/32, 0)
	s.Split(len(v), 1, func(_, lo, hi int) {
		first, count := int32(skip.Lo), uint32(skip.Hi-skip.Lo)
		for _, j := range v[lo:hi] {
			if uint32(j-first) >= count && atomic.LoadInt32(&seen[j/32])>>(j%32)&1 == 0 {
				atomic.OrInt32(&seen[j/32], 1<<(j%32))
			}
		}
	})
	return csr.SetBits(s, len(seen), func(k int) (int32, uint32) { return int32(k), uint32(seen[k]) })
}

func (st stages) Renumber(list ops.Ints, by ops.Renumbering) {
	v := ints(list)
	st.Split(len(v), 1, func(_, lo, hi int) { renumber(v[lo:hi], v[lo:hi], &by) })
}

func renumber(dst, src []int32, by *ops.Renumbering) {
	from, to, near := ints(by.From), ints(by.To), 0
	for k := shiftOwn(dst, src, by); k < len(src); k += 1 + shiftOwn(dst[k+1:], src[k+1:], by) {
		if from == nil {
			near = int(src[k]) - by.Own.Hi
		} else {
			near = searchNear(from, near, src[k])
		}
		dst[k] = int32(near)
		if to != nil {
			dst[k] = to[near]
		}
	}
}

// shiftOwn renumbers until it meets an index that is not in by.Own, and returns how many it has done.
func shiftOwn(dst, src []int32, by *ops.Renumbering) int {
	first, count, shift := int32(by.Own.Lo), uint32(by.Own.Hi-by.Own.Lo), int32(by.Shift)
	dst = dst[:len(src)]
	for k, j := range src {
		if uint32(j-first) >= count {
			return k
		}
		dst[k] = j + shift
	}
	return len(src)
}

// searchNear finds j in a rising list. It is no farther from any place than its value is from the one there.
func searchNear(list []int32, near int, j int32) int {
	far := min(max(near+int(j-list[near]), 0), len(list)-1)
	if list[far] == j {
		return far
	}
	k, _ := slices.BinarySearch(list[min(near, far):max(near, far)], j)
	return min(near, far) + k
}

// copyRows copies the values of the rows of from between lo and hi to those of to from at on, and returns the columns of both.
func copyRows(to *csr.Matrix, at int, from *csr.Matrix, lo, hi int) (dst, src []int32) {
	first, end, start, size := int(from.Offsets[lo]), int(from.Offsets[hi]), int(to.Offsets[at]), to.Block.Len()
	copy(to.Values[start*size:], from.Values[first*size:end*size])
	return to.Columns[start:], from.Columns[first:end]
}

func (stages) SelectRows(s *work.Scope, m ops.Matrix, list ops.Ints) ops.Matrix {
	s = s.Direct()
	a, rows, offsets := matrix(m), ints(list), work.Make[int32](s, list.Len+1)
	s.For(len(rows), func(_, lo, hi int) {
		for k := lo; k < hi; k++ {
			offsets[k+1] = int32(a.Len(int(rows[k])))
		}
	})
	b := csr.FromCounts(s, a.Cols, offsets, a.Block)
	b.Each(s, func(_, lo, hi int) {
		for k := lo; k < hi; k++ {
			copy(copyRows(&b, k, &a, int(rows[k]), int(rows[k])+1))
		}
	})
	return result(b)
}

func (stages) OffDiagonal(s *work.Scope, m ops.Matrix, own int) ops.OffDiagonal {
	s = s.Direct()
	a := matrix(m)
	sources := places(s, a.Columns, func(part []int32) int {
		for k, j := range part {
			if int(j) >= own {
				return k
			}
		}
		return len(part)
	})
	most := min(len(sources), a.Rows)
	rows, offsets := work.Make[int32](s, most)[:0], work.Filled[int32](s, most+1, 0)
	b := csr.Matrix{Cols: a.Cols, Columns: work.Make[int32](s, len(sources)), Values: work.Make[float64](s, len(sources))}
	if s.Failed() {
		return ops.OffDiagonal{}
	}
	i := 0
	for p, k := range sources {
		if p == 0 || k >= a.Offsets[i+1] {
			for k >= a.Offsets[i+1] {
				i++
			}
			rows = append(rows, int32(i))
		}
		b.Columns[p], offsets[len(rows)] = a.Columns[k], int32(p+1)
	}
	b.Rows, b.Offsets = len(rows), offsets[:len(rows)+1]
	return ops.OffDiagonal{Matrix: result(b), Targets: intsAt(rows), Sources: intsAt(sources)}
}

// places lists where some rare elements of v are. next gives the place of the first in a part of v, or the part's length.
func places[T any](s *work.Scope, v []T, next func(part []T) int) []int32 {
	if s.Failed() {
		return nil
	}
	count, first := 0, next(v)
	for k := first; k < len(v); k += 1 + next(v[k+1:]) {
		count++
	}
	list := work.Make[int32](s, count)
	for p, k := 0, first-1; p < len(list); p++ {
		k += 1 + next(v[k+1:])
		list[p] = int32(k)
	}
	return list
}

func (stages) ForeignLabels(s *work.Scope, labels ops.Vec, lo, hi float64) ops.Vec {
	s = s.Direct()
	label := floats(labels)
	list := places(s, label, func(part []float64) int {
		for k, l := range part {
			if l >= hi || l < lo && l >= 0 {
				return k
			}
		}
		return len(part)
	})
	foreign := work.Make[float64](s, len(list))
	for p := range foreign {
		foreign[p] = label[list[p]]
	}
	return ops.Vec{Ptr: address(foreign), Len: len(foreign)}
}

func (st stages) Relabel(labels ops.Vec, lo, hi float64, from, to ops.Vec) {
	label := floats(labels)
	st.Split(len(label), 1, func(_, first, end int) {
		for i := first; i < end; i++ {
			if l := label[i]; l >= lo && l < hi {
				label[i] -= lo
			} else if l >= 0 {
				k, _ := slices.BinarySearch(floats(from), l)
				label[i] = floats(to)[k]
			}
		}
	})
}
