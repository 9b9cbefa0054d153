package direct

import (
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/work"
)

const (
	epsilon = 0x1p-52
	// LDLᵀ gives way to LU once delays have made it cost delayLimit times its prediction.
	delayLimit = 4
)

// Factor factors a, which has the pattern that was analysed. The factors use an, but not a.
func Factor(s *work.Scope, an *Analysis, a Matrix) *Factors {
	if s.Failed() {
		return nil
	}
	own := s.Sub()
	if an.options.Symmetric {
		if f := factor(own, an, a, false); f != nil {
			return f
		}
		own.Clear()
	}
	f := factor(own, an, a, true)
	if f == nil {
		s.Fail(errors.New("the factorisation overflowed"))
		own.Close()
	}
	return f
}

// factoriser is the state of a walk up the tree. It knows rows and columns by the steps at which they were planned.
type factoriser struct {
	*Factors
	front
	a        Matrix
	own, tmp *work.Scope

	// The fronts whose parents are yet to come, and their Schur complements.
	pending []int32
	stack   buffer[float64]

	frontSpace, rowSpace, columnSpace buffer[float64]
	productScope                      *work.Scope
	indexSpace                        buffer[int32]
	room                              int     // the largest front that product has room for
	position, owner                   []int32 // a step's place in the front, and the last front that had it
	places                            []int32 // of a child's rows in its parent
}

// factor returns nil if the job fails, or if a root is left without pivots.
func factor(s *work.Scope, an *Analysis, a Matrix, general bool) *Factors {
	tmp := s.Sub()
	defer tmp.Close()
	n, fronts, o := a.Rows(), len(an.border), an.options
	planned := an.measure(tmp, general)
	z := factoriser{
		Factors: &Factors{
			LU: general, an: an,
			shapes: work.Make[int](s, shapeFields*fronts), y: work.Make[float64](s, n), x: work.Make[float64](s, n),
			chunks: [][]float64{work.Make[float64](s, planned.entries)[:0]},
		},
		a: a, own: s, tmp: tmp, productScope: tmp.Sub(),
		pending: work.Make[int32](tmp, fronts)[:0], stack: newBuffer[float64](tmp, planned.stack),
		frontSpace: newBuffer[float64](tmp, frontSpace(planned.front)), rowSpace: newBuffer[float64](tmp, planned.pivotRows),
		columnSpace: newBuffer[float64](s, planned.front), indexSpace: newBuffer[int32](s, planned.indices),
		position: work.Make[int32](tmp, n), owner: work.Filled[int32](tmp, n, -1), places: work.Make[int32](tmp, n),
	}
	z.rows, z.cols = work.Make[int32](tmp, n), work.Make[int32](tmp, n)
	z.symmetric, z.null = !general, nullPivot(o, n)
	z.rowScale, z.colScale = equilibrate(s, a, o.Symmetric, an.colScale)
	z.room, z.product = planned.front, newProduct(z.productScope, planned.front)
	for f := 0; f < fronts && !s.Poll(0); f++ {
		z.assemble(f)
		if s.Failed() {
			break
		}
		z.eliminate(s)
		if z.nulls > 0 && !o.Singular {
			s.Fail(&SingularError{Row: int(an.rowAt[z.nullRow])})
		}
		z.Flops += frontFlops(z.size, z.done, general)
		if z.done < z.summed && (z.summed == z.size || !general && z.tooDelayed(planned)) {
			return nil
		}
		z.store(f)
	}
	if s.Poll(0) {
		return nil
	}
	z.Nullity, z.indices, z.w = z.nulls, z.indexSpace.data, z.columnSpace.data[:cap(z.columnSpace.data)]
	return z.Factors
}

func (z *factoriser) tooDelayed(planned sizes) bool {
	return z.Flops+frontFlops(z.summed, z.summed, false) > delayLimit*planned.flops+frontCost*float64(z.a.Rows())
}

func nullPivot(o Options, n int) float64 {
	switch {
	case o.NullPivot > 0:
		return o.NullPivot
	case o.Singular:
		return 32 * float64(n) * epsilon
	}
	return 16 * math.Sqrt(float64(n)) * epsilon
}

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
	z.rows, z.cols = rows, append(cols, rows[delayed:]...)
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

// store moves the pivots' rows and columns to the factors, and pushes the Schur complement.
func (z *factoriser) store(f int) {
	copies := int(triangles(z.LU))
	entries := copies * trapezoid(z.size, z.done)
	if last := z.chunks[len(z.chunks)-1]; len(last)+entries > cap(last) {
		z.chunks = append(z.chunks, work.Make[float64](z.own, max(entries, z.Entries/8))[:0])
	}
	chunk := &z.chunks[len(z.chunks)-1]
	z.setShape(f, shape{z.size, z.done, len(z.indexSpace.data), len(z.chunks) - 1, len(*chunk)})
	indices, complement := z.indexSpace.extend(copies*z.size), z.stack.extend(complementSize(z.size-z.done, z.LU))
	if z.tmp.Failed() {
		return
	}
	copy(indices[copy(indices, z.rows):], z.cols)
	for _, triangle := range [][]float64{z.f, z.ut}[:copies] {
		for k := 0; k < z.done && !z.tmp.Poll(k+1); k++ {
			*chunk = append(*chunk, z.f[k*z.ld+k])
			*chunk = append(*chunk, triangle[k*z.ld:][k+1:z.size]...)
		}
	}
	for j := z.done; j < z.size && !z.tmp.Poll(j+1); j++ {
		complement = complement[copy(complement, z.f[j*z.ld:][max(z.top(j), z.done):z.size]):]
	}
	if z.summed < z.size {
		z.pending = append(z.pending, int32(f))
	}
	z.Entries += entries
	z.Delayed += z.summed - z.done
}
