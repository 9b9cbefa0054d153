package ops_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"testing"

	"gonum.org/v1/gonum/cmplxs"

	"github.com/weir/weir/solver/internal/ops"
)

// typed is a lab for vectors of one type. Its references take their real numbers as a slice of float64.
type typed struct {
	*lab
	ops.Type
}

var typeNames = []string{ops.F64: "float64", ops.F32: "float32", ops.C128: "complex128", ops.C64: "complex64"}

// everyType runs fn for each type on each kernel set.
func everyType(t *testing.T, fn func(l typed)) {
	t.Parallel()
	everywhere(t, func(l *lab) {
		for k, name := range typeNames {
			l.sub(name, func(l *lab) { fn(typed{l, ops.Type(k)}) })
		}
	})
}

func rounded(v []float64) []float64 {
	return tabulate(len(v), func(i int) float64 { return float64(float32(v[i])) })
}

// random returns n real numbers that float32 holds, and their vector.
func (l typed) random(n int) ([]float64, ops.Vec) {
	v := rounded(l.noise(n))
	if l.Single() {
		return v, ops.Vec{Ptr: put(l.lab, tabulate(n, func(i int) float32 { return float32(v[i]) })), Len: n, Type: l.Type}
	}
	return v, ops.Vec{Ptr: put(l.lab, v), Len: n, Type: l.Type}
}

func (l typed) blank(n int) ops.Vec {
	return ops.Vec{Ptr: l.scope.DeviceBytes(l.Size() * n), Len: n, Type: l.Type}
}

// elements groups real numbers into elements.
func (l typed) elements(v []float64) []complex128 {
	return tabulate(len(v)/l.Parts(), func(i int) complex128 {
		if l.Complex() {
			return complex(v[2*i], v[2*i+1])
		}
		return complex(v[i], 0)
	})
}

// parts undoes elements.
func (l typed) parts(v ...complex128) (parts []float64) {
	for _, z := range v {
		parts = append(parts, []float64{real(z), imag(z)}[:l.Parts()]...)
	}
	return parts
}

// expect allows for the rounding of got's type.
func (l typed) expect(what string, got ops.Vec, want ...float64) {
	l.t.Helper()
	if !got.Type.Single() {
		l.lab.expect(what, got, want...)
		return
	}
	size := max(1, largest(want, math.Abs))
	for i, v := range get[float32](l.lab, got.Ptr, got.Len) {
		if !(math.Abs(float64(v)-want[i]) <= 2e-6*size) {
			l.t.Fatalf("%s: element %d of %d is %v, not %v", what, i, got.Len, v, want[i])
		}
	}
}

// held is what a vector has now.
func (l typed) held(v ops.Vec) []float64 {
	if !l.Single() {
		return get[float64](l.lab, v.Ptr, v.Len)
	}
	singles := get[float32](l.lab, v.Ptr, v.Len)
	return tabulate(v.Len, func(i int) float64 { return float64(singles[i]) })
}

func TestVectorKernelsOfEveryType(t *testing.T) {
	everyType(t, func(l typed) {
		for _, n := range []int{0, 1, 7, 257, int(when(l.roomy, 40_003))} {
			checkElementwise(l, n*l.Parts())
			checkReductions(l, n*l.Parts())
		}
	})
}

func checkElementwise(l typed, n int) {
	x, dx := l.random(n)
	y, dy := l.random(n)
	d, z := l.noise(n), l.blank(n)
	check := func(what string, got ops.Vec, fn func(i int) float64) { l.expect(what, got, tabulate(n, fn)...) }
	for _, v := range []float64{2.5, 0} {
		l.Fill(z, v)
		check("Fill", z, func(int) float64 { return v })
	}
	l.FillRandom(z, 7, l.vec(d))
	check("FillRandom", z, func(i int) float64 { return (2*ops.Random(7+int64(i)) - 1) * math.Sqrt(math.Abs(d[i])) })
	l.PointwiseMul(z, -2, l.vec(d), dx)
	check("PointwiseMul", z, func(i int) float64 { return -2 * d[i] * x[i] })
	other := typed{l.lab, l.Type ^ ops.F32}.blank(n)
	l.Convert(other, dx)
	check("Convert", other, func(i int) float64 { return x[i] })
	index, doubles := tabulate(n, func(int) int32 { return l.Int32N(int32(n+1)) - 1 }), l.lab.blank(n)
	l.Gather(doubles, dx, l.ints(index))
	check("Gather", doubles, func(i int) float64 { return when(index[i] >= 0, x[max(index[i], 0)]) })

	numbers := l.elements(l.noise(3 * l.Parts()))
	k, num, den, on := numbers[0], numbers[1], numbers[2]+3, l.vec(l.parts(numbers[1], numbers[2]+3, 0))
	dnum, dden, zero := on.At(0), on.At(l.Parts()), on.At(2*l.Parts())
	combined := func(a, b complex128) []float64 {
		xs, ys := l.elements(x), l.elements(y)
		return l.parts(tabulate(len(xs), func(i int) complex128 { return a*xs[i] + b*ys[i] })...)
	}
	l.Axpby(z, ops.Ratio(dnum, dden).Neg(), dx, ops.Coef{K: k, Den: dden}, dy)
	l.expect("Axpby", z, combined(-num/den, k/den)...)
	l.Axpby(z, ops.Coef{K: k}, dx, ops.Coef{}, absent)
	l.expect("Axpby with no y", z, combined(k, 0)...)
	l.Axpby(z, ops.Ratio(dnum, zero), dy, ops.Const(0.5), z)
	l.expect("Axpby in place, dividing by zero", z, combined(k/2, 0)...)
	s := l.lab.blank(l.Parts())
	l.AxpyDot(s.At(0), z, ops.Coef{K: 1, Num: dnum}, dy, dx)
	l.expect("AxpyDot", z, combined(k/2, num)...)
	l.expect("AxpyDot's sum", s, l.parts(cmplxs.Dot(l.elements(x), l.elements(l.held(z))))...)
}

func checkReductions(l typed, n int) {
	x, dx := l.random(n)
	y, dy := l.random(n)
	s := l.lab.blank(l.Parts())
	l.Dot(s.At(0), dx, dy)
	l.expect("Dot", s, l.parts(cmplxs.Dot(l.elements(x), l.elements(y)))...)
	s = s.Slice(0, 1)
	l.Asum(s.At(0), dx)
	l.expect("Asum", s, sum(l.elements(x), cmplx.Abs))
	l.Amax(s.At(0), dx)
	l.expect("Amax", s, largest(l.elements(x), cmplx.Abs))
	if n > 0 {
		l.Fill(dx.Slice(n-1, n), math.NaN())
		l.Amax(s.At(0), dx)
		l.expect("Amax of NaN", s, math.Inf(1))
	}
}

func TestProductsOfEveryTypeAndBlock(t *testing.T) {
	everyType(t, func(l typed) {
		shapes := [][2]int{{1, 1}, {2, 2}, {3, 3}, {3, 6}, {6, 3}, {4, 4}, {5, 5}, {7, 9}, {1, 2}, {4, 1}}
		for k, shape := range shapes {
			if !l.roomy && k > 0 && k%4 != int(l.Type) {
				continue
			}
			nodes := 2 * (3 + int(when(l.roomy, 60)+when(k == 0, 20)))
			block := ops.BlockOf(shape[0], shape[1])
			a := inBlocks(l.lab, scattered(l.Rand, nodes, nodes+4, func(int) int { return l.IntN(7) }), block)
			for _, cols := range []int{nodes, nodes + 4} {
				part := a.filter(func(_ int, e entry) bool { return e.j < cols*block.Cols() })
				part.cols = cols * block.Cols()
				l.sub(fmt.Sprint(shape, cols), func(inner *lab) {
					l := typed{inner, l.Type}
					checkTypedProducts(l, l.ToSELL(l.scope, l.blocks(a, block), cols, cols == nodes), part)
					if viewer, ok := l.Kernels.(ops.Viewer); ok {
						checkTypedProducts(l, viewer.View(l.blocks(a, block), cols), part)
					}
				})
			}
		}
	})
}

func checkTypedProducts(l typed, p ops.SELL, a matrix) {
	n := len(a.rows)
	d := l.noise(n)
	dd := l.vec(d)
	var products []ops.Product
	var wants [][]float64
	for k := range 5 { // more than any kernel takes at once
		x, dx := l.random(a.cols)
		b, db := l.random(n)
		y, dy := l.random(n)
		ax, product := a.times(x), ops.Product{Y: dy, B: db, X: dx, K: -0.5}
		want := func(i int) float64 { return b[i] - 0.5*ax[i] }
		switch {
		case k%3 == 1:
			product.Y, product.B, want = l.blank(n), absent, func(i int) float64 { return -0.5 * ax[i] }
		case k%3 == 2 && a.cols >= n:
			product.D, product.Keep, product.Old = dd, 1.5, 0.25
			want = func(i int) float64 { return 1.5*x[i] + 0.25*y[i] + 0.5*d[i]*(b[i]-ax[i]) }
		}
		products, wants = append(products, product), append(wants, tabulate(n, want))
	}
	l.SpMM(p, products)
	for k, product := range products {
		l.expect(fmt.Sprint("SpMM ", k), product.Y, wants[k]...)
	}
	y := l.blank(n)
	l.SpMV(y, products[0].B, -0.5, p, products[0].X)
	l.expect("SpMV", y, wants[0]...)
	if a.cols < n {
		return
	}
	x, s := l.held(products[2].X), l.scalar()
	ax, b := a.times(x), l.held(products[2].B)
	l.Relax(y, 1.5, 0, 0.5, dd, products[2].B, p, products[2].X)
	l.expect("Relax", y, tabulate(n, func(i int) float64 { return 1.5*x[i] + 0.5*d[i]*(b[i]-ax[i]) })...)
	l.SpMVDot(s, y, p, products[2].X)
	l.expect("SpMVDot", y, ax...)
	if got, want := get[float64](l.lab, s.Vec().Ptr, 1)[0], dot(x, ax); !agree(want, got, 1+when(l.Single(), 1e5*float64(n))) {
		l.t.Fatalf("SpMVDot's sum is %v, not %v", got, want)
	}
}

func TestRowKernelsOfEveryType(t *testing.T) {
	everyType(t, func(l typed) {
		const n = 70
		a := scattered(l.Rand, n, n, func(int) int { return l.IntN(6) })
		y, dy := l.random(2 * n)
		x, d, places := l.noise(n), l.noise(2*n), l.Perm(2 * n)[:n]
		l.SpMVRows(dy, l.ints(tabulate(n, func(r int) int32 { return int32(places[r]) })), 2, l.vec(d), l.matrix(a), l.vec(x))
		for r, v := range a.times(x) {
			y[places[r]] += 2 * d[places[r]] * v
		}
		l.expect("SpMVRows", dy, y...)

		lower := a.filter(func(i int, e entry) bool { return i%2 == 1 && e.j%2 == 0 })
		y, dy = l.random(n)
		l.Substitute(l.ints(tabulate(n/2, func(r int) int32 { return int32(2*r + 1) })), l.matrix(lower), dy)
		ay := lower.times(y)
		l.expect("Substitute", dy, tabulate(n, func(i int) float64 { return y[i] - ay[i] })...)

		sweeper, ok := l.Kernels.(ops.Sweeper)
		for k := 0; ok && k < 2; k++ {
			triangle := a.filter(func(i int, e entry) bool { return e.j != i && e.j > i == (k == 1) })
			y, dy = l.random(n)
			sweeper.Sweep(l.matrix(triangle), dy, k == 1)
			for step := range n {
				i := []int{step, n - 1 - step}[k]
				y[i] -= triangle.times(y)[i]
			}
			l.expect("Sweep", dy, y...)
		}
	})
}
