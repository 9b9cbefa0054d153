package krylov

import (
	"math"
	"math/cmplx"

	"github.com/weir/weir/solver/internal/ops"
)

// leastSquares minimises ‖βe₁ − Hy‖ as H grows by columns, keeping H triangular by Givens rotations.
type leastSquares struct {
	h           [][]complex128 // columns
	cos, sin, g []complex128
	n           int
	noise       float64 // the share of a column that is only its rounding error
	broken      bool    // a column was not finite
}

func newLeastSquares(size int, t ops.Type) leastSquares {
	f := leastSquares{cos: make([]complex128, size), sin: make([]complex128, size), g: make([]complex128, size+1), noise: 1e-15}
	if t.Single() {
		f.noise = 5e-7
	}
	for j := range size {
		f.h = append(f.h, make([]complex128, j+2))
	}
	return f
}

func (f *leastSquares) start(beta float64) { f.n, f.g[0], f.broken = 0, complex(beta, 0), false }

// next is where to write the column that add takes. Its last element is real.
func (f *leastSquares) next() []complex128 { return f.h[f.n] }

// add takes the next column, unless it depends on the others or is not finite.
func (f *leastSquares) add() bool {
	j, h := f.n, f.h[f.n]
	size := 0.0
	for i := range j {
		h[i], h[i+1] = cmplx.Conj(f.cos[i])*h[i]+f.sin[i]*h[i+1], f.cos[i]*h[i+1]-f.sin[i]*h[i]
		size = max(size, cmplx.Abs(h[i]))
	}
	pivot := math.Hypot(cmplx.Abs(h[j]), real(h[j+1]))
	f.broken = math.IsNaN(pivot) || math.IsInf(pivot, 0)
	if f.broken || pivot <= f.noise*size {
		return false
	}
	f.cos[j], f.sin[j] = h[j]/complex(pivot, 0), h[j+1]/complex(pivot, 0)
	h[j], f.g[j], f.g[j+1] = complex(pivot, 0), cmplx.Conj(f.cos[j])*f.g[j], -f.sin[j]*f.g[j]
	f.n++
	return true
}

func (f *leastSquares) residual() float64 {
	if f.broken {
		return math.NaN()
	}
	return cmplx.Abs(f.g[f.n])
}

// solve returns y, and ends the fit.
func (f *leastSquares) solve() []complex128 {
	y := f.g[:f.n]
	for j := f.n - 1; j >= 0; j-- {
		y[j] /= f.h[j][j]
		for i := range j {
			y[i] -= f.h[j][i] * y[j]
		}
	}
	return y
}

// phase is z/|z|, or 1 for zero.
func phase(z complex128) complex128 {
	if z == 0 {
		return 1
	}
	return z / complex(cmplx.Abs(z), 0)
}
