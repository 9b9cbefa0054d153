// Package direct factors sparse matrices in host memory, completely or incompletely.
//
// The complete factorisation is multifrontal (Duff and Reid, ACM TOMS 9, 1983; Liu, SIAM Review 34, 1992).
// Analyse orders the pattern of A + Aᵀ and groups the pivots into a tree of dense fronts. Factor goes
// up the tree: it sums a front from entries of A and from its children's Schur complements, eliminates
// what it stably can, and passes the rest to the parent. A pivot that is too small is thus delayed and
// never perturbed, at the price of fronts somewhat larger than predicted.
//
// A symmetric matrix gets LDLᵀ with a diagonal D, definite or not. If that runs out
// of pivots, Factor starts again with LU. If the diagonal is too poor to start from, Analyse first permutes
// large entries onto it. Threshold pivoting allows some growth, so a caller that wants every digit refines.
//
// Each function puts its result in the scope that it is given, frees its own scratch, and gives the same bits
// on any number of threads. Errors go to the scope's job, and the result is then nil or the zero value.
package direct

import "fmt"

// Pattern is where the entries of a square matrix are, in compressed rows. A row's columns are distinct, in any order.
type Pattern struct{ Offsets, Columns []int32 }

// Rows is the order of the matrix.
func (p *Pattern) Rows() int { return max(len(p.Offsets)-1, 0) }

func (p *Pattern) row(i int32) []int32 { return p.Columns[p.Offsets[i]:p.Offsets[i+1]] }

// Matrix is a square matrix in compressed rows. A symmetric one has both its triangles.
type Matrix struct {
	Pattern
	Values []float64
}

func (a *Matrix) entries(i int32) ([]int32, []float64) {
	lo, hi := a.Offsets[i], a.Offsets[i+1]
	return a.Columns[lo:hi], a.Values[lo:hi]
}

// Options are the choices of a factorisation.
type Options struct {
	// Symmetric says that A = Aᵀ, to within rounding.
	Symmetric bool
	// MaxFlops, unless it is zero, makes Analyse give up on a factorisation that would take more.
	MaxFlops float64
	// Singular allows a singular matrix. Solve then ignores the dependent rows and sets as many unknowns
	// to zero, which solves a consistent system. Otherwise such a matrix is a SingularError.
	Singular bool
	// NullPivot is the size up to which a pivot counts as zero, once the rows and columns have been scaled to
	// a largest entry near 1. For n rows the default is 16√n·ε, or 32n·ε if Singular is set.
	NullPivot float64
}

// SingularError says that a row depends on the others.
type SingularError struct {
	Row int
	// Structural says that it would, whatever the values of the nonzero entries.
	Structural bool
}

func (e *SingularError) Error() string {
	if e.Structural {
		return fmt.Sprintf("the matrix is structurally singular: no column is left for row %d to determine", e.Row)
	}
	return fmt.Sprintf("the matrix is singular to working precision: row %d is a combination of others", e.Row)
}
