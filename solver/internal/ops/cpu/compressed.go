package cpu

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// compressed is the first cols columns of a matrix in compressed rows, for products. It is a view
// of any matrix, or a copy of a block matrix: a block's rows fill the vector unit with no slicing.
type compressed struct {
	csr.Matrix
	cols   int
	single []float32 // in place of Values, if they have been rounded
}

func (a *compressed) wrap() ops.SELL {
	return ops.SELL{Rows: a.Rows * a.Block.Rows(), Cols: a.cols * a.Block.Cols(), Layout: a}
}

// View implements ops.Viewer.
func (k *kernels) View(m ops.Matrix, cols int) ops.SELL {
	return (&compressed{Matrix: matrix(m), cols: cols}).wrap()
}

// copyBlocks is ToSELL for a block matrix.
func copyBlocks(s *work.Scope, m csr.Matrix, cols int, single bool) *compressed {
	a := &compressed{Matrix: m, cols: cols}
	a.Offsets, a.Columns, a.Values = clone(s, m.Offsets), clone(s, m.Columns), nil
	rounded := s.Sub()
	if single {
		a.single = work.Make[float32](rounded, len(m.Values))
		var wide atomic.Bool
		m.Each(s, func(_, lo, hi int) {
			for i := lo; i < hi && !wide.Load(); i++ {
				_, strip := m.Node(i)
				if !roundStrip(a.single[int(m.Offsets[i])*m.Block.Len():][:len(strip.Values)], strip) {
					wide.Store(true)
				}
			}
		})
		single = !wide.Load()
	}
	if !single {
		rounded.Close()
		a.single, a.Values = nil, clone(s, m.Values)
	}
	return a
}

// negligible is the share of its row's largest value below which one is what rounding has left of a zero.
const negligible = 0x1p-80

// roundStrip is toSingle for a node's rows, but sets to zero a negligible value that float32 cannot hold.
func roundStrip(single []float32, strip csr.Strip) bool {
	if toSingle(single, strip.Values) {
		return true
	}
	for row := range slices.Chunk(strip.Values, strip.Stride) {
		largest := largestOf(row)
		for k, v := range row {
			switch size := math.Abs(v); {
			case size < leastSingle && size <= negligible*largest:
				single[k] = 0
			case size >= leastSingle && size < mostSingle:
				single[k] = float32(v)
			default:
				return false
			}
		}
		single = single[len(row):]
	}
	return true
}

func clone[T work.Element](s *work.Scope, v []T) []T {
	c := work.Make[T](s, len(v))
	s.Split(len(v), 1, func(_, lo, hi int) { copy(c[lo:hi], v[lo:hi]) })
	return c
}

func (a *compressed) items() (n, cost int) { return a.Rows, a.MeanLen()*a.Block.Len() + 2 }

func (a *compressed) multiply(products []ops.Product, withDot bool, lo, hi int) (dot float64) {
	for group := range slices.Chunk(products, productsAtOnce) {
		if group[0].X.Type.Single() {
			dot = multiplyNodes[float32](a, group, withDot, lo, hi)
		} else {
			dot = multiplyNodes[float64](a, group, withDot, lo, hi)
		}
	}
	return dot
}

const (
	// productsAtOnce is how many products share each load of a block. Their sums fill the vector registers.
	productsAtOnce = 4
	// sumsAtOnce is how many elements of Ax are made before they are finished. No block has more rows.
	sumsAtOnce = 256
	sumsLen    = sumsAtOnce + 2 // the vector code writes rows in threes
)

type nodeSums [productsAtOnce][sumsLen]float64

func multiplyNodes[X float](a *compressed, products []ops.Product, withDot bool, lo, hi int) (dot float64) {
	var sums nodeSums
	height := a.Block.Rows()
	for step := sumsAtOnce / height; lo < hi; lo += step {
		end := min(lo+step, hi)
		rest := nodesSIMD(&sums, a, products, lo, end)
		for k := range products {
			p := &products[k]
			for i := rest; i < end; i++ {
				if a.single != nil {
					nodeTimes(sums[k][(i-lo)*height:], a, a.single, i, reals[X](p.X))
				} else {
					nodeTimes(sums[k][(i-lo)*height:], a, a.Values, i, reals[X](p.X))
				}
			}
			dot += finish[X](p, epilogueOf(p, withDot), lo*height, sums[k][:(end-lo)*height])
		}
	}
	return dot
}

// nodeTimes sets the first of sums to node i times x.
func nodeTimes[T, X float](sums []float64, a *compressed, values []T, i int, x []X) {
	columns, width := a.Columns[a.Offsets[i]:a.Offsets[i+1]], a.Block.Cols()
	values = values[int(a.Offsets[i])*a.Block.Len():]
	for r := range a.Block.Rows() {
		sum := 0.0
		for _, j := range columns {
			for c := 0; c < width && int(j) < a.cols; c++ {
				sum += times(values[c], x[int(j)*width+c])
			}
			values = values[width:]
		}
		sums[r] = sum
	}
}
