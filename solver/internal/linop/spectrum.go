package linop

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// The number of products that an estimate takes: the top of the spectrum shows much sooner than the bottom.
const (
	StepsForMax  = 8
	StepsForBoth = 40
)

// JacobiRadius estimates the spectral radius of D⁻¹A.
func (a *Assembled) JacobiRadius() float64 {
	if a.radius == 0 {
		d := a.InverseDiagonal(false)
		e := a.env.Sub()
		defer e.Close()
		a.radius = 1 // the eigenvalues average 1, so the largest is no less
		m := d.Preconditioner(e, e.Vec(a.Rows), 1)
		if !a.Properties().MayBeDefinite() {
			if growth := powerMethod(e, a, m, StepsForMax+2); growth > 1 {
				a.radius = growth
			}
			return a.radius
		}
		values, shares := lanczos(e, a, m, StepsForMax)
		for k, v := range slices.Backward(values) {
			a.radius = max(a.radius, v)
			if shares[k] > outlierShare {
				a.lowest = v
			}
		}
	}
	return a.radius
}

// outlierShare is the share of the eigenvalues that a Ritz value must stand for, if it is to count in JacobiSpread.
// A few stray ones cost CG only a few iterations each.
const outlierShare = 3e-4

// JacobiSpread is the smallest of JacobiRadius's Ritz values over the largest, or zero if a is not symmetric.
func (a *Assembled) JacobiSpread() float64 {
	radius := a.JacobiRadius()
	return a.lowest / radius
}

// Spectrum estimates the eigenvalues of M⁻¹A that are nearest to zero and farthest
// from it. Unless a is known to be symmetric, it finds only the size of the farthest, and lo is zero.
func Spectrum(e *local.Env, a Op, m Preconditioner, steps int) (lo, hi float64) {
	e = e.Sub()
	defer e.Close()
	matrix, ok := a.(*Assembled)
	if !ok || !matrix.Properties().MayBeDefinite() {
		return 0, powerMethod(e, a, m, steps+2)
	}
	if values, _ := lanczos(e, matrix, m, steps); len(values) > 0 {
		lo, hi = values[0], values[len(values)-1]
	}
	if -lo > hi {
		return hi, lo
	}
	return lo, hi
}

func powerMethod(e *local.Env, a Op, m Preconditioner, steps int) (growth float64) {
	v, av := Random(e, a.Layout(), 0, ops.Vec{}), e.Vec(Rows(a))
	for range steps {
		// v = M⁻¹Av/‖M⁻¹Av‖
		Mul(av, a, v)
		z := m.Apply(av)
		growth = dist.Norm(e, dist.L2, z)
		if !(growth > 0) {
			return 0
		}
		e.Scale(v, ops.Const(1/growth), z)
	}
	return growth
}

// lanczos returns the Ritz values, rising, and about what share of the eigenvalues each stands for: its weight in
// Gauss's quadrature. It runs in the inner product of M⁻¹, in which AM⁻¹ is symmetric. rₖ is βₖ times the k-th Lanczos vector.
func lanczos(e *local.Env, a *Assembled, m Preconditioner, steps int) (values, shares []float64) {
	previous, w := e.Vec(a.Rows), e.Vec(a.Rows)
	a.diagonal(w)
	r := Random(e, a.Layout(), 0, w) // every row has the same say, however it is scaled
	var alphas, betas []float64
	for k := range steps {
		// z = M⁻¹r, β = √(r·z)
		z := m.Apply(r)
		rz := dist.DotValue(e, r, z)
		beta := math.Sqrt(math.Abs(rz))
		if !(beta > 0) || k > 0 && beta < 1e-8*math.Abs(alphas[0]) { // the space is invariant
			break
		}
		// α = z·Az / r·z
		MulDot(e, e.Scratch, w, a, z)
		alpha := e.Value(e.Scratch) / rz
		if math.IsNaN(alpha) || math.IsInf(alpha, 0) {
			break
		}
		alphas, betas = append(alphas, alpha), append(betas, beta)
		if k+1 == steps {
			break
		}
		// rₖ₊₁ = (Az − αrₖ)/βₖ − (βₖ/βₖ₋₁)rₖ₋₁
		e.Kernels.Axpby(w, ops.Const(1/beta), w, ops.Const(-alpha/beta), r)
		if k > 0 {
			e.Axpy(w, ops.Const(-beta/betas[k-1]), previous)
		}
		r, previous, w = w, r, previous
	}
	n := len(alphas)
	vectors := make([]float64, n*n)
	if n == 0 || !(gonum.Implementation{}).Dsteqr(lapack.EVTridiag, n, alphas, betas[1:], vectors, n, make([]float64, 2*n)) {
		return nil, nil
	}
	return alphas, floats.MulTo(vectors[:n], vectors[:n], vectors[:n])
}
