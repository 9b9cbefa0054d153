package cpu

import (
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// stages implements ops.Stages on slices that view the device's memory.
type stages struct{ *work.Job }

func matrix(a ops.Matrix) csr.Matrix {
	return csr.Matrix{Rows: a.Rows, Cols: a.Cols, Offsets: ints(a.Offsets), Columns: ints(a.Columns), Values: floats(a.Values), Block: a.Block}
}

func graph(g ops.Graph) csr.Graph {
	return csr.Graph{Matrix: matrix(g.Matrix), Diagonal: floats(g.Diagonal), Marks: view[ops.Mark](g.Marks, g.Values.Len), DenseRow: g.DenseRow}
}

// result undoes matrix, for one that was made in a direct scope.
func result(a csr.Matrix) ops.Matrix {
	return ops.Matrix{
		Rows: a.Rows, Cols: a.Cols, Offsets: intsAt(a.Offsets), Columns: intsAt(a.Columns),
		Values: ops.Vec{Ptr: address(a.Values), Len: len(a.Values)}, Block: a.Block,
	}
}

func intsAt(v []int32) ops.Ints { return ops.Ints{Ptr: address(v), Len: len(v)} }

func address[T any](v []T) device.Ptr {
	if len(v) == 0 {
		return 0
	}
	return device.Ptr(hostmem.Addr(&v[0]))
}

func build(s *work.Scope, rows, cols, cost int, fill func(r *csr.Accumulator, i int)) ops.Matrix {
	return result(csr.Build(s.Direct(), rows, cols, cost+2, fill))
}

// each calls fn for ranges of a's rows.
func (st stages) each(a ops.Matrix, fn func(lo, hi int)) {
	st.Split(a.Rows, rowCost(a), func(_, lo, hi int) { fn(lo, hi) })
}

// count is each, and sets dst to the sum of what fn returns.
func (st stages) count(dst ops.Scalar, a ops.Matrix, fn func(lo, hi int) int) {
	var total atomic.Int64
	st.each(a, func(lo, hi int) { total.Add(int64(fn(lo, hi))) })
	st.store(dst, float64(total.Load()))
}

func (st stages) store(dst ops.Scalar, v float64) {
	if !st.Failed() {
		floats(dst.Vec())[0] = v
	}
}
