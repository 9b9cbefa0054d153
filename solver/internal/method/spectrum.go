package method

import (
	"math"

	lapack "gonum.org/v1/gonum/lapack/gonum"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
)

// The number of products that an estimate takes: the top of the spectrum shows much sooner than the bottom.
const (
	StepsForMax  = 8
	StepsForBoth = 40
)

// Weights is the preconditioner z = K·D∘r.
type Weights struct {
	Env  Env
	K    float64
	D, Z ops.Vec
}

// Apply implements Preconditioner.
func (w *Weights) Apply(r ops.Vec) ops.Vec {
	w.Env.PointwiseMul(w.Z, w.K, w.D, r)
	return w.Z
}

// JacobiRadius estimates the spectral radius of D⁻¹A.
func (a *Operator) JacobiRadius() float64 {
	if a.radius == 0 {
		d := a.InverseDiagonal()
		e := a.env.Sub()
		defer e.Close()
		// The eigenvalues average 1, so the largest is no less.
		_, hi := a.Spectrum(&Weights{e, 1, d, e.Vec(a.Rows)}, StepsForMax)
		if a.radius = 1; hi > 1 {
			a.radius = hi
		}
	}
	return a.radius
}

// Spectrum estimates the eigenvalues of M⁻¹A that are nearest to zero and
// farthest from it. If a is not symmetric it finds only the size of the
// farthest, and lo is zero.
func (a *Operator) Spectrum(m Preconditioner, steps int) (lo, hi float64) {
	e := a.env.Sub()
	defer e.Close()
	if !a.Symmetric() {
		return 0, a.power(e, m, steps+2)
	}
	if lo, hi = a.lanczos(e, m, steps); -lo > hi {
		return hi, lo
	}
	return lo, hi
}

func (a *Operator) power(e Env, m Preconditioner, steps int) (growth float64) {
	v, av := a.Random(e, 0, ops.Vec{}), e.Vec(a.Rows)
	for range steps {
		e.Apply(av, a.SELL, v)
		z := m.Apply(av)
		if growth = e.Norm(dist.L2, z); !(growth > 0) {
			return 0
		}
		e.Scale(v, ops.Const(1/growth), z)
	}
	return growth
}

// lanczos runs in the inner product of M⁻¹, in which AM⁻¹ is symmetric.
func (a *Operator) lanczos(e Env, m Preconditioner, steps int) (lo, hi float64) {
	previous, w := e.Vec(a.Rows), e.Vec(a.Rows)
	a.diagonal(e, w)
	r := a.Random(e, 0, w) // every row has the same say, however it is scaled
	var alphas, betas []float64
	for k := range steps {
		z := m.Apply(r)
		rz := e.DotValue(r, z)
		beta := math.Sqrt(math.Abs(rz))
		if !(beta > 0) || k > 0 && beta < 1e-8*math.Abs(alphas[0]) { // the space is invariant
			break
		}
		e.SpMVDot(e.Scratch, w, a.SELL, z)
		alpha := e.Value(e.Scratch) / rz
		if math.IsNaN(alpha) || math.IsInf(alpha, 0) {
			break
		}
		if alphas, betas = append(alphas, alpha), append(betas, beta); k+1 == steps {
			break
		}
		e.Axpby(w, ops.Const(1/beta), w, ops.Const(-alpha/beta), r)
		if k > 0 {
			e.Axpy(w, ops.Const(-beta/betas[k-1]), previous)
		}
		r, previous, w = w, r, previous
	}
	if len(alphas) == 0 || !(lapack.Implementation{}).Dsterf(len(alphas), alphas, betas[1:]) {
		return 0, 0
	}
	return alphas[0], alphas[len(alphas)-1]
}
