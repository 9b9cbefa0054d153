package dist

import (
	"context"
	"math"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/ops"
)

// canSend reports whether there are other ranks, and this one is fit to talk to them.
// One that has failed goes silent, and the call's comm.Comm.Together tells the rest.
func canSend(e *local.Env) bool {
	if e.Alone() {
		return false
	}
	e.Fail(e.Scope.Context().Err())
	return !e.Failed()
}

// reduce returns v, combined over the ranks by op, or NaN if that fails.
func reduce(e *local.Env, v float64, op func(context.Context, []float64) error) float64 {
	e.Inbox[0] = v
	if canSend(e) {
		if err := op(e.Scope.Context(), e.Inbox[:1]); err != nil {
			e.Fail(err)
			return math.NaN()
		}
	}
	return e.Inbox[0]
}

// Max returns the largest v of any rank.
func Max(e *local.Env, v float64) float64 { return reduce(e, v, e.Comm.Max) }

// Sum returns the sum of v over the ranks.
func Sum(e *local.Env, v float64) float64 { return reduce(e, v, e.Comm.Sum) }

// SumInt returns the sum of n over the ranks, or zero if the job has failed.
func SumInt(e *local.Env, n int) int {
	if total := Sum(e, float64(n)); !e.Failed() {
		return int(total)
	}
	return 0
}

// Any reports whether the condition holds on any rank.
func Any(e *local.Env, holds bool) bool {
	if holds {
		return SumInt(e, 1) > 0
	}
	return SumInt(e, 0) > 0
}

// Barrier waits until every rank has come this far. If any has failed, so has the job then.
func Barrier(e *local.Env) { SumInt(e, 0) }

// Count is SumInt for the number that a kernel has left in e.Scratch.
func Count(e *local.Env) int { return SumInt(e, int(e.Value(e.Scratch))) }

// AllReduce adds up v over the ranks. With Kernels.Dot, it lets several products share one message.
// On several ranks it waits, and leaves the sums at the start of e.Inbox too if they fit there.
func AllReduce(e *local.Env, v ops.Vec) {
	for lo := 0; lo < v.Len && canSend(e); lo += len(e.Inbox) {
		part := v.Slice(lo, min(lo+len(e.Inbox), v.Len))
		host := e.Inbox[:part.Len]
		e.Kernels.Read(host, part)
		if !e.Failed() {
			e.Fail(e.Comm.Sum(e.Scope.Context(), host))
		}
		e.Kernels.Upload(part.Ptr, hostmem.Bytes(host))
	}
}

// Dot sets dst = x·y.
func Dot(e *local.Env, dst ops.Scalar, x, y ops.Vec) {
	e.Kernels.Dot(dst, x, y)
	AllReduce(e, parts(dst, x.Type))
}

// parts views s as the one or two numbers that a dot product of type t has.
func parts(s ops.Scalar, t ops.Type) ops.Vec { return s.Vec().Slice(0, t.Parts()) }

// DotValue waits for the real part of x·y.
func DotValue(e *local.Env, x, y ops.Vec) float64 {
	e.Kernels.Dot(e.Scratch, x.Real(), y.Real())
	return Sum(e, e.Value(e.Scratch))
}

// Sums waits for the first n of s, and returns their sums over the ranks. The device keeps this rank's parts.
func Sums(e *local.Env, s local.Scalars, n int) []complex128 {
	sums := s.Read(n)
	if canSend(e) {
		e.Fail(e.Comm.Sum(e.Scope.Context(), hostmem.As[float64](sums)))
	}
	return sums
}

// NormKind names a vector norm.
type NormKind int

// The norms.
const (
	L2 NormKind = iota
	L1
	L1Scaled // L1 over the length
	LMax
)

// Norm waits for the norm of x.
func Norm(e *local.Env, kind NormKind, x ops.Vec) float64 {
	switch kind {
	case L2:
		return math.Sqrt(DotValue(e, x, x))
	case LMax:
		return Max(e, e.Amax(x))
	case L1Scaled:
		return Norm(e, L1, x) / float64(max(SumInt(e, x.Len/x.Type.Parts()), 1))
	}
	e.Kernels.Asum(e.Scratch, x)
	return Sum(e, e.Value(e.Scratch))
}
