package direct

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func TestLevelFillAgreesWithADenseTableOfLevels(t *testing.T) {
	s, rng := open(t), rand.New(rand.NewPCG(1, 3))
	for round := range 60 {
		r, level := randomMatrix(rng, false), round%4
		a := r.matrix()
		for i, row := range r {
			for j := range row {
				row[j] = 0
			}
			row[i] = 0
			for k := range i {
				lower, ok := row[k]
				for j, upper := range r[k] {
					old, exists := row[j]
					if fill := lower + upper + 1; ok && j > k && fill <= float64(level) && (!exists || fill < old) {
						row[j] = fill
					}
				}
			}
		}
		require.Equal(t, r.matrix().Pattern, LevelFill(s, a.Pattern, level))
	}
}

// defect is LU - A.
func defect(a, lu Matrix) *mat.Dense {
	l, u := dense(lu), dense(lu)
	for i := range a.Rows() {
		clear(l.RawRowView(i)[i:])
		clear(u.RawRowView(i)[:i])
		l.Set(i, i, 1)
	}
	var d mat.Dense
	d.Mul(l, u)
	d.Sub(&d, dense(a))
	return &d
}

func TestILUTApproachesLUWithinItsFill(t *testing.T) {
	s, r := open(t), grid(12, 12, 1, 0.5)
	for i := 1; i < len(r); i++ {
		r[i][i-1] -= 0.3
	}
	a, before := r.matrix(), math.Inf(1)
	for _, c := range []struct {
		drop float64
		fill int
	}{{0.1, 0}, {0.01, 2}, {0.001, 6}, {0, math.MaxInt}} {
		lu := ILUT(s, a, c.drop, c.fill)
		for i := range int32(a.Rows()) {
			require.True(t, slices.IsSorted(lu.row(i)))
			require.LessOrEqual(t, (len(lu.row(i))-len(a.row(i))+1)/2, c.fill)
		}
		size := mat.Norm(defect(a, lu), 2)
		assert.Less(t, size, before/2)
		before = size
	}
	assert.Less(t, before, 1e-12)

	want := ILUT(s, a, 0.01, 2).Pattern
	for i, row := range r {
		for j := range row {
			row[j] *= math.Exp2(float64(i % 7 * 10))
		}
	}
	assert.Equal(t, want, ILUT(s, r.matrix(), 0.01, 2).Pattern, "scaled rows")
}

func TestILUTRaisesAZeroPivotAndNamesAnEmptyRow(t *testing.T) {
	s := open(t)
	assert.InDeltaSlice(t, []float64{1e-4, 1, 1e4, -1e4}, ILUT(s, rows{{1: 1}, {0: 1}}.matrix(), 0, 1).Values, 1e-9)
	assert.Equal(t, &SingularError{Row: 1, Structural: true}, s.Try(func() { ILUT(s, rows{{0: 1}, {}}.matrix(), 0, 1) }))
}
