package gpu

import (
	"math"
	"math/bits"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// firstRun is how many entries the first pass of Transpose's sort puts in order.
const firstRun = 64

func (k *kernels) CountRows(dst ops.Vec, a ops.Matrix, rows int) {
	k.overTeams("count_rows", rows, teamShift(meanLen(a))).matrix(a).reduce(dst.At(0))
}

func (k *kernels) Transpose(s *work.Scope, a ops.Matrix) ops.Matrix {
	return k.byScalars(s, a.Block.Transposed(), a, ops.Matrix{}, func(s *work.Scope, a, _ ops.Matrix) ops.Matrix { return k.transpose(s, a) })
}

func (k *kernels) transpose(s *work.Scope, a ops.Matrix) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	counts := newInts(s, a.Cols+1)
	k.overItems("clear", a.Cols).ints(counts).run()
	k.overRows("count_columns", a).ints(counts).run()
	k.overItems("longest", a.Cols).ints(counts).reduce(k.sizes.At(0))
	longest := int(k.readSizes(1)[0])
	out := k.fromCounts(s, a.Rows, counts, a.Block)

	// The passes go to and fro between two copies, and the last must end in out.
	entries, merges := out.Columns.Len, bits.Len(uint(max(longest-1, 0)/firstRun))
	from, to := ops.Matrix{Offsets: counts, Columns: newInts(tmp, entries), Values: newVec(tmp, entries)}, out
	if merges%2 == 1 {
		from, to = to, from
	}
	next, owner := k.copyOf(tmp, counts), newInts(tmp, entries)
	k.overRows("scatter", a).matrix(from).ints(next).ints(owner).run()
	for pass := range merges + 1 {
		k.overItems("sort_runs", entries).matrix(from).matrix(to).ints(owner).word(firstRun << pass).flag(pass > 0).run()
		from, to = to, from
	}
	return k.result(out)
}

func (k *kernels) SpAdd(s *work.Scope, a, b ops.Matrix) ops.Matrix {
	return k.byScalars(s, a.Block, a, b, func(s *work.Scope, a, b ops.Matrix) ops.Matrix {
		return k.build(s, "spadd", a.Rows, a.Cols, (meanLen(a)+meanLen(b))/4, func(l *launch) { l.matrix(a).matrix(b) })
	})
}

// productLanes sizes the teams of AB: most of a row of b at a time, and room for nearly as many entries as a row of a has.
func productLanes(a, b ops.Matrix) int { return max(meanLen(b)*3/4, meanLen(a)/8) }

func (k *kernels) SpGEMM(s *work.Scope, a, b ops.Matrix) ops.Matrix {
	return k.byScalars(s, a.Block.Times(b.Block), a, b, func(s *work.Scope, a, b ops.Matrix) ops.Matrix {
		return k.build(s, "spgemm", a.Rows, b.Cols, productLanes(a, b), func(l *launch) { l.matrix(a).matrix(b) })
	})
}

func (k *kernels) Galerkin(s *work.Scope, r, a, p ops.Matrix) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	return k.SpGEMM(s, r, k.SpGEMM(tmp, a, p))
}

// countLabels returns, with room for a total, whether each label is from lo to hi.
func (k *kernels) countLabels(s *work.Scope, label ops.Vec, lo, hi float64) ops.Ints {
	counts := newInts(s, label.Len+1)
	k.overItems("count_labels", label.Len).vecs(label).num(lo).num(hi).ints(counts).run()
	return counts
}

func (k *kernels) Enumerate(s *work.Scope, label ops.Vec, which, first float64) int {
	tmp := s.Sub()
	defer tmp.Close()
	offsets := k.countLabels(tmp, label, which, which)
	k.scan(k.sizes.At(0), offsets)
	k.overItems("enumerate", label.Len).vecs(label).num(which).num(first).ints(offsets).run()
	return int(k.readSizes(1)[0])
}

func (k *kernels) Tentative(s *work.Scope, cols int, label, weights ops.Vec, block ops.Block) ops.Matrix {
	out := k.fromCounts(s, cols, k.countLabels(s, label, 0, math.Inf(1)), block)
	k.overItems("tentative", label.Len).vecs(label, weights).matrix(out).size(block.Len()).run()
	return k.result(out)
}

func (k *kernels) Colour(s *work.Scope, a ops.Matrix) ops.Colouring {
	if a.Rows == 0 {
		return ops.Colouring{}
	}
	tmp := s.Sub()
	defer tmp.Close()
	t, colour, next := k.Transpose(tmp, a), newVec(tmp, a.Rows), newVec(tmp, a.Rows)
	k.Fill(colour, ops.Undecided)
	for left := a.Rows; left > 0; left = int(k.readSizes(1)[0]) {
		k.overRows("colour_round", a).matrix(t).vecs(next, colour).reduce(k.sizes.At(0))
		colour, next = next, colour
	}
	k.Amax(k.sizes.At(0), colour)
	colours := int(k.readSizes(1)[0]) + 1

	// As a matrix, the colouring has each point's colour, and its transpose each colour's points.
	byPoint := k.Tentative(tmp, colours, colour, ops.Vec{}, ops.Block{})
	byColour := k.Transpose(tmp, byPoint)
	c, points := ops.Colouring{Of: k.copyOf(s, byPoint.Columns)}, k.copyOf(s, byColour.Columns)
	offsets := make([]int32, colours+1)
	k.Download(hostmem.Bytes(offsets), byColour.Offsets.Ptr)
	if s.Failed() {
		return ops.Colouring{}
	}
	for i := range colours {
		c.Classes = append(c.Classes, points.Slice(int(offsets[i]), int(offsets[i+1])))
	}
	return c
}

func (k *kernels) Triangular(s *work.Scope, a ops.Matrix, colour ops.Ints, nodeRows int, upper bool) ops.Matrix {
	a.Cols = a.Rows
	return k.marked(s, ops.Graph{Matrix: a}, func(g ops.Graph) { k.overGraph("mark_triangular", g).ints(colour).size(nodeRows).flag(upper).run() })
}
