package coarsen

import (
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dense"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Smoothed is smoothed aggregation.
type Smoothed struct {
	Threshold float64
}

// Prolongator implements Coarsener.
func (c Smoothed) Prolongator(out, e *local.Env, a *linop.Assembled, _ int) (dist.Matrix, []ops.Vec) {
	// ω = 4/(3ρ(D⁻¹A))
	omega := 4 / (3 * a.JacobiRadius())
	if len(a.NearNullSpace) > 1 {
		// No way of dropping connections preserves several vectors, and aggregates need room for them all.
		c.Threshold = 0
	}
	g := symmetricStrength(e, a.CSR, denseRow(a), c.Threshold)
	t, nearNull := tentative(e, aggregate(e, g, a.CSR.Halo), a.NearNullSpace)
	t = dist.WithGhostRows(e, t, a.CSR.Halo)
	// P = (I − ωD⁻¹A)T
	smooth := func(s *work.Scope) dist.Matrix { return t.With(e.Stages.SmoothProlongator(s, g, t.Matrix, omega)) }
	return dist.MakeProlongator(e, out, a.CSR, smooth), nearNull
}

// tentative returns the prolongator T whose columns span the near null space B on each
// aggregate, and the coarse one C for which TC = B.
func tentative(e *local.Env, aggregates *labels, nearNull []ops.Vec) (t dist.Matrix, c []ops.Vec) {
	switch len(nearNull) {
	case 0:
		return aggregates.tentative(e, ops.Vec{}), nil
	case 1:
		return aggregates.tentative(e, nearNull[0]), nil
	}
	tmp := e.Sub()
	defer tmp.Close()
	members := dist.Transpose(tmp, aggregates.tentative(tmp, ops.Vec{}))
	b := make([][]float64, len(nearNull))
	for j, v := range nearNull {
		b[j] = tmp.FetchVec(dist.WithGhosts(tmp, members.Halo, v))
	}
	q, r := factor(tmp.Scope, tmp.FetchMatrix(members.Matrix), b)
	for _, v := range r {
		c = append(c, e.PlaceVec(tmp.Scope, v))
	}
	return dist.Transpose(e, dist.Matrix{Matrix: tmp.PlaceMatrix(nil, q), Layout: dist.NewLayout(e, q.Rows), Halo: members.Halo}), c
}

// factor takes each aggregate's part of the vectors b as QR, and returns all the
// Qᵀ and all the R, each one below another. An aggregate has as many rows as its part has rank.
func factor(s *work.Scope, members csr.Matrix, b [][]float64) (csr.Matrix, [][]float64) {
	k := len(b)
	q, r := work.Make[float64](s, len(members.Columns)*k), work.Filled(s, members.Rows*k*k, 0.0)
	first := work.Make[int32](s, members.Rows+1)
	members.Each(s, func(_, lo, hi int) {
		basis := make([][]float64, 0, k)
		for a := lo; a < hi; a++ {
			rows, _ := members.Row(a)
			basis = basis[:0]
			for j := range k {
				rank := len(basis)
				v, parts := q[int(members.Offsets[a])*k+rank*len(rows):][:len(rows)], r[(a*k+j)*k:][:k]
				for p, i := range rows {
					v[p] = b[j][i]
				}
				parts[rank] = dense.Orthonormalize(v, basis, parts, floats.Dot)
				if parts[rank] != 0 {
					basis = append(basis, v)
				}
			}
			first[a+1] = int32(len(basis))
		}
	})
	n := csr.PrefixSum(s, first)
	eachRow := func(fn func(a, d, row int)) {
		members.Each(s, func(_, lo, hi int) {
			for a := lo; a < hi; a++ {
				for d := range int(first[a+1] - first[a]) {
					fn(a, d, int(first[a])+d)
				}
			}
		})
	}
	offsets, coarse := work.Make[int32](s, n+1), make([][]float64, k)
	for j := range coarse {
		coarse[j] = work.Make[float64](s, n)
	}
	eachRow(func(a, _, row int) { offsets[row+1] = int32(members.Len(a)) })
	t := csr.FromCounts(s, members.Cols, offsets)
	eachRow(func(a, d, row int) {
		rows, _ := members.Row(a)
		columns, values := t.Row(row)
		copy(columns, rows)
		copy(values, q[int(members.Offsets[a])*k+d*len(rows):])
		for j := range k {
			coarse[j][row] = r[(a*k+j)*k+d]
		}
	})
	return t, coarse
}
