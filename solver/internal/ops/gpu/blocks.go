package gpu

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// overScalarRows starts the launch of a kernel that has a team for each scalar row, and takes Rows, a Matrix and a Block first.
func (k *kernels) overScalarRows(name string, a ops.Matrix, b ops.Block) *launch {
	return k.overTeams(name, a.Rows*b.Rows(), teamShift(meanLen(a)*b.Cols())).matrix(a).block(b)
}

func (k *kernels) Expand(s *work.Scope, a ops.Matrix) ops.Matrix {
	rows := a.Rows * a.Block.Rows()
	out := ops.Matrix{Rows: rows, Cols: a.Cols * a.Block.Cols(), Offsets: newInts(s, rows+1), Columns: newInts(s, a.Values.Len), Values: a.Values}
	k.overItems("clear", 1).ints(out.Offsets).run()
	k.overScalarRows("expand", a, a.Block).matrix(out).run()
	return k.result(out)
}

// scalar is Expand, unless a is scalar already.
func (k *kernels) scalar(s *work.Scope, a ops.Matrix) ops.Matrix {
	if a.Block.IsScalar() {
		return a
	}
	return k.Expand(s, a)
}

// byScalars has a scalar stage make a matrix of the given blocks from a and b. A stage treats the rows of a
// node alike, and keeps the order of the columns that it meets. So its result has whole blocks too.
func (k *kernels) byScalars(s *work.Scope, block ops.Block, a, b ops.Matrix, stage func(s *work.Scope, a, b ops.Matrix) ops.Matrix) ops.Matrix {
	if a.Block.IsScalar() && b.Block.IsScalar() {
		return stage(s, a, b)
	}
	tmp := s.Sub()
	defer tmp.Close()
	c := stage(tmp, k.scalar(tmp, a), k.scalar(tmp, b))
	out := ops.Matrix{Rows: c.Rows / block.Rows(), Cols: c.Cols / block.Cols(), Block: block, Values: newVec(s, c.Values.Len)}
	out.Offsets, out.Columns = newInts(s, out.Rows+1), newInts(s, c.Values.Len/block.Len())
	k.overItems("clear", 1).ints(out.Offsets).run()
	k.overTeams("compress", out.Rows, teamShift(meanLen(out))).matrix(c).block(block).matrix(out).run()
	k.Memcpy(out.Values.Ptr, c.Values.Ptr, 8*c.Values.Len)
	return k.result(out)
}

func (k *kernels) Scale(values ops.Vec, a ops.Matrix, left, right ops.Vec) {
	tmp := k.scope.Sub()
	defer tmp.Close()
	k.overRows("scale_entries", k.scalar(tmp, a)).vecs(values, left, right).run()
}

func (k *kernels) BlockNorms(values ops.Vec, a ops.Matrix) {
	k.overRows("block_norms", a).block(a.Block).vecs(values).run()
}

func (k *kernels) Kronecker(values ops.Vec, a ops.Matrix, n int) {
	k.overScalarRows("kronecker", a, ops.BlockOf(n, n)).vecs(values).run()
}

func (k *kernels) Orthonormalize(r ops.Vec, a ops.Matrix) {
	k.overTeams("orthonormalize", a.Rows, teamShift(meanLen(a)*a.Block.Cols())).matrix(a).block(a.Block).vecs(r).run()
}

// inverters returns the scratch of an Inverter for each node.
func inverters(s *work.Scope, a ops.Matrix) ops.Vec {
	return newVec(s, a.Rows*a.Block.Rows()*(a.Block.Rows()+2))
}

func (k *kernels) InvertDiagonal(s *work.Scope, dst ops.Scalar, inverse ops.Vec, a ops.Matrix, l1 bool) {
	tmp := s.Sub()
	defer tmp.Close()
	scratch := inverters(tmp, a)
	k.kernel("invert_diagonal", ceilDiv(a.Rows, threads)).size(a.Rows).matrix(a).block(a.Block).vecs(inverse, scratch).flag(l1).reduce(dst)
}

func (k *kernels) Factor(s *work.Scope, scaled, inverse ops.Vec, a ops.Matrix, c ops.Colouring, update ops.Elimination) {
	tmp := s.Sub()
	defer tmp.Close()
	var sorted ops.Matrix
	if update == ops.AllEntries {
		places := a.Pattern()
		places.Values = newVec(tmp, a.Columns.Len)
		k.Fill(places.Values, ops.Undecided)
		k.Enumerate(tmp, places.Values, ops.Undecided, 0)
		sorted = k.Transpose(tmp, k.Transpose(tmp, places))
	}
	original, scratch := a.Values, inverters(tmp, a)
	a.Values = newVec(tmp, original.Len)
	k.Memcpy(a.Values.Ptr, original.Ptr, 8*original.Len)
	for _, class := range c.Classes {
		l := k.overTeams("factor", class.Len, teamShift(2*meanLen(a))).matrix(a).block(a.Block).ints(class).matrix(sorted)
		l.ints(c.Of).size(a.Rows).vecs(scaled, inverse, scratch).size(int(update)).run()
	}
}
