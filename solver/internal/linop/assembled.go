package linop

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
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

// MayBeDefinite reports whether the matrix is symmetric and its diagonal has one sign.
func (p Properties) MayBeDefinite() bool { return p.Symmetric && !p.MixedSigns }

// Assembled is a square Op whose entries are known. During one set-up it remembers
// what has been learnt about it, so that two methods do not work out the same thing twice.
type Assembled struct {
	// SELL is the form that a solve uses.
	*dist.SELL
	// CSR is the form that set-up uses. A coarse level's is freed as soon as its methods are set up.
	CSR dist.Matrix
	// Rows counts this rank's rows, and GlobalRows and GlobalEntries those of all ranks.
	Rows, GlobalRows, GlobalEntries int
	// NearNullSpace is empty for the constant vector.
	NearNullSpace []ops.Vec

	env         *local.Env
	single      bool       // SELL may be rounded
	fine        *Assembled // the level above, if this is a coarse one
	restriction Op         // from that level
	properties  *Properties
	inverse     *ops.Vec
	radius      float64
}

// NewAssembled wraps a, whose columns must rise. What it makes and learns is kept in e.
func NewAssembled(e *local.Env, a dist.Matrix) *Assembled {
	return (&Assembled{env: e}).of(a, dist.View(e, a))
}

func (a *Assembled) of(m dist.Matrix, p *dist.SELL) *Assembled {
	a.CSR, a.SELL = m, p
	a.Rows, a.GlobalRows, a.GlobalEntries = m.Rows, m.Layout.GlobalLen(), dist.SumInt(a.env, m.Values.Len)
	return a
}

// In returns a for another set-up, which keeps what it learns in e.
func (a *Assembled) In(e *local.Env) *Assembled {
	b := *a
	b.env, b.inverse, b.radius = e, nil, 0
	return &b
}

// Copy returns a with a SELL of its own, which is rounded if single. If a is rounded already, it returns a.
func (a *Assembled) Copy(single bool) *Assembled {
	if a.single {
		return a
	}
	b := *a
	b.single, b.SELL = single, dist.CopySELL(a.env, a.SELL, a.CSR, single)
	return &b
}

// Coarse wraps the Galerkin product RAP of a, which is rounded if single.
func (a *Assembled) Coarse(m dist.Matrix, r Op, single bool) *Assembled {
	return (&Assembled{env: a.env, single: single, fine: a, restriction: r}).of(m, dist.ToSELL(a.env, m, single))
}

// Magnitudes returns, for each row of a coarse level, a random number whose square is about
// the size of the terms that cancelled in its Galerkin products. Its rounding errors are a share of those.
// That is R√D·ξ, for the finest level's diagonal D and a random ξ.
func (a *Assembled) Magnitudes(e *local.Env) ops.Vec {
	v := e.Vec(a.Rows)
	if a.restriction != nil {
		Mul(v, a.restriction, a.fine.Magnitudes(e))
		return v
	}
	a.diagonal(v)
	return Random(e, a.Layout(), 0, v)
}

// IsCoarse reports whether a is a Galerkin product.
func (a *Assembled) IsCoarse() bool { return a.restriction != nil }

// Scaled wraps m, which is a with its rows scaled and, if symmetric, its columns alike.
func (a *Assembled) Scaled(e *local.Env, m dist.Matrix, symmetric bool) *Assembled {
	b := a.In(e)
	b.restriction = nil
	if !symmetric {
		b.properties = &Properties{}
	}
	return b.of(m, dist.ToSELL(e, m, a.single))
}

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
	var n [ops.RowKinds]float64
	counts := e.Vec(len(n))
	e.Stages.CountRows(counts, dist.Overlap(e, a).Matrix, a.Rows)
	dist.AllReduce(e, counts)
	e.Kernels.Read(n[:], counts)
	return Properties{
		Symmetric:  n[ops.Asymmetric] == 0,
		MixedSigns: n[ops.Positive] > 0 && n[ops.Negative] > 0,
		Skewed:     n[ops.Skewed] / float64(max(a.Layout.GlobalLen(), 1)),
	}
}

// InverseDiagonal returns 1/aᵢᵢ.
func (a *Assembled) InverseDiagonal() ops.Vec {
	if a.inverse == nil {
		a.inverse = new(a.invert(false))
	}
	return *a.inverse
}

// diagonal sets dᵢ = aᵢᵢ but for rounding, and reads the matrix only if it must.
func (a *Assembled) diagonal(d ops.Vec) {
	e := a.env
	if a.inverse == nil {
		e.Kernels.Diagonal(d, a.CSR.Matrix, false)
		return
	}
	e.Copy(d, *a.inverse)
	e.Kernels.Reciprocal(e.Scratch, d)
}

// InverseL1 returns 1/Σⱼ|aᵢⱼ|, with the sign of aᵢᵢ.
func (a *Assembled) InverseL1() ops.Vec { return a.invert(true) }

// invert puts zero for what it cannot invert, which leaves that unknown alone.
// That is an error only if the row is the caller's own, and has something in it.
func (a *Assembled) invert(l1 bool) ops.Vec {
	e := a.env
	d := e.Vec(a.Rows)
	e.Kernels.Diagonal(d, a.CSR.Matrix, l1)
	e.Kernels.Reciprocal(e.Scratch, d)
	if a.fine != nil {
		return d
	}
	if row := -dist.Max(e, -a.firstUninverted(d)); !math.IsInf(row, 0) {
		e.Fail(UnsuitableError(fmt.Sprintf("row %.0f (counting from 0) has no diagonal entry to divide by", row)))
	}
	return d
}

// firstUninverted is the global index of this rank's first row that has entries and no inverse, or infinity.
func (a *Assembled) firstUninverted(d ops.Vec) float64 {
	if defect, row := a.env.Defect(a.Rows); defect != 0 {
		tmp := a.env.Sub()
		defer tmp.Close()
		inverse := tmp.FetchVec(d)
		for h := tmp.FetchMatrix(a.CSR.Matrix); row < h.Rows; row++ {
			if _, values := h.Row(row); inverse[row] == 0 && slices.ContainsFunc(values, func(v float64) bool { return v != 0 }) {
				return float64(a.Layout().First() + int64(row))
			}
		}
	}
	return math.Inf(1)
}

// RowWeights sets wᵢ = ±1/Σⱼ|aᵢⱼ|, which equilibrates the rows, or 1 for an empty row.
func (a *Assembled) RowWeights(w ops.Vec) {
	e := a.env
	e.Kernels.Diagonal(w, a.CSR.Matrix, true)
	e.Kernels.Reciprocal(e.Scratch, w)
	if defect, _ := e.Defect(a.Rows); defect != 0 {
		e.Edit(w, func(w []float64) {
			for i, v := range w {
				w[i] = cmp.Or(v, 1)
			}
		})
	}
}

// RowSumBound returns Gershgorin's bound on the eigenvalues, max Σⱼ|aᵢⱼ|. It is
// negative if the diagonal mostly is.
func (a *Assembled) RowSumBound() float64 {
	e := a.env.Sub()
	defer e.Close()
	sums := e.Vec(a.Rows)
	e.Kernels.Diagonal(sums, a.CSR.Matrix, true)
	if dist.DotValue(e, sums, e.Filled(a.Rows, 1)) < 0 {
		return -dist.Norm(e, dist.LMax, sums)
	}
	return dist.Norm(e, dist.LMax, sums)
}
