package csr

import (
	"math"
	"math/bits"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/work"
)

// absent is the bits of a column that is not in the row. It is a NaN that no arithmetic on
// finite numbers gives. A separate flag would cost a store for each entry, and stores set the pace.
const absent = math.MaxUint64

// Accumulator gathers one sparse row, with its columns in the order that they came.
// It has a place for every column, and clears only those that a row has used.
type Accumulator struct {
	// Worker is the number of the thread that uses it.
	Worker int

	sums    []float64 // by column
	columns []int32   // the first n are the row's, and there is room for a stride more than all
	values  []float64
	n       int
	line    *line
	_       [64]byte // keeps two threads' n off one cache line
}

// Accumulators returns one accumulator of cols columns for each worker.
func Accumulators(s *work.Scope, cols int) []Accumulator { return Bounded(s, cols, cols) }

// Bounded is Accumulators for rows of at most so many entries.
func Bounded(s *work.Scope, cols, entries int) []Accumulator {
	all := make([]Accumulator, s.Team.Size())
	entries = min(entries, cols)
	gap, listGap := cols+64, entries+64 // which keeps two threads off one cache line
	sums := work.Filled(s, len(all)*gap, math.Float64frombits(absent))
	columns, values := work.Make[int32](s, len(all)*listGap), work.Make[float64](s, len(all)*listGap)
	lines := work.Make[uint8](s, len(all)*hostmem.SizeOf[line]())
	if s.Failed() {
		return nil
	}
	for w := range all {
		r := &all[w]
		r.Worker, r.sums = w, sums[w*gap:][:cols]
		r.line = hostmem.At[line](uint64(hostmem.Addr(&lines[w*hostmem.SizeOf[line]()])))
		r.columns, r.values = columns[w*listGap:][:entries+stride], values[w*listGap:][:entries]
	}
	return all
}

// Reset empties the row.
func (r *Accumulator) Reset() {
	for _, j := range r.columns[:r.n] {
		r.sums[j] = math.Float64frombits(absent)
	}
	r.n = 0
}

// Find returns the value in column j, or nil.
func (r *Accumulator) Find(j int32) *float64 {
	if math.Float64bits(r.sums[j]) == absent {
		return nil
	}
	return &r.sums[j]
}

// Add adds v to column j, which it makes if need be. It does not branch
// on whether the column is new, which no processor can predict.
func (r *Accumulator) Add(j int32, v float64) {
	old := math.Float64bits(r.sums[j])
	_, fresh := bits.Add64(old, 1, 0)
	r.sums[j], r.columns[r.n] = math.Float64frombits(old+fresh)+v, j
	r.n += int(fresh)
}

// At returns the value in column j, which it makes if need be.
func (r *Accumulator) At(j int32) *float64 {
	r.Add(j, 0)
	return &r.sums[j]
}

// AddRow adds scale times row i of a.
func (r *Accumulator) AddRow(scale float64, a *Matrix, i int) {
	columns, values := a.Row(i)
	for k, j := range columns {
		r.Add(j, float64(scale*values[k])) // rounded, as in AddRows
	}
}

// AddRows adds the given rows of a, each times its scale. This is most of set-up.
// The rows are short and uneven, so a loop over each would spend its time on
// mispredicted ends. They are lined up first, and then added in one long loop.
func (r *Accumulator) AddRows(rows []int32, scales []float64, a *Matrix) {
	for len(rows) > 0 {
		taken, entries := lineUp(r.line, rows, scales[:len(rows)], a)
		r.addLine(entries)
		if taken == 0 {
			r.AddRow(scales[0], a, int(rows[0]))
			taken = 1
		}
		rows, scales = rows[taken:], scales[taken:]
	}
}

// Take empties the row, and returns its entries, which last until the next change.
func (r *Accumulator) Take() ([]int32, []float64) {
	columns, values := r.columns[:r.n], r.values[:r.n]
	r.moveTo(columns, values)
	return columns, values
}

// moveTo is Take into the caller's memory.
func (r *Accumulator) moveTo(columns []int32, values []float64) {
	found, sums := r.columns[:r.n], r.sums
	columns, values = columns[:len(found)], values[:len(found)]
	for k, j := range found {
		columns[k], values[k] = j, sums[j]
		sums[j] = math.Float64frombits(absent)
	}
	r.n = 0
}

// Scale multiplies the row by k.
func (r *Accumulator) Scale(k float64) {
	for _, j := range r.columns[:r.n] {
		r.sums[j] *= k
	}
}
