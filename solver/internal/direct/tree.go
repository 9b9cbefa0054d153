package direct

import (
	"github.com/weir/weir/solver/internal/order"
	"github.com/weir/weir/solver/internal/work"
)

// What things cost, in the time of a flop of a matrix product.
const (
	frontCost    = 4000 // a front, however small
	assemblyCost = 25   // passing on a Schur complement, for each entry of its square
	entryCost    = 250  // storing an entry of the factor, and solving with it
)

// plant groups the pivots into fronts. A child joins its parent when the zeros that this stores
// cost less than a front of its own would (relaxed supernodes: Ashcraft and Grimes, ACM TOMS 15, 1989).
func (an *Analysis) plant(s *work.Scope, o order.Order, rowOf []int32) {
	tmp := s.Sub()
	defer tmp.Close()
	n := len(o.Vertices)
	// pivots[k] counts those of the front whose last is k, and is zero if k is no front's last.
	pivots, frontOf := work.Filled[int32](tmp, n, 1), work.Make[int32](tmp, n)
	if s.Failed() {
		return
	}
	fronts := n
	for k, p := range o.Parent {
		if p < 0 {
			continue
		}
		border, size := float64(o.Counts[k]-1), float64(pivots[p]+o.Counts[p]-1)
		zeros := float64(pivots[k]) * (size - border)
		if zeros*(size+border+float64(pivots[k])+entryCost) < frontCost+assemblyCost*border*border {
			pivots[p] += pivots[k]
			pivots[k] = 0
			fronts--
		}
	}
	an.first, an.border, an.children = work.Make[int32](s, fronts+1), work.Make[int32](s, fronts), work.Filled[int32](s, fronts, 0)
	an.rowAt, an.colAt = work.Make[int32](s, n), work.Make[int32](s, n)
	if s.Failed() {
		return
	}
	// Going backwards, first[f] falls from the end of front f to its start.
	an.first[fronts] = int32(n)
	for k, f, end := n-1, fronts, int32(n); k >= 0; k-- {
		p := o.Parent[k]
		if pivots[k] == 0 {
			frontOf[k] = frontOf[p]
		} else {
			f--
			frontOf[k], an.first[f], an.border[f] = int32(f), end, o.Counts[k]-1
			end -= pivots[k]
			if p >= 0 {
				an.children[frontOf[p]]++
			}
		}
		step := &an.first[frontOf[k]]
		*step--
		an.colAt[*step], an.rowAt[*step] = o.Vertices[k], rowOf[o.Vertices[k]]
	}
	an.rowStep, an.colStep = inverted(s, an.rowAt), inverted(s, an.colAt)
}

// sizes is what a factorisation takes if no pivot is delayed.
type sizes struct {
	flops                   float64
	entries, indices, stack int
	front, pivotRows        int // the largest order of a front, and the largest space for its rows of U
}

func (an *Analysis) measure(s *work.Scope, general bool) (z sizes) {
	below := work.Make[int](s, len(an.border))[:0] // the stack's height under each Schur complement on it
	if s.Failed() {
		return z
	}
	height, copies := 0, int(triangles(general))
	for f, border := range an.border {
		pivots := int(an.first[f+1] - an.first[f])
		size := pivots + int(border)
		z.flops += frontFlops(size, pivots, general)
		z.entries += copies * trapezoid(size, pivots)
		z.indices += copies * size
		z.front, z.pivotRows = max(z.front, size), max(z.pivotRows, rowSpace(size, pivots, general))
		if rest := len(below) - int(an.children[f]); rest < len(below) {
			height, below = below[rest], below[:rest]
		}
		below = append(below, height)
		height += complementSize(int(border), general)
		z.stack = max(z.stack, height)
	}
	return z
}

func (z sizes) bytes(s *work.Scope, rows int) int {
	values := z.entries + z.stack + frontSpace(z.front) + z.pivotRows + 2*z.front + 2*rows
	packed := (s.Team.Size()*blockRows + z.front + tileCols) * min(blockDepth, z.front)
	return 8*(values+packed) + 4*z.indices + 56*rows
}

func frontFlops(size, pivots int, general bool) float64 {
	m, b := float64(size), float64(size-pivots)
	return triangles(general) * (m*(m+0.5)*(m+1) - b*(b+0.5)*(b+1)) / 3
}

// trapezoid counts the entries on and below the diagonal in the first columns of a front.
func trapezoid(size, columns int) int { return columns*size - columns*(columns-1)/2 }

func complementSize(size int, general bool) int {
	if general {
		return size * size
	}
	return trapezoid(size, size)
}

// stride is the distance between a front's columns. It leaves room for a tile to overhang,
// and is an odd number of cache lines, so that a row does not fall into few of the cache's sets.
func stride(size int) int { return (size+tileRows+7)&^7 | 8 }

func frontSpace(size int) int { return stride(size) * (size + tileCols) }
