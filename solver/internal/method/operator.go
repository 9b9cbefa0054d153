package method

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
)

// UnsuitableError says that a matrix rules out a method. All ranks get it at one step.
type UnsuitableError string

func (e UnsuitableError) Error() string { return string(e) }

// Properties is what the choice of a method needs to know about a matrix.
type Properties struct {
	// Symmetric says that the matrix equals its transpose but for rounding.
	Symmetric bool
	// MixedSigns says that the diagonal has both positive and negative entries.
	MixedSigns bool
	// Skewed is the share of the rows that are ops.Skewed.
	Skewed float64
}

// Operator is a square matrix during one set-up, with what has been learnt
// about it, so that two methods do not work out the same thing twice.
type Operator struct {
	// SELL is the form that a solve uses.
	SELL *dist.SELL
	// Matrix is the form that set-up uses. A coarse level's is freed as soon as its methods are set up.
	Matrix dist.Matrix
	// Rows counts this rank's rows, and Entries all ranks' entries.
	Rows, Entries int
	// NearNullSpace are near-null-space vectors. None stands for the constant vector.
	NearNullSpace []ops.Vec

	env        Env
	single     bool       // Packed may be rounded
	rounded    *dist.SELL // Packed in single precision, if that has come with it
	parent     *Operator  // of a coarse level
	properties *Properties
	inverse    *ops.Vec
	radius     float64
}

// NewOperator wraps a, whose columns must rise. What it makes and learns is kept in e.
func NewOperator(e Env, a dist.Matrix) *Operator { return (&Operator{env: e}).of(a, e.View(a)) }

func (a *Operator) of(m dist.Matrix, p *dist.SELL) *Operator {
	a.Matrix, a.Rows, a.Entries, a.SELL, a.rounded = m, m.Rows, a.env.SumInt(m.Values.Len), p, nil
	return a
}

// In returns a for another set-up, which keeps what it learns in e.
func (a *Operator) In(e Env) *Operator {
	b := *a
	b.env, b.inverse, b.radius = e, nil, 0
	return &b
}

// Rounded returns a, with its products in single precision.
func (a *Operator) Rounded() *Operator {
	if a.single {
		return a
	}
	b := *a
	if b.single, b.SELL = true, a.rounded; a.rounded == nil {
		b.SELL = a.env.PackLike(a.SELL, a.Matrix, true)
	}
	return &b
}

// Copied returns a, whose Packed is a view, with a copy in its place, and what makes that follow the matrix.
// If both, the copy serves for Rounded too. That must not change under the methods that were set up
// for it, so the first change of the matrix sends the products in double precision back to the view.
func (a *Operator) Copied(both bool) (_ *Operator, follow func()) {
	b, e := *a, a.env
	if both {
		b.SELL, b.rounded = e.PackBoth(a.SELL, a.Matrix)
		return &b, func() { e.Become(b.SELL, a.SELL) }
	}
	b.SELL = e.PackLike(a.SELL, a.Matrix, false)
	return &b, func() { e.UpdateSELL(b.SELL, a.Matrix) }
}

// Coarse wraps a Galerkin product of a, Rounded if single.
func (a *Operator) Coarse(m dist.Matrix, single bool) *Operator {
	return (&Operator{env: a.env, single: single, parent: a}).of(m, a.env.ToSELL(m, single))
}

// Total is the number of all ranks' rows.
func (a *Operator) Total() int { return a.Matrix.Layout.GlobalLen() }

// Random returns a pseudo-random vector that depends on the seed and not on the ranks. d is as in ops.Kernels.Scramble.
func (a *Operator) Random(e Env, seed int, d ops.Vec) ops.Vec {
	v := e.Vec(a.Rows)
	e.FillRandom(v, int64(seed)<<32+a.Matrix.Layout.First(), d)
	return v
}

// Properties describes a, or for a coarse level the matrix that it came from.
func (a *Operator) Properties() Properties {
	switch {
	case a.properties != nil:
	case a.parent != nil:
		return a.parent.Properties()
	default:
		e := a.env.Sub()
		defer e.Close()
		var n [ops.RowKinds]float64
		counts := e.Vec(len(n))
		e.Stages.CountRows(counts, e.Overlap(a.Matrix).Matrix, a.Rows)
		e.AllReduce(counts)
		e.Read(n[:], counts)
		a.properties = &Properties{n[ops.Asymmetric] == 0, n[ops.Positive] > 0 && n[ops.Negative] > 0, n[ops.Skewed] / float64(max(a.Total(), 1))}
	}
	return *a.properties
}

// Symmetric reports whether a is symmetric and its diagonal has one sign, as a definite matrix's does.
func (a *Operator) Symmetric() bool {
	s := a.Properties()
	return s.Symmetric && !s.MixedSigns
}

// InverseDiagonal returns 1/aᵢᵢ.
func (a *Operator) InverseDiagonal() ops.Vec {
	if a.inverse == nil {
		a.inverse = new(a.invert(false))
	}
	return *a.inverse
}

// diagonal sets dᵢ = aᵢᵢ but for rounding, and reads the matrix only if it must.
func (a *Operator) diagonal(e Env, d ops.Vec) {
	if a.inverse == nil {
		e.Diagonal(d, a.Matrix.Matrix, false)
		return
	}
	e.Copy(d, *a.inverse)
	e.Reciprocal(e.Scratch, d)
}

// InverseL1 returns 1/Σⱼ|aᵢⱼ|, with the sign of aᵢᵢ.
func (a *Operator) InverseL1() ops.Vec { return a.invert(true) }

// invert puts zero for what it cannot invert, which leaves that unknown alone.
// That is an error only if the row is the caller's own, and has something in it.
func (a *Operator) invert(l1 bool) ops.Vec {
	e := a.env
	d := e.Vec(a.Rows)
	e.Diagonal(d, a.Matrix.Matrix, l1)
	e.Reciprocal(e.Scratch, d)
	if a.parent != nil {
		return d
	}
	if row := -e.AllMax(-a.firstUndivided(d)); !math.IsInf(row, 0) {
		e.Fail(UnsuitableError(fmt.Sprintf("row %.0f (counting from 0) has no diagonal entry to divide by", row)))
	}
	return d
}

// firstUndivided is the place in the whole of this rank's first row that has entries and no inverse, or infinity.
func (a *Operator) firstUndivided(d ops.Vec) float64 {
	if flaw, row := a.env.Defect(a.Rows); flaw != 0 {
		tmp := a.env.Sub()
		defer tmp.Close()
		inverse := tmp.FetchVec(d)
		for h := tmp.FetchMatrix(a.Matrix.Matrix); row < h.Rows; row++ {
			if _, values := h.Row(row); inverse[row] == 0 && slices.ContainsFunc(values, func(v float64) bool { return v != 0 }) {
				return float64(a.Matrix.Layout.First() + int64(row))
			}
		}
	}
	return math.Inf(1)
}

// RowSumBound returns Gershgorin's bound on the eigenvalues, max Σⱼ|aᵢⱼ|. It is
// negative if the diagonal mostly is.
func (a *Operator) RowSumBound() float64 {
	e := a.env.Sub()
	defer e.Close()
	sums := e.Vec(a.Rows)
	e.Diagonal(sums, a.Matrix.Matrix, true)
	if e.DotValue(sums, e.Filled(a.Rows, 1)) < 0 {
		return -e.Norm(dist.LMax, sums)
	}
	return e.Norm(dist.LMax, sums)
}
