package method

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Scaling is a way to equilibrate a matrix.
type Scaling int

// The scalings. Rows with no diagonal keep their scale under the first two.
const (
	DiagonalRows      Scaling = iota // D⁻¹A
	DiagonalSymmetric                // |D|^-½ A |D|^-½
	Binormal                         // every row and column has about the same norm
)

// binormalSweeps is enough to bring the norms within a few per cent of each other.
const binormalSweeps = 10

// Scaled is a matrix A with its scaled form LAR, where L and R are diagonal.
type Scaled struct {
	LAR         *linop.Assembled
	e           *local.Env
	a           *linop.Assembled
	left, right ops.Vec // right is absent for the identity
}

// Scale returns a with its scaled form.
func Scale(e *local.Env, a *linop.Assembled, how Scaling) *Scaled {
	s := &Scaled{e: e, a: a, left: e.Vec(a.Rows)}
	symmetric := how == DiagonalSymmetric || how == Binormal && a.Properties().Symmetric
	if how == Binormal {
		s.binormalise(symmetric)
	} else {
		e.Kernels.Diagonal(s.left, a.CSR.Matrix, false)
		e.Kernels.ToWeights(s.left, symmetric)
	}
	if symmetric {
		s.right = s.left
	}
	s.LAR = a.Scaled(e, s.matrix(e), symmetric)
	if near := &s.LAR.NearNullSpace; near.Count > 0 && s.right.Ptr != 0 {
		near.Values = dividedRows(e, *near, s.right)
	}
	return s
}

// binormalise is Ruiz's iteration (2001). It divides each row and column by the square root of its 1-norm.
func (s *Scaled) binormalise(symmetric bool) {
	e := s.e
	s.right = s.left
	if !symmetric {
		s.right = e.Filled(s.a.Rows, 1)
	}
	e.Kernels.Fill(s.left, 1)
	for range binormalSweeps {
		tmp := e.Sub()
		lar, norms := s.matrix(tmp), tmp.Vec(s.a.Rows)
		divide := func(scale ops.Vec, m dist.Matrix) {
			e.Kernels.Diagonal(norms, m.Matrix, true)
			e.Kernels.ToWeights(norms, true)
			e.Kernels.PointwiseMul(scale, 1, norms, scale)
		}
		divide(s.left, lar)
		if !symmetric {
			divide(s.right, dist.Transpose(tmp, lar))
		}
		tmp.Close()
	}
}

// Refresh derives LAR again, from A's present coefficients.
func (s *Scaled) Refresh() {
	e := s.e.Sub()
	defer e.Close()
	s.LAR.Update(s.matrix(e))
}

// matrix returns LAR, which shares A's pattern.
func (s *Scaled) matrix(e *local.Env) dist.Matrix {
	lar, tmp := s.a.CSR, e.Sub()
	defer tmp.Close()
	lar.Values = e.Vec(lar.Values.Len)
	right := s.right
	if dist.Any(e, right.Ptr != 0) {
		right = dist.WithGhosts(tmp, lar.Halo.Times(tmp, s.a.BlockSize()), right)
	}
	e.Stages.Scale(lar.Values, s.a.CSR.Matrix, s.left, right)
	return lar
}

// dividedRows returns the vectors over d. They are scaled as a matrix that has a block in each row.
func dividedRows(e *local.Env, near linop.NearNullSpace, d ops.Vec) ops.Vec {
	quotients, tmp := e.Vec(near.Values.Len), e.Sub()
	defer tmp.Close()
	inverse := tmp.Vec(d.Len)
	e.Copy(inverse, d)
	e.Kernels.Reciprocal(e.Scratch, inverse)
	e.Stages.Scale(quotients, e.Stages.Tentative(tmp.Scope, 1, tmp.Filled(d.Len, 0), near.Values, ops.BlockOf(1, near.Count)), inverse, ops.Vec{})
	return quotients
}

// Around returns the method for A that finds its corrections by inner, a method for LAR.
func (s *Scaled) Around(e *local.Env, inner Method) Method {
	r := e.Vec(s.a.Rows)
	return &transformed{
		a: s.a, inner: inner, y: NewIterate(e, s.a.Rows),
		pose: func(residual ops.Vec) ops.Vec {
			e.Kernels.PointwiseMul(r, 1, s.left, residual)
			return r
		},
		correct: func(x *Iterate, y ops.Vec) {
			if s.right.Ptr != 0 {
				e.Kernels.PointwiseMul(y, 1, s.right, y)
			}
			x.Axpy(e, ops.Const(1), y)
		},
	}
}

// Rounded returns the method for double-precision vectors that finds its corrections by inner, whose
// vectors are those of single. That is iterative refinement. It leaves an x that single precision holds.
func Rounded(e, single *local.Env, a linop.Op, inner Method) Method {
	r := single.Vec(linop.Rows(a))
	return &transformed{
		a: a, inner: inner, y: NewIterate(single, r.Len),
		pose: func(residual ops.Vec) ops.Vec {
			e.Copy(r, residual)
			return r
		},
		correct: func(x *Iterate, y ops.Vec) {
			if !x.Zero {
				e.Copy(r, x.Vec)
				e.Axpy(y, ops.Const(1), r)
			}
			e.Copy(x.Vec, y)
			x.Zero = false
		},
	}
}

// transformed solves for a correction with a method for another form of the system.
type transformed struct {
	a       linop.Op
	inner   Method
	y       Iterate
	pose    func(residual ops.Vec) ops.Vec // returns the inner right-hand side
	correct func(x *Iterate, y ops.Vec)    // may spoil y
}

// Solve implements Method. The monitor sees the inner residuals, brought to the
// size of the true one at the start; whoever needs more than that checks afterwards.
func (t *transformed) Solve(b ops.Vec, x *Iterate, m *Monitor) {
	r := Residual(b, t.a, x)
	posed, norm := t.pose(r), m.Norm
	if _, ok := norm.(Plain); !ok { // the others are for A's own residuals
		norm = Plain{m.Env, dist.L2}
	}
	outer := m.Substitute(r, posed, norm)
	t.y.Zero = true
	t.inner.Solve(posed, &t.y, m)
	m.Restore(outer)
	t.correct(x, t.y.Materialise(m.Env))
}
