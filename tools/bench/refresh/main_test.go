package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sparse/gallery"
)

func TestRougheningKeepsSymmetryAndRowSumsAndRepeatsNoValue(t *testing.T) {
	smooth, err := gallery.Poisson3D(4)
	require.NoError(t, err)
	rough, err := roughen(smooth, 1)
	require.NoError(t, err)

	ones, want, got := slices.Repeat([]float64{1}, 64), make([]float64, 64), make([]float64, 64)
	require.NoError(t, smooth.MulVec(want, ones))
	require.NoError(t, rough.MulVec(got, ones))
	assert.InDeltaSlice(t, want, got, 1e-13)

	var dense [64][64]float64
	for i := range dense {
		for k := rough.Offsets()[i]; k < rough.Offsets()[i+1]; k++ {
			dense[i][rough.Columns()[k]] = rough.Values()[k]
		}
	}
	for i := range dense {
		for j := range i {
			require.Equal(t, dense[i][j], dense[j][i])
		}
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(rough.Values()))), (rough.Nonzeros()+64)/2)
}

func TestEveryModelConvergesBeforeAndAfterItsRefresh(t *testing.T) {
	for name := range models {
		for _, kind := range []string{"constant", "random"} {
			r, err := run([]string{name + ":12", kind})
			require.NoError(t, err, "%s %s", name, kind)
			assert.Positive(t, r.Iterations)
		}
	}
}
