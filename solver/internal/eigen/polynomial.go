package eigen

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/relax"
)

// The polynomial inverts the eigenvalues from polynomialFrom times the largest up, to within an eighth.
// Its products cost about as much as the rest of an iteration.
const polynomialDegree, polynomialFrom = 20, 1.0 / 200

// polynomial is the preconditioner for want of another: Chebyshev's iteration on (A − σB)/top, where σ is the
// lowest Ritz value and top bounds the spectrum. It is positive definite even while eigenvalues lie below σ.
type polynomial struct {
	linop.Preconditioner
	*space
	sigma, top float64
	topOfB     float64
}

func newPolynomial(s *space, inverseB linop.Preconditioner, sigma float64) *polynomial {
	const margin = 1.1 // for what the power method falls short by
	p := &polynomial{space: s, sigma: sigma, top: 1, topOfB: 1}
	if s.b != nil {
		_, p.topOfB = linop.Spectrum(s.e, s.b, inverseB, linop.StepsForBoth)
		p.topOfB *= margin
	}
	a := shifted{p}
	_, top := linop.Spectrum(s.e, a, inverseB, linop.StepsForBoth)
	p.top = margin * top
	step := relax.Chebyshev(s.e, a, inverseB, polynomialDegree, relax.Interval{Min: polynomialFrom, Max: 1})
	p.Preconditioner = method.Unmonitored(s.e, a, step).Preconditioner(s.e, 1)
	return p
}

// lower takes a new σ.
func (p *polynomial) lower(sigma float64) {
	p.sigma, p.top = sigma, p.top+(p.sigma-sigma)*p.topOfB
}

// shifted is the linop.Op (A − σB)/top.
type shifted struct{ *polynomial }

func (s shifted) Layout() dist.Layout { return s.a.Layout() }

func (s shifted) Apply(y, b ops.Vec, k float64, x ops.Vec) {
	k /= s.top
	s.a.Apply(y, b, k*s.unit, x)
	if s.b != nil {
		s.b.Apply(y, y, -k*s.sigma, x)
	} else {
		s.e.Axpy(y, ops.Const(-k*s.sigma), x)
	}
}
