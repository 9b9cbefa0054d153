package solver

import (
	"context"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/stream"
)

// carrier makes a Vector a kernel's argument, as it does a buffer.
type carrier = core.Carrier

// Vector is one rank's rows of a vector, in device memory. It owns nothing: it comes from
// VectorOf, or is lent to an Operator. It is a kernel's argument, as a buffer is.
type Vector struct {
	carrier
	view buffer.View[float64]
}

// VectorOf returns the vector that is all of a buffer or a view. If that is nil or closed, using the vector is an error.
func VectorOf(a buffer.Array[float64]) Vector {
	if errs.Missing(a) {
		return Vector{}
	}
	view, _ := a.Slice(0, a.Len()) // the zero View if it fails
	operand, _ := core.OperandOf(view)
	return Vector{core.Carry(operand), view}
}

// View returns v's elements, to be filled or copied.
func (v Vector) View() buffer.View[float64] { return v.view }

// Len returns the number of elements.
func (v Vector) Len() int { return v.view.Len() }

// Slice returns the vector of elements i to j-1, such as one field of a block system.
func (v Vector) Slice(i, j int) (Vector, error) {
	view, err := v.view.Slice(i, j)
	return VectorOf(view), err
}

// Ptr and UseOn are those of buffer.View.
func (v Vector) Ptr() device.Ptr { return v.view.Ptr() }

// UseOn declares that work on s is about to use the vector through its address.
func (v Vector) UseOn(s *stream.Stream) error { return v.view.UseOn(s) }

// hold calls fn, which queues work on s, with the vectors kept in place.
func hold(ctx context.Context, s *stream.Stream, vectors []Vector, fn func([]ops.Vec) error) (err error) {
	operands := make([]core.Operand, len(vectors))
	for k, v := range vectors {
		var ok bool
		operands[k], ok = core.OperandOf(v)
		if !ok {
			return invalidf("a vector is zero, or was made from a buffer that is nil or closed")
		}
	}
	release, err := core.Hold(ctx, (*core.Stream)(s), operands, core.Lend)
	if err != nil {
		return err
	}
	defer func() { err = errs.Also(err, release()) }()
	held := make([]ops.Vec, len(vectors))
	for k, o := range operands {
		held[k] = ops.Vec{Ptr: device.Ptr(o.Addr), Len: o.Size / 8}
	}
	return fn(held)
}

// onVectors is do for work on vectors of one length, which comes after what has been queued on s, and before what will be.
func (r *Resources) onVectors(ctx context.Context, what string, s *stream.Stream, vectors []Vector, fn func(*local.Env, []ops.Vec)) error {
	return r.do(ctx, what, func() {
		e, own := r.env, r.job.Stream
		switch {
		case s == nil:
			e.Fail(invalidf("%s: nil stream", what))
			return
		case s.Device() != r.device:
			e.Fail(invalidf("%s: the stream is not on %s: %w", what, r.device.Info().Name, device.ErrWrongDevice))
			return
		}
		e.Fail(hold(ctx, own, vectors, func(held []ops.Vec) error {
			for _, v := range held {
				if v.Len != held[0].Len {
					return invalidf("%s: one vector has %d elements, and another %d", what, held[0].Len, v.Len)
				}
			}
			if s == own {
				fn(e, held)
				return nil
			}
			if err := own.Wait(s); err != nil {
				return err
			}
			fn(e, held)
			return s.Wait(own)
		}))
	})
}

func overlap(x, y ops.Vec) bool { return x.At(0) < y.At(y.Len) && y.At(0) < x.At(x.Len) }

// checkInPlace fails the job if an input overlaps the output, and is not the very same vector.
func checkInPlace(e *local.Env, out ops.Vec, in ...ops.Vec) {
	for _, v := range in {
		if v != out && overlap(v, out) {
			e.Fail(invalidf("the result overlaps part of another vector"))
		}
	}
}

// Dot waits for s, and returns x·y over all ranks.
func (r *Resources) Dot(ctx context.Context, x, y Vector, s *stream.Stream) (dot float64, err error) {
	err = r.onVectors(ctx, "dot product", s, []Vector{x, y}, func(e *local.Env, v []ops.Vec) { dot = dist.DotValue(e, v[0], v[1]) })
	return dot, err
}

// Norm waits for s, and returns ‖x‖₂ over all ranks. It overflows only if that does.
func (r *Resources) Norm(ctx context.Context, x Vector, s *stream.Stream) (norm float64, err error) {
	err = r.onVectors(ctx, "norm", s, []Vector{x}, func(e *local.Env, v []ops.Vec) {
		norm = dist.Norm(e, dist.L2, v[0])
		if norm > 1e-140 && finite(norm) {
			return
		}
		e = e.Sub()
		defer e.Close()
		scaled, unit := e.Vec(v[0].Len), method.Unit(dist.Norm(e, dist.LMax, v[0]))
		e.Scale(scaled, ops.Const(unit), v[0])
		norm = dist.Norm(e, dist.L2, scaled) / unit
	})
	return norm, err
}

// Axpby sets y = a·x + b·y, in the order of s. If b is zero, y is not read.
func (r *Resources) Axpby(ctx context.Context, a float64, x Vector, b float64, y Vector, s *stream.Stream) error {
	return r.onVectors(ctx, "axpby", s, []Vector{y, x}, func(e *local.Env, v []ops.Vec) {
		checkInPlace(e, v[0], v[1])
		if b == 0 {
			e.Scale(v[0], ops.Const(a), v[1])
			return
		}
		e.Kernels.Axpby(v[0], ops.Const(a), v[1], ops.Const(b), v[0])
	})
}

// PointwiseMul sets zᵢ = xᵢ·yᵢ, in the order of s. z may be x or y.
func (r *Resources) PointwiseMul(ctx context.Context, z, x, y Vector, s *stream.Stream) error {
	return r.onVectors(ctx, "pointwise product", s, []Vector{z, x, y}, func(e *local.Env, v []ops.Vec) {
		checkInPlace(e, v[0], v[1], v[2])
		e.Kernels.PointwiseMul(v[0], 1, v[1], v[2])
	})
}
