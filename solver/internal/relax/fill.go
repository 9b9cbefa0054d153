package relax

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/direct"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// ILUK returns ILU(k): ILU(0) of a, padded with zeros to the pattern that has the fill of up to that level.
// The host finds the pattern, by nodes and in their own order.
func ILUK(e *local.Env, a *linop.Assembled, o Order, omega float64, level int) *Triangular {
	tmp := e.Sub()
	defer tmp.Close()
	m := a.CSR.Matrix
	own := ownColumns(tmp, m.Pattern())
	filled := direct.LevelFill(tmp.Scope, own.Pattern, level)
	tmp.Scope.CheckEntries(len(filled.Columns) * m.Block.Len())
	zeros := tmp.PlaceMatrix(tmp.Scope, csr.Matrix{Rows: m.Rows, Cols: m.Cols, Offsets: filled.Offsets, Columns: filled.Columns, Block: m.Block})
	zeros.Values = tmp.Filled(len(filled.Columns)*m.Block.Len(), 0)
	t := factor(e, a, e.Stages.SpAdd(tmp.Scope, zeros, m), o, ops.AllEntries, 1, true)
	t.omega = omega
	return t
}

// ILUT returns the factorisation of direct.ILUT, which the host computes, entry by entry even if a has blocks.
func ILUT(e *local.Env, a *linop.Assembled, omega, drop float64, fill int) *Triangular {
	tmp := e.Sub()
	defer tmp.Close()
	own := ownColumns(tmp, a.CSR.Scalar(tmp).Matrix)
	var lu direct.Matrix
	err := e.Scope.Try(func() { lu = direct.ILUT(tmp.Scope, own, drop, fill) })
	empty := -1.0
	if singular, ok := errors.AsType[*direct.SingularError](err); ok {
		empty, err = float64(a.Layout().First())+float64(singular.Row), nil
	}
	e.Fail(err)
	if row := dist.Max(e, empty); row >= 0 {
		e.Fail(linop.UnsuitableError(fmt.Sprintf("row %d (counting from 0) has nothing for ILUT to pivot on", int(row)/a.Parts)))
	}

	// LU = (D + L′)D⁻¹(D + U′), where D is the diagonal of U and L′ = (L − I)D.
	h, d := csr.Matrix{Rows: lu.Rows(), Cols: lu.Rows(), Offsets: lu.Offsets, Columns: lu.Columns, Values: lu.Values}, work.Make[float64](tmp.Scope, lu.Rows())
	for i := 0; i < h.Rows && !e.Scope.Poll(i); i++ {
		columns, values := h.Row(i)
		diagonal := slices.Index(columns, int32(i))
		d[i] = values[diagonal]
		for k, j := range columns[:diagonal] {
			values[k] *= d[j]
		}
	}
	t := factor(e, a, tmp.PlaceMatrix(tmp.Scope, h), Natural, ops.NoEntries, 1, true)
	t.omega = omega
	return t
}

// ownColumns returns a on the host, without the ghosts.
func ownColumns(e *local.Env, a ops.Matrix) direct.Matrix {
	h := e.FetchMatrix(a)
	own := csr.Select(e.Scope, h, func(_ int, k int32) bool { return int(h.Columns[k]) < h.Rows })
	return direct.Matrix{Pattern: direct.Pattern{Offsets: own.Offsets, Columns: own.Columns}, Values: own.Values}
}
