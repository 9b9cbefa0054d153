// Package method is what the solver's algorithms have in common: the
// environment that they run in, the matrix that they work on, the monitor that
// stops them, and one interface through which any of them can serve another.
package method

import (
	"context"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Call is what the methods of one instance know of the current solve.
type Call struct {
	// Caller is polled between steps. It never ends on several ranks, which would not all see it end at one step.
	Caller context.Context
	// Unit is the factor by which b and x have been scaled.
	Unit float64
}

// Idle is the Call between solves.
func Idle() Call { return Call{context.Background(), 1} }

// Env is where a method runs.
type Env struct {
	dist.Env
	*Call
	// NewBatch makes a batch that closes with a scope. It is nil where there can be no graphs.
	NewBatch func(*work.Scope) ops.Batch
}

// Finish runs fn, whose methods go on past the end of Caller for as long as the
// job's context lasts. It reports whether that was long enough.
func (e Env) Finish(fn func()) bool {
	caller := e.Caller
	defer func() { e.Caller = caller }()
	e.Caller = e.Context()
	fn()
	return e.Caller.Err() == nil
}

// Sub returns an environment whose scope closes with e's, or sooner.
func (e Env) Sub() Env { return Env{e.Env.Sub(), e.Call, e.NewBatch} }
