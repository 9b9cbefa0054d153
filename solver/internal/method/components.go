package method

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Components is the norm that is within a target only if each component of a block system is within its own.
// It is the largest of the components' norms, each weighted to make its share of the reference count alike.
type Components struct {
	e     *local.Env
	a     linop.Op
	kind  dist.NormKind
	order ops.Ints // the rows, by component
	split ops.Vec
	// Reference is what the stopping rule is relative to.
	Reference Reference
	weights   []float64
	// Last is the norm of each component of the vector that was last measured.
	Last []float64
}

// Reference is a vector that a tolerance is relative to.
type Reference int

// The references.
const (
	NoReference Reference = iota
	RightHandSide
	FirstResidual
)

// NewComponents returns the norm for a system that has so many unknowns at each node.
func NewComponents(e *local.Env, a linop.Op, kind dist.NormKind, count int, to Reference) *Components {
	tmp := e.Sub()
	defer tmp.Close()
	rows, parts := linop.Rows(a), e.Type.Parts()
	order := work.Make[int32](tmp.Scope, rows)
	for i := range order {
		node, component := i/parts/count, i/parts%count
		order[component*(rows/count)+node*parts+i%parts] = int32(i)
	}
	split := e.Doubles(rows)
	split.Type = e.Type &^ ops.F32
	return &Components{e, a, kind, e.PlaceInts(tmp.Scope, order), split, to, slices.Repeat([]float64{1}, count), make([]float64, count)}
}

// Start implements Norm. A component that is zero in the reference is held to the target of the largest.
func (n *Components) Start(b ops.Vec, x *Iterate) {
	switch n.Reference {
	case NoReference:
		return
	case FirstResidual:
		b = Residual(b, n.a, x)
	}
	n.Of(b)
	largest := slices.Max(n.Last)
	for c, size := range n.Last {
		n.weights[c] = 1
		if size > negligible*largest {
			n.weights[c] = largest / size
		}
	}
}

// FallTo scales Last to make a given norm, for a method that has only an estimate of the whole.
func (n *Components) FallTo(norm float64) {
	if was := n.largest(); was > 0 {
		floats.Scale(norm/was, n.Last)
	}
}

func (n *Components) largest() (largest float64) {
	for c, size := range n.Last {
		largest = max(largest, n.weights[c]*size)
	}
	return largest
}

// negligible is the share of the largest component that rounding errors could make up.
const negligible = 1e-14

// Of implements Norm.
func (n *Components) Of(r ops.Vec) float64 {
	n.e.Kernels.Gather(n.split, r, n.order)
	for c, size := 0, r.Len/len(n.Last); c < len(n.Last); c++ {
		n.Last[c] = dist.Norm(n.e, n.kind, n.split.Slice(c*size, (c+1)*size))
	}
	return n.largest()
}
