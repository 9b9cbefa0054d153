package solver_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
	"github.com/weir/weir/solver/partition"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/stream"
)

var solvingStories = []story{
	{"a fluid and a solid on overlapping communicators step together and close in any order", fluidAndSolid},
	{"replicas solve different systems and meet at a barrier", replicas},
	{"the communicator stays the callers", borrowedCommunicator},
	{"ranks may have no rows", emptyRanks},
	{"there may be fewer rows than ranks", fewRows},
	{"a constant null space needs no pinned row", constantNullSpace},
	{"buffers give the same bits as slices", buffersOnRanks},
	{"factorisations and field splits work on unequal shares", factorisationsAndSplitsOnRanks},
}

func TestRanksSolveLong(t *testing.T) { tellInProcess(t, solvingStories) }

// Ranks 0 to 2 have the fluid, and 1 to 3 the solid. Each has a rank with no rows.
func fluidAndSolid(t testing.TB, world rank) {
	type field struct {
		share
		counts counters
		at     func(step int) *sparse.CSR
		held   int
		last   []float64
	}
	steps := testenv.Rounds(world.afford(2, 20), 1000)
	if !world.d.Info().Host {
		steps = min(steps, 20)
	}
	for run, member := range [][2][4]int{{{0, 0, 0, -1}, {-1, 0, 0, 0}}, {{0, -1, 0, 0}, {0, 0, -1, 0}}}[:world.afford(1, 2)] {
		var fields []*field
		for k, at := range []func(int) *sparse.CSR{
			func(step int) *sparse.CSR {
				return flow{n: 4, velocity: whirl(5 + math.Sin(float64(step)/50))}.matrix()
			},
			func(step int) *sparse.CSR { return flow{n: 4, k: island(3 + math.Sin(float64(step)/70))}.matrix() },
		} {
			if r := world.among(t, member[k][world.Rank()]); r.Comm != nil {
				f := &field{counts: newCounters(t, r.d), at: at}
				o := f.counts.options()
				o.Comm = r.Comm
				f.share = r.cut(at(0), 2-k, k, 1-k+run).setUp(t, open(t, r.d, o), []solver.Config{classical, deep}[k])
				fields = append(fields, f)
			}
		}
		for step := range steps {
			for _, f := range fields {
				f.a = f.at(step)
				require.NoError(t, f.matrix.Update(t.Context(), f.rowsOf(f.a)))
				require.NoError(t, f.Refresh(t.Context()))
				f.last, _ = f.converge(t, ones(f.a))
				if step == 0 {
					f.held, _, _ = f.counts.total()
				}
				now, _, _ := f.counts.total()
				require.Equal(t, f.held, now, "step %d", step)
			}
		}
		if run == 1 {
			slices.Reverse(fields)
		}
		for _, f := range fields {
			again, _ := f.converge(t, ones(f.a))
			require.Equal(t, f.last, again)
			if world.Rank()%2 == 0 { // closing is not collective, so each rank has its own order
				require.NoError(t, f.matrix.Close())
				require.NoError(t, f.Solver.Close())
			}
			require.NoError(t, f.resources.Close())
			left, _, _ := f.counts.total()
			require.Zero(t, left)
		}
	}
}

func replicas(t testing.TB, world rank) {
	replica := world.Rank() / 2
	r := world.among(t, replica)
	s := r.cut(poisson2D(4+replica)).setUp(t, r.open(t), deep)
	for k := range 1 + replica*world.afford(1, 10) {
		s.converge(t, noise(rows(s.a), uint64(k)))
	}
	time.Sleep(time.Duration(replica) * 20 * time.Millisecond)
	require.NoError(t, world.Barrier(t.Context()))
}

func borrowedCommunicator(t testing.TB, world rank) {
	lent := world.among(t, 0)
	first, second := lent.open(t), lent.open(t)
	require.NoError(t, first.Close())
	require.NoError(t, first.Close())
	require.NoError(t, lent.Barrier(t.Context()))
	require.NoError(t, lent.Close())
	world.cut(chain(8)).setUp(t, second, solver.Config{}).converge(t, noise(8, 1))
	require.NoError(t, second.Close())
	require.NoError(t, world.Barrier(t.Context()))
}

func emptyRanks(t testing.TB, r rank) {
	a, resources := chain(100), r.open(t)
	b := ones(a)
	want, _ := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, b)
	for _, weights := range [][]int{{50, 0, 50, 0}, {0, 100, 0, 0}} {
		for _, c := range []solver.Config{deep, {}, classical}[:r.afford(1, 3)] {
			x, _ := r.cut(a, weights...).setUp(t, resources, c).converge(t, b)
			require.InEpsilonSlice(t, want, x, 1e-6)
		}
	}
}

func fewRows(t testing.TB, r rank) {
	resources := r.open(t)
	toTheLastRow := solver.Config{Preconditioner: &solver.Config{AMG: solver.AMGConfig{CoarseRows: 1}}}
	for n := range 4 {
		for _, c := range []solver.Config{{}, toTheLastRow} {
			r.cut(chain(n)).setUp(t, resources, c).converge(t, noise(n, 1))
		}
	}
	for _, none := range []sparse.Matrix{&sparse.Rows{}, &sparse.CSR{}} { // these need not know the number of columns
		if r.Rank() == 2 {
			none = chain(3)
		}
		m, err := resources.NewMatrix(t.Context(), none)
		require.NoError(t, err)
		require.Equal(t, 3.0, r.most(t, float64(m.Rows())))
	}
}

func constantNullSpace(t testing.TB, world rank) {
	n := world.afford(5, 32)
	a, want := flow{n: n, neumann: true}.matrix(), noise(n*n, 1)
	floats.AddConst(-floats.Sum(want)/float64(n*n), want)
	for _, size := range []int{4, 2, 1}[:world.afford(1, 3)] {
		r, b := world.among(t, world.Rank()/size), times(a, want)
		s := r.cut(a).setUp(t, r.open(t), []solver.Config{{}, deep}[min(32-n, 1)], solver.WithConstantNullSpace())
		x, _ := s.converge(t, b)
		require.InDeltaSlice(t, want, x, 1e-5)
		require.InDelta(t, 0, floats.Sum(x), 1e-10)

		floats.AddConst(0.1, b)
		part := s.zeros()
		result, err := s.Solve(t.Context(), s.own(b), part)
		require.ErrorIs(t, err, solver.ErrNotConverged)
		require.Equal(t, solver.Inconsistent, result.Status)
		require.InDeltaSlice(t, want, s.whole(t, part), 1e-5)
	}
}

func buffersOnRanks(t testing.TB, r rank) {
	a, ctx, home := poisson2D(4), t.Context(), testenv.Stream(t, r.d)
	s := r.cut(a, 1, 0, 3, 2).setUp(t, r.open(t), deep)
	for _, next := range []*sparse.CSR{scaledBy(a, 1.125), shifted(a, 1)} {
		s.a = next
		require.NoError(t, s.matrix.Update(ctx, s.rowsOf(s.a)))
		s.converge(t, ones(a)) // even before a refresh
	}
	require.NoError(t, s.Refresh(ctx))
	want, _ := s.converge(t, ones(a))

	first, end := a.Offsets()[s.lo], a.Offsets()[s.hi]
	offsets, _ := s.rowsOf(a).Compact()
	m, err := s.resources.NewMatrixFromBuffers(ctx,
		onDevice(t, home, offsets.Offsets()), onDevice(t, home, a.Columns()[first:end]), onDevice(t, home, a.Values()[first:end]))
	require.NoError(t, err)
	require.NoError(t, s.Setup(ctx, m))
	require.NoError(t, m.UpdateFromBuffer(ctx, onDevice(t, home, s.a.Values()[first:end])))
	require.NoError(t, s.Refresh(ctx))
	got := s.zeros()
	x := onDevice(t, home, got)
	require.NoError(t, second(s.SolveBuffers(ctx, onDevice(t, home, s.own(ones(a))), x)))
	require.NoError(t, x.CopyTo(ctx, got, home))
	require.Equal(t, s.own(want), got)
}

// multigrids has each coarsening, interpolation, cycle and smoother, under a Krylov method that suits any matrix.
var multigrids = []solver.AMGConfig{
	{},
	{Coarsening: solver.PMIS, Smoother: &solver.Config{Method: solver.DILU}},
	{Coarsening: solver.MultiPairwise, Passes: 2, SignedWeights: true, Smoother: &solver.Config{Method: solver.GaussSeidel, Symmetric: true}},
	{Coarsening: solver.HMIS, AggressiveLevels: 1, MaxWeights: 4, Smoother: &solver.Config{Method: solver.JacobiL1}},
	{Coarsening: solver.HMIS, TruncationFactor: 0.2, Smoother: &solver.Config{Method: solver.ILU0}},
	{Coarsening: solver.PMIS, Interpolation: solver.Distance1, Cycle: solver.FCycle},
	{Coarsening: solver.PMIS, Interpolation: solver.Multipass},
	{Coarsening: solver.Size2, Singletons: solver.KeepSingletons, ErrorScaling: solver.LeastResidual},
	{Coarsening: solver.Size4, Singletons: solver.JoinBalanced, Cycle: solver.WCycle},
	{Coarsening: solver.Size8, Cycle: solver.FlexibleCGCycle},
}

func underFGMRES(c solver.AMGConfig) solver.Config {
	c.CoarseRows = 10
	return solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: c}}
}

// betweenRanks is what c comes to where all links are between ranks, as most of a shuffled grid's are.
func betweenRanks(c solver.AMGConfig) solver.AMGConfig {
	if c.Coarsening == solver.HMIS {
		c.Coarsening = solver.PMIS
	}
	if c.Smoother != nil && c.Smoother.Method != solver.JacobiL1 {
		c.Smoother = &solver.Config{Method: solver.Jacobi}
	}
	return c
}

// oneWay is a grid in which each point also needs one far away, which does not need it.
func oneWay(n int) *sparse.CSR {
	a := poisson2D(n)
	return assemble(n*n, func(i int, add func(int, float64)) {
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			add(int(a.Columns()[k]), a.Values()[k])
		}
		add(i, 0.6)
		add(i*7%(n*n)/2, -0.6)
	})
}

// ragged has empty ranks at both ends and inside, and one with a row or two.
var ragged = []int{0, 150, 1, 0, 60, 189, 0}

func TestEveryMultigridWorksAcrossRaggedPartitionsLong(t *testing.T) {
	check := func(t testing.TB, r rank, weights []int, a *sparse.CSR, all []solver.AMGConfig) {
		resources, b := r.open(t), noise(rows(a), 1)
		for _, c := range all {
			s := r.cut(a, weights...).setUp(t, resources, underFGMRES(c))
			x, result := s.converge(t, b)
			require.Greater(t, len(s.Hierarchy().Levels), 1)
			if !r.d.Info().Host {
				continue
			}
			require.NoError(t, s.Setup(t.Context(), s.matrix))
			again, _ := s.converge(t, b)
			require.Equal(t, x, again, "a second set-up gave other bits")
			if r.Rank() == 0 {
				_, alone := setUp(t, r.d, a, underFGMRES(c)).converge(t, b)
				_, cut := setUp(t, r.d, a, underFGMRES(betweenRanks(c))).converge(t, b)
				assert.LessOrEqual(t, result.Iterations, max(alone.Iterations, cut.Iterations)*3/2+3, "%+v", c)
			}
			require.NoError(t, s.Solver.Close())
		}
	}
	n := testenv.Rounds(16, 120) // at which coarse levels are spread over the ranks too
	for name, a := range map[string]*sparse.CSR{
		"a shuffled grid": shuffled(poisson2D(n)), "one-way links": oneWay(n), "boundary rows": withBoundaryRows(poisson2D(n), n),
	} {
		t.Run(name, func(t *testing.T) {
			onHosts(t, len(ragged), func(t testing.TB, r rank) { check(t, r, ragged, a, multigrids) })
		})
	}
	t.Run("coarse levels on several ranks", func(t *testing.T) {
		a := poisson2D(testenv.Rounds(120, 300))
		onHosts(t, 3, func(t testing.TB, r rank) {
			check(t, r, []int{1, 0, 1}, a, multigrids[:testenv.Rounds(3, len(multigrids))])
		})
	})
	t.Run("gpu", func(t *testing.T) {
		ranks.Run(t, 3, func(t testing.TB, c comm.Comm) {
			check(t, rank{c, testenv.GPU(t)}, []int{0, 1, 2}, oneWay(testenv.Rounds(4, 7)), multigrids[2:testenv.Rounds(4, len(multigrids))])
		})
	})
}

func TestEveryKrylovMethodTakesTheSameStepsOnAnyRanks(t *testing.T) {
	a := flow{n: 8, k: island(3)}.matrix()
	b := noise(rows(a), 1)
	onHosts(t, len(ragged), func(t testing.TB, r rank) {
		resources, alone := r.open(t), open(t, r.d, solver.Options{})
		for _, method := range []solver.Method{
			solver.CG, solver.FlexibleCG, solver.BiCGStab, solver.GMRES, solver.FGMRES, solver.IDR, solver.IDRMinSync, solver.Chebyshev,
		} {
			c := solver.Config{Method: method, Preconditioner: jacobi, Scaling: solver.DiagonalSymmetric, Norm: solver.L1Scaled}
			s := r.cut(a, ragged...).setUp(t, resources, c)
			require.InDeltaSlice(t, s.own(setUpIn(t, alone, a, c).after(t, 3, b)), s.after(t, 3, s.own(b)), 1e-9, "%s", method)
		}
	})
}

// Unpreconditioned, this takes so many steps that classical Gram-Schmidt would lose the basis's orthogonality.
func TestGMRESOnRanksHasTwoReductionsAStepAndTheAccuracyOfOneRank(t *testing.T) {
	a := flow{n: 9, k: island(1e5), velocity: whirl(5)}.matrix()
	b, c := noise(rows(a), 1), solver.Config{Method: solver.GMRES, Restart: 81, Tolerance: 1e-9, Preconditioner: &solver.Config{Method: solver.None}}
	_, alone := setUp(t, testenv.Host(t), a, c).converge(t, b)
	onHosts(t, 3, func(t testing.TB, r rank) {
		s := r.cut(a).setUp(t, r.open(t), c)
		var seen []int64
		result, err := s.Solve(t.Context(), s.own(b), s.zeros(), solver.WithProgress(func(solver.Progress) { seen = append(seen, s.resources.Traffic().Reductions) }))
		require.NoError(t, err)
		assert.InDelta(t, alone.Iterations, result.Iterations, 3)
		assert.EqualValues(t, 2*50, seen[50]-seen[0])
	})
}

func TestAFlowAcrossManyRanksTakesFewMoreIterations(t *testing.T) {
	t.Parallel()
	a := flow{n: 48, velocity: whirl(1e4)}.matrix()
	b := noise(rows(a), 1)
	c := solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: solver.AMGConfig{
		Coarsening: solver.HMIS, Smoother: &solver.Config{Method: solver.ILU0, Order: solver.Natural},
	}}}
	_, alone := setUp(t, testenv.Host(t), a, c).converge(t, b)
	onHosts(t, 16, func(t testing.TB, r rank) {
		_, result := r.cut(a).setUp(t, r.open(t), c).converge(t, b)
		assert.LessOrEqual(t, result.Iterations, alone.Iterations*14/10, "alone: %d", alone.Iterations)
	})
}

// Each rank has one line of the grid, so two layers of overlap reach all three.
func TestILUWhoseOverlapCoversTheMatrixIsThatOfOneRank(t *testing.T) {
	t.Parallel()
	a := assemble(12, func(i int, add func(int, float64)) {
		add(i, 5)
		for _, j := range []int{i - 4, i ^ 1, i + 4} {
			if j >= 0 && j < 12 {
				add(j, -1-float64(j%3)/4)
			}
		}
	})
	b, c := noise(12, 1), solver.Config{Method: solver.GMRES, Preconditioner: &solver.Config{Method: solver.ILU0, Order: solver.Natural}}
	for blockSize, open := range map[int]func(testing.TB) *device.Device{1: testenv.GPU, 2: testenv.Host} {
		want := setUp(t, testenv.Host(t), a, c, solver.WithBlockSize(blockSize)).after(t, 1, b)
		ranks.Run(t, 4, func(t testing.TB, world comm.Comm) {
			r := rank{world, open(t)}
			s := r.cut(a, 1, 0, 1, 1).setUp(t, r.open(t), c, solver.WithBlockSize(blockSize))
			require.InDeltaSlice(t, s.own(want), s.after(t, 1, s.own(b)), 1e-12)
		})
	}
}

// The vectors are those of a plate that bends: without them all, multigrid does not see its smooth modes.
func TestNearNullSpaceVectorsServeAcrossRanks(t *testing.T) {
	const n = 24
	grid := poisson2D(n)
	plate := assemble(n*n, func(i int, add func(int, float64)) {
		for k := grid.Offsets()[i]; k < grid.Offsets()[i+1]; k++ {
			for j, p := grid.Columns()[k], grid.Offsets()[grid.Columns()[k]]; p < grid.Offsets()[j+1]; p++ {
				add(int(grid.Columns()[p]), grid.Values()[k]*grid.Values()[p])
			}
		}
	})
	vectors := [][]float64{ones(plate), make([]float64, n*n), make([]float64, n*n)}
	for i := range n * n {
		vectors[1][i], vectors[2][i] = float64(i%n), float64(i/n)
	}
	b := times(plate, noise(n*n, 1))
	_, alone := setUp(t, testenv.Host(t), plate, deep, solver.WithNearNullSpace(vectors...)).converge(t, b)
	onHosts(t, len(ragged), func(t testing.TB, r rank) {
		s := r.cut(plate, ragged...)
		_, without := s.setUp(t, r.open(t), deep).converge(t, b)
		_, with := s.setUp(t, r.open(t), deep, solver.WithNearNullSpace(s.own(vectors[0]), s.own(vectors[1]), s.own(vectors[2]))).converge(t, b)
		assert.Less(t, with.Iterations, without.Iterations)
		assert.LessOrEqual(t, with.Iterations, alone.Iterations*5/4)
	})
}

func withoutDiagonal(a *sparse.CSR, row int) *sparse.CSR {
	return mapped(a, func(i, j int, v float64) float64 {
		if i == row && j == row {
			return 0
		}
		return v
	})
}

func TestRanksChangeMethodTogether(t *testing.T) {
	for _, a := range []*sparse.CSR{shifted(poisson2D(24), -1), withoutDiagonal(chain(600), 595)} {
		onHosts(t, 3, func(t testing.TB, r rank) {
			_, result := r.cut(a, 1, 0, 1).setUp(t, r.open(t), solver.Config{}).converge(t, noise(rows(a), 1))
			require.NotEmpty(t, result.Notes)
		})
	}
}

func shippedConfigs(t testing.TB) []string {
	paths := must(filepath.Glob(filepath.Join(data.Shared(t, "amgx-configs"), "*.json")))
	require.Len(t, paths, 62)
	return paths
}

// runShipped holds each config that converges on one rank to converging on all.
func runShipped(t testing.TB, r rank, paths []string, a *sparse.CSR) {
	resources, b := r.open(t), ones(a)
	for _, path := range paths {
		c := must(amgx.Parse(bytes.NewReader(must(os.ReadFile(path))))).Config
		s := r.cut(a, 2, 0, 3, 1).setUp(t, resources, c)
		part := s.zeros()
		result, err := s.Solve(t.Context(), s.own(b), part)
		s.requireSame(t, result)
		require.InEpsilon(t, relativeResidual(a, b, s.whole(t, part)), result.RelativeResidual, 0.01, path)
		if err != nil {
			require.Equal(t, solver.IterationLimit, result.Status, path)
			require.Error(t, second(setUp(t, testenv.Host(t), a, c).Solve(t.Context(), b, make([]float64, len(b)))), path)
		}
		require.NoError(t, s.Solver.Close())
	}
}

func TestRanksRunEveryShippedConfigLong(t *testing.T) {
	paths, a := shippedConfigs(t), poisson3D(testenv.Rounds(7, 24))
	onHosts(t, 4, func(t testing.TB, r rank) { runShipped(t, r, paths, a) })
	ranks.Run(t, 4, func(t testing.TB, c comm.Comm) {
		runShipped(t, rank{c, testenv.Fast(t)}, paths[:testenv.Rounds(0, len(paths))], poisson2D(12))
	})
}

// With -v it prints the table in docs/mpi.md.
func TestMoreRanksAddFewIterationsAndNoReductionsLong(t *testing.T) {
	side := testenv.Rounds(24, 64)
	var alone int
	for _, n := range []int{1, 2, 4, 64, 16}[:testenv.Rounds(4, 5)] {
		onHosts(t, n, func(t testing.TB, r rank) {
			resources := r.open(t)
			m, err := resources.NewMatrix(t.Context(), must(gallery.Part("poisson3d", side, r.Rank(), n)))
			require.NoError(t, err)
			s := must(resources.NewSolver(solver.Config{}))
			require.NoError(t, s.Setup(t.Context(), m))
			setUp := resources.Traffic()
			var seen []comm.Traffic
			result, err := s.Solve(t.Context(), slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows()),
				solver.WithProgress(func(solver.Progress) { seen = append(seen, resources.Traffic()) }))
			require.NoError(t, err)
			if n == 1 {
				alone = result.Iterations
				return
			}
			assert.LessOrEqual(t, result.Iterations, alone+map[int]int{2: 3, 4: 3, 16: 5, 64: 5}[n])
			assert.EqualValues(t, 2, seen[2].Reductions-seen[1].Reductions)

			each := []float64{float64(seen[2].Messages - seen[1].Messages), float64(seen[2].Bytes - seen[1].Bytes), float64(setUp.Messages), float64(setUp.Bytes)}
			all := slices.Clone(each)
			require.NoError(t, r.Max(t.Context(), each))
			require.NoError(t, r.Sum(t.Context(), all))
			if r.Rank() == 0 {
				t.Logf("%d ranks, %d iterations against %d, levels %v", n, result.Iterations, alone, s.Hierarchy().Levels)
				t.Logf("messages and bytes of an iteration and of set-up: most %.0f, in all %.0f; set-up's reductions: %d", each, all, setUp.Reductions)
			}
		})
	}
}

// With WEIR_LONG and -v it prints the figures in docs/mpi.md.
func TestARenumberedGridRepartitionedSendsAtMostThriceTheBytesLong(t *testing.T) {
	t.Parallel()
	for name, grid := range map[string]*sparse.CSR{"2D": poisson2D(testenv.Rounds(100, 500)), "3D": poisson3D(testenv.Rounds(20, 64))} {
		renumbered := shuffled(grid)
		for _, n := range []int{4, 16}[:testenv.Rounds(1, 2)] {
			onHosts(t, n, func(t testing.TB, r rank) {
				scattered := r.cut(renumbered).rowsOf(renumbered)
				moved := must(must(partition.New(t.Context(), r.Comm, scattered, partition.Options{})).Matrix(t.Context(), scattered))
				ordered, before, after := iterationBytes(t, r, r.cut(grid).rowsOf(grid)), iterationBytes(t, r, scattered), iterationBytes(t, r, moved)
				if r.Rank() == 0 {
					t.Logf("%s on %d ranks: %.1f times the ordered grid's bytes, and repartitioned %.2f", name, n, before/ordered, after/ordered)
					assert.LessOrEqual(t, after, 3*ordered)
				}
			})
		}
	}
}

// iterationBytes is how much all the ranks send in an iteration of the default method.
func iterationBytes(t testing.TB, r rank, a *sparse.Rows) float64 {
	resources := r.open(t)
	m, s := must(resources.NewMatrix(t.Context(), a)), must(resources.NewSolver(solver.Config{}))
	require.NoError(t, s.Setup(t.Context(), m))
	var sent []float64
	_, err := s.Solve(t.Context(), slices.Repeat([]float64{1}, m.Rows()), make([]float64, m.Rows()), solver.WithMaxIterations(4),
		solver.WithProgress(func(solver.Progress) { sent = append(sent, float64(resources.Traffic().Bytes)) }))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	sum := []float64{sent[2] - sent[1]}
	require.NoError(t, r.Sum(t.Context(), sum))
	return sum[0]
}

// measuring notes the largest block that it has lent.
type measuring struct {
	mr.Resource
	largest int
}

func (m *measuring) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	m.largest = max(m.largest, size)
	return m.Resource.Allocate(size, s)
}

func TestNoRankHoldsAnythingAsLongAsTheWhole(t *testing.T) {
	a := chain(50_000)
	b := times(a, noise(rows(a), 1))
	onHosts(t, 50, func(t testing.TB, r rank) {
		memory := &measuring{Resource: newPool(t, r.d)}
		resources := open(t, r.d, solver.Options{Comm: r.Comm, Memory: memory})
		for _, c := range multigrids[:4] {
			s := r.cut(a).setUp(t, resources, underFGMRES(c))
			s.after(t, 1, s.own(b))
			require.Less(t, memory.largest, 2*rows(a), "%s took two bytes for each row of the whole", c.Coarsening)
		}
	})
}
