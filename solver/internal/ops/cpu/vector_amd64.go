package cpu

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/ops"
)

// These take a multiple of 64 bytes of each vector, and check no bounds.

//go:noescape
func axpbyAVX2(z, x, y device.Ptr, bytes int, a, b float64, single bool)

//go:noescape
func dotAVX2(x, y device.Ptr, bytes int, single bool) float64

// pointwiseAVX2 sets z = k·d∘x, or z = x if there is no d, for n elements.
//
//go:noescape
func pointwiseAVX2(z, d, x device.Ptr, n int, k float64, singleZ, singleX bool)

// wholeLines returns the address of v[lo], and how many bytes of v[lo:hi] the vector unit can take.
func wholeLines(v ops.Vec, lo, hi int) (device.Ptr, int) {
	if !useSIMD || v.Ptr == 0 {
		return 0, 0
	}
	return device.Ptr(v.At(lo)), (hi - lo) * v.Type.Size() &^ 63
}

// axpbySIMD does axpby from lo on, and returns where it stopped.
func axpbySIMD(c *call, lo, hi int) int {
	z, bytes := wholeLines(c.z, lo, hi)
	if bytes > 0 {
		y, _ := wholeLines(c.y, lo, hi)
		axpbyAVX2(z, device.Ptr(c.x.At(lo)), y, bytes, real(c.p), real(c.q), c.z.Type.Single())
	}
	return lo + bytes/c.z.Type.Size()
}

// pointwiseSIMD is axpbySIMD for pointwiseMul and convert.
func pointwiseSIMD(c *call, lo, hi int) int {
	z, bytes := wholeLines(c.z, lo, hi)
	n := bytes / c.z.Type.Size()
	if n > 0 {
		d, _ := wholeLines(c.d, lo, hi)
		pointwiseAVX2(z, d, device.Ptr(c.x.At(lo)), n, real(c.p), c.z.Type.Single(), c.x.Type.Single())
	}
	return lo + n
}

// dotSIMD is axpbySIMD for dot.
func dotSIMD(x, y ops.Vec, lo, hi int) (next int, sum float64) {
	from, bytes := wholeLines(x, lo, hi)
	if bytes > 0 {
		sum = dotAVX2(from, device.Ptr(y.At(lo)), bytes, x.Type.Single())
	}
	return lo + bytes/x.Type.Size(), sum
}
