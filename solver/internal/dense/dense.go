// Package dense solves small systems directly.
//
// The host inverts the matrix, because one matrix product fills a GPU where two triangular
// solves would run a row at a time. What that costs in accuracy, the iteration
// around it wins back.
package dense

import (
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// MaxRows is the most that LU takes: its time grows with the cube.
const MaxRows = 4096

// Check returns an error if a matrix of so many rows is too large for LU.
func Check(rows int) error {
	if rows <= MaxRows {
		return nil
	}
	return linop.UnsuitableError(fmt.Sprintf("dense LU of %d rows would need %s, and takes at most %d rows",
		rows, humanize.IBytes(8*min(uint64(rows)*uint64(rows), 1<<60)), MaxRows))
}

// LU returns the step x += A⁻¹(b − Ax). If A is singular, that solves any system
// which has a solution. Each rank that has rows factors the whole matrix.
func LU(e *local.Env, a *linop.Assembled) method.Factory[method.Stepper] {
	e.Fail(Check(a.GlobalRows / a.Parts))
	if e.Failed() {
		return nil
	}
	whole := dist.FullHalo(e, a.Layout())
	n, tmp := whole.Len(), e.Sub()
	defer tmp.Close()
	all := dist.WithGhostRows(tmp, a.CSR.Scalar(tmp), whole)
	m := toDense(tmp.Scope, tmp.FetchMatrix(all.Matrix), whole, all.Halo)
	// Few matrices have a pivot that calls for the magnitudes. Every rank says once whether it needs them.
	needed := true
	magnitudes := sync.OnceValue(func() []float64 { return gatherMagnitudes(tmp, a, whole, needed) })
	invert(tmp.Scope, m, n, magnitudes)
	needed = false
	magnitudes()
	if n > a.Rows {
		m = ownRows(tmp.Scope, m, whole)
	}
	inverse := e.PlaceVec(tmp.Scope, m) // this rank's rows, with the columns as whole numbers them
	return func(e *local.Env) method.Stepper {
		long, product, y := e.Doubles(n), e.Doubles(a.Rows), e.Vec(a.Rows)
		return method.Correction(e, a, 1, linop.Func(func(r ops.Vec) ops.Vec {
			if r.Type.Single() || long.Len > r.Len {
				e.Copy(long, r)
				r = long
				dist.Exchange(e, whole, r)
			}
			if !y.Type.Single() {
				e.Kernels.Gemv(y, inverse, r)
				return y
			}
			e.Kernels.Gemv(product, inverse, r)
			e.Copy(y, product)
			return y
		}))
	}
}

// gatherMagnitudes returns the squares of a.Magnitudes in the order of the whole, if any rank needs them.
func gatherMagnitudes(e *local.Env, a *linop.Assembled, whole *dist.Halo, needed bool) []float64 {
	if !a.IsCoarse() || !dist.Any(e, needed) {
		return nil
	}
	v, squares := e.FetchVec(dist.WithGhosts(e, whole, a.Magnitudes(e))), work.Make[float64](e.Scope, whole.Len())
	if e.Failed() {
		return nil
	}
	for i, root := range v {
		squares[whole.Global(int32(i))] = 3 * root * root // the mean of ξ² is ⅓
	}
	return squares
}

// toDense writes a out in full and in the order of the whole, so that all ranks get one inverse.
func toDense(s *work.Scope, a csr.Matrix, rows, columns *dist.Halo) []float64 {
	n := int64(a.Rows)
	m := work.Filled(s, a.Rows*a.Rows, 0.0)
	for i := 0; i < a.Rows && !s.Failed(); i++ {
		js, values := a.Row(i)
		for k, j := range js {
			m[rows.Global(int32(i))*n+columns.Global(j)] = values[k]
		}
	}
	return m
}

func ownRows(s *work.Scope, m []float64, whole *dist.Halo) []float64 {
	n := whole.Len()
	own := work.Make[float64](s, whole.LocalLen()*n)
	for k := range own {
		own[k] = m[whole.Global(int32(k/n))*int64(n)+whole.Global(int32(k%n))]
	}
	return own
}
