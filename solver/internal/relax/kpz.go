package relax

import (
	"math"

	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// kpz is the step x += q(M⁻¹A)M⁻¹(b − Ax), where q is the polynomial of one degree less that is
// nearest to 1/λ on the interval (Kraus, Pillwein and Zikatanov, 2012).
type kpz struct{ chebyshev }

// KPZ turns a step that Chebyshev made into the one of Kraus, Pillwein and Zikatanov with as many products.
func KPZ(step method.Stepper) method.Stepper { return &kpz{*step.(*chebyshev)} }

func (c *kpz) Step(b ops.Vec, x *method.Iterate) {
	if c.Max == 0 { // the matrix is zero
		return
	}
	// With μ₀ = 1/Max and μ₁ = 1/Min, q₀ = (μ₀ + μ₁)/2 and q₁ = (√μ₀ + √μ₁)²/2 − μ₀μ₁λ.
	root := math.Sqrt(c.Max / c.Min)
	q0, beta := (1/c.Max+1/c.Min)/2, (1+root)*(1+root)/c.Max
	fromZero := x.Zero
	c.step(b, x, 1, 0, q0)
	scale := 1 / c.Max / q0 / c.Min
	keep := (beta/2 - scale) / q0
	for k := 1; k < c.degree; k++ {
		old := 1 - keep
		if k == 1 && fromZero {
			old = 0
		}
		c.step(b, x, keep, old, scale)
		// qₖ₊₁ = qₖ + δ²(qₖ − qₖ₋₁) + (4μ₀μ₁/β)(1 − λqₖ)
		delta := (root - 1) / (root + 1)
		keep, scale = 1+delta*delta, 4/c.Max/beta/c.Min
	}
}
