package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/ops/gpu"
	"github.com/weir/weir/solver/internal/work"
)

// rig is the kernels, and the operands that they share.
type rig struct {
	*bench
	ops.Kernels
	ops.Stages
	scope         *work.Scope
	copyRate      float64 // bytes a second, read and written
	a             ops.Matrix
	x, y, z, d, w ops.Vec
	total         ops.Scalar
}

func (b *bench) kernels() (err error) {
	memory, err := pool.New(mr.NewDevice(b.device), pool.Options{})
	if err != nil {
		return err
	}
	defer closeInto(&err, memory)

	job := &work.Job{Stream: b.stream, Device: memory, Pinned: mr.NewPinned(b.device)}
	job.Begin(b.ctx)
	r := &rig{bench: b, scope: job.Root()}
	start := time.Now()
	r.Kernels, r.Stages = gpu.New(r.scope)
	b.say("Loading the kernels took %.2f s.", time.Since(start).Seconds())
	r.load()
	b.table(fmt.Sprintf("The kernels on poisson3d:%d. Bytes count each operand once, as compressed rows if it is a matrix.", b.side),
		"Kernel", "µs", "GB/s", "Share of a copy's")
	r.vectors()
	r.products()
	r.stages()
	r.scope.Close()
	return job.End()
}

func put[T any](r *rig, v []T) device.Ptr {
	p := r.scope.DeviceBytes(len(hostmem.Bytes(v)))
	r.Upload(p, hostmem.Bytes(v))
	return p
}

func (r *rig) vec(n int) ops.Vec {
	v := ops.Vec{Ptr: r.scope.DeviceBytes(8 * n), Len: n}
	r.FillRandom(v, 0, ops.Vec{})
	return v
}

func (r *rig) load() {
	a := r.poisson
	n, _ := a.Dims()
	r.a = ops.Matrix{
		Rows: n, Cols: n, Offsets: ops.Ints{Ptr: put(r, a.Offsets()), Len: n + 1},
		Columns: ops.Ints{Ptr: put(r, a.Columns()), Len: a.Nonzeros()}, Values: ops.Vec{Ptr: put(r, a.Values()), Len: a.Nonzeros()},
	}
	r.x, r.y, r.z, r.d, r.w, r.total = r.vec(n), r.vec(n), r.vec(n), r.vec(n), r.vec(n), r.vec(ops.RowKinds).At(0)
}

// elapsed is the device's time for what queue gives it.
func (r *rig) elapsed(queue func()) (_ time.Duration, err error) {
	start, err := r.stream.Record()
	if err != nil {
		return 0, err
	}
	defer closeInto(&err, start)
	queue()
	end, err := r.stream.Record()
	if err != nil {
		return 0, errors.Join(r.scope.Err(), err)
	}
	defer closeInto(&err, end)
	return end.Since(r.ctx, start)
}

// repeat prints a row for work that moves so many bytes. The first must be the copy.
func (r *rig) repeat(name string, bytes, launches int, queue func()) time.Duration {
	each, err := r.best(func() (time.Duration, error) {
		all, err := r.elapsed(func() {
			for range launches {
				queue()
			}
		})
		return all / time.Duration(launches), err
	})
	r.scope.Fail(err)
	if r.scope.Failed() {
		return 0
	}
	rate := float64(bytes) / each.Seconds()
	if r.copyRate == 0 {
		r.copyRate = rate
	}
	r.say("| %s | %.1f | %.0f | %.0f%% |", name, 1e6*each.Seconds(), rate/1e9, 100*rate/r.copyRate)
	return each
}

// kernel is repeat for one that reads or writes so many vectors, besides other bytes.
func (r *rig) kernel(name string, vectors, other int, queue func()) time.Duration {
	return r.repeat(name, 8*vectors*r.a.Rows+other, r.launches, queue)
}

func size(a ops.Matrix) int { return 4*a.Rows + 12*a.Values.Len }

func (r *rig) vectors() {
	values, half := r.a.Values, ops.Const(0.5)
	spare := r.vec(values.Len) // far larger than any cache
	r.kernel("Device-to-device copy", 0, 16*values.Len, func() { r.Memcpy(spare.Ptr, values.Ptr, 8*values.Len) })
	r.kernel("Fill", 1, 0, func() { r.Fill(r.z, 1) })
	r.kernel("Axpby", 3, 0, func() { r.Axpby(r.z, half, r.x, half, r.y) })
	r.kernel("PointwiseMul", 3, 0, func() { r.PointwiseMul(r.z, 2, r.d, r.x) })
	r.kernel("Dot", 2, 0, func() { r.Dot(r.total, r.x, r.y) })
	r.kernel("AxpyDot", 3, 0, func() { r.AxpyDot(r.total, r.z, half, r.x, r.z) })
	r.kernel("Asum", 1, 0, func() { r.Asum(r.total, r.x) })
	r.kernel("Amax", 1, 0, func() { r.Amax(r.total, r.x) })
	r.kernel("Gather", 1, 12*values.Len, func() { r.Gather(spare, r.x, r.a.Columns) })
	side := min(500, r.side*3)
	dense := r.vec(side * side)
	r.kernel(fmt.Sprintf("Gemv, %d rows", side), 0, 8*dense.Len, func() { r.Gemv(r.z.Slice(0, side), dense, r.x.Slice(0, side)) })
}

// transfer times a float32 product with any matrix that is no larger than a.
func (r *rig) transfer(name string, m ops.Matrix) {
	s := r.scope.Sub()
	defer s.Close()
	p, y, x := r.ToSELL(s, m, m.Cols, true), r.z.Slice(0, m.Rows), r.x.Slice(0, m.Cols)
	r.kernel(name+", float32", 0, size(m)-4*m.Values.Len+8*(m.Rows+m.Cols), func() { r.SpMV(y, ops.Vec{}, 1, p, x) })
}

func (r *rig) products() {
	s := r.scope.Sub()
	defer s.Close()
	a := r.a
	double, single, short := r.ToSELL(s, a, a.Cols, false), r.ToSELL(s, a, a.Cols, true), size(a)-4*a.Values.Len
	r.product = r.kernel("SpMV", 2, size(a), func() { r.SpMV(r.z, ops.Vec{}, 1, double, r.x) })
	r.kernel("SpMVDot", 2, size(a), func() { r.SpMVDot(r.total, r.z, double, r.x) })
	r.kernel("Relax", 4, size(a), func() { r.Relax(r.z, 1, 0, 0.5, r.d, r.y, double, r.x) })
	r.transfer("SpMV", a)
	r.kernel("Relax, float32", 4, short, func() { r.Relax(r.z, 1, 0, 0.5, r.d, r.y, single, r.x) })

	colours := r.Colour(s, a)
	lower := r.Triangular(s, a, colours.Of, 1, false)
	r.kernel(fmt.Sprintf("Substitute, all %d colours", len(colours.Classes)), 2, size(lower)+4*a.Rows, func() {
		for _, class := range colours.Classes {
			r.Substitute(class, lower, r.z)
		}
	})
}

// stage times one that makes a matrix from so many bytes, and returns that matrix.
func (r *rig) stage(name string, read int, stage func(*work.Scope) ops.Matrix) ops.Matrix {
	out := stage(r.scope)
	r.repeat(name, read+size(out), 1, func() {
		s := r.scope.Sub()
		defer s.Close()
		stage(s)
	})
	return out
}

// stages goes through one level of smoothed aggregation, with cubes for aggregates.
func (r *rig) stages() {
	a, entries := r.a, r.a.Values.Len
	g := ops.Graph{Matrix: a, Diagonal: r.d, Marks: r.scope.DeviceBytes(entries), DenseRow: a.Rows}
	r.kernel("Validate", 0, size(a), func() { r.Validate(r.total, a) })
	r.kernel("CountRows", 0, size(a), func() { r.CountRows(ops.Vec{Ptr: device.Ptr(r.total), Len: ops.RowKinds}, a, a.Rows) })
	r.kernel("Diagonal", 1, size(a), func() { r.Diagonal(r.z, a, false) })
	r.kernel("FilterDiagonal", 2, size(a), func() { r.FilterDiagonal(g, r.w) })
	r.kernel("Thresholds", 3, size(a), func() { r.Thresholds(r.y, r.z, g, r.w, 0.25, 1) })
	r.kernel("SymmetricStrength", 3, size(a)+entries, func() { r.SymmetricStrength(g, r.w, r.y, r.z, 1) })

	pattern := size(a) - 7*entries // columns and marks
	r.Fill(r.w, ops.Undecided)
	r.kernel("MIS2Candidates", 2, pattern, func() { r.MIS2Candidates(r.total, r.y, g, ops.Strong, r.w, 1, 0) })
	r.kernel("MIS2Propagate", 2, pattern, func() { r.MIS2Propagate(r.z, g, ops.Strong, r.y) })
	r.kernel("JoinAggregates", 2, pattern, func() { r.JoinAggregates(r.z, g, ops.Strong, r.w, ops.Vec{}) })
	aggregator := r.Stages.(ops.Aggregator)
	r.repeat("Aggregate", pattern+8*a.Rows, 1, func() { aggregator.Aggregate(r.scope, r.z, g, ops.MaxWindow, 0) })
	r.repeat("Aggregate by MIS-2 alone", pattern+8*a.Rows, 1, func() { aggregator.Aggregate(r.scope, r.z, g, 1, 0) })

	n, half := r.side, (r.side+1)/2
	label := make([]float64, a.Rows)
	for i := range label {
		label[i] = float64(i%n/2 + half*(i/n%n/2+half*(i/n/n/2)))
	}
	t := r.Tentative(r.scope, half*half*half, ops.Vec{Ptr: put(r, label), Len: a.Rows}, ops.Vec{}, ops.Block{})
	p := r.stage("SmoothProlongator", size(a)+size(t), func(s *work.Scope) ops.Matrix { return r.SmoothProlongator(s, g, t, 2.0/3) })
	pt := r.stage("Transpose", size(p), func(s *work.Scope) ops.Matrix { return r.Transpose(s, p) })
	coarse := r.stage("Galerkin", size(a)+2*size(p), func(s *work.Scope) ops.Matrix { return r.Galerkin(s, pt, a, p) })
	r.transfer("SpMV with the prolongator", p)
	r.transfer("SpMV with its transpose", pt)
	r.transfer("SpMV on the next level", coarse)
}
