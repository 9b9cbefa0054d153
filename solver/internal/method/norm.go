package method

import (
	"cmp"
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// A Norm measures the residuals of one system.
type Norm interface {
	// Start is told of each solve's right-hand side and guess. It may use x.Spare.
	Start(b ops.Vec, x *Iterate)
	// Of waits for the norm of r.
	Of(r ops.Vec) float64
}

// Plain is a vector norm.
type Plain struct {
	Env  *local.Env
	Kind dist.NormKind
}

// Start implements Norm.
func (Plain) Start(ops.Vec, *Iterate) {}

// Of implements Norm.
func (n Plain) Of(r ops.Vec) float64 { return dist.Norm(n.Env, n.Kind, r) }

type preconditioned struct {
	e      *local.Env
	m      linop.Preconditioner
	scaled ops.Vec
	unit   float64 // brings M⁻¹b near 1, so that squares neither overflow nor vanish
}

// Preconditioned returns the norm ‖M⁻¹r‖₂. scratch may be the vector that m returns.
func Preconditioned(e *local.Env, m linop.Preconditioner, scratch ops.Vec) Norm {
	return &preconditioned{e: e, m: m, scaled: scratch}
}

func (n *preconditioned) Start(b ops.Vec, _ *Iterate) {
	n.unit = Unit(dist.Norm(n.e, dist.LMax, n.m.Apply(b)))
}

func (n *preconditioned) Of(r ops.Vec) float64 {
	n.e.Scale(n.scaled, ops.Const(n.unit), n.m.Apply(r))
	return dist.Norm(n.e, dist.L2, n.scaled) / n.unit
}

// Unit is a power of two near 1/v, whose own reciprocal is a normal number too.
func Unit(v float64) float64 {
	_, exponent := math.Frexp(v)
	return math.Ldexp(1, min(max(-exponent, -1000), 1000))
}

type normalised struct {
	e      *local.Env
	a      linop.Op
	v      ops.Vec
	factor float64
}

// Normalised returns the norm of OpenFOAM and AmgX, ‖r‖₁/(‖Ax₀ − Ax̄‖₁ + ‖b − Ax̄‖₁), where every
// element of x̄ is the mean of the guess x₀. Like the other norms, it is in the solve's units.
func Normalised(e *local.Env, a linop.Op) Norm {
	return &normalised{e: e, a: a, v: e.Vec(linop.Rows(a))}
}

func (n *normalised) Start(b ops.Vec, x *Iterate) {
	e := n.e
	if x.Zero {
		n.factor = dist.Norm(e, dist.L1, b)
	} else {
		// x̄ = v(v·x₀)/(v·v), for any constant v
		e.Kernels.Fill(n.v, 1)
		dist.Dot(e, e.Scratch, n.v, x.Vec)
		e.Scale(n.v, ops.Coef{K: complex(1/float64(n.a.Layout().GlobalLen()), 0), Num: e.Scratch}, n.v)
		// ‖b − Ax̄‖₁
		n.a.Apply(x.Spare, b, -1, n.v)
		n.factor = dist.Norm(e, dist.L1, x.Spare)
		// ‖A(x₀ − x̄)‖₁
		e.Kernels.Axpby(n.v, ops.Const(1), x.Vec, ops.Const(-1), n.v)
		linop.Mul(x.Spare, n.a, n.v)
		n.factor += dist.Norm(e, dist.L1, x.Spare)
	}
	// The factor is no less than the guess's residual, so it is zero only if that is.
	n.factor = cmp.Or(n.factor/e.Call.Unit, 1)
}

func (n *normalised) Of(r ops.Vec) float64 { return dist.Norm(n.e, dist.L1, r) / n.factor }
