package direct

import "math"

// A tile of a matrix product is as large as AVX2's registers allow.
const tileRows, tileCols = 12, 4

// tilePlain is C -= ABᵀ for a tile whose columns are ld apart. A and B are packed, with depth columns.
func tilePlain(c []float64, ld int, a, b []float64, depth int) {
	for j := range tileCols {
		for i := 0; i < tileRows; i += 4 {
			var s0, s1, s2, s3 float64
			for k := range depth {
				column, factor := a[k*tileRows+i:][:4], b[k*tileCols+j]
				s0 += column[0] * factor
				s1 += column[1] * factor
				s2 += column[2] * factor
				s3 += column[3] * factor
			}
			out := c[j*ld+i:][:4]
			out[0], out[1], out[2], out[3] = out[0]-s0, out[1]-s1, out[2]-s2, out[3]-s3
		}
	}
}

// gemvPlain is y -= Ax. A has depth columns, which are ld apart, as the entries of x are.
func gemvPlain(y, a, x []float64, ld, depth int) {
	for k := range depth {
		factor := x[k*ld]
		for i, v := range a[k*ld:][:len(y)] {
			y[i] -= v * factor
		}
	}
}

func dotPlain(x, y []float64) (sum float64) {
	for i, v := range y[:len(x)] {
		sum += x[i] * v
	}
	return sum
}

func largestPlain(x []float64) (most float64) {
	for _, v := range x {
		if v = math.Abs(v); v > most {
			most = v
		}
	}
	return most
}

// scalePlain is y = factor·x.
func scalePlain(y, x []float64, factor float64) {
	for i, v := range x {
		y[i] = factor * v
	}
}

// packPlain deals factor·x out to strips of the given width and depth, and pads the last with zeros.
func packPlain(strips, x []float64, factor float64, width, depth int) {
	for i := 0; i < len(x); i += width {
		strip, part := strips[i*depth:][:width], x[i:min(i+width, len(x))]
		scalePlain(strip, part, factor)
		clear(strip[len(part):])
	}
}
