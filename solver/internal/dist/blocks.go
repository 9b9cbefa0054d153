package dist

import (
	"slices"
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Scalar returns a as a scalar matrix, which shares its values.
func (a Matrix) Scalar(e *local.Env) Matrix {
	if a.Block.IsScalar() {
		return a
	}
	return Matrix{Matrix: e.Stages.Expand(e.Scope, a.Matrix), Layout: a.Layout.Times(a.Block.Rows()), Halo: a.Halo.Times(e, a.Block.Cols())}
}

// Blocked is a scalar matrix, grouped into square blocks.
type Blocked struct {
	Matrix
	// Padded says that on some rank the scalar matrix lacks entries of the blocks, or has them in another order.
	// Otherwise the two share their values.
	Padded  bool
	sources ops.Ints // if Padded: where each value lies in the scalar matrix, or −1
}

// Block groups a into n×n blocks, by way of the host. n divides each rank's rows.
func Block(e *local.Env, a Matrix, n int) Blocked {
	tmp := e.Sub()
	defer tmp.Close()
	return BlockBy(e, a, tmp.FetchPattern(a.Matrix), n)
}

// BlockBy is Block for an a whose pattern is h, and need not be on the device.
func BlockBy(e *local.Env, a Matrix, h csr.Matrix, n int) Blocked {
	tmp := e.Sub()
	defer tmp.Close()
	nodes := a.Layout.mapped(func(start int64) int64 { return start / int64(n) })
	ghosts := work.Make[int64](tmp.Scope, len(a.Halo.ghosts))
	for k := range ghosts {
		ghosts[k] = a.Halo.ghosts[k] / int64(n)
	}
	halo, nodeOf := newHalo(e, nodes, ghosts), work.Make[int32](tmp.Scope, a.Cols)
	e.Scope.For(len(nodeOf), func(_, lo, hi int) {
		for j := lo; j < hi; j++ {
			nodeOf[j] = halo.index(a.Halo.Global(int32(j)) / int64(n))
		}
	})
	pattern, rising := nodePattern(tmp.Scope, h, n, nodeOf, halo)
	values := len(pattern.Columns) * n * n
	e.Scope.CheckEntries(values)
	b := Blocked{Matrix: Matrix{Layout: nodes, Halo: halo}, Padded: Any(e, values != a.Values.Len || !rising)}
	b.Rows, b.Cols, b.Block, b.Values = pattern.Rows, halo.Len(), ops.BlockOf(n, n), a.Values
	if b.Padded {
		sources := work.Filled[int32](tmp.Scope, values, -1)
		pattern.Each(e.Scope, func(_, lo, hi int) {
			for i := lo * n; i < hi*n; i++ {
				columns := pattern.ColumnsOf(i / n)
				row := sources[(int(pattern.Offsets[i/n])*n+i%n*len(columns))*n:]
				for k, j := range h.ColumnsOf(i) {
					at, _ := slices.BinarySearchFunc(columns, nodeOf[j], halo.compare)
					row[at*n+int(a.Halo.Global(j)%int64(n))] = h.Offsets[i] + int32(k)
				}
			}
		})
		b.sources, b.Values = e.PlaceInts(tmp.Scope, sources), e.Vec(values)
		b.Update(e, a.Values)
	}
	b.Offsets, b.Columns = e.PlaceInts(tmp.Scope, pattern.Offsets), e.PlaceInts(tmp.Scope, pattern.Columns)
	return b
}

// nodePattern lists the nodes that each n rows of a touch, rising in the whole. It reports whether a's own columns rise.
func nodePattern(s *work.Scope, a csr.Matrix, n int, nodeOf []int32, nodes *Halo) (_ csr.Matrix, rising bool) {
	var falls atomic.Bool
	p := csr.Build(s, a.Rows/n, nodes.Len(), n*a.MeanLen()+2, func(r *csr.Accumulator, node int) {
		for i := node * n; i < node*n+n; i++ {
			if i > node*n && slices.Equal(a.ColumnsOf(i), a.ColumnsOf(i-1)) {
				continue
			}
			last := int32(-1)
			for _, j := range a.ColumnsOf(i) {
				fresh := last < 0 || nodeOf[j] != nodeOf[last]
				if fresh {
					r.At(nodeOf[j])
				}
				if !fresh && j < last || fresh && last >= 0 && nodes.compare(nodeOf[j], nodeOf[last]) < 0 {
					falls.Store(true)
				}
				last = j
			}
		}
	})
	p.Each(s, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			slices.SortFunc(p.ColumnsOf(i), nodes.compare)
		}
	})
	return p, !falls.Load()
}

// Update takes the scalar matrix's new values.
func (b Blocked) Update(e *local.Env, values ops.Vec) {
	if b.Padded {
		e.Kernels.Gather(b.Values, values, b.sources)
	}
}

// Nodal returns the matrix of a's block norms, on which its nodes are coarsened. It shares a's pattern.
func Nodal(e *local.Env, a Matrix) Matrix {
	if a.Block.IsScalar() {
		return a
	}
	norms := a.Pattern()
	norms.Values = e.Vec(a.Columns.Len)
	e.Stages.BlockNorms(norms.Values, a.Matrix)
	return a.With(norms)
}

// Kronecker returns P ⊗ I, with n×n blocks. It shares p's pattern.
func Kronecker(e *local.Env, p Matrix, n int) Matrix {
	if n == 1 {
		return p
	}
	e.Scope.CheckEntries(p.Values.Len * n * n)
	blocks := p.Matrix
	blocks.Block, blocks.Values = ops.BlockOf(n, n), e.Vec(p.Values.Len*n*n)
	e.Stages.Kronecker(blocks.Values, p.Matrix, n)
	return p.With(blocks)
}

// BlockDiagonal returns the matrix that has a copy of the given n×n blocks on its diagonal. It talks to no other rank.
func BlockDiagonal(e *local.Env, nodes Layout, n int, values ops.Vec) Matrix {
	return Matrix{Matrix: diagonal(e, nodes.LocalLen(), values, ops.BlockOf(n, n)), Layout: nodes, Halo: nodes.NoGhosts()}
}

// diagonal returns the matrix that has the given blocks on its diagonal, or ones if they are absent.
func diagonal(e *local.Env, rows int, values ops.Vec, block ops.Block) ops.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	columns := tmp.Filled(rows, ops.Selected)
	e.Stages.Enumerate(tmp.Scope, columns, ops.Selected, 0)
	return e.Stages.Tentative(e.Scope, rows, columns, values, block)
}
