package solver_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// No call returns a prolongator, but one can be read off from outside. With no
// smoother, a cycle is B = P(PᵀAP)⁻¹Pᵀ, whose rows combine as those of P do. If A's
// diagonal dominates, a fine row of P has positive weights that sum to less than
// 1, and in an aggregate all rows are the same. So the coarse points are the
// corners of the hull of B's rows, which pivoting on the longest row finds.

// correction is B for a hierarchy of so many levels.
func correction(t *testing.T, r *solver.Resources, a *sparse.CSR, c solver.AMGConfig, levels int) (*mat.Dense, []solver.Level) {
	t.Helper()
	c.MaxLevels, c.CoarseRows, c.Smoother = levels, 1, &solver.Config{Method: solver.None}
	in := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: c})
	require.Len(t, in.Hierarchy().Levels, levels)
	return in.step(t), in.Hierarchy().Levels
}

// corners returns the rows of b, in order, of which the others are combinations, and the weights.
func corners(b *mat.Dense) (points []int, p *mat.Dense) {
	n, _ := b.Dims()
	for rest, size := mat.DenseCopyOf(b), mat.Norm(b, 2); ; {
		lengths := make([]float64, n)
		for i := range n {
			lengths[i] = floats.Norm(rest.RawRowView(i), 2)
		}
		longest := floats.MaxIdx(lengths)
		if lengths[longest] < 1e-9*size {
			break
		}
		points = append(points, longest)
		u := floats.ScaleTo(make([]float64, n), 1/lengths[longest], rest.RawRowView(longest))
		for i := range n {
			floats.AddScaled(rest.RawRowView(i), -floats.Dot(rest.RawRowView(i), u), u)
		}
	}
	slices.Sort(points)
	basis := build(n, len(points), func(j, c int) float64 { return b.At(points[c], j) })
	return points, mat.DenseCopyOf(divide(basis, b.T()).T())
}

// prolongator returns the coarse points and the interpolation of a's first coarsening.
func prolongator(t *testing.T, r *solver.Resources, a *sparse.CSR, c solver.AMGConfig) (points []int, p *mat.Dense) {
	t.Helper()
	b, levels := correction(t, r, a, c, 2)
	points, p = corners(b)
	require.Len(t, points, levels[1].Rows)
	requireClose(t, product(p, divide(product(p.T(), toDense(a), p), p.T())), b, "the coarse matrix is not Galerkin's")
	return points, p
}

// aggregatesOf lists the rows in each column of p, which must have a single 1 in every row.
func aggregatesOf(t *testing.T, p *mat.Dense) (aggregates [][]int) {
	t.Helper()
	n, count := p.Dims()
	aggregates = make([][]int, count)
	for i := range n {
		row := p.RawRowView(i)
		require.InDeltaSlice(t, []float64{1, 1}, []float64{floats.Max(row), floats.Norm(row, 1)}, 1e-6, "row %d", i)
		aggregates[floats.MaxIdx(row)] = append(aggregates[floats.MaxIdx(row)], i)
	}
	slices.SortFunc(aggregates, slices.Compare)
	return aggregates
}

// network has −w for each link {i, j, w}, both ways, and the same diagonal in every row.
func network(n int, links ...[3]int) *sparse.CSR {
	return assemble(n, func(i int, add func(int, float64)) {
		add(i, 100)
		for _, l := range links {
			if l[0] == i || l[1] == i {
				add(l[0]+l[1]-i, -float64(l[2]))
			}
		}
	})
}

func TestPairingFollowsTheHeaviestLinks(t *testing.T) {
	var ruler [][3]int // a chain whose links weaken at every second, fourth and eighth row
	for i := range 15 {
		ruler = append(ruler, [3]int{i, i + 1, []int{40, 30, 40, 20, 40, 30, 40, 10}[i%8]})
	}
	runs := func(size int) (aggregates [][]int) {
		return slices.Collect(slices.Chunk([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, size))
	}
	// Four pairs in a ring, joined across by one link of 15, and down by two of 10.
	ring := network(8, [][3]int{{0, 1, 40}, {2, 3, 40}, {4, 5, 40}, {6, 7, 40}, {1, 2, 15}, {5, 6, 15}, {0, 4, 10}, {1, 5, 10}, {2, 6, 10}, {3, 7, 10}}...)
	square := network(4, [][3]int{{0, 1, -40}, {2, 3, -40}, {0, 2, 30}, {1, 3, 30}}...)
	// Two pairs, and two rows left over. Row 5 leans a little to the pair that row 4 must join.
	leftovers := network(6, [][3]int{{0, 1, 40}, {2, 3, 40}, {0, 4, 30}, {1, 5, 20}, {2, 5, 18}}...)

	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, c := range []struct {
			name   string
			a      *sparse.CSR
			config solver.AMGConfig
			want   [][]int
		}{
			{"size 2", network(16, ruler...), solver.AMGConfig{Coarsening: solver.Size2}, runs(2)},
			{"size 4", network(16, ruler...), solver.AMGConfig{Coarsening: solver.Size4}, runs(4)},
			{"size 8", network(16, ruler...), solver.AMGConfig{Coarsening: solver.Size8}, runs(8)},
			{"one pass", network(16, ruler...), solver.AMGConfig{Coarsening: solver.MultiPairwise, Passes: 1}, runs(2)},
			{"three passes", network(16, ruler...), solver.AMGConfig{Coarsening: solver.MultiPairwise}, runs(8)},
			{"size 4 takes the heaviest link", ring, solver.AMGConfig{Coarsening: solver.Size4}, [][]int{{0, 1, 2, 3}, {4, 5, 6, 7}}},
			{"multi-pairwise sums the links", ring, solver.AMGConfig{Coarsening: solver.MultiPairwise, Passes: 2}, [][]int{{0, 1, 4, 5}, {2, 3, 6, 7}}},
			{"by magnitude", square, solver.AMGConfig{Coarsening: solver.Size2}, [][]int{{0, 1}, {2, 3}}},
			{"by sign", square, solver.AMGConfig{Coarsening: solver.Size2, SignedWeights: true}, [][]int{{0, 2}, {1, 3}}},
			{"join strongest", leftovers, solver.AMGConfig{Coarsening: solver.Size2}, [][]int{{0, 1, 4, 5}, {2, 3}}},
			{"join balanced", leftovers, solver.AMGConfig{Coarsening: solver.Size2, Singletons: solver.JoinBalanced}, [][]int{{0, 1, 4}, {2, 3, 5}}},
			{"keep", leftovers, solver.AMGConfig{Coarsening: solver.Size2, Singletons: solver.KeepSingletons}, [][]int{{0, 1}, {2, 3}, {4}, {5}}},
		} {
			t.Run(c.name, func(t *testing.T) {
				_, p := prolongator(t, r, c.a, c.config)
				assert.Equal(t, c.want, aggregatesOf(t, p))
			})
		}
	})
}

func TestSmoothedAggregationIsOneJacobiStepOnConstantAggregates(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := poisson2D(6)
		b, _ := correction(t, open(t, d, solver.Options{}), a, solver.AMGConfig{}, 2)
		dense := toDense(a)
		jacobi, missed := divide(diagonalOf(dense), dense), combined(1, identity(36), -1, product(b, dense))
		// The coarse space holds 1 − ωD⁻¹A·1, which gives ω.
		omega := divide(product(missed, jacobi, columnsOf(ones(a))), product(missed, columnsOf(ones(a)))).At(0, 0)
		assert.InEpsilon(t, 4/(3*(1+math.Cos(math.Pi/7))), omega, 0.15)
		undo := inverse(combined(1, identity(36), -omega, jacobi))
		_, tentative := corners(product(undo, b, undo.T()))
		for _, members := range aggregatesOf(t, tentative) {
			assert.GreaterOrEqual(t, len(members), 3, "an aggregate is a point, its neighbours and perhaps theirs")
		}
	})
}

func TestSmoothedAggregationRepresentsItsNearNullSpaceOnEveryLevel(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		// Smoothing only shortens an eigenvector, so the coarse space must hold it exactly.
		r, a := open(t, d, solver.Options{}), chain(30)
		waves := build(2, 30, func(k, i int) float64 { return math.Sin(math.Pi * float64((k+1)*(i+1)) / 31) })
		missed := func(z []float64, o ...solver.MatrixOption) float64 {
			c := solver.AMGConfig{MaxLevels: 2, CoarseRows: 1, Smoother: &solver.Config{Method: solver.None}}
			in := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: c}, o...)
			require.Len(t, in.Hierarchy().Levels, 2)
			return distance(columnsOf(z), columnsOf(in.after(t, 1, times(a, z))))
		}
		first, second := waves.RawRowView(0), waves.RawRowView(1)
		assert.Greater(t, missed(first), 1e-4)
		assert.Less(t, missed(first, solver.WithNearNullSpace(first)), 1e-10)
		assert.Greater(t, missed(second, solver.WithNearNullSpace(first)), 1e-4)
		assert.Less(t, missed(plus(first, 2, second), solver.WithNearNullSpace(first, second)), 1e-10)

		// A true null vector is not even shortened. D·A·D has 1/d where A has the constant.
		units := noise(36, 1)
		z := make([]float64, 36)
		for i, u := range units {
			z[i] = math.Exp(-u / 4)
		}
		singular := mapped(flow{n: 6, neumann: true}.matrix(), func(i, j int, v float64) float64 { return v / z[i] / z[j] })
		c := solver.AMGConfig{MaxLevels: 3, CoarseRows: 1, Smoother: &solver.Config{Method: solver.None}}
		in := setUpIn(t, r, shifted(singular, 1e-7), solver.Config{Method: solver.AMG, AMG: c}, solver.WithNearNullSpace(z))
		require.Len(t, in.Hierarchy().Levels, 3)
		assert.Less(t, distance(columnsOf(z), columnsOf(in.after(t, 1, times(in.a, z)))), 1e-5)
	})
}

func TestSmoothedAggregationFollowsOnlyTheLinksAboveItsThreshold(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	a := mapped(poisson2D(6), func(i, j int, v float64) float64 { // lines along x, with a tenth as much between them
		if i/6 != j/6 {
			return v / 10
		}
		return v - 1.8*float64(max(0, 1-(i-j)*(i-j)))
	})
	for threshold, alongLines := range map[float64]bool{0.25: true, 0.05: false} {
		b, _ := correction(t, r, a, solver.AMGConfig{StrengthThreshold: &threshold}, 2)
		// If every aggregate lies in one line, so does a vector of the coarse space.
		points, _ := corners(b)
		inLines := 0
		for line := range 6 {
			elsewhere, _ := corners(keep(b, func(i, _ int) bool { return i/6 != line }))
			inLines += len(points) - len(elsewhere)
		}
		assert.Equal(t, alongLines, inLines == len(points), "threshold %v", threshold)
	}
}

// splitting is a matrix with its coarse points, for the interpolations of the textbooks.
type splitting struct {
	a      *mat.Dense
	theta  float64
	points []int
}

func (s splitting) size() int         { return s.a.RawMatrix().Rows }
func (s splitting) coarse(i int) bool { return slices.Contains(s.points, i) }

// strong lists the points that i depends on.
func (s splitting) strong(i int) (list []int) {
	row := s.a.RawRowView(i)
	for j, v := range row {
		if v < 0 && v <= s.theta*floats.Min(row) {
			list = append(list, j)
		}
	}
	return list
}

func (s splitting) strongCoarse(i int) []int {
	return slices.DeleteFunc(s.strong(i), func(j int) bool { return !s.coarse(j) })
}

func (s splitting) injection() *mat.Dense {
	return keep(build(s.size(), len(s.points), func(_, _ int) float64 { return 1 }), func(i, c int) bool { return s.points[c] == i })
}

// standard is Ruge and Stüben's formula or, if extended, De Sterck, Falgout, Nolting and Yang's extended+i.
func (s splitting) standard(extended bool) *mat.Dense {
	p := s.injection()
	for i := range s.size() {
		if s.coarse(i) {
			continue
		}
		from := s.strongCoarse(i)
		fine := slices.DeleteFunc(s.strong(i), s.coarse)
		if extended {
			for _, k := range fine {
				from = append(from, s.strongCoarse(k)...)
			}
			from = slices.Compact(slices.Sorted(slices.Values(append(from, i))))
		}
		// Each strong fine neighbour's link is shared out, and what is left off the set joins the diagonal.
		row := mat.Row(nil, i, s.a)
		for _, k := range fine {
			total := 0.0
			for _, j := range from {
				total += s.a.At(k, j)
			}
			if total != 0 {
				for _, j := range from {
					row[j] += row[k] * s.a.At(k, j) / total
				}
				row[k] = 0
			}
		}
		pivot := floats.Sum(row)
		from = slices.DeleteFunc(from, func(j int) bool { return j == i })
		for _, j := range from {
			pivot -= row[j]
		}
		for _, j := range from {
			p.Set(i, slices.Index(s.points, j), -row[j]/pivot)
		}
	}
	return p
}

// multipass is Stüben's: direct interpolation from the points that earlier passes have reached.
func (s splitting) multipass() *mat.Dense {
	p := s.injection()
	for range s.size() {
		known := mat.DenseCopyOf(p)
		reached := func(i int) bool { return floats.Sum(known.RawRowView(i)) != 0 }
		for i := range s.size() {
			if reached(i) {
				continue
			}
			from, total := slices.DeleteFunc(s.strong(i), func(j int) bool { return !reached(j) }), 0.0
			for _, j := range from {
				total += s.a.At(i, j)
			}
			for _, j := range from {
				floats.AddScaled(p.RawRowView(i), (1-floats.Sum(s.a.RawRowView(i))/s.a.At(i, i))*s.a.At(i, j)/total, known.RawRowView(j))
			}
		}
	}
	return p
}

// truncated keeps each row's largest weights, and its sum.
func truncated(p *mat.Dense, most int, factor float64) *mat.Dense {
	n, _ := p.Dims()
	q := keep(p, func(i, j int) bool {
		sorted := slices.SortedFunc(slices.Values(p.RawRowView(i)), func(a, b float64) int { return cmp.Compare(b, a) })
		return p.At(i, j) >= max(sorted[min(most, len(sorted))-1], factor*sorted[0])
	})
	for i := range n {
		floats.Scale(floats.Sum(p.RawRowView(i))/floats.Sum(q.RawRowView(i)), q.RawRowView(i))
	}
	return q
}

func TestClassicalInterpolationsMatchTheirFormulas(t *testing.T) {
	distance1 := func(s splitting) *mat.Dense { return s.standard(false) }
	distance2 := func(s splitting) *mat.Dense { return s.standard(true) }
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), rough(6, true)
		for _, c := range []struct {
			name   string
			config solver.AMGConfig
			want   func(splitting) *mat.Dense
		}{
			{"distance 1", solver.AMGConfig{Interpolation: solver.Distance1}, distance1},
			{"distance 2", solver.AMGConfig{}, distance2},
			{"distance 2 under HMIS", solver.AMGConfig{Coarsening: solver.HMIS}, distance2},
			{"another threshold", solver.AMGConfig{StrengthThreshold: new(0.6)}, distance2},
			{"multipass", solver.AMGConfig{Interpolation: solver.Multipass}, splitting.multipass},
			{"aggressive", solver.AMGConfig{AggressiveLevels: 1}, splitting.multipass},
			{"two weights", solver.AMGConfig{MaxWeights: 2}, func(s splitting) *mat.Dense { return truncated(distance2(s), 2, 0) }},
			{"large weights", solver.AMGConfig{TruncationFactor: 0.3}, func(s splitting) *mat.Dense { return truncated(distance2(s), 36, 0.3) }},
		} {
			t.Run(c.name, func(t *testing.T) {
				c.config.Coarsening = cmp.Or(c.config.Coarsening, solver.PMIS)
				points, p := prolongator(t, r, a, c.config)
				s := splitting{toDense(a), *cmp.Or(c.config.StrengthThreshold, new(0.25)), points}
				requireClose(t, c.want(s), p)
				if c.config.AggressiveLevels == 0 {
					requireDistinct(t, distance1(s), distance2(s), s.multipass(), truncated(distance2(s), 2, 0), truncated(distance2(s), 36, 0.3))
				}
			})
		}
	})
}

func TestClassicalSplittingsSpaceTheirCoarsePoints(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a := open(t, d, solver.Options{}), shifted(chain(41), 0.1)
		gaps := func(c solver.AMGConfig) (seen []int) {
			points, _ := prolongator(t, r, a, c)
			for k, i := range points[1:] {
				seen = append(seen, i-points[k])
			}
			return slices.Compact(slices.Sorted(slices.Values(seen)))
		}
		assert.Equal(t, []int{2}, gaps(solver.AMGConfig{Coarsening: solver.HMIS}), "Ruge and Stüben's pass takes every other point")
		assert.Equal(t, []int{2, 3}, gaps(solver.AMGConfig{Coarsening: solver.PMIS}), "a maximal independent set, chosen at random")
		assert.Equal(t, []int{4}, gaps(solver.AMGConfig{Coarsening: solver.HMIS, AggressiveLevels: 1}))
	})
}

func TestOnlyTheAggressiveLevelsAreCoarsenedTwiceOver(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	for aggressive := range 3 {
		c := solver.AMGConfig{Coarsening: solver.HMIS, AggressiveLevels: aggressive, CoarseRows: 1, MaxLevels: 4}
		levels := setUpIn(t, r, chain(1023), solver.Config{Method: solver.AMG, AMG: c}).Hierarchy().Levels
		require.Len(t, levels, 4)
		for k, l := range levels[1:] {
			assert.InDelta(t, map[bool]int{true: 4, false: 2}[k < aggressive], float64(levels[k].Rows)/float64(l.Rows), 0.2)
		}
	}
}

func TestARowAboveMaxRowSumIsLeftToTheSmoother(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		a := mapped(chain(12), func(i, j int, v float64) float64 { // the last row's sum is 0.9 of its diagonal
			if i == 11 && j == 11 {
				return 10
			}
			return v * (1 + 0.05*math.Copysign(1, v))
		})
		for limit, interpolated := range map[float64]bool{0: true, 0.95: true, 0.8: false} {
			_, p := prolongator(t, r, a, solver.AMGConfig{Coarsening: solver.PMIS, MaxRowSum: limit})
			assert.Equal(t, interpolated, floats.Norm(p.RawRowView(11), 1) > 1e-9, "limit %v", limit)
		}
	})
}
