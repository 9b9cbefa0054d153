package cpu

// epilogue is what an SpMV does with each element of Ax.
type epilogue int

// spmv_amd64.s has the same numbers.
const (
	asSpMV epilogue = iota
	asDot
	asRelaxation
)

// spmvSlices does the slices from lo up to hi: in vector instructions while it can, and here when it cannot.
func spmvSlices(c *call, lo, hi int) (dot float64) {
	p, x := c.sell, floats(c.x)
	for s := lo; s < hi; s++ {
		var part float64
		s, part = spmvSIMD(c, s, min(hi, p.rows/lanes))
		dot += part
		if s == hi {
			break
		}
		var sums [lanes]float64
		p.times(&sums, s, x)
		dot += c.store(s*lanes, sums[:min(lanes, p.rows-s*lanes)])
	}
	return dot
}

// spmvRows is spmvSlices for a matrix in compressed rows, and its rows from lo up to hi.
func spmvRows(c *call, lo, hi int) (dot float64) {
	a, x := matrix(c.a), floats(c.x)
	var sums [256]float64
	for ; lo < hi; lo += len(sums) {
		ax := sums[:min(len(sums), hi-lo)]
		csrTimes(ax, a.Offsets[lo:][:len(ax)+1], a.Columns, a.Values, x)
		dot += c.store(lo, ax)
	}
	return dot
}

// csrTimesPlain leaves out the columns that x does not have.
func csrTimesPlain(ax []float64, offsets, columns []int32, values, x []float64) {
	for r := range ax {
		sum, row := 0.0, columns[offsets[r]:offsets[r+1]]
		for k, v := range values[offsets[r]:][:len(row)] {
			if j := uint(row[k]); j < uint(len(x)) {
				sum += v * x[j]
			}
		}
		ax[r] = sum
	}
}

func (p *sell) times(sums *[lanes]float64, s int, x []float64) {
	if first, steps, indices := p.slice(s); p.single != nil {
		sliceTimes(sums, indices, p.single[first:][:steps*lanes], x)
	} else {
		sliceTimes(sums, indices, p.double[first:][:steps*lanes], x)
	}
}

func sliceTimes[T float32 | float64](sums *[lanes]float64, indices []int32, values []T, x []float64) {
	switch steps := len(values) / lanes; len(indices) {
	case steps:
		*sums = bandedTimes(indices, values, x)
	case narrowLen(steps):
		*sums = gatheredTimes(distances(indices), values, x[indices[0]:])
	case len(values):
		*sums = gatheredTimes(indices, values, x)
	default:
		offsets, columns := indices[:lanes+1], indices[lanes+1:]
		for r := range sums {
			sums[r] = rowTimes(columns[offsets[r]:offsets[r+1]], values[offsets[r]:], x)
		}
	}
}

func bandedTimes[T float32 | float64](indices []int32, values []T, x []float64) [lanes]float64 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float64
	for step, j := range indices {
		v, x := values[step*lanes:][:lanes], x[j:][:lanes]
		s0, s1, s2, s3 = s0+float64(v[0])*x[0], s1+float64(v[1])*x[1], s2+float64(v[2])*x[2], s3+float64(v[3])*x[3]
		s4, s5, s6, s7 = s4+float64(v[4])*x[4], s5+float64(v[5])*x[5], s6+float64(v[6])*x[6], s7+float64(v[7])*x[7]
	}
	return [lanes]float64{s0, s1, s2, s3, s4, s5, s6, s7}
}

func gatheredTimes[I uint16 | int32, T float32 | float64](indices []I, values []T, x []float64) [lanes]float64 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float64
	for at := 0; at < len(values); at += lanes {
		v, j := values[at:][:lanes], indices[at:][:lanes]
		s0, s1, s2, s3 = s0+float64(v[0])*x[j[0]], s1+float64(v[1])*x[j[1]], s2+float64(v[2])*x[j[2]], s3+float64(v[3])*x[j[3]]
		s4, s5, s6, s7 = s4+float64(v[4])*x[j[4]], s5+float64(v[5])*x[j[5]], s6+float64(v[6])*x[j[6]], s7+float64(v[7])*x[j[7]]
	}
	return [lanes]float64{s0, s1, s2, s3, s4, s5, s6, s7}
}

// store finishes the rows from first on, given their elements of Ax, and returns their part of x·Ax.
func (c *call) store(first int, ax []float64) (dot float64) {
	x, y, b, d, n := floats(c.x), floats(c.y)[first:], floats(c.b), floats(c.d), len(ax)
	switch {
	case c.finish == asDot:
		copy(y, ax)
		return inner(ax, x[first:][:n])
	case c.finish == asRelaxation:
		for r, v := range ax {
			i := first + r
			next := c.p*x[i] + c.omega*(d[i]*(b[i]-v))
			if c.q != 0 {
				next += c.q * y[r]
			}
			y[r] = next
		}
	case b != nil:
		for r, v := range b[first:][:n] {
			y[r] = v + c.p*ax[r]
		}
	default:
		for r, v := range ax {
			y[r] = c.p * v
		}
	}
	return 0
}
