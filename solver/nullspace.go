package solver

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/dense"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	// maxNullVectors bounds each space. Coarse levels grow with the square of the count.
	maxNullVectors = 64
	// nullTolerance is how large ‖Az‖/(‖A‖‖z‖) may be, which allows for a matrix kept in single precision.
	nullTolerance = 1e-6
)

// MatrixOption tells the solver something about a matrix that it cannot see for itself.
// Each rank gives its own rows of every vector.
type MatrixOption func(*nullSpaces)

// WithNearNullSpace gives vectors that the matrix nearly annihilates, such as
// the rigid-body modes of an elastic structure. Smoothed aggregation then
// represents them exactly on every level, in place of the constant vector.
// There may be up to 64.
func WithNearNullSpace(vectors ...[]float64) MatrixOption {
	return func(s *nullSpaces) { s.near = append(s.near, vectors...) }
}

// WithNullSpace declares the matrix singular, with a null space that the vectors
// span; there may be up to 64. Solve then returns the solution that is orthogonal
// to them. If the matrix is symmetric and b has a part in that space, Solve finds
// the least-squares solution and reports Inconsistent.
func WithNullSpace(vectors ...[]float64) MatrixOption {
	return func(s *nullSpaces) { s.exact = append(s.exact, vectors...) }
}

// WithConstantNullSpace is WithNullSpace for the vector of ones, as in a
// pressure equation with no Dirichlet boundary. The solution has zero mean.
func WithConstantNullSpace() MatrixOption {
	return func(s *nullSpaces) { s.constant = true }
}

type nullSpaces struct {
	near, exact [][]float64
	constant    bool
}

// place puts an orthonormal basis of each space on the device. A declared null
// space is the near one too, if there is no other.
func (s nullSpaces) place(e *local.Env, n int) (near, exact []ops.Vec) {
	checkVectors(e, "near-null-space", s.near, n)
	checkVectors(e, "null-space", s.exact, n)
	agree(e, "its number of null-space vectors", len(s.near), len(s.exact), s.constant)
	near, exact = basis(e, "near-null-space", s.near, false, n), basis(e, "null-space", s.exact, s.constant, n)
	if len(near) == 0 && len(s.exact) > 0 {
		near = exact
	}
	return near, exact
}

func checkVectors(e *local.Env, name string, vectors [][]float64, n int) {
	if len(vectors) > maxNullVectors {
		e.Fail(invalidf("%d %s vectors are above the limit of %d", len(vectors), name, maxNullVectors))
	}
	for k, v := range vectors {
		if len(v) != n {
			e.Fail(invalidf("%s vector %d has %d elements, and the matrix %d rows", name, k, len(v), n))
		} else if i := firstNonFinite(v); i >= 0 {
			e.Fail(invalidf("%s vector %d has %v at %d", name, k, v[i], i))
		}
	}
}

// basis returns an orthonormal basis of the vectors' span, with the constant vector if asked.
func basis(e *local.Env, name string, vectors [][]float64, constant bool, n int) (all []ops.Vec) {
	tmp := e.Sub()
	defer tmp.Close()
	var done [][]float64
	var parts [maxNullVectors]float64
	dot := func(x, y []float64) float64 { return dist.Sum(e, floats.Dot(x, y)) }
	add := func(v []float64) {
		if !e.Failed() && dense.Orthonormalize(v, done, parts[:], dot) != 0 {
			done = append(done, v)
		}
	}
	for k, given := range vectors {
		v, largest := work.Make[float64](tmp.Scope, n), dist.Max(e, floats.Norm(given, math.Inf(1)))
		if largest == 0 && dist.SumInt(e, n) > 0 {
			e.Fail(invalidf("%s vector %d is zero", name, k))
		}
		if !e.Failed() {
			add(floats.ScaleTo(v, method.Unit(largest), given))
		}
	}
	if constant {
		add(work.Filled(tmp.Scope, n, 1.0))
	}
	for _, v := range done {
		all = append(all, e.PlaceVec(tmp.Scope, v))
	}
	return all
}

// project removes from v its part in the span of an orthonormal basis.
func project(e *local.Env, basis []ops.Vec, v ops.Vec) {
	for _, z := range basis {
		dist.Dot(e, e.Scratch, z, v)
		e.Axpy(v, ops.Coef{K: -1, Num: e.Scratch}, z)
	}
}

// checkNullSpace fails the job if a does not annihilate the vectors.
func checkNullSpace(e *local.Env, a *linop.Assembled, null []ops.Vec) {
	if len(null) == 0 {
		return
	}
	tmp := e.Sub()
	defer tmp.Close()
	az, size := tmp.Vec(a.Rows), math.Abs(a.RowSumBound())
	for k := 0; k < len(null) && size > 0; k++ {
		a.Apply(az, ops.Vec{}, 1/size, null[k])
		if share := dist.Norm(e, dist.L2, az); share > nullTolerance {
			e.Fail(invalidf("the declared null space is not the matrix's: it has a vector z with ‖Az‖ = %.2g ‖A‖‖z‖", share))
		}
	}
}
