package cpu

import "github.com/weir/weir/solver/internal/ops"

// A layout is the Layout of an ops.SELL: a *sell, or a *compressed.
type layout interface {
	// items is how many pieces a product is shared out in, and the cost of each.
	items() (n, cost int)
	// multiply does some of those pieces of each product, and if withDot returns their part of a lone one's x·Ax.
	multiply(products []ops.Product, withDot bool, lo, hi int) float64
}

// multiply does one chunk of every product, so that all but the first find the matrix in the cache.
func multiply(c *call, lo, hi int) float64 { return c.layout.multiply(c.products, c.withDot, lo, hi) }

// epilogue is what a product does with each element of Ax.
type epilogue int

// spmv_amd64.s has the same numbers.
const (
	asSpMV epilogue = iota
	asDot
	asRelaxation
)

func epilogueOf(p *ops.Product, withDot bool) epilogue {
	switch {
	case withDot:
		return asDot
	case p.D.Ptr != 0:
		return asRelaxation
	}
	return asSpMV
}

// finish does the epilogue for the rows from first on, given their elements of Ax, and returns their part of x·Ax.
func finish[T float](p *ops.Product, how epilogue, first int, ax []float64) (dot float64) {
	x, y, b, d := reals[T](p.X), reals[T](p.Y)[first:][:len(ax)], reals[T](p.B), floats(p.D)
	switch {
	case how == asDot:
		for r, v := range ax {
			y[r] = T(v)
		}
		return inner(ax, x[first:][:len(ax)])
	case how == asRelaxation:
		for r, v := range ax {
			i := first + r
			next := p.Keep*float64(x[i]) - p.K*(d[i]*(float64(b[i])-v))
			if p.Old != 0 {
				next += p.Old * float64(y[r])
			}
			y[r] = T(next)
		}
	case b != nil:
		for r, v := range b[first:][:len(ax)] {
			y[r] = T(float64(v) + p.K*ax[r])
		}
	default:
		for r, v := range ax {
			y[r] = T(p.K * v)
		}
	}
	return 0
}

func (a *sell) items() (n, cost int) { return a.slices(), a.cost }

func (a *sell) multiply(products []ops.Product, withDot bool, lo, hi int) (dot float64) {
	for k := range products {
		if p := &products[k]; p.X.Type.Single() {
			dot = multiplySlices[float32](a, p, epilogueOf(p, withDot), lo, hi)
		} else {
			dot = multiplySlices[float64](a, p, epilogueOf(p, withDot), lo, hi)
		}
	}
	return dot
}

// multiplySlices does the slices from lo up to hi: in vector instructions while it can, and here when it cannot.
func multiplySlices[X float](a *sell, p *ops.Product, how epilogue, lo, hi int) (dot float64) {
	for s := lo; s < hi; s++ {
		var part float64
		s, part = spmvSIMD(a, p, how, s, min(hi, a.rows/lanes))
		dot += part
		if s == hi {
			break
		}
		sums := sliceSums(a, s, reals[X](p.X))
		dot += finish[X](p, how, s*lanes, sums[:min(lanes, a.rows-s*lanes)])
	}
	return dot
}

func sliceSums[X float](a *sell, s int, x []X) [lanes]float64 {
	first, steps, indices := a.slice(s)
	if a.single != nil {
		return sliceTimes(indices, a.single[first:][:steps*lanes], x)
	}
	return sliceTimes(indices, a.double[first:][:steps*lanes], x)
}

func sliceTimes[T, X float](indices []int32, values []T, x []X) (sums [lanes]float64) {
	switch steps := len(values) / lanes; len(indices) {
	case steps:
		return bandedTimes(indices, values, x)
	case narrowLen(steps):
		return gatheredTimes(distances(indices), values, x[indices[0]:])
	case len(values):
		return gatheredTimes(indices, values, x)
	}
	offsets, columns := indices[:lanes+1], indices[lanes+1:]
	for r := range sums {
		sums[r] = rowTimes(columns[offsets[r]:offsets[r+1]], values[offsets[r]:], x)
	}
	return sums
}

func times[T, X float](v T, x X) float64 { return float64(v) * float64(x) }

func bandedTimes[T, X float](indices []int32, values []T, x []X) [lanes]float64 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float64
	for step, j := range indices {
		v, x := values[step*lanes:][:lanes], x[j:][:lanes]
		s0, s1, s2, s3 = s0+times(v[0], x[0]), s1+times(v[1], x[1]), s2+times(v[2], x[2]), s3+times(v[3], x[3])
		s4, s5, s6, s7 = s4+times(v[4], x[4]), s5+times(v[5], x[5]), s6+times(v[6], x[6]), s7+times(v[7], x[7])
	}
	return [lanes]float64{s0, s1, s2, s3, s4, s5, s6, s7}
}

func gatheredTimes[I uint16 | int32, T, X float](indices []I, values []T, x []X) [lanes]float64 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float64
	for at := 0; at < len(values); at += lanes {
		v, j := values[at:][:lanes], indices[at:][:lanes]
		s0, s1, s2, s3 = s0+times(v[0], x[j[0]]), s1+times(v[1], x[j[1]]), s2+times(v[2], x[j[2]]), s3+times(v[3], x[j[3]])
		s4, s5, s6, s7 = s4+times(v[4], x[j[4]]), s5+times(v[5], x[j[5]]), s6+times(v[6], x[j[6]]), s7+times(v[7], x[j[7]])
	}
	return [lanes]float64{s0, s1, s2, s3, s4, s5, s6, s7}
}
