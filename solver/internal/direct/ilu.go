package direct

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/order"
	"github.com/weir/weir/solver/internal/work"
)

// sparseRow is the row that an incomplete factorisation is working on.
type sparseRow struct {
	i      int32
	values []float64  // by column
	owner  []int32    // the last row that had each column
	left   order.Heap // the columns before i that are yet to be eliminated
	right  []int32    // those after i
}

func newSparseRow(s *work.Scope, n int) *sparseRow {
	return &sparseRow{values: work.Make[float64](s, n), owner: work.Filled[int32](s, n, -1), left: order.NewHeap(s, n), right: work.Make[int32](s, n)}
}

// start makes this row i, with only a zero on its diagonal.
func (r *sparseRow) start(i int32) { r.i, r.owner[i], r.values[i], r.right = i, i, 0, r.right[:0] }

// at returns the value in column j. If there is none yet, it adds the one given.
func (r *sparseRow) at(j int32, initial float64) *float64 {
	if r.owner[j] != r.i {
		r.owner[j], r.values[j] = r.i, initial
		if j < r.i {
			r.left.Push(j, float64(j))
		} else {
			r.right = append(r.right, j)
		}
	}
	return &r.values[j]
}

// triangularRows collects the rows of L and U, each with a value for every entry.
type triangularRows struct {
	offsets, diagonal []int32 // diagonal is where each row's is
	columns           buffer[int32]
	values            buffer[float64]
}

func newTriangularRows(s *work.Scope, a Pattern) *triangularRows {
	n, guess := a.Rows(), 2*len(a.Columns)
	return &triangularRows{work.Filled[int32](s, n+1, 0), work.Make[int32](s, n), newBuffer[int32](s, guess), newBuffer[float64](s, guess)}
}

// upper is row k of U, without its diagonal.
func (t *triangularRows) upper(k int32) ([]int32, []float64) {
	lo, hi := t.diagonal[k]+1, t.offsets[k+1]
	return t.columns.data[lo:hi], t.values.data[lo:hi]
}

// add appends the diagonal of r and the given columns on either side, which it sorts.
func (t *triangularRows) add(s *work.Scope, r *sparseRow, left, right []int32) {
	n := len(left) + 1 + len(right)
	s.CheckEntries(len(t.columns.data) + n)
	columns, values := t.columns.extend(n), t.values.extend(n)
	if s.Failed() {
		return
	}
	slices.Sort(left)
	slices.Sort(right)
	columns[copy(columns, left)] = r.i
	copy(columns[len(left)+1:], right)
	for k, j := range columns {
		values[k] = r.values[j]
	}
	t.diagonal[r.i], t.offsets[r.i+1] = t.offsets[r.i]+int32(len(left)), t.offsets[r.i]+int32(n)
}

func clone[T work.Element](s *work.Scope, x []T) []T {
	out := work.Make[T](s, len(x))
	s.Split(len(x), 1, func(_, lo, hi int) { copy(out[lo:hi], x[lo:hi]) })
	return out
}

// LevelFill returns the pattern of ILU(level) in the natural order, with rising columns and a full diagonal.
// An entry of a has level 0, and the fill from two entries has the sum of their levels plus 1
// (Saad, Iterative Methods for Sparse Linear Systems, 2003, §10.3.3).
func LevelFill(s *work.Scope, a Pattern, level int) Pattern {
	tmp := s.Sub()
	defer tmp.Close()
	r, out, left := newSparseRow(tmp, a.Rows()), newTriangularRows(tmp, a), work.Make[int32](tmp, a.Rows())
	for i := int32(0); int(i) < a.Rows() && !s.Poll(0); i++ {
		r.start(i)
		for _, j := range a.row(i) {
			r.at(j, 0)
		}
		for left = left[:0]; r.left.Len() > 0 && !s.Poll(len(left)+1); {
			k := r.left.Pop()
			left = append(left, k)
			if r.values[k] >= float64(level) {
				continue
			}
			columns, levels := out.upper(k)
			for at, j := range columns {
				if fill := r.values[k] + levels[at] + 1; fill <= float64(level) {
					v := r.at(j, fill)
					*v = min(*v, fill)
				}
			}
		}
		out.add(s, r, left, r.right)
	}
	p := Pattern{clone(s, out.offsets), clone(s, out.columns.data)}
	if s.Failed() {
		return Pattern{}
	}
	return p
}

// ILUT is the incomplete factorisation with a dual threshold, in the natural order (Saad, Numer. Linear Algebra
// Appl. 1, 1994). It returns one matrix with rising columns: L without its unit diagonal, and U with its own.
//
// An entry is dropped if it is below drop times the mean size of its row's entries in a. An entry of L is judged before it
// is divided by its pivot, so scaling the rows changes nothing. Of the rest, each row of L and of U keeps the largest:
// as many as a has there, and fill more. A pivot that all but vanishes is raised to a small share of that mean.
func ILUT(s *work.Scope, a Matrix, drop float64, fill int) Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	fill = min(fill, a.Rows())
	r, out, left := newSparseRow(tmp, a.Rows()), newTriangularRows(tmp, a.Pattern), work.Make[int32](tmp, a.Rows())
	for i := int32(0); int(i) < a.Rows() && !s.Poll(0); i++ {
		r.start(i)
		columns, values := a.entries(i)
		mean := 0.0
		for k, j := range columns {
			*r.at(j, 0) = values[k]
			mean += math.Abs(values[k]) / float64(len(values))
		}
		if mean == 0 {
			s.Fail(&SingularError{Row: int(i), Structural: true})
		}
		keepLeft, keepRight := r.left.Len()+fill, len(r.right)+fill
		for left = left[:0]; r.left.Len() > 0 && !s.Poll(0); {
			k := r.left.Pop()
			if math.Abs(r.values[k]) <= drop*mean {
				continue
			}
			left = append(left, k)
			multiplier := r.values[k] / out.values.data[out.diagonal[k]]
			columns, values := out.upper(k)
			for at, j := range columns {
				*r.at(j, 0) -= multiplier * values[at]
			}
		}
		left = r.largest(left, keepLeft)
		for _, k := range left {
			r.values[k] /= out.values.data[out.diagonal[k]]
		}
		if pivot := &r.values[i]; math.Abs(*pivot) < 1e-12*mean {
			*pivot = math.Copysign((1e-4+drop)*mean, *pivot)
		}
		right := slices.DeleteFunc(r.right, func(j int32) bool { return math.Abs(r.values[j]) <= drop*mean })
		out.add(s, r, left, r.largest(right, keepRight))
	}
	lu := Matrix{Pattern{clone(s, out.offsets), clone(s, out.columns.data)}, clone(s, out.values.data)}
	if s.Failed() {
		return Matrix{}
	}
	return lu
}

// largest returns the n columns that have the largest values, and reorders the rest.
func (r *sparseRow) largest(columns []int32, n int) []int32 {
	if len(columns) <= n {
		return columns
	}
	slices.SortFunc(columns, func(j, k int32) int { return cmp.Compare(math.Abs(r.values[k]), math.Abs(r.values[j])) })
	return columns[:n]
}
