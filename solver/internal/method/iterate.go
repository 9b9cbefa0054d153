package method

import (
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Iterate is the approximate solution x. A method that cannot work in place writes
// to Spare and swaps, so that no step ends with a copy.
type Iterate struct {
	Vec ops.Vec
	// Spare is scratch for whichever method is working on Vec.
	Spare ops.Vec
	// Zero says that x is zero, and that Vec has no contents. That saves a product with A.
	Zero bool
}

// NewIterate returns a zero one.
func NewIterate(e *local.Env, n int) Iterate { return Iterate{e.Vec(n), e.Vec(n), true} }

// Swap makes Spare the iterate.
func (x *Iterate) Swap() { x.Vec, x.Spare, x.Zero = x.Spare, x.Vec, false }

// Materialise returns x as a plain vector, writing its zeros if need be.
func (x *Iterate) Materialise(e *local.Env) ops.Vec {
	if x.Zero {
		e.Kernels.Fill(x.Vec, 0)
		x.Zero = false
	}
	return x.Vec
}

// Axpy sets x += a·v.
func (x *Iterate) Axpy(e *local.Env, a ops.Coef, v ops.Vec) {
	if x.Zero {
		e.Scale(x.Vec, a, v)
		x.Zero = false
		return
	}
	e.Axpy(x.Vec, a, v)
}

// Residual returns b − Ax to be read: in x.Spare or, if x is zero, b itself. It is collective.
func Residual(b ops.Vec, a linop.Op, x *Iterate) ops.Vec {
	if x.Zero {
		return b
	}
	a.Apply(x.Spare, b, -1, x.Vec)
	return x.Spare
}

// ResidualTo sets r = b − Ax. It is collective.
func ResidualTo(e *local.Env, r, b ops.Vec, a linop.Op, x *Iterate) {
	if x.Zero {
		e.Copy(r, b)
		return
	}
	a.Apply(r, b, -1, x.Vec)
}
