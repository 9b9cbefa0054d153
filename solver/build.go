package solver

import (
	"slices"

	"github.com/weir/weir/solver/internal/amg"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/krylov"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/split"
)

// builder sets up the methods of a resolved Config. It is the one place that
// knows both the public settings and the algorithms' own parameters.
type builder struct {
	e *local.Env
	// transfers has an element for each multigrid, in the order that they are
	// met. New ones go in structure.
	structure  *local.Env
	transfers  *[]*amg.Transfers
	multigrids int
	single     bool // the system is in single precision, and so are its hierarchies
	terms
	// fields and fieldOperators are the problem's, until a field split has taken them.
	fields         *split.Fields
	fieldOperators map[int]callback
	built
}

// built is an outermost method that has been set up.
type built struct {
	setUpMethod
	refresh []func() // bring its copies of the matrix up to date
	notes   []string
	levels  []Level // of the first multigrid
	cost    float64 // of an iteration, roughly; see iterationCost
}

// setUpMethod is a method that has been set up. Its functions are nil after a failure.
type setUpMethod struct {
	newRunner method.Factory[runner]
	// newNorm makes its monitor's norm. It may call run, for a runner whose vectors are of e's type.
	newNorm func(e *local.Env, run func() runner) method.Norm
}

// runner is a method with the work vectors for one right-hand side.
type runner struct {
	method         method.Method
	preconditioner linop.Preconditioner // nil for a stationary method
}

func (b *builder) note(text string) { b.notes = append(b.notes, text) }

// outermost fills in b.built.
func (b *builder) outermost(c Config, p problem) {
	b.single, b.fields, b.fieldOperators = p.single, p.fields, p.fieldOperators
	given, _ := p.a.(*linop.Assembled)
	if p.p != nil && p.p != given {
		p.p = b.own(c, p.p, new([]func()))
	}
	if given != nil {
		a := b.own(c, given, &b.refresh)
		p.a = a
		if p.p == given {
			p.p = a
		}
	}
	b.setUpMethod = b.method(c, p, &b.refresh)
}

// own returns a in the form that the outermost method multiplies by. A scalar view is slow, so it is copied, unless the method
// makes a copy of its own. A scaled one does. So does a rounded multigrid, which leaves one product an iteration: too few to pay for a second copy.
// A factorisation leaves fewer still.
func (b *builder) own(c Config, a *linop.Assembled, refresh *[]func()) *linop.Assembled {
	a = b.regroup(a.In(b.e), c.BlockSize, refresh)
	fast := !a.IsView() || a.BlockSize() > 1 || c.Scaling != "" || c.Preconditioner != nil && (c.Preconditioner.AMG.SinglePrecision || c.Preconditioner.Method == SparseLU)
	if fast && !b.single || b.e.Failed() {
		return a
	}
	a = a.Copy(b.single)
	*refresh = append(*refresh, func() { a.Update(a.CSR) })
	return a
}

// regroup returns a in blocks of so many unknowns, unless that is zero.
func (b *builder) regroup(a *linop.Assembled, size int, refresh *[]func()) *linop.Assembled {
	if a == nil || size == 0 || size*a.Parts == a.BlockSize() {
		return a
	}
	checkBlockSize(b.e, size, a.Rows/a.Parts)
	if b.e.Failed() {
		return a
	}
	blocked := dist.Blocked{Matrix: a.CSR.Scalar(b.e)}
	if size*a.Parts > 1 {
		blocked = dist.Block(b.e, blocked.Matrix, size*a.Parts)
	}
	if b.e.Failed() {
		return a
	}
	regrouped := a.Regrouped(blocked.Matrix)
	*refresh = append(*refresh, func() {
		blocked.Update(b.e, a.CSR.Values)
		regrouped.Update(regrouped.CSR)
	})
	return regrouped
}

// method sets up c. It adds to refresh what keeps the matrix that it iterates on up to date.
func (b *builder) method(c Config, p problem, refresh *[]func()) setUpMethod {
	e := b.e
	e.Fail(p.check(c))
	if e.Failed() {
		return setUpMethod{}
	}
	b.cost++
	if a := p.sizes(); a != nil {
		b.cost += iterationCost(c, a)
	}
	if (c.Norm == RowScaled || c.Norm == Preconditioned) && p.sizes() != nil {
		if p.weights == nil {
			p.weights = new(e.Vec(linop.Rows(p.a)))
			p.sizes().RowWeights(*p.weights)
		}
		p.equilibrate = true
	}
	stationary := func(step method.Factory[method.Stepper]) method.Factory[runner] {
		return func(e *local.Env) runner { return runner{method: method.Stationary{A: p.a, Stepper: step(e)}} }
	}
	m := setUpMethod{newNorm: normOf(c, p)}
	switch {
	case c.Scaling != "":
		m.newRunner = b.scaled(c, p.p, refresh)
	case c.Method == Chebyshev:
		m.newRunner = stationary(b.chebyshev(c, p))
	case c.Method.isKrylov():
		m.newRunner = krylovMethod(c, p, b.preconditioner(c.Preconditioner, p))
	case p.simple():
		m.newRunner = stationary(b.stepper(c, p.p))
	default:
		step := b.stepper(c, p.p)
		m.newRunner = stationary(func(e *local.Env) method.Stepper {
			return method.Correction(e, p.a, 1, method.Unmonitored(e, p.p, step(e)).Preconditioner(e, 1))
		})
	}
	return m
}

func (b *builder) scaled(c Config, a *linop.Assembled, refresh *[]func()) method.Factory[runner] {
	s := method.Scale(b.e, a, map[Scaling]method.Scaling{DiagonalSymmetric: method.DiagonalSymmetric, Binormal: method.Binormal}[c.Scaling])
	*refresh = append(*refresh, s.Refresh)
	c.Scaling, c.Norm = "", ""
	inner := b.method(c, matrixProblem(s.LAR), refresh)
	return func(e *local.Env) runner { return runner{method: s.Around(e, inner.newRunner(e).method)} }
}

func (m Method) isKrylov() bool {
	return slices.Contains([]Method{CG, FlexibleCG, BiCGStab, GMRES, FGMRES, IDR, IDRMinSync}, m)
}

func krylovMethod(c Config, p problem, preconditioner method.Factory[linop.Preconditioner]) method.Factory[runner] {
	return func(e *local.Env) runner {
		build := func(a linop.Op, m linop.Preconditioner) method.Method {
			switch c.Method {
			case BiCGStab:
				return krylov.BiCGStab(e, a, m)
			case GMRES, FGMRES:
				return krylov.GMRES(e, a, m, min(c.Restart, a.Layout().GlobalLen()), c.Method == FGMRES)
			}
			return krylov.IDR(e, a, m, c.ShadowVectors, c.Method == IDRMinSync)
		}
		m := preconditioner(e)
		switch {
		case c.Method == CG || c.Method == FlexibleCG:
			return runner{krylov.CG(e, p.a, m, c.Method == FlexibleCG), m}
		case p.equilibrate:
			return runner{method.Equilibrated(e, p.a, m, *p.weights, build), m}
		}
		return runner{build(p.a, m), m}
	}
}

// inner is nil for None.
func (b *builder) inner(c *Config, p problem) method.Factory[*method.Inner] {
	if c == nil || c.Method == None {
		return nil
	}
	var stale []func() // what an inner method derives from the matrix waits for Refresh
	if p.p != nil {
		p = matrixProblem(b.regroup(p.p, c.BlockSize, &stale))
	}
	m := b.method(*c, p, &stale)
	return func(e *local.Env) *method.Inner {
		run := m.newRunner(e)
		return &method.Inner{A: p.a, Method: run.method, Monitor: newMonitor(e, *c, m.newNorm(e, func() runner { return run }))}
	}
}

func (b *builder) preconditioner(c *Config, p problem) method.Factory[linop.Preconditioner] {
	if p.m != nil {
		return p.m
	}
	inner := b.inner(c, p.inner())
	return func(e *local.Env) linop.Preconditioner {
		if inner == nil {
			return linop.Identity{}
		}
		return inner(e).Preconditioner(e, c.MaxIterations)
	}
}
