package solver

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// The largest rows are blamed if the row-scaled relative residual is over rowScaledLag
// times the plain one, and over rowScaledSlack times the tolerance.
const rowScaledLag, rowScaledSlack = 1000, 10

// guardsRows reports whether c has the default stopping rule, which a few huge rows may not satisfy for the rest.
func (c Config) guardsRows() bool {
	return c.Method == Auto && c.Norm == L2 && c.Convergence == RelativeToRHS && !c.ComponentNorms
}

// hugeRowsDecide is asked when x has met the target. Rows that are far larger than the rest, such as
// penalised boundary conditions, can make up nearly all of ‖b‖, and then the others' residual counts
// for nothing. That shows when each row is divided by its size. Under the default rule the solve must
// then go on until the row-scaled residual meets the tolerance too. Any other rule gets a note.
func (r *run) hugeRowsDecide() bool {
	e, m, scaled := r.e, &r.monitor, r.rowScaled
	if scaled == nil || r.rowsChecked || m.RowScaled || r.size == 0 {
		return false
	}
	r.rowsChecked = true
	scaled.Start(r.b, &r.x)
	size, norm := scaled.Of(r.b), scaled.Of(r.residual)
	target := m.Target / r.size * size
	if !(norm/size > rowScaledLag*r.now/r.size) {
		return false
	}
	// Every scaled row has size 1, so rounding leaves a residual of about ε‖x‖.
	if !r.x.Zero {
		target = max(target, r.epsilon()*dist.Norm(e, dist.L2, r.x.Vec))
	}
	if !(norm > rowScaledSlack*target) {
		return false
	}
	if !r.config.guardsRows() {
		r.note("the largest rows of the matrix decided convergence: with each row divided by its size, the relative residual "+
			"is %.2g, and x may be far from the solution; the norm %s or %s would show that", norm/size, RowScaled, Preconditioned)
		return false
	}
	r.note("the largest rows of the matrix met the tolerance for the rest after %s, at a row-scaled relative residual of %.2g; "+
		"that residual was then held to the tolerance too", iterations(m.Count), norm/size)
	m.Norm, m.RowScaled = &both{m.Norm, scaled, m.Target / target}, true
	r.start = max(r.start, r.measure())
	m.Initial = r.start
	if r.pace != nil {
		r.pace.restart(r.now)
	}
	return true
}

// both is the larger of two norms, the second times a factor.
type both struct {
	method.Norm
	second method.Norm
	factor float64
}

func (n *both) Of(r ops.Vec) float64 { return max(n.Norm.Of(r), n.factor*n.second.Of(r)) }
