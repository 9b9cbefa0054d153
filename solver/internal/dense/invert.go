package dense

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/work"
)

const (
	// panelWidth is how many columns are eliminated before the rest of the matrix is touched.
	panelWidth = 32
	// suspectPivot is the size below which a pivot of the equilibrated matrix is compared with its rounding error.
	suspectPivot = 1e-3
	// noise is the rounding error of a term, with a margin for the length of the sums that it has been through.
	noise = 16 * 0x1p-52
)

// gaussJordan inverts a matrix in place by Gauss-Jordan elimination with partial pivoting.
// Its loops are short, so it soon notices a cancellation.
type gaussJordan struct {
	s *work.Scope
	n int
	m []float64 // by rows
	// The matrix is equilibrated, so that pivots can be compared.
	rowScale, columnScale []float64
	origin                []int // the row of the matrix that is in each place
	swaps                 []int // the place that each pivot row came from
	// magnitudes returns, for each row, the size of the terms that its entries were summed from, or nil.
	magnitudes func() []float64

	// The columns under way, from first on, are kept side by side in panel.
	first, width int
	panel        []float64
}

// invert overwrites m with its inverse or, if it is singular to within rounding, with a generalised inverse.
func invert(s *work.Scope, m []float64, n int, magnitudes func() []float64) {
	s = s.Sub()
	defer s.Close()
	g := gaussJordan{
		s: s, n: n, m: m, magnitudes: magnitudes, panel: work.Make[float64](s, n*panelWidth),
		rowScale: work.Make[float64](s, n), columnScale: work.Filled(s, n, 0.0), origin: work.Make[int](s, n), swaps: work.Make[int](s, n),
	}
	pivotRows := work.Make[float64](s, n*panelWidth)
	if s.Failed() {
		return
	}
	g.equilibrate()
	for g.first = 0; g.first < n && !s.Failed(); g.first += panelWidth {
		g.width = min(panelWidth, n-g.first)
		for i := range n {
			copy(g.panelRow(i), g.row(i)[g.first:])
		}
		for k := g.first; k < g.first+g.width; k++ {
			g.eliminate(k)
		}
		copy(pivotRows, m[g.first*n:(g.first+g.width)*n])
		s.Split(n, n*g.width/4, func(_, lo, hi int) { g.update(lo, hi, pivotRows) })
	}
	// Swapping and scaling A's rows has done the same to the columns of its inverse.
	s.Split(n, n, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			row := g.row(i)
			for k := n - 1; k >= 0; k-- {
				row[k], row[g.swaps[k]] = row[g.swaps[k]], row[k]
			}
			for j := range row {
				row[j] *= g.columnScale[i] * g.rowScale[j]
			}
		}
	})
}

func (g *gaussJordan) row(i int) []float64      { return g.m[i*g.n:][:g.n] }
func (g *gaussJordan) panelRow(i int) []float64 { return g.panel[i*g.width:][:g.width] }

func (g *gaussJordan) equilibrate() {
	for i := range g.n {
		row := g.row(i)
		g.origin[i], g.rowScale[i] = i, reciprocal(floats.Norm(row, math.Inf(1)))
		for j := range row {
			row[j] *= g.rowScale[i]
			g.columnScale[j] = max(g.columnScale[j], math.Abs(row[j]))
		}
	}
	for j, largest := range g.columnScale {
		g.columnScale[j] = reciprocal(largest)
	}
	for i := range g.n {
		floats.Mul(g.row(i), g.columnScale)
	}
}

// eliminate clears column k, within the panel, and puts the inverse's column in its place.
func (g *gaussJordan) eliminate(k int) {
	c, p := k-g.first, k
	for i := k + 1; i < g.n; i++ {
		if math.Abs(g.panelRow(i)[c]) > math.Abs(g.panelRow(p)[c]) {
			p = i
		}
	}
	if size := math.Abs(g.panelRow(p)[c]); size < suspectPivot && size <= g.roundingError(k, p) {
		// Column k depends on those before it. Putting 1 on its diagonal adds a term of rank
		// one to A, and the inverse of the sum is a generalised inverse of A.
		if own := slices.Index(g.origin[k:], k); own >= 0 {
			p = k + own
		}
		for i := k; i < g.n; i++ {
			g.panelRow(i)[c] = 0
		}
		g.panelRow(p)[c] = 1
	}
	g.swaps[k], g.origin[k], g.origin[p] = p, g.origin[p], g.origin[k]
	swap(g.row(k), g.row(p))
	swap(g.panelRow(k), g.panelRow(p))

	// Row k = row k/aₖₖ, and row i = row i − aᵢₖ·row k
	pivotRow := g.panelRow(k)
	scale := 1 / pivotRow[c]
	pivotRow[c] = 1
	floats.Scale(scale, pivotRow)
	for i := range g.n {
		if row := g.panelRow(i); i != k && row[c] != 0 {
			factor := row[c]
			row[c] = 0
			floats.AddScaled(row, -factor, pivotRow)
		}
	}
}

// roundingError estimates the error of the k-th pivot, if that is taken from row p. The pivot is
// uᵀAv for two vectors that the elimination has at hand, and that are A's null vectors if it is zero.
// Each row's error counts for |uᵢvᵢ|, so a long null vector gathers far more than any fixed threshold allows.
func (g *gaussJordan) roundingError(k, p int) float64 {
	magnitudes := g.magnitudes()
	weight := func(place, j int) float64 {
		if magnitudes == nil {
			return 1
		}
		i := g.origin[place]
		return max(1, g.rowScale[i]*math.Sqrt(magnitudes[i])*math.Sqrt(magnitudes[j])*g.columnScale[j])
	}
	sum, multipliers := weight(p, k), g.panelRow(p)[:k-g.first]
	for j := range k {
		var u float64
		if j >= g.first {
			u = multipliers[j-g.first]
		} else { // the panel has yet to be applied to this column
			u = g.row(p)[j]
			for t, factor := range multipliers {
				u += factor * g.row(g.first + t)[j]
			}
		}
		sum += math.Abs(u*g.panelRow(j)[k-g.first]) * weight(j, j)
	}
	return noise * sum
}

// update does to the other columns of some rows what has been done to the panel.
func (g *gaussJordan) update(lo, hi int, pivotRows []float64) {
	for i := lo; i < hi; i++ {
		row := g.row(i)
		if i >= g.first && i < g.first+g.width {
			clear(row)
		}
		for t, factor := range g.panelRow(i) {
			if factor != 0 {
				floats.AddScaled(row, factor, pivotRows[t*g.n:][:g.n])
			}
		}
		copy(row[g.first:], g.panelRow(i))
	}
}

func swap(x, y []float64) {
	for j := range x {
		x[j], y[j] = y[j], x[j]
	}
}

// reciprocal is a power of two near 1/v, by which scaling is exact. It is 1 for zero.
func reciprocal(v float64) float64 {
	_, exponent := math.Frexp(v)
	return math.Ldexp(1, min(-exponent, 1000))
}
