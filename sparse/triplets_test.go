package sparse_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
)

func bits(values []float64) (all []uint64) {
	for _, v := range values {
		all = append(all, math.Float64bits(v))
	}
	return all
}

func TestTripletsAreSummedInTheOrderGivenByEveryRoute(t *testing.T) {
	// The order of a sum of these shows in its bits.
	value := rapid.SampledFrom([]float64{1, -1, 0.1, 1e17, -1e17, 0, math.Copysign(0, -1)})
	rapid.Check(t, func(t *rapid.T) {
		rows, cols, n := rapid.IntRange(1, 4).Draw(t, "rows"), rapid.IntRange(1, 4).Draw(t, "cols"), rapid.IntRange(0, 30).Draw(t, "triplets")
		i := rapid.SliceOfN(rapid.Int32Range(0, int32(rows-1)), n, n).Draw(t, "i")
		j := rapid.SliceOfN(rapid.Int32Range(0, int32(cols-1)), n, n).Draw(t, "j")
		values, other := rapid.SliceOfN(value, n, n).Draw(t, "values"), rapid.SliceOfN(value, n, n).Draw(t, "other")

		offsets, places := []int32{0}, make([]int32, n)
		var columns []int32
		var sums []float64
		for row := range int32(rows) {
			for col := range int32(cols) {
				seen := false
				for k, v := range values {
					if i[k] != row || j[k] != col {
						continue
					}
					if seen {
						sums[len(sums)-1] += v
					} else {
						columns, sums, seen = append(columns, col), append(sums, v), true
					}
					places[k] = int32(len(sums) - 1)
				}
			}
			offsets = append(offsets, int32(len(sums)))
		}

		before := []any{slices.Clone(i), slices.Clone(j), slices.Clone(values)}
		a, err := sparse.FromTriplets(rows, cols, i, j, values)
		require.NoError(t, err)
		require.Equal(t, before, []any{i, j, values}, "the caller's slices")
		require.Equal(t, offsets, a.Offsets())
		require.True(t, slices.Equal(columns, a.Columns()))
		require.Equal(t, bits(sums), bits(a.Values()))

		first, err := sparse.FromTriplets(rows, cols, i, j, other)
		require.NoError(t, err)
		again, err := first.WithValues(values)
		require.NoError(t, err)
		require.Equal(t, bits(sums), bits(again.Values()))

		var wide []int64
		for _, col := range j {
			wide = append(wide, int64(col)<<33)
		}
		part, err := sparse.RowsFromTriplets(rows, cols<<33, i, wide, other)
		require.NoError(t, err)
		compact, names := part.Compact()
		for e, col := range compact.Columns() {
			require.Equal(t, int64(columns[e])<<33, names[col])
		}

		for _, made := range []sparse.Matrix{first, again, part} {
			m, err := sparse.NewAssembly(made)
			require.NoError(t, err)
			require.Equal(t, places, m.Entries())
			entries := slices.Repeat([]float64{7}, len(sums))
			require.NoError(t, m.Sum(entries, values))
			require.Equal(t, bits(sums), bits(entries))
		}
	})
}

func TestBadTripletsAreNamed(t *testing.T) {
	for _, c := range []struct {
		rows   int
		i, j   []int32
		values []float64
		want   string
	}{
		{-1, nil, nil, nil, "the size is -1×2"},
		{math.MaxInt, nil, nil, nil, "the size is"},
		{2, []int32{0, 1}, []int32{0}, []float64{1, 1}, "2 rows, 1 columns and 2 values"},
		{2, []int32{0, 2}, []int32{0, 1}, []float64{1, 1}, "triplet 1 is at row 2, column 1, outside the 2×2 matrix counted from 0"},
		{2, []int32{0, 1}, []int32{-1, 1}, []float64{1, 1}, "triplet 0 is at row 0, column -1"},
		{2, []int32{0, 1}, []int32{1, 1}, []float64{1, math.NaN()}, "triplet 1, at row 1, column 1: the value is NaN"},
		{2, []int32{0, 0}, []int32{1, 1}, []float64{1e308, 1e308}, "row 0, column 1: the value is +Inf"},
	} {
		_, err := sparse.FromTriplets(c.rows, 2, c.i, c.j, c.values)
		assert.ErrorIs(t, err, device.ErrInvalid)
		assert.ErrorContains(t, err, c.want)
		var wide []int64
		for _, j := range c.j {
			wide = append(wide, int64(j))
		}
		_, err = sparse.RowsFromTriplets(c.rows, 2, c.i, wide, c.values)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestSumChecksItsArgumentsAndAllocatesNothing(t *testing.T) {
	a, err := sparse.FromTriplets(2, 2, []int32{1, 0, 1}, []int32{1, 0, 1}, []float64{1, 2, 3})
	require.NoError(t, err)
	m, err := sparse.NewAssembly(a)
	require.NoError(t, err)
	entries, values := make([]float64, 2), []float64{10, 20, 30}
	assert.Zero(t, testing.AllocsPerRun(10, func() { err = m.Sum(entries, values) }))
	require.NoError(t, err)
	assert.Equal(t, []float64{20, 40}, entries)

	assert.ErrorContains(t, m.Sum(entries, values[:2]), "sums 3 triplets into 2 entries, not 2 into 2")
	assert.ErrorContains(t, m.Sum(values[:2], values), "overwrite")
	assert.ErrorContains(t, m.Sum(entries, []float64{1, 1, math.Inf(1)}), "triplet 2: the value is +Inf")
	assert.ErrorContains(t, m.Sum(entries, []float64{1e308, 1, 1e308}), "triplet 0 and its repeats overflows")
	_, err = sparse.NewAssembly(nil)
	assert.ErrorIs(t, err, device.ErrInvalid)
	for _, empty := range []*sparse.Assembly{nil, {}} {
		assert.NoError(t, empty.Sum(nil, nil))
		assert.Empty(t, empty.Entries())
	}
}

func TestAMatrixThatHadNoTripletsMapsEachEntryToItself(t *testing.T) {
	a, err := gallery.Poisson2D(2)
	require.NoError(t, err)
	m, err := sparse.NewAssembly(a)
	require.NoError(t, err)
	entries := make([]float64, a.Nonzeros())
	require.NoError(t, m.Sum(entries, a.Values()))
	assert.Equal(t, a.Values(), entries)
}

// BenchmarkAssembly assembles bilinear elements on a 500² grid, from scratch and through the map.
func BenchmarkAssembly(b *testing.B) {
	const side = 500
	var i, j []int32
	for corner := range int32(side * (side - 1)) {
		nodes := [4]int32{corner, corner + 1, corner + side, corner + side + 1}
		for k := 0; k < 16 && corner%side < side-1; k++ {
			i, j = append(i, nodes[k/4]), append(j, nodes[k%4])
		}
	}
	values := slices.Repeat([]float64{1}, len(i))
	a, err := sparse.FromTriplets(side*side, side*side, i, j, values)
	require.NoError(b, err)
	m, err := sparse.NewAssembly(a)
	require.NoError(b, err)
	entries := make([]float64, a.Nonzeros())
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"FromTriplets", func() error { _, err := sparse.FromTriplets(side*side, side*side, i, j, values); return err }},
		{"WithValues", func() error { _, err := a.WithValues(values); return err }},
		{"Sum", func() error { return m.Sum(entries, values) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, c.run())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(i)), "ns/triplet")
		})
	}
}
