// Package split has the preconditioners that solve for one field of a system at a time: field splits, and CPR.
//
// Each is a sequence of subspace corrections (Xu, SIAM Review 34, 1992). A step restricts the residual
// to a field, solves there, and prolongs the answer. They differ in those three operators alone.
package split

import (
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Solver is an approximate inverse that has been set up.
type Solver = method.Factory[linop.Preconditioner]

// Composition is how the fields' corrections are combined.
type Composition int

// The compositions.
const (
	Multiplicative Composition = iota // block Gauss-Seidel
	Additive                          // block Jacobi
	// Schur is for two fields. It inverts [A₀₀ A₀₁; 0 Ŝ], where Ŝ = A₁₁ − A₁₀·diag(A₀₀)⁻¹·A₀₁
	// stands for the Schur complement (Elman, Silvester and Wathen, 2014).
	Schur
)

// correction is z += P·M⁻¹·Rr, and then r −= AP·M⁻¹·Rr.
type correction struct {
	restrict, prolong *dist.SELL // nil for the whole system
	coupling          *dist.SELL // AP, or nil to leave r alone
	solver            Solver
	rows              int
}

// Sequence is corrections to be made in turn.
type Sequence struct {
	a     *linop.Assembled
	steps []correction
}

// New is a method.Factory.
func (s Sequence) New(e *local.Env) method.Stepper {
	z, rest := e.Vec(s.a.Rows), e.Vec(s.a.Rows)
	solvers, parts := make([]linop.Preconditioner, len(s.steps)), make([]ops.Vec, len(s.steps))
	for k, step := range s.steps {
		solvers[k], parts[k] = step.solver(e), e.Vec(step.rows)
	}
	return method.Correction(e, s.a, 1, linop.Func(func(r ops.Vec) ops.Vec {
		var sum ops.Vec // absent until there is something in z
		for k, step := range s.steps {
			if step.restrict == nil {
				e.Axpy(z, ops.Const(1), solvers[k].Apply(r))
				continue
			}
			linop.Mul(parts[k], step.restrict, r)
			y := solvers[k].Apply(parts[k])
			step.prolong.Apply(z, sum, 1, y)
			sum = z
			if step.coupling != nil {
				step.coupling.Apply(rest, r, -1, y)
				r = rest
			}
		}
		return z
	}))
}

// New returns the field split of a. solver sets up each field's, for a matrix that lasts as long as e.
func New(e *local.Env, a *linop.Assembled, fields Fields, how Composition, solver func(field int, a *linop.Assembled) Solver) Sequence {
	tmp := e.Sub()
	defer tmp.Close()
	scalar, s := a.CSR.Scalar(tmp), Sequence{a: a}
	var first subspace
	for f := 0; f < fields.Count && !e.Failed(); f++ {
		field := newSubspace(tmp, scalar, fields.selection(tmp, a, f), nil)
		diagonal := dist.SpGEMM(tmp, tmp, field.r, field.ap)
		switch {
		case f == 0:
			first = field
		case how == Schur:
			diagonal = schurComplement(tmp, a, first, field, diagonal)
		}
		updates := how == Multiplicative && f < fields.Count-1 || how == Schur && f == 1
		step := field.correction(e, updates)
		part := field.assembled(e, a, diagonal, fields.unknowns(f))
		if !e.Failed() {
			step.solver = solver(f, part)
		}
		s.steps = append(s.steps, step)
	}
	if how == Schur {
		slices.Reverse(s.steps)
	}
	return s
}

// schurComplement returns A₁₁ − A₁₀·diag(A₀₀)⁻¹·A₀₁. It spoils a11.
func schurComplement(e *local.Env, a *linop.Assembled, first, second subspace, a11 dist.Matrix) dist.Matrix {
	all, d := e.Vec(a.Rows), e.Vec(first.r.Rows)
	e.Kernels.Diagonal(all, a.CSR.Matrix, false)
	e.Kernels.Gather(d, all, first.r.Columns)
	e.Kernels.Reciprocal(e.Scratch, d)
	e.Scale(d, ops.Const(-1), d)
	a01 := dist.SpGEMM(e, e, first.r, second.ap)
	e.Stages.Scale(a01.Values, a01.Matrix, d, ops.Vec{})
	product := dist.SpGEMM(e, e, dist.SpGEMM(e, e, second.r, first.ap), a01)
	return dist.SpAdd(e, &a11, &product)
}

// CPR returns the constrained pressure residual method (Wallis, SPE 12265, 1983): a solve for one component of
// a block system, and then whole for what that leaves. Each node's pressure equation is the combination of its
// equations in which its other unknowns cancel: that row of D⁻¹A, at about its former size. That is quasi-IMPES.
func CPR(e *local.Env, a *linop.Assembled, component int, pressure func(*linop.Assembled) Solver, whole Solver) Sequence {
	tmp := e.Sub()
	defer tmp.Close()
	weights, root := a.InverseBlocks(tmp, false).Scalar(tmp), tmp.Vec(a.Rows)
	e.Kernels.Diagonal(root, weights.Matrix, true)
	e.Kernels.ToWeights(root, true)
	e.Kernels.PointwiseMul(root, 1, root, root)
	e.Stages.Scale(weights.Values, weights.Matrix, root, ops.Vec{})

	field := newSubspace(tmp, a.CSR.Scalar(tmp), ByComponent(tmp, a, [][]int{{component}}).selection(tmp, a, 0), &weights)
	step := field.correction(e, true)
	part := field.assembled(e, a, dist.SpGEMM(tmp, tmp, field.r, field.ap), 1)
	if !e.Failed() {
		tmp.Close()
		step.solver = pressure(part)
	}
	return Sequence{a, []correction{step, {solver: whole}}}
}
