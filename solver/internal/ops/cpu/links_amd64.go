package cpu

import (
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// longestQuick is the longest row that smoothAVX2 takes. Its work is the row's length times the result's.
const longestQuick = 64

// linkRun is the operands of the functions in links_amd64.s. These check no bounds, which is safe
// because every matrix here has been validated or was built by set-up. They take one row or
// more, and go up to four entries past the last, which wholeFours leaves room for.
type linkRun struct {
	offsets, columns              []int32
	values                        []float64
	marks                         []ops.Mark
	diagonal, scale, weight, size []float64
	pieces                        []piece
	factor, keep                  float64 // θ; or ω and 1 − ω
	longest                       int
}

// piece is a row of a matrix that has at most one entry in each.
type piece struct {
	value  float64
	column int64 // or −1
}

func linksOf(g *csr.Graph) linkRun {
	return linkRun{offsets: g.Offsets, columns: g.Columns, values: g.Values, marks: g.Marks, diagonal: g.Diagonal}
}

// wholeFours returns the end of the rows from lo on that leave four entries before row hi.
func wholeFours(g *csr.Graph, lo, hi int) int {
	if !useVectors {
		return lo
	}
	end := g.Offsets[hi]
	for hi > lo && end-g.Offsets[hi] < 4 {
		hi--
	}
	return hi
}

//go:noescape
func barsAVX2(r *linkRun, lo, hi int)

//go:noescape
func markAVX2(r *linkRun, lo, hi int, follows, binds float64)

//go:noescape
func smoothAVX2(r *linkRun, lo, hi int, counts, columns []int32, values []float64) (next, entries int)

// barsInVectors does Bars for rows from lo on, and returns where it stopped.
func barsInVectors(g *csr.Graph, lo, hi int, scale, weight, size []float64, theta float64) int {
	if hi = wholeFours(g, lo, hi); lo < hi {
		r := linksOf(g)
		r.scale, r.weight, r.size, r.factor = scale, weight, size, theta
		barsAVX2(&r, lo, hi)
	}
	return hi
}

// markInVectors is barsInVectors for MarkSymmetric.
func markInVectors(g *csr.Graph, lo, hi int, scale, weight, size []float64) int {
	if hi = wholeFours(g, lo, hi); lo < hi {
		r := linksOf(g)
		r.scale, r.weight, r.size = scale, weight, size
		markAVX2(&r, lo, hi, ops.Follows, ops.Binds)
	}
	return hi
}

// smoothInVectors returns what makes the rows of Smooth, or nil if some row of t has several entries.
func smoothInVectors(s *work.Scope, g *csr.Graph, t *csr.Matrix, omega float64) csr.Quick {
	if !useVectors || len(t.Columns) > t.Rows {
		return nil
	}
	r := linksOf(g)
	r.pieces = view[piece](address(work.Make[int64](s, 2*t.Rows)), t.Rows)
	r.factor, r.keep, r.longest = omega, 1-omega, min(g.Hub, longestQuick)
	var several atomic.Bool
	t.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			switch k := t.Offsets[i]; t.Len(i) {
			case 0:
				r.pieces[i] = piece{0, -1}
			case 1:
				r.pieces[i] = piece{t.Values[k], int64(t.Columns[k])}
			default:
				several.Store(true)
			}
		}
	})
	if s.Failed() || several.Load() || g.Rows == 0 {
		return nil
	}
	last := wholeFours(g, 0, g.Rows)
	return func(lo, hi int, counts, columns []int32, values []float64) (next, entries int) {
		if hi = min(hi, last); lo >= hi {
			return lo, 0
		}
		return smoothAVX2(&r, lo, hi, counts, columns, values)
	}
}
