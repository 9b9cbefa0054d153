package solver

import (
	"fmt"
	"math"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/coarsen"
	"github.com/weir/weir/solver/internal/dense"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/relax"
	"github.com/weir/weir/solver/internal/sparselu"
)

// spectrumMargin covers what an estimate of the largest eigenvalue falls short by.
const spectrumMargin = 1.1

// stepper sets up a stationary method.
func (b *builder) stepper(c Config, a *linop.Assembled) method.Factory[method.Stepper] {
	order := map[Order]relax.Order{Natural: relax.Natural}[c.Order]
	switch c.Method {
	case AMG:
		return b.multigrid(c.AMG, a)
	case ChebyshevPolynomial:
		step := relax.Polynomial(b.e, a, c.Chebyshev.Degree)
		return func(*local.Env) method.Stepper { return step }
	case Jacobi, JacobiL1:
		return jacobi(c, a).New
	case GaussSeidel:
		return relax.GaussSeidel(b.e, a, order, c.Relaxation, c.Symmetric).New
	case DILU, ILU0:
		return relax.ILU(b.e, a, order, c.Relaxation, c.Method == DILU).New
	case ILU:
		return relax.ILUK(b.e, a, order, c.Relaxation, c.FillLevel).New
	case ILUT:
		return relax.ILUT(b.e, a, c.Relaxation, c.DropTolerance, c.FillEntries).New
	case FieldSplit:
		return b.fieldSplit(*c.FieldSplit, a)
	case CPR:
		return b.cpr(c.CPR, a)
	case SparseLU:
		lu := sparselu.Factor(b.e, a, b.maxFlops)
		if lu.Nullity > 0 && !a.IsCoarse() {
			b.note(fmt.Sprintf("the matrix is singular: %d of its rows depend on the others", lu.Nullity/a.Parts))
		}
		return lu.New
	default:
		return dense.LU(b.e, a)
	}
}

func jacobi(c Config, a *linop.Assembled) relax.Jacobi {
	return relax.Jacobi{A: a, D: a.InverseDiagonal(c.Method == JacobiL1), Omega: c.Relaxation}
}

func (b *builder) chebyshev(c Config, system problem) method.Factory[method.Stepper] {
	settings, p, a := c.Chebyshev, c.Preconditioner, system.sizes()
	var m method.Factory[linop.Preconditioner]
	var fused *relax.Jacobi
	if system.simple() && p != nil && (p.Method == Jacobi || p.Method == JacobiL1) && *p == (Config{Method: p.Method, MaxIterations: 1, Relaxation: p.Relaxation}) {
		fused = new(jacobi(*p, a))
		m = func(e *local.Env) linop.Preconditioner { return fused.D.Preconditioner(e, e.Vec(a.Rows), fused.Omega) }
	} else {
		m = b.preconditioner(p, system)
	}
	if b.e.Failed() {
		return nil
	}
	spectrum := func(steps int) (lo, hi float64) {
		tmp := b.e.Sub()
		defer tmp.Close()
		return linop.Spectrum(tmp, system.a, m(tmp), steps)
	}

	on := relax.Interval{Min: settings.Min, Max: settings.Max}
	switch {
	case settings.Spectrum == RowSumBound:
		on.Max = a.RowSumBound()
	case settings.Spectrum == EstimateBoth:
		on.Min, on.Max = spectrum(linop.StepsForBoth)
		on.Max *= spectrumMargin
	case settings.Spectrum == EstimateMax && fused != nil && p.Method == Jacobi:
		on.Max = spectrumMargin * fused.Omega * a.JacobiRadius() // which smoothed aggregation needs too
	case settings.Spectrum == EstimateMax:
		_, on.Max = spectrum(linop.StepsForMax)
		on.Max *= spectrumMargin
	}
	if settings.Ratio != 0 {
		on.Min = on.Max / settings.Ratio
	} else if settings.Spectrum == EstimateBoth && (on.Min == 0 || math.Signbit(on.Min) != math.Signbit(on.Max)) {
		on.Min = on.Max / 30 // the matrix is not definite, so there is no such end
	}

	return func(e *local.Env) (step method.Stepper) {
		if fused != nil {
			step = fused.Chebyshev(e, settings.Degree, on)
		} else {
			step = relax.Chebyshev(e, system.a, m(e), settings.Degree, on)
		}
		if settings.KPZ {
			return relax.KPZ(step)
		}
		return step
	}
}

// smoother sets up that of one level.
func (b *builder) smoother(c AMGConfig, a *linop.Assembled, depth int) method.Factory[*method.Inner] {
	order := c.Smoother.Order
	if order != CoarseFirst && order != FineFirst {
		return b.inner(c.Smoother, matrixProblem(a))
	}
	coarse, fine := coarsen.CoarsePoints(b.e, b.coarsener(c).(coarsen.Splitter), a, depth), b.e.Filled(a.Rows, 1)
	b.e.Axpy(fine, ops.Const(-1), coarse)
	if order == FineFirst {
		return jacobi(*c.Smoother, a).InHalves(fine, coarse)
	}
	return jacobi(*c.Smoother, a).InHalves(coarse, fine)
}

func (b *builder) multigrid(c AMGConfig, a *linop.Assembled) method.Factory[method.Stepper] {
	single := c.SinglePrecision || b.single
	// The host multiplies by blocks where they lie. A rounded copy would save a fifth of a cycle, for a quarter more memory.
	if b.single || single && (!a.IsView() || a.BlockSize() == 1) {
		a = a.Copy(true)
	}
	if b.skipIfNarrow && a.JacobiSpread() >= narrowSpectrum {
		b.e.Fail(errNarrowSpectrum)
		return nil
	}
	index := b.multigrids
	b.multigrids++
	if index == len(*b.transfers) {
		*b.transfers = append(*b.transfers, &amg.Transfers{Env: b.structure.Sub()})
	}
	h := amg.New(b.e, a, amg.Params{
		Coarsener: b.coarsener(c), MaxLevels: c.MaxLevels, CoarseRows: c.CoarseRows, Single: single,
		Shape:       map[Cycle]amg.Shape{VCycle: amg.V, WCycle: amg.W, FCycle: amg.F, CGCycle: amg.CG, FlexibleCGCycle: amg.FlexibleCG}[c.Cycle],
		Scaling:     map[ErrorScaling]amg.Scaling{LeastResidual: amg.LeastResidual, LeastEnergy: amg.LeastEnergy}[c.ErrorScaling],
		KrylovSteps: c.CycleIterations, PreSweeps: *c.PreSweeps, PostSweeps: *c.PostSweeps, CoarseSweeps: *c.CoarseSweeps,
		Note:     b.note,
		Smoother: func(a *linop.Assembled, depth int) method.Factory[*method.Inner] { return b.smoother(c, a, depth) },
		CoarseSolver: func(last *linop.Assembled, stuck bool) (method.Factory[*method.Inner], int) {
			if c.CoarseSolver.Method == DenseLU {
				if stuck && last.GlobalRows > denseRows { // its diagonal dominates, so the smoother is as good
					return nil, 0
				}
				if err := dense.Check(last.GlobalRows / last.Parts); err != nil {
					b.note(fmt.Sprintf("the last level is smoothed and not solved: %v", err))
					return nil, 0
				}
			}
			return b.inner(c.CoarseSolver, matrixProblem(last)), c.CoarseSolver.MaxIterations
		},
	}, (*b.transfers)[index])
	if index == 0 && b.levels == nil {
		for _, m := range h.Operators() {
			b.levels = append(b.levels, levelOf(m))
		}
	}
	return h.New
}

func levelOf(a *linop.Assembled) Level {
	return Level{a.GlobalRows / a.Parts, a.GlobalEntries / (a.Parts * a.Parts)}
}

func (b *builder) coarsener(c AMGConfig) coarsen.Coarsener {
	switch c.Coarsening {
	case SmoothedAggregation:
		return coarsen.Smoothed{Threshold: *c.StrengthThreshold, Signed: c.SignedWeights, AggressiveLevels: c.AggressiveLevels, Note: b.note}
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
