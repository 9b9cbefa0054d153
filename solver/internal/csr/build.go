package csr

import (
	"math"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	// partCost is the work in one part of a Build, in entries read.
	partCost = 1 << 17
	// sampleGap is how many rows each sampled one stands for.
	sampleGap = 48
	// waveRoom is how many entries are staged at a time for each thread, and waveParts the fewest parts that it gets.
	waveRoom, waveParts = 1 << 17, 4
)

// part is a run of rows, and the room in which it stages them.
type part struct {
	lo, hi     int
	from, room int
	staged     int // rows from here on did not fit
}

// FastRows makes rows from lo on, as a Build's fill would but faster, until it meets hi, a row that it cannot
// make, or the end of the room. It lays them end to end, and puts the length of row i in counts[i].
type FastRows func(lo, hi int, counts, columns []int32, values []float64) (next, entries int)

// builder is one Build.
type builder struct {
	Matrix
	s    *work.Scope
	held *work.Scope // has the matrix's entries
	fill func(r *Accumulator, i int)
	fast FastRows
	all  []Accumulator
}

// Build returns the matrix whose row i is what fill adds to an empty accumulator.
// It calls fill from several threads. cost is about the number of entries that one call reads.
//
// Counting the rows first would double the work, and staging them all the memory. Instead a
// sample of them says how much room each part needs. The parts are staged there a wave at a
// time and then moved to their places, and only the rows that do not fit are made twice.
func Build(s *work.Scope, rows, cols, cost int, fill func(r *Accumulator, i int)) Matrix {
	return BuildFast(s, rows, cols, cost, fill, nil)
}

// BuildFast is Build, and leaves to fill only what fast, unless nil, does not make.
func BuildFast(s *work.Scope, rows, cols, cost int, fill func(r *Accumulator, i int), fast FastRows) Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	b := builder{Matrix{Rows: rows, Cols: cols, Offsets: work.Make[int32](s, rows+1)}, s, s.Sub(), fill, fast, Accumulators(tmp, cols)}
	parts := b.sample(cost)
	waves, widest, ahead := inWaves(parts, s.Team.Size())
	columns, values := work.Make[int32](tmp, widest), work.Make[float64](tmp, widest)
	if s.Failed() {
		return Matrix{}
	}
	b.Offsets[0] = 0
	total, behind := 0, 0 // the entries so far, and the room that they had
	for _, wave := range waves {
		b.each(wave, func(p *part, r *Accumulator) { b.stage(p, r, columns[p.from:][:p.room], values[p.from:][:p.room]) })
		last, before := wave[len(wave)-1], total
		for i := wave[0].lo; i < last.hi; i++ {
			total += int(b.Offsets[i+1])
			b.Offsets[i+1] = int32(total)
		}
		behind, ahead = behind+last.from+last.room, ahead-last.from-last.room
		s.CheckEntries(total)
		if total > len(b.Columns) {
			b.grow(before, total+int(float64(ahead)*max(1, float64(total)/float64(behind+1))))
		}
		b.each(wave, func(p *part, r *Accumulator) { b.place(p, r, columns[p.from:], values[p.from:]) })
		if s.Failed() {
			return Matrix{}
		}
	}
	b.Columns, b.Values = b.Columns[:total], b.Values[:total]
	return b.Matrix
}

func (b *builder) each(parts []part, fn func(p *part, r *Accumulator)) {
	b.s.Split(len(parts), math.MaxInt32, func(w, k, _ int) { fn(&parts[k], &b.all[w]) })
}

// sample divides the rows into parts, and gives each a tenth more room than it seems to need.
func (b *builder) sample(cost int) []part {
	step := max(partCost/max(cost, 1), (b.Rows+work.MaxChunks-1)/work.MaxChunks, 1)
	parts := make([]part, (b.Rows+step-1)/step)
	for k := range parts {
		parts[k].lo, parts[k].hi = k*step, min(b.Rows, (k+1)*step)
	}
	b.each(parts, func(p *part, r *Accumulator) {
		for lo := p.lo; lo < p.hi; lo += sampleGap {
			n := min(sampleGap, p.hi-lo)
			b.fill(r, lo+int(ops.Random(int64(lo))*float64(n)))
			p.room += n * min(r.n, cost) // a sampled dense row must not stand for the others
			r.Reset()
		}
		p.room += p.room / 10
	})
	return parts
}

// inWaves groups the parts, and places each in its wave's room. It returns the most room that a wave needs, and that of all.
func inWaves(parts []part, threads int) (waves [][]part, widest, all int) {
	for len(parts) > 0 {
		n, room := 0, 0
		for ; n < len(parts) && (room < threads*waveRoom || n < threads*waveParts); n++ {
			parts[n].from = room
			room += parts[n].room
		}
		waves, parts, widest, all = append(waves, parts[:n]), parts[n:], max(widest, room), all+room
	}
	return waves, widest, all
}

// stage counts p's rows, and writes them until one does not fit.
func (b *builder) stage(p *part, r *Accumulator, columns []int32, values []float64) {
	counts, at := b.Offsets[1:], 0
	p.staged = p.hi
	for i := p.lo; i < p.hi; i++ {
		if b.fast != nil && i < p.staged {
			next, entries := b.fast(i, p.hi, counts, columns[at:], values[at:])
			i, at = next, at+entries
			if i == p.hi {
				return
			}
		}
		b.fill(r, i)
		counts[i] = int32(r.n)
		if i > p.staged || at+r.n > len(columns) {
			p.staged = min(p.staged, i)
			r.Reset()
			continue
		}
		r.moveTo(columns[at:], values[at:])
		at += int(counts[i])
	}
}

// grow gives the matrix room for so many entries, and keeps the first. Only a sample that
// was far too low makes it happen twice, and the room then grows by a half at least.
func (b *builder) grow(keep, entries int) {
	entries = min(max(entries, len(b.Columns)/2*3), math.MaxInt32)
	next := b.s.Sub()
	columns, values := work.Make[int32](next, entries), work.Make[float64](next, entries)
	b.s.For(keep, func(_, lo, hi int) {
		copy(columns[lo:hi], b.Columns[lo:hi])
		copy(values[lo:hi], b.Values[lo:hi])
	})
	b.held.Close()
	b.held, b.Columns, b.Values = next, columns, values
}

// place moves p's staged rows to their places, and makes the others there.
func (b *builder) place(p *part, r *Accumulator, columns []int32, values []float64) {
	lo, hi := b.Offsets[p.lo], b.Offsets[p.staged]
	copy(b.Columns[lo:hi], columns)
	copy(b.Values[lo:hi], values)
	for i := p.staged; i < p.hi; i++ {
		b.fill(r, i)
		r.moveTo(b.Row(i))
	}
}
