package gpu

import (
	"math"
	"math/bits"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	scanTile = 4 * threads // THREADS·SCAN_RUN in scan.cuh
	// laneBits is the logarithm of the slots that each lane brings to its team's first table.
	laneBits = 3
	// sharedSlots is SHARED_SLOTS in build.cuh. Larger tables lie in global memory.
	sharedSlots = 2048
	// tableBudget bounds the slots of all those, unless one row needs more.
	tableBudget = 1 << 22
)

// scan turns counts, which are all but the last of v, into offsets, and sets total.
func (k *kernels) scan(total ops.Scalar, v ops.Ints) {
	stretch := ceilDiv(v.Len, maxPartials*scanTile) * scanTile
	blocks := ceilDiv(v.Len, stretch)
	k.kernel("scan_sums", blocks).size(v.Len - 1).size(stretch).ints(v).reduce(total)
	k.kernel("scan_apply", blocks).size(v.Len - 1).size(stretch).ints(v).vecs(k.partials).run()
}

// fromCounts returns a matrix, with no entries written yet, whose offsets start out as its rows' lengths.
func (k *kernels) fromCounts(s *work.Scope, cols int, offsets ops.Ints, block ops.Block) ops.Matrix {
	k.scan(k.sizes.At(0), offsets)
	entries := int(k.readSizes(1)[0])
	s.CheckEntries(entries * block.Len())
	return ops.Matrix{Rows: offsets.Len - 1, Cols: cols, Block: block, Offsets: offsets, Columns: newInts(s, entries), Values: newVec(s, entries*block.Len())}
}

// result is a, unless the job has failed.
func (k *kernels) result(a ops.Matrix) ops.Matrix {
	if k.job.Failed() {
		return ops.Matrix{}
	}
	return a
}

func (k *kernels) copyOf(s *work.Scope, v ops.Ints) ops.Ints {
	c := newInts(s, v.Len)
	k.Memcpy(c.Ptr, v.Ptr, 4*v.Len)
	return c
}

// gathered returns the part of list that a kernel fills. run launches that, with the 64-bit counter that it must advance.
func (k *kernels) gathered(list ops.Ints, run func(count ops.Vec)) ops.Ints {
	k.Fill(k.sizes, 0)
	run(k.sizes)
	return list.Slice(0, int(math.Float64bits(k.readSizes(1)[0])))
}

// tier is some rows, and the hash tables with which to build them: see build.cuh.
type tier struct {
	rows        int
	list        ops.Ints // absent in the first tier, which has them all
	shift, bits int      // of a team's lanes, and of a table's slots
}

// above is the tier for the rows that t could not hold. Its tables are four times
// as large, so that none is out of proportion to its row.
func (t tier) above(list ops.Ints) tier {
	return tier{list.Len, list, min(t.shift+2, warpShift), t.bits + 2}
}

// startTier starts the launch of a kernel of build.cuh on t's rows, as far as its tables, which go in s.
func (k *kernels) startTier(s *work.Scope, name string, t tier) *launch {
	warps, slots := ceilDiv(t.rows, warp>>t.shift), warp>>t.shift<<t.bits
	perBlock, tables := sharedSlots/slots, ops.Vec{}
	if slots > sharedSlots {
		perBlock, warps = 1, min(warps, max(tableBudget/slots, 1))
		tables = newVec(s, warps*slots/8*15) // table_words
	}
	return k.kernel(name, ceilDiv(warps, perBlock)).pair(t.rows, t.shift).ints(t.list).pair(perBlock, t.bits).vecs(tables)
}

// build returns the matrix that a kernel of build.cuh makes, with teams of at least so many lanes. A lane
// takes one entry of a list at a time, and has room for six of the row's. args adds the arguments that follow Build.
func (k *kernels) build(s *work.Scope, name string, rows, cols, lanes int, args func(*launch)) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	run := func(t tier, to ops.Matrix, spilled ops.Ints, spills ops.Vec) {
		scratch := tmp.Sub()
		defer scratch.Close()
		l := k.startTier(scratch, name, t)
		args(l.matrix(to).ints(spilled).vecs(spills))
		l.run()
	}

	counts := ops.Matrix{Offsets: newInts(s, rows+1)}
	shift := min(bits.Len(uint(max(lanes, 1)-1)), warpShift)
	var tiers []tier
	for t := (tier{rows: rows, shift: shift, bits: shift + laneBits}); t.rows > 0; {
		tiers = append(tiers, t)
		spilled := newInts(tmp, t.rows)
		t = t.above(k.gathered(spilled, func(spills ops.Vec) { run(t, counts, spilled, spills) }))
		if t.rows > 0 && t.bits > 31 {
			s.CheckEntries(math.MaxInt)
		}
	}
	out := k.fromCounts(s, cols, counts.Offsets, ops.Block{})
	if out.Columns.Len > 0 {
		for _, t := range tiers {
			run(t, out, ops.Ints{}, ops.Vec{})
		}
	}
	return k.result(out)
}

// marked returns the entries of a that mark, which gets a with room for marks, makes Strong.
func (k *kernels) marked(s *work.Scope, g ops.Graph, mark func(ops.Graph)) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	g.Marks = tmp.DeviceBytes(g.Columns.Len)
	mark(g)
	return k.StrengthMatrix(s, g)
}

func (k *kernels) StrengthMatrix(s *work.Scope, g ops.Graph) ops.Matrix {
	counts := newInts(s, g.Rows+1)
	k.overGraph("select_count", g).ints(counts).run()
	out := k.fromCounts(s, g.Cols, counts, g.Block)
	k.overGraph("select_fill", g).matrix(out).run()
	return k.result(out)
}
