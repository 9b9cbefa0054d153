package cpu

import (
	"math"
	"unsafe"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/ops"
)

// nodeArgs is the operands of nodesAVX2. Sizes are in bytes.
type nodeArgs struct {
	offsets, columns *int32
	values           unsafe.Pointer
	x                [productsAtOnce]device.Ptr
	count            int          // of those that are wanted
	masks            *[5][4]int64 // for x: by how many of four lanes are in use
	height, width    int
	cols             int
	valueSize, xSize int
}

// laneMasks has those for doubles, and those for singles.
var laneMasks = [2][5][4]int64{
	{{}, {-1}, {-1, -1}, {-1, -1, -1}, {-1, -1, -1, -1}},
	{{}, {math.MaxUint32}, {-1}, {-1, math.MaxUint32}, {-1, -1}},
}

// nodesAVX2 is nodeTimes for one node or more. It trusts the matrix, as spmvAVX2 does. It reads
// up to three values past a node, and multiplies them by zero. It writes up to two sums too many.
//
//go:noescape
func nodesAVX2(r *nodeArgs, sums *nodeSums, lo, hi int)

// csrTimesFMA is the same for a scalar matrix in double precision. It leaves out the columns that x does not have.
//
//go:noescape
func csrTimesFMA(ax []float64, offsets, columns []int32, values, x []float64)

// nodesSIMD sets sums for the nodes from lo on, and returns where it stopped.
func nodesSIMD(sums *nodeSums, a *compressed, products []ops.Product, lo, hi int) int {
	t := products[0].X.Type
	switch {
	case !useSIMD:
		return lo
	case a.Block.IsScalar() && !t.Single():
		for k := range products {
			csrTimesFMA(sums[k][:hi-lo], a.Offsets[lo:], a.Columns, a.Values, view[float64](products[k].X.Ptr, a.cols))
		}
		return hi
	}
	for hi > lo && (len(a.Columns)-int(a.Offsets[hi]))*a.Block.Len() < 3 {
		hi--
	}
	if hi == lo {
		return lo
	}
	r := nodeArgs{
		offsets: &a.Offsets[0], columns: &a.Columns[0], values: unsafe.Pointer(unsafe.SliceData(a.Values)), valueSize: 8,
		count: len(products), xSize: t.Size(), masks: &laneMasks[t&ops.F32], height: a.Block.Rows(), width: a.Block.Cols(), cols: a.cols,
	}
	for k := range r.x {
		r.x[k] = products[k%len(products)].X.Ptr
	}
	if a.single != nil {
		r.values, r.valueSize = unsafe.Pointer(&a.single[0]), 4
	}
	nodesAVX2(&r, sums, lo, hi)
	return hi
}
