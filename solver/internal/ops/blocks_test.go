package ops_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// The references take a block matrix as its scalars.

// inBlocks has a random block, which float32 holds, for each entry of pattern.
func inBlocks(l *lab, pattern matrix, b ops.Block) matrix {
	return matrix{pattern.cols * b.Cols(), tabulate(len(pattern.rows)*b.Rows(), func(i int) []entry {
		nodes := pattern.rows[i/b.Rows()]
		return tabulate(len(nodes)*b.Cols(), func(k int) entry {
			return entry{j: nodes[k/b.Cols()].j*b.Cols() + k%b.Cols(), v: float64(float32(l.NormFloat64()))}
		})
	})}
}

// blocks puts a, which is made of whole blocks, on the device.
func (l *lab) blocks(a matrix, b ops.Block) ops.Matrix {
	m := l.matrix(matrix{a.cols / b.Cols(), tabulate(len(a.rows)/b.Rows(), func(i int) []entry {
		row := a.rows[i*b.Rows()]
		return tabulate(len(row)/b.Cols(), func(k int) entry { return entry{j: row[k*b.Cols()].j / b.Cols()} })
	})})
	m.Values, m.Block = l.matrix(a).Values, b
	return m
}

func values(a matrix) []float64 {
	all := slices.Concat(a.rows...)
	return tabulate(len(all), func(k int) float64 { return all[k].v })
}

// block is that of nodes i and j.
func (a matrix) block(i, j, n int) *mat.Dense {
	return mat.NewDense(n, n, tabulate(n*n, func(k int) float64 { return a.at(i*n+k/n, j*n+k%n) }))
}

// expectBlocks checks a stage that makes a block matrix.
func (l *lab) expectBlocks(what string, want matrix, b ops.Block, stage func(*work.Scope) ops.Matrix) {
	l.t.Helper()
	got := stage(l.scope)
	require.Equal(l.t, b, got.Block, what)
	l.expectMatrix(what, want, func(s *work.Scope) ops.Matrix { return l.Expand(s, got) })
}

// blockSizes runs fn with the pattern of a square matrix that has ghosts, and with one that has its blocks.
// The diagonal blocks dominate, though not on their own diagonals.
func blockSizes(t *testing.T, fn func(l *lab, n int, pattern, a matrix)) {
	t.Parallel()
	everywhere(t, func(l *lab) {
		for _, n := range []int{1, 2, 3, 5, 6} {
			if !l.roomy && n > 3 {
				return
			}
			l.sub(fmt.Sprint(n), func(l *lab) {
				nodes := 9 + int(when(l.roomy, 20))
				pattern := operator(l.Rand, scattered(l.Rand, nodes, nodes+2, func(int) int { return l.IntN(6) }))
				fn(l, n, pattern, inBlocks(l, pattern, ops.BlockOf(n, n)).change(func(i int, e *entry) {
					e.v += when(e.j == i/n*n+(i+1)%n, 30)
				}))
			})
		}
	})
}

func TestAlgebraOfBlocks(t *testing.T) {
	blockSizes(t, func(l *lab, n int, pattern, a matrix) {
		square, wide, nodes := ops.BlockOf(n, n), ops.BlockOf(n, 7-n), len(pattern.rows)
		random := func(rows, cols int, b ops.Block) matrix {
			return inBlocks(l, scattered(l.Rand, rows, cols, func(int) int { return l.IntN(4) }), b)
		}
		b, p, r := random(nodes, pattern.cols, square), random(pattern.cols, 5, wide), random(4, nodes, wide.Transposed())
		da, db, dp, dr := l.blocks(a, square), l.blocks(b, square), l.blocks(p, wide), l.blocks(r, wide.Transposed())
		l.expectBlocks("Transpose", p.transpose(), wide.Transposed(), func(s *work.Scope) ops.Matrix { return l.Transpose(s, dp) })
		l.expectBlocks("SpAdd", plus(a, b), square, func(s *work.Scope) ops.Matrix { return l.SpAdd(s, da, db) })
		l.expectBlocks("SpGEMM", product(a, p), wide, func(s *work.Scope) ops.Matrix { return l.SpGEMM(s, da, dp) })
		l.expectBlocks("Galerkin", product(r, product(a, p)), ops.BlockOf(7-n, 7-n), func(s *work.Scope) ops.Matrix { return l.Galerkin(s, dr, da, dp) })

		left, right, out := l.noise(nodes*n), l.noise(a.cols), l.blank(da.Values.Len)
		l.Scale(out, da, l.vec(left), l.vec(right))
		l.expect("Scale", out, values(a.change(func(i int, e *entry) { e.v *= left[i] * right[e.j] }))...)
		l.Kronecker(out, l.matrix(pattern), n)
		l.expect("Kronecker", out, values(a.change(func(i int, e *entry) { e.v = when(i%n == e.j%n, pattern.at(i/n, e.j/n)) }))...)
		out = l.blank(nodes * n)
		l.Diagonal(out, da, false)
		l.expect("Diagonal", out, tabulate(nodes*n, func(i int) float64 { return a.at(i, i) })...)

		out = l.blank(da.Columns.Len)
		l.BlockNorms(out, da)
		norms := pattern.change(func(i int, e *entry) { e.v = -mat.Norm(a.block(i, e.j, n), 2) })
		l.expect("BlockNorms", out, values(norms.change(func(i int, e *entry) {
			if e.j == i {
				e.v = max(-e.v, sum(norms.rows[i], magnitude)+e.v)
			}
		}))...)

		product := l.ToSELL(l.scope, db, pattern.cols, false)
		b = b.change(func(_ int, e *entry) { e.v = l.NormFloat64() })
		l.UpdateSELL(product, l.blocks(b, square))
		checkProducts(l, product, b)
	})
}

func TestRoundedBlocksLoseOnlyWhatIsNegligibleInItsRow(t *testing.T) {
	everywhere(t, func(l *lab) {
		for _, v := range [][4]float64{{1, 1e-50, 1e-60, 2}, {1, 2, 1e-50, 1e-51}, {1e60, 1, 0, 3}} {
			a, y := matrix{2, [][]entry{{{j: 0, v: v[0]}, {j: 1, v: v[1]}}, {{j: 0, v: v[2]}, {j: 1, v: v[3]}}}}, l.blank(2)
			l.SpMV(y, absent, 1, l.ToSELL(l.scope, l.blocks(a, ops.BlockOf(2, 2)), 1, true), l.vec([]float64{1, 1}))
			require.InEpsilonSlice(l.t, a.times([]float64{1, 1}), get[float64](l, y.Ptr, 2), 1e-7)
		}
	})
}

func TestOrthonormalizeGivesQRAndZeroesADependentRow(t *testing.T) {
	blockSizes(t, func(l *lab, n int, _, a matrix) {
		a = a.change(func(i int, e *entry) {
			if i == 2*n-1 { // node 1's last row
				e.v = when(n > 1, 3*a.at(n, e.j))
			}
		})
		da, dr := l.blocks(a, ops.BlockOf(n, n)), l.blank(len(a.rows)*n)
		l.Orthonormalize(dr, da)
		q, r := l.made(func(s *work.Scope) ops.Matrix { return l.Expand(s, da) }), get[float64](l, dr.Ptr, dr.Len)
		for i := range a.rows {
			first := i / n * n
			for p := first; p < first+n; p++ {
				along := func(row []entry) float64 { return sum(row, func(e entry) float64 { return e.v * q.at(p, e.j) }) }
				require.InDelta(l.t, when(p == i && i != 2*n-1, 1), along(q.rows[i]), 1e-12, "rows %d and %d", p, i)
				require.InDelta(l.t, along(a.rows[i]), r[p*n+i%n], 1e-11, "rows %d and %d", p, i)
				require.InDelta(l.t, 0, when(p > i, r[p*n+i%n]), 1e-11, "R is triangular")
			}
		}
	})
}

func inverse(l *lab, m mat.Matrix) *mat.Dense {
	var x mat.Dense
	require.NoError(l.t, x.Inverse(m))
	return &x
}

func TestInvertDiagonal(t *testing.T) {
	blockSizes(t, func(l *lab, n int, pattern, a matrix) {
		nodes, square := len(pattern.rows), ops.BlockOf(n, n)
		out, s := l.blank(nodes*n*n), l.scalar()
		for _, l1 := range []bool{false, true} {
			l.InvertDiagonal(l.scope, s, out, l.blocks(a, square), l1)
			l.expect("InvertDiagonal's defect", s.Vec(), 0)
			l.expect("InvertDiagonal", out, slices.Concat(tabulate(nodes, func(i int) []float64 {
				d := a.block(i, i, n)
				for r := 0; l1 && r < n; r++ {
					outside := sum(a.rows[i*n+r], func(e entry) float64 { return when(e.j/n != i, magnitude(e)) })
					d.Set(r, r, d.At(r, r)+math.Copysign(outside, d.At(r, r)))
				}
				return inverse(l, d).RawMatrix().Data
			})...)...)
		}
		linked := 2 + slices.IndexFunc(pattern.rows[2:], func(row []entry) bool { return len(row) > 1 })
		spoiled := a.change(func(i int, e *entry) { // an empty row, which is no defect, and then zero columns
			e.v = when(i != 0 && (i/n < linked || e.j != i/n*n), e.v)
		})
		l.InvertDiagonal(l.scope, s, out, l.blocks(spoiled, square), false)
		l.expect("a singular block", s.Vec(), ops.BadDiagonal.Encode(linked, nodes))
	})
}

// factored is Factor, by the textbook's elimination on a map of blocks.
func factored(l *lab, n int, pattern, a matrix, colour []int32, update ops.Elimination) (inverses []float64, scaled matrix) {
	blocks := map[[2]int]*mat.Dense{}
	pattern.change(func(i int, e *entry) { blocks[[2]int{i, e.j}] = a.block(i, e.j, n) })
	order := tabulate(len(colour), func(i int) int { return i })
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(colour[i], colour[j]) })
	pivots := make([]*mat.Dense, len(order))
	for at, k := range order {
		pivots[k] = inverse(l, blocks[[2]int{k, k}])
		for _, i := range order[at+1:] {
			for _, j := range order[at+1:] {
				ik, kj, ij := blocks[[2]int{i, k}], blocks[[2]int{k, j}], blocks[[2]int{i, j}]
				if ik != nil && kj != nil && ij != nil && (update == ops.AllEntries || update == ops.DiagonalEntries && i == j) {
					var term mat.Dense
					term.Product(ik, pivots[k], kj)
					ij.Sub(ij, &term)
				}
			}
		}
	}
	for _, pivot := range pivots {
		inverses = append(inverses, pivot.RawMatrix().Data...)
	}
	return inverses, a.change(func(i int, e *entry) {
		e.v = mat.Dot(pivots[i/n].RowView(i%n), blocks[[2]int{i / n, e.j / n}].ColView(e.j%n))
	})
}

func TestFactor(t *testing.T) {
	blockSizes(t, func(l *lab, n int, pattern, a matrix) {
		da := l.blocks(a, ops.BlockOf(n, n))
		c, colour := checkColouring(l, pattern)
		used := func(i int, e entry) bool { return e.j/n != i/n && e.j < len(a.rows) } // neither D nor a ghost's
		for _, update := range []ops.Elimination{ops.NoEntries, ops.DiagonalEntries, ops.AllEntries} {
			scaled, inverses := da, l.blank(len(a.rows)*n)
			scaled.Values = l.blank(da.Values.Len)
			l.Factor(l.scope, scaled.Values, inverses, da, c, update)
			wantInverses, want := factored(l, n, pattern, a, colour, update)
			l.expect("Factor's inverses", inverses, wantInverses...)
			scalars := l.Expand(l.scope, scaled)
			for _, upper := range []bool{false, true} {
				part := want.filter(func(i int, e entry) bool { return used(i, e) && colour[e.j/n] > colour[i/n] == upper })
				part.cols = len(a.rows)
				l.expectMatrix("Factor", part, func(s *work.Scope) ops.Matrix { return l.Triangular(s, scalars, c.Of, n, upper) })
			}
		}
	})
}
