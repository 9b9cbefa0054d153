package method

import "github.com/weir/weir/solver/internal/ops"

// CUDAGraph returns a batch that closes with e. It does nothing where there can be no graphs.
func (e Env) CUDAGraph() ops.Batch {
	if e.NewBatch == nil {
		return unbatched{}
	}
	return e.NewBatch(e.Scope)
}

type unbatched struct{}

func (unbatched) Begin()       {}
func (unbatched) End()         {}
func (unbatched) Close() error { return nil }
