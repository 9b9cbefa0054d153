package csr

import (
	"slices"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Graph is ops.Graph on the host.
type Graph struct {
	Matrix
	Diagonal []float64
	Marks    []ops.Mark
	DenseRow int
}

// DenseRow is the ops.Graph.DenseRow of a matrix of the given size.
func DenseRow(rows, entries int) int { return max(200, 30*((entries+rows-1)/max(rows, 1))) }

// MarkedRow returns row i with its marks.
func (g *Graph) MarkedRow(i int) ([]int32, []float64, []ops.Mark) {
	lo, hi := g.Offsets[i], g.Offsets[i+1]
	return g.Columns[lo:hi], g.Values[lo:hi], g.Marks[lo:hi]
}

// IsDenseRow reports whether row i is dense.
func (g *Graph) IsDenseRow(i int) bool { return g.Len(i) > g.DenseRow }

// IsDirichlet reports whether i is a Dirichlet point.
func (g *Graph) IsDirichlet(i int) bool { return g.Diagonal[i] == 0 }

// Neighbourhood returns g with all rows empty but those of the points with a positive key, and of their neighbours.
func Neighbourhood(s *work.Scope, g Graph, key []float64) Graph {
	offsets := work.Make[int32](s, g.Rows+1)
	g.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, _ := g.Row(i)
			offsets[i+1] = 0
			if key[i] > 0 || slices.ContainsFunc(columns, func(j int32) bool { return key[j] > 0 }) {
				offsets[i+1] = int32(len(columns))
			}
		}
	})
	part := Graph{Matrix: FromCounts(s, g.Cols, offsets, g.Block), Diagonal: g.Diagonal, DenseRow: g.DenseRow}
	part.Marks = work.Make[ops.Mark](s, len(part.Columns))
	part.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			at := offsets[i]
			if part.Len(i) > 0 {
				columns, values, marks := g.MarkedRow(i)
				copy(part.Columns[at:], columns)
				copy(part.Values[at:], values)
				copy(part.Marks[at:], marks)
			}
		}
	})
	return part
}
