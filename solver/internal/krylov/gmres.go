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

// graphSteps bounds the graphs of a long cycle.
const graphSteps = 64

type gmres struct {
	e      *local.Env
	a      linop.Op
	m      linop.Preconditioner
	v, z   []ops.Vec     // the basis and, if flexible, its preconditioned twin
	column local.Scalars // of the Hessenberg matrix, as Gram-Schmidt finds it
	fit    leastSquares
	gram   [][]complex128 // on several ranks, gram[j][i] = vⱼ·vᵢ for i < j

	// Each step of a cycle is a graph of its own, which is worth making only when it comes round again.
	steps []ops.CUDAGraph
	taken int // how many have come once
}

// GMRES returns the restarted method of Saad and Schultz (1986) or, if flexible,
// Saad's variant (1993), which keeps what the preconditioner returned and so lets it vary.
func GMRES(e *local.Env, a linop.Op, m linop.Preconditioner, restart int, flexible bool) method.Method {
	g := &gmres{e: e, a: a, m: m, v: e.Vecs(restart+1, linop.Rows(a)), column: e.Scalars(2 * restart), fit: newLeastSquares(restart, e.Type)}
	if flexible {
		g.z = e.Vecs(restart, linop.Rows(a))
	}
	for j := 0; j < restart && !e.Alone(); j++ {
		g.gram = append(g.gram, make([]complex128, j))
	}
	for range min(restart, graphSteps) {
		g.steps = append(g.steps, e.NewCUDAGraph())
	}
	return g
}

func (g *gmres) Solve(b ops.Vec, x *method.Iterate, monitor *method.Monitor) {
	e := g.e
	for last := math.Inf(1); monitor.Stop == method.Running; {
		// r = b − Ax, β = ‖r‖
		r := method.Residual(b, g.a, x)
		beta := dist.Norm(e, dist.L2, r)
		switch {
		case beta == 0 || math.IsNaN(beta) || math.IsInf(beta, 0):
			monitor.Next(beta)
			monitor.Halt(method.Converged, "")
			return
		case monitor.Active && beta > last*(1-1e-6):
			monitor.Halt(method.Stalled, "a whole GMRES cycle gained nothing, as when the matrix is singular or the restart too short")
			return
		}
		last = beta
		// The fit knows only the 2-norm. Another norm is taken to fall in step with it.
		toNorm := monitor.MeasureSquared(r, beta*beta) / beta
		// v₀ = r/β
		e.Scale(g.v[0], ops.Const(1/beta), r)
		g.fit.start(beta)
		for j := 0; j < len(g.v)-1; j++ {
			grew := g.extend(j, x.Spare)
			if !monitor.Next(toNorm*g.fit.residual()) || !grew {
				break
			}
		}
		g.correct(x)
	}
}

// arnoldi sets v[j+1] to the next Krylov vector. On one rank it also removes its parts along the others,
// by modified Gram-Schmidt, which there needs no wait.
func (g *gmres) arnoldi(j int, spare ops.Vec) {
	e, v, w := g.e, g.v[j], g.v[j+1]
	if j < min(g.taken, len(g.steps)) {
		g.steps[j].Begin()
		defer g.steps[j].End()
	} else if _, plain := g.m.(linop.Identity); e.Graphs != nil && !plain {
		e.Copy(spare, v) // so that one graph of the preconditioner serves for all of them
		v = spare
	}
	g.taken = max(g.taken, j+1)
	// w = AM⁻¹vⱼ
	z := g.m.Apply(v)
	if g.z != nil {
		e.Copy(g.z[j], z)
	}
	linop.Mul(w, g.a, z)
	if !e.Alone() {
		return
	}
	// hᵢ = vᵢ·w and w = w − hᵢvᵢ, for each i ≤ j in turn
	e.Kernels.Dot(g.column.At(0), g.v[0], w)
	for i := range j + 1 { // the last product is w·w
		e.Kernels.AxpyDot(g.column.At(i+1), w, ops.Coef{K: -1, Num: g.column.At(i)}, g.v[i], g.v[i+1])
	}
}

// orthogonalize is modified Gram-Schmidt in two reductions, where the plain form has j + 2 (Świrydowicz,
// Langou, Ananthan, Yang and Thomas, 2020). Its coefficients solve (I + L)h = Vᴴw, with L the part of
// VᴴV below the diagonal, and it is as stable. It sets h[j+1] to what is left of w·w.
func (g *gmres) orthogonalize(j int, h []complex128) {
	e, w := g.e, g.v[j+1]
	for i, v := range g.v[:j+1] {
		e.Kernels.Dot(g.column.At(i), v, w)
		if i < j {
			e.Kernels.Dot(g.column.At(j+1+i), g.v[j], v)
		}
	}
	sums := dist.Sums(e, g.column, 2*j+1)
	copy(g.gram[j], sums[j+1:])
	for i, v := range g.v[:j+1] {
		h[i] = sums[i]
		for k, l := range g.gram[i] {
			h[i] -= l * h[k]
		}
		e.Axpy(w, times(-h[i]), v)
	}
	h[j+1] = complex(dist.DotValue(e, w, w), 0)
}

// extend adds v[j+1] to the basis, and reports whether there was anything left of it.
func (g *gmres) extend(j int, spare ops.Vec) bool {
	e, w := g.e, g.v[j+1]
	g.arnoldi(j, spare)
	if e.Cancelled() { // the preconditioner may have stopped short
		return false
	}
	h := g.fit.next()
	if e.Alone() {
		copy(h, g.column.Read(j+2))
	} else {
		g.orthogonalize(j, h)
	}
	// hⱼ₊₁ = ‖w‖, vⱼ₊₁ = w/hⱼ₊₁
	length := math.Sqrt(real(h[j+1]))
	h[j+1] = complex(length, 0)
	if !g.fit.add() || !(length > g.fit.noise*cmplx.Abs(h[j])) {
		return false
	}
	e.Scale(w, ops.Const(1/length), w)
	return true
}

// correct sets x = x + M⁻¹Vy or, if flexible, x = x + Zy, with the y that leaves the least residual.
func (g *gmres) correct(x *method.Iterate) {
	e, y := g.e, g.fit.solve()
	if g.z != nil {
		for i, k := range y {
			x.Axpy(e, ops.Coef{K: k}, g.z[i])
		}
		return
	}
	sum := method.Iterate{Vec: x.Spare, Zero: true}
	for i, k := range y {
		sum.Axpy(e, ops.Coef{K: k}, g.v[i])
	}
	var z ops.Vec
	if !sum.Zero && e.Finish(func() { z = g.m.Apply(sum.Vec) }) {
		x.Axpy(e, one, z)
	}
}
