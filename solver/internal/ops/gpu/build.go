package gpu

import (
	"math"
	"math/bits"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	scanTile = 4 * threads // THREADS·SCAN_RUN in scan.cuh
	// laneBits is the logarithm of the slots that each lane brings to a table in shared memory.
	laneBits = 4
	// tableBudget bounds the slots of all the tables in global memory, unless one row needs more.
	tableBudget = 1 << 23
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

// build returns the matrix that a kernel of build.cuh makes. A row is made of
// lists of about listLen entries, and has roughly rowLen itself. args adds the
// arguments that follow Build.
func (k *kernels) build(s *work.Scope, name string, rows, cols, listLen, rowLen int, args func(*launch)) ops.Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	run := func(t tier, to ops.Matrix, spilled ops.Ints) {
		scratch := tmp.Sub()
		defer scratch.Close()
		teams, tables := t.rows, ops.Ints{}
		if t.bits > t.shift+laneBits {
			teams = min(teams, max(tableBudget>>t.bits, 1))
			tables = newInts(scratch, 2*teams<<t.bits)
		}
		l := k.kernel(name, ceilDiv(teams, threads>>t.shift)).pair(t.rows, t.shift).ints(t.list).pair(teams, t.bits)
		args(l.ints(tables).matrix(to).ints(spilled).vecs(k.sizes))
		l.run()
	}

	counts := ops.Matrix{Offsets: newInts(s, rows+1)}
	shift := min(bits.Len(uint(max(listLen*2/3, rowLen/8, 1)-1)), warpShift)
	var tiers []tier
	for t := (tier{rows: rows, shift: shift, bits: shift + laneBits}); t.rows > 0; {
		tiers = append(tiers, t)
		spilled := newInts(tmp, t.rows)
		k.Fill(k.sizes, 0)
		run(t, counts, spilled)
		t = t.above(spilled.Slice(0, int(math.Float64bits(k.readSizes(1)[0]))))
		if t.rows > 0 && t.bits > 31 {
			s.CheckEntries(math.MaxInt)
		}
	}
	out := k.fromCounts(s, cols, counts.Offsets, ops.Block{})
	if out.Columns.Len > 0 {
		for _, t := range tiers {
			run(t, out, ops.Ints{})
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
