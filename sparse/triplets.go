package sparse

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sparse/internal/csr"
)

// FromTriplets makes a matrix from coordinate (COO) form: values[k] is added to
// row i[k], column j[k]. The triplets may come in any order. Repeated ones are
// summed in the order given, and zeros stay in the pattern. It leaves the slices
// as they are.
//
// The matrix remembers the entry that each triplet went to. WithValues and
// Assembly use that to assemble new values with no sorting.
func FromTriplets(rows, cols int, i, j []int32, values []float64) (*CSR, error) {
	if err := checkSize(rows, cols); err != nil {
		return nil, err
	}
	if err := checkTriplets(rows, cols, i, j, values); err != nil {
		return nil, err
	}
	return fromTriplets(rows, cols, i, j, values, nil)
}

// RowsFromTriplets is FromTriplets for one rank's rows. The rows i are counted
// from the rank's first, and the columns j are those of the whole matrix.
func RowsFromTriplets(rows, cols int, i []int32, j []int64, values []float64) (*Rows, error) {
	if rows < 0 || rows > MaxSize || cols < 0 {
		return nil, invalid("the size is %d×%d, but neither side may be negative, and the most rows are %d", rows, cols, MaxSize)
	}
	if err := checkTriplets(rows, cols, i, j, values); err != nil {
		return nil, err
	}
	used, short := csr.Compact(j)
	compact, err := fromTriplets(rows, len(used), i, short, values, used)
	if err != nil {
		return nil, err
	}
	return adoptRows(cols, compact, used), nil
}

func checkTriplets[T int32 | int64](rows, cols int, i []int32, j []T, values []float64) error {
	if len(i) != len(j) || len(i) != len(values) {
		return invalid("triplets need as many of each, but there are %d rows, %d columns and %d values", len(i), len(j), len(values))
	}
	if len(i) > MaxSize {
		return invalid("there are %d triplets, over the limit of %d", len(i), MaxSize)
	}
	for k, v := range values {
		if i[k] < 0 || int(i[k]) >= rows || j[k] < 0 || int64(j[k]) >= int64(cols) {
			return invalid("triplet %d is at row %d, column %d, outside the %d×%d matrix counted from 0", k, i[k], j[k], rows, cols)
		}
		if !csr.Finite(v) {
			return invalid("triplet %d, at row %d, column %d: the value is %v", k, i[k], j[k], v)
		}
	}
	return nil
}

// fromTriplets calls column j names[j] in its errors, if there are names.
func fromTriplets(rows, cols int, i, j []int32, values []float64, names []int64) (*CSR, error) {
	offsets, byRow := groupBy(i, rows)
	a := csr.Arrays{Rows: rows, Cols: cols, Offsets: offsets, Columns: make([]int32, len(i)), Values: make([]float64, len(i))}
	for at, k := range byRow {
		a.Columns[at], a.Values[at] = j[k], values[k]
	}
	sorted := make([]int32, len(i))
	a.Normalize(sorted)
	if err := checkValues(&a, names); err != nil { // a sum can overflow
		return nil, err
	}
	places := make([]int32, len(i))
	for at, k := range byRow {
		places[k] = sorted[at]
	}
	if len(a.Values) < len(i) { // let go of the room that the repeats took
		a.Columns, a.Values = slices.Clone(a.Columns), slices.Clone(a.Values)
	}
	return (*CSR)(csr.Adopt(a, places)), nil
}

// groupBy is a counting sort of keys from 0 up to n. The positions that hold key
// g are members[offsets[g]:offsets[g+1]], in rising order.
func groupBy(keys []int32, n int) (offsets, members []int32) {
	// Key g is counted at g+2. Summed, next[g+1] is where its group starts, and once that is filled, where it ends.
	next := make([]int32, n+2)
	for _, g := range keys {
		next[int(g)+2]++
	}
	for g := 2; g < len(next); g++ {
		next[g] += next[g-1]
	}
	members = make([]int32, len(keys))
	for k, g := range keys {
		members[next[g+1]] = int32(k)
		next[g+1]++
	}
	return next[: n+1 : n+1], members
}

// Assembly is the map between the triplets that a matrix was made from and its
// stored entries. A Newton or time-stepping loop makes it once, and then sums
// each step's values through it. It never changes, so goroutines may share it.
// The zero value and a nil pointer are the map of no triplets.
type Assembly struct {
	entries           []int32 // the entry of each triplet
	offsets, triplets []int32 // the triplets of each entry
}

// NewAssembly returns the map of a. For a matrix from NewCSR or NewRows, the
// triplets are the values as they were given. For any other that was not made
// from triplets, each entry is a triplet of its own.
func NewAssembly(a Matrix) (*Assembly, error) {
	if errs.Missing(a) {
		return nil, invalid("there is no matrix to take the map of")
	}
	m, _, ok := compact(a)
	if !ok {
		return nil, invalid("a map is for a *CSR or a *Rows, such as a part of this %T", a)
	}
	_, entries := (*csr.Matrix)(m).Parts()
	if entries == nil {
		entries = make([]int32, m.Nonzeros())
		for k := range entries {
			entries[k] = int32(k)
		}
	}
	offsets, triplets := groupBy(entries, m.Nonzeros())
	return &Assembly{entries, offsets, triplets}, nil
}

// Entries returns, for each triplet, the place of its entry among the matrix's
// stored values. The slice is the map's own: do not change it.
func (m *Assembly) Entries() []int32 {
	if m == nil {
		return nil
	}
	return m.entries
}

// inverse gives the triplets of each entry e, in rising order, as triplets[offsets[e]:offsets[e+1]].
func (m *Assembly) inverse() (offsets, triplets []int32) {
	if m == nil || m.offsets == nil {
		return []int32{0}, nil
	}
	return m.offsets, m.triplets
}

// Sum sets the value of each stored entry to the sum of its triplets' values, with
// the bits that FromTriplets would give. It takes linear time and allocates nothing.
// The slices must not overlap. A sum that is not finite is an error.
func (m *Assembly) Sum(entries, values []float64) error {
	offsets, triplets := m.inverse()
	if len(values) != len(triplets) || len(entries) != len(offsets)-1 {
		return invalid("the map sums %d triplets into %d entries, not %d into %d", len(triplets), len(offsets)-1, len(values), len(entries))
	}
	if len(values) > 0 && &entries[0] == &values[0] {
		return invalid("the entries cannot overwrite the values that they are summed from")
	}
	scatterSum(entries, m.Entries(), values)
	for e, sum := range entries {
		if !csr.Finite(sum) {
			return notFinite(triplets[offsets[e]:offsets[e+1]], values)
		}
	}
	return nil
}

// scatterSum sets each of sums to the total of the values whose place it is.
func scatterSum(sums []float64, places []int32, values []float64) {
	for e := range sums {
		sums[e] = math.Copysign(0, -1) // −0 + v is v, even for v = −0
	}
	for k, v := range values {
		sums[places[k]] += v
	}
}

// notFinite says why the sum of a group of triplets is not finite.
func notFinite(group []int32, values []float64) error {
	for _, k := range group {
		if !csr.Finite(values[k]) {
			return invalid("triplet %d: the value is %v", k, values[k])
		}
	}
	return invalid("the sum of triplet %d and its repeats overflows", group[0])
}
