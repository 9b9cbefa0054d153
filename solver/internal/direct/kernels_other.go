//go:build !amd64

package direct

func tile(c []float64, ld int, a, b []float64, depth int) { tilePlain(c, ld, a, b, depth) }

func gemv(y, a, x []float64, ld, depth int) { gemvPlain(y, a, x, ld, depth) }

func dot(x, y []float64) float64 { return dotPlain(x, y) }

func largest(x []float64) float64 { return largestPlain(x) }

func scale(y, x []float64, factor float64) { scalePlain(y, x, factor) }

func pack(strips, x []float64, factor float64, width, depth int) {
	packPlain(strips, x, factor, width, depth)
}
