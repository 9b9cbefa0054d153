package linop

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// InverseDiagonal returns D⁻¹, where D has a's diagonal entries or blocks. If l1, it has the rest of each row's
// magnitudes added. What cannot be inverted gives zeros, which leave those unknowns alone. That
// is an error only if the row is the caller's own, and has something in it.
func (a *Assembled) InverseDiagonal(l1 bool) Diagonal {
	if a.inverse != nil && !l1 {
		return *a.inverse
	}
	e := a.env
	var d Diagonal
	if a.CSR.Block.IsScalar() {
		d.Points = e.Vec(a.Rows)
		e.Kernels.Diagonal(d.Points, a.CSR.Matrix, l1)
		e.Kernels.Reciprocal(e.Scratch, d.Points)
		a.checkInverted(func(row int) int { return a.firstUninverted(d.Points, row) })
	} else {
		tmp := e.Sub()
		defer tmp.Close()
		d.Blocks = dist.ToSELL(e, a.InverseBlocks(tmp, l1), false)
	}
	if !l1 {
		a.inverse = &d
	}
	return d
}

// InverseBlocks is InverseDiagonal as a matrix for set-up, in e.
func (a *Assembled) InverseBlocks(e *local.Env, l1 bool) dist.Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	values := tmp.Vec(a.Rows * a.BlockSize())
	e.Stages.InvertDiagonal(tmp.Scope, e.Scratch, values, a.CSR.Matrix, l1)
	a.checkInverted(func(node int) int { return node })
	return dist.BlockDiagonal(e, a.CSR.Layout, a.BlockSize(), values)
}

// checkInverted fails the job if a kernel has found a node that it could not invert.
// first returns the first one from there on that matters, or a negative number.
func (a *Assembled) checkInverted(first func(node int) int) {
	e, node := a.env, math.Inf(1)
	if a.fine != nil {
		return
	}
	if defect, i := e.Defect(a.CSR.Rows); defect != 0 && first(i) >= 0 {
		node = float64(a.CSR.Layout.First() + int64(first(i)))
	}
	node = -dist.Max(e, -node)
	switch n := float64(a.BlockSize() / a.Parts); {
	case math.IsInf(node, 0):
	case n == 1:
		e.Fail(UnsuitableError(fmt.Sprintf("row %.0f (counting from 0) has no diagonal entry to divide by", node)))
	default:
		e.Fail(UnsuitableError(fmt.Sprintf("diagonal block %.0f, in rows %.0f to %.0f (counting from 0), is singular", node, node*n, node*n+n-1)))
	}
}

// firstUninverted is the first row from the given one on that has entries and no inverse in d, or −1.
func (a *Assembled) firstUninverted(d ops.Vec, row int) int {
	tmp := a.env.Sub()
	defer tmp.Close()
	inverse := tmp.FetchVec(d)
	for h := tmp.FetchMatrix(a.CSR.Matrix); row < h.Rows; row++ {
		if _, values := h.Row(row); inverse[row] == 0 && slices.ContainsFunc(values, func(v float64) bool { return v != 0 }) {
			return row
		}
	}
	return -1
}

// diagonal sets dᵢ = aᵢᵢ but for rounding, and reads the matrix only if it must.
func (a *Assembled) diagonal(d ops.Vec) {
	e := a.env
	if a.inverse == nil || a.inverse.Blocks != nil {
		e.Kernels.Diagonal(d, a.CSR.Matrix, false)
		return
	}
	e.Copy(d, a.inverse.Points)
	e.Kernels.Reciprocal(e.Scratch, d)
}

// RowWeights sets wᵢ = ±1/Σⱼ|aᵢⱼ|, which equilibrates the rows, or 1 for an empty row.
func (a *Assembled) RowWeights(w ops.Vec) {
	a.env.Kernels.Diagonal(w, a.CSR.Matrix, true)
	a.env.Kernels.ToWeights(w, false)
}

// Dominance returns the largest Σⱼ≠ᵢ|aᵢⱼ|/|aᵢᵢ| of the rows that have a diagonal, given a's RowWeights.
// Each step of Jacobi's method multiplies the error by no more than that.
func (a *Assembled) Dominance(weights ops.Vec) float64 {
	e := a.env.Sub()
	defer e.Close()
	v := e.Vec(a.Rows)
	a.diagonal(v)
	e.Kernels.PointwiseMul(v, 1, weights, v)
	e.Kernels.Reciprocal(e.Scratch, v)
	return dist.Norm(e, dist.LMax, v) - 1
}

// RowSumBound returns Gershgorin's bound on the eigenvalues, max Σⱼ|aᵢⱼ|. It is
// negative if the diagonal mostly is.
func (a *Assembled) RowSumBound() float64 {
	e := a.env.Sub()
	defer e.Close()
	sums := e.Vec(a.Rows)
	e.Kernels.Diagonal(sums, a.CSR.Matrix, true)
	if dist.DotValue(e, sums, e.Filled(a.Rows, 1)) < 0 {
		return -dist.Norm(e, dist.LMax, sums)
	}
	return dist.Norm(e, dist.LMax, sums)
}
