package cpu

import (
	"unsafe"

	features "golang.org/x/sys/cpu"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/ops"
)

var useSIMD = features.X86.HasAVX2 && features.X86.HasFMA

// spmvArgs is the operands of spmvAVX2, which checks no bounds. That is safe
// because ToSELL made the indices from a matrix that was validated or built by set-up.
type spmvArgs struct {
	bounds      *int64
	indices     *int32
	values      unsafe.Pointer
	single      bool
	finish      epilogue
	x, y, b, d  device.Ptr
	p, q, omega float64
}

//go:noescape
func spmvAVX2(r *spmvArgs, lo, hi int) (next int, dot float64)

// spmvSinglesAVX2 is for vectors and values that are both in single precision.
//
//go:noescape
func spmvSinglesAVX2(r *spmvArgs, lo, hi int) (next int, dot float64)

// spmvSIMD does the slices from lo up to hi or the first ragged one, and returns where it stopped.
func spmvSIMD(a *sell, p *ops.Product, how epilogue, lo, hi int) (next int, dot float64) {
	if !useSIMD || lo >= hi || p.X.Type.Single() && a.single == nil {
		return lo, 0
	}
	r := spmvArgs{
		unsafe.SliceData(a.bounds), unsafe.SliceData(a.indices), unsafe.Pointer(unsafe.SliceData(a.double)),
		a.single != nil, how, p.X.Ptr, p.Y.Ptr, p.B.Ptr, p.D.Ptr, p.K, p.Old, -p.K,
	}
	if how == asRelaxation {
		r.p = p.Keep
	}
	if r.single {
		r.values = unsafe.Pointer(unsafe.SliceData(a.single))
	}
	if p.X.Type.Single() {
		return spmvSinglesAVX2(&r, lo, hi)
	}
	return spmvAVX2(&r, lo, hi)
}

// toSingleAVX2 is toSinglePlain for whole steps.
//
//go:noescape
func toSingleAVX2(single []float32, values []float64, least, most float64) bool

func toSingle(single []float32, values []float64) bool {
	n := 0
	if useSIMD {
		n = len(values) / lanes * lanes
	}
	return (n == 0 || toSingleAVX2(single, values[:n], leastSingle, mostSingle)) && toSinglePlain(single[n:], values[n:])
}
