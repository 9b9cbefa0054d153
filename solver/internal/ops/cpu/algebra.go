package cpu

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func (stages) Transpose(s *work.Scope, a ops.Matrix) ops.Matrix {
	return result(csr.Transpose(s.Direct(), matrix(a)))
}

func (stages) SpAdd(s *work.Scope, left, right ops.Matrix) ops.Matrix {
	a, b := matrix(left), matrix(right)
	if !a.Block.IsScalar() {
		return result(csr.BuildBlocks(s.Direct(), a.Rows, a.Cols, a.Block, rowCost(left)+rowCost(right), func(r *csr.BlockAccumulator, i int) {
			r.AddNode(&a, i)
			r.AddNode(&b, i)
		}, nil))
	}
	return build(s, a.Rows, a.Cols, a.MeanLen()+b.MeanLen(), func(r *csr.Accumulator, i int) {
		r.AddRow(1, &a, i)
		r.AddRow(1, &b, i)
	})
}

func (stages) SpGEMM(s *work.Scope, left, right ops.Matrix) ops.Matrix {
	a, b := matrix(left), matrix(right)
	if !a.Block.IsScalar() || !b.Block.IsScalar() {
		multiply := func(r *csr.BlockAccumulator, i int) { r.AddProduct(&a, i, &b) }
		return result(csr.BuildBlocks(s.Direct(), a.Rows, b.Cols, a.Block.Times(b.Block), a.MeanLen()*rowCost(right), multiply, nil))
	}
	return build(s, a.Rows, b.Cols, a.MeanLen()*b.MeanLen(), func(r *csr.Accumulator, i int) {
		columns, values := a.Row(i)
		r.AddRows(columns, values, &b)
	})
}

// Galerkin makes each row of r·a and at once multiplies it by p, so that neither half of the product is ever stored.
func (stages) Galerkin(s *work.Scope, left, middle, right ops.Matrix) ops.Matrix {
	tmp := s.Direct()
	defer tmp.Close()
	restrict, a, p := matrix(left), matrix(middle), matrix(right)
	longest := min(restrict.MaxLen()*a.MaxLen(), a.Cols)
	if !p.Block.IsScalar() {
		halves, cost := csr.BlockAccumulators(tmp, a.Cols, restrict.Block), restrict.MeanLen()*a.MeanLen()*p.Block.Len()
		return result(csr.BuildBlocks(s.Direct(), restrict.Rows, p.Cols, restrict.Block.Times(p.Block), cost, func(r *csr.BlockAccumulator, i int) {
			halves[r.Worker].AddProduct(&restrict, i, &a)
			r.AddTaken(&halves[r.Worker], &p)
		}, func() { csr.MakeRoom(tmp, halves, longest) }))
	}
	halves := csr.Bounded(tmp, a.Cols, longest)
	return build(s, restrict.Rows, p.Cols, restrict.MeanLen()*a.MeanLen()*(1+p.MeanLen()/2), func(r *csr.Accumulator, i int) {
		half := &halves[r.Worker]
		columns, values := restrict.Row(i)
		half.AddRows(columns, values, &a)
		columns, values = half.Take()
		r.AddRows(columns, values, &p)
	})
}

func (st stages) Scale(values ops.Vec, m ops.Matrix, lefts, rights ops.Vec) {
	a, out, left, right := matrix(m), withValues(m, values), floats(lefts), floats(rights)
	height, width := a.Block.Rows(), a.Block.Cols()
	st.each(m, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			columns, from := a.Node(i)
			_, to := out.Node(i)
			for r := range height {
				row, scaled := from.Row(r), to.Row(r)
				for k, v := range row {
					if left != nil {
						v *= left[i*height+r]
					}
					if right != nil {
						v *= right[int(columns[k/width])*width+k%width]
					}
					scaled[k] = v
				}
			}
		}
	})
}

func (st stages) Enumerate(_ *work.Scope, v ops.Vec, which, first float64) int {
	if st.Failed() {
		return 0
	}
	label, n := floats(v), 0
	for i, l := range label {
		if l == which {
			label[i] = first + float64(n)
			n++
		}
	}
	return n
}

func (st stages) Tentative(s *work.Scope, cols int, labels, v ops.Vec, block ops.Block) ops.Matrix {
	s = s.Direct()
	label, weights, offsets := floats(labels), floats(v), work.Make[int32](s, labels.Len+1)
	s.For(len(label), func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			offsets[i+1] = 0
			if label[i] >= 0 {
				offsets[i+1] = 1
			}
		}
	})
	p, size := csr.FromCounts(s, cols, offsets, block), block.Len()
	s.For(p.Rows, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			k := int(p.Offsets[i])
			if label[i] >= 0 {
				p.Columns[k], p.Values[k*size] = int32(label[i]), 1
				if weights != nil {
					copy(p.Values[k*size:][:size], weights[i*size:])
				}
			}
		}
	})
	return result(p)
}

func (stages) Colour(s *work.Scope, a ops.Matrix) ops.Colouring {
	c := csr.Colour(s.Direct(), matrix(a))
	return ops.Colouring{Of: intsAt(c.Of), Classes: csr.Classes(c, intsAt(c.Rows).Slice)}
}

func (stages) Triangular(s *work.Scope, a ops.Matrix, colour ops.Ints, nodeRows int, upper bool) ops.Matrix {
	return result(csr.Triangular(s.Direct(), matrix(a), ints(colour), nodeRows, upper))
}
