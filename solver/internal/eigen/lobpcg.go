// Package eigen finds a few extreme eigenpairs of Ax = λBx, for Hermitian A and positive definite B.
//
// The method is Knyazev's LOBPCG (2001). Each iteration takes the best vectors X from the span of
// the old X, the last step P and the preconditioned residuals W. As in Duersch, Shao, Yang and Gu
// (2018), that basis is kept B-orthonormal, so the small eigenproblem is a standard one and never ill-conditioned.
package eigen

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

const (
	// A search has stalled after patience iterations at which rounding, as a share of the terms of Ax, makes up the residuals.
	patience, rounding = 30, 1e-14
	// standstill is how many iterations may pass before the residual has halved.
	standstill = 8
	// floorShare is the share of the terms of Ax below which an eigenvalue counts as that large: rounding allows no more.
	floorShare = 1e-6
)

// ErrMass says that B is not what the problem needs.
const ErrMass = linop.UnsuitableError("the mass matrix is not positive definite")

// Problem is what LOBPCG solves.
type Problem struct {
	A, B linop.Op // B is nil for the identity
	// M is near the inverse of a definite A − σB. If it is nil, a polynomial in InverseB and A serves.
	M, InverseB linop.Preconditioner
	// Sizes has ±Σⱼ|aᵢⱼ|, if HasSizes.
	Sizes    ops.Vec
	HasSizes bool
	Count    int
	Largest  bool

	Tolerance     float64
	MaxIterations int
	// Observe sees each iteration's largest residual, and whether the wanted end has been found to lie beyond zero. It may change M.
	Observe func(iteration int, residual float64, indefinite bool)
}

// Pairs is the eigenpairs that were found, from the wanted end. The residuals are freshly computed.
type Pairs struct {
	Values, Residuals []float64
	Vectors           []ops.Vec
	Iterations        int
	Stop              method.Stop
}

type lobpcg struct {
	*Problem
	space
	x, p      []triple
	values    []float64 // of x, for A times the unit
	residuals []float64
	reach     float64 // the largest Ritz value so far, which stands in for Sizes
	idle      int     // the iterations at which only rounding was left
	least     float64 // the largest residual when it last halved, at iteration leastAt
	leastAt   int
	filter    *polynomial
}

// LOBPCG returns the pairs, with their vectors in e.
func LOBPCG(e *local.Env, p *Problem) (found Pairs) {
	// Some vectors beyond those wanted keep a cluster at the edge from slowing them down.
	size := min(p.Count+2+p.Count/5, p.A.Layout().GlobalLen()/e.Type.Parts())
	l := &lobpcg{Problem: p, space: newSpace(e, p, size), residuals: make([]float64, size)}
	for k := range size {
		v := l.take()
		e.Kernels.FillRandom(v.x, int64(k+1)<<32+p.A.Layout().First(), ops.Vec{})
		if !l.orthonormalize(v, l.x) {
			e.Fail(ErrMass)
		}
		l.x = append(l.x, v)
	}
	l.rayleighRitz(l.x, nil)
	for found.Stop == method.Running {
		if e.Failed() {
			return Pairs{}
		}
		switch worst := l.measure(); {
		case worst <= p.Tolerance:
			found.Stop = method.Converged
		case math.IsNaN(worst):
			found.Stop = method.NotANumber
		case e.Cancelled():
			found.Stop = method.Cancelled
		case found.Iterations == p.MaxIterations:
			found.Stop = method.IterationLimit
		case l.idle == patience || !l.step(l.preconditioner(found.Iterations, worst)) && !l.step(l.polynomial()):
			found.Stop = method.Stalled
		default:
			found.Iterations++
			p.Observe(found.Iterations, worst, l.values[0] < -ops.Dependent*l.reach)
		}
	}
	found.Values, found.Residuals = floats.ScaleTo(make([]float64, p.Count), 1/l.unit, l.values[:p.Count]), l.residuals[:p.Count]
	for _, v := range l.x[:p.Count] {
		found.Vectors = append(found.Vectors, v.x)
	}
	return found
}

// preconditioner is that of an iteration. An M that is not definite can leave the search at a standstill,
// as the inverse of a singular matrix may, so when the residual stops falling the polynomial has a turn.
func (l *lobpcg) preconditioner(iteration int, residual float64) linop.Preconditioner {
	if iteration == 0 || residual < l.least/2 {
		l.least, l.leastAt = residual, iteration
	}
	if l.M == nil || (iteration-l.leastAt)%standstill == standstill-1 {
		return l.polynomial()
	}
	return l.M
}

func (l *lobpcg) polynomial() *polynomial {
	if l.filter == nil {
		l.filter = newPolynomial(&l.space, l.InverseB, l.values[0])
	}
	l.filter.lower(l.values[0])
	return l.filter
}

// residual returns r = Ax − λBx for pair k, in scratch.
func (l *lobpcg) residual(k int) ops.Vec {
	l.e.Kernels.Axpby(l.scratch, ops.Const(1), l.x[k].ax, ops.Const(-l.values[k]), l.x[k].bx)
	return l.scratch
}

// measure finds each ‖Ax − λBx‖/(|λ|‖Bx‖), and returns the largest among the wanted pairs.
func (l *lobpcg) measure() float64 {
	e := l.e
	square := func(at int, v ops.Vec) { e.Kernels.Dot(l.scalars.At(at), v, v) }
	for k, v := range l.x {
		square(3*k, l.residual(k))
		square(3*k+1, v.bx)
		if l.HasSizes {
			e.Kernels.PointwiseMul(l.scratch, l.unit, l.Sizes, v.x)
		} else {
			e.Scale(l.scratch, ops.Const(l.reach), v.bx)
		}
		square(3*k+2, l.scratch)
	}
	squares, idle := dist.Sums(e, l.scalars, 3*len(l.x)), true
	for k := range l.x {
		norm := func(at int) float64 { return math.Sqrt(real(squares[3*k+at])) }
		l.residuals[k] = norm(0) / cmp.Or(max(math.Abs(l.values[k])*norm(1), floorShare*norm(2)), 1)
		if norm(1) == 0 { // no eigenvector is zero
			l.residuals[k] = math.NaN()
		}
		if k < l.Count && l.residuals[k] > l.Tolerance && norm(0) > rounding*norm(2) {
			idle = false
		}
	}
	if idle {
		l.idle++
	}
	return slices.Max(l.residuals[:l.Count])
}

// step does one iteration, and reports whether it found any new direction.
func (l *lobpcg) step(m linop.Preconditioner) bool {
	basis := slices.Concat(l.x, l.p)
	old := len(basis)
	var active []int
	for k := range l.x {
		if l.residuals[k] <= l.Tolerance { // soft locking: it stays in the basis, but takes no step
			continue
		}
		// w = M⁻¹(Ax − λBx)
		w := l.take()
		l.e.Copy(w.x, m.Apply(l.residual(k)))
		active = append(active, k)
		if l.orthonormalize(w, basis) {
			basis = append(basis, w)
		} else {
			l.release(w)
		}
	}
	if len(basis) == old {
		return false
	}
	l.rayleighRitz(basis, active)
	return true
}

// rayleighRitz replaces the basis, which starts with X, by the best X in its span and by the P of the active pairs.
func (l *lobpcg) rayleighRitz(basis []triple, active []int) {
	if l.e.Failed() {
		return
	}
	size, parts := len(l.x), l.e.Type.Parts()
	values, small := hermitianEigen(l.project(basis), len(basis), parts, size)
	l.values, l.reach = values[:size], max(l.reach, floats.Norm(values, math.Inf(1)))
	// A pair's step is its part outside the old X, made orthogonal to the new one.
	for _, k := range active {
		step := slices.Clone(small.vectors[k])
		clear(step[:size*parts])
		small.add(step, 0)
	}
	next := l.combine(basis, small.vectors)
	l.release(basis...)
	l.x, l.p = next[:size], next[size:]
}
