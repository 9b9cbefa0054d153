package cpu

import (
	"math"
	"math/cmplx"

	"github.com/weir/weir/solver/internal/ops"
)

// The loops cut every operand to one length, which lets the compiler drop the bounds checks.

func copyWords(c *call, lo, hi int) float64 {
	copy(c.dst[8*lo:], c.src[8*lo:min(8*hi, len(c.src))])
	return 0
}

func convert[To, From float](c *call, lo, hi int) float64 {
	lo = pointwiseSIMD(c, lo, hi)
	z := reals[To](c.z)[lo:hi]
	for i, v := range reals[From](c.x)[lo:][:len(z)] {
		z[i] = To(v)
	}
	return 0
}

func fill[T float](c *call, lo, hi int) float64 {
	x, v := reals[T](c.x)[lo:hi], T(real(c.p))
	if math.Float64bits(real(c.p)) == 0 {
		clear(x)
		return 0
	}
	for i := range x {
		x[i] = v
	}
	return 0
}

func fillRandom[T float](c *call, lo, hi int) float64 {
	x, d := reals[T](c.x), floats(c.d)
	for i := lo; i < hi; i++ {
		v := 2*ops.Random(c.first+int64(i)) - 1
		if d != nil {
			v *= math.Sqrt(math.Abs(d[i]))
		}
		x[i] = T(v)
	}
	return 0
}

func gather[T float](c *call, lo, hi int) float64 {
	z, x := floats(c.z)[lo:hi], reals[T](c.x)
	for i, j := range ints(c.rows)[lo:hi] {
		z[i] = 0
		if j >= 0 {
			z[i] = float64(x[j])
		}
	}
	return 0
}

func axpby[T float](c *call, lo, hi int) float64 {
	lo = axpbySIMD(c, lo, hi)
	z := reals[T](c.z)[lo:hi]
	x, a, b := reals[T](c.x)[lo:][:len(z)], T(real(c.p)), T(real(c.q))
	if c.y.Ptr == 0 {
		for i := range z {
			z[i] = a * x[i]
		}
		return 0
	}
	y := reals[T](c.y)[lo:][:len(z)]
	for i := range z {
		z[i] = a*x[i] + b*y[i]
	}
	return 0
}

// element is element i of a complex vector.
func element[T float](x []T, i int) complex128 { return complex(float64(x[2*i]), float64(x[2*i+1])) }

func complexAxpby[T float](c *call, lo, hi int) float64 {
	z, x, y := reals[T](c.z), reals[T](c.x), reals[T](c.y)
	for i := lo; i < hi; i++ {
		v := c.p * element(x, i)
		if y != nil {
			v += c.q * element(y, i)
		}
		z[2*i], z[2*i+1] = T(real(v)), T(imag(v))
	}
	return 0
}

func pointwiseMul[T float](c *call, lo, hi int) float64 {
	lo = pointwiseSIMD(c, lo, hi)
	z := reals[T](c.z)[lo:hi]
	d, x, k := floats(c.d)[lo:][:len(z)], reals[T](c.x)[lo:][:len(z)], real(c.p)
	for i := range z {
		z[i] = T(k * (d[i] * float64(x[i])))
	}
	return 0
}

func dot[T float](c *call, lo, hi int) float64 {
	lo, sum := dotSIMD(c.x, c.y, lo, hi)
	return sum + inner(reals[T](c.x)[lo:hi], reals[T](c.y)[lo:hi])
}

// inner keeps four sums, so that it does not wait on each addition.
func inner[X, Y float](x []X, y []Y) float64 {
	var s0, s1, s2, s3 float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0 += float64(x[0]) * float64(y[0])
		s1 += float64(x[1]) * float64(y[1])
		s2 += float64(x[2]) * float64(y[2])
		s3 += float64(x[3]) * float64(y[3])
	}
	for i, v := range x {
		s0 += float64(v) * float64(y[i])
	}
	return (s0 + s1) + (s2 + s3)
}

// imagDot is the imaginary part of a complex dot product. Its real part is the dot product of the parts.
func imagDot[T float](c *call, lo, hi int) (sum float64) {
	x, y := reals[T](c.x), reals[T](c.y)
	for i := lo; i < hi; i++ {
		sum += imag(cmplx.Conj(element(x, i)) * element(y, i))
	}
	return sum
}

// axpyDot goes twice over pieces that stay in the first cache.
func axpyDot[T float](c *call, lo, hi int) (sum float64) {
	const piece = 512
	update, product := call{z: c.z, p: 1, x: c.z, q: c.p, y: c.x}, call{x: c.y, y: c.z}
	for ; lo < hi; lo += piece {
		axpby[T](&update, lo, min(lo+piece, hi))
		sum += dot[T](&product, lo, min(lo+piece, hi))
	}
	return sum
}

func asum[T float](c *call, lo, hi int) (sum float64) {
	x := reals[T](c.x)
	if c.x.Type.Complex() {
		for i := lo; i < hi; i++ {
			sum += cmplx.Abs(element(x, i))
		}
		return sum
	}
	for _, v := range x[lo:hi] {
		sum += math.Abs(float64(v))
	}
	return sum
}

func amax[T float](c *call, lo, hi int) (largest float64) {
	x := reals[T](c.x)
	if !c.x.Type.Complex() {
		return largestOf(x[lo:hi])
	}
	for i := lo; i < hi; i++ {
		largest = largestOf([]float64{largest, cmplx.Abs(element(x, i))})
	}
	return largest
}

// largestOf compares bit patterns, in which NaN comes after infinity.
func largestOf[T float](x []T) float64 {
	var largest uint64
	for _, v := range x {
		largest = max(largest, math.Float64bits(float64(v))&^(1<<63))
	}
	return math.Float64frombits(min(largest, math.Float64bits(math.Inf(1))))
}

func gemv(c *call, lo, hi int) float64 {
	y, m, x := floats(c.y), floats(c.d), floats(c.x)
	for i := lo; i < hi; i++ {
		y[i] = inner(m[i*len(x):][:len(x)], x)
	}
	return 0
}

func reciprocal(c *call, lo, hi int) float64 {
	d, defect := floats(c.d)[lo:hi], 0.0
	for i := range d {
		d[i] = 1 / d[i]
		if !finite(d[i]) {
			d[i], defect = 0, max(defect, ops.BadDiagonal.Encode(lo+i, c.d.Len))
		}
	}
	return defect
}

func toWeights(c *call, lo, hi int) float64 {
	d := floats(c.d)[lo:hi]
	for i, v := range d {
		if c.root {
			v = math.Sqrt(math.Abs(v))
		}
		d[i] = 1 / v
		if !finite(d[i]) {
			d[i] = 1
		}
	}
	return 0
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
