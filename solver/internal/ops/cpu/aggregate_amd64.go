package cpu

import (
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// longestFast is the longest row that smoothAVX2 takes. Its work is the row's length times the result's.
const longestFast = 64

// graphArgs is the operands of the functions in aggregate_amd64.s. These check no bounds, which is safe
// because every matrix here has been validated or was built by set-up. They take one row or
// more, and go up to four entries past the last, which wholeFours leaves room for.
type graphArgs struct {
	offsets, columns               []int32
	values                         []float64
	marks                          []ops.Mark
	diagonal, scale, scaled, plain []float64
	tentative                      []tentativeRow
	factor, keep                   float64 // θ; or ω and 1 − ω
	sameSign                       float64
	longest                        int
}

// tentativeRow is a row of a matrix that has at most one entry in each.
type tentativeRow struct {
	value  float64
	column int64 // or −1
}

func argsOf(g *csr.Graph) graphArgs {
	return graphArgs{offsets: g.Offsets, columns: g.Columns, values: g.Values, marks: g.Marks, diagonal: g.Diagonal}
}

// wholeFours returns the end of the rows from lo on that leave four entries before row hi.
func wholeFours(g *csr.Graph, lo, hi int) int {
	if !useSIMD {
		return lo
	}
	end := g.Offsets[hi]
	for hi > lo && end-g.Offsets[hi] < 4 {
		hi--
	}
	return hi
}

//go:noescape
func thresholdsAVX2(r *graphArgs, lo, hi int)

//go:noescape
func markAVX2(r *graphArgs, lo, hi int, oneSided, mutual float64)

//go:noescape
func smoothAVX2(r *graphArgs, lo, hi int, counts, columns []int32, values []float64) (next, entries int)

// thresholdsSIMD does Thresholds for rows from lo on, and returns where it stopped.
func thresholdsSIMD(g *csr.Graph, lo, hi int, scale, scaled, plain []float64, theta, sameSign float64) int {
	hi = wholeFours(g, lo, hi)
	if lo < hi {
		r := argsOf(g)
		r.scale, r.scaled, r.plain, r.factor, r.sameSign = scale, scaled, plain, theta, sameSign
		thresholdsAVX2(&r, lo, hi)
	}
	return hi
}

// markSIMD is thresholdsSIMD for SymmetricStrength.
func markSIMD(g *csr.Graph, lo, hi int, scale, scaled, plain []float64, sameSign float64) int {
	hi = wholeFours(g, lo, hi)
	if lo < hi {
		r := argsOf(g)
		r.scale, r.scaled, r.plain, r.sameSign = scale, scaled, plain, sameSign
		markAVX2(&r, lo, hi, ops.OneSidedFactor, ops.MutualFactor)
	}
	return hi
}

// smoothSIMD returns what makes the rows of SmoothProlongator, or nil if some row of t has several entries.
func smoothSIMD(s *work.Scope, g *csr.Graph, t *csr.Matrix, omega float64) csr.FastRows {
	if !useSIMD || len(t.Columns) > t.Rows {
		return nil
	}
	r := argsOf(g)
	r.tentative = view[tentativeRow](address(work.Make[int64](s, 2*t.Rows)), t.Rows)
	r.factor, r.keep, r.longest = omega, 1-omega, min(g.DenseRow, longestFast)
	var several atomic.Bool
	t.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			switch k := t.Offsets[i]; t.Len(i) {
			case 0:
				r.tentative[i] = tentativeRow{0, -1}
			case 1:
				r.tentative[i] = tentativeRow{t.Values[k], int64(t.Columns[k])}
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
		hi = min(hi, last)
		if lo >= hi {
			return lo, 0
		}
		return smoothAVX2(&r, lo, hi, counts, columns, values)
	}
}
