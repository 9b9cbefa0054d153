package mtx_test

import (
	"bytes"
	"io"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/sparse/mtx"
)

func TestWrittenMatricesComeBackBitForBit(t *testing.T) {
	value := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.Copysign(0, -1), math.MaxFloat64, math.SmallestNonzeroFloat64}))
	rapid.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(0, 5).Draw(t, "rows"), rapid.IntRange(0, 5).Draw(t, "cols")
		var i, j []int32
		var values []float64
		for k := range rows * cols {
			if rapid.Bool().Draw(t, "stored") {
				i, j, values = append(i, int32(k%rows)), append(j, int32(k/rows)), append(values, value.Draw(t, "value"))
			}
		}
		a, err := sparse.FromTriplets(rows, cols, i, j, values)
		require.NoError(t, err)
		var file bytes.Buffer
		require.NoError(t, mtx.Write(&file, a))
		back, err := mtx.Read(&file)
		require.NoError(t, err)
		require.Equal(t, expand(a), expand(back.Matrix))
		require.Equal(t, a.Offsets(), back.Matrix.Offsets())
		for k, v := range back.Matrix.Values() {
			require.Equal(t, a.Columns()[k], back.Matrix.Columns()[k])
			require.Equal(t, math.Float64bits(a.Values()[k]), math.Float64bits(v))
		}
	})
}

func TestARanksRowsAreWrittenWithTheColumnsOfTheWhole(t *testing.T) {
	part, err := sparse.RowsFromTriplets(2, 9, []int32{1, 0}, []int64{8, 3}, []float64{-0.5, 2})
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, mtx.Write(&file, part))
	assert.Equal(t, general+"2 9 2\n1 4 2e+00\n2 9 -5e-01\n", file.String())
}

func TestAFailedWriteIsReported(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	for _, side := range []int{1, 50} { // within the buffer, and past it
		a, err := gallery.Poisson2D(side)
		require.NoError(t, err)
		assert.ErrorIs(t, mtx.Write(w, a), io.ErrClosedPipe)
		assert.ErrorIs(t, mtx.Write(nil, a), device.ErrInvalid)
	}
	assert.ErrorIs(t, mtx.Write(io.Discard, nil), device.ErrInvalid)
}

func TestWrittenArraysComeBackBitForBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := &mtx.Array{Rows: rapid.IntRange(0, 4).Draw(t, "rows"), Cols: rapid.IntRange(0, 3).Draw(t, "cols")}
		a.Values = rapid.SliceOfN(rapid.Float64(), a.Rows*a.Cols, a.Rows*a.Cols).Draw(t, "values")
		var file bytes.Buffer
		require.NoError(t, mtx.WriteArray(&file, a))
		back, err := mtx.ReadArray(&file)
		require.NoError(t, err)
		require.Equal(t, a, back)
	})
}

func TestBadArraysAreNotWritten(t *testing.T) {
	var file bytes.Buffer
	assert.ErrorContains(t, mtx.WriteArray(&file, nil), "nil")
	assert.ErrorContains(t, mtx.WriteArray(&file, &mtx.Array{Rows: 2, Cols: 1}), "0 values do not make a 2×1 array")
	assert.ErrorContains(t, mtx.WriteArray(&file, &mtx.Array{Rows: 2, Cols: 1, Values: []float64{0, math.NaN()}}), "row 2, column 1 is NaN")
	assert.Zero(t, file.Len())
}
