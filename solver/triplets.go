package solver

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/sparse"
)

// NewMatrixFromTriplets makes a square matrix from coordinate (COO) form on the device:
// values[k] is added to row i[k], column j[k]. The triplets may come in any order, and may repeat.
// On several ranks, each gives its own rows, counted from 0, with the columns of the whole.
//
// The indices pass through the host, once, and the values never do. The matrix keeps the
// map from triplets to entries for UpdateFromTriplets.
func (r *Resources) NewMatrixFromTriplets(ctx context.Context, rows int, i, j *buffer.Buffer[int32],
	values *buffer.Buffer[float64], o ...MatrixOption) (*Matrix, error) {
	return r.newMatrix(ctx, o, func(m *Matrix) {
		e := m.env
		tmp := e.Sub()
		defer tmp.Close()
		is, js := use(e, "i", i), use(e, "j", j)
		use(e, "values", values)
		if e.Failed() {
			return
		}
		n := values.Len()
		switch {
		case i.Len() != n || j.Len() != n:
			e.Fail(invalidf("triplets need as many of each, but there are %d rows, %d columns and %d values", i.Len(), j.Len(), n))
		case rows < 0 || max(rows, n) > sparse.MaxSize:
			e.Fail(invalidf("a matrix cannot have %d rows and %d triplets", rows, n))
		}
		if e.Failed() {
			return
		}
		layout := m.newLayout(rows)
		cols := min(layout.GlobalLen(), sparse.MaxSize)
		pattern, sums := sortTriplets(tmp.Scope, rows, cols, tmp.FetchInts(ops.Ints{Ptr: is, Len: n}), tmp.FetchInts(ops.Ints{Ptr: js, Len: n}))
		m.triplets = new(e.Kernels.ToSELL(e.Scope, tmp.PlaceMatrix(tmp.Scope, sums), n, true))
		own := e.Sub()
		a := own.PlaceMatrix(nil, pattern)
		a.Values = m.sumTriplets(e, values)
		wait(e)
		m.assemble(own, dist.NewMatrix(own, a, layout, nil), nil)
	})
}

// sortTriplets returns the pattern of the triplets, and the matrix of ones that sums their values into its entries.
func sortTriplets(s *work.Scope, rows, cols int, i, j []int32) (pattern, sums csr.Matrix) {
	n := len(i)
	for k := 0; k < n && !s.Poll(k); k++ {
		if i[k] < 0 || int(i[k]) >= rows || j[k] < 0 || int(j[k]) >= cols {
			s.Fail(invalidf("triplet %d is at row %d, column %d, outside the %d×%d matrix counted from 0", k, i[k], j[k], rows, cols))
		}
	}
	starts, columns := work.Make[int32](s, n+1), work.Make[int32](s, n)[:0]
	for k := range starts {
		starts[k] = int32(k)
	}
	// Row r of byRow lists the triplets of row r.
	byRow := csr.Transpose(s, csr.Matrix{Rows: n, Cols: rows, Offsets: starts, Columns: i, Values: work.Filled(s, n, 1.0)})
	byRow.Each(s, func(_, lo, hi int) {
		for r := lo; r < hi; r++ {
			triplets, _ := byRow.Row(r)
			slices.SortFunc(triplets, func(a, b int32) int { return cmp.Or(cmp.Compare(j[a], j[b]), cmp.Compare(a, b)) })
		}
	})
	offsets := work.Filled[int32](s, rows+1, 0)
	if s.Failed() {
		return pattern, sums
	}
	starts = starts[:0]
	for r := range rows {
		triplets, _ := byRow.Row(r)
		for p, k := range triplets {
			if p == 0 || j[k] != j[triplets[p-1]] {
				starts, columns = append(starts, byRow.Offsets[r]+int32(p)), append(columns, j[k])
			}
		}
		offsets[r+1] = int32(len(columns))
	}
	pattern = csr.Matrix{Rows: rows, Cols: cols, Offsets: offsets, Columns: columns}
	return pattern, csr.Matrix{Rows: len(columns), Cols: n, Offsets: append(starts, int32(n)), Columns: byRow.Columns, Values: byRow.Values}
}

// sumTriplets returns the entries that the values add up to, in e.
func (m *Matrix) sumTriplets(e *local.Env, values *buffer.Buffer[float64]) ops.Vec {
	v, entries := useValues(e, values, m.triplets.Cols, "triplets"), e.Vec(m.triplets.Rows)
	if !finite(e.Amax(v)) && !e.Failed() {
		e.Fail(invalidf("triplet %d has a value that is not finite", firstNonFinite(e.FetchVec(v))))
	}
	e.Kernels.SpMV(entries, ops.Vec{}, 1, *m.triplets, v)
	if !finite(e.Amax(entries)) {
		e.Fail(invalidf("the sum of some repeated triplets overflows"))
	}
	return entries
}

// UpdateFromTriplets is Update for a matrix from NewMatrixFromTriplets, with new values
// for the same triplets. It sums them on the device, in a fixed order.
func (m *Matrix) UpdateFromTriplets(ctx context.Context, values *buffer.Buffer[float64]) error {
	var entries ops.Vec
	return m.update(ctx, func(e *local.Env) {
		if m.triplets == nil {
			e.Fail(invalidf("the matrix did not come from NewMatrixFromTriplets"))
			return
		}
		entries = m.sumTriplets(e, values)
	}, func(e *local.Env) { e.Copy(m.given.Values, entries) })
}
