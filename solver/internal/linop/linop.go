// Package linop has the linear operators that methods work on: the interface that
// a Krylov method needs, and the assembled matrix that multigrid and ILU need.
// Applying an operator is collective, and so is whatever here takes an Env or
// asks something of an [Assembled].
package linop

import (
	"math"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Op is a linear operator A.
type Op interface {
	// Layout is that of its rows.
	Layout() dist.Layout
	// Apply sets y = b + k·Ax. b may be absent or y itself, and x is neither.
	Apply(y, b ops.Vec, k float64, x ops.Vec)
}

// Rows is the number of this rank's rows of a.
func Rows(a Op) int { return a.Layout().LocalLen() }

// Mul sets y = Ax.
func Mul(y ops.Vec, a Op, x ops.Vec) { a.Apply(y, ops.Vec{}, 1, x) }

// A Dotter is an Op that can do LocalMulDot in one pass.
type Dotter interface {
	ApplyDot(dst ops.Scalar, y, x ops.Vec)
}

// MulDot sets y = Ax, and dst to the real part of x·y.
func MulDot(e *local.Env, dst ops.Scalar, y ops.Vec, a Op, x ops.Vec) {
	LocalMulDot(e, dst, y, a, x)
	dist.AllReduce(e, dst.Vec())
}

// LocalMulDot is MulDot, but leaves in dst only this rank's share.
func LocalMulDot(e *local.Env, dst ops.Scalar, y ops.Vec, a Op, x ops.Vec) {
	if fused, ok := a.(Dotter); ok {
		fused.ApplyDot(dst, y, x)
		return
	}
	Mul(y, a, x)
	e.Kernels.Dot(dst, x.Real(), y.Real())
}

// A Preconditioner is M⁻¹, for some M near A.
type Preconditioner interface {
	// Apply returns M⁻¹r, in a vector that the caller may only read, and only until
	// it next changes r or calls Apply. It stops short if the solve is cancelled.
	Apply(r ops.Vec) ops.Vec
}

// Identity is no preconditioner.
type Identity struct{}

// Apply implements Preconditioner.
func (Identity) Apply(r ops.Vec) ops.Vec { return r }

// Diagonal is a diagonal matrix, or a block-diagonal one.
type Diagonal struct {
	Points ops.Vec
	Blocks *dist.SELL // or nil
}

// Mul sets z = k·Dx. x may be z only if there are no blocks.
func (d Diagonal) Mul(e *local.Env, z ops.Vec, k float64, x ops.Vec) {
	if d.Blocks != nil {
		d.Blocks.Apply(z, ops.Vec{}, k, x)
		return
	}
	e.Kernels.PointwiseMul(z, k, d.Points, x)
}

// Preconditioner returns the one that sets z = k·Dr.
func (d Diagonal) Preconditioner(e *local.Env, z ops.Vec, k float64) Preconditioner {
	return Func(func(r ops.Vec) ops.Vec {
		d.Mul(e, z, k, r)
		return z
	})
}

// Func is a Preconditioner.
type Func func(r ops.Vec) ops.Vec

// Apply implements Preconditioner.
func (f Func) Apply(r ops.Vec) ops.Vec { return f(r) }

// SeemsSymmetric tests u·Fv = v·Fu on one pair of random vectors, to about single precision.
// f may return the same vector each time.
func SeemsSymmetric(e *local.Env, l dist.Layout, f func(ops.Vec) ops.Vec) bool {
	e = e.Sub()
	defer e.Close()
	u, v := Random(e, l, 1, ops.Vec{}), Random(e, l, 2, ops.Vec{})
	fv := f(v)
	ufv, size := dist.DotValue(e, u, fv), dist.Norm(e, dist.L2, fv)
	return math.Abs(ufv-dist.DotValue(e, v, f(u))) <= 1e-5*size
}

// Random returns a pseudo-random vector that depends on the seed and not on the
// ranks. d is as in ops.Kernels.FillRandom.
func Random(e *local.Env, l dist.Layout, seed int, d ops.Vec) ops.Vec {
	v := e.Vec(l.LocalLen())
	e.Kernels.FillRandom(v, int64(seed)<<32+l.First(), d)
	return v
}
