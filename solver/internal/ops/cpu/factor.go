package cpu

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// inverter inverts the diagonal blocks of one thread.
type inverter struct {
	n                 int
	m                 []float64 // a copy of the block
	rowScale, colSize []float64 // see equilibrate
}

func newInverter(n int) inverter {
	return inverter{n, make([]float64, n*n), make([]float64, n), make([]float64, n)}
}

// equilibrate takes each row's largest entry in rowScale, and leaves its reciprocal. It finds the size
// of each of the block's columns in the scaled rows, since unknowns may be in very different units.
func (v *inverter) equilibrate() {
	for r, largest := range v.rowScale {
		v.rowScale[r] = 0
		if finite(1 / largest) {
			v.rowScale[r] = 1 / largest
		}
	}
	for c := range v.n {
		size := 0.0
		for r := 0; r < v.n && v.n > 1; r++ {
			size = max(size, math.Abs(v.m[r*v.n+c])*v.rowScale[r])
		}
		v.colSize[c] = cmp.Or(size, 1)
	}
}

// load copies block k of a strip, or zeros if k is negative.
func (v *inverter) load(strip csr.Strip, k int) {
	clear(v.m)
	for r := 0; r < v.n && k >= 0; r++ {
		copy(v.m[r*v.n:][:v.n], strip.Row(r)[k*v.n:])
	}
}

// invert sets x to the block's inverse, by Gauss-Jordan elimination with partial pivoting on
// equilibrated rows. It replaces a tiny pivot if patch, and otherwise counts it and zeroes its row of x.
func (v *inverter) invert(x []float64, patch bool) (zeros int) {
	n, m := v.n, v.m
	clear(x)
	for r, scale := range v.rowScale {
		x[r*n+r] = scale
		for c := range n {
			m[r*n+c] *= scale
		}
	}
	for k := range n {
		p := k
		for r := k + 1; r < n; r++ {
			if math.Abs(m[r*n+k]) > math.Abs(m[p*n+k]) {
				p = r
			}
		}
		scale := 1 / m[p*n+k]
		switch {
		case math.Abs(m[p*n+k]) > ops.TinyPivot*v.colSize[k]:
		case patch:
			p, scale = k, 1/v.colSize[k]
		default:
			p, scale = k, 0
			zeros++
		}
		for _, side := range [...][]float64{x, m} {
			for c := range n {
				side[p*n+c], side[k*n+c] = side[k*n+c], side[p*n+c]*scale
			}
		}
		for r := range n {
			if factor := m[r*n+k]; r != k && factor != 0 {
				for c := range n {
					m[r*n+c] -= factor * m[k*n+c]
					x[r*n+c] -= factor * x[k*n+c]
				}
			}
		}
	}
	return zeros
}

func (st stages) InvertDiagonal(_ *work.Scope, dst ops.Scalar, inverses ops.Vec, m ops.Matrix, l1 bool) {
	a, inverse, n := matrix(m), floats(inverses), m.Block.Rows()
	var mu sync.Mutex
	defect := 0.0
	st.each(m, func(lo, hi int) {
		v, first := newInverter(n), 0.0
		for i := lo; i < hi; i++ {
			columns, strip := a.Node(i)
			v.load(strip, slices.Index(columns, int32(i)))
			empty := 0
			for r := range n {
				own := v.m[r*n:][:n]
				if l1 {
					own[r] += withSign(absSum(strip.Row(r))-absSum(own), own[r])
				}
				v.rowScale[r] = largestOf(own)
				empty += int(when(v.rowScale[r] == 0 && largestOf(strip.Row(r)) == 0))
			}
			v.equilibrate()
			if v.invert(inverse[i*n*n:][:n*n], false) > empty {
				first = max(first, ops.BadDiagonal.Encode(i, a.Rows))
			}
		}
		mu.Lock()
		defer mu.Unlock()
		defect = max(defect, first)
	})
	st.store(dst, defect)
}

// eliminator factors the nodes of one thread.
type eliminator struct {
	inverter
	a, scaled csr.Matrix
	inverse   []float64
	colour    []int32
	update    ops.Elimination
	places    []int32 // by column: its place in the current node, or −1
	earlier   []int32 // the places of the node's blocks of L
	column    []float64
	row       []float64 // by column: the current row of a scalar matrix
}

// Factor works on scaled in place: a node is eliminated, and then multiplied by its D⁻¹.
func (st stages) Factor(s *work.Scope, scaled, inverse ops.Vec, m ops.Matrix, c ops.Colouring, update ops.Elimination) {
	if s.Failed() {
		return
	}
	tmp := s.Direct()
	defer tmp.Close()
	a, n := matrix(m), m.Block.Rows()
	all, longest := make([]eliminator, s.Team.Size()), a.MaxLen()
	for w := range all {
		all[w] = eliminator{
			newInverter(n), a, withValues(m, scaled), floats(inverse), ints(c.Of), update,
			work.Filled[int32](tmp, a.Cols, -1), work.Make[int32](tmp, longest), make([]float64, n), work.Filled(tmp, a.Cols*int(when(n == 1)), 0.0),
		}
	}
	for i := 0; c.Classes == nil && i < a.Rows && !s.Poll(i); i++ {
		all[0].factor(int32(i))
	}
	for _, class := range c.Classes {
		st.Split(class.Len, rowCost(m)*rowCost(m), func(w, lo, hi int) {
			for _, i := range ints(class)[lo:hi] {
				all[w].factor(i)
			}
		})
	}
}

// before reports whether node j is eliminated before node i. A ghost never is.
func (f *eliminator) before(j, i int32) bool {
	return int(j) < f.a.Rows && csr.Rank(f.colour, j) < csr.Rank(f.colour, i)
}

func (f *eliminator) factor(i int32) {
	n := f.n
	columns, strip := f.scaled.Node(int(i))
	_, original := f.a.Node(int(i))
	copy(strip.Values, original.Values)
	own := slices.Index(columns, i)
	f.load(strip, own)
	for r := range n {
		f.rowScale[r] = largestOf(strip.Row(r))
	}
	f.equilibrate()
	switch {
	case f.update == ops.NoEntries:
	case n == 1:
		f.eliminateScalars(i, columns, strip.Values)
	default:
		f.eliminate(i, columns, strip)
	}
	inverse := f.inverse[int(i)*n*n:][:n*n]
	f.invert(inverse, true)
	if n == 1 {
		for k := range strip.Values {
			strip.Values[k] *= inverse[0]
		}
		return
	}
	for c := range strip.Stride {
		for r := range n {
			f.column[r] = strip.Values[r*strip.Stride+c]
		}
		for r := range n {
			sum := 0.0
			for p, v := range f.column {
				sum += inverse[r*n+p] * v
			}
			strip.Values[r*strip.Stride+c] = sum
		}
	}
}

// lower lists the places of node i's blocks of L, in the order of elimination.
func (f *eliminator) lower(i int32, columns []int32) []int32 {
	earlier := f.earlier[:0]
	for p, j := range columns {
		if f.before(j, i) {
			earlier = append(earlier, int32(p))
		}
	}
	slices.SortStableFunc(earlier, func(p, q int32) int { return int(csr.Rank(f.colour, columns[p]) - csr.Rank(f.colour, columns[q])) })
	return earlier
}

// eliminateScalars is eliminate with no test in its inner loop. It subtracts whole rows from f.row, and
// takes back only the entries that are on the pattern, each once no row is left to change it.
func (f *eliminator) eliminateScalars(i int32, columns []int32, values []float64) {
	row, all := f.row, f.update == ops.AllEntries
	for p, j := range columns {
		row[j] = values[p]
	}
	row[i] = f.m[0]
	for _, p := range f.lower(i, columns) {
		if all {
			values[p] = row[columns[p]]
		}
		multiplier := values[p]
		others, upper := f.scaled.Row(int(columns[p]))
		for q, j := range others {
			row[j] -= multiplier * upper[q]
		}
	}
	f.m[0] = row[i]
	for p, j := range columns {
		if all && int(j) < f.a.Rows && f.before(i, j) {
			values[p] = row[j]
		}
	}
}

// eliminate sets Aᵢⱼ = Aᵢⱼ − Aᵢₖ·Dₖ⁻¹Aₖⱼ for each earlier node k in turn, and each j after k. The diagonal block is in f.m.
func (f *eliminator) eliminate(i int32, columns []int32, strip csr.Strip) {
	n := f.n
	for p, j := range columns {
		if f.update == ops.AllEntries && int(j) < f.a.Rows {
			f.places[j] = int32(p)
		}
	}
	for _, p := range f.lower(i, columns) {
		k := columns[p]
		others, upper := f.scaled.Node(int(k))
		for q, j := range others {
			switch {
			case j == i:
				subtractProduct(csr.Strip{Values: f.m, Stride: n}, strip.From(int(p)*n), upper.From(q*n), n)
			case f.places[j] >= 0 && f.before(k, j):
				subtractProduct(strip.From(int(f.places[j])*n), strip.From(int(p)*n), upper.From(q*n), n)
			}
		}
	}
	for _, j := range columns {
		f.places[j] = -1
	}
}

// subtractProduct sets C = C − AB, for the first n×n block of each strip.
func subtractProduct(c, a, b csr.Strip, n int) {
	for r := range n {
		to := c.Values[r*c.Stride:][:n]
		for p, factor := range a.Values[r*a.Stride:][:n] {
			for q, v := range b.Values[p*b.Stride:][:n] {
				to[q] -= factor * v
			}
		}
	}
}
