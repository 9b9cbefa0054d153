// Package cpu is the solver's kernels for the host device, in Go.
//
// Each method stores its operands in one reused call, which the team's threads
// then run chunk by chunk, so a kernel allocates nothing and the inner loops
// make no indirect calls.
package cpu

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// New returns kernels and stages that run on job's team.
func New(job *work.Job) (ops.Kernels, ops.Stages) { return &kernels{job: job}, stages{job} }

type kernels struct {
	job *work.Job
	call
	partial [work.MaxChunks]float64
}

// call is a loop and its operands, named as in ops.Kernels.
type call struct {
	loop        func(c *call, lo, hi int) float64 // returns its share of a reduction
	x, y, z     ops.Vec
	b, d        ops.Vec
	a           ops.Matrix
	sell        *sell
	finish      epilogue
	first       int64
	rows        ops.Ints
	p, q, omega float64
	l1          bool
	dst, src    []byte
}

// Do implements work.Task.
func (k *kernels) Do(_, chunk, lo, hi int) { k.partial[chunk] = k.loop(&k.call, lo, hi) }

// run does c over n items and returns the chunks' results.
func (k *kernels) run(n, cost int, c call) []float64 {
	if k.job.Failed() {
		return nil
	}
	k.call = c
	chunks := k.job.Team.Run(n, cost, k)
	k.dst, k.src, k.sell = nil, nil, nil
	return k.partial[:chunks]
}

func (k *kernels) sum(dst ops.Scalar, partial []float64) {
	total := 0.0
	for _, p := range partial {
		total += p
	}
	k.store(dst, total)
}

func (k *kernels) max(dst ops.Scalar, partial []float64) {
	largest := 0.0
	for _, p := range partial {
		largest = max(largest, p)
	}
	k.store(dst, largest)
}

func (k *kernels) store(dst ops.Scalar, v float64) {
	if !k.job.Failed() {
		floats(dst.Vec())[0] = v
	}
}

func (k *kernels) value(c ops.Coef) float64 {
	if k.job.Failed() {
		return 0
	}
	v := 1.0
	if c.Num != 0 {
		v = floats(c.Num.Vec())[0]
	}
	if c.Den != 0 {
		den := floats(c.Den.Vec())[0]
		if den == 0 {
			return 0
		}
		v /= den
	}
	return c.K * v
}

// floats views v, and is nil if v is absent.
func floats(v ops.Vec) []float64 { return view[float64](v.Ptr, v.Len) }
func ints(v ops.Ints) []int32    { return view[int32](v.Ptr, v.Len) }

func view[T any](p device.Ptr, n int) []T {
	if p == 0 {
		return nil
	}
	return hostmem.Slice[T](uint64(p), n)
}

// rowCost is the work in one row of a product with a.
func rowCost(a ops.Matrix) int { return a.Values.Len/max(a.Rows, 1) + 2 }

func (k *kernels) copy(dst, src []byte) {
	k.run((len(src)+7)/8, 1, call{loop: copyWords, dst: dst, src: src})
}

func (k *kernels) Upload(dst device.Ptr, src []byte)   { k.copy(view[byte](dst, len(src)), src) }
func (k *kernels) Download(dst []byte, src device.Ptr) { k.copy(dst, view[byte](src, len(dst))) }
func (k *kernels) Memcpy(dst, src device.Ptr, size int) {
	k.copy(view[byte](dst, size), view[byte](src, size))
}

func (k *kernels) Read(dst []float64, src ops.Vec) {
	if !k.job.Failed() {
		copy(dst, floats(src))
	}
}

func (k *kernels) Fill(x ops.Vec, v float64) { k.run(x.Len, 1, call{loop: fill, x: x, p: v}) }

func (k *kernels) FillRandom(x ops.Vec, first int64, d ops.Vec) {
	k.run(x.Len, 4, call{loop: fillRandom, x: x, first: first, d: d})
}

func (k *kernels) Gather(z, x ops.Vec, index ops.Ints) {
	k.run(z.Len, 1, call{loop: gather, z: z, x: x, rows: index})
}

func (k *kernels) Axpby(z ops.Vec, a ops.Coef, x ops.Vec, b ops.Coef, y ops.Vec) {
	k.run(z.Len, 1, call{loop: axpby, z: z, p: k.value(a), x: x, q: k.value(b), y: y})
}

func (k *kernels) PointwiseMul(z ops.Vec, scale float64, d, x ops.Vec) {
	k.run(z.Len, 1, call{loop: pointwiseMul, z: z, p: scale, d: d, x: x})
}

func (k *kernels) Dot(dst ops.Scalar, x, y ops.Vec) {
	k.sum(dst, k.run(x.Len, 1, call{loop: dot, x: x, y: y}))
}

func (k *kernels) AxpyDot(dst ops.Scalar, z ops.Vec, a ops.Coef, x, y ops.Vec) {
	k.sum(dst, k.run(z.Len, 1, call{loop: axpyDot, z: z, p: k.value(a), x: x, y: y}))
}

func (k *kernels) Asum(dst ops.Scalar, x ops.Vec) {
	k.sum(dst, k.run(x.Len, 1, call{loop: asum, x: x}))
}

func (k *kernels) Amax(dst ops.Scalar, x ops.Vec) {
	k.max(dst, k.run(x.Len, 1, call{loop: amax, x: x}))
}

func (k *kernels) spmv(a ops.SELL, c call) []float64 {
	if k.job.Failed() {
		return nil
	}
	if m, ok := a.Layout.(*ops.Matrix); ok {
		c.loop, c.a, c.x = spmvRows, *m, c.x.Slice(0, a.Cols)
		return k.run(a.Rows, rowCost(*m), c)
	}
	c.loop, c.sell = spmvSlices, a.Layout.(*sell)
	return k.run(c.sell.slices(), c.sell.cost, c)
}

func (k *kernels) SpMV(y, b ops.Vec, scale float64, a ops.SELL, x ops.Vec) {
	k.spmv(a, call{finish: asSpMV, y: y, b: b, p: scale, x: x})
}

func (k *kernels) SpMVDot(dst ops.Scalar, y ops.Vec, a ops.SELL, x ops.Vec) {
	k.sum(dst, k.spmv(a, call{finish: asDot, y: y, x: x}))
}

func (k *kernels) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a ops.SELL, x ops.Vec) {
	k.spmv(a, call{finish: asRelaxation, y: y, p: keep, q: old, omega: omega, d: d, b: b, x: x})
}

func (k *kernels) SpMVRows(y ops.Vec, rows ops.Ints, scale float64, d ops.Vec, a ops.Matrix, x ops.Vec) {
	k.run(rows.Len, rowCost(a), call{loop: spmvListedRows, y: y, rows: rows, p: scale, d: d, a: a, x: x})
}

func (k *kernels) RelaxRows(rows ops.Ints, d, b ops.Vec, a ops.Matrix, x ops.Vec) {
	k.run(rows.Len, rowCost(a), call{loop: relaxRows, rows: rows, d: d, b: b, a: a, x: x})
}

func (k *kernels) Gemv(y, m, x ops.Vec) {
	k.run(y.Len, x.Len, call{loop: gemv, y: y, d: m, x: x})
}

func (k *kernels) Diagonal(d ops.Vec, a ops.Matrix, l1 bool) {
	k.run(a.Rows, rowCost(a), call{loop: diagonal, d: d, a: a, l1: l1})
}

func (k *kernels) Reciprocal(dst ops.Scalar, d ops.Vec) {
	k.max(dst, k.run(d.Len, 2, call{loop: reciprocal, d: d}))
}

func (k *kernels) Validate(dst ops.Scalar, a ops.Matrix) {
	k.max(dst, k.run(a.Rows, rowCost(a), call{loop: validate, a: a}))
}
