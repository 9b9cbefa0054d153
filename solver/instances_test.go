package solver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

func counter(t testing.TB, upstream mr.Resource) *adapt.Stats {
	t.Helper()
	r, err := adapt.NewStats(upstream, adapt.StatsOptions{})
	return testenv.Keep(t, r, err)
}

func newPool(t testing.TB, d *device.Device) *pool.Pool {
	t.Helper()
	p, err := pool.New(mr.NewDevice(d), pool.Options{})
	return testenv.Keep(t, p, err)
}

// counters stand between an instance and each kind of memory.
type counters [3]*adapt.Stats

func newCounters(t testing.TB, d *device.Device) counters {
	return counters{counter(t, mr.NewDevice(d)), counter(t, mr.NewPinned(d)), counter(t, mr.NewHost(d))}
}

func (c counters) options() solver.Options {
	return solver.Options{Memory: c[0], Pinned: c[1], Host: c[2]}
}

// total returns the bytes and blocks that are live, and the number of allocations ever.
func (c counters) total() (bytes, blocks, allocations int) {
	for _, r := range c {
		n := r.Counts()
		bytes, blocks, allocations = bytes+n.Bytes.Current, blocks+n.Blocks.Current, allocations+n.Blocks.Total
	}
	return bytes, blocks, allocations
}

// classical is FGMRES on a hierarchy that shares nothing with deep's.
var classical = solver.Config{Method: solver.FGMRES, Preconditioner: &solver.Config{AMG: solver.AMGConfig{
	Coarsening: solver.PMIS, CoarseRows: 10, Smoother: &solver.Config{Method: solver.DILU},
}}}

func TestAFluidAndASolidSolverStepTogetherWithFlatMemoryLong(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		steps := testenv.Rounds(4, 1000)
		if d.Info().Host {
			steps = 1000
		}
		fluidAt := func(step int) *sparse.CSR {
			return flow{n: 6, velocity: whirl(5 + math.Sin(float64(step)/50))}.matrix()
		}
		solidAt := func(step int) *sparse.CSR { return flow{n: 6, k: island(3 + math.Sin(float64(step)/70))}.matrix() }
		fluid := setUpIn(t, open(t, d, solver.Options{MemorySpec: "pool", Comm: comm.Self()}), fluidAt(0), classical)
		solid := setUpIn(t, open(t, d, solver.Options{MemorySpec: "arena", Comm: comm.Self()}), solidAt(0), deep)

		var held [3]int
		var last []float64
		for step := range steps {
			fluid.advance(t, fluidAt(step))
			solid.advance(t, solidAt(step))
			fluid.converge(t, ones(fluid.a))
			last, _ = solid.converge(t, ones(solid.a))
			now := [3]int{fluid.resources.Stats().LiveBytes, solid.resources.Stats().LiveBytes, d.Stats().Bytes}
			if step < 2 {
				held = now
			}
			require.Equal(t, held, now, "step %d", step)
		}

		require.NoError(t, fluid.resources.Close())
		again, _ := solid.converge(t, ones(solid.a))
		assert.Equal(t, last, again)
		require.NoError(t, solid.resources.Close())
		assert.Zero(t, d.Stats().Bytes)
	})
}

// advance gives the instance new coefficients, and refreshes it.
func (in *instance) advance(t testing.TB, a *sparse.CSR) {
	t.Helper()
	in.a = a
	require.NoError(t, in.matrix.Update(t.Context(), a))
	require.NoError(t, in.Refresh(t.Context()))
}

func TestEitherInstanceSurvivesTheOtherAndNothingBypassesTheirCounters(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		a, world := poisson2D(6), comm.Self()
		for first := range 2 {
			var counts [2]counters
			var both [2]instance
			var answers [2][]float64
			for i, c := range []solver.Config{deep, classical} {
				counts[i] = newCounters(t, d)
				o := counts[i].options()
				o.Comm = world
				both[i] = setUpIn(t, open(t, d, o), a, c)
				answers[i], _ = both[i].converge(t, ones(a))
			}
			counted := 0
			for i, in := range both {
				bytes, blocks, _ := counts[i].total()
				assert.Equal(t, bytes, in.resources.Stats().LiveBytes)
				counted += blocks
			}
			assert.Equal(t, counted, d.Stats().Blocks, "the device has lent blocks that no counter saw")

			for _, i := range []int{first, 1 - first} {
				x, _ := both[i].converge(t, ones(a))
				assert.Equal(t, answers[i], x)
				require.NoError(t, both[i].resources.Close())
				bytes, _, _ := counts[i].total()
				assert.Zero(t, bytes)
			}
		}
	})
}

func TestResourcesMatrixAndSolverCloseInAnyOrderAndTwice(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		for _, order := range combin.Permutations(3, 3) {
			in := setUp(t, d, poisson2D(4), deep)
			parts := []io.Closer{in.resources, in.matrix, in.Solver}
			for _, i := range append(order, order...) {
				require.NoError(t, parts[i].Close(), "order %v", order)
				_, err := in.Solve(t.Context(), ones(in.a), make([]float64, 16))
				require.ErrorIs(t, err, device.ErrClosed, "order %v", order)
			}
			require.Zero(t, d.Stats().Bytes)
		}
	})
}

func TestClosingASolverOrAMatrixGivesItsMemoryBack(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		empty := r.Stats().LiveBytes
		in := setUpIn(t, r, poisson2D(6), deep)
		other := must(r.NewSolver(classical))
		require.NoError(t, other.Setup(t.Context(), in.matrix))
		require.NoError(t, in.Close())
		in.Solver = other
		in.converge(t, ones(in.a))

		require.NoError(t, in.matrix.Close())
		in.a = chain(20)
		in.matrix = must(r.NewMatrix(t.Context(), in.a))
		require.NoError(t, in.Setup(t.Context(), in.matrix), "a solver outlives its matrix")
		in.converge(t, ones(in.a))

		require.NoError(t, in.Close())
		require.NoError(t, in.matrix.Close())
		assert.Equal(t, empty, r.Stats().LiveBytes)
		assert.Greater(t, r.Stats().PeakBytes, empty)
	})
}

func TestAnInstanceClosesNothingThatItWasLent(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		p, s, kept, dropped := newPool(t, d), testenv.Stream(t, d), comm.Self(), comm.Self()
		for _, ranks := range []comm.Comm{kept, dropped} {
			r := open(t, d, solver.Options{Memory: p, Stream: s, Comm: ranks})
			if ranks == dropped {
				require.NoError(t, ranks.Close())
			}
			setUpIn(t, r, chain(20), deep).converge(t, noise(20, 1))
			require.NoError(t, r.Close())
		}
		testenv.Free(t, p, s, testenv.Allocate(t, p, 100, s))
		testenv.Sync(t, s)
		assert.NoError(t, kept.Sum(t.Context(), []float64{1}))
	})
}

// solveOnce is an instance's whole life. It leaves nothing to clean up, so any goroutine may call it.
func solveOnce(ctx context.Context, d *device.Device, o solver.Options, a *sparse.CSR, c solver.Config) (x []float64, err error) {
	r, err := solver.NewResources(ctx, d, o)
	if err != nil {
		return nil, err
	}
	defer func() {
		if closing := r.Close(); closing != nil {
			err = closing
			if r.Close() != nil {
				err = fmt.Errorf("%w, and %w", closing, errStuck)
			}
		}
	}()
	m, err := r.NewMatrix(ctx, a)
	if err != nil {
		return nil, err
	}
	s, err := r.NewSolver(c)
	if err != nil {
		return nil, err
	}
	if err := s.Setup(ctx, m); err != nil {
		return nil, err
	}
	x = make([]float64, rows(a))
	_, err = s.Solve(ctx, ones(a), x)
	return x, err
}

var errStuck = errors.New("a second Close failed too")

func TestInstancesOnManyGoroutinesShareAPoolAndMatchSerialRuns(t *testing.T) {
	check := func(t *testing.T, d *device.Device, systems, side int) {
		ctx, o := testenv.Context(t), solver.Options{Memory: newPool(t, d)}
		solve := func(i int) ([]float64, error) {
			return solveOnce(ctx, d, o, flow{n: side + i%3, k: island(float64(1 + i))}.matrix(), []solver.Config{deep, classical}[i%2])
		}
		var g errgroup.Group
		g.SetLimit(10)
		got := make([][]float64, systems)
		for i := range got {
			g.Go(func() (err error) {
				got[i], err = solve(i)
				return err
			})
		}
		require.NoError(t, g.Wait())
		for i := range got {
			assert.Equal(t, must(solve(i)), got[i], "system %d", i)
		}
	}
	t.Run("host", func(t *testing.T) { check(t, testenv.Host(t), 40, 20) })
	t.Run("gpu", func(t *testing.T) { check(t, testenv.GPU(t), 6, 4) })
}

func TestAnInstanceNeverWaitsForTheWholeDevice(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	p, other := newPool(t, d), testenv.Stream(t, d)
	block := testenv.Allocate(t, p, 256, other)
	defer testenv.Free(t, p, other, block)
	defer g.Stall(other)()
	testenv.Paint(t, block, 1, other)

	_, err := solveOnce(testenv.Context(t), d, solver.Options{Memory: p}, poisson2D(5), deep)
	require.NoError(t, err)
	testenv.Held(t, other)
}

func TestCallsOnOneInstanceFromManyGoroutinesTakeTurns(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(20), deep)
	want, _ := in.converge(t, ones(in.a))
	var g sync.WaitGroup
	for range 8 {
		g.Go(func() {
			x := make([]float64, len(want))
			assert.NoError(t, in.Setup(t.Context(), in.matrix))
			assert.Positive(t, in.resources.Stats().LiveBytes+len(in.Hierarchy().Levels)+in.Config().MaxIterations)
			_, err := in.Solve(t.Context(), ones(in.a), x)
			assert.NoError(t, err)
			assert.Equal(t, want, x)
		})
	}
	g.Wait()
}

func TestTheSameBitsComeWhateverThePoolsHistory(t *testing.T) {
	check := func(t *testing.T, d *device.Device, a *sparse.CSR, runs int) {
		p, busy := newPool(t, d), testenv.Stream(t, d)
		var want []float64
		var levels solver.Hierarchy
		for run := range runs {
			var blocks []mr.Block
			for k := range 2 * run {
				blocks = append(blocks, testenv.Allocate(t, p, 1000*(run+k*k), busy))
				require.NoError(t, busy.Fill(blocks[k].Ptr, blocks[k].Size, []byte{byte(255 - k)}))
			}
			testenv.Free(t, p, busy, blocks[:run]...)
			in := setUpIn(t, open(t, d, solver.Options{Memory: p}), a, deep)
			x, _ := in.converge(t, ones(a))
			if run == 0 {
				want, levels = x, in.Hierarchy()
			}
			assert.Equal(t, levels, in.Hierarchy())
			assert.True(t, slices.Equal(want, x), "run %d", run)
			require.NoError(t, in.resources.Close())
			testenv.Free(t, p, busy, blocks[run:]...)
		}
	}
	t.Run("host", func(t *testing.T) { check(t, testenv.Host(t), shuffled(poisson3D(24)), 20) })
	t.Run("gpu", func(t *testing.T) { check(t, testenv.GPU(t), shuffled(poisson2D(10)), 3) })
}

func TestTheSameBitsComeWhateverOrderAGPURunsItsBlocksIn(t *testing.T) {
	a := shuffled(poisson2D(17)) // more than one block of threads
	for _, c := range []solver.Config{deep, classical} {
		c.Tolerance = 1e-2
		var answers [2][]float64
		for i := range answers {
			d := sim.Test(t, sim.Options{Seed: uint64(7 * i), NoDetector: true}).Device(0)
			answers[i] = must(solveOnce(t.Context(), d, solver.Options{}, a, c))
		}
		assert.Equal(t, answers[0], answers[1])
	}
}

func TestTheSameBitsComeWithAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	a := flow{n: 200, k: speckle(10)}.matrix() // long enough for every loop to be shared
	pairs := solver.Config{Method: solver.BiCGStab, Preconditioner: &solver.Config{AMG: solver.AMGConfig{
		Coarsening: solver.Size4, Smoother: &solver.Config{Method: solver.GaussSeidel},
	}}}
	for _, c := range []solver.Config{{}, classical, pairs} {
		c.Tolerance = 1e-2
		var want []float64
		for _, threads := range []int{1, 2, 5} {
			runtime.GOMAXPROCS(threads)
			x := must(solveOnce(t.Context(), testenv.Host(t), solver.Options{}, a, c))
			if want == nil {
				want = x
			}
			assert.True(t, slices.Equal(want, x), "%q on %d threads", c.Method, threads)
		}
	}
}

func TestCloseFinishesItsWorkWhenTheLogCannotBeWritten(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("there is no file that is always full")
	}
	d := must(device.Open("host"))
	r := must(solver.NewResources(t.Context(), d, solver.Options{MemorySpec: "log(path=/dev/full) > pool"}))
	require.ErrorIs(t, r.Close(), syscall.ENOSPC)
	require.NoError(t, d.Close())
}
