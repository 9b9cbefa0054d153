package solver

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/csr"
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

// WithNearNullSpace gives vectors that the matrix nearly annihilates, such as
// the rigid-body modes of an elastic structure. Smoothed aggregation then
// represents them exactly on every level, in place of the constant vector.
// There may be up to 64.
func WithNearNullSpace(vectors ...[]float64) MatrixOption {
	return func(s *matrixOptions) { s.near = append(s.near, vectors...) }
}

// WithNullSpace declares the matrix singular, with a null space that the vectors
// span; there may be up to 64. Solve then returns the solution that is orthogonal
// to them. If the matrix is symmetric and b has a part in that space, Solve finds
// the least-squares solution and reports Inconsistent.
func WithNullSpace(vectors ...[]float64) MatrixOption {
	return func(s *matrixOptions) { s.exact = append(s.exact, vectors...) }
}

// WithConstantNullSpace is WithNullSpace for the vector of ones, as in a
// pressure equation with no Dirichlet boundary. The solution has zero mean.
func WithConstantNullSpace() MatrixOption {
	return func(s *matrixOptions) { s.constant = true }
}

// WithCoordinates gives the place of each node, as a slice for each of two or three axes. A node's first unknowns
// are taken for its displacements along those, and their rigid-body modes for the near null space. Any further
// unknown gets the constant. Unless there is a block size, it is the rows over the nodes.
func WithCoordinates(axes ...[]float64) MatrixOption {
	return func(s *matrixOptions) { s.axes, s.hasAxes = axes, true }
}

// placeSpaces puts an orthonormal basis of each space on the device, for a matrix that has so many rows,
// real or complex as parts says. A declared null space is the near one too, if there is no other.
func (s matrixOptions) placeSpaces(e *local.Env, rows, parts int) (near linop.NearNullSpace, exact []ops.Vec) {
	tmp := e.Sub()
	defer tmp.Close()
	checkVectors(e, "near-null-space", s.near, rows)
	checkVectors(e, "null-space", s.exact, rows)
	agree(e, "its number of null-space vectors or of axes", len(s.near), len(s.exact), s.constant, len(s.axes))
	var constant [][]float64
	if s.constant {
		constant = append(constant, work.Filled(tmp.Scope, rows, 1.0))
	}
	modes := rigidBodyModes(tmp, s.axes, s.blockSize)
	if len(modes)+len(s.near) > maxNullVectors {
		e.Fail(invalidf("%d near-null-space vectors and %d from the coordinates are above the limit of %d", len(s.near), len(modes), maxNullVectors))
	}
	nearBasis, exactBasis := basis(tmp, "near-null-space", s.near, modes), basis(tmp, "null-space", s.exact, constant)
	if len(nearBasis) == 0 && len(s.exact) > 0 {
		nearBasis = exactBasis
	}
	for _, z := range exactBasis {
		for part := range parts {
			exact = append(exact, e.PlaceVec(tmp.Scope, byRows(tmp.Scope, [][]float64{z}, parts, part, part+1)))
		}
	}
	if len(nearBasis) > 0 {
		near = linop.NearNullSpace{Count: len(nearBasis) * parts, Values: e.PlaceVec(tmp.Scope, byRows(tmp.Scope, nearBasis, parts, 0, parts))}
	}
	return near, exact
}

// byRows sets vectors side by side. If an element has two parts, each vector stands in those from lo up to hi in turn: as z, and as iz.
func byRows(s *work.Scope, vectors [][]float64, parts, lo, hi int) []float64 {
	width := len(vectors) * (hi - lo)
	all := work.Filled(s, len(vectors[0])*parts*width, 0.0)
	for k := 0; k < width && !s.Failed(); k++ {
		for i, v := range vectors[k/(hi-lo)] {
			all[(i*parts+lo+k%(hi-lo))*width+k] = v
		}
	}
	return all
}

// rigidBodyModes returns a translation for each unknown of a node, and a rotation for each pair of axes.
// A node with fewer unknowns than there are axes has no displacements, and gets none.
func rigidBodyModes(e *local.Env, axes [][]float64, unknowns int) (modes [][]float64) {
	if len(axes) < 2 || unknowns < len(axes) || e.Failed() {
		return nil
	}
	add := func(set func(node []float64, i int)) {
		mode := work.Filled(e.Scope, len(axes[0])*unknowns, 0.0)
		for i := range len(mode) / unknowns {
			set(mode[i*unknowns:], i)
		}
		modes = append(modes, mode)
	}
	for c := range unknowns {
		add(func(node []float64, _ int) { node[c] = 1 })
	}
	var centre [3]float64 // about a distant origin, a rotation would be lost in a translation
	for p, axis := range axes {
		centre[p] = dist.Sum(e, floats.Sum(axis)) / float64(max(dist.SumInt(e, len(axis)), 1))
		for q := range p {
			add(func(node []float64, i int) { node[p], node[q] = axes[q][i]-centre[q], centre[p]-axis[i] })
		}
	}
	return modes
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

// basis returns an orthonormal basis of the span of the caller's vectors and of Weir's own, which it overwrites.
func basis(e *local.Env, name string, given, own [][]float64) (all [][]float64) {
	var parts [maxNullVectors]float64
	dot := func(x, y []float64) float64 { return dist.Sum(e, floats.Dot(x, y)) }
	for k, from := range slices.Concat(given, own) {
		v, largest := from, dist.Max(e, floats.Norm(from, math.Inf(1)))
		if k < len(given) {
			v = work.Make[float64](e.Scope, len(from))
			if largest == 0 && dist.SumInt(e, len(from)) > 0 {
				e.Fail(invalidf("%s vector %d is zero", name, k))
			}
		}
		if !e.Failed() && csr.Orthonormalize(floats.ScaleTo(v, method.Unit(largest), from), all, parts[:], dot) != 0 {
			all = append(all, v)
		}
	}
	return all
}

// project removes from v its part in the span of an orthonormal basis.
func project(e *local.Env, basis []ops.Vec, v ops.Vec) {
	for _, z := range basis {
		dist.Dot(e, e.Scratch, z, v.Real())
		e.Axpy(v.Real(), ops.Coef{K: -1, Num: e.Scratch}, z)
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
