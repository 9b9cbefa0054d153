package solver

import (
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/method"
)

// slowIterations is the count from which a solve gets hints, even if it converges.
const slowIterations = 100

// hint notes what the user could give or try, after a solve that was slow or failed.
// One that has only met a low limit on its iterations is neither.
func (r *run) hint() {
	m, a := &r.monitor, r.sizes()
	failed := m.Stop == method.Stalled || m.Stop == method.Breakdown || m.Stop == method.Diverged
	if r.e.Failed() || r.current == nil || m.Stop == method.Cancelled || !m.Active || !failed && !r.takingOver && m.Count < slowIterations {
		return
	}
	failed = m.Stop != method.Converged
	switch {
	case failed && m.Reason == roundingWins:
		r.note("hint: the tolerance is below what this precision can reach; loosen it, or scale the system's rows")
		return
	case a == nil && r.m == nil:
		r.note("hint: the operator has no preconditioner; give an assembled matrix that is near it, or a preconditioner of your own")
		return
	case r.config.Method != Auto && failed:
		r.note("hint: the method %s looks at the matrix, and changes method when one fails", Auto)
	}
	if a == nil {
		return
	}
	blocks := a.BlockSize() > a.Parts || r.stages[0].config.BlockSize > 1
	switch symmetric := a.Properties().MayBeDefinite(); {
	case failed && len(r.system.matrix.null) == 0 && r.annihilatesConstant(a):
		r.note("hint: the rows sum to zero, so the matrix is singular; declare the constant null space, or make b consistent")
	case symmetric && blocks && a.NearNullSpace.Count == 0:
		r.note("hint: if the unknowns are displacements, give the coordinates of the nodes, or the rigid-body modes as the near null space")
	case r.takingOver:
	case !blocks && a.NearNullSpace.Count == 0:
		r.note("hint: if the system has several unknowns at each node, give the block size or the fields; " +
			"if its smoothest modes are not the constant, give them as the near null space")
	}
	if failed && r.direct != nil && r.direct.refused == lastResortFlops {
		r.note("hint: a factorisation would take over a minute, or more memory than is to spare; to run it all the same, use %s", r.direct.asConfig())
	}
}

func (r *run) annihilatesConstant(a *linop.Assembled) bool {
	e := r.e.Sub()
	defer e.Close()
	sums := e.Vec(a.Rows)
	linop.Mul(sums, a, e.Filled(a.Rows, 1))
	return dist.Norm(e, dist.LMax, sums) <= 1e-12*math.Abs(a.RowSumBound())
}
