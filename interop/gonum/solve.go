package gonum

import (
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver"
)

// Solve solves Ax = b, as s.Solve does. x holds the guess, or is empty to start
// from zero. x and b may be strided, and may overlap.
func Solve(ctx context.Context, s *solver.Solver, b mat.Vector, x *mat.VecDense, o ...solver.SolveOption) (solver.Result, error) {
	if err := checkVectors(x, b); err != nil {
		return solver.Result{Status: solver.Failed}, err
	}
	answer := make([]float64, b.Len())
	copy(answer, elements(x))
	result, err := s.Solve(ctx, elements(b), answer, o...)
	if result.Status != solver.Failed {
		store(x, answer)
	}
	return result, err
}

func checkVectors(x *mat.VecDense, b mat.Vector) error {
	if isNil(b) {
		return invalid("no right-hand side was given")
	}
	return fits(x, b.Len())
}

// Preconditioner returns one application of s, which is set up, as in solver.Solver.Apply. It has the
// type of Settings.PreconSolve in gonum.org/v1/exp/linsolve, and sets dst from rhs, which it may
// overlap. The transposed application, which BiCG asks for, is device.ErrUnsupported.
func Preconditioner(ctx context.Context, s *solver.Solver) func(dst *mat.VecDense, trans bool, rhs mat.Vector) error {
	return func(dst *mat.VecDense, trans bool, rhs mat.Vector) error {
		if trans {
			return fmt.Errorf("gonum: %w: the preconditioner has no transpose; use a method that needs none, such as BiCGStab or GMRES", device.ErrUnsupported)
		}
		if err := checkVectors(dst, rhs); err != nil {
			return err
		}
		y := make([]float64, rhs.Len())
		if err := s.ApplyHost(ctx, y, elements(rhs)); err != nil {
			return err
		}
		store(dst, y)
		return nil
	}
}

// AMG is a multigrid hierarchy on a device, for use as a preconditioner by an
// iterative method on the host. It is safe from any goroutine.
//
// Each application copies a vector to the device and one back. Where Weir has
// the iterative method too, Solve is faster.
type AMG struct {
	solver *solver.Solver
}

// NewAMG sets up a hierarchy for a, which belongs to r and must stay open. The
// zero c gives a cycle that is symmetric if a is, as conjugate gradients need.
func NewAMG(ctx context.Context, r *solver.Resources, a *solver.Matrix, c solver.AMGConfig) (*AMG, error) {
	s, err := r.NewSolver(solver.Config{Method: solver.AMG, AMG: c})
	if err != nil {
		return nil, err
	}
	if err := s.Setup(ctx, a); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &AMG{solver: s}, nil
}

// PreconSolve is Preconditioner for one cycle.
func (p *AMG) PreconSolve(dst *mat.VecDense, trans bool, rhs mat.Vector) error {
	if p == nil || p.solver == nil {
		return invalid("the AMG did not come from NewAMG")
	}
	return Preconditioner(context.Background(), p.solver)(dst, trans, rhs)
}

// Close frees the hierarchy, and leaves the matrix open. It is idempotent.
func (p *AMG) Close() error {
	if p == nil || p.solver == nil {
		return nil
	}
	return p.solver.Close()
}
