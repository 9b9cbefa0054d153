package coarsen

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Smoothed is smoothed aggregation.
type Smoothed struct {
	Threshold float64
}

// Prolongator implements Coarsener.
func (c Smoothed) Prolongator(out, e dist.Env, a *method.Operator, _ int) (dist.Matrix, []ops.Vec) {
	omega := 4 / (3 * a.JacobiRadius())
	if len(a.NearNullSpace) > 1 {
		// No way of dropping links preserves several vectors, and aggregates need room for them all.
		c.Threshold = 0
	}
	g := symmetricStrength(e, a.Matrix, denseRow(a), c.Threshold)
	t, nearNull := tentative(e, aggregate(e, g, a.Matrix.Halo), a.NearNullSpace)
	t = e.WithGhostRows(t, a.Matrix.Halo)
	return e.MakeProlongator(out, a.Matrix, func(s *work.Scope) dist.Matrix { return t.With(e.Stages.SmoothProlongator(s, g, t.Matrix, omega)) }), nearNull
}

// tentative returns the prolongator t whose columns span the candidates on each
// aggregate, and the coarse candidates c for which t·c gives them back.
func tentative(e dist.Env, aggregates *labels, nearNull []ops.Vec) (t dist.Matrix, c []ops.Vec) {
	switch len(nearNull) {
	case 0:
		return aggregates.tentative(e, ops.Vec{}), nil
	case 1:
		return aggregates.tentative(e, nearNull[0]), nil
	}
	tmp := e.Sub()
	defer tmp.Close()
	members := tmp.Transpose(aggregates.tentative(tmp, ops.Vec{}))
	b := make([][]float64, len(nearNull))
	for j, v := range nearNull {
		b[j] = tmp.FetchVec(tmp.WithGhosts(members.Halo, v))
	}
	q, r := factor(tmp.Scope, tmp.FetchMatrix(members.Matrix), b)
	for _, v := range r {
		c = append(c, e.PlaceVec(tmp.Scope, v))
	}
	return e.Transpose(dist.Matrix{Matrix: tmp.PlaceMatrix(nil, q), Layout: e.NewLayout(q.Rows), Halo: members.Halo}), c
}

// factor takes each aggregate's part of the vectors b as QR, and returns all the
// Qᵀ and all the R, each one below another. An aggregate has as many rows as its part has rank.
func factor(s *work.Scope, members csr.Matrix, b [][]float64) (csr.Matrix, [][]float64) {
	k := len(b)
	q, r := work.Make[float64](s, len(members.Columns)*k), work.Filled(s, members.Rows*k*k, 0.0)
	first := work.Make[int32](s, members.Rows+1)
	members.Each(s, func(_, lo, hi int) {
		for a := lo; a < hi; a++ {
			rows, _ := members.Row(a)
			basis, rank := q[int(members.Offsets[a])*k:], 0
			for j := range k {
				v, parts := basis[rank*len(rows):][:len(rows)], r[(a*k+j)*k:][:k]
				for p, i := range rows {
					v[p] = b[j][i]
				}
				if parts[rank] = orthonormalize(v, basis[:rank*len(rows)], parts); parts[rank] != 0 {
					rank++
				}
			}
			first[a+1] = int32(rank)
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

// orthonormalize makes v a unit vector orthogonal to those in basis, which lie
// one after another, and returns its length along that new direction. That is
// zero if v lay in their span. parts gets v's part along each.
func orthonormalize(v, basis, parts []float64) float64 {
	before := floats.Norm(v, 2)
	for range 2 { // a second sweep removes what rounding left behind
		for q := 0; q*len(v) < len(basis); q++ {
			u := basis[q*len(v):][:len(v)]
			part := floats.Dot(u, v)
			floats.AddScaled(v, -part, u)
			parts[q] += part
		}
	}
	after := floats.Norm(v, 2)
	if after <= 1e-10*before || math.IsInf(1/after, 0) {
		return 0
	}
	floats.Scale(1/after, v)
	return after
}
