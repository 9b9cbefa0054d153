package csr

import (
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// BlockAccumulator gathers one node of a block matrix, with its columns in the order that they came.
type BlockAccumulator struct {
	// Worker is the number of the thread that uses it.
	Worker  int
	block   ops.Block
	stride  int     // of a block's rows in sums: its width, padded for the vector unit
	places  []int32 // by column: where its block starts in sums, or −1
	columns []int32 // the node's
	targets []int32 // scratch for AddProduct
	sums    []float64
	_       [64]byte // keeps two threads off one cache line
}

// BlockAccumulators returns one for each worker. They only count until MakeRoom is called.
func BlockAccumulators(s *work.Scope, cols int, block ops.Block) []BlockAccumulator {
	all := make([]BlockAccumulator, s.Team.Size())
	for w := range all {
		all[w] = BlockAccumulator{
			Worker: w, block: block, stride: (block.Cols() + 3) &^ 3,
			places: work.Filled[int32](s, cols, -1), columns: work.Make[int32](s, cols)[:0], targets: work.Make[int32](s, cols),
		}
	}
	return all
}

// MakeRoom lets each accumulator sum up a node of so many blocks.
func MakeRoom(s *work.Scope, all []BlockAccumulator, blocks int) {
	for w := range all {
		s.CheckEntries(blocks * all[w].size())
		all[w].sums = work.Filled(s, blocks*all[w].size(), 0.0)
	}
}

func (r *BlockAccumulator) size() int { return r.block.Rows() * r.stride }

// place returns where the block of column j starts, and makes it if need be.
func (r *BlockAccumulator) place(j int32) int32 {
	if r.places[j] < 0 {
		r.places[j] = int32(len(r.columns) * r.size())
		r.columns = append(r.columns, j)
	}
	return r.places[j]
}

// Add adds the first block of from to column j.
func (r *BlockAccumulator) Add(j int32, from Strip) {
	at := int(r.place(j))
	if r.sums == nil {
		return
	}
	for row := range r.block.Rows() {
		for c, v := range from.Values[row*from.Stride:][:r.block.Cols()] {
			r.sums[at+row*r.stride+c] += v
		}
	}
}

// AddNode adds node i of a.
func (r *BlockAccumulator) AddNode(a *Matrix, i int) {
	columns, strip := a.Node(i)
	for k, j := range columns {
		r.Add(j, strip.From(k*a.Block.Cols()))
	}
}

// AddProduct adds node i of a, times b.
func (r *BlockAccumulator) AddProduct(a *Matrix, i int, b *Matrix) {
	columns, strip := a.Node(i)
	for k, j := range columns {
		r.addBlockTimes(strip.From(k*a.Block.Cols()), b, int(j))
	}
}

// AddTaken adds the node that half has gathered, times b, and empties half.
func (r *BlockAccumulator) AddTaken(half *BlockAccumulator, b *Matrix) {
	for _, j := range half.columns {
		var left Strip
		if r.sums != nil {
			left = Strip{half.sums[half.places[j]:], half.stride}
		}
		r.addBlockTimes(left, b, int(j))
	}
	half.reset()
}

// addBlockTimes adds the first block of left, times node j of b.
func (r *BlockAccumulator) addBlockTimes(left Strip, b *Matrix, j int) {
	columns, right := b.Node(j)
	targets := r.targets[:len(columns)]
	for k, column := range columns {
		targets[k] = r.place(column)
	}
	if r.sums != nil && len(targets) > 0 {
		r.multiply(targets, left, right, b.Block.Rows(), len(b.Values)-int(b.Offsets[j+1])*b.Block.Len())
	}
}

// multiplyPlain adds left·(block k of right) at targets[k], for each k. The blocks of right have so many rows.
func (r *BlockAccumulator) multiplyPlain(targets []int32, left, right Strip, rows int) {
	width := r.block.Cols()
	for i := range r.block.Rows() {
		for p, factor := range left.Values[i*left.Stride:][:rows] {
			from := right.Row(p)
			for k, at := range targets {
				sums := r.sums[int(at)+i*r.stride:][:width]
				for c, v := range from[k*width:][:len(sums)] {
					sums[c] += factor * v
				}
			}
		}
	}
}

func (r *BlockAccumulator) reset() {
	for _, j := range r.columns {
		r.places[j] = -1
	}
	if r.sums != nil {
		clear(r.sums[:len(r.columns)*r.size()])
	}
	r.columns = r.columns[:0]
}

// BuildBlocks is Build for a block matrix. It calls fill twice for each node: first to count its blocks,
// which costs little beside their arithmetic. It calls between, unless that is nil, before the second time.
func BuildBlocks(s *work.Scope, rows, cols int, block ops.Block, cost int, fill func(r *BlockAccumulator, i int), between func()) Matrix {
	tmp := s.Sub()
	defer tmp.Close()
	all, offsets := BlockAccumulators(tmp, cols, block), work.Make[int32](s, rows+1)
	each := func(take func(r *BlockAccumulator, i int)) {
		s.Split(rows, cost, func(worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				fill(&all[worker], i)
				take(&all[worker], i)
				all[worker].reset()
			}
		})
	}
	each(func(r *BlockAccumulator, i int) { offsets[i+1] = int32(len(r.columns)) })
	a := FromCounts(s, cols, offsets, block)
	MakeRoom(tmp, all, a.MaxLen())
	if between != nil {
		between()
	}
	each(func(r *BlockAccumulator, i int) {
		columns, strip := a.Node(i)
		copy(columns, r.columns)
		for row, width := 0, block.Cols(); row < block.Rows(); row++ {
			for k := range columns {
				copy(strip.Values[row*strip.Stride+k*width:][:width], r.sums[k*r.size()+row*r.stride:])
			}
		}
	})
	if s.Failed() {
		return Matrix{}
	}
	return a
}
