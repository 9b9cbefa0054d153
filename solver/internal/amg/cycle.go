package amg

import (
	"cmp"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/krylov"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Shape is how a cycle solves for its coarse correction.
type Shape int

// The shapes.
const (
	V          Shape = iota // by one cycle
	W                       // by two
	F                       // by an F cycle and then a V cycle
	CG                      // by CG, preconditioned with a cycle (Notay and Vassilevski, 2008)
	FlexibleCG              // the same, with flexible CG
)

// Scaling is how a cycle chooses the length of its coarse correction.
type Scaling int

// The scalings.
const (
	Unscaled Scaling = iota
	LeastResidual
	LeastEnergy
)

// scalingSweeps smooth a correction before it is measured. Unsmoothed, a
// Galerkin correction already has the least energy, and would never be stretched.
const scalingSweeps = 2

// The least and the most by which Scaling stretches a correction, as in AmgX.
const leastStretch, mostStretch = 0.3, 10

// cycler runs the cycles of one level.
type cycler struct {
	*Params
	*level
	e                *local.Env
	smoother, solver *method.Inner // or nil
	graph            ops.CUDAGraph // made by the first Step, which most levels never have
	next             *cycler       // nil on the last level

	// Below the first level: the problem that the level above poses.
	b        ops.Vec
	start, x method.Iterate
	krylov   *method.Inner // for the Krylov shapes

	// For Scaling.
	scalars    local.Scalars
	correction method.Iterate
}

// New is a method.Factory. A step is one cycle.
func (h *Hierarchy) New(e *local.Env) method.Stepper {
	var next *cycler
	for depth, from := range slices.Backward(h.levels) {
		l, n := &cycler{Params: &h.Params, level: from, e: e, next: next}, from.a.Rows
		if from.smoother != nil {
			l.smoother = from.smoother(e)
		}
		if from.solver != nil {
			l.solver = from.solver(e)
		}
		if depth > 0 {
			l.b, l.start = e.Vec(n), method.NewIterate(e, n)
		}
		if next != nil && h.Scaling != Unscaled {
			l.correction, l.scalars = method.NewIterate(e, n), e.Scalars(2)
		}
		if next != nil && depth > 0 && (h.Shape == CG || h.Shape == FlexibleCG) {
			cg := krylov.CG(e, l.a, method.Unmonitored(e, l.a, l).Preconditioner(e, 1), h.Shape == FlexibleCG)
			l.krylov = &method.Inner{A: l.a, Method: cg, Monitor: method.Monitor{Env: e}}
		}
		next = l
	}
	return next
}

// Step implements method.Stepper.
func (l *cycler) Step(b ops.Vec, x *method.Iterate) {
	if l.graph == nil {
		l.graph = l.e.NewCUDAGraph()
	}
	l.graph.Begin()
	l.cycle(b, x, l.Shape)
	l.graph.End()
}

func (l *cycler) cycle(b ops.Vec, x *method.Iterate, shape Shape) {
	e := l.e
	switch {
	case e.Failed() || e.Cancelled(): // a W cycle of many levels is long
		return
	case l.solver != nil:
		l.solver.Run(b, x, l.solverSteps)
		return
	case l.next == nil:
		l.smooth(b, x, l.CoarseSweeps)
		return
	}
	l.smooth(b, x, l.PreSweeps)
	// b_c = R(b − Ax)
	r := method.Residual(b, l.a, x)
	linop.Mul(l.next.b, l.restrict, r)
	// x_c ≈ A_c⁻¹b_c, x = x + Px_c
	coarse := l.next.solve(shape)
	switch {
	case l.Scaling != Unscaled:
		l.addScaled(x, r, coarse)
	case x.Zero:
		linop.Mul(x.Vec, l.prolong, coarse)
		x.Zero = false
	default:
		l.prolong.Correct(l.a.SELL, x.Vec, coarse)
		defer l.a.ForgetGhosts()
	}
	if l.smoother != nil {
		cmp.Or(l.smoother.Post, l.smoother).Run(b, x, l.PostSweeps)
	}
}

func (l *cycler) smooth(b ops.Vec, x *method.Iterate, sweeps int) {
	if l.smoother != nil {
		l.smoother.Run(b, x, sweeps)
	}
}

// solve returns this level's answer to l.b.
func (l *cycler) solve(shape Shape) ops.Vec {
	l.x = l.start
	switch {
	case l.krylov != nil:
		l.krylov.Run(l.b, &l.x, l.KrylovSteps)
	case l.next == nil || shape == V:
		l.cycle(l.b, &l.x, V)
	case shape == F:
		l.cycle(l.b, &l.x, F)
		l.cycle(l.b, &l.x, V)
	default:
		l.cycle(l.b, &l.x, W)
		l.cycle(l.b, &l.x, W)
	}
	return l.x.Materialise(l.e)
}

// addScaled sets x = x + λc, for the best multiple of the smoothed correction c, given x's residual r.
func (l *cycler) addScaled(x *method.Iterate, r, coarse ops.Vec) {
	e, c := l.e, &l.correction
	linop.Mul(c.Vec, l.prolong, coarse)
	c.Zero = false
	l.smooth(r, c, scalingSweeps)
	num, den, ac := l.scalars.At(0), l.scalars.At(1), c.Spare
	if l.Scaling == LeastEnergy { // λ = (r·c)/(c·Ac)
		linop.MulDot(e, den, ac, l.a, c.Vec)
		dist.Dot(e, num, r.Real(), c.Vec.Real())
	} else { // λ = (r·Ac)/(Ac·Ac)
		linop.Mul(ac, l.a, c.Vec)
		dist.Dot(e, den, ac.Real(), ac.Real())
		dist.Dot(e, num, r.Real(), ac.Real())
	}
	e.Scale(num.Vec(), ops.Coef{K: 1, Den: den}, num.Vec())
	e.Kernels.Clamp(num, leastStretch, mostStretch)
	x.Axpy(e, ops.Coef{K: 1, Num: num}, c.Vec)
}
