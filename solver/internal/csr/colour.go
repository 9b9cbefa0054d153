package csr

import "github.com/weir/weir/solver/internal/work"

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
	c := Colouring{Of: work.Filled[int32](s, a.Rows, -1), Rows: work.Make[int32](s, a.Rows), Starts: []int{0}}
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
			if int(k) == len(c.Starts)-1 {
				c.Starts = append(c.Starts, 0)
			}
			c.Starts[k+1]++
		}
	}
	next := takenFor
	for k := range len(c.Starts) - 1 {
		c.Starts[k+1] += c.Starts[k]
		next[k] = int32(c.Starts[k])
	}
	for i, k := range c.Of {
		c.Rows[next[k]] = int32(i)
		next[k]++
	}
	return c
}

// Classes cuts rows, which is c.Rows or a copy, into the colours.
func Classes[T any](c Colouring, rows func(lo, hi int) T) (classes []T) {
	for k := 1; k < len(c.Starts); k++ {
		classes = append(classes, rows(c.Starts[k-1], c.Starts[k]))
	}
	return classes
}

// Triangular is ops.Algebra.Triangular on the host.
func Triangular(s *work.Scope, a Matrix, colour []int32, upper bool) Matrix {
	a.Cols = a.Rows
	return Select(s, a, func(i int, k int32) bool {
		j := int(a.Columns[k])
		return j < a.Rows && colour[j] != colour[i] && colour[j] > colour[i] == upper
	})
}
