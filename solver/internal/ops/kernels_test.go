package ops_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

var absent ops.Vec

// lengths runs fn with sizes on both sides of a warp, a block and a chunk.
func lengths(t *testing.T, fn func(l *lab, n int)) {
	everywhere(t, func(l *lab) {
		for _, n := range []int{0, 1, 31, 257, 1024, 3001, 100_003} {
			if n < 10_000 || l.roomy {
				l.sub(fmt.Sprint(n), func(l *lab) { fn(l, n) })
			}
		}
	})
}

func dot(x, y []float64) (total float64) {
	for i := range y {
		total += x[i] * y[i]
	}
	return total
}

func TestElementwise(t *testing.T) {
	lengths(t, func(l *lab, n int) {
		x, y := l.noise(n), l.noise(n)
		dx, dy, z := l.vec(x), l.vec(y), l.blank(n)
		check := func(what string, fn func(i int) float64) { l.expect(what, z, tabulate(n, fn)...) }
		numbers := l.vec([]float64{3, 4, 0})
		three, four, zero := numbers.At(0), numbers.At(1), numbers.At(2)

		l.Fill(z, 2.5)
		check("Fill", func(int) float64 { return 2.5 })
		l.FillRandom(z, 1<<40, absent)
		check("FillRandom", func(i int) float64 { return 2*ops.Random(1<<40+int64(i)) - 1 })
		l.FillRandom(z, 7, dy)
		check("FillRandom by d", func(i int) float64 { return (2*ops.Random(7+int64(i)) - 1) * math.Sqrt(math.Abs(y[i])) })
		index := tabulate(n, func(int) int32 { return l.Int32N(int32(n)) })
		l.Gather(z, dx, l.ints(index))
		check("Gather", func(i int) float64 { return x[index[i]] })
		l.Axpby(z, ops.Ratio(three, four).Neg(), dx, ops.Coef{K: 2, Den: four}, dy)
		check("Axpby", func(i int) float64 { return -0.75*x[i] + 0.5*y[i] })
		l.Axpby(z, ops.Coef{K: 2, Num: three}, dx, ops.Coef{}, absent)
		check("Axpby with no y", func(i int) float64 { return 6 * x[i] })
		l.Axpby(z, ops.Ratio(three, zero), dy, ops.Const(0.5), z)
		check("Axpby in place, dividing by zero", func(i int) float64 { return 3 * x[i] })
		l.PointwiseMul(z, -2, dy, z)
		check("PointwiseMul", func(i int) float64 { return -6 * y[i] * x[i] })
		l.Memcpy(z.Ptr, dy.Ptr, 8*n)
		got := make([]float64, n)
		l.Read(got, z)
		require.Equal(l.t, y, got)
	})
}

func TestReductions(t *testing.T) {
	lengths(t, func(l *lab, n int) {
		x, y := l.noise(n), l.noise(n)
		dx, dy, z, s := l.vec(x), l.vec(y), l.vec(y), l.scalar()
		l.Dot(s, dx, dy)
		l.expect("Dot", s.Vec(), dot(x, y))
		l.Asum(s, dx)
		l.expect("Asum", s.Vec(), sum(x, math.Abs))
		l.Amax(s, dx)
		l.expect("Amax", s.Vec(), largest(x, math.Abs))

		want := tabulate(n, func(i int) float64 { return y[i] + 2*x[i] })
		l.AxpyDot(s, z, ops.Const(2), dx, z)
		l.expect("AxpyDot", z, want...)
		l.expect("AxpyDot with itself", s.Vec(), dot(want, want))
		l.AxpyDot(s, z, ops.Const(-2), dx, dx)
		l.expect("AxpyDot", s.Vec(), dot(y, x))

		l.Reciprocal(s, dy)
		l.expect("Reciprocal", dy, tabulate(n, func(i int) float64 { return 1 / y[i] })...)
		l.expect("Reciprocal's flaw", s.Vec(), 0)
		if n < 3 {
			return
		}
		x[n/2], x[n/2+1], x[n-1] = 1e-310, math.NaN(), 0
		dx = l.vec(x)
		l.Amax(s, dx)
		l.expect("Amax of NaN", s.Vec(), math.Inf(1))
		l.Reciprocal(s, dx)
		l.expect("Reciprocal", dx, tabulate(n, func(i int) float64 { return when(math.Abs(x[i]) > 1e-300, 1/x[i]) })...)
		l.expect("Reciprocal's flaw", s.Vec(), ops.BadDiagonal.Encode(n/2, n))
	})
}

func checkProducts(l *lab, p ops.SELL, a matrix) {
	l.t.Helper()
	n := len(a.rows)
	x, b, d := l.noise(a.cols), l.noise(n), l.noise(n)
	ax, dx, db, dd, s := a.times(x), l.vec(x), l.vec(b), l.vec(d), l.scalar()
	y := l.blank(n)
	l.SpMV(y, absent, 2, p, dx)
	l.expect("SpMV", y, tabulate(n, func(i int) float64 { return 2 * ax[i] })...)
	l.SpMV(y, y, -3, p, dx)
	l.expect("SpMV in place", y, tabulate(n, func(i int) float64 { return -ax[i] })...)
	if a.cols < n {
		return
	}
	l.SpMVDot(s, y, p, dx)
	l.expect("SpMVDot", y, ax...)
	l.expect("SpMVDot's sum", s.Vec(), dot(x, ax))
	y = l.blank(n)
	first := tabulate(n, func(i int) float64 { return 1.5*x[i] + 0.7*d[i]*(b[i]-ax[i]) })
	l.Relax(y, 1.5, 0, 0.7, dd, db, p, dx)
	l.expect("Relax", y, first...)
	l.Relax(y, 1.5, -0.25, 0.7, dd, db, p, dx)
	l.expect("Relax from an old y", y, tabulate(n, func(i int) float64 { return 0.75 * first[i] })...)
}

func TestSpMV(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n := len(a.rows)
		p := l.ToSELL(l.scope, l.matrix(a), a.cols, false)
		require.Equal(l.t, []int{n, a.cols}, []int{p.Rows, p.Cols})
		checkProducts(l, p, a)

		// Values that have only 24 bits are the same whether or not they are rounded.
		short := a.change(func(_ int, e *entry) { e.v = float64(float32(e.v)) })
		for _, cols := range []int{n, n / 2} {
			part := short.filter(func(_ int, e entry) bool { return e.j < cols })
			part.cols = cols
			checkProducts(l, l.ToSELL(l.scope, l.matrix(short), cols, true), part)
		}

		p = l.ToSELL(l.scope, l.matrix(a), n, false)
		a = a.change(func(_ int, e *entry) { e.v = l.NormFloat64() })
		l.UpdateSELL(p, l.matrix(a))
		checkProducts(l, p, a.square())
	})
}

func TestUnpackingUndoesToSELL(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		unpacker, ok := l.Kernels.(ops.Unpacker)
		require.Equal(l.t, l.device.Info().Host, ok)
		if !ok {
			return
		}
		a = a.change(func(_ int, e *entry) { e.v = float64(float32(e.v)) })
		for _, single := range []bool{false, true} {
			packed := l.ToSELL(l.scope, l.matrix(a), a.cols, single)
			unpack := func(s *work.Scope) ops.Matrix { return unpacker.FromSELL(s, packed) }
			l.expectMatrix("scalars", a.filter(func(_ int, e entry) bool { return e.v != 0 }), unpack)
			block := ops.BlockOf(2, 3)
			b := inBlocks(l, a, block).change(func(_ int, e *entry) { e.v = float64(float32(e.v)) })
			packed = l.ToSELL(l.scope, l.blocks(b, block), a.cols, single)
			l.expectBlocks("blocks", b, block, unpack)
		}
	})
}

func TestAViewGivesTheProducts(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		viewer, ok := l.Kernels.(ops.Viewer)
		require.Equal(l.t, l.device.Info().Host, ok)
		if !ok {
			return
		}
		for _, cols := range []int{a.cols, len(a.rows), len(a.rows) / 2} {
			part := a.filter(func(_ int, e entry) bool { return e.j < cols })
			part.cols = cols
			checkProducts(l, viewer.View(l.matrix(a), cols), part)
		}
	})
}

// Single precision is for speed, and must cost no value its leading bits.
func TestSELLKeepsTheRange(t *testing.T) {
	everywhere(t, func(l *lab) {
		for _, values := range [][]float64{{1e-60, 3e-55}, {1e60, -3e70}, {1e-200, 1e200}, {1e-40, 1, 0}, {0}, {5e-324}, {1e308}} {
			n := 40 * len(values)
			a := matrix{n, tabulate(n, func(i int) []entry { return []entry{{j: i, v: values[i%len(values)]}} })}
			y := l.blank(n)
			l.SpMV(y, absent, 1, l.ToSELL(l.scope, l.matrix(a), n, true), l.vec(l.picks(n, 1)))
			for i, v := range get[float64](l, y.Ptr, n) {
				require.InDelta(l.t, a.rows[i][0].v, v, 0x1p-24*magnitude(a.rows[i][0]), "among %v", values)
			}
		}
	})
}

func TestRowKernels(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		n, da := len(a.rows), l.matrix(a)
		out := l.blank(n)
		l.Diagonal(out, da, false)
		l.expect("Diagonal", out, tabulate(n, func(i int) float64 { return a.at(i, i) })...)
		l.Diagonal(out, da, true)
		l.expect("l1 Diagonal", out, tabulate(n, func(i int) float64 { return math.Copysign(sum(a.rows[i], magnitude), a.at(i, i)) })...)

		x, y, d := l.noise(a.cols), l.noise(2*n), l.noise(2*n)
		ax, dy, places := a.times(x), l.vec(y), l.Perm(2 * n)[:n]
		list := l.ints(tabulate(n, func(r int) int32 { return int32(places[r]) }))
		l.SpMVRows(dy, list, 2, l.vec(d), da, l.vec(x))
		l.SpMVRows(dy, list, -3, absent, da, l.vec(x))
		for r, i := range places {
			y[i] += (2*d[i] - 3) * ax[r]
		}
		l.expect("SpMVRows", dy, y...)

		odd := a.filter(func(_ int, e entry) bool { return e.j%2 == 0 })
		list, ax = l.ints(tabulate(n/2, func(r int) int32 { return int32(2*r + 1) })), odd.times(x)
		dx := l.vec(x)
		l.Substitute(list, l.matrix(odd), dx)
		for i := 1; i < n; i += 2 {
			x[i] -= ax[i]
		}
		l.expect("Substitute", dx, x...)
	})
}

func TestGemv(t *testing.T) {
	everywhere(t, func(l *lab) {
		for _, size := range [][2]int{{0, 0}, {1, 1}, {3, 0}, {300, 7}, {33, 33}, {9, 500}} {
			rows, cols := size[0], size[1]
			m, x, y := l.noise(rows*cols), l.noise(cols), l.blank(rows)
			l.Gemv(y, l.vec(m), l.vec(x))
			l.expect(fmt.Sprint(size), y, tabulate(rows, func(i int) float64 { return dot(m[i*cols:], x) })...)
		}
	})
}

func firstFlaw(cols int, offsets, columns []int32, values []float64) float64 {
	n := len(offsets) - 1
	for i := range n {
		lo, hi := int(offsets[i]), int(offsets[i+1])
		if hi < lo || hi > len(values) || i == 0 && lo != 0 || i == n-1 && hi != len(values) {
			return ops.BadOffsets.Encode(i, n)
		}
		for k := lo; k < hi; k++ {
			switch {
			case columns[k] < 0 || int(columns[k]) >= cols:
				return ops.BadColumn.Encode(i, n)
			case k > lo && columns[k] <= columns[k-1]:
				return ops.BadOrder.Encode(i, n)
			case math.IsNaN(values[k] - values[k]):
				return ops.BadValue.Encode(i, n)
			}
		}
	}
	return 0
}

func TestValidate(t *testing.T) {
	shapes(t, func(l *lab, a matrix) {
		sound, s := l.matrix(a.sorted()), l.scalar()
		l.Validate(s, sound)
		l.expect("a sound matrix", s.Vec(), 0)
		entries := sound.Values.Len
		if entries == 0 {
			return
		}
		o, c, v := get[int32](l, sound.Offsets.Ptr, sound.Rows+1), get[int32](l, sound.Columns.Ptr, entries), get[float64](l, sound.Values.Ptr, entries)
		for trial := range 12 {
			offsets, columns, values := slices.Clone(o), slices.Clone(c), slices.Clone(v)
			for range 1 + trial%2 {
				wild := []int32{-1, 0, 1, int32(a.cols), int32(entries + 1), math.MaxInt32, math.MinInt32}[l.IntN(7)]
				switch k := l.IntN(entries); l.IntN(4) {
				case 0:
					offsets[l.IntN(len(offsets))] = wild
				case 1:
					offsets[l.IntN(2)*sound.Rows] = wild
				case 2:
					columns[k] = wild
				default:
					values[k] = l.picks(1, math.NaN(), math.Inf(-1))[0]
				}
			}
			l.Validate(s, ops.Matrix{Rows: sound.Rows, Cols: a.cols, Offsets: l.ints(offsets), Columns: l.ints(columns), Values: l.vec(values)})
			l.expect("the first flaw", s.Vec(), firstFlaw(a.cols, offsets, columns, values))
		}
	})
}
