package solver

import (
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/sparse"
)

// hostMatrix is the caller's matrix as real scalars. A complex entry a + bi has become [a −b; b a].
type hostMatrix struct {
	csr.Matrix
	names     []int64 // unless nil, column j is column names[j] of the whole
	scalar    ops.Type
	blockSize int
}

// viewMatrix views a, or for a complex matrix makes its real form in e.
func viewMatrix(e *local.Env, a sparse.Matrix) hostMatrix {
	if errs.Missing(a) {
		e.Fail(invalidf("nil matrix"))
		return hostMatrix{blockSize: 1}
	}
	switch a := a.(type) {
	case *sparse.Typed[float32]:
		return viewTyped(e, a)
	case *sparse.Typed[float64]:
		return viewTyped(e, a)
	case *sparse.Typed[complex64]:
		return viewTyped(e, a)
	case *sparse.Typed[complex128]:
		return viewTyped(e, a)
	}
	h := hostMatrix{blockSize: 1}
	c, _ := a.(*sparse.CSR)
	if rows, ok := a.(*sparse.Rows); ok {
		c, h.names = rows.Compact()
	}
	h.Rows, h.Cols = c.Dims()
	h.Offsets, h.Columns, h.Values = c.Offsets(), c.Columns(), c.Values()
	return h
}

func viewTyped[T sparse.Scalar](e *local.Env, a *sparse.Typed[T]) hostMatrix {
	re, im := a.Parts()
	h := viewMatrix(e, re)
	h.scalar, h.blockSize = typeOf[T](), a.BlockSize()
	if im == nil {
		return h
	}
	parts, imaginary := h.Matrix, viewMatrix(e, im).Values
	e.Scope.CheckEntries(max(4*len(parts.Values), 2*parts.Rows, 2*parts.Cols))
	h.Block, h.Values = ops.BlockOf(2, 2), work.Make[float64](e.Scope, 4*len(parts.Values))
	parts.Each(e.Scope, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			_, strip := h.Node(i)
			upper, lower := strip.Row(0), strip.Row(1)
			for k := range parts.Len(i) {
				x, y := parts.Values[int(parts.Offsets[i])+k], imaginary[int(parts.Offsets[i])+k]
				upper[2*k], upper[2*k+1], lower[2*k], lower[2*k+1] = x, -y, y, x
			}
		}
	})
	h.Matrix = csr.Expand(e.Scope, h.Matrix)
	if names := h.names; names != nil {
		h.names = work.Make[int64](e.Scope, 2*len(names))
		for j := range h.names {
			h.names[j] = 2*names[j/2] + int64(j%2)
		}
	}
	return h
}

func checkSquare(e *local.Env, a sparse.Matrix, globalRows int) {
	if e.Failed() {
		return
	}
	if rows, cols := a.Dims(); cols != globalRows && rows+cols > 0 {
		e.Fail(invalidf("the matrix is %d×%d, not square", globalRows, cols))
	}
}

func checkBlockSize(e *local.Env, size, rows int) {
	switch {
	case size < 1 || size > sparse.MaxBlockSize:
		e.Fail(invalidf("the block size is %d, but must be from 1 to %d", size, sparse.MaxBlockSize))
	case rows%size != 0:
		e.Fail(invalidf("the block size, %d, does not divide the %d rows", size, rows))
	}
}
