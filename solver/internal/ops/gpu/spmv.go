package gpu

import (
	"math"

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
)

// layout is an ops.SELL: see sell.cuh.
type layout struct {
	store          ops.Matrix // its offsets are those of the slices, if sliced, and its values float32, if single
	sliced, single bool
	scale          float64 // a power of two, by which the stored values are too small
	shift          int     // of a row's team
	names          spmvNames
}

type spmvNames struct{ spmv, spmvDot, relax string }

func (k *kernels) ToSELL(s *work.Scope, a ops.Matrix, cols int, single bool) ops.SELL {
	tmp := s.Sub()
	defer tmp.Close()
	slices := ceilDiv(a.Rows, warp)
	byRow, bySlice := newInts(tmp, a.Rows+1), newInts(tmp, slices+1)
	k.overRows("row_lengths", a).size(cols).ints(byRow).run()
	k.overItems("slice_sizes", slices).size(a.Rows).ints(byRow).ints(bySlice).run()
	k.scan(k.sizes.At(0), byRow)
	k.scan(k.sizes.At(1), bySlice)
	measured := ops.Vec{}
	if single {
		measured = a.Values
	}
	k.overItems("extremes", measured.Len).vecs(measured).reduce(k.sizes.At(2))
	sizes := k.readSizes(4)

	l, offsets, entries := &layout{scale: 1}, byRow, int(sizes[0])
	mean := ceilDiv(entries, max(a.Rows, 1))
	kind, width := "rows", 8
	l.sliced = sizes[1] <= min(maxPadding*sizes[0], math.MaxInt32) && (mean <= shortRow || a.Rows >= manyRows)
	if l.sliced {
		kind, offsets, entries = "slices", bySlice, int(sizes[1])
	} else {
		l.shift = teamShift(mean)
	}
	l.scale, l.single = singleScale(sizes[2], 1/sizes[3])
	if l.single {
		kind, width = kind+"32", 4
	} else {
		kind += "64"
	}
	l.names = spmvNames{"spmv_" + kind, "spmv_dot_" + kind, "relax_" + kind}
	l.store = ops.Matrix{Offsets: k.copyOf(s, offsets), Columns: newInts(s, entries), Values: ops.Vec{Ptr: s.DeviceBytes(width * entries)}}
	p := ops.SELL{Rows: a.Rows, Cols: cols, Layout: l}
	k.UpdateSELL(p, a)
	if s.Failed() {
		return ops.SELL{}
	}
	return p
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
	k.overRows("to_sell", a).size(p.Cols).matrix(l.store).num(1 / l.scale).flag(l.sliced).flag(l.single).run()
}

func (k *kernels) overSELL(name string, rows int, l *layout) *launch {
	return k.overTeams(name, rows, l.shift).matrix(l.store).num(l.scale)
}

func (k *kernels) SpMV(y, b ops.Vec, scale float64, a ops.SELL, x ops.Vec) {
	l := layoutOf(a)
	k.overSELL(l.names.spmv, a.Rows, l).vecs(x, y, b).num(scale).run()
}

func (k *kernels) SpMVDot(dst ops.Scalar, y ops.Vec, a ops.SELL, x ops.Vec) {
	if a.Rows == 0 {
		k.Fill(dst.Vec(), 0)
		return
	}
	l := layoutOf(a)
	k.overSELL(l.names.spmvDot, a.Rows, l).vecs(x, y).reduce(dst)
}

func (k *kernels) Relax(y ops.Vec, keep, old, omega float64, d, b ops.Vec, a ops.SELL, x ops.Vec) {
	l := layoutOf(a)
	k.overSELL(l.names.relax, a.Rows, l).vecs(x, y, d, b).num(keep).num(old).num(omega).run()
}

func (k *kernels) SpMVRows(y ops.Vec, rows ops.Ints, scale float64, d ops.Vec, a ops.Matrix, x ops.Vec) {
	k.overRows("spmv_listed_rows", a).ints(rows).vecs(x, y, d).num(scale).run()
}

func (k *kernels) RelaxRows(rows ops.Ints, d, b ops.Vec, a ops.Matrix, x ops.Vec) {
	k.overTeams("relax_rows", rows.Len, teamShift(meanLen(a))).matrix(a).ints(rows).vecs(x, d, b).run()
}

func (k *kernels) Gemv(y, m, x ops.Vec) {
	k.overTeams("gemv", y.Len, teamShift(x.Len)).size(x.Len).vecs(y, m, x).run()
}

func (k *kernels) Diagonal(d ops.Vec, a ops.Matrix, l1 bool) {
	k.overRows("diagonal", a).vecs(d).flag(l1).run()
}

func (k *kernels) Validate(dst ops.Scalar, a ops.Matrix) {
	k.overItems("validate_offsets", a.Rows).ints(a.Offsets).size(a.Values.Len).reduce(k.sizes.At(0))
	k.overRows("validate_entries", a).size(a.Cols).vecs(k.sizes).reduce(dst)
}
