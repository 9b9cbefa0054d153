package direct

import "golang.org/x/sys/cpu"

var useSIMD = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// The assembly checks no bounds, so its callers here do. It needs a depth of at least 1.

//go:noescape
func tileAVX2(c *float64, ld int, a, b *float64, depth int)

//go:noescape
func gemvAVX2(y []float64, a, x *float64, ld, depth int)

//go:noescape
func dotAVX2(x []float64, y *float64) float64

//go:noescape
func largestAVX2(x []float64) float64

//go:noescape
func packAVX2(strips *float64, x []float64, factor float64, width, depth int)

func tile(c []float64, ld int, a, b []float64, depth int) {
	if !useSIMD {
		tilePlain(c, ld, a, b, depth)
		return
	}
	_, _, _ = c[(tileCols-1)*ld+tileRows-1], a[depth*tileRows-1], b[depth*tileCols-1]
	tileAVX2(&c[0], ld, &a[0], &b[0], depth)
}

func gemv(y, a, x []float64, ld, depth int) {
	if !useSIMD || len(y) == 0 || depth == 0 {
		gemvPlain(y, a, x, ld, depth)
		return
	}
	_, _ = a[(depth-1)*ld+len(y)-1], x[(depth-1)*ld]
	gemvAVX2(y, &a[0], &x[0], ld, depth)
}

func dot(x, y []float64) float64 {
	if !useSIMD || len(x) == 0 {
		return dotPlain(x, y)
	}
	return dotAVX2(x, &y[:len(x)][0])
}

// largest is the greatest |xᵢ| that is a number.
func largest(x []float64) float64 {
	if !useSIMD {
		return largestPlain(x)
	}
	return largestAVX2(x)
}

func scale(y, x []float64, factor float64) {
	whole := 0
	if useSIMD && len(x) >= 4 {
		whole = len(x) &^ 3
		packAVX2(&y[:whole][0], x[:whole], factor, whole, 1)
	}
	scalePlain(y[whole:], x[whole:], factor)
}

// pack needs a width that is a multiple of 4.
func pack(strips, x []float64, factor float64, width, depth int) {
	if !useSIMD || len(x) == 0 {
		packPlain(strips, x, factor, width, depth)
		return
	}
	_ = strips[(len(x)-1)/width*width*depth+width-1]
	packAVX2(&strips[0], x, factor, width, depth)
}
