// Package cpu is the solver's kernels for the host device, in Go.
//
// Each method stores its operands in one reused call, which the team's threads
// then run chunk by chunk, so a kernel allocates nothing and the inner loops
// make no indirect calls. A loop is generic in its precision.
package cpu

import (
	"math"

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
	one     [1]ops.Product // the products of an SpMV
}

// A loop does some of a call's items, and returns its share of a reduction.
type loop = func(c *call, lo, hi int) float64

// call is a loop and its operands, named as in ops.Kernels.
type call struct {
	loop     loop
	x, y, z  ops.Vec
	d        ops.Vec
	a        ops.Matrix
	first    int64
	rows     ops.Ints
	p, q     complex128
	l1, root bool
	dst, src []byte

	// For products.
	layout   layout
	products []ops.Product
	withDot  bool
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
	k.dst, k.src, k.layout, k.products = nil, nil, nil, nil
	return k.partial[:chunks]
}

// choose returns the loop for v's precision.
func choose(v ops.Vec, single, double loop) loop {
	if v.Type.Single() {
		return single
	}
	return double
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

// value works out a coefficient for vectors of type t.
func (k *kernels) value(c ops.Coef, t ops.Type) complex128 {
	if k.job.Failed() {
		return 0
	}
	load := func(s ops.Scalar) complex128 {
		switch {
		case s == 0:
			return 1
		case t.Complex():
			return view[complex128](device.Ptr(s), 1)[0]
		}
		return complex(floats(s.Vec())[0], 0)
	}
	switch num, den := load(c.Num), load(c.Den); {
	case den == 0:
		return 0
	case t.Complex():
		return c.K * (num / den)
	default:
		return complex(real(c.K)*(real(num)/real(den)), 0)
	}
}

// float is a precision.
type float interface{ float32 | float64 }

// reals views v, and is nil if v is absent.
func reals[T float](v ops.Vec) []T { return view[T](v.Ptr, v.Len) }
func floats(v ops.Vec) []float64   { return reals[float64](v) }
func ints(v ops.Ints) []int32      { return view[int32](v.Ptr, v.Len) }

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

func (k *kernels) Convert(z, x ops.Vec) {
	k.run(x.Len, 1, call{loop: choose(z, convert[float32, float64], convert[float64, float32]), z: z, x: x})
}

func (k *kernels) Fill(x ops.Vec, v float64) {
	k.run(x.Len, 1, call{loop: choose(x, fill[float32], fill[float64]), x: x, p: complex(v, 0)})
}

func (k *kernels) FillRandom(x ops.Vec, first int64, d ops.Vec) {
	k.run(x.Len, 4, call{loop: choose(x, fillRandom[float32], fillRandom[float64]), x: x, first: first, d: d})
}

func (k *kernels) Gather(z, x ops.Vec, index ops.Ints) {
	k.run(z.Len, 1, call{loop: choose(x, gather[float32], gather[float64]), z: z, x: x, rows: index})
}

func (k *kernels) Axpby(z ops.Vec, a ops.Coef, x ops.Vec, b ops.Coef, y ops.Vec) {
	c := call{loop: choose(z, axpby[float32], axpby[float64]), z: z, p: k.value(a, z.Type), x: x, q: k.value(b, z.Type), y: y}
	if imag(c.p) == 0 && imag(c.q) == 0 {
		k.run(z.Len, 1, c)
		return
	}
	c.loop = choose(z, complexAxpby[float32], complexAxpby[float64])
	k.run(z.Len/2, 4, c)
}

func (k *kernels) PointwiseMul(z ops.Vec, scale float64, d, x ops.Vec) {
	k.run(z.Len, 1, call{loop: choose(z, pointwiseMul[float32], pointwiseMul[float64]), z: z, p: complex(scale, 0), d: d, x: x})
}

func (k *kernels) Dot(dst ops.Scalar, x, y ops.Vec) {
	k.sum(dst, k.run(x.Len, 1, call{loop: choose(x, dot[float32], dot[float64]), x: x, y: y}))
	if x.Type.Complex() {
		k.sum(dst.Imag(), k.run(x.Len/2, 2, call{loop: choose(x, imagDot[float32], imagDot[float64]), x: x, y: y}))
	}
}

func (k *kernels) AxpyDot(dst ops.Scalar, z ops.Vec, a ops.Coef, x, y ops.Vec) {
	if z.Type.Complex() {
		k.Axpby(z, ops.Const(1), z, a, x)
		k.Dot(dst, y, z)
		return
	}
	k.sum(dst, k.run(z.Len, 1, call{loop: choose(z, axpyDot[float32], axpyDot[float64]), z: z, p: k.value(a, z.Type), x: x, y: y}))
}

func (k *kernels) Asum(dst ops.Scalar, x ops.Vec) {
	k.sum(dst, k.run(x.Len/x.Type.Parts(), 1, call{loop: choose(x, asum[float32], asum[float64]), x: x}))
}

func (k *kernels) Amax(dst ops.Scalar, x ops.Vec) {
	k.max(dst, k.run(x.Len/x.Type.Parts(), 1, call{loop: choose(x, amax[float32], amax[float64]), x: x}))
}

func (k *kernels) multiply(a ops.SELL, products []ops.Product, withDot bool) []float64 {
	if k.job.Failed() {
		return nil
	}
	l := a.Layout.(layout)
	items, cost := l.items()
	return k.run(items, cost, call{loop: multiply, layout: l, products: products, withDot: withDot})
}

func (k *kernels) SpMM(a ops.SELL, products []ops.Product) { k.multiply(a, products, false) }

func (k *kernels) SpMV(y, b ops.Vec, scale float64, a ops.SELL, x ops.Vec) {
	k.one[0] = ops.Product{Y: y, B: b, K: scale, X: x}
	k.SpMM(a, k.one[:])
}

func (k *kernels) SpMVDot(dst ops.Scalar, y ops.Vec, a ops.SELL, x ops.Vec) {
	k.one[0] = ops.Product{Y: y, X: x}
	k.sum(dst, k.multiply(a, k.one[:], true))
}

func (k *kernels) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a ops.SELL, x ops.Vec) {
	k.one[0] = ops.Product{Y: y, Keep: keep, Old: old, K: -omega, D: d, B: b, X: x}
	k.SpMM(a, k.one[:])
}

func (k *kernels) SpMVRows(y ops.Vec, rows ops.Ints, scale float64, d ops.Vec, a ops.Matrix, x ops.Vec) {
	loop := choose(y, spmvListedRows[float32], spmvListedRows[float64])
	k.run(rows.Len, rowCost(a), call{loop: loop, y: y, rows: rows, p: complex(scale, 0), d: d, a: a, x: x})
}

func (k *kernels) Substitute(rows ops.Ints, a ops.Matrix, x ops.Vec) {
	k.run(rows.Len, rowCost(a), call{loop: choose(x, substitute[float32], substitute[float64]), rows: rows, a: a, x: x})
}

// Sweep implements ops.Sweeper.
func (k *kernels) Sweep(a ops.Matrix, x ops.Vec, backward bool) {
	switch {
	case k.job.Failed():
	case x.Type.Single():
		sweep(matrix(a), reals[float32](x), backward)
	default:
		sweep(matrix(a), floats(x), backward)
	}
}

func (k *kernels) Clamp(s ops.Scalar, least, most float64) {
	if !k.job.Failed() {
		v := floats(s.Vec())[0]
		k.store(s, math.Copysign(min(max(math.Abs(v), least), most), v))
	}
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

func (k *kernels) ToWeights(d ops.Vec, root bool) {
	k.run(d.Len, 4, call{loop: toWeights, d: d, root: root})
}

func (k *kernels) Validate(dst ops.Scalar, a ops.Matrix) {
	k.max(dst, k.run(a.Rows, rowCost(a), call{loop: validate, a: a}))
}
