package direct

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/work"
)

func open(t testing.TB) *work.Scope {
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

// rows is a matrix under construction.
type rows []map[int]float64

func newRows(n int) rows {
	r := make(rows, n)
	for i := range r {
		r[i] = map[int]float64{}
	}
	return r
}

func (r rows) matrix() Matrix {
	a := Matrix{Pattern: Pattern{Offsets: []int32{0}}}
	for _, row := range r {
		for _, j := range slices.Sorted(maps.Keys(row)) {
			a.Columns, a.Values = append(a.Columns, int32(j)), append(a.Values, row[j])
		}
		a.Offsets = append(a.Offsets, int32(len(a.Columns)))
	}
	return a
}

// grid is the Laplacian of a box with free ends, plus shift times the identity.
func grid(nx, ny, nz int, shift float64) rows {
	r := newRows(nx * ny * nz)
	for i := range r {
		r[i][i] += shift
		for _, axis := range [][2]int{{1, nx}, {nx, ny}, {nx * ny, nz}} {
			j := i + axis[0]
			if i/axis[0]%axis[1]+1 < axis[1] {
				r[i][j], r[j][i] = -1, -1
				r[i][i]++
				r[j][j]++
			}
		}
	}
	return r
}

func randomVector(rng *rand.Rand, n int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = rng.NormFloat64()
	}
	return x
}

func multiply(a Matrix, x []float64) []float64 {
	y := make([]float64, len(x))
	for i := range y {
		columns, values := a.entries(int32(i))
		for k, j := range columns {
			y[i] += values[k] * x[j]
		}
	}
	return y
}

// backwardError is the largest |b - Ax|ᵢ / (‖aᵢ‖₁‖x‖∞ + |bᵢ|).
func backwardError(a Matrix, x, b []float64) (worst float64) {
	size := largestPlain(x)
	for i, ax := range multiply(a, x) {
		_, values := a.entries(int32(i))
		bound := math.Abs(b[i]) + math.SmallestNonzeroFloat64
		for _, v := range values {
			bound += math.Abs(v) * size
		}
		worst = max(worst, math.Abs(b[i]-ax)/bound)
	}
	return worst
}

// solves factors a, and requires a small backward error for a consistent right-hand side.
func solves(t *testing.T, s *work.Scope, a Matrix, o Options) (*Analysis, *Factors) {
	t.Helper()
	an := Analyse(s, a, o)
	f := Factor(s, an, a)
	require.NoError(t, s.Err())
	b := multiply(a, randomVector(rand.New(rand.NewPCG(1, 2)), a.Rows()))
	x := make([]float64, len(b))
	f.Solve(x, b)
	require.Less(t, backwardError(a, x, b), 1e-7)
	require.Less(t, backwardError(a, refined(f, a, b), b), 1e-13)
	return an, f
}

// refined solves with one step of iterative refinement.
func refined(f *Factors, a Matrix, b []float64) []float64 {
	x := make([]float64, len(b))
	for range 2 {
		r := floats.SubTo(make([]float64, len(b)), b, multiply(a, x))
		f.Solve(r, r)
		floats.Add(x, r)
	}
	return x
}
