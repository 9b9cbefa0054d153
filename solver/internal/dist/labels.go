package dist

import (
	"slices"

	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// labelSpan is more labels than one rank can give out.
const labelSpan = 1 << 31

// FirstLabel is where this rank starts to number things whose Layout is not yet known.
func FirstLabel(rank int) float64 { return float64(rank) * labelSpan }

// Localize takes labels of which this rank has given out count, from FirstLabel
// on. It returns a halo of the things labelled, and changes each label that is
// not negative to its index there.
func Localize(e *local.Env, labels ops.Vec, count int) *Halo {
	l := NewLayout(e, count)
	if e.Alone() {
		return l.NoGhosts()
	}
	tmp, lo := e.Sub(), FirstLabel(e.Comm.Rank())
	defer tmp.Close()
	foreign := tmp.FetchVec(e.Stages.ForeignLabels(tmp.Scope, labels, lo, lo+labelSpan))
	slices.Sort(foreign)
	foreign = slices.Compact(foreign)
	ghosts, indices := work.Make[int64](tmp.Scope, len(foreign)), work.Make[float64](tmp.Scope, len(foreign))
	for k := range indices {
		label := int64(foreign[k])
		ghosts[k], indices[k] = l.starts[label/labelSpan]+label%labelSpan, float64(count+k)
	}
	e.Stages.Relabel(labels, lo, lo+labelSpan, tmp.PlaceVec(nil, foreign), tmp.PlaceVec(nil, indices))
	return newHalo(e, l, ghosts)
}
