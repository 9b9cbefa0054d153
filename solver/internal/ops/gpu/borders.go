package gpu

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// ofBorders takes the kernel from borders.cu.
func (l *launch) ofBorders() *launch {
	l.module = bordersModule
	return l
}

func (l *launch) renumbering(by ops.Renumbering) *launch {
	return l.pair(by.Own.Lo, by.Own.Hi).pair(int(uint32(by.Shift)), by.From.Len).ints(by.From).ints(by.To)
}

// Distinct brings to the host only those words of a bit set that are not zero.
func (k *kernels) Distinct(s *work.Scope, v ops.Ints, limit int, skip ops.Range) []int32 {
	if v.Len == 0 {
		return nil
	}
	tmp := s.Sub()
	defer tmp.Close()
	words := newInts(tmp, ceilDiv(limit, 32))
	list := newVec(tmp, min(words.Len, v.Len))
	k.overItems("clear", words.Len).ints(words).run()
	k.overItems("set_bits", v.Len).ofBorders().ints(v).pair(skip.Lo, skip.Hi).ints(words).run()
	k.Fill(k.sizes, 0)
	k.overItems("list_words", words.Len).ofBorders().ints(words).vecs(list, k.sizes).run()
	found := work.Make[int64](tmp, int(math.Float64bits(k.readSizes(1)[0])))
	k.Download(hostmem.Bytes(found), list.Ptr)
	slices.Sort(found)
	return csr.SetBits(s, len(found), func(i int) (int32, uint32) { return int32(found[i] >> 32), uint32(found[i]) })
}

func (k *kernels) Renumber(v ops.Ints, by ops.Renumbering) {
	k.overItems("renumber", v.Len).ofBorders().ints(v).renumbering(by).run()
}

// gatherRows returns the listed rows of a with b below it. It has b's columns and blocks.
func (k *kernels) gatherRows(s *work.Scope, sources ops.Ints, a ops.Matrix, by ops.Renumbering, b ops.Matrix) ops.Matrix {
	counts := newInts(s, sources.Len+1)
	k.overItems("gather_count", sources.Len).ofBorders().ints(sources).matrix(a).matrix(b).size(a.Rows).ints(counts).run()
	out := k.fromCounts(s, b.Cols, counts, b.Block)
	k.overRows("gather_fill", out).ofBorders().size(b.Block.Len()).ints(sources).matrix(a).matrix(b).size(a.Rows).renumbering(by).run()
	return k.result(out)
}

func (k *kernels) SelectRows(s *work.Scope, a ops.Matrix, rows ops.Ints) ops.Matrix {
	return k.gatherRows(s, rows, ops.Matrix{}, ops.Renumbering{}, a)
}

func (k *kernels) Splice(s *work.Scope, rows int, a ops.Matrix, by ops.Renumbering, at ops.Ints, b ops.Matrix) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	sources := newInts(tmp, rows)
	k.overItems("sources_above", rows).ofBorders().size(a.Rows).ints(sources).run()
	k.overItems("sources_below", b.Rows).ofBorders().size(a.Rows).ints(at).size(rows - b.Rows).ints(sources).run()
	return k.gatherRows(s, sources, a, by, b)
}

func (k *kernels) OffDiagonal(s *work.Scope, a ops.Matrix, own int) ops.OffDiagonal {
	tmp := s.Sub()
	defer tmp.Close()
	starts, places := newInts(tmp, a.Rows+1), newInts(tmp, a.Rows+1)
	k.overRows("off_diagonal_count", a).ofBorders().size(own).ints(starts).ints(places).run()
	k.scan(k.sizes.At(0), starts)
	k.scan(k.sizes.At(1), places)
	sizes := k.readSizes(2)
	entries, rows := int(sizes[0]), int(sizes[1])
	out := ops.OffDiagonal{
		Matrix:  ops.Matrix{Rows: rows, Cols: a.Cols, Offsets: newInts(s, rows+1), Columns: newInts(s, entries), Values: newVec(s, entries)},
		Targets: newInts(s, rows), Sources: newInts(s, entries),
	}
	k.overItems("clear", 1).ints(out.Offsets).run()
	k.overRows("off_diagonal_fill", a).ofBorders().size(own).ints(starts).ints(places).matrix(out.Matrix).ints(out.Targets).ints(out.Sources).run()
	if s.Failed() {
		return ops.OffDiagonal{}
	}
	return out
}

func (k *kernels) ForeignLabels(s *work.Scope, label ops.Vec, lo, hi float64) ops.Vec {
	tmp := s.Sub()
	defer tmp.Close()
	places := newInts(tmp, label.Len+1)
	k.overItems("foreign_count", label.Len).ofBorders().vecs(label).num(lo).num(hi).ints(places).run()
	k.scan(k.sizes.At(0), places)
	foreign := newVec(s, int(k.readSizes(1)[0]))
	k.overItems("foreign_fill", label.Len).ofBorders().vecs(label).ints(places).vecs(foreign).run()
	return foreign
}

func (k *kernels) Relabel(label ops.Vec, lo, hi float64, from, to ops.Vec) {
	k.overItems("relabel", label.Len).ofBorders().vecs(label).num(lo).num(hi).size(from.Len).vecs(from, to).run()
}
