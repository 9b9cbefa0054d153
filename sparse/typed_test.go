package sparse_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sparse"
)

// cellsOf finds a's values, by rows, from the products of its parts with unit vectors.
func cellsOf[T sparse.Scalar](t *testing.T, a *sparse.Typed[T]) []complex128 {
	rows, cols := a.Dims()
	cells, y := make([]complex128, rows*cols), make([]float64, rows)
	re, im := a.Parts()
	for p, part := range []sparse.Matrix{re, im} {
		for j := 0; j < cols && part != nil; j++ {
			x := make([]float64, cols)
			x[j] = 1
			require.NoError(t, part.MulVec(y, x))
			for i, v := range y {
				cells[i*cols+j] += []complex128{1, 1i}[p] * complex(v, 0)
			}
		}
	}
	return cells
}

// blocksAreSummed tries random blocks, in any order and with repeats, against a dense sum. from rounds nothing, as the values are small whole numbers.
func blocksAreSummed[T sparse.Scalar](t *testing.T, unit complex128, from func(complex128) T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		size, rows, first, apart := 1+rng.IntN(3), rng.IntN(4), rng.IntN(2), rng.IntN(2) == 0
		cols := first + rows + 1
		offsets, short, long := []int32{0}, []int32{}, []int64{}
		for range rows {
			for range rng.IntN(4) {
				j := rng.IntN(cols)
				short, long = append(short, int32(j)), append(long, int64(j))
			}
			offsets = append(offsets, int32(len(short)))
		}
		draw := func() (values, diagonal []T, cells []complex128) {
			cells = make([]complex128, rows*cols*size*size)
			add := func(to *[]T, i, j int) {
				for k := range size * size {
					v := complex(float64(rng.IntN(9)), 0) + unit*complex(float64(rng.IntN(9)), 0)
					*to = append(*to, from(v))
					cells[(i*size+k/size)*cols*size+j*size+k%size] += v
				}
			}
			for i := range rows {
				for _, j := range short[offsets[i]:offsets[i+1]] {
					add(&values, i, int(j))
				}
				if apart {
					add(&diagonal, i, first+i)
				}
			}
			return values, diagonal, cells
		}
		values, diagonal, want := draw()
		a, err := sparse.NewBSRRows(size, cols, first, offsets, long, values, diagonal)
		if first == 0 {
			a, err = sparse.NewBSR(size, cols, offsets, short, values, diagonal)
		}
		require.NoError(t, err)
		values, diagonal, next := draw()
		b, err := a.WithValues(values, diagonal)
		require.NoError(t, err)
		require.Equal(t, want, cellsOf(t, a))
		require.Equal(t, next, cellsOf(t, b))
		require.Equal(t, size, b.BlockSize())
	}
}

func TestBlocksOfEveryTypeAreSummedInPlace(t *testing.T) {
	blocksAreSummed(t, 1, func(z complex128) float64 { return real(z) })
	blocksAreSummed(t, 1, func(z complex128) float32 { return float32(real(z)) })
	blocksAreSummed(t, 1i, func(z complex128) complex128 { return z })
	blocksAreSummed(t, 1i, func(z complex128) complex64 { return complex64(z) })
}

func TestPartsAreRoundedAndKeepTheirTriplets(t *testing.T) {
	re, err := sparse.FromTriplets(1, 2, []int32{0, 0, 0}, []int32{1, 0, 1}, []float64{1, 0.1, 2})
	require.NoError(t, err)
	a, err := sparse.FromParts[complex64](re, nil)
	require.NoError(t, err)
	assert.Equal(t, []complex128{complex128(complex64(0.1)), 3}, cellsOf(t, a))
	assert.Equal(t, []float64{0.1, 3}, re.Values(), "the part is left as it was")
	a, err = a.WithValues([]complex64{1i, 5, 2i}, nil)
	require.NoError(t, err)
	assert.Equal(t, []complex128{5, 3i}, cellsOf(t, a))

	var none *sparse.Typed[complex64]
	assert.Empty(t, cellsOf(t, none))
	assert.Equal(t, [2]int{0, 1}, [2]int{none.Nonzeros(), none.BlockSize()})
}

func TestBadBlocksAndPartsAreNamed(t *testing.T) {
	refusal := func(_ any, err error) error { return err }
	offsets, columns, block := []int32{0, 1}, []int32{0}, []float64{1, 2, 3, 4}
	one, err := sparse.NewCSR(1, 2, offsets, columns, []float64{1e39})
	require.NoError(t, err)
	wider, err := sparse.NewCSR(1, 3, offsets, columns, []float64{1})
	require.NoError(t, err)
	z, err := sparse.NewBSR(1, 1, offsets, columns, []complex128{1i}, nil)
	require.NoError(t, err)
	for want, err := range map[string]error{
		"block size is 0":                    refusal(sparse.NewBSR(0, 1, offsets, columns, block, nil)),
		"block size is 65":                   refusal(sparse.NewBSR(65, 1, offsets, columns, block, nil)),
		"cannot be 1073741824 columns":       refusal(sparse.NewBSR(2, 1<<30, offsets, columns, block, nil)),
		"need 4 values, not 3":               refusal(sparse.NewBSR(2, 1, offsets, columns, block[1:], nil)),
		"needs 4 values, not 1":              refusal(sparse.NewBSR(2, 1, offsets, columns, block, block[3:])),
		"row 0: columns[0] is 1":             refusal(sparse.NewBSR(2, 1, offsets, []int32{1}, block, nil)),
		"offsets[1] is 2":                    refusal(sparse.NewBSR(2, 1, []int32{0, 2}, columns, block, nil)),
		"row 1, column 0: the value is NaN":  refusal(sparse.NewBSR(2, 1, offsets, columns, []float64{1, 2, math.NaN(), 4}, nil)),
		"from row 1 on have no diagonal":     refusal(sparse.NewBSRRows(2, 1, 1, offsets, []int64{0}, block, block)),
		"+Inf in single precision":           refusal(sparse.FromParts[float32](one, nil)),
		"float64 has no imaginary part":      refusal(sparse.FromParts[float64](one, one)),
		"does not have the pattern":          refusal(sparse.FromParts[complex128](one, wider)),
		"not a *CSR or a *Rows":              refusal(sparse.FromParts[complex128](z, nil)),
		"2 values and 0 on the diagonal":     refusal(z.WithValues([]complex128{1, 2}, nil)),
		"product of a complex matrix is not": z.MulVec([]float64{0}, []float64{0}),
	} {
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, device.ErrInvalid, want)
	}
}
