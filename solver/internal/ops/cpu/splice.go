package cpu

import (
	"sort"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// splicing says where each row of a Splice comes from.
type splicing struct {
	rows int
	a, b csr.Matrix
	at   []int32
}

// place is that of b's row k, and then the end.
func (p *splicing) place(k int) int {
	if k < len(p.at) {
		return int(p.at[k])
	}
	return p.rows - p.b.Rows + k
}

// each calls ofA for the runs of a's rows from lo up to hi, and ofB for the rows of b between them.
func (p *splicing) each(lo, hi int, ofA func(lo, hi int), ofB func(i, k int)) {
	for k := sort.Search(p.b.Rows, func(k int) bool { return p.place(k) >= lo }); lo < hi; k++ {
		i := min(p.place(k), hi)
		if end := min(i, p.a.Rows); lo < end {
			ofA(lo, end)
		}
		if i < hi {
			ofB(i, k)
		}
		lo = i + 1
	}
}

// counts returns the rows' lengths, for csr.FromCounts.
func (p *splicing) counts(s *work.Scope) []int32 {
	counts := work.Make[int32](s, p.rows+1)
	s.Split(p.rows, 1, func(_, lo, hi int) {
		clear(counts[lo+1 : hi+1])
		p.each(lo, hi, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				counts[i+1] = int32(p.a.Len(i))
			}
		}, func(i, k int) { counts[i+1] = int32(p.b.Len(k)) })
	})
	return counts
}

// growth returns how many entries the result has beyond a's, and whether no row is shorter than the one that it replaces.
func (p *splicing) growth() (entries int, steady bool) {
	for k := range p.b.Rows {
		more := p.b.Len(k)
		if i := p.place(k); i < p.a.Rows {
			more -= p.a.Len(i)
		}
		if more < 0 {
			return 0, false
		}
		entries += more
	}
	return entries, true
}

func (stages) Splice(s *work.Scope, rows int, a ops.Matrix, by ops.Renumbering, at ops.Ints, b ops.Matrix) ops.Matrix {
	s = s.Direct()
	p := &splicing{rows, matrix(a), matrix(b), ints(at)}
	c := csr.FromCounts(s, b.Cols, p.counts(s), b.Block)
	c.Each(s, func(_, lo, hi int) {
		p.each(lo, hi, func(lo, hi int) {
			dst, src := copyRows(&c, lo, &p.a, lo, hi)
			renumber(dst, src, &by)
		}, func(i, k int) { copy(copyRows(&c, i, &p.b, k, k+1)) })
	})
	return result(c)
}

// SpliceInPlace implements ops.Splicer. It uses the room that csr.Build leaves after a matrix's entries.
func (st stages) SpliceInPlace(s, owner *work.Scope, rows int, a ops.Matrix, by ops.Renumbering, at ops.Ints, b ops.Matrix) ops.Matrix {
	if s.Failed() {
		return ops.Matrix{}
	}
	p := &splicing{rows, matrix(a), matrix(b), ints(at)}
	more, steady := p.growth()
	c := ops.Matrix{Rows: rows, Cols: b.Cols, Block: b.Block, Columns: a.Columns, Values: a.Values}
	c.Columns.Len += more
	c.Values.Len = c.Columns.Len * b.Block.Len()
	if !steady || owner.Room(a.Columns.Ptr) < 4*c.Columns.Len || owner.Room(a.Values.Ptr) < 8*c.Values.Len {
		return st.Splice(s, rows, a, by, at, b)
	}
	s = s.Direct()
	s.CheckEntries(c.Values.Len)
	offsets := p.counts(s)
	csr.PrefixSum(s, offsets)
	st.Renumber(a.Columns, by)
	if s.Failed() {
		return ops.Matrix{}
	}
	s.Adopt(owner, a.Columns.Ptr)
	s.Adopt(owner, a.Values.Ptr)
	c.Offsets = intsAt(offsets)
	// No row moves towards the start, so from the end on each lands on rows that have moved already.
	to, hi := matrix(c), a.Rows
	for k := b.Rows - 1; k >= 0; k-- {
		i := p.place(k)
		if i+1 < hi {
			copy(copyRows(&to, i+1, &p.a, i+1, hi))
		}
		copy(copyRows(&to, i, &p.b, k, k+1))
		hi = min(hi, i)
	}
	return c
}
