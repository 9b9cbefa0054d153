package direct

import (
	"math"

	"github.com/weir/weir/solver/internal/work"
)

const (
	// A pivot must be at least threshold times the largest entry of its column.
	threshold = 0.01
	// A symmetric root has nowhere to delay a pivot to, and takes one down to lastThreshold.
	lastThreshold = 1e-4
	// LU looks for a pivot off the diagonal if the one on it is below diagonalThreshold.
	diagonalThreshold = 0.1
	// panel is the number of pivots between two updates of the fully summed part.
	panel = 32
)

// front is a dense frontal matrix. Its first rows and columns are fully summed, so pivots may be taken among them.
//
// Within a panel the elimination is Crout's: a column is brought up to date only when it is tried as the
// pivot's, and in a copy. So one that fails the test costs little, and is left as it was to be tried again.
type front struct {
	// f is the matrix by columns, ld apart, and only its lower triangle if symmetric.
	// The pivots' columns become those of L, with the inverse of the pivot on the diagonal.
	f []float64
	// ut is U by rows, ld apart. If symmetric, U is DLᵀ, and only the panel's rows are kept.
	ut         []float64
	column     []float64 // the one on trial
	rows, cols []int32

	size, summed, ld int
	done, applied    int // the pivots taken, and how many of them the fully summed part has been updated with

	symmetric bool
	null      float64 // a column with no entry above this is zero
	nulls     int
	nullRow   int32 // the first row that was dropped
	product   product
}

// eliminate takes as many pivots as it can, and leaves the Schur complement in the rest of f.
// A front that is all fully summed is a root of the tree.
func (f *front) eliminate(s *work.Scope) {
	f.done, f.applied = 0, 0
	f.sweep(s, threshold, false)
	if f.summed == f.size {
		f.sweep(s, lastThreshold, !f.symmetric)
	}
	f.updateSummed()
	if border := f.size - f.summed; f.symmetric && f.done >= panel && border > 0 {
		d := f.column[:f.done]
		for k := range d {
			if d[k] = f.f[k*f.ld+k]; d[k] != 0 {
				d[k] = 1 / d[k]
			}
		}
		l := f.f[f.summed:]
		f.product.subtract(l[f.summed*f.ld:], l, d, l, border, border, f.done, f.ld, true)
	} else {
		f.update(f.summed, f.size, f.summed, f.size, 0)
	}
}

// u is ut from row k on.
func (f *front) u(k int) []float64 {
	if f.symmetric {
		k %= panel
	}
	return f.ut[k*f.ld:]
}

// rowSpace is the length of ut.
func rowSpace(size, summed int, general bool) int {
	if general {
		return stride(size) * summed
	}
	return stride(size) * min(summed, panel)
}

// sweep tries each fully summed column, and tries again those that failed as long as others succeed.
func (f *front) sweep(s *work.Scope, threshold float64, dropNull bool) {
	for before := -1; before < f.done && f.done < f.summed; {
		before = f.done
		for end := f.summed; f.done < end && !s.Poll(0); {
			if !f.pivot(threshold, dropNull) {
				end--
				f.swap(f.done, end)
			} else if f.done-f.applied == panel {
				f.updateSummed()
			}
		}
	}
}

// pivot tries to eliminate the next column. A zero column is dropped with its row if that is zero too, or if dropNull is set.
func (f *front) pivot(threshold float64, dropNull bool) bool {
	k, ld := f.done, f.ld
	l, u, column := f.f[k*ld:][k:f.size], f.u(k)[k:f.size], f.column[k:f.size]
	if f.symmetric {
		column = u
	}
	copy(column, l)
	gemv(column, f.f[f.applied*ld+k:], f.u(f.applied)[k:], ld, k-f.applied)
	most := largest(column)
	isNull := most <= f.null
	if !isNull && !f.choosePivot(column, threshold*most, diagonalThreshold*most) {
		return false
	}
	if !f.symmetric {
		for j := range u {
			u[j] = f.f[(k+j)*ld+k]
		}
		gemv(u, f.u(f.applied)[k:], f.f[f.applied*ld+k:], ld, k-f.applied)
	}
	if isNull {
		if !dropNull && largest(u) > f.null {
			return false
		}
		clear(l)
		clear(u)
		if f.nulls == 0 {
			f.nullRow = f.rows[k]
		}
		f.nulls++
		f.done++
		return true
	}
	inverse := 1 / column[0]
	scale(l, column, inverse)
	l[0] = inverse
	f.done++
	return true
}

// choosePivot brings an entry of at least the given size to the top of the column, if a fully summed row has one.
func (f *front) choosePivot(column []float64, least, preferred float64) bool {
	best, size := 0, math.Abs(column[0])
	if !f.symmetric && size < preferred {
		for i, v := range column[:f.summed-f.done] {
			if m := math.Abs(v); m > size {
				best, size = i, m
			}
		}
	}
	if best > 0 && size >= least {
		column[0], column[best] = column[best], column[0]
		f.swapRows(f.done, f.done+best, f.size)
	}
	return size >= least
}

// swapRows exchanges rows i and j in the first columns of f.
func (f *front) swapRows(i, j, columns int) {
	f.rows[i], f.rows[j] = f.rows[j], f.rows[i]
	swapStrided(f.f[i:], f.f[j:], f.ld, columns)
}

func swapStrided(x, y []float64, stride, n int) {
	for k := range n {
		x[k*stride], y[k*stride] = y[k*stride], x[k*stride]
	}
}

// swap exchanges both the rows and the columns i ≤ j, so that the diagonal stays the diagonal.
func (f *front) swap(i, j int) {
	if i == j {
		return
	}
	a, ld := f.f, f.ld
	f.cols[i], f.cols[j] = f.cols[j], f.cols[i]
	if !f.symmetric {
		swapStrided(f.ut[i:], f.ut[j:], ld, f.done)
		f.swapRows(i, j, f.size)
		swapStrided(a[i*ld:], a[j*ld:], 1, f.size)
		return
	}
	swapStrided(f.ut[i:], f.ut[j:], ld, f.done-f.applied)
	f.swapRows(i, j, i)
	a[i*ld+i], a[j*ld+j] = a[j*ld+j], a[i*ld+i]
	for k := i + 1; k < j; k++ {
		a[i*ld+k], a[k*ld+j] = a[k*ld+j], a[i*ld+k]
	}
	swapStrided(a[i*ld+j+1:], a[j*ld+j+1:], 1, f.size-j-1)
}

// updateSummed applies the panel's pivots to the fully summed columns and rows.
func (f *front) updateSummed() {
	f.update(f.done, f.size, f.done, f.summed, f.applied)
	if !f.symmetric {
		f.update(f.done, f.summed, f.summed, f.size, f.applied)
	}
	f.applied = f.done
}

// update applies the pivots from the given one on to the rows [top, bottom) of the columns [left, right).
func (f *front) update(top, bottom, left, right, from int) {
	ld := f.ld
	if top < bottom && left < right && from < f.done {
		f.product.subtract(f.f[left*ld+top:], f.f[from*ld+top:], nil, f.u(from)[left:], bottom-top, right-left, f.done-from, ld, f.symmetric)
	}
}
