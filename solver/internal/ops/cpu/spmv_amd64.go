package cpu

import (
	"unsafe"

	features "golang.org/x/sys/cpu"

	"github.com/weir/weir/device"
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

// spmvSIMD does the slices from lo up to hi or the first ragged one, and returns where it stopped.
func spmvSIMD(c *call, lo, hi int) (next int, dot float64) {
	if !useSIMD || lo >= hi {
		return lo, 0
	}
	p := c.sell
	r := spmvArgs{
		unsafe.SliceData(p.bounds), unsafe.SliceData(p.indices), unsafe.Pointer(unsafe.SliceData(p.double)),
		p.single != nil, c.finish, c.x.Ptr, c.y.Ptr, c.b.Ptr, c.d.Ptr, c.p, c.q, c.omega,
	}
	if r.single {
		r.values = unsafe.Pointer(unsafe.SliceData(p.single))
	}
	return spmvAVX2(&r, lo, hi)
}

// csrTimesFMA is csrTimesPlain for one row or more. It trusts the offsets.
//
//go:noescape
func csrTimesFMA(ax []float64, offsets, columns []int32, values, x []float64)

func csrTimes(ax []float64, offsets, columns []int32, values, x []float64) {
	if useSIMD {
		csrTimesFMA(ax, offsets, columns, values, x)
	} else {
		csrTimesPlain(ax, offsets, columns, values, x)
	}
}

// toSingleAVX2 is toSinglePlain for whole steps.
//
//go:noescape
func toSingleAVX2(single []float32, values []float64, least, most float64) bool

func toSingle(single []float32, values []float64) bool {
	if useSIMD {
		return toSingleAVX2(single, values, leastSingle, mostSingle)
	}
	return toSinglePlain(single, values)
}
