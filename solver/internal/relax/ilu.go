package relax

import (
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/work"
)

// tinyPivot is the share of its row's largest entry below which a pivot is taken for zero.
const tinyPivot = 1e-13

// ILU returns the multicolour incomplete factorisation that agrees with A on all
// of its pattern, ILU(0), or if diagonalOnly, the one that takes L and U from A
// unchanged and agrees with it on the diagonal, DILU. The host does the elimination.
func ILU(e *local.Env, a *linop.Assembled, omega float64, diagonalOnly bool) method.Stepper {
	c := e.Stages.Colour(e.Scope, a.CSR.Matrix)
	tmp := e.Sub()
	defer tmp.Close()
	classes := make([][]int32, len(c.Classes))
	for k, rows := range c.Classes {
		classes[k] = tmp.FetchInts(rows)
	}
	lower, upper, d := factor(tmp.Scope, tmp.FetchMatrix(a.CSR.Matrix), tmp.FetchInts(c.Of), classes, diagonalOnly)
	return &triangular{
		e: e, a: a, classes: c.Classes, omega: omega, backward: true, y: e.Vec(a.Rows),
		lower: e.PlaceMatrix(tmp.Scope, lower), upper: e.PlaceMatrix(tmp.Scope, upper), d: e.PlaceVec(tmp.Scope, d),
	}
}

// factor returns L, U and D⁻¹. The rows of one colour are eliminated side by side.
func factor(s *work.Scope, a csr.Matrix, colour []int32, classes [][]int32, diagonalOnly bool) (lower, upper csr.Matrix, d []float64) {
	lower, upper = csr.Triangular(s, a, colour, false), csr.Triangular(s, a, colour, true)
	d = work.Make[float64](s, a.Rows)
	tmp := s.Sub()
	defer tmp.Close()
	accumulators := csr.Accumulators(tmp, a.Cols)

	eliminate := func(row *csr.Accumulator, i int32, earlier []int32) {
		row.Reset()
		row.AddRow(1, &a, int(i))
		row.At(i)
		largest := 0.0
		_, own := a.Row(int(i))
		for _, v := range own {
			largest = max(largest, math.Abs(v))
		}
		for _, k := range earlier {
			// aᵢⱼ = aᵢⱼ − aᵢₖaₖⱼ/aₖₖ, wherever aᵢⱼ is in the pattern
			multiplier := *row.Find(k) * d[k]
			columns, values := upper.Row(int(k))
			for p, j := range columns {
				if v := row.Find(j); v != nil && (j == i || !diagonalOnly) {
					*v -= multiplier * values[p]
				}
			}
		}
		for _, m := range [...]*csr.Matrix{&lower, &upper} {
			columns, values := m.Row(int(i))
			for p, j := range columns {
				values[p] = *row.Find(j)
			}
		}
		pivot := *row.Find(i)
		if math.Abs(pivot) <= tinyPivot*largest {
			pivot = largest // a preconditioner that is wrong in one row still serves
		}
		d[i] = 1 / pivot
		if math.IsInf(d[i], 0) {
			d[i] = 0
		}
	}
	for _, rows := range classes {
		s.Split(len(rows), a.MeanLen()*a.MeanLen(), func(w, lo, hi int) {
			for _, i := range rows[lo:hi] {
				earlier, _ := lower.Row(int(i)) // eliminate rewrites the values
				slices.SortFunc(earlier, func(p, q int32) int { return int(colour[p] - colour[q]) })
				eliminate(&accumulators[w], i, earlier)
			}
		})
	}
	return lower, upper, d
}
