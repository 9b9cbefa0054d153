// Package dense solves small systems directly.
//
// The host factors the matrix by pivoted LU and then multiplies the factors'
// inverses together, because one matrix product fills a GPU where two triangular
// solves would run a row at a time. What that costs in accuracy, the iteration
// around it wins back.
package dense

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/gonum/floats"
	lapack "gonum.org/v1/gonum/lapack/gonum"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	// MaxRows is the most that LU takes: its time grows with the cube.
	MaxRows = 4096
	// tinyPivot is the size below which a pivot of the equilibrated matrix is rounding error.
	tinyPivot = 1e-12
	blockSize = 64 // the workspace that LAPACK's inversion wants for each row
)

// Check returns an error if a matrix of so many rows is too large for LU.
func Check(rows int) error {
	if rows <= MaxRows {
		return nil
	}
	return linop.UnsuitableError(fmt.Sprintf("dense LU of %d rows would need %s, and takes at most %d rows",
		rows, humanize.IBytes(8*min(uint64(rows)*uint64(rows), 1<<60)), MaxRows))
}

type lu struct {
	e     *local.Env
	a     linop.Op
	whole *dist.Halo
	// inverse has this rank's rows, with the columns as whole numbers them.
	inverse, r, y ops.Vec
}

// LU returns the step x += A⁻¹(b − Ax). If A is singular, that solves any system
// which has a solution. Each rank that has rows factors the whole matrix.
func LU(e *local.Env, a *linop.Assembled) method.Stepper {
	e.Fail(Check(a.GlobalRows))
	if e.Failed() {
		return nil
	}
	whole := dist.FullHalo(e, a.CSR.Layout)
	n, tmp := whole.Len(), e.Sub()
	defer tmp.Close()
	all := dist.WithGhostRows(tmp, a.CSR, whole)
	m := spread(tmp.Scope, tmp.FetchMatrix(all.Matrix), whole, all.Halo)
	invert(tmp.Scope, m, n)
	if n > a.Rows {
		m = ownRows(tmp.Scope, m, whole)
	}
	return &lu{e, a, whole, e.PlaceVec(tmp.Scope, m), e.Vec(n), e.Vec(a.Rows)}
}

func (f *lu) Step(b ops.Vec, x *method.Iterate) {
	e := f.e
	r := method.Residual(b, f.a, x)
	if f.r.Len > r.Len {
		e.Copy(f.r, r)
		r = f.r
		dist.Exchange(e, f.whole, r)
	}
	if x.Zero {
		e.Kernels.Gemv(x.Vec, f.inverse, r)
		x.Zero = false
		return
	}
	e.Kernels.Gemv(f.y, f.inverse, r)
	x.Axpy(e, ops.Const(1), f.y)
}

// spread writes a out in full and in the order of the whole, so that all ranks get one inverse.
func spread(s *work.Scope, a csr.Matrix, rows, columns *dist.Halo) []float64 {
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

func invert(s *work.Scope, m []float64, n int) {
	rowScale, columnScale := work.Make[float64](s, n), work.Filled(s, n, 0.0)
	pivots, scratch := work.Make[int](s, n), work.Filled(s, n*blockSize, 0.0)
	if s.Failed() || n == 0 {
		return
	}
	// Equilibrate, so that pivots can be compared with each other and with tinyPivot.
	for i := range n {
		row := m[i*n:][:n]
		rowScale[i] = reciprocal(floats.Norm(row, math.Inf(1)))
		for j := range row {
			row[j] *= rowScale[i]
			columnScale[j] = max(columnScale[j], math.Abs(row[j]))
		}
	}
	for j, largest := range columnScale {
		columnScale[j] = reciprocal(largest)
	}
	for k := range m {
		m[k] *= columnScale[k%n]
	}

	var impl lapack.Implementation
	impl.Dgetrf(n, n, m, n, pivots)
	// Putting 1 for a vanishing pivot adds a term of rank one to A. The inverse of
	// the sum is a generalised inverse of A.
	for i := range n {
		if math.Abs(m[i*n+i]) < tinyPivot {
			m[i*n+i] = 1
		}
	}
	impl.Dgetri(n, m, n, pivots, scratch, len(scratch))
	for k := range m {
		m[k] *= columnScale[k/n] * rowScale[k%n]
	}
}

// reciprocal is a power of two near 1/v, by which scaling is exact. It is 1 for zero.
func reciprocal(v float64) float64 {
	_, exponent := math.Frexp(v)
	return math.Ldexp(1, min(-exponent, 1000))
}
