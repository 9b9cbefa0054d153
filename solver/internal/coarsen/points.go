package coarsen

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// A Splitter is a Coarsener whose coarse points are among the fine level's.
type Splitter interface {
	// selection returns the matrix that has a 1 for each node that stands for a coarse point, in that point's column.
	selection(e *local.Env, a dist.Matrix, depth int) dist.Matrix
}

func (c Classical) selection(e *local.Env, a dist.Matrix, depth int) dist.Matrix {
	strong := a.With(e.Stages.StrengthMatrix(e.Scope, c.strength(e, a, denseRow(e, a))))
	p := c.split(e, &strong, ops.Excluded).selection(e)
	if depth < c.AggressiveLevels {
		p = c.splitAgain(e, e, strong, p)
	}
	return p
}

func (c Pairwise) selection(e *local.Env, a dist.Matrix, _ int) dist.Matrix {
	return c.prolongator(e, e, a)
}

// CoarsePoints chooses the coarse points of a again, and returns 1 for each of their rows and 0
// for the rest. An aggregate's point is the first of its nodes on the rank that numbered it.
func CoarsePoints(e *local.Env, c Splitter, a *linop.Assembled, depth int) ops.Vec {
	tmp := e.Sub()
	defer tmp.Close()
	p := c.selection(tmp, dist.Nodal(tmp, a.CSR), depth)
	if e.Failed() {
		return ops.Vec{}
	}
	h, size := tmp.FetchPattern(p.Matrix), a.BlockSize()
	mask, taken := work.Filled(tmp.Scope, a.Rows, 0.0), work.Filled[int32](tmp.Scope, p.Halo.LocalLen(), 0)
	for i := 0; i < h.Rows && !e.Failed(); i++ {
		for _, j := range h.Columns[h.Offsets[i]:h.Offsets[i+1]] {
			if int(j) < len(taken) && taken[j] == 0 {
				taken[j] = 1
				for k := range size {
					mask[i*size+k] = 1
				}
			}
		}
	}
	return e.PlaceVec(tmp.Scope, mask)
}
