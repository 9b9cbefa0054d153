package csr

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

func open(t *testing.T) *work.Scope {
	d := testenv.Host(t)
	s, m := testenv.Stream(t, d), mr.NewDevice(d)
	job := &work.Job{Stream: s, HostStream: s, Device: m, Host: m}
	job.Begin(t.Context())
	root := job.Root()
	t.Cleanup(func() {
		root.Close()
		require.NoError(t, job.End())
	})
	return root
}

func TestBuildMakesEveryRowHoweverTheSampleMisleads(t *testing.T) {
	const rows, cols, cost = 4000 * sampleGap, 64, 64
	sampled := func(i int) bool {
		lo := i - i%(partCost/cost)%sampleGap
		return i == lo+int(ops.Random(int64(lo))*sampleGap)
	}
	choose := func(when bool, yes, no int) int {
		if when {
			return yes
		}
		return no
	}
	for name, length := range map[string]func(i int) int{
		"even":          func(int) int { return 5 },
		"rising":        func(i int) int { return i * 10 / rows },
		"too high":      func(i int) int { return choose(sampled(i), 40, 1) },
		"too low":       func(i int) int { return choose(sampled(i), 0, 3) },
		"too low later": func(i int) int { return choose(i > rows/2 && !sampled(i), 9, 4) },
	} {
		t.Run(name, func(t *testing.T) {
			want := Matrix{Rows: rows, Cols: cols, Offsets: []int32{0}}
			for i := range rows {
				for k := range length(i) {
					want.Columns, want.Values = append(want.Columns, int32((i+k)%cols)), append(want.Values, float64(i-k))
				}
				want.Offsets = append(want.Offsets, int32(len(want.Columns)))
			}
			fill := func(r *Accumulator, i int) { r.AddRow(1, &want, i) }
			mostRows := func(lo, hi int, counts, columns []int32, values []float64) (next, entries int) {
				for ; lo < hi && lo%7 != 0 && entries+want.Len(lo) <= len(columns); lo++ {
					c, v := want.Row(lo)
					copy(values[entries:], v)
					counts[lo], entries = int32(len(c)), entries+copy(columns[entries:], c)
				}
				return lo, entries
			}
			for _, fast := range []FastRows{nil, mostRows} {
				s := open(t)
				got := BuildFast(s, rows, cols, cost, fill, fast)
				require.NoError(t, s.Err())
				require.True(t, slices.Equal(want.Offsets, got.Offsets), "offsets")
				require.True(t, slices.Equal(want.Columns, got.Columns), "columns")
				require.True(t, slices.Equal(want.Values, got.Values), "values")
			}
		})
	}
}
