package partition_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shuffled returns copies of a with their nodes in a random order, each with so many rows. Node v was node from[v].
func shuffled(a *sparse.CSR, copies, size int) (_ *sparse.CSR, from []int) {
	n, _ := a.Dims()
	to := rand.New(rand.NewPCG(1, 2)).Perm(n * copies)
	from = make([]int, len(to))
	var is, js []int32
	var values []float64
	for v := range to {
		from[to[v]] = v
		for _, j := range a.Columns()[a.Offsets()[v%n]:a.Offsets()[v%n+1]] {
			for k := range size * size {
				is, js = append(is, int32(to[v]*size+k/size)), append(js, int32(to[v/n*n+int(j)]*size+k%size))
				values = append(values, float64(len(values)%7-3))
			}
		}
	}
	return must(sparse.FromTriplets(len(to)*size, len(to)*size, is, js, values)), from
}

func share(c comm.Comm, a *sparse.CSR, size int) (rows *sparse.Rows, lo, hi int) {
	n, _ := a.Dims()
	lo, hi = c.Rank()*(n/size)/c.Size()*size, (c.Rank()+1)*(n/size)/c.Size()*size
	return must(a.Slice(lo, hi)), lo, hi
}

// whole joins the ranks' parts of a vector of n elements.
func whole(t testing.TB, c comm.Comm, part []float64, n int) []float64 {
	lengths, first := make([]float64, c.Size()), 0
	lengths[c.Rank()] = float64(len(part))
	require.NoError(t, c.Sum(t.Context(), lengths))
	for _, length := range lengths[:c.Rank()] {
		first += int(length)
	}
	all := make([]float64, n)
	copy(all[first:], part)
	require.NoError(t, c.Sum(t.Context(), all))
	return all
}

// ghosts is how many elements of a vector all the ranks exchange for a product.
func ghosts(t testing.TB, c comm.Comm, a *sparse.Rows) float64 {
	own, _ := a.Dims()
	_, columns := a.Compact()
	sum := []float64{float64(len(columns) - own)}
	require.NoError(t, c.Sum(t.Context(), sum))
	return sum[0]
}

// With WEIR_LONG and -v it prints the figures in docs/mpi.md.
func TestAShuffledGridComesToExchangeLittleMoreThanAnOrderedOneLong(t *testing.T) {
	t.Parallel()
	for dimensions, side := range map[int]int{2: testenv.Rounds(190, 1000), 3: testenv.Rounds(16, 100)} {
		grid := must(map[int]func(int) (*sparse.CSR, error){2: gallery.Poisson2D, 3: gallery.Poisson3D}[dimensions](side))
		a, from := shuffled(grid, 1, 1)
		for _, size := range []int{2, 7, 16}[:testenv.Rounds(2, 3)] {
			ranks.Run(t, size, func(t testing.TB, c comm.Comm) {
				ordered, lo, hi := share(c, grid, 1)
				rows, _, _ := share(c, a, 1)
				axes := make([][]float64, dimensions)
				for _, v := range from[lo:hi] {
					for k := range axes {
						axes[k], v = append(axes[k], float64(v%side)), v/side
					}
				}
				for _, o := range []partition.Options{{}, {Coordinates: axes}} {
					moved := must(must(partition.New(t.Context(), c, rows, o)).Matrix(t.Context(), rows))
					own, _ := moved.Dims()
					assert.InEpsilon(t, hi-lo, own, 0.1)
					if ratio := ghosts(t, c, moved) / ghosts(t, c, ordered); c.Rank() == 0 {
						t.Logf("%dD on %d ranks with %d axes: %.2f times the ghosts", dimensions, size, len(o.Coordinates), ratio)
						assert.LessOrEqual(t, ratio, 3.0)
					}
				}
			})
		}
	}
}

func TestAMovedSystemIsTheSameSystem(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ side, copies, size int }{{12, 1, 3}, {2, 12_000, 1}, {5, 9, 2}} {
		a, _ := shuffled(must(gallery.Poisson2D(c.side)), c.copies, c.size)
		n, _ := a.Dims()
		x, want := make([]float64, n), make([]float64, n)
		for i := range x {
			x[i] = float64(i % 11)
		}
		require.NoError(t, a.MulVec(want, x))
		ranks.Run(t, 3, func(t testing.TB, world comm.Comm) {
			ctx := t.Context()
			rows, lo, hi := share(world, a, c.size)
			useless := make([]float64, (hi-lo)/c.size) // so the graph must serve
			plan := must(partition.New(ctx, world, rows, partition.Options{BlockSize: c.size, Coordinates: [][]float64{useless}}))
			require.NotNil(t, plan)
			moved, part := must(plan.Matrix(ctx, rows)), must(plan.Forward(ctx, x[lo:hi]))
			all := whole(t, world, part, n)
			require.NoError(t, moved.MulVec(part, all))
			require.Equal(t, want[lo:hi], must(plan.Back(ctx, part)))
			nodal := x[lo/c.size : hi/c.size]
			require.Equal(t, nodal, must(plan.Back(ctx, must(plan.Forward(ctx, nodal)))))

			_, err := plan.Forward(ctx, x[lo:hi-world.Rank()/2])
			require.ErrorIs(t, err, device.ErrInvalid)
			require.ErrorContains(t, err, "rank 2")
		})
	}
}

func TestRowsThatAreWellPlacedOrPastHelpStay(t *testing.T) {
	t.Parallel()
	full, _ := shuffled(must(gallery.Poisson2D(1)), 1, 30)
	for _, a := range []*sparse.CSR{must(gallery.Poisson2D(40)), must(gallery.Poisson3D(8)), must(gallery.Poisson2D(1)), full, {}} {
		ranks.Run(t, 4, func(t testing.TB, c comm.Comm) {
			rows, _, _ := share(c, a, 1)
			require.Nil(t, must(partition.New(t.Context(), c, rows, partition.Options{})))
		})
	}
}
