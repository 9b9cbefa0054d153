package csr

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryWayOfLiningUpGivesTheRowsTimesTheirScales(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a := Matrix{Rows: 200, Offsets: []int32{0}}
	for range a.Rows {
		for range random.IntN(1 + []int{3, 9, 40, 2 * batch}[random.IntN(31)/10]) {
			a.Columns, a.Values = append(a.Columns, random.Int32()), append(a.Values, random.NormFloat64())
		}
		a.Offsets = append(a.Offsets, int32(len(a.Columns)))
	}
	for range 300 {
		rows, scales := make([]int32, 1+random.IntN(60)), []float64{}
		want := line{}
		taken, entries := -1, 0
		for p := range rows {
			rows[p], scales = random.Int32N(int32(a.Rows)), append(scales, random.NormFloat64())
			columns, values := a.Row(int(rows[p]))
			if taken < 0 && (entries+len(columns) > batch || int(a.Offsets[rows[p]+1])+stride > len(a.Columns)) {
				taken = p
			}
			for k := 0; k < len(columns) && taken < 0; k, entries = k+1, entries+1 {
				want.columns[entries], want.values[entries] = columns[k], scales[p]*values[k]
			}
		}
		if taken < 0 {
			taken = len(rows)
		}
		for _, way := range []func(*line, []int32, []float64, *Matrix) (int, int){lineUp, lineUpPlain} {
			var got line
			gotTaken, gotEntries := way(&got, rows, scales, &a)
			require.Equal(t, []int{taken, entries}, []int{gotTaken, gotEntries})
			require.Equal(t, want.columns[:entries], got.columns[:entries])
			require.Equal(t, want.values[:entries], got.values[:entries])
		}
	}
}

func TestEveryWayOfAddingALineKeepsTheColumnsInOrderOfArrival(t *testing.T) {
	const cols = 50
	random := rand.New(rand.NewPCG(5, 6))
	for _, way := range []func(*Accumulator, int){(*Accumulator).addLine, (*Accumulator).addLinePlain} {
		r := Accumulator{
			sums:    slices.Repeat([]float64{math.Float64frombits(absent)}, cols),
			columns: make([]int32, cols+stride), values: make([]float64, cols), line: new(line),
		}
		for range 300 {
			wantColumns, sums := []int32{}, map[int32]float64{}
			for range 1 + random.IntN(3) {
				entries := []int{random.IntN(3 * stride), batch}[random.IntN(10)/9]
				for p := range entries {
					// Sums that cancel, and zeros of either sign, must not make a column look new.
					j, v := random.Int32N(cols), []float64{1, -1, 0, math.Copysign(0, -1)}[random.IntN(4)]
					if _, old := sums[j]; !old {
						wantColumns = append(wantColumns, j)
					}
					r.line.columns[p], r.line.values[p], sums[j] = j, v, sums[j]+v
				}
				way(&r, entries)
			}
			columns, values := r.Take()
			require.Equal(t, wantColumns, columns)
			for k, j := range columns {
				require.Equal(t, math.Float64bits(sums[j]), math.Float64bits(values[k]))
				require.Nil(t, r.Find(j))
			}
		}
	}
}
