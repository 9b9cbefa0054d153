package dist

import (
	"context"
	"math"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
)

// canSend reports whether there are other ranks, and this one is fit to talk to them.
// One that has failed goes silent, and the call's comm.Comm.Together tells the rest.
func (e Env) canSend() bool {
	if e.Alone() {
		return false
	}
	e.Fail(e.Context().Err())
	return !e.Failed()
}

// reduce returns v, combined over the ranks by op.
func (e Env) reduce(v float64, op func(context.Context, []float64) error) float64 {
	if e.host[0] = v; e.canSend() {
		e.Fail(op(e.Context(), e.host[:1]))
	}
	return e.host[0]
}

// AllMax returns the largest v of any rank.
func (e Env) AllMax(v float64) float64 { return e.reduce(v, e.Comm.Max) }

// SumInt returns the sum of n over the ranks, or zero if the job has failed.
func (e Env) SumInt(n int) int {
	if total := e.reduce(float64(n), e.Comm.Sum); !e.Failed() {
		return int(total)
	}
	return 0
}

// Barrier waits until every rank has come this far. If any has failed, so has the job then.
func (e Env) Barrier() { e.SumInt(0) }

// Count is Total for the number that a kernel has left in e.Scalar.
func (e Env) Count() int { return e.SumInt(int(e.Value(e.Scratch))) }

// AllReduce adds up v over the ranks. With Kernels.Dot, it lets several products share one message.
func (e Env) AllReduce(v ops.Vec) {
	for lo := 0; lo < v.Len && e.canSend(); lo += len(e.host) {
		part := v.Slice(lo, min(lo+len(e.host), v.Len))
		host := e.host[:part.Len]
		if e.Read(host, part); !e.Failed() {
			e.Fail(e.Comm.Sum(e.Context(), host))
		}
		e.Upload(part.Ptr, hostmem.Bytes(host))
	}
}

// Value waits for s and returns it, or NaN if the job has failed.
func (e Env) Value(s ops.Scalar) float64 {
	if e.Read(e.host[:1], s.Vec()); e.Failed() {
		return math.NaN()
	}
	return e.host[0]
}

// Dot sets dst = x·y.
func (e Env) Dot(dst ops.Scalar, x, y ops.Vec) {
	e.Kernels.Dot(dst, x, y)
	e.AllReduce(dst.Vec())
}

// AxpyDot sets z += a·x, and then dst = z·y.
func (e Env) AxpyDot(dst ops.Scalar, z ops.Vec, a ops.Coef, x, y ops.Vec) {
	e.Kernels.AxpyDot(dst, z, a, x, y)
	e.AllReduce(dst.Vec())
}

// DotValue waits for x·y.
func (e Env) DotValue(x, y ops.Vec) float64 {
	e.Dot(e.Scratch, x, y)
	return e.Value(e.Scratch)
}

// Norm names a vector norm.
type Norm int

// The norms.
const (
	L2 Norm = iota
	L1
	L1Scaled // L1 over the length
	LMax
)

// Norm waits for the norm of x.
func (e Env) Norm(kind Norm, x ops.Vec) float64 {
	switch kind {
	case L2:
		return math.Sqrt(e.DotValue(x, x))
	case LMax:
		return e.AllMax(e.LocalMax(x))
	case L1Scaled:
		return e.Norm(L1, x) / float64(max(e.SumInt(x.Len), 1))
	}
	e.Asum(e.Scratch, x)
	e.AllReduce(e.Scratch.Vec())
	return e.Value(e.Scratch)
}

// LocalMax waits for the largest magnitude in this rank's part of x. It is not collective.
func (e Env) LocalMax(x ops.Vec) float64 {
	e.Amax(e.Scratch, x)
	return e.Value(e.Scratch)
}

// Defect waits for what a kernel has found in this rank's rows and left in e.Scalar.
// It is zero if there is nothing. It is not collective.
func (e Env) Defect(rows int) (f ops.Defect, row int) {
	if code := e.Value(e.Scratch); code > 0 {
		return ops.DecodeDefect(code, rows)
	}
	return 0, 0
}
