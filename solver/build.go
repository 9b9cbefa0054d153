package solver

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/coarsen"
	"github.com/weir/weir/solver/internal/dense"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/krylov"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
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

	built
}

// built is an outermost method that has been set up.
type built struct {
	method         method.Method
	preconditioner linop.Preconditioner // nil for a stationary method
	norm           method.Norm
	refresh        func() // brings its copy of the matrix up to date, or is nil if it has none
	notes          []string
	levels         []Level // of the first multigrid
}

// outermost fills in b.built.
func (b *builder) outermost(c Config, p problem) {
	// A view is slow to multiply by, so it is copied, unless the method makes a copy of its own. A scaled one
	// does. So does a rounded multigrid, which leaves one product an iteration: too few to pay for a second copy.
	own := func(a *linop.Assembled) (_ *linop.Assembled, copied bool) {
		a = a.In(b.e)
		if !a.IsView() || c.Scaling != "" || c.Preconditioner != nil && c.Preconditioner.AMG.SinglePrecision {
			return a, false
		}
		return a.Copy(false), true
	}
	given, _ := p.a.(*linop.Assembled)
	if p.p != given {
		p.p, _ = own(p.p)
	}
	if given != nil {
		a, copied := own(given)
		if copied {
			b.refresh = func() { a.Update(a.CSR) }
		}
		p.a = a
		if p.p == given {
			p.p = a
		}
	}
	b.built.method, b.built.preconditioner, b.built.norm = b.method(c, p)
	if r, ok := b.built.method.(method.Refresher); ok {
		b.refresh = r.Refresh
	}
}

// method returns the method of c, its preconditioner if it takes one, and its monitor's norm.
func (b *builder) method(c Config, p problem) (run method.Method, m linop.Preconditioner, norm method.Norm) {
	e := b.e
	e.Fail(p.check(c))
	if e.Failed() {
		return nil, nil, nil
	}
	if (c.Norm == RowScaled || c.Norm == Preconditioned) && p.sizes() != nil {
		if p.weights == nil {
			p.weights = new(e.Vec(linop.Rows(p.a)))
			p.sizes().RowWeights(*p.weights)
		}
		p.equilibrate = true
	}
	switch {
	case c.Scaling != "":
		plain := c
		plain.Scaling, plain.Norm = "", ""
		run = method.Scaled(e, p.p, c.Scaling == DiagonalSymmetric, func(a *linop.Assembled) method.Method {
			inner, _, _ := b.method(plain, matrixProblem(a))
			return inner
		})
	case c.Method == Chebyshev:
		run = method.Stationary{A: p.a, Stepper: b.chebyshev(c, p)}
	case c.Method.isKrylov():
		m = b.preconditioner(c.Preconditioner, p)
		run = b.krylov(c, p, m)
	case p.simple():
		run = method.Stationary{A: p.a, Stepper: b.stepper(c, p.p)}
	default:
		once := b.once(p.p, method.Stationary{A: p.p, Stepper: b.stepper(c, p.p)})
		run = method.Stationary{A: p.a, Stepper: relax.Richardson(e, p.a, once)}
	}
	return run, m, b.norm(c.Norm, p, run, m)
}

func (m Method) isKrylov() bool {
	return slices.Contains([]Method{CG, FlexibleCG, BiCGStab, GMRES, FGMRES, IDR, IDRMinSync}, m)
}

func (b *builder) krylov(c Config, p problem, m linop.Preconditioner) method.Method {
	e := b.e
	build := func(a linop.Op, m linop.Preconditioner) method.Method {
		switch c.Method {
		case BiCGStab:
			return krylov.BiCGStab(e, a, m)
		case GMRES, FGMRES:
			return krylov.GMRES(e, a, m, min(c.Restart, a.Layout().GlobalLen()), c.Method == FGMRES)
		}
		return krylov.IDR(e, a, m, c.ShadowVectors, c.Method == IDRMinSync)
	}
	switch {
	case c.Method == CG || c.Method == FlexibleCG:
		return krylov.CG(e, p.a, m, c.Method == FlexibleCG)
	case p.equilibrate:
		return method.Equilibrated(e, p.a, m, *p.weights, build)
	}
	return build(p.a, m)
}

// norm returns the norm for run, whose preconditioner is m. One that has none is its own.
func (b *builder) norm(norm Norm, p problem, run method.Method, m linop.Preconditioner) method.Norm {
	e := b.e
	switch norm {
	case RowScaled:
		return rowScaledNorm(e, *p.weights)
	case Preconditioned:
		if m == nil {
			m = b.once(p.a, run)
		}
		return method.Preconditioned(e, m, e.Vec(linop.Rows(p.a)))
	case L1Normalized:
		return method.Normalised(e, p.a)
	}
	return method.Plain{Env: e, Kind: map[Norm]dist.NormKind{L1: dist.L1, L1Scaled: dist.L1Scaled, LMax: dist.LMax}[norm]}
}

func rowScaledNorm(e *local.Env, weights ops.Vec) method.Norm {
	scratch := e.Vec(weights.Len)
	return method.Preconditioned(e, &linop.Diagonal{Env: e, K: 1, D: weights, Z: scratch}, scratch)
}

// once is the preconditioner that does one iteration of run.
func (b *builder) once(a linop.Op, run method.Method) linop.Preconditioner {
	return (&method.Inner{A: a, Method: run, Monitor: method.Monitor{Env: b.e}}).Preconditioner(b.e, 1)
}

func (b *builder) stepper(c Config, a *linop.Assembled) method.Stepper {
	switch c.Method {
	case AMG:
		return b.multigrid(c.AMG, a)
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
func (b *builder) inner(c *Config, p problem) *method.Inner {
	if c == nil || c.Method == None {
		return nil
	}
	run, _, norm := b.method(*c, p)
	return &method.Inner{A: p.a, Method: run, Monitor: newMonitor(b.e, *c, norm)}
}

func (b *builder) preconditioner(c *Config, p problem) linop.Preconditioner {
	if p.m != nil {
		return p.m
	}
	if in := b.inner(c, p.inner()); in != nil {
		return in.Preconditioner(b.e, c.MaxIterations)
	}
	return linop.Identity{}
}

func newMonitor(e *local.Env, c Config, norm method.Norm) method.Monitor {
	m := method.Monitor{Env: e, Active: c.Monitor != nil && *c.Monitor, Norm: norm, RowScaled: c.Norm == RowScaled || c.Norm == Preconditioned}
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

func (b *builder) chebyshev(c Config, system problem) method.Stepper {
	settings, p, a := c.Chebyshev, c.Preconditioner, system.sizes()
	tmp := b.e.Sub()
	defer tmp.Close()
	var m linop.Preconditioner
	var fused *relax.Jacobi
	if system.simple() && p != nil && (p.Method == Jacobi || p.Method == JacobiL1) && p.MaxIterations == 1 && p.Monitor == nil && p.Scaling == "" {
		fused = b.jacobi(*p, a)
		m = &linop.Diagonal{Env: tmp, K: fused.Omega, D: fused.D, Z: tmp.Vec(a.Rows)}
	} else {
		m = b.preconditioner(p, system)
	}
	if b.e.Failed() {
		return nil
	}

	on := relax.Interval{Min: settings.Min, Max: settings.Max}
	switch {
	case settings.Spectrum == RowSumBound:
		on.Max = a.RowSumBound()
	case settings.Spectrum == EstimateBoth:
		on.Min, on.Max = linop.Spectrum(b.e, system.a, m, linop.StepsForBoth)
		on.Max *= spectrumMargin
	case settings.Spectrum == EstimateMax && fused != nil && p.Method == Jacobi:
		on.Max = spectrumMargin * fused.Omega * a.JacobiRadius() // which smoothed aggregation needs too
	case settings.Spectrum == EstimateMax:
		_, on.Max = linop.Spectrum(b.e, system.a, m, linop.StepsForMax)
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
	return relax.Chebyshev(b.e, system.a, m, settings.Degree, on)
}

func (b *builder) multigrid(c AMGConfig, a *linop.Assembled) method.Stepper {
	index := b.multigrids
	b.multigrids++
	if index == len(*b.transfers) {
		*b.transfers = append(*b.transfers, &amg.Transfers{Env: b.structure})
	}
	h := amg.New(b.e, a, amg.Params{
		Coarsener: coarsener(c), MaxLevels: c.MaxLevels, CoarseRows: c.CoarseRows, Single: c.SinglePrecision,
		Shape:       map[Cycle]amg.Shape{VCycle: amg.V, WCycle: amg.W, FCycle: amg.F, CGCycle: amg.CG, FlexibleCGCycle: amg.FlexibleCG}[c.Cycle],
		Scaling:     map[ErrorScaling]amg.Scaling{LeastResidual: amg.LeastResidual, LeastEnergy: amg.LeastEnergy}[c.ErrorScaling],
		KrylovSteps: c.CycleIterations, PreSweeps: *c.PreSweeps, PostSweeps: *c.PostSweeps, CoarseSweeps: *c.CoarseSweeps,
		Smoother: func(a *linop.Assembled) *method.Inner { return b.inner(c.Smoother, matrixProblem(a)) },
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
			return b.inner(c.CoarseSolver, matrixProblem(last)), c.CoarseSolver.MaxIterations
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
