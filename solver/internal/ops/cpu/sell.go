package cpu

import (
	"math"
	"sync/atomic"

	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// lanes is the number of rows in a slice.
const lanes = 8

// sell is a matrix in SELL-C with C = 8: slices of eight rows, which a vector unit multiplies side
// by side. A slice is a run of steps, and a step is eight values, padded with zeros.
// The number of its indices tells which of four kinds a slice is:
//
//	banded:   one for each step. A step lies on one diagonal, so its part of x is
//	          one load, from that index on. Grids give these.
//	narrow:   four for each step, and one more before them. That is the lowest column,
//	          and the rest hold each row's distance from it, in 16 bits.
//	gathered: eight for each step, one for each row.
//	ragged:   more. Padding would cost too much, so the rows lie end to end: nine
//	          offsets, then a column for each value.
//
// An SpMV reads 4½ bytes for an entry of a banded slice in single precision,
// where compressed sparse rows take 12.
type sell struct {
	rows, cols int
	// Slice s has the steps from bounds[2s] and the indices from bounds[2s+1], up to those of the next.
	bounds  []int64
	indices []int32
	double  []float64 // the values, unless they are in
	single  []float32

	longest int // the most steps in a slice
	cost    int // of a slice
}

func (p *sell) slices() int { return (p.rows + lanes - 1) / lanes }

// slice returns where the values of slice s start, its steps and its indices.
func (p *sell) slice(s int) (first, steps int, indices []int32) {
	b := p.bounds[2*s : 2*s+4]
	return int(b[0]) * lanes, int(b[2] - b[0]), p.indices[b[1]:b[3]]
}

func (p *sell) wrap() ops.SELL { return ops.SELL{Rows: p.rows, Cols: p.cols, Layout: p} }

func (k *kernels) ToSELL(s *work.Scope, m ops.Matrix, cols int, single bool) ops.SELL {
	s = s.Direct()
	if !m.Block.IsScalar() {
		return copyBlocks(s, matrix(m), cols, single).wrap()
	}
	p := new(shape(s, m, cols))
	if s.Failed() {
		return p.wrap()
	}
	values := lanes * int(p.bounds[len(p.bounds)-2])
	p.indices = work.Make[int32](s, int(p.bounds[len(p.bounds)-1]))
	if single {
		rounded := s.Sub()
		p.single = work.Make[float32](rounded, values)
		if p.round(s, m) {
			return p.wrap()
		}
		rounded.Close()
		p.single = nil
	}
	p.double = work.Make[float64](s, values)
	k.UpdateSELL(p.wrap(), m)
	return p.wrap()
}

// shape chooses the kind of each slice. The result has no indices or values yet.
func shape(s *work.Scope, m ops.Matrix, cols int) sell {
	a := matrix(m)
	p := sell{rows: a.Rows, cols: cols, cost: lanes * rowCost(m)}
	p.bounds = work.Make[int64](s, 2*p.slices()+2)
	s.Split(p.slices(), p.cost, func(_, lo, hi int) {
		src := source{Matrix: a, cols: int32(cols)}
		for slice := lo; slice < hi; slice++ {
			steps, indices := src.size(slice)
			p.bounds[2*slice+2], p.bounds[2*slice+3] = int64(steps), int64(indices)
		}
	})
	if s.Failed() {
		return p
	}
	p.bounds[0], p.bounds[1] = 0, 0
	for i := 2; i < len(p.bounds); i += 2 {
		p.longest = max(p.longest, int(p.bounds[i]))
		p.bounds[i] += p.bounds[i-2]
		p.bounds[i+1] += p.bounds[i-1]
	}
	return p
}

func (k *kernels) UpdateSELL(to ops.SELL, m ops.Matrix) {
	if k.job.Failed() {
		return
	}
	if blocks, ok := to.Layout.(*compressed); ok {
		k.copy(hostmem.Bytes(blocks.Values), hostmem.Bytes(floats(m.Values)))
		return
	}
	p := to.Layout.(*sell)
	k.job.Split(p.slices(), p.cost, func(_, lo, hi int) {
		src := source{Matrix: matrix(m), cols: int32(p.cols)}
		for s := lo; s < hi; s++ {
			first, steps, indices := p.slice(s)
			src.lay(s, indices, p.double[first:][:steps*lanes])
		}
	})
}

// round is UpdateSELL in single precision. It reports whether float32 holds all the values.
func (p *sell) round(s *work.Scope, m ops.Matrix) bool {
	tmp := s.Sub()
	defer tmp.Close()
	gap := (p.longest + 1) * lanes // which keeps two threads off one cache line
	scratch := work.Make[float64](tmp, s.Team.Size()*gap)
	var wide atomic.Bool
	s.Split(p.slices(), p.cost, func(worker, lo, hi int) {
		src := source{Matrix: matrix(m), cols: int32(p.cols)}
		for s := lo; s < hi && !wide.Load(); s++ {
			first, steps, indices := p.slice(s)
			values := scratch[worker*gap:][:steps*lanes]
			src.lay(s, indices, values)
			if !toSingle(p.single[first:][:len(values)], values) {
				wide.Store(true)
			}
		}
	})
	return !wide.Load()
}

// The magnitudes, beside zero, that float32 holds to its full precision.
const leastSingle, mostSingle = 0x1p-120, 0x1p121

// toSinglePlain rounds values, and reports whether they all fit.
func toSinglePlain(single []float32, values []float64) bool {
	for i, v := range values {
		if size := math.Abs(v); !(size < mostSingle) || size < leastSingle && v != 0 {
			return false
		}
		single[i] = float32(v)
	}
	return true
}
