package solver_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/stream"
)

// variety has every method and cycle somewhere.
func variety() []solver.Config {
	configs := []solver.Config{deep, classical, {Method: solver.GMRES, Restart: 2, Norm: solver.L1, Scaling: solver.DiagonalRows}}
	for _, m := range everyMethod {
		configs = append(configs, *small(m))
	}
	for _, c := range []solver.AMGConfig{
		{Cycle: solver.WCycle, ErrorScaling: solver.LeastEnergy}, {Cycle: solver.FCycle}, {Cycle: solver.FlexibleCGCycle},
	} {
		c.CoarseRows, c.MaxLevels = 4, 3
		configs = append(configs, solver.Config{Method: solver.AMG, AMG: c})
	}
	return configs
}

func TestASolveTakesNothingFromItsResources(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		counts := newCounters(t, d)
		r := open(t, d, counts.options())
		for _, c := range variety() {
			in := setUpIn(t, r, rough(6, true), c)
			_, _, before := counts.total()
			in.after(t, 3, noise(36, 1))
			_, _, after := counts.total()
			assert.Equal(t, before, after, "%+v", c)
		}
	})
}

func TestAnIterationTakesNothingFromGosHeap(t *testing.T) {
	check := func(t *testing.T, in instance, many int) {
		b, x := noise(rows(in.a), 1), make([]float64, rows(in.a))
		// testing.AllocsPerRun would leave one thread, and so hide what sharing a loop costs.
		// The runtime's own come and go, so it takes the least of several tries, or the first below a bound.
		allocations := func(iterations, tries int, bound uint64) uint64 {
			least := uint64(math.MaxUint64)
			for ; tries > 0 && least >= bound; tries-- {
				var before, after runtime.MemStats
				clear(x)
				runtime.ReadMemStats(&before)
				result, _ := in.Solve(t.Context(), b, x, solver.WithMaxIterations(iterations), solver.WithTolerance(1e-300))
				runtime.ReadMemStats(&after)
				require.Equal(t, iterations, result.Iterations)
				least = min(least, after.Mallocs-before.Mallocs)
			}
			return least
		}
		// Under the race detector sync.Pool forgets at random, so the error's text may cost a few more.
		bound := allocations(2, 4, 0) + uint64(many)/2
		assert.Less(t, allocations(2+many, 50, bound), bound, "%+v", in.Config())
	}
	r := open(t, testenv.Host(t), solver.Options{})
	for _, c := range variety() {
		if c.Method != solver.DenseLU {
			check(t, setUpIn(t, r, poisson2D(30), c), 10)
		}
	}
	check(t, setUpIn(t, r, poisson2D(150), solver.Config{}), 10)
}

func TestSetUpKeepsWhatGrowsWithTheProblemOffGosHeap(t *testing.T) {
	r, a := open(t, testenv.Host(t), solver.Options{}), poisson2D(300)
	for _, c := range []solver.Config{deep, classical} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		in := setUpIn(t, r, a, c)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4*rows(a)), "as much as an index for each row")
		require.NoError(t, errors.Join(in.Close(), in.matrix.Close()))
	}
}

func TestDriftingCoefficientsAreSolvedWithFlatMemory(t *testing.T) {
	at := func(step int) flow { return flow{n: 32, k: island(20 + 10*math.Sin(float64(step)/3))} }
	d := testenv.Host(t)
	in := setUp(t, d, at(0).matrix(), deep)
	var levels solver.Hierarchy
	var live, reserved int
	for step := range 100 {
		in.advance(t, at(step).matrix())
		if step%10 == 0 {
			require.NoError(t, in.Setup(t.Context(), in.matrix))
			levels, live = in.Hierarchy(), 0
		}
		_, result := in.converge(t, ones(in.a))
		require.LessOrEqual(t, result.Iterations, 40)
		require.Equal(t, levels, in.Hierarchy(), "a refresh coarsened anew")
		if step%10 < 2 {
			live = in.resources.Stats().LiveBytes
		}
		if step < 20 {
			reserved = d.Stats().Bytes
		}
		require.Equal(t, live, in.resources.Stats().LiveBytes, "step %d", step)
		require.LessOrEqual(t, d.Stats().Bytes, reserved, "step %d", step)
	}
}

func TestAHugeCoarseLevelIsNeverFactored(t *testing.T) {
	a := poisson2D(448) // 200,704 rows
	r := open(t, testenv.Host(t), solver.Options{MemorySpec: "limit(max=256MiB) > pool"})
	in := setUpIn(t, r, a, solver.Config{Method: solver.CG, Preconditioner: &solver.Config{AMG: solver.AMGConfig{
		MaxLevels: 2, CoarseSolver: &solver.Config{Method: solver.DenseLU},
	}}})
	result := in.honest(t, ones(a), solver.WithMaxIterations(2))
	require.Len(t, result.Notes, 1)
	assert.Regexp(t, fmt.Sprintf(`%d rows.* \S+ GiB`, in.Hierarchy().Levels[1].Rows), result.Notes[0])

	err := must(r.NewSolver(solver.Config{Method: solver.DenseLU})).Setup(t.Context(), in.matrix)
	require.ErrorIs(t, err, device.ErrInvalid)
	assert.Regexp(t, `200704 rows.* 300 GiB`, err.Error())
}

// refusing runs out of memory once, when a countdown that it may share reaches zero.
type refusing struct {
	mr.Resource
	countdown *int
}

func (r refusing) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	*r.countdown--
	if *r.countdown == 0 {
		return mr.Block{}, &mr.OutOfMemoryError{Resource: "the test", Requested: size}
	}
	return r.Resource.Allocate(size, s)
}

// following is the failure to try after the k-th: each under $WEIR_LONG, and otherwise ever fewer.
func following(k int) int { return k + 1 + testenv.Rounds(k/4, 0) }

func TestRefusingAnyAllocationIsOutOfMemoryAndLeaksNothingLong(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		configs := []solver.Config{deep, classical, {Method: solver.IDR, Scaling: solver.DiagonalSymmetric, Preconditioner: &solver.Config{AMG: solver.AMGConfig{
			Coarsening: solver.MultiPairwise, CoarseRows: 10, Smoother: &solver.Config{Method: solver.GaussSeidel},
		}}}, {Method: solver.AMG, AMG: solver.AMGConfig{Coarsening: solver.HMIS, AggressiveLevels: 1, MaxWeights: 2, CoarseRows: 10}},
			fgmresWith(`{"method": "field_split", "block_size": 2, "field_split": {"composition": "schur", "solvers": [{"method": "ilut"}, {"method": "sparse_lu"}]}}`),
			fgmresWith(`{"method": "cpr", "block_size": 2, "cpr": {"smoother": {"method": "ilu", "fill_level": 1}}}`),
		}
		next := func(k int) int { return k + 1 }
		if !d.Info().Host {
			configs, next = configs[:testenv.Rounds(1, len(configs))], following
		}
		var countdown int
		counts, a := newCounters(t, d), poisson2D(4)
		if d.Info().Host { // mapping each block would take most of the time
			counts[0] = counter(t, newPool(t, d))
			counts[2] = counts[0]
		}
		o := solver.Options{Memory: refusing{counts[0], &countdown}, Pinned: refusing{counts[1], &countdown}, Host: refusing{counts[2], &countdown}}
		for countdown = 1; ; { // first those of the instance itself
			k := countdown
			r, err := solver.NewResources(t.Context(), d, o)
			if err == nil {
				require.NoError(t, r.Close())
				break
			}
			require.ErrorIs(t, err, mr.ErrOutOfMemory)
			held, _, _ := counts.total()
			require.Zero(t, held)
			countdown = k + 1
		}

		countdown = 0
		r := open(t, d, o)
		empty, _, _ := counts.total()
		for _, c := range configs {
			if c.Method == solver.FGMRES && c.Restart == 100 { // the splits, which make far more allocations
				next = following
			}
			k := 1
			for ; ; k = next(k) {
				countdown = k
				s, x := must(r.NewSolver(c)), make([]float64, 16)
				m, err := r.NewMatrix(t.Context(), a, solver.WithNearNullSpace(ones(a), noise(16, 1)))
				for _, call := range []func() error{
					func() error { return s.Setup(t.Context(), m) },
					func() error { return m.Update(t.Context(), a) },
					func() error { return s.Refresh(t.Context()) },
					func() error { return second(s.Solve(t.Context(), ones(a), x)) },
				} {
					if err == nil {
						err = call()
					}
				}
				refused := countdown <= 0
				countdown = 0
				if refused {
					require.ErrorIs(t, err, mr.ErrOutOfMemory, "allocation %d", k)
					require.NotErrorIs(t, err, device.ErrLost)
				}
				if refused && m != nil && d.Info().Host {
					require.NoError(t, s.Setup(t.Context(), m))
					instance{s, r, m, a}.converge(t, ones(a))
				}
				require.NoError(t, errors.Join(s.Close(), m.Close()))
				held, _, _ := counts.total()
				require.Equal(t, empty, held, "allocation %d", k)
				if !refused {
					require.NoError(t, err)
					break
				}
			}
			assert.Greater(t, k, 10)
		}
	})
}

func TestRunningOutOfMemoryWhileChangingMethodLeavesTheSolverUsable(t *testing.T) {
	d, a, countdown := testenv.Host(t), shifted(poisson2D(23), -0.1), 0
	r := open(t, d, solver.Options{Memory: refusing{newPool(t, d), &countdown}})
	in, b := setUpIn(t, r, a, solver.Config{Preconditioner: jacobi, MaxIterations: 100}), noise(rows(a), 1)
	for k := 1; ; k++ {
		require.NoError(t, in.Setup(t.Context(), in.matrix))
		countdown = k
		result, err := in.Solve(t.Context(), b, make([]float64, len(b)), solver.WithMaxIterations(20))
		if countdown > 0 {
			require.Greater(t, k, 1, "the method did not change: %+v", result)
			return
		}
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		assert.Equal(t, solver.Failed, result.Status)
		in.honest(t, b, solver.WithMaxIterations(20))
	}
}

func TestASmallerSolveWorksAfterALargeOneRanOutOfMemory(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{MemorySpec: "pool(max=1536KiB)"})
	m, s := must(r.NewMatrix(t.Context(), poisson2D(100))), must(r.NewSolver(deep))
	var why *mr.OutOfMemoryError
	require.ErrorAs(t, s.Setup(t.Context(), m), &why)
	assert.Positive(t, why.Requested)
	assert.ErrorIs(t, second(s.Solve(t.Context(), make([]float64, 10000), make([]float64, 10000))), device.ErrInvalid)
	require.NoError(t, m.Close())
	setUpIn(t, r, poisson2D(10), deep).converge(t, noise(100, 1))
}

func TestFailingAnyDriverCallIsAnErrorAndTheNextTryWorksLong(t *testing.T) {
	t.Parallel()
	a, c := chain(12), deep
	c.Tolerance = 0.1
	g := sim.Test(t, sim.Options{})
	try := func() ([]float64, error) { return solveOnce(t.Context(), g.Device(0), solver.Options{}, a, c) }
	want := must(try())
	idle := g.Stats()
	in := setUp(t, g.Device(0), a, c)
	must(in.Solve(t.Context(), ones(a), make([]float64, 12)))
	beforeClose := g.Stats().Calls - idle.Calls
	require.NoError(t, in.resources.Close())
	for k := 1; ; k = following(k) {
		fired := g.FailCall(k)
		x, err := try()
		if !fired() {
			g.FailCall(0)
			require.NoError(t, err)
			require.Equal(t, want, x)
			t.Log("a solve makes fewer than", k, "calls")
			return
		}
		if err = errors.Join(err, late(g.Device(0))); err == nil { // a pool that closes makes a second try by itself
			require.Greater(t, k, beforeClose, "a failure went unreported")
			require.Equal(t, want, x)
		}
		require.NotErrorIs(t, err, errStuck, "call %d", k)
		require.NotErrorIs(t, err, solver.ErrNotConverged, "call %d", k)
		require.NotErrorIs(t, err, device.ErrInvalid, "call %d", k)
		now := g.Stats()
		require.Equal(t, []int{idle.Bytes, idle.Streams, idle.Modules, idle.Graphs}, []int{now.Bytes, now.Streams, now.Modules, now.Graphs}, "call %d: %v", k, err)
		require.Empty(t, g.Findings(), "call %d: %v", k, err)
		require.Equal(t, want, must(try()), "after call %d", k)
	}
}

// late collects the failure of a driver call that only put the thread back as it
// was. The work before it stands, so it is the device's next call that reports it.
func late(d *device.Device) error {
	s, err := stream.New(d)
	if err != nil {
		return err
	}
	return s.Close()
}

func TestASolverWorksAgainAfterADriverCallFailsInItsSolve(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	in := setUp(t, g.Device(0), chain(12), deep)
	want := in.after(t, 1, ones(in.a))
	for k := 1; ; k++ {
		fired, x := g.FailCall(k), make([]float64, 12)
		result, err := in.Solve(t.Context(), ones(in.a), x, solver.WithMaxIterations(1))
		if !fired() {
			g.FailCall(0)
			return
		}
		require.Error(t, err, "call %d", k)
		if late(g.Device(0)) != nil && result.Status != solver.Failed {
			require.Equal(t, want, x, "call %d", k)
		} else {
			require.Equal(t, solver.Failed, result.Status, "call %d: %v", k, err)
		}
		require.Equal(t, want, in.after(t, 1, ones(in.a)), "after call %d", k)
	}
}

func TestALostDeviceIsNotOutOfMemoryAndEverythingStillCloses(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	in := setUp(t, g.Device(0), poisson2D(5), deep)
	result, err := in.Solve(t.Context(), ones(in.a), make([]float64, 25), solver.WithProgress(func(solver.Progress) { g.Fault(0) }))
	assert.Equal(t, solver.Failed, result.Status)
	for _, err := range []error{err, in.Refresh(t.Context()), second(in.resources.NewMatrix(t.Context(), in.a))} {
		assert.ErrorIs(t, err, device.ErrLost)
		assert.NotErrorIs(t, err, mr.ErrOutOfMemory)
	}
	require.NoError(t, in.resources.Close())
	assert.Zero(t, in.resources.Stats().LiveBytes)
}

func TestTheEnvironmentChoosesTheMemoryUnlessTheOptionsDo(t *testing.T) {
	t.Setenv("WEIR_MEMORY", "limit(max=256KiB)")
	d, a := testenv.Host(t), poisson2D(100)
	assert.ErrorIs(t, second(solveOnce(t.Context(), d, solver.Options{}, a, deep)), mr.ErrOutOfMemory)
	assert.NoError(t, second(solveOnce(t.Context(), d, solver.Options{MemorySpec: "pool"}, a, deep)))
}

func TestEveryKindOfMemoryGivesTheSameAnswer(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a := poisson2D(5)
		want := must(solveOnce(t.Context(), d, solver.Options{}, a, deep))
		for _, spec := range []string{"device", "arena", "guard > binning > pool", "pool > managed"} {
			x, err := solveOnce(t.Context(), d, solver.Options{MemorySpec: spec}, a, deep)
			require.NoError(t, err, spec)
			assert.Equal(t, want, x, spec)
		}
	})
}

func TestReportingProgressTakesNothingFromGosHeap(t *testing.T) {
	in, b, x := setUp(t, testenv.Host(t), chain(50), *jacobi), noise(50, 1), make([]float64, 50)
	allocations := func(iterations int) float64 {
		return testing.AllocsPerRun(3, func() {
			_, _ = in.Solve(t.Context(), b, x, solver.WithMaxIterations(iterations), solver.WithProgress(func(solver.Progress) {}))
		})
	}
	assert.Less(t, allocations(42), allocations(2)+20)
}
