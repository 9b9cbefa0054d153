package order

import (
	"slices"

	"github.com/weir/weir/solver/internal/work"
)

// Dissection stops at pieces of smallestPiece vertices, or of one in mostPieces of them.
// Nearly all the work of a factorisation is in the separators above that.
const (
	smallestPiece = 120
	mostPieces    = 64
)

// dissect returns an order by nested dissection (George, SIAM J. Numer. Anal. 10, 1973): each separator comes after
// the two parts that it separates. Minimum degree orders the smallest parts, and sees the separators around them.
func dissect(s *work.Scope, g Graph) []int32 {
	tmp := s.Sub()
	defer tmp.Close()
	n := g.Len()
	names, sides, separators := work.Make[int32](tmp, n), work.Make[Side](tmp, n), work.Make[int32](tmp, n)[:0]
	if s.Failed() {
		return nil
	}
	for v := range int32(n) {
		names[v], sides[v] = v, Left
		if g.isDense(v) {
			sides[v] = Separator
		}
	}
	var split func(g Graph, names []int32, sides []Side, side Side)
	split = func(g Graph, names []int32, sides []Side, side Side) {
		piece := tmp.Sub()
		defer piece.Close()
		g, names = subgraph(piece, g, names, sides, side)
		if s.Failed() || g.Len() <= max(smallestPiece, n/mostPieces) {
			return
		}
		sides = Bisect(piece, g, 0.5, 0.2)
		if !slices.Contains(sides, Left) || !slices.Contains(sides, Right) {
			return
		}
		split(g, names, sides, Left)
		split(g, names, sides, Right)
		for v, side := range sides {
			if side == Separator {
				separators = append(separators, names[v])
			}
		}
	}
	split(g, names, sides, Left)
	order, _ := minimumDegree(s, g, separators, unlimited)
	return order
}
