package direct

import "slices"

// assemble sums front f from its entries of A and its children's Schur complements.
func (z *factoriser) assemble(f int) {
	children := z.pending[len(z.pending)-int(z.an.children[f]):]
	z.pending = z.pending[:len(z.pending)-len(children)]
	delayed := z.listIndices(f, children)
	z.ld = stride(z.size)
	z.f, z.ut, z.column = z.frontSpace.reset(frontSpace(z.size)), z.rowSpace.reset(rowSpace(z.size, z.summed, z.LU)), z.columnSpace.reset(z.size)
	if z.size > z.room {
		z.productScope.Clear()
		z.room = z.size + z.size/2
		z.product = newProduct(z.productScope, z.room)
	}
	if z.tmp.Failed() {
		return
	}
	if z.size < 64 {
		clear(z.f)
	}
	for j := 0; j < z.size && z.size >= 64 && !z.tmp.Poll(0); j++ {
		clear(z.f[j*z.ld:][z.top(j):z.size])
	}
	for step := z.an.first[f]; step < z.an.first[f+1]; step++ {
		z.addEntries(step)
	}
	for _, child := range slices.Backward(children) {
		delayed -= z.addChild(int(child), delayed)
	}
}

// top is the first row that is kept of column j.
func (z *factoriser) top(j int) int {
	if z.symmetric {
		return j
	}
	return 0
}

// listIndices lays out front f: the pivots that its children delayed, its own, and then its border in rising order.
// A child's rows thus keep their order in it, and a lower triangle stays lower. It returns the number delayed.
func (z *factoriser) listIndices(f int, children []int32) (delayed int) {
	an, rows, cols := z.an, z.rows[:0], z.cols[:0]
	for _, child := range children {
		c := z.shape(int(child))
		childRows, childCols := z.indicesOf(c, z.indexSpace.data)
		end := c.size - int(an.border[child])
		rows, cols = append(rows, childRows[c.pivots:end]...), append(cols, childCols[c.pivots:end]...)
	}
	delayed = len(rows)
	first, end, owner := an.first[f], an.first[f+1], z.owner
	for step := first; step < end; step++ {
		rows = append(rows, step)
	}
	z.summed = len(rows)
	z.size = z.summed + int(an.border[f])
	add := func(step int32) {
		if step >= end && owner[step] != int32(f) {
			owner[step], rows = int32(f), append(rows, step)
		}
	}
	for _, child := range children {
		c := z.shape(int(child))
		childRows, _ := z.indicesOf(c, z.indexSpace.data)
		for _, step := range childRows[c.size-int(an.border[child]):] {
			add(step)
		}
	}
	for step := first; step < end && len(rows) < z.size; step++ {
		for _, j := range z.a.row(an.rowAt[step]) {
			add(an.colStep[j])
		}
		if an.byColumn.Offsets != nil {
			for _, i := range an.byColumn.row(an.colAt[step]) {
				add(an.rowStep[i])
			}
		}
	}
	slices.Sort(rows[z.summed:])
	for at := delayed; at < len(rows); at++ {
		z.position[rows[at]] = int32(at)
	}
	cols = append(cols, rows[delayed:]...)
	z.rows, z.cols = rows, cols
	return delayed
}

// addEntries adds the scaled entries of A that lie right of and below a pivot, and the pivot itself.
func (z *factoriser) addEntries(step int32) {
	an, at := z.an, int(z.position[step])
	i, j := an.rowAt[step], an.colAt[step]
	row, column := z.f[at:], z.f[at*z.ld:]
	columns, values := z.a.entries(i)
	general := !an.options.Symmetric
	for k, c := range columns {
		other := an.colStep[c]
		if other < step {
			continue
		}
		v, to := z.rowScale[i]*values[k]*z.colScale[c], int(z.position[other])
		if !general {
			column[to] = v
		}
		if !z.symmetric {
			row[to*z.ld] = v
		}
	}
	if !general {
		return
	}
	for k := an.byColumn.Offsets[j]; k < an.byColumn.Offsets[j+1]; k++ {
		if r := an.byColumn.Columns[k]; an.rowStep[r] > step {
			column[z.position[an.rowStep[r]]] = z.rowScale[r] * z.a.Values[an.byColumn.source[k]] * z.colScale[j]
		}
	}
}

// addChild pops a child's Schur complement and adds it to the front, in which the
// pivots that it delayed come just before the given place. It returns their number.
func (z *factoriser) addChild(child, end int) (delayed int) {
	c := z.shape(child)
	rows, _ := z.indicesOf(c, z.indexSpace.data)
	places := z.places[:c.size-c.pivots]
	delayed = len(places) - int(z.an.border[child])
	for i, step := range rows[c.pivots:] {
		places[i] = z.position[step]
		if i < delayed {
			places[i] = int32(end - delayed + i)
		}
	}
	below := len(z.stack.data) - complementSize(len(places), !z.symmetric)
	values := z.stack.data[below:]
	z.stack.data = z.stack.data[:below]
	for j := 0; j < len(places) && !z.tmp.Poll(j+1); j++ {
		to := places[z.top(j):]
		scatterAdd(z.f[int(places[j])*z.ld:], to, values)
		values = values[len(to):]
	}
	return delayed
}

func scatterAdd(y []float64, places []int32, x []float64) {
	for i, v := range x[:len(places)] {
		y[places[i]] += v
	}
}
