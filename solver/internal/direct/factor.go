package direct

import (
	"errors"
	"math"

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
