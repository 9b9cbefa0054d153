package solver

import (
	"fmt"
	"math"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/coarsen"
	"github.com/weir/weir/solver/internal/dense"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/krylov"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/relax"
)

// spectrumMargin covers what an estimate of the largest eigenvalue falls short by.
const spectrumMargin = 1.1

// builder sets up the methods of a resolved Config. It is the one place that
// knows both the public settings and the algorithms' own parameters.
type builder struct {
	e *local.Env
	// transfers has an element for each multigrid, in the order that they are
	// met. New ones go in structure.
	structure  *local.Env
	transfers  *[]*amg.Transfers
	multigrids int

	notes  []string
	levels []Level // of the first multigrid
}

// outermost is method, and also returns what makes that follow a change of the matrix, or nil.
func (b *builder) outermost(c Config, a *linop.Assembled) (_ method.Method, refresh func()) {
	// A scaled method makes its own copy. So does a rounded multigrid, which leaves the
	// outermost method one product an iteration: too few to pay for a second copy.
	if p := c.Preconditioner; a.IsView() && c.Scaling == "" && (p == nil || !p.AMG.SinglePrecision) {
		a = a.Copy(false)
		refresh = func() { a.Update(a.CSR) }
	}
	m := b.method(c, a)
	if f, ok := m.(method.Refresher); ok {
		refresh = f.Refresh
	}
	return m, refresh
}

func (b *builder) method(c Config, a *linop.Assembled) method.Method {
	if b.e.Failed() {
		return nil
	}
	if scaling := c.Scaling; scaling != "" {
		c.Scaling = ""
		return method.Scaled(b.e, a, scaling == DiagonalSymmetric, func(a *linop.Assembled) method.Method { return b.method(c, a) })
	}
	switch c.Method {
	case CG, FlexibleCG:
		return krylov.CG(b.e, a, b.preconditioner(c.Preconditioner, a), c.Method == FlexibleCG)
	case BiCGStab:
		return krylov.BiCGStab(b.e, a, b.preconditioner(c.Preconditioner, a))
	case GMRES, FGMRES:
		return krylov.GMRES(b.e, a, b.preconditioner(c.Preconditioner, a), min(c.Restart, a.GlobalRows), c.Method == FGMRES)
	case IDR, IDRMinSync:
		return krylov.IDR(b.e, a, b.preconditioner(c.Preconditioner, a), c.ShadowVectors, c.Method == IDRMinSync)
	}
	return method.Stationary{A: a, Stepper: b.stepper(c, a)}
}

func (b *builder) stepper(c Config, a *linop.Assembled) method.Stepper {
	switch c.Method {
	case AMG:
		return b.multigrid(c.AMG, a)
	case Chebyshev:
		return b.chebyshev(c, a)
	case ChebyshevPolynomial:
		return relax.Polynomial(b.e, a, c.Chebyshev.Degree)
	case Jacobi, JacobiL1:
		return b.jacobi(c, a)
	case GaussSeidel:
		return relax.GaussSeidel(b.e, a, c.Relaxation, c.Symmetric)
	case DILU, ILU0:
		return relax.ILU(b.e, a, c.Relaxation, c.Method == DILU)
	default:
		return dense.LU(b.e, a)
	}
}

// inner is nil for None.
func (b *builder) inner(c *Config, a *linop.Assembled) *method.Inner {
	if c == nil || c.Method == None {
		return nil
	}
	return &method.Inner{A: a, Method: b.method(*c, a), Monitor: newMonitor(b.e, *c)}
}

func (b *builder) preconditioner(c *Config, a *linop.Assembled) linop.Preconditioner {
	if in := b.inner(c, a); in != nil {
		return in.Preconditioner(b.e, c.MaxIterations)
	}
	return linop.Identity{}
}

func newMonitor(e *local.Env, c Config) method.Monitor {
	m := method.Monitor{Env: e, Active: c.Monitor != nil && *c.Monitor}
	m.Rule.Norm = map[Norm]dist.NormKind{L2: dist.L2, L1: dist.L1, L1Scaled: dist.L1Scaled, LMax: dist.LMax}[c.Norm]
	switch c.Convergence {
	case RelativeToRHS:
		m.Rule.OfRHS = c.Tolerance
	case RelativeToInitial:
		m.Rule.OfInitial = c.Tolerance
	case RelativeToMax:
		m.Rule.OfMax = c.Tolerance
	case Absolute, AbsoluteOrRelative:
		m.Rule.Absolute, m.Rule.OfInitial = c.Tolerance, c.RelativeTolerance
	}
	return m
}

func (b *builder) jacobi(c Config, a *linop.Assembled) *relax.Jacobi {
	j := &relax.Jacobi{Env: b.e, A: a, Omega: c.Relaxation}
	if c.Method == JacobiL1 {
		j.D = a.InverseL1()
	} else {
		j.D = a.InverseDiagonal()
	}
	return j
}

func (b *builder) chebyshev(c Config, a *linop.Assembled) method.Stepper {
	settings, p := c.Chebyshev, c.Preconditioner
	tmp := b.e.Sub()
	defer tmp.Close()
	var m linop.Preconditioner
	var fused *relax.Jacobi
	if p != nil && (p.Method == Jacobi || p.Method == JacobiL1) && p.MaxIterations == 1 && p.Monitor == nil && p.Scaling == "" {
		fused = b.jacobi(*p, a)
		m = &linop.Diagonal{Env: tmp, K: fused.Omega, D: fused.D, Z: tmp.Vec(a.Rows)}
	} else {
		m = b.preconditioner(p, a)
	}
	if b.e.Failed() {
		return nil
	}

	on := relax.Interval{Min: settings.Min, Max: settings.Max}
	switch {
	case settings.Spectrum == RowSumBound:
		on.Max = a.RowSumBound()
	case settings.Spectrum == EstimateBoth:
		on.Min, on.Max = linop.Spectrum(b.e, a, m, linop.StepsForBoth)
		on.Max *= spectrumMargin
	case settings.Spectrum == EstimateMax && fused != nil && p.Method == Jacobi:
		on.Max = spectrumMargin * fused.Omega * a.JacobiRadius() // which smoothed aggregation needs too
	case settings.Spectrum == EstimateMax:
		_, on.Max = linop.Spectrum(b.e, a, m, linop.StepsForMax)
		on.Max *= spectrumMargin
	}
	if settings.Ratio != 0 {
		on.Min = on.Max / settings.Ratio
	} else if settings.Spectrum == EstimateBoth && (on.Min == 0 || math.Signbit(on.Min) != math.Signbit(on.Max)) {
		on.Min = on.Max / 30 // the matrix is not definite, so there is no such end
	}
	if fused != nil {
		return fused.Chebyshev(settings.Degree, on)
	}
	return relax.Chebyshev(b.e, a, m, settings.Degree, on)
}

func (b *builder) multigrid(c AMGConfig, a *linop.Assembled) method.Stepper {
	index := b.multigrids
	if b.multigrids++; index == len(*b.transfers) {
		*b.transfers = append(*b.transfers, &amg.Transfers{Env: b.structure})
	}
	h := amg.New(b.e, a, amg.Params{
		Coarsener: coarsener(c), MaxLevels: c.MaxLevels, CoarseRows: c.CoarseRows, Single: c.SinglePrecision,
		Shape:       map[Cycle]amg.Shape{VCycle: amg.V, WCycle: amg.W, FCycle: amg.F, CGCycle: amg.CG, FlexibleCGCycle: amg.FlexibleCG}[c.Cycle],
		Scaling:     map[ErrorScaling]amg.Scaling{LeastResidual: amg.LeastResidual, LeastEnergy: amg.LeastEnergy}[c.ErrorScaling],
		KrylovSteps: c.CycleIterations, PreSweeps: *c.PreSweeps, PostSweeps: *c.PostSweeps, CoarseSweeps: *c.CoarseSweeps,
		Smoother: func(a *linop.Assembled) *method.Inner { return b.inner(c.Smoother, a) },
		CoarseSolver: func(last *linop.Assembled, stuck bool) (*method.Inner, int) {
			if c.CoarseSolver.Method == DenseLU {
				if stuck && last.GlobalRows > directRows { // its diagonal dominates, so the smoother is as good
					return nil, 0
				}
				if err := dense.Check(last.GlobalRows); err != nil {
					b.notes = append(b.notes, fmt.Sprintf("the last level is smoothed and not solved: %v", err))
					return nil, 0
				}
			}
			return b.inner(c.CoarseSolver, last), c.CoarseSolver.MaxIterations
		},
	}, (*b.transfers)[index])
	if index == 0 {
		for _, m := range h.Operators() {
			b.levels = append(b.levels, Level{m.GlobalRows, m.GlobalEntries})
		}
	}
	return h
}

func coarsener(c AMGConfig) coarsen.Coarsener {
	switch c.Coarsening {
	case SmoothedAggregation:
		return coarsen.Smoothed{Threshold: *c.StrengthThreshold}
	case PMIS, HMIS:
		return coarsen.Classical{
			Threshold: *c.StrengthThreshold, MaxRowSum: c.MaxRowSum,
			Hybrid: c.Coarsening == HMIS, AggressiveLevels: c.AggressiveLevels,
			Extended: c.Interpolation == Distance2, Multipass: c.Interpolation == Multipass,
			MaxWeights: c.MaxWeights, TruncationFactor: c.TruncationFactor,
		}
	}
	return coarsen.Pairwise{
		Passes:     map[Coarsening]int{Size2: 1, Size4: 2, Size8: 3, MultiPairwise: c.Passes}[c.Coarsening],
		Galerkin:   c.Coarsening == MultiPairwise,
		Signed:     c.SignedWeights,
		Singletons: map[Singletons]coarsen.Singletons{JoinBalanced: coarsen.JoinBalanced, KeepSingletons: coarsen.Keep}[c.Singletons],
	}
}
