package ops_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func plus(a, b matrix) matrix {
	return a.remake(a.cols, func(i int, row []entry) []entry { return added(slices.Concat(row, b.rows[i])) })
}

func product(a, b matrix) matrix {
	return a.remake(b.cols, func(_ int, row []entry) (terms []entry) {
		for _, e := range row {
			terms = append(terms, scaled(e.v, b.rows[e.j])...)
		}
		return added(terms)
	})
}

func survey(a matrix, rows int) []float64 {
	counts := make([]float64, ops.RowKinds)
	for i, row := range a.rows[:rows] {
		most := largest(row, magnitude)
		counts[ops.Asymmetric] += largest(row, func(e entry) float64 { return when(math.Abs(e.v-a.at(e.j, i)) > ops.SymmetryTolerance*most, 1) })
		counts[ops.Skewed] += largest(row, func(e entry) float64 {
			linked := slices.ContainsFunc(a.rows[e.j], func(f entry) bool { return f.j != e.j && f.v != 0 })
			return when(magnitude(e) > most/20 && a.at(e.j, i)/e.v < 0.5 && linked, 1)
		})
		counts[ops.Positive] += when(a.at(i, i) > 0, 1)
		counts[ops.Negative] += when(a.at(i, i) < 0, 1)
	}
	return counts
}

func TestCountRows(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		a = a.square()
		nearly := plus(a, a.transpose()).change(func(_ int, e *entry) {
			e.v *= []float64{1, 1 + 1e-13, 1 + 1e-8, 3}[max(l.IntN(40)-36, 0)]
		})
		counts := l.blank(ops.RowKinds)
		for _, a := range []matrix{a.sorted(), nearly.sorted()} {
			rows := len(a.rows) - l.IntN(2)*len(a.rows)/4
			l.CountRows(counts, l.matrix(a), rows)
			l.expect("CountRows", counts, survey(a, rows)...)
		}
	})
}

func TestTranspose(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		da := l.matrix(a)
		l.expectInOrder("Transpose", l.made(func(s *work.Scope) ops.Matrix { return l.Transpose(s, da) }), a.transpose())
	})
}

func TestSumsAndProducts(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, coarse := len(a.rows), (a.cols+2)/3
		b := scattered(l.Rand, n, a.cols, func(int) int { return l.IntN(7) })
		p := scattered(l.Rand, a.cols, coarse, func(int) int { return l.IntN(4) })
		r := scattered(l.Rand, n/4, n, func(int) int { return l.IntN(6) })
		da, db, dp, dr := l.matrix(a), l.matrix(b), l.matrix(p), l.matrix(r)
		l.expectMatrix("Add", plus(a, b), func(s *work.Scope) ops.Matrix { return l.SpAdd(s, da, db) })
		l.expectMatrix("SpGEMM", product(r, a), func(s *work.Scope) ops.Matrix { return l.SpGEMM(s, dr, da) })
		l.expectMatrix("Galerkin", product(r, product(a, p)), func(s *work.Scope) ops.Matrix { return l.Galerkin(s, dr, da, dp) })
	})
}

// Rows of every size pass through each kind of table, and the longest do not set the others' memory.
func TestLongRowsOfAProduct(t *testing.T) {
	everywhere(t, func(l *lab) {
		const n, wide = 600, 6000
		long := map[int]int{3: 12, 4: 13, 40: 48, 41: 49, 100: 200, 200: 384, 201: 385, 300: 800, 400: 1536, 401: 1537, n - 1: wide}
		b := scattered(l.Rand, n, wide, func(i int) int { return max(long[i], 1) })
		a := matrix{n, tabulate(n, func(i int) []entry { return []entry{{j: i, v: 2}} })}
		a.rows[0] = scattered(l.Rand, 1, n, func(int) int { return n }).rows[0]
		da, db, want := l.matrix(a), l.matrix(b), product(a, b)
		before, _ := l.scope.Bytes()
		l.expectMatrix("SpGEMM", want, func(s *work.Scope) ops.Matrix { return l.SpGEMM(s, da, db) })
		_, peak := l.scope.Bytes()
		entries := int(sum(want.rows, func(row []entry) float64 { return float64(len(row)) }))
		require.Less(l.t, peak-before, 8*12*entries+l.scope.Team.Size()*16*wide)
	})
}

func piecewise(cols int, label, weights []float64) matrix {
	return matrix{cols, tabulate(len(label), func(i int) []entry {
		return those([]entry{{j: int(label[i]), v: weights[i]}}, func(e entry) bool { return e.j >= 0 })
	})}
}

func TestLabels(t *testing.T) {
	lengths(t, func(l *lab, n int) {
		label, count := l.picks(n, ops.Undecided, ops.Selected, ops.Selected, ops.Excluded, 0, 4), 0
		dl := l.vec(label)
		for i := range label {
			if label[i] == ops.Selected {
				label[i] = float64(5 + count)
				count++
			}
		}
		require.Equal(l.t, count, l.Enumerate(l.scope, dl, ops.Selected, 5))
		l.expect("Enumerate", dl, label...)

		l.starve = n == 31
		cols, weights := 5+count, l.noise(n)
		dw := l.vec(weights)
		l.expectMatrix("Tentative", piecewise(cols, label, weights), func(s *work.Scope) ops.Matrix { return l.Tentative(s, cols, dl, dw, ops.Block{}) })
		l.expectMatrix("Tentative ones", piecewise(cols, label, l.picks(n, 1)), func(s *work.Scope) ops.Matrix { return l.Tentative(s, cols, dl, absent, ops.Block{}) })
	})
}

func checkColouring(l *lab, a matrix) (ops.Colouring, []int32) {
	n, links := len(a.rows), plus(a.square(), a.square().transpose())
	c := l.Colour(l.scope, l.matrix(a))
	colour, listed := get[int32](l, c.Of.Ptr, n), 0
	for k, class := range c.Classes {
		points := get[int32](l, class.Ptr, class.Len)
		require.True(l.t, len(points) > 0 && slices.IsSorted(points))
		require.Len(l.t, those(slices.Compact(points), func(i int32) bool { return int(colour[i]) == k }), class.Len)
		listed += class.Len
	}
	require.Equal(l.t, n, listed)
	for i, row := range links.rows {
		if slices.ContainsFunc(row, func(e entry) bool { return e.j != i && colour[e.j] == colour[i] }) {
			l.t.Fatalf("point %d has a neighbour's colour", i)
		}
	}
	degree := largest(links.rows, func(row []entry) float64 { return float64(len(row)) })
	require.LessOrEqual(l.t, len(c.Classes), int(degree)+1)
	return c, colour
}

func TestColour(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		c, colour := checkColouring(l, a)
		da := l.matrix(a)
		for _, upper := range []bool{false, true} {
			want := a.square().filter(func(i int, e entry) bool { return e.j != i && colour[e.j] > colour[i] == upper })
			l.expectMatrix("Triangle", want, func(s *work.Scope) ops.Matrix { return l.Triangular(s, da, c.Of, 1, upper) })
		}
	})
}

func TestMoreColoursThanAWordHasBits(t *testing.T) {
	everywhere(t, func(l *lab) {
		const n = 67
		c, _ := checkColouring(l, scattered(l.Rand, n, n, func(int) int { return n }).filter(func(i int, e entry) bool { return e.j < i }))
		require.Len(l.t, c.Classes, n)
	})
}
