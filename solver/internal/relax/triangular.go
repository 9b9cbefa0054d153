package relax

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// Triangular is the step x += ωM⁻¹(b − Ax), with M = D + L or, if it goes backward too,
// M = (D + L)D⁻¹(D + U). Each rank has its own M, so among ranks it is Jacobi's step.
type Triangular struct {
	a            linop.Op
	inverse      linop.Diagonal // D⁻¹
	lower, upper ops.Matrix     // D⁻¹L and D⁻¹U, as scalar matrices
	classes      []ops.Ints     // the scalar rows of each colour, or nil for a serial sweep
	omega        float64
	backward     bool
	subdomain    *dist.Subdomain // that M is of, or nil for this rank's rows
}

// New is a method.Factory.
func (t *Triangular) New(e *local.Env) method.Stepper {
	s := t.subdomain
	if s == nil {
		return method.Correction(e, t.a, t.omega, t.solve(e, e.Vec(linop.Rows(t.a))))
	}
	long, scratch, solve := e.Vec(s.Len()), e.Doubles(s.Ghosts()), t.solve(e, e.Vec(s.Len()))
	return method.Correction(e, t.a, t.omega, linop.Func(func(r ops.Vec) ops.Vec {
		s.Extend(e, long, r, scratch)
		return s.Own(solve(long))
	}))
}

// solve returns M⁻¹, which writes to y.
func (t *Triangular) solve(e *local.Env, y ops.Vec) linop.Func {
	return func(r ops.Vec) ops.Vec {
		// y = (I + D⁻¹L)⁻¹D⁻¹r, then y = (I + D⁻¹U)⁻¹y
		t.inverse.Mul(e, y, 1, r)
		t.substitute(e, t.lower, y, false)
		if t.backward {
			t.substitute(e, t.upper, y, true)
		}
		return y
	}
}

// substitute skips the colour that comes first, whose rows are empty.
func (t *Triangular) substitute(e *local.Env, a ops.Matrix, y ops.Vec, backward bool) {
	if sweeper, ok := e.Kernels.(ops.Sweeper); ok && t.classes == nil {
		sweeper.Sweep(a, y, backward)
	}
	for k := 1; k < len(t.classes); k++ {
		if backward {
			e.Kernels.Substitute(t.classes[len(t.classes)-1-k], a, y)
		} else {
			e.Kernels.Substitute(t.classes[k], a, y)
		}
	}
}

// Order is the order in which a triangular method takes the nodes.
type Order int

// The orders. The first is parallel everywhere. The second converges faster, but is serial
// on the host, and on a GPU takes a launch for each of the levels into which the rows fall.
const (
	Multicolour Order = iota
	Natural
)

func (o Order) colour(e *local.Env, a ops.Matrix) ops.Colouring {
	if o == Multicolour {
		return e.Stages.Colour(e.Scope, a.Pattern())
	}
	if _, ok := e.Kernels.(ops.Sweeper); ok {
		return ops.Colouring{}
	}
	tmp := e.Sub()
	defer tmp.Close()
	return e.PlaceColouring(tmp.Scope, csr.Levels(tmp.Scope, tmp.FetchPattern(a)))
}

// factor returns the step for a whose M comes from the entries of m. D is the factored diagonal over damping.
func factor(e *local.Env, a *linop.Assembled, m ops.Matrix, o Order, update ops.Elimination, damping float64, backward bool) *Triangular {
	tmp := e.Sub()
	defer tmp.Close()
	n, c := m.Block.Rows(), o.colour(e, m)
	scaled, inverse := tmp.Vec(m.Values.Len), tmp.Vec(m.Rows*n*n)
	e.Stages.Factor(tmp.Scope, scaled, inverse, m, c, update)
	if damping != 1 {
		e.Scale(scaled, ops.Const(damping), scaled)
		e.Scale(inverse, ops.Const(damping), inverse)
	}
	t := &Triangular{a: a, classes: c.Classes, omega: 1, backward: backward}
	m.Values = scaled
	if n == 1 {
		t.inverse.Points = e.Vec(m.Rows)
		e.Copy(t.inverse.Points, inverse)
	} else {
		t.inverse.Blocks = dist.ToSELL(e, dist.BlockDiagonal(tmp, dist.NewLayout(e, m.Rows), n, inverse), false)
		t.classes, m = scalarRows(e, c, n), e.Stages.Expand(tmp.Scope, m)
	}
	t.lower = e.Stages.Triangular(e.Scope, m, c.Of, n, false)
	if backward {
		t.upper = e.Stages.Triangular(e.Scope, m, c.Of, n, true)
	}
	return t
}

// scalarRows returns the rows of each colour's nodes. A class is the columns of a matrix of one row, which Expand widens.
func scalarRows(e *local.Env, c ops.Colouring, n int) (classes []ops.Ints) {
	for _, nodes := range c.Classes {
		list := ops.Matrix{Rows: 1, Offsets: e.PlaceInts(nil, []int32{0, int32(nodes.Len)}), Columns: nodes, Values: ops.Vec{Len: n * nodes.Len}, Block: ops.BlockOf(1, n)}
		classes = append(classes, e.Stages.Expand(e.Scope, list).Columns)
	}
	return classes
}

// GaussSeidel returns a sweep through the nodes and, if symmetric, back again.
func GaussSeidel(e *local.Env, a *linop.Assembled, o Order, omega float64, symmetric bool) *Triangular {
	a.InverseDiagonal(false) // which refuses a matrix that has none
	t := factor(e, a, a.CSR.Matrix, o, ops.NoEntries, omega, symmetric)
	if symmetric {
		t.omega = 2 - omega
	}
	return t
}

// overlap is how many layers of its neighbours' rows a rank's ILU takes in.
const overlap = 2

// ILU returns the incomplete factorisation that agrees with A on all of its pattern, ILU(0),
// or if diagonalOnly, the one that takes L and U from A unchanged and agrees with it on the diagonal, DILU.
//
// A flow that crosses ranks would stop at each border. So each rank factors some of its neighbours' rows too, and keeps
// its own part of the answer: restricted additive Schwarz (Cai and Sarkis, 1999). That is not done by colours, on which
// neighbours would disagree, nor where CG may need M to be symmetric.
func ILU(e *local.Env, a *linop.Assembled, o Order, omega float64, diagonalOnly bool) *Triangular {
	if a.BlockSize() > a.Parts {
		tmp := e.Sub()
		a.InverseBlocks(tmp, false) // which refuses a singular block
		tmp.Close()
	}
	update := ops.AllEntries
	if diagonalOnly {
		update = ops.DiagonalEntries
	}
	tmp := e.Sub()
	defer tmp.Close()
	var subdomain *dist.Subdomain
	m := a.CSR.Matrix
	if !e.Alone() && o == Natural && !a.Properties().MayBeDefinite() {
		subdomain, m = dist.NewSubdomain(e, tmp, a.CSR, overlap)
	}
	t := factor(e, a, m, o, update, 1, true)
	t.omega, t.subdomain = omega, subdomain
	return t
}
