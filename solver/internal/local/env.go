// Package local is one rank's part of a solver instance: its kernels, its memory
// and its first error. Nothing here talks to another rank. Package dist does.
package local

import (
	"context"
	"math"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/peer"
	"github.com/weir/weir/solver/internal/work"
)

// Env is where an algorithm runs. The Envs of one instance differ only in their Scope, Type and Graphs.
type Env struct {
	// Scope owns what is allocated through this Env.
	Scope   *work.Scope
	Kernels ops.Kernels
	Stages  ops.Stages
	Comm    comm.Comm
	// Peers is nil unless the ranks' GPUs can copy from each other.
	Peers *peer.Group
	// Type is that of the vectors that are made through this Env.
	Type ops.Type
	// OnHost says that the kernels can work on set-up's own memory, and set-up on theirs.
	OnHost bool
	// Graphs is nil where runs of kernels cannot be launched as CUDA graphs.
	Graphs ops.CUDAGrapher
	Call   *Call

	// Scratch is for a reduction whose result is read at once, and Inbox for numbers that pass through the host.
	Scratch ops.Scalar
	Inbox   []float64
}

// Call is what the methods of one instance know of the current solve.
type Call struct {
	// Caller is polled between steps. It never ends on several ranks, which would not all see it end at one step.
	Caller context.Context
	// Unit is the factor by which b and x have been scaled.
	Unit float64
	// Task, unless nil, is this solve among those that Together is running.
	Task *Task
}

// Idle is the Call between solves.
func Idle() Call { return Call{Caller: context.Background(), Unit: 1} }

// Open completes the root environment of an instance, whose kernels and communicator are set.
func (e *Env) Open() {
	e.Call, e.Scratch, e.Inbox = new(Idle()), e.Vec(2).At(0), make([]float64, 64)
}

// Sub returns an environment whose scope closes with e's, or sooner.
func (e *Env) Sub() *Env {
	sub := *e
	sub.Scope = e.Scope.Sub()
	return &sub
}

// As is Sub for vectors of another type.
func (e *Env) As(t ops.Type) *Env {
	sub := e.Sub()
	sub.Type = t
	return sub
}

// Close frees all that was allocated through e and its descendants.
func (e *Env) Close() { e.Scope.Close() }

// Fail records err, if it is the call's first. Later operations then do nothing.
func (e *Env) Fail(err error) { e.Scope.Fail(err) }

// Failed reports whether the call has had an error.
func (e *Env) Failed() bool { return e.Scope.Failed() }

// Cancelled reports whether the caller wants the solve to stop.
func (e *Env) Cancelled() bool { return e.Call.Caller.Err() != nil }

// Finish runs fn, whose methods go on past the caller's cancellation for as long as
// the job's context lasts. It reports whether that was long enough.
func (e *Env) Finish(fn func()) bool {
	caller := e.Call.Caller
	defer func() { e.Call.Caller = caller }()
	e.Call.Caller = e.Scope.Context()
	fn()
	return !e.Cancelled()
}

// Alone reports whether there is only one rank.
func (e *Env) Alone() bool { return e.Comm.Size() == 1 }

// Vec returns a vector of n real numbers, with no contents yet.
func (e *Env) Vec(n int) ops.Vec {
	return ops.Vec{Ptr: e.Scope.DeviceBytes(e.Type.Size() * n), Len: n, Type: e.Type}
}

// Doubles is Vec for an F64 vector, whatever e's type.
func (e *Env) Doubles(n int) ops.Vec { return ops.Vec{Ptr: e.Scope.DeviceBytes(8 * n), Len: n} }

// Ints returns n indices, with no contents yet.
func (e *Env) Ints(n int) ops.Ints { return ops.Ints{Ptr: e.Scope.DeviceBytes(4 * n), Len: n} }

// Vecs returns count vectors of n elements, of which a method may use only the first few.
func (e *Env) Vecs(count, n int) []ops.Vec {
	v, lazy := make([]ops.Vec, count), *e
	lazy.Scope = e.Scope.Lazy()
	for i := range v {
		v[i] = lazy.Vec(n)
	}
	return v
}

// Filled returns a vector of n copies of value.
func (e *Env) Filled(n int, value float64) ops.Vec {
	v := e.Vec(n)
	e.Kernels.Fill(v, value)
	return v
}

// Copy sets the start of z to x, in z's precision.
func (e *Env) Copy(z, x ops.Vec) {
	if z.Type.Single() != x.Type.Single() {
		e.Kernels.Convert(z.Slice(0, x.Len), x)
		return
	}
	e.Kernels.Memcpy(z.Ptr, x.Ptr, x.Type.Size()*x.Len)
}

// Scale sets z = a·x.
func (e *Env) Scale(z ops.Vec, a ops.Coef, x ops.Vec) {
	e.Kernels.Axpby(z, a, x, ops.Coef{}, ops.Vec{})
}

// Axpy sets z += a·x.
func (e *Env) Axpy(z ops.Vec, a ops.Coef, x ops.Vec) { e.Kernels.Axpby(z, ops.Const(1), z, a, x) }

// Value waits for s and returns its real part, or NaN if the job has failed.
func (e *Env) Value(s ops.Scalar) float64 {
	e.Kernels.Read(e.Inbox[:1], s.Vec())
	if e.Failed() {
		return math.NaN()
	}
	return e.Inbox[0]
}

// Amax waits for the largest magnitude in this rank's part of x.
func (e *Env) Amax(x ops.Vec) float64 {
	e.Kernels.Amax(e.Scratch, x)
	return e.Value(e.Scratch)
}

// Defect waits for what a kernel has found in this rank's rows and left in e.Scratch.
// It is zero if there is nothing.
func (e *Env) Defect(rows int) (f ops.Defect, row int) {
	if code := e.Value(e.Scratch); code > 0 {
		return ops.DecodeDefect(code, rows)
	}
	return 0, 0
}

// NewCUDAGraph returns one that closes with e. It does nothing where there can be no graphs.
func (e *Env) NewCUDAGraph() ops.CUDAGraph {
	if e.Graphs == nil {
		return noGraph{}
	}
	g := e.Graphs.NewCUDAGraph()
	e.Scope.Keep(g)
	return g
}

type noGraph struct{}

func (noGraph) Begin()       {}
func (noGraph) End()         {}
func (noGraph) Close() error { return nil }
