package csr

import (
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/work"
)

// Colouring is ops.Colouring on the host.
type Colouring struct {
	Of     []int32 // each row's colour
	Rows   []int32 // the rows, by colour
	Starts []int   // where each colour starts in Rows, and then the end
}

// Colour gives each row in turn the lowest colour that its neighbours lack. Dense rows
// come last, where they cost an incomplete factorisation least.
func Colour(s *work.Scope, a Matrix) Colouring {
	tmp := s.Sub()
	defer tmp.Close()
	c := Colouring{Of: work.Filled[int32](s, a.Rows, -1), Starts: []int{0}}
	t := Transpose(tmp, a)
	takenFor := work.Filled[int32](tmp, a.Rows+1, -1) // by colour, from -1
	if s.Failed() {
		return Colouring{}
	}
	denseRow := DenseRow(a.Rows, len(a.Columns))
	for _, dense := range []bool{false, true} {
		lowest := int32(len(c.Starts) - 1)
		for i := range a.Rows {
			if s.Poll(i) {
				return Colouring{}
			}
			if a.Len(i) > denseRow != dense {
				continue
			}
			for _, m := range [...]*Matrix{&a, &t} {
				columns, _ := m.Row(i)
				for _, j := range columns {
					if int(j) < a.Rows {
						takenFor[c.Of[j]+1] = int32(i)
					}
				}
			}
			k := lowest
			for takenFor[k+1] == int32(i) {
				k++
			}
			c.Of[i] = k
			c.count(k)
		}
	}
	return c.sorted(s)
}

// Classes cuts rows, which is c.Rows or a copy, into the colours.
func Classes[T any](c Colouring, rows func(lo, hi int) T) (classes []T) {
	for k := 1; k < len(c.Starts); k++ {
		classes = append(classes, rows(c.Starts[k-1], c.Starts[k]))
	}
	return classes
}

// Triangular is ops.Algebra.Triangular on the host.
func Triangular(s *work.Scope, a Matrix, colour []int32, nodeRows int, upper bool) Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	// The part that is wanted has the entries whose column's turn is after their row's. A ghost's never is.
	turn := work.Filled[int32](tmp, max(a.Cols, a.Rows), math.MinInt32)
	s.For(a.Rows, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			turn[i] = Rank(colour, int32(i)/int32(nodeRows))
			if !upper {
				turn[i] = -turn[i]
			}
		}
	})
	a.Cols = a.Rows
	return Select(s, a, func(i int, k int32) bool { return turn[a.Columns[k]] > turn[i] })
}

// Rank is the turn of point i in the order of the colours or, if there are none, of the rows.
func Rank(colour []int32, i int32) int32 {
	if colour == nil {
		return i
	}
	return colour[i]
}

// Levels colours the points by level scheduling: each comes after all its neighbours of lower
// index. Working through those colours gives what working through the rows would.
func Levels(s *work.Scope, a Matrix) Colouring {
	c := Colouring{Of: work.Filled[int32](s, a.Rows, 0), Starts: []int{0}}
	for i := 0; i < a.Rows && !s.Poll(i); i++ {
		columns := a.ColumnsOf(i)
		for _, j := range columns {
			if int(j) < i {
				c.Of[i] = max(c.Of[i], c.Of[j]+1)
			}
		}
		for _, j := range columns {
			if int(j) > i && int(j) < a.Rows {
				c.Of[j] = max(c.Of[j], c.Of[i]+1)
			}
		}
		c.count(c.Of[i])
	}
	return c.sorted(s)
}

// count adds one to the size of colour k, which Starts holds until it is sorted.
func (c *Colouring) count(k int32) {
	for int(k)+1 >= len(c.Starts) {
		c.Starts = append(c.Starts, 0)
	}
	c.Starts[k+1]++
}

// sorted lists the rows of each colour.
func (c Colouring) sorted(s *work.Scope) Colouring {
	c.Rows = work.Make[int32](s, len(c.Of))
	if s.Failed() {
		return Colouring{}
	}
	for k := range len(c.Starts) - 1 {
		c.Starts[k+1] += c.Starts[k]
	}
	next := slices.Clone(c.Starts)
	for i, k := range c.Of {
		c.Rows[next[k]] = int32(i)
		next[k]++
	}
	return c
}
