package gpu

import (
	"math"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

const (
	// maxPadding is how much larger than compressed rows a matrix's slices may be.
	maxPadding = 1.25
	// A thread to each row keeps a card busy if the rows are short or many.
	shortRow, manyRows = 32, 1 << 17
	// singleRange is how many binary orders of magnitude fit well inside float32's range.
	singleRange = 240
	// productsAtOnce is how many vectors one launch of SpMM takes.
	productsAtOnce = 4
)

// layout is an ops.SELL: see sell.cuh.
type layout struct {
	store          ops.Matrix // its offsets are those of the slices, if sliced, and its values float32, if single
	sliced, single bool
	places         device.Ptr // if the rows are sorted
	scale          float64    // a power of two, by which the stored values are too small
	shift          int        // of a row's team
	names          spmvNames
}

type spmvNames struct{ spmv, spmvDot, relax, spmm string }

func (k *kernels) ToSELL(s *work.Scope, a ops.Matrix, cols int, single bool) ops.SELL {
	tmp := s.Sub()
	defer tmp.Close()
	byRow := a.Offsets
	if cols >= a.Cols {
		k.Fill(k.sizes.Slice(0, 1), float64(a.Columns.Len))
	} else {
		byRow = newInts(tmp, a.Rows+1)
		k.overRows("row_lengths", a).size(cols).ints(byRow).run()
		k.scan(k.sizes.At(0), byRow)
	}
	bySlice := k.sliceOffsets(tmp, k.sizes.At(1), a.Rows, byRow, 0)
	measured := ops.Vec{}
	if single {
		measured = a.Values
	}
	k.overItems("extremes", measured.Len).vecs(measured).reduce(k.sizes.At(2))
	sizes := k.readSizes(4)

	l, offsets, entries := &layout{scale: 1}, byRow, int(sizes[0])
	mean, limit := ceilDiv(entries, max(a.Rows, 1)), min(maxPadding*sizes[0], math.MaxInt32)
	kind, width := "rows", 8
	switch {
	case !a.Block.IsScalar():
		kind, offsets, entries, l.shift = "blocks", a.Offsets, a.Columns.Len, teamShift(2*mean*a.Block.Cols())
	case mean > shortRow && a.Rows < manyRows:
		l.shift = teamShift(mean)
	case sizes[1] <= limit:
		kind, offsets, entries, l.sliced = "slices", bySlice, int(sizes[1]), true
	default:
		places := tmp.DeviceBytes(a.Rows)
		bySlice = k.sliceOffsets(tmp, k.sizes.At(0), a.Rows, byRow, places)
		if padded := k.readSizes(1)[0]; padded <= limit {
			kind, offsets, entries, l.sliced, l.places = "sorted", bySlice, int(padded), true, s.DeviceBytes(a.Rows)
			k.Memcpy(l.places, places, a.Rows)
		} else {
			l.shift = teamShift(mean)
		}
	}
	l.scale, l.single = singleScale(sizes[2], 1/sizes[3])
	if l.single {
		kind, width = kind+"32", 4
	} else {
		kind += "64"
	}
	l.names = spmvNames{"spmv_" + kind, "spmv_dot_" + kind, "relax_" + kind, "spmm_" + kind}
	l.store = ops.Matrix{
		Cols: cols, Block: a.Block,
		Offsets: k.copyOf(s, offsets), Columns: newInts(s, entries), Values: ops.Vec{Ptr: s.DeviceBytes(width * entries * a.Block.Len())},
	}
	p := ops.SELL{Rows: a.Rows * a.Block.Rows(), Cols: cols * a.Block.Cols(), Layout: l}
	k.UpdateSELL(p, a)
	if s.Failed() {
		return ops.SELL{}
	}
	return p
}

// sliceOffsets returns where the slices of so many rows start, and sets their total. Unless places is absent, the rows are sorted into those.
func (k *kernels) sliceOffsets(s *work.Scope, total ops.Scalar, rows int, byRow ops.Ints, places device.Ptr) ops.Ints {
	offsets := newInts(s, ceilDiv(rows, warp)+1)
	k.kernel("slice_sizes", ceilDiv(rows, threads)).size(rows).ints(byRow).ints(offsets).ptr(places).run()
	k.scan(total, offsets)
	return offsets
}

// singleScale returns the power of two that brings all the magnitudes from least
// to most into float32's range, or 1 if there is none.
func singleScale(most, least float64) (scale float64, ok bool) {
	if !(least > 0x1p-1000 && least <= most && most < 0x1p1000) || math.Ilogb(most)-math.Ilogb(least) > singleRange {
		return 1, false
	}
	return math.Ldexp(1, (math.Ilogb(most)+math.Ilogb(least))/2), true
}

// layoutOf gives the zero SELL, which a failure leaves, a layout too.
func layoutOf(p ops.SELL) *layout {
	if l, ok := p.Layout.(*layout); ok {
		return l
	}
	return &layout{}
}

func (k *kernels) UpdateSELL(p ops.SELL, a ops.Matrix) {
	l := layoutOf(p)
	if a.Block.IsScalar() {
		k.overRows("to_sell", a).size(p.Cols).matrix(l.store).ptr(l.places).num(1 / l.scale).flag(l.sliced).flag(l.single).run()
		return
	}
	k.Memcpy(l.store.Columns.Ptr, a.Columns.Ptr, 4*a.Columns.Len)
	if l.single {
		k.overItems("round_values", a.Values.Len).vecs(l.store.Values, a.Values).num(1 / l.scale).run()
	} else {
		k.Memcpy(l.store.Values.Ptr, a.Values.Ptr, 8*a.Values.Len)
	}
}

// overSELL starts the launch of a product whose result is like y.
func (k *kernels) overSELL(name string, y ops.Vec, a ops.SELL) *launch {
	l := layoutOf(a)
	return k.overTeams(name, a.Rows, l.shift).of(y).matrix(l.store).ptr(l.places).num(l.scale).block(l.store.Block).size(l.store.Cols)
}

func (l *launch) product(p ops.Product) *launch {
	return l.vecs(p.Y, p.B, p.D, p.X).num(p.K).num(p.Keep).num(p.Old)
}

func (k *kernels) SpMV(y, b ops.Vec, scale float64, a ops.SELL, x ops.Vec) {
	k.overSELL(layoutOf(a).names.spmv, y, a).product(ops.Product{Y: y, B: b, K: scale, X: x}).run()
}

func (k *kernels) SpMVDot(dst ops.Scalar, y ops.Vec, a ops.SELL, x ops.Vec) {
	if a.Rows == 0 {
		k.Fill(dst.Vec(), 0)
		return
	}
	k.overSELL(layoutOf(a).names.spmvDot, y, a).vecs(x, y).reduce(dst)
}

func (k *kernels) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a ops.SELL, x ops.Vec) {
	k.overSELL(layoutOf(a).names.relax, y, a).product(ops.Product{Y: y, B: b, D: d, X: x, K: -omega, Keep: keep, Old: old}).run()
}

func (k *kernels) SpMM(a ops.SELL, products []ops.Product) {
	for some := range slices.Chunk(products, productsAtOnce) {
		l := k.overSELL(layoutOf(a).names.spmm, some[0].Y, a)
		for _, p := range some {
			l.product(p)
		}
		for range productsAtOnce - len(some) {
			l.product(ops.Product{X: some[0].X})
		}
		l.run()
	}
}

func (k *kernels) SpMVRows(y ops.Vec, rows ops.Ints, scale float64, d ops.Vec, a ops.Matrix, x ops.Vec) {
	k.overRows("spmv_listed_rows", a).of(y).ints(rows).vecs(x, y, d).num(scale).run()
}

func (k *kernels) Substitute(rows ops.Ints, a ops.Matrix, x ops.Vec) {
	k.overTeams("substitute", rows.Len, teamShift(meanLen(a))).of(x).matrix(a).ints(rows).vecs(x).run()
}

func (k *kernels) Gemv(y, m, x ops.Vec) {
	k.overTeams("gemv", y.Len, teamShift(x.Len)).size(x.Len).vecs(y, m, x).run()
}

func (k *kernels) Diagonal(d ops.Vec, a ops.Matrix, l1 bool) {
	tmp := k.scope.Sub()
	defer tmp.Close()
	k.overRows("diagonal", k.scalar(tmp, a)).vecs(d).flag(l1).run()
}

func (k *kernels) Validate(dst ops.Scalar, a ops.Matrix) {
	k.overItems("validate_offsets", a.Rows).ints(a.Offsets).size(a.Values.Len).reduce(k.sizes.At(0))
	k.overRows("validate_entries", a).size(a.Cols).vecs(k.sizes).reduce(dst)
}
