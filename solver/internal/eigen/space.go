package eigen

import (
	"math"
	"math/cmplx"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// triple is a vector with its products. bx is x itself if there is no B.
type triple struct{ x, ax, bx ops.Vec }

// space is the algebra on LOBPCG's long vectors.
type space struct {
	e       *local.Env
	a, b    linop.Op
	unit    float64 // by which A is scaled, and negated if the largest eigenvalues are wanted
	free    []triple
	scratch ops.Vec
	scalars local.Scalars
}

// newSpace has room for so many vectors in each of X, P and W, and in the next X and P.
func newSpace(e *local.Env, p *Problem, size int) space {
	n := linop.Rows(p.A)
	s := space{e: e, a: p.A, b: p.B, unit: 1, scratch: e.Vec(n), scalars: e.Scalars(3 * size * (3*size + 1) / 2)}
	if p.HasSizes { // so that squares neither overflow nor vanish
		s.unit = method.Unit(dist.Norm(e, dist.LMax, p.Sizes))
	}
	if p.Largest {
		s.unit = -s.unit
	}
	for range 5 * size {
		v := triple{x: e.Vec(n), ax: e.Vec(n)}
		v.bx = v.x
		if p.B != nil {
			v.bx = e.Vec(n)
		}
		s.free = append(s.free, v)
	}
	return s
}

func (s *space) take() (v triple) {
	v, s.free = s.free[len(s.free)-1], s.free[:len(s.free)-1]
	return v
}

func (s *space) release(v ...triple) { s.free = append(s.free, v...) }

// orthonormalize makes v.x a unit vector orthogonal to the basis, in the inner product of B, and computes its
// products. It reports whether anything was left. It is classical Gram-Schmidt, repeated until little is taken away.
func (s *space) orthonormalize(v triple, basis []triple) bool {
	e := s.e
	e.Scale(v.x, ops.Const(method.Unit(dist.Norm(e, dist.LMax, v.x))), v.x)
	for range 4 {
		// x = x − Σq(Bq·x)
		for k, q := range basis {
			e.Kernels.Dot(s.scalars.At(k), q.bx, v.x)
		}
		taken := 0.0
		for k, part := range dist.Sums(e, s.scalars, len(basis)) {
			e.Axpy(v.x, ops.Coef{K: -part}, basis[k].x)
			taken += real(part * cmplx.Conj(part))
		}
		if s.b != nil {
			linop.Mul(v.bx, s.b, v.x)
		}
		left := dist.DotValue(e, v.x, v.bx)
		if left < -ops.Dependent*taken {
			e.Fail(ErrMass)
		}
		if !(left > ops.Dependent*ops.Dependent*taken) {
			return false
		}
		e.Scale(v.x, ops.Const(1/math.Sqrt(left)), v.x)
		if left > 100*taken { // so it inherits a tenth of the basis's own errors at most, and they die away
			if s.b != nil {
				e.Scale(v.bx, ops.Const(1/math.Sqrt(left)), v.bx)
			}
			s.a.Apply(v.ax, ops.Vec{}, s.unit, v.x)
			return true
		}
	}
	return false
}

// project returns the upper triangle of SᴴAS, by rows.
func (s *space) project(basis []triple) []complex128 {
	n := 0
	for i, u := range basis {
		for _, v := range basis[i:] {
			s.e.Kernels.Dot(s.scalars.At(n), u.x, v.ax)
			n++
		}
	}
	return dist.Sums(s.e, s.scalars, n)
}

// combine returns Sc for each vector c of coefficients, whose parts are side by side. Its products are
// computed anew. For a sparse matrix that costs less than combining the old ones, and no error builds up.
func (s *space) combine(basis []triple, coefficients [][]float64) (sums []triple) {
	e := s.e
	for _, c := range coefficients {
		sum := s.take()
		x := method.Iterate{Vec: sum.x, Zero: true}
		for k, v := range basis {
			factor := ops.Const(c[k])
			if e.Type.Complex() {
				factor.K = complex(c[2*k], c[2*k+1])
			}
			x.Axpy(e, factor, v.x)
		}
		s.a.Apply(sum.ax, ops.Vec{}, s.unit, sum.x)
		if s.b != nil {
			linop.Mul(sum.bx, s.b, sum.x)
		}
		sums = append(sums, sum)
	}
	return sums
}
