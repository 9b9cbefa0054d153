package direct

import (
	"math"

	"github.com/weir/weir/solver/internal/order"
	"github.com/weir/weir/solver/internal/work"
)

// orderingFlops is a budget, for each entry of the matrix, beside which an ordering takes little time.
const orderingFlops = 100_000

// Analysis is the plan of a factorisation. It serves any values on the same pattern that have the same symmetry.
type Analysis struct {
	// Flops counts the operations of Factor, Entries the values in the factors, and Bytes the most memory
	// that Factor holds. Delayed pivots add to them, and they double if LDLᵀ has to give way to LU.
	Flops          float64
	Entries, Bytes int
	// Dissected says that the order is by nested dissection, and not by minimum degree.
	// Matched says that the rows were permuted to put large entries on the diagonal.
	Dissected, Matched bool

	options Options
	// Pivot k is planned at row rowAt[k] and column colAt[k] of A. rowStep and colStep are the inverses.
	rowAt, colAt, rowStep, colStep []int32
	// Front f has the pivots [first[f], first[f+1]), border[f] more rows, and children[f] children.
	// The fronts are in postorder.
	first, border, children []int32
	byColumn                transpose // of a general matrix
	colScale                []float64 // from the matching, if there was one
}

// Analyse plans the factorisation of a. It looks at the values only to see whether the diagonal will do for pivots.
//
// It returns nil, without failing the job, if the factorisation would take more than o.MaxFlops. If that budget is
// so small that an ordering would be a noticeable part of it, order.Estimate is asked first, and is believed.
func Analyse(s *work.Scope, a Matrix, o Options) *Analysis {
	budget := math.Inf(1)
	if o.MaxFlops > 0 {
		budget = o.MaxFlops
	}
	if budget < orderingFlops*float64(len(a.Columns)) &&
		order.Estimate(s, order.Graph{Offsets: a.Offsets, Adjacent: a.Columns})*triangles(!o.Symmetric) > budget {
		return nil
	}
	own, tmp := s.Sub(), s.Sub()
	defer tmp.Close()
	an := &Analysis{options: o}
	symmetricPattern := order.IsSymmetric(s, a.Offsets, a.Columns)
	rowOf := choosePivots(own, tmp, an, a, symmetricPattern)
	general := !an.options.Symmetric
	g := order.Graph{Offsets: a.Offsets, Adjacent: a.Columns}
	if general || !symmetricPattern {
		an.byColumn = transposed(own, a.Pattern)
	}
	if an.Matched || !symmetricPattern {
		g = symmetrised(tmp, a.Pattern, an.byColumn.Pattern, rowOf)
	}
	found, ok := order.Find(tmp, g, budget/triangles(general))
	if ok {
		an.Dissected = found.Dissected
		an.plant(own, found, rowOf)
	}
	size := an.measure(tmp, general)
	an.Flops, an.Entries, an.Bytes = size.flops, size.entries, size.bytes(s, a.Rows())
	if !ok || an.Flops > budget || s.Failed() {
		own.Close()
		return nil
	}
	return an
}

// triangles is the number of triangular factors to compute.
func triangles(general bool) float64 {
	if general {
		return 2
	}
	return 1
}

// choosePivots returns the row to put on the diagonal of each column, in tmp. That is its own unless the diagonal is poor.
func choosePivots(s, tmp *work.Scope, an *Analysis, a Matrix, symmetricPattern bool) (rowOf []int32) {
	symmetric := an.options.Symmetric
	rowScale, colScale := equilibrate(tmp, a, symmetric, nil)
	if poor, hopeless := judgeDiagonal(tmp, a, rowScale, colScale); hopeless || poor && !symmetric {
		rowOf, an.colScale = match(s, a, an.options.Singular)
		if symmetricPattern && !symmetric {
			// A matching would spoil the pattern's symmetry, and its scaling may be enough.
			rowScale, colScale = equilibrate(tmp, a, false, an.colScale)
			_, hopeless = judgeDiagonal(tmp, a, rowScale, colScale)
		}
		if hopeless || !symmetricPattern {
			an.Matched, an.options.Symmetric = true, false
			return rowOf
		}
	}
	rowOf = work.Make[int32](tmp, a.Rows())
	for i := range rowOf {
		rowOf[i] = int32(i)
	}
	return rowOf
}

// transpose is the pattern of Aᵀ, and where each of its entries is among the values of A.
type transpose struct {
	Pattern
	source []int32
}

func transposed(s *work.Scope, a Pattern) transpose {
	n := a.Rows()
	next := work.Filled[int32](s, n+2, 0)
	rows, source := work.Make[int32](s, len(a.Columns)), work.Make[int32](s, len(a.Columns))
	for i := int32(0); int(i) < n && !s.Poll(int(i)); i++ {
		for _, j := range a.row(i) {
			next[j+2]++
		}
	}
	for j := 1; j < len(next); j++ {
		next[j] += next[j-1]
	}
	for i := int32(0); int(i) < n && !s.Poll(int(i)); i++ {
		for k := a.Offsets[i]; k < a.Offsets[i+1]; k++ {
			at := &next[a.Columns[k]+1]
			rows[*at], source[*at] = i, k
			*at++
		}
	}
	if s.Failed() {
		return transpose{}
	}
	return transpose{Pattern{next[:n+1], rows}, source}
}

// symmetrised returns the graph of B + Bᵀ, where row j of B is row rowOf[j] of a, and at is aᵀ.
func symmetrised(s *work.Scope, a, at Pattern, rowOf []int32) order.Graph {
	n := a.Rows()
	s.CheckEntries(2 * len(a.Columns))
	g := order.Graph{Offsets: work.Filled[int32](s, n+1, 0), Adjacent: work.Make[int32](s, 2*len(a.Columns))[:0]}
	colOf, seen := inverted(s, rowOf), work.Filled[int32](s, n, -1)
	for j := int32(0); int(j) < n && !s.Poll(int(j)); j++ {
		for _, k := range a.row(rowOf[j]) {
			seen[k], g.Adjacent = j, append(g.Adjacent, k)
		}
		for _, i := range at.row(j) {
			if seen[colOf[i]] != j {
				g.Adjacent = append(g.Adjacent, colOf[i])
			}
		}
		g.Offsets[j+1] = int32(len(g.Adjacent))
	}
	return g
}

func inverted(s *work.Scope, permutation []int32) []int32 {
	inverse := work.Make[int32](s, len(permutation))
	if s.Failed() {
		return nil
	}
	for i, j := range permutation {
		inverse[j] = int32(i)
	}
	return inverse
}
