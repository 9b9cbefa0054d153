package linop

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// Properties is what the choice of a method needs to know about a matrix.
type Properties struct {
	// Symmetric says that the matrix equals its transpose but for rounding.
	Symmetric bool
	// Positive and Negative count the diagonal entries of each sign.
	Positive, Negative int
	// Skewed is the share of the rows that are ops.Skewed.
	Skewed float64
}

// MayBeDefinite reports whether the matrix is symmetric and its diagonal has one sign.
func (p Properties) MayBeDefinite() bool { return p.Symmetric && !p.MixedSigns() }

// MixedSigns reports whether the diagonal has both positive and negative entries.
func (p Properties) MixedSigns() bool { return p.Positive > 0 && p.Negative > 0 }

// Properties describes a, or for a coarse level the matrix that it came from.
func (a *Assembled) Properties() Properties {
	switch {
	case a.properties != nil:
	case a.fine != nil:
		return a.fine.Properties()
	default:
		a.properties = new(Examine(a.env, a.CSR))
	}
	return *a.properties
}

// Examine finds the properties of a square matrix whose columns rise.
func Examine(e *local.Env, a dist.Matrix) Properties {
	e = e.Sub()
	defer e.Close()
	a = a.Scalar(e)
	n := dist.CountRows(e, a)
	return Properties{
		Symmetric: n[ops.Asymmetric] == 0,
		Positive:  int(n[ops.Positive]),
		Negative:  int(n[ops.Negative]),
		Skewed:    n[ops.Skewed] / float64(max(a.Layout.GlobalLen(), 1)),
	}
}
