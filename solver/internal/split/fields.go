package split

import (
	"fmt"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Fields is a partition of the unknowns.
type Fields struct {
	Count int
	// labels has −2 − f for each scalar row of field f, which the stages take for no column.
	labels     ops.Vec
	components [][]int // of each field, if that is what they are
}

// Label returns the fields of so many unknowns, each of so many parts. of is called on the host, and −1 is no field.
func Label(e *local.Env, count, unknowns, parts int, of func(unknown int) int) Fields {
	tmp := e.Sub()
	defer tmp.Close()
	labels := work.Make[float64](tmp.Scope, unknowns*parts)
	for i := 0; i < len(labels) && !e.Scope.Poll(i); i++ {
		labels[i] = float64(-2 - of(i/parts))
	}
	return Fields{Count: count, labels: e.PlaceVec(tmp.Scope, labels)}
}

// ByComponent makes a field of each group of a node's components.
func ByComponent(e *local.Env, a *linop.Assembled, groups [][]int) Fields {
	field := make([]int, a.BlockSize()/a.Parts)
	for c := range field {
		field[c] = slices.IndexFunc(groups, func(group []int) bool { return slices.Contains(group, c) })
	}
	f := Label(e, len(groups), a.Rows/a.Parts, a.Parts, func(i int) int { return field[i%len(field)] })
	f.components = groups
	return f
}

// ByDiagonal finds the two fields of a saddle-point system. The second has the rows whose diagonal
// is zero, or has the less common sign, as a stabilisation gives it.
func ByDiagonal(e *local.Env, a *linop.Assembled) Fields {
	tmp := e.Sub()
	defer tmp.Close()
	v := tmp.Vec(a.Rows)
	e.Kernels.Diagonal(v, a.CSR.Matrix, false)
	d, negative := tmp.FetchVec(v), a.Properties().Negative > a.Properties().Positive
	return Label(e, 2, a.Rows/a.Parts, a.Parts, func(i int) int {
		if own := d[i*a.Parts]; own == 0 || own < 0 != negative {
			return 1
		}
		return 0
	})
}

// unknowns is the block size of field f.
func (fs Fields) unknowns(f int) int {
	if fs.components == nil {
		return 1
	}
	return len(fs.components[f])
}

// selection returns the matrix whose columns are the unit vectors of field f.
func (fs Fields) selection(e *local.Env, a *linop.Assembled, f int) dist.Matrix {
	columns := e.Vec(a.Rows)
	e.Copy(columns, fs.labels)
	n := e.Stages.Enumerate(e.Scope, columns, float64(-2-f), 0)
	own := dist.NewLayout(e, n)
	if own.GlobalLen() == 0 {
		e.Fail(linop.UnsuitableError(fmt.Sprintf("field %d has no rows", f)))
	}
	return dist.Matrix{Matrix: e.Stages.Tentative(e.Scope, n, columns, ops.Vec{}, ops.Block{}), Layout: a.Layout(), Halo: own.NoGhosts()}
}

// subspace is a field's operators, as set-up works on them.
type subspace struct{ r, p, ap dist.Matrix }

// newSubspace takes R = Pᵀ·weights, or Pᵀ if there are none.
func newSubspace(e *local.Env, a, p dist.Matrix, weights *dist.Matrix) subspace {
	r := dist.Matrix{Matrix: e.Stages.Transpose(e.Scope, p.Matrix), Layout: p.Halo.Layout, Halo: p.Layout.NoGhosts()}
	if weights != nil {
		r = r.With(e.Stages.SpGEMM(e.Scope, r.Matrix, weights.Matrix))
		r.Halo = p.Layout.NoGhosts()
	}
	return subspace{r, p, dist.SpGEMM(e, e, a, p)}
}

// correction has no solver yet.
func (s subspace) correction(e *local.Env, updatesResidual bool) correction {
	c := correction{restrict: dist.ToSELL(e, s.r, false), prolong: dist.ToSELL(e, s.p, false), rows: s.r.Rows}
	if updatesResidual {
		c.coupling = dist.ToSELL(e, s.ap, false)
	}
	return c
}

// assembled wraps a copy of m, the field's own matrix, in blocks of so many unknowns.
// It has the field's part of a's near null space, unless that is zero.
func (s subspace) assembled(e *local.Env, a *linop.Assembled, m dist.Matrix, unknowns int) *linop.Assembled {
	m = dist.Sorted(e, m)
	if n := unknowns * a.Parts; n > 1 && !e.Failed() {
		m = dist.Block(e, m, n).Matrix
	}
	if e.Failed() {
		return nil
	}
	part := linop.NewAssembled(e, m, a.Parts)
	if near := a.NearNullSpace; near.Count > 0 && s.r.Columns.Len == s.r.Rows {
		tmp := e.Sub()
		defer tmp.Close()
		rows := s.r.Matrix
		rows.Block = ops.BlockOf(1, near.Count)
		rows.Values.Len *= near.Count
		values := e.Vec(rows.Values.Len)
		e.Kernels.Gather(values, near.Values, e.Stages.Expand(tmp.Scope, rows).Columns)
		if dist.Norm(e, dist.LMax, values) > 0 {
			part.NearNullSpace = linop.NearNullSpace{Count: near.Count, Values: values}
		}
	}
	return part
}
