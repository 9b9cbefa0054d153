package coarsen

import (
	"fmt"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Smoothed is smoothed aggregation.
type Smoothed struct {
	Threshold float64
	// Signed discounts the connections that have the diagonal's own sign.
	Signed bool
	// AggressiveLevels is how many of the first levels have aggregates that reach two links from their roots.
	AggressiveLevels int
	// Unsmoothed leaves the prolongator tentative.
	Unsmoothed bool
	// Note, unless nil, tells the user of a change of plan.
	Note func(text string)
}

// Plain is a coarsening whose next level never has more blocks than this one.
var Plain = Smoothed{Threshold: 0.25, Unsmoothed: true}

// crowded is the share of a level's rows that the next may have before its aggregates count as too small for their vectors.
const crowded = 0.75

// sameSign is the factor on the strength of a connection that has the diagonal's sign. Smooth errors need not be alike across one.
// Below the first level such connections come of smoothing P, and count in full.
func (c Smoothed) sameSign(depth int) float64 {
	if c.Signed && depth == 0 {
		return 0.125
	}
	return 1
}

// Prolongator implements Coarsener.
func (c Smoothed) Prolongator(out, e *local.Env, a *linop.Assembled, depth int) (dist.Matrix, linop.NearNullSpace) {
	// ω = 4/(3ρ(D⁻¹A))
	omega := 0.0
	if !c.Unsmoothed {
		omega = 4 / (3 * a.JacobiRadius())
	}
	nodes := dist.Nodal(e, a.CSR)
	dense := denseRow(e, nodes)
	g := symmetricStrength(e, nodes, dense, c.Threshold, c.sameSign(depth))
	aggregates := aggregate(e, g, nodes.Halo, depth < c.AggressiveLevels)
	if k := a.NearNullSpace.Count; k > a.BlockSize() && c.Threshold > 0 && float64(k*dist.SumInt(e, aggregates.count)) > crowded*float64(a.GlobalRows) {
		if c.Note != nil {
			c.Note(fmt.Sprintf("at a strength threshold of %v, level %d has aggregates too small for %d vectors; every link counts there", c.Threshold, depth, k/a.Parts))
		}
		aggregates = aggregate(e, symmetricStrength(e, nodes, dense, 0, 1), nodes.Halo, false)
	}
	if c.Unsmoothed {
		return tentative(out, aggregates, a)
	}
	t, near := tentative(e, aggregates, a)
	t = dist.WithGhostRows(e, t, a.CSR.Halo)
	// P = (I − ωD⁻¹A)T
	if t.Block.IsScalar() {
		return dist.MakeProlongator(e, out, a.CSR, func(s *work.Scope) dist.Matrix { return t.With(e.Stages.SmoothProlongator(s, g, t.Matrix, omega)) }), near
	}
	// With blocks A is not filtered, since no way of dropping connections preserves several vectors.
	step := a.InverseBlocks(e, false)
	e.Scale(step.Values, ops.Const(-omega), step.Values)
	tmp := e.Sub()
	change := e.Stages.SpGEMM(e.Scope, step.Matrix, e.Stages.SpGEMM(tmp.Scope, a.CSR.Matrix, t.Matrix))
	tmp.Close()
	return dist.MakeProlongator(e, out, a.CSR, func(s *work.Scope) dist.Matrix { return t.With(e.Stages.SpAdd(s, change, t.Matrix)) }), near
}

// tentative returns the prolongator T whose columns span a's near null space B on each
// aggregate, with its entries in out, and the coarse one C for which TC = B.
//
// An aggregate's part of B is QR, with Q in T and R in C. A column that depends on the others is left
// as zeros, so that all coarse blocks have one size. Its coarse unknown is in no equation.
func tentative(out *local.Env, aggregates *labels, a *linop.Assembled) (t dist.Matrix, c linop.NearNullSpace) {
	e, b, n := aggregates.e, a.NearNullSpace, a.BlockSize()
	switch {
	case b.Count == 0:
		return dist.Kronecker(out, aggregates.selection(out), n), c
	case b.Count == 1 && n == 1:
		return aggregates.tentative(out, b.Values, ops.Block{}), c
	}
	tmp := e.Sub()
	defer tmp.Close()
	qt := dist.Transpose(tmp, aggregates.tentative(tmp, b.Values, ops.BlockOf(n, b.Count)))
	c = linop.NearNullSpace{Count: b.Count, Values: e.Vec(qt.Rows * b.Count * b.Count)}
	e.Stages.Orthonormalize(c.Values, qt.Matrix)
	return dist.Transpose(out, qt), c
}
