package direct

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func TestKernelsAgreeWithTheirPlainTwins(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := range 50 {
		const ld = 53
		depth := 1 + n%7
		a, x := randomVector(rng, ld*depth), randomVector(rng, ld*depth)
		twins := func(fast, plain func(y []float64)) {
			got := randomVector(rng, 500)
			want := slices.Clone(got)
			fast(got)
			plain(want)
			require.InDeltaSlice(t, want, got, 1e-13)
		}
		twins(func(y []float64) { tile(y, ld, a, x, depth) }, func(y []float64) { tilePlain(y, ld, a, x, depth) })
		twins(func(y []float64) { gemv(y[:n], a, x, ld, depth) }, func(y []float64) { gemvPlain(y[:n], a, x, ld, depth) })
		twins(func(y []float64) { scale(y, x[:n], 3) }, func(y []float64) { scalePlain(y, x[:n], 3) })
		for _, width := range []int{tileRows, tileCols} {
			twins(func(y []float64) { pack(y, x[:n], 3, width, depth) }, func(y []float64) { packPlain(y, x[:n], 3, width, depth) })
		}
		require.InDelta(t, dotPlain(x[:n], a), dot(x[:n], a), 1e-13)
		x[n/2] = math.NaN()
		require.Equal(t, largestPlain(x[:n]), largest(x[:n]))
	}
}

// The fronts of a dense matrix span several panels and blocks of the product.
func TestLargeFrontsThatPivot(t *testing.T) {
	const n, cut = 640, 290
	rng := rand.New(rand.NewPCG(3, 4))
	for _, symmetric := range []bool{true, false} {
		d := mat.NewDense(n, n, randomVector(rng, n*n))
		a := Matrix{Pattern: Pattern{Offsets: []int32{0}}}
		for i := range n {
			for j := range n {
				if min(i, j) < cut && max(i, j) >= n-cut {
					continue
				}
				if symmetric {
					d.Set(j, i, d.At(i, j))
				}
				a.Columns, a.Values = append(a.Columns, int32(j)), append(a.Values, d.At(i, j))
			}
			a.Offsets = append(a.Offsets, int32(len(a.Columns)))
		}
		_, f := solves(t, open(t), a, Options{Symmetric: symmetric})
		require.Equal(t, !symmetric, f.LU)
	}
}

func BenchmarkAnalyseAndFactor(b *testing.B) {
	for name, r := range map[string]rows{"square": grid(316, 316, 1, 1), "cube": grid(36, 36, 36, 1)} {
		a := r.matrix()
		for kind, symmetric := range map[string]bool{"LDL": true, "LU": false} {
			b.Run(name+"/"+kind, func(b *testing.B) {
				s, flops := open(b), 0.0
				for b.Loop() {
					flops += Factor(s, Analyse(s, a, Options{Symmetric: symmetric}), a).Flops
					s.Clear()
				}
				b.ReportMetric(flops/b.Elapsed().Seconds()/1e9, "Gflop/s")
			})
		}
	}
}

// Two cliques hang on a third, and each has a last pivot that must be delayed, wherever in a panel that falls.
func TestADelayAtTheEdgeOfAPanel(t *testing.T) {
	s, rng := open(t), rand.New(rand.NewPCG(5, 6))
	for _, pivots := range []int{panel - 1, panel, panel + 1, 2 * panel} {
		k := pivots + 1
		r := newRows(2*k + 10)
		for i := range r {
			for j := range i {
				if i >= 2*k || i/k == j/k {
					r[i][j] = rng.NormFloat64()
					if i < 2*k && i%k == pivots {
						r[i][j] = 0
					}
					r[j][i] = r[i][j]
				}
			}
			if i >= 2*k || i%k != pivots {
				r[i][i] = 10
			}
		}
		for _, symmetric := range []bool{true, false} {
			_, f := solves(t, s, r.matrix(), Options{Symmetric: symmetric})
			require.Positive(t, f.Delayed)
		}
	}
}
