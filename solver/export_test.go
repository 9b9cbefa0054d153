package solver

import (
	"github.com/weir/weir/comm"
	"github.com/weir/weir/solver/internal/ops"
)

// WrapStages has the matrices and solvers that are made from now on use other stages.
func (r *Resources) WrapStages(wrap func(ops.Stages) ops.Stages) { r.env.Stages = wrap(r.env.Stages) }

// Traffic is what the instance has sent on its own duplicate of the communicator.
func (r *Resources) Traffic() comm.Traffic { return r.ranks.Traffic() }
