package dist

import (
	"github.com/weir/weir/solver/internal/local"
)

// OnOneRank returns the halos that move a whole vector to the first rank that owns any of it, and back.
// That rank has everything in gather, in order, and owns everything in scatter, where the others' ghosts are their parts of l.
func OnOneRank(e *local.Env, l Layout) (gather, scatter *Halo) {
	one := l.agglomerated(true, 0)
	return rangeHalo(e, l, one.First(), one.First()+int64(one.LocalLen())), rangeHalo(e, one, l.First(), l.First()+int64(l.LocalLen()))
}
