package solver

import (
	"cmp"

	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/split"
)

// problem is the operators that one method is set up for.
type problem struct {
	a linop.Op                             // the system's
	p *linop.Assembled                     // what its preconditioner is built from: a itself, another matrix, or nil
	m method.Factory[linop.Preconditioner] // the user's preconditioner, or nil
	// fields and fieldOperators are what the user has given for a field split, or nil.
	fields         *split.Fields
	fieldOperators map[int]callback
	// single says that the entries are in single precision, so that rounding them loses nothing.
	single bool
	// weights equilibrate the rows. They are nil until they are needed, or if no matrix is assembled.
	weights *ops.Vec
	// equilibrate says that a solve may turn to the row-scaled norm.
	equilibrate bool
}

// matrixProblem is the problem of a method that has one matrix for everything.
func matrixProblem(a *linop.Assembled) problem { return problem{a: a, p: a} }

// simple reports whether that is so of p.
func (p problem) simple() bool { return p.m == nil && p.p != nil && p.a == linop.Op(p.p) }

// inner is the problem of p's preconditioner.
func (p problem) inner() problem {
	if p.p == nil {
		return problem{a: p.a}
	}
	return matrixProblem(p.p)
}

// sizes is the matrix that best shows the sizes of the system's rows, or nil.
func (p problem) sizes() *linop.Assembled {
	a, _ := p.a.(*linop.Assembled)
	return cmp.Or(a, p.p)
}

// mayBeDefinite reports whether the matrices that are assembled allow CG.
func (p problem) mayBeDefinite() bool {
	return p.p == nil || p.sizes().Properties().MayBeDefinite() && p.p.Properties().MayBeDefinite()
}

// check returns an error if c needs what p does not have, or has no use for what it has.
func (p problem) check(c Config) error {
	const hint = "give it an assembled one with WithPreconditionerMatrix"
	_, assembled := p.a.(*linop.Assembled)
	switch preconditioned := c.Method.isKrylov() || c.Method == Chebyshev; {
	case !preconditioned && p.m != nil:
		return invalidf("set-up: %s takes no preconditioner", c.Method)
	case !preconditioned && p.p == nil:
		return invalidf("set-up: %s needs the entries of a matrix, and the system is matrix-free; %s", c.Method, hint)
	case c.Norm == RowScaled && p.p == nil:
		return invalidf("set-up: the norm %s needs the entries of a matrix, and the system is matrix-free; %s", c.Norm, hint)
	case c.Chebyshev.Spectrum == RowSumBound && !assembled:
		return invalidf("set-up: %s needs the entries of the matrix, and the system is matrix-free", RowSumBound)
	case c.Scaling != "" && !p.simple():
		return invalidf("set-up: scaling needs one assembled matrix for the method and its preconditioner; scale the preconditioner instead")
	case preconditioned && p.p != nil && p.a != linop.Op(p.p) && (c.Preconditioner == nil || c.Preconditioner.Method == None):
		return invalidf("set-up: the config has no preconditioner to build from the preconditioner matrix")
	}
	return nil
}

// pose takes the system's operators, with nothing yet learnt about them.
func (p *problem) pose(e *local.Env, s system) {
	p.a, p.p, p.single = s.matrix.op, nil, s.matrix.scalar.Single()
	if a := s.matrix.assembled; a != nil {
		p.p = a.In(e)
		p.a = p.p
	}
	if s.other != nil && s.other != s.matrix {
		p.p = s.other.assembled.In(e)
	}
}
