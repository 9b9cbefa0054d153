package csr

const (
	// batch is how many entries AddRows lines up before it adds them. They fit in the first cache.
	batch = 1024
	// stride is how many entries of a row are copied at a time, even if that overshoots its end.
	stride = 8
)

// line is entries that wait to be added.
type line struct {
	columns [batch + stride]int32
	values  [batch + stride]float64
}

// lineUpPlain takes rows until one does not fit in l, or ends within a stride of a's end.
func lineUpPlain(l *line, rows []int32, scales []float64, a *Matrix) (taken, entries int) {
	for p, i := range rows {
		lo, hi, scale := int(a.Offsets[i]), int(a.Offsets[i+1]), scales[p]
		if entries+hi-lo > batch || hi+stride > len(a.Columns) {
			return p, entries
		}
		for k := lo; k < hi; k += 4 {
			at := entries + k - lo
			*(*[4]int32)(l.columns[at:]) = [4]int32(a.Columns[k : k+4])
			in, out := (*[4]float64)(a.Values[k:k+4]), (*[4]float64)(l.values[at:])
			out[0], out[1], out[2], out[3] = scale*in[0], scale*in[1], scale*in[2], scale*in[3]
		}
		entries += hi - lo
	}
	return len(rows), entries
}

// addLinePlain adds the first entries of r's line.
func (r *Accumulator) addLinePlain(entries int) {
	for p, j := range r.line.columns[:entries] {
		r.Add(j, r.line.values[p])
	}
}
