package cpu

import (
	"math"

	"github.com/weir/weir/solver/internal/ops"
)

// The loops cut every operand to one length, which lets the compiler drop the bounds checks.

func copyWords(c *call, lo, hi int) float64 {
	copy(c.dst[8*lo:], c.src[8*lo:min(8*hi, len(c.src))])
	return 0
}

func fill(c *call, lo, hi int) float64 {
	x, v := floats(c.x)[lo:hi], c.p
	for i := range x {
		x[i] = v
	}
	return 0
}

func fillRandom(c *call, lo, hi int) float64 {
	x, d := floats(c.x), floats(c.d)
	for i := lo; i < hi; i++ {
		x[i] = 2*ops.Random(c.first+int64(i)) - 1
		if d != nil {
			x[i] *= math.Sqrt(math.Abs(d[i]))
		}
	}
	return 0
}

func gather(c *call, lo, hi int) float64 {
	z, x := floats(c.z)[lo:hi], floats(c.x)
	for i, j := range ints(c.rows)[lo:hi] {
		z[i] = x[j]
	}
	return 0
}

func axpby(c *call, lo, hi int) float64 {
	z := floats(c.z)[lo:hi]
	x, a, b := floats(c.x)[lo:][:len(z)], c.p, c.q
	if c.y.Ptr == 0 {
		for i := range z {
			z[i] = a * x[i]
		}
		return 0
	}
	y := floats(c.y)[lo:][:len(z)]
	for i := range z {
		z[i] = a*x[i] + b*y[i]
	}
	return 0
}

func pointwiseMul(c *call, lo, hi int) float64 {
	z := floats(c.z)[lo:hi]
	d, x, k := floats(c.d)[lo:][:len(z)], floats(c.x)[lo:][:len(z)], c.p
	for i := range z {
		z[i] = k * (d[i] * x[i])
	}
	return 0
}

func dot(c *call, lo, hi int) float64 { return inner(floats(c.x)[lo:hi], floats(c.y)[lo:hi]) }

// inner keeps four sums, so that it does not wait on each addition.
func inner(x, y []float64) float64 {
	var s0, s1, s2, s3 float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0 += x[0] * y[0]
		s1 += x[1] * y[1]
		s2 += x[2] * y[2]
		s3 += x[3] * y[3]
	}
	for i, v := range x {
		s0 += v * y[i]
	}
	return (s0 + s1) + (s2 + s3)
}

func axpyDot(c *call, lo, hi int) float64 {
	z := floats(c.z)[lo:hi]
	x, y, a := floats(c.x)[lo:][:len(z)], floats(c.y)[lo:][:len(z)], c.p
	sum := 0.0
	for i := range z {
		z[i] += a * x[i]
		sum += z[i] * y[i]
	}
	return sum
}

func asum(c *call, lo, hi int) float64 {
	sum := 0.0
	for _, v := range floats(c.x)[lo:hi] {
		sum += math.Abs(v)
	}
	return sum
}

func amax(c *call, lo, hi int) float64 { return largestOf(floats(c.x)[lo:hi]) }

// largestOf compares bit patterns, in which NaN comes after infinity.
func largestOf(x []float64) float64 {
	var largest uint64
	for _, v := range x {
		largest = max(largest, math.Float64bits(v)&^(1<<63))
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

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
