package krylov

import (
	"math"
	"math/cmplx"

	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/linop"
	"github.com/weir/weir/solver/internal/local"
	"github.com/weir/weir/solver/internal/method"
	"github.com/weir/weir/solver/internal/ops"
)

// minCosine keeps ω from being so small that the next cycle loses its accuracy
// (Sleijpen and van der Vorst, 1995).
const minCosine = 0.7

type idr struct {
	e       *local.Env
	a       linop.Op
	m       linop.Preconditioner
	minSync bool

	p, g, u []ops.Vec // the shadow space; directions with g = Au
	r       ops.Vec
	scalars local.Scalars

	pg    [][]complex128 // pg[i][k] = pᵢ·gₖ, lower triangular
	f, c  []complex128   // f = Pᴴr
	omega complex128
}

// IDR returns IDR(s) with biorthogonalisation (van Gijzen and Sonneveld, 2011)
// or, if minSync, the rearrangement of Collignon and van Gijzen (2011), which has
// the same iterates and one reduction for each product. An iteration is a cycle of s+1 products.
func IDR(e *local.Env, a linop.Op, m linop.Preconditioner, s int, minSync bool) method.Method {
	s = min(s, a.Layout().GlobalLen()/e.Type.Parts())
	d := &idr{
		e: e, a: a, m: m, minSync: minSync,
		g: e.Vecs(s, linop.Rows(a)), u: e.Vecs(s, linop.Rows(a)), r: e.Vec(linop.Rows(a)), scalars: e.Scalars(2*s + 3),
		f: make([]complex128, s), c: make([]complex128, s),
	}
	for k := range s {
		p := linop.Random(e, a.Layout(), k+1, ops.Vec{})
		for _, q := range d.p {
			e.Axpy(p, times(-d.dot(q, p)), q)
		}
		e.Scale(p, ops.Const(1/dist.Norm(e, dist.L2, p)), p)
		d.p, d.pg = append(d.p, p), append(d.pg, make([]complex128, s))
	}
	return d
}

func (d *idr) Solve(b ops.Vec, x *method.Iterate, monitor *method.Monitor) {
	e := d.e
	method.ResidualTo(e, d.r, b, d.a, x)
	for k := range d.p {
		e.Kernels.Fill(d.g[k], 0)
		e.Kernels.Fill(d.u[k], 0)
		clear(d.pg[k])
		d.pg[k][k] = 1
	}
	d.omega = 1
	for first := true; ; first = false {
		if first || !d.minSync {
			copy(d.f, d.wait(d.project(0, 0, d.r)))
		}
		sound := true
		for k := 0; k < len(d.p) && sound; k++ {
			sound = d.step(k, x)
		}
		sound = sound && d.reduce(x)
		if !monitor.Next(monitor.Measure(d.r)) {
			return
		}
		if !sound {
			monitor.Halt(method.Breakdown, "IDR found a direction orthogonal to its shadow space")
			return
		}
	}
}

// project queues pᵢ·v for each i from first on, into the scalars from at on, and returns where they end.
func (d *idr) project(at, first int, v ops.Vec) int {
	for _, p := range d.p[first:] {
		d.e.Kernels.Dot(d.scalars.At(at), p, v)
		at++
	}
	return at
}

// wait returns the first n scalars, summed over the ranks in one reduction.
func (d *idr) wait(n int) []complex128 { return dist.Sums(d.e, d.scalars, n) }

// dot waits for x·y.
func (d *idr) dot(x, y ops.Vec) complex128 {
	d.e.Kernels.Dot(d.scalars.At(0), x, y)
	return d.wait(1)[0]
}

func times(k complex128) ops.Coef { return ops.Coef{K: k} }

// step makes r orthogonal to pₖ too, with a new gₖ that is orthogonal to the p before it.
func (d *idr) step(k int, x *method.Iterate) bool {
	e, s, c, v := d.e, len(d.p), d.c, x.Spare
	// Solve (PᴴG)c = f
	for i := k; i < s; i++ {
		c[i] = d.f[i]
		for j := k; j < i; j++ {
			c[i] -= d.pg[i][j] * c[j]
		}
		c[i] /= d.pg[i][i]
	}
	// v = r − Gc
	e.Kernels.Axpby(v, one, d.r, times(-c[k]), d.g[k])
	for i := k + 1; i < s; i++ {
		e.Axpy(v, times(-c[i]), d.g[i])
	}
	// uₖ = ωM⁻¹v + Uc, gₖ = Auₖ
	e.Kernels.Axpby(d.u[k], times(d.omega), d.m.Apply(v), times(c[k]), d.u[k])
	for i := k + 1; i < s; i++ {
		e.Axpy(d.u[k], times(c[i]), d.u[i])
	}
	linop.Mul(d.g[k], d.a, d.u[k])

	for i, pg := range d.orthogonalize(k) {
		d.pg[k+i][k] = pg
	}
	if d.pg[k][k] == 0 {
		return false
	}
	// β = fₖ/(pₖ·gₖ), r = r − βgₖ, x = x + βuₖ
	beta := d.f[k] / d.pg[k][k]
	e.Axpy(d.r, times(-beta), d.g[k])
	x.Axpy(e, times(beta), d.u[k])
	for i := k + 1; i < s; i++ {
		d.f[i] -= beta * d.pg[i][k]
	}
	return true
}

// orthogonalize removes from gₖ its parts along the earlier p, and returns its products with the others.
func (d *idr) orthogonalize(k int) []complex128 {
	e := d.e
	remove := func(i int, alpha complex128) {
		e.Axpy(d.g[k], times(-alpha), d.g[i])
		e.Axpy(d.u[k], times(-alpha), d.u[i])
	}
	if !d.minSync {
		for i := range k {
			remove(i, d.dot(d.p[i], d.g[k])/d.pg[i][i])
		}
		return d.wait(d.project(0, k, d.g[k]))
	}
	psi := d.wait(d.project(0, 0, d.g[k]))
	for i := range k {
		alpha := psi[i] / d.pg[i][i]
		remove(i, alpha)
		for j := i + 1; j < len(psi); j++ {
			psi[j] -= alpha * d.pg[j][i]
		}
	}
	return psi[k:]
}

// reduce takes r into the next, smaller space.
func (d *idr) reduce(x *method.Iterate) bool {
	e, s, t := d.e, len(d.p), x.Spare
	// z = M⁻¹r, t = Az
	z := d.m.Apply(d.r)
	linop.Mul(t, d.a, z)
	e.Kernels.Dot(d.scalars.At(0), t, d.r)
	e.Kernels.Dot(d.scalars.At(1), t, t)
	e.Kernels.Dot(d.scalars.At(2), d.r, d.r)
	n := 3
	if d.minSync {
		n = d.project(d.project(n, 0, d.r), 0, t)
	}
	onHost := d.wait(n)
	tr, tt, rr := onHost[0], real(onHost[1]), real(onHost[2])
	if tt == 0 || rr == 0 {
		return false
	}
	// ω = (t·r)/(t·t) unless that is too small, x = x + ωz, r = r − ωt
	d.omega = complex(max(cmplx.Abs(tr)/tt, minCosine*math.Sqrt(rr/tt)), 0) * phase(tr)
	x.Axpy(e, times(d.omega), z)
	e.Axpy(d.r, times(-d.omega), t)
	if d.minSync {
		for i := range s {
			d.f[i] = onHost[3+i] - d.omega*onHost[3+s+i]
		}
	}
	return true
}
