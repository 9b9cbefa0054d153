package gonum_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/interop/gonum"
	"github.com/weir/weir/stream"
)

func upload(t *testing.T, m mat.Matrix, s *stream.Stream) *buffer.Buffer[float64] {
	t.Helper()
	b, err := gonum.Upload(m, s, nil)
	return testenv.Keep(t, b, err)
}

func TestEveryLayoutUploadsRowByRow(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		for name, m := range layouts() {
			b := upload(t, m, s)
			rows, cols := m.Dims()
			got, column := mat.NewDense(rows, cols, nil), new(mat.VecDense)
			require.NoError(t, gonum.Download(t.Context(), got, b, s))
			require.True(t, mat.Equal(m, got), name)
			require.NoError(t, gonum.Download(t.Context(), column, b, s))
			require.Equal(t, got.RawMatrix().Data, column.RawVector().Data, name)
		}
	})
}

func TestDownloadFillsOnlyItsView(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		m := mat.NewDense(4, 3, nil)
		b := upload(t, mat.NewVecDense(4, []float64{1, 2, 3, 4}), s)
		require.NoError(t, gonum.Download(t.Context(), m.Slice(1, 3, 0, 2).(*mat.Dense), b, s))
		require.NoError(t, gonum.Download(t.Context(), m.ColView(2).(*mat.VecDense), b, s))
		require.Equal(t, []float64{0, 0, 1, 1, 2, 2, 3, 4, 3, 0, 0, 4}, m.RawMatrix().Data)

		var empty mat.Dense
		require.NoError(t, gonum.Download(t.Context(), &empty, b, s))
		require.True(t, mat.Equal(m.ColView(2), &empty))
	})
}

func TestUploadKeepsEveryBit(t *testing.T) {
	s := testenv.Stream(t, testenv.Host(t))
	values := []float64{math.Copysign(0, -1), math.Inf(1), math.NaN()}
	got := new(mat.VecDense)
	require.NoError(t, gonum.Download(t.Context(), got, upload(t, mat.NewVecDense(3, values).T(), s), s))
	for i, v := range values {
		require.Equal(t, math.Float64bits(v), math.Float64bits(got.AtVec(i)))
	}
}

func TestBadCopiesAreErrors(t *testing.T) {
	s := testenv.Stream(t, testenv.Host(t))
	for _, m := range []mat.Matrix{nil, (*mat.VecDense)(nil), triplets{n: math.MaxInt}} {
		_, err := gonum.Upload(m, s, nil)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
	b, dst := upload(t, mat.NewDense(2, 2, nil), s), new(mat.VecDense)
	require.ErrorIs(t, gonum.Download(t.Context(), mat.NewDense(2, 3, nil), b, s), device.ErrInvalid)
	require.ErrorIs(t, gonum.Download(t.Context(), (*mat.Dense)(nil), b, s), device.ErrInvalid)
	require.ErrorIs(t, gonum.Download(t.Context(), dst, nil, s), device.ErrInvalid)
	require.NoError(t, b.Close())
	require.ErrorIs(t, gonum.Download(t.Context(), dst, b, s), device.ErrClosed)
	require.NoError(t, gonum.Download(t.Context(), dst, upload(t, new(mat.Dense), s), s))
	require.True(t, dst.IsEmpty())
}
