package direct

// Factors is a factorisation. One goroutine uses it at a time.
type Factors struct {
	// LU says that it is LU, and not LDLᵀ.
	LU bool
	// Flops and Entries are what the Analysis predicted, as they turned out.
	Flops   float64
	Entries int
	// Delayed counts the times that a front passed a pivot on to its parent.
	Delayed int
	// Nullity counts the pivots that were zero, which Options.Singular allows.
	Nullity int

	an                 *Analysis
	rowScale, colScale []float64
	shapes             []int // a shape for each front
	indices            []int32
	// A front's values are its columns of L and then, for LU, its rows of U. Each starts at the
	// diagonal, with the inverse of the pivot. Only delays make for more than one chunk.
	chunks  [][]float64
	y, x, w []float64 // scratch: by row, by column, and for a front
}

// shape says how large a front turned out, and where its indices and values start.
type shape struct{ size, pivots, index, chunk, value int }

const shapeFields = 5

func (f *Factors) shape(front int) shape {
	v := f.shapes[shapeFields*front:][:shapeFields]
	return shape{v[0], v[1], v[2], v[3], v[4]}
}

func (f *Factors) setShape(front int, c shape) {
	copy(f.shapes[shapeFields*front:], []int{c.size, c.pivots, c.index, c.chunk, c.value})
}

func (f *Factors) indicesOf(c shape, indices []int32) (rows, cols []int32) {
	rows = indices[c.index:][:c.size]
	if f.LU {
		return rows, indices[c.index+c.size:][:c.size]
	}
	return rows, rows
}

// Solve sets x to A⁻¹b, and allocates nothing. The two may be the same slice, and may hold several columns, end to end.
func (f *Factors) Solve(x, b []float64) {
	for n := len(f.y); n > 0 && len(b) >= n; x, b = x[n:], b[n:] {
		for i, step := range f.an.rowStep {
			f.y[step] = f.rowScale[i] * b[i]
		}
		for front := range f.an.border {
			f.forward(f.shape(front))
		}
		for front := len(f.an.border) - 1; front >= 0; front-- {
			f.backward(f.shape(front))
		}
		for j, step := range f.an.colStep {
			x[j] = f.colScale[j] * f.x[step]
		}
	}
}

// forward applies one front's part of L⁻¹ to y.
func (f *Factors) forward(c shape) {
	rows, _ := f.indicesOf(c, f.indices)
	w, l := f.w[:c.size], f.chunks[c.chunk][c.value:]
	for i, step := range rows {
		w[i] = f.y[step]
	}
	for k := range c.pivots {
		gemv(w[k+1:], l[1:], w[k:], 0, 1)
		l = l[c.size-k:]
	}
	for i, step := range rows {
		f.y[step] = w[i]
	}
}

// backward finds one front's unknowns from those of its ancestors.
func (f *Factors) backward(c shape) {
	rows, cols := f.indicesOf(c, f.indices)
	w, u := f.w[:c.size], f.chunks[c.chunk][c.value:][:int(triangles(f.LU))*trapezoid(c.size, c.pivots)]
	for j := c.pivots; j < c.size; j++ {
		w[j] = f.x[cols[j]]
	}
	for k := c.pivots - 1; k >= 0; k-- {
		row := u[len(u)-(c.size-k):]
		u = u[:len(u)-len(row)]
		sum := dot(row[1:], w[k+1:])
		if f.LU {
			w[k] = (f.y[rows[k]] - sum) * row[0]
		} else {
			w[k] = f.y[rows[k]]*row[0] - sum
		}
		f.x[cols[k]] = w[k]
	}
}
