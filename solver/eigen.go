package solver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver/internal/eigen"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/sparselu"
)

// maxEigenpairs bounds EigenOptions.Count. An iteration's work grows with its square.
const maxEigenpairs = 200

// EigenOptions says which eigenpairs to find, and how. A zero field takes its default.
type EigenOptions struct {
	// Count is how many, at most 200. The default is 1.
	Count int
	// Largest asks for the largest eigenvalues, and not the smallest. Both are by value, not by magnitude.
	Largest bool
	// Mass is the B of Ax = λBx, which must be symmetric or Hermitian, and positive definite. The default is the identity.
	Mass *Matrix
	// Preconditioner, such as a *Solver that is set up, should be near the inverse of a definite A − σB, for
	// some σ beyond the wanted eigenvalues. By default Weir uses its own solver for A, if A seems definite
	// and the wanted end is that nearest to zero, and otherwise a polynomial.
	Preconditioner Operator
	// Tolerance bounds each of EigenResult.Residuals. The default is 1e-8.
	Tolerance float64
	// MaxIterations defaults to 1,000.
	MaxIterations int
	// Progress is called after each iteration, as by WithProgress, with the largest residual before it.
	Progress func(Progress)
}

// EigenResult describes a search for eigenpairs, whether or not it converged.
type EigenResult[T float64 | complex128] struct {
	Status     Status
	Iterations int
	// Values rise, and repeat as often as the eigenvalues do.
	Values []float64
	// Vectors has this rank's rows of the eigenvector of each value. They are orthonormal in the inner product of B.
	Vectors [][]T
	// Residuals has each pair's ‖Ax − λBx‖₂/(|λ|‖Bx‖₂), freshly computed. An eigenvalue so small that
	// rounding would hide that counts as a millionth of the terms that make up Ax.
	Residuals []float64
	// Notes tell of what Weir decided by itself.
	Notes []string
}

// Eigen finds the smallest or largest eigenvalues of a symmetric or Hermitian matrix, and their vectors, by LOBPCG.
// T is complex if the matrix is. The error is nil only if every residual meets the tolerance. If some
// do not, it matches ErrNotConverged or the context's error, and the result has the best pairs so far.
func Eigen[T float64 | complex128](ctx context.Context, a *Matrix, o EigenOptions) (result EigenResult[T], err error) {
	o.Count, o.Tolerance, o.MaxIterations = cmp.Or(o.Count, 1), cmp.Or(o.Tolerance, 1e-8), cmp.Or(o.MaxIterations, 1000)
	s := eigenSearch{EigenOptions: o, r: a.resources(), a: a, scalar: typeOf[T](), factorAt: 25}
	result.Status = Failed
	if err := s.r.do(ctx, "finding eigenpairs", s.examine); err != nil {
		return result, err
	}
	if s.invert != nil {
		own, err := s.r.NewSolver(Config{})
		if err != nil {
			return result, err
		}
		defer func() { _ = own.Close() }() // what cannot be freed now goes with the instance
		if err := own.Setup(ctx, s.invert); err != nil {
			return result, err
		}
		s.Preconditioner = own
	}
	var found eigen.Pairs
	err = s.r.do(ctx, "finding eigenpairs", func() {
		e := s.r.env.As(s.scalar)
		defer e.Close()
		defer heed(ctx, e)()
		found = s.search(e)
		for _, v := range found.Vectors {
			result.Vectors = append(result.Vectors, make([]T, a.Rows()))
			hostVector[T](result.Vectors[len(result.Vectors)-1]).store(e, v)
		}
	})
	if err != nil {
		if ctx.Err() != nil {
			result.Status = Cancelled
		}
		return EigenResult[T]{Status: result.Status}, err
	}
	result.Status, result.Iterations, result.Notes = outcomes[found.Stop].status, found.Iterations, s.notes
	result.Values, result.Residuals = found.Values, found.Residuals
	if o.Largest {
		slices.Reverse(result.Values)
		slices.Reverse(result.Residuals)
		slices.Reverse(result.Vectors)
	}
	switch result.Status {
	case Converged:
		return result, nil
	case Cancelled:
		return result, fmt.Errorf("solver: cancelled after %s: %w", iterations(found.Iterations), cause(ctx))
	}
	return result, fmt.Errorf("%w: %s after %s, at a residual of %.3g", ErrNotConverged, outcomes[found.Stop].verb, iterations(found.Iterations), slices.Max(found.Residuals))
}

// eigenSearch is one call of Eigen.
type eigenSearch struct {
	EigenOptions
	r      *Resources
	a      *Matrix
	scalar ops.Type
	invert *Matrix // the matrix whose default solver is to be the preconditioner, or nil
	// factorAt is the iteration at which a slow search next weighs a factorisation of the matrix.
	factorAt int
	notes    []string
}

func (s *eigenSearch) check() error {
	if err := s.a.usable(); err != nil {
		return err
	}
	rows := s.a.op.Layout().GlobalLen() / s.a.scalar.Parts()
	switch b := s.Mass; {
	case s.scalar != s.a.scalar&^ops.F32:
		return invalidf("the eigenvectors are %s, and the matrix is %s", typeNames[s.scalar], typeNames[s.a.scalar])
	case s.Count < 0 || s.Count > min(rows, maxEigenpairs):
		return invalidf("cannot find %d eigenpairs: the matrix has %d rows, and the limit is %d", s.Count, rows, maxEigenpairs)
	case !(s.Tolerance > 0 && finite(s.Tolerance)):
		return invalidf("the tolerance, %v, is not a positive number", s.Tolerance)
	case s.MaxIterations < 0:
		return invalidf("the iteration limit, %d, is negative", s.MaxIterations)
	case s.Preconditioner != nil && errs.Missing(s.Preconditioner):
		return invalidf("the preconditioner is a nil pointer")
	case b == nil:
		return nil
	case b.r != s.r:
		return invalidf("the mass matrix belongs to other resources")
	case b.scalar.Complex() != s.a.scalar.Complex():
		return invalidf("the mass matrix is %s, and the matrix %s", typeNames[b.scalar], typeNames[s.a.scalar])
	case b.Rows() != s.a.Rows():
		return invalidf("the mass matrix has %d rows, and the matrix %d", b.Rows(), s.a.Rows())
	}
	return s.Mass.usable()
}

// examine checks the problem, and chooses the preconditioner.
func (s *eigenSearch) examine() {
	e := s.r.env.Sub()
	defer e.Close()
	e.Fail(s.check())
	if e.Failed() {
		return
	}
	agree(e, "its eigenproblem", s.a.born, cmp.Or(s.Mass, s.a).born, s.Count, s.Largest, s.Tolerance, s.MaxIterations, s.Preconditioner == nil)
	s.r.engaged = append(s.r.engaged, s.a, s.Mass)
	a := hermitian(e, s.a, "matrix")
	if b := hermitian(e, s.Mass, "mass matrix"); b != nil {
		if sign(e, b) <= 0 {
			e.Fail(eigen.ErrMass)
		}
		s.invert = s.Mass
	}
	switch {
	case s.Preconditioner != nil:
		s.invert = nil
	case a != nil && sign(e, a) == map[bool]float64{false: 1, true: -1}[s.Largest]:
		s.invert = s.a
	}
}

// sign is 1 or −1 if a seems definite or semidefinite, and otherwise 0.
func sign(e *local.Env, a *linop.Assembled) float64 {
	if e.Failed() || a.Properties().MixedSigns() {
		return 0
	}
	e = e.Sub()
	defer e.Close()
	scale := e.Vec(a.Rows) // a positive diagonal changes no eigenvalue's sign, and evens out their sizes
	e.Kernels.Diagonal(scale, a.CSR.Matrix, true)
	e.Kernels.ToWeights(scale, true)
	e.Kernels.PointwiseMul(scale, 1, scale, scale)
	near, far := linop.Spectrum(e, a, linop.Diagonal{Points: scale}.Preconditioner(e, e.Vec(a.Rows), 1), linop.StepsForBoth)
	if far == 0 || near/far < -1e-10 {
		return 0
	}
	return math.Copysign(1, far)
}

// hermitian fails the job unless m is, or is nil. It returns m's entries, if it has any.
func hermitian(e *local.Env, m *Matrix, noun string) (a *linop.Assembled) {
	if m == nil || e.Failed() {
		return nil
	}
	var symmetric bool
	if m.assembled != nil {
		a = m.assembled.In(e)
		symmetric = a.Properties().Symmetric
	} else {
		y := e.Vec(linop.Rows(m.op))
		symmetric = linop.SeemsSymmetric(e, m.op.Layout(), func(x ops.Vec) ops.Vec {
			linop.Mul(y, m.op, x)
			return y
		})
	}
	if !symmetric {
		e.Fail(invalidf("the %s is not %s, which LOBPCG needs", noun, map[bool]string{false: "symmetric", true: "Hermitian"}[m.scalar.Complex()]))
	}
	return a
}

func (s *eigenSearch) search(e *local.Env) eigen.Pairs {
	e.Fail(s.check()) // another goroutine may have had a turn
	if e.Failed() {
		return eigen.Pairs{}
	}
	s.r.engaged = append(s.r.engaged, s.a, s.Mass)
	p := &eigen.Problem{A: s.a.op, InverseB: linop.Identity{}, Count: s.Count, Largest: s.Largest, Tolerance: s.Tolerance, MaxIterations: s.MaxIterations}
	if s.Mass != nil {
		p.B = s.Mass.op
	}
	if s.Preconditioner != nil {
		p.M = callback{s.r, s.Preconditioner, "preconditioner"}.preconditioner(linop.Rows(p.A))(e)
	}
	if s.invert != nil && s.invert != s.a {
		p.M, p.InverseB = nil, p.M
	}
	if a := s.a.assembled; a != nil {
		p.Sizes = e.Doubles(a.Rows)
		e.Kernels.Diagonal(p.Sizes, a.CSR.Matrix, true)
		p.HasSizes = true
	}
	p.Observe = func(iteration int, residual float64, indefinite bool) {
		if s.invert == s.a && indefinite {
			s.invert, p.M = nil, nil
			s.notes = append(s.notes, "the matrix is not definite, so its inverse is no preconditioner; give one for a shifted matrix")
		}
		if s.invert == s.a && iteration == s.factorAt && residual > math.Sqrt(s.Tolerance) {
			s.tryFactoring(e, p)
		}
		if s.Progress != nil {
			e.Fail(s.r.lend(func() error {
				s.Progress(Progress{Iteration: iteration, Residual: residual, Relative: residual, Target: s.Tolerance})
				return nil
			}))
		}
	}
	return eigen.LOBPCG(e, p)
}

// tryFactoring makes a sparse factorisation the preconditioner, if that takes no longer than twice the search so far.
func (s *eigenSearch) tryFactoring(e *local.Env, p *eigen.Problem) {
	held := e.As(ops.F64)
	a, vectors := s.a.assembled.In(held), float64(s.Count+2)
	cost := 2 * float64(s.factorAt) * vectors * (10*float64(a.GlobalEntries) + 30*vectors*float64(a.GlobalRows))
	var lu *sparselu.LU
	err := e.Scope.Try(func() { lu = sparselu.Factor(held, a, max(affordableFlops(e, a, cost), 1)) })
	switch {
	case errors.Is(err, sparselu.ErrOverBudget):
		held.Close()
		s.factorAt *= 3
	case err != nil || e.Failed():
		e.Fail(err)
	default:
		p.M = method.Unmonitored(e, a, lu.New(e)).Preconditioner(e, 1)
		s.notes = append(s.notes, fmt.Sprintf("the search was slow after %s; changed the preconditioner to %s", iterations(s.factorAt), SparseLU))
	}
}
