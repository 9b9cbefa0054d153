package sparse

import "math"

// MaxBlockSize is the most unknowns that a node can have.
const MaxBlockSize = 64

// blockOrder is how a matrix was given in block CSR. It is zero for one that came from its parts.
type blockOrder struct {
	size             int
	values, diagonal int     // the lengths of those slices
	sources          []int32 // where each scalar of the rows lies in the two, end to end; nil if they are in order
}

// NewBSR makes a matrix from block compressed sparse rows. All sizes and indices count blocks of
// blockSize×blockSize values, each stored by rows. Block row i has block k of values in column
// columns[k], for offsets[i] ≤ k < offsets[i+1]. diagonal, unless nil, has a further block for the diagonal of each
// block row. As in NewCSR, the slices are copied, columns may come in any order, and repeats are summed.
//
// With a block size of 1, this is NewCSR for any type.
func NewBSR[T Scalar](blockSize, cols int, offsets, columns []int32, values, diagonal []T) (*Typed[T], error) {
	return newBSR(blockSize, cols, 0, offsets, columns, values, diagonal, func(offsets, columns []int32, values []float64) (Matrix, error) {
		return NewCSR(len(offsets)-1, cols*blockSize, offsets, columns, values)
	})
}

// NewBSRRows is NewBSR for one rank's block rows, the first of which is row first of the whole.
func NewBSRRows[T Scalar](blockSize, cols, first int, offsets []int32, columns []int64, values, diagonal []T) (*Typed[T], error) {
	return newBSR(blockSize, cols, first, offsets, columns, values, diagonal, func(offsets []int32, columns []int64, values []float64) (Matrix, error) {
		return NewRows(cols*blockSize, offsets, columns, values)
	})
}

func newBSR[T Scalar, I int32 | int64](size, cols, first int, offsets []int32, columns []I, values, diagonal []T,
	scalars func(offsets []int32, columns []I, values []float64) (Matrix, error)) (*Typed[T], error) {
	if len(offsets) == 0 {
		offsets = []int32{0}
	}
	order := blockOrder{size: size, values: len(values), diagonal: len(diagonal)}
	if err := checkBlocks(order, cols, first, offsets, columns, diagonal != nil); err != nil {
		return nil, err
	}
	if size > 1 || len(diagonal) > 0 {
		offsets, columns, order.sources = expandBlocks(order, first, offsets, columns)
	}
	pattern, err := scalars(offsets, columns, make([]float64, len(columns)))
	if err != nil {
		return nil, err
	}
	return (&Typed[T]{re: pattern, blocks: order}).WithValues(values, diagonal)
}

func checkBlocks[I int32 | int64](b blockOrder, cols, first int, offsets []int32, columns []I, hasDiagonal bool) error {
	rows, size := len(offsets)-1, b.size
	switch {
	case size < 1 || size > MaxBlockSize:
		return invalid("the block size is %d, but must be from 1 to %d", size, MaxBlockSize)
	case cols < 0 || cols > math.MaxInt/size || int(I(cols*size)) != cols*size:
		return invalid("there cannot be %d columns of %d×%[2]d blocks", cols, size)
	case max(rows*size, b.values+b.diagonal) > MaxSize:
		return invalid("%d rows of %d×%[2]d blocks, with %d values, are over the limit of %d", rows, size, b.values+b.diagonal, MaxSize)
	case b.values != len(columns)*size*size:
		return invalid("%d blocks of %d×%[2]d need %d values, not %d", len(columns), size, len(columns)*size*size, b.values)
	case hasDiagonal && b.diagonal != rows*size*size:
		return invalid("the diagonal of %d rows of %d×%[2]d blocks needs %d values, not %d", rows, size, rows*size*size, b.diagonal)
	case b.diagonal > 0 && (first < 0 || first > cols-rows):
		return invalid("%d rows from row %d on have no diagonal in %d columns", rows, first, cols)
	}
	return checkRows(rows, cols, offsets, columns)
}

// expandBlocks returns the scalar rows of a block pattern, and where each of their values is to be found.
func expandBlocks[I int32 | int64](b blockOrder, first int, offsets []int32, columns []I) (starts []int32, scalars []I, sources []int32) {
	size := b.size
	starts, scalars, sources = []int32{0}, make([]I, 0, b.values+b.diagonal), make([]int32, 0, b.values+b.diagonal)
	add := func(column I, at int) {
		for c := range size {
			scalars, sources = append(scalars, column*I(size)+I(c)), append(sources, int32(at+c))
		}
	}
	for i := range (len(offsets) - 1) * size {
		node, pending := i/size, b.diagonal > 0
		for k := int(offsets[node]); k < int(offsets[node+1]); k++ {
			if pending && columns[k] > I(first+node) { // so rising columns still rise
				add(I(first+node), b.values+i*size)
				pending = false
			}
			add(columns[k], (k*size+i%size)*size)
		}
		if pending {
			add(I(first+node), b.values+i*size)
		}
		starts = append(starts, int32(len(scalars)))
	}
	return starts, scalars, sources
}
