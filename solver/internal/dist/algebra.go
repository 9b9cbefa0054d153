package dist

import (
	"math"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// isSmall reports whether p, a prolongator of a, takes too little memory to be worth any time.
func isSmall(p, a Matrix) bool { return p.Values.Len <= a.Values.Len/4 }

// WithTranspose returns p, a prolongator of a, with its transpose if that is small.
// Galerkin then need not make it at each refresh.
func WithTranspose(e *local.Env, p, a Matrix) Matrix {
	if e.Alone() && isSmall(p, a) {
		p.transposed = new(e.Stages.Transpose(e.Scope, p.Matrix))
	}
	return p
}

// WorthUnpacking reports whether to free the entries of p, a prolongator of a, and leave a refresh to Unpack them.
func WorthUnpacking(e *local.Env, p, a Matrix) bool {
	_, able := e.Kernels.(ops.Unpacker)
	return able && e.Alone() && !isSmall(p, a)
}

// Unpack returns p with the entries of prolong, and with its transpose, which has those of restrict.
func Unpack(e *local.Env, p Matrix, prolong, restrict *SELL) Matrix {
	k := e.Kernels.(ops.Unpacker)
	p = p.With(k.FromSELL(e.Scope, prolong.diag))
	p.transposed = new(k.FromSELL(e.Scope, restrict.diag))
	return p
}

// Transpose returns aᵀ.
func Transpose(e *local.Env, a Matrix) Matrix {
	return sumIntoOwners(e, a.Halo, a.Layout.NoGhosts(), add, func(s *work.Scope) ops.Matrix { return e.Stages.Transpose(s, a.Matrix) })
}

// SpAdd returns a + b, having merged their halos.
func SpAdd(e *local.Env, a, b *Matrix) Matrix {
	MergeHalos(e, a, b)
	return a.With(e.Stages.SpAdd(e.Scope, a.Matrix, b.Matrix))
}

// SpGEMM returns a·b, with its entries in out.
func SpGEMM(e, out *local.Env, a, b Matrix) Matrix {
	b = WithGhostRows(e, b, a.Halo)
	return Matrix{Matrix: e.Stages.SpGEMM(out.Scope, a.Matrix, b.Matrix), Layout: a.Layout, Halo: b.Halo}
}

// Sorted returns a copy of a whose columns, on one rank, rise.
func Sorted(e *local.Env, a Matrix) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	return Transpose(e, Transpose(tmp, a))
}

// Galerkin returns pᵀ·a·p, which stands alone. Unless restrict is nil, it lends it pᵀ for ToSELL.
func Galerkin(e *local.Env, a, p Matrix, restrict func(Matrix)) Matrix {
	coarse, _ := GalerkinWithin(e, a, p, math.MaxInt, restrict)
	return coarse
}

// GalerkinWithin is Galerkin, unless a sample of the product's rows shows that it would have more than limit values,
// or take more than termsPerValue times that many multiplications.
func GalerkinWithin(e *local.Env, a, p Matrix, limit int, restrict func(Matrix)) (_ Matrix, ok bool) {
	tmp := e.Sub()
	defer tmp.Close()
	r, long := transposeAndExtend(tmp, a, p)
	if dense := float64(p.Halo.GlobalLen()) * float64(a.Layout.GlobalLen()*p.Block.Len()); dense > float64(limit) && limit < math.MaxInt {
		if Sum(e, sampleGalerkin(tmp, r, a.Matrix, long.Matrix)) > float64(limit) {
			return Matrix{}, false
		}
	}
	coarse := sumIntoOwners(e, long.Halo, long.Halo, add, func(s *work.Scope) ops.Matrix { return e.Stages.Galerkin(s, r, a.Matrix, long.Matrix) })
	if restrict != nil {
		restrict(restriction(tmp, r, long.With(firstRows(long.Matrix, p.Matrix))))
	}
	return coarse, true
}

const (
	// galerkinSamples is how many rows of a product stand for them all.
	galerkinSamples = 24
	// termsPerValue is several times what a mesh needs. On a graph with hubs RA is nearly dense, even where RAP is small.
	termsPerValue = 50
)

// sampleGalerkin estimates how many values RAP has, or if that is more, the terms of RA times P over termsPerValue.
func sampleGalerkin(e *local.Env, r, a, p ops.Matrix) float64 {
	e = e.Sub()
	defer e.Close()
	n := min(galerkinSamples, r.Rows)
	pick := csr.Matrix{Rows: n, Cols: r.Rows, Offsets: []int32{0}, Values: make([]float64, n)}
	for k := range n {
		row := (float64(k) + ops.Random(int64(k))) * float64(r.Rows) / float64(n)
		pick.Offsets, pick.Columns = append(pick.Offsets, int32(k+1)), append(pick.Columns, int32(row))
	}
	rows := e.PlaceMatrix(nil, pick)
	ra := e.Stages.SpGEMM(e.Scope, e.Stages.SpGEMM(e.Scope, rows, r.Pattern()), a.Pattern())
	rap := e.Stages.SpGEMM(e.Scope, ra, p.Pattern())
	terms := float64(ra.Columns.Len) * float64(p.Columns.Len) / float64(max(p.Rows, 1))
	return max(float64(rap.Columns.Len), terms/termsPerValue) * float64(r.Block.Times(p.Block).Len()*r.Rows) / float64(max(n, 1))
}

// CoarseEdgeWeights is Galerkin for ops.Matching.CoarseEdgeWeights.
func CoarseEdgeWeights(e *local.Env, w, t Matrix) Matrix {
	tmp := e.Sub()
	defer tmp.Close()
	r, long := transposeAndExtend(tmp, w, t)
	return sumIntoOwners(e, long.Halo, long.Halo, keepLargest, func(s *work.Scope) ops.Matrix {
		return e.Stages.CoarseEdgeWeights(s, r, w.Matrix, long.Matrix)
	})
}

// transposeAndExtend returns the transpose of this rank's rows of p, and p with a row for each of a's columns.
// With those each rank multiplies out its own rows of a, which gives parts of other ranks' coarse rows too.
func transposeAndExtend(e *local.Env, a, p Matrix) (r ops.Matrix, long Matrix) {
	if p.withGhostRows != nil {
		long = p.With(*p.withGhostRows)
	} else {
		long = WithGhostRows(e, p, a.Halo)
	}
	if p.transposed != nil {
		return *p.transposed, long
	}
	return e.Stages.Transpose(e.Scope, firstRows(long.Matrix, p.Matrix)), long
}
