package solver_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
)

// multigrid is a dense cycle, with Jacobi as its smoother.
type multigrid struct {
	solver.AMGConfig
	a *mat.Dense
	p []*mat.Dense // from this level down
}

func (m multigrid) smooth(b, x []float64, sweeps int) []float64 {
	for range sweeps {
		x = plus(x, 2.0/3, apply(inverse(diagonalOf(m.a)), plus(b, -1, apply(m.a, x))))
	}
	return x
}

func (m multigrid) cycle(shape solver.Cycle, b, x []float64) []float64 {
	if len(m.p) == 0 && m.CoarseSolver != nil {
		return m.smooth(b, x, *m.CoarseSweeps)
	} else if len(m.p) == 0 {
		return apply(inverse(m.a), b)
	}
	x = m.smooth(b, x, *m.PreSweeps)
	p, r := m.p[0], plus(b, -1, apply(m.a, x))
	e := apply(p, multigrid{m.AMGConfig, product(p.T(), m.a, p), m.p[1:]}.solve(shape, apply(p.T(), r)))
	switch m.ErrorScaling {
	case solver.LeastResidual:
		e = leastResidual(m.a, columnsOf(m.smooth(r, e, 2)), r)
	case solver.LeastEnergy:
		e = leastEnergy(m.a, columnsOf(m.smooth(r, e, 2)), r)
	}
	return m.smooth(b, plus(x, 1, e), *m.PostSweeps)
}

// solve is a coarse level's answer to b.
func (m multigrid) solve(shape solver.Cycle, b []float64) []float64 {
	once := func(b []float64) []float64 { return m.cycle(shape, b, make([]float64, len(b))) }
	switch {
	case len(m.p) == 0 || shape == solver.VCycle:
		return once(b)
	case shape == solver.WCycle:
		return m.cycle(solver.WCycle, b, once(b))
	case shape == solver.FCycle:
		return m.cycle(solver.VCycle, b, once(b))
	}
	return conjugateGradients(m.a, once, b, cmp.Or(m.CycleIterations, 2), shape == solver.FlexibleCGCycle)
}

func TestCyclesMatchTheirDenseRecursions(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, a, b := open(t, d, solver.Options{}), rough(6, true), noise(36, 1)
		// Four levels are the fewest that tell F from W.
		var transfers []*mat.Dense
		above := identity(36)
		for levels := 2; levels <= 4; levels++ {
			c, _ := correction(t, r, a, solver.AMGConfig{Coarsening: solver.Size2}, levels)
			_, through := corners(c)
			transfers, above = append(transfers, divide(above, through)), through
		}

		var references []mat.Matrix
		for name, c := range map[string]solver.AMGConfig{
			"V":                  {},
			"W":                  {Cycle: solver.WCycle},
			"F":                  {Cycle: solver.FCycle},
			"CG":                 {Cycle: solver.CGCycle},
			"flexible CG":        {Cycle: solver.FlexibleCGCycle},
			"CG with one step":   {Cycle: solver.CGCycle, CycleIterations: 1},
			"no pre-smoothing":   {PreSweeps: new(0)},
			"no post-smoothing":  {PreSweeps: new(3), PostSweeps: new(0)},
			"no coarse solver":   {CoarseSolver: &solver.Config{Method: solver.None}, CoarseSweeps: new(3)},
			"the least residual": {ErrorScaling: solver.LeastResidual},
			"the least energy":   {ErrorScaling: solver.LeastEnergy},
		} {
			// Unequal sweeps make a cycle unsymmetric, which tells CG from flexible CG.
			c.PreSweeps, c.PostSweeps = cmp.Or(c.PreSweeps, new(1)), cmp.Or(c.PostSweeps, new(2))
			c.Coarsening, c.MaxLevels, c.CoarseRows, c.Smoother = solver.Size2, 4, 1, jacobi
			in, m := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: c}), multigrid{c, toDense(a), transfers}
			x := make([]float64, 36)
			for k := 1; k <= 2; k++ {
				x = m.cycle(cmp.Or(c.Cycle, solver.VCycle), b, x)
				requireClose(t, columnsOf(x), columnsOf(in.after(t, k, b)), "%s, cycle %d", name, k)
			}
			references = append(references, columnsOf(x))
		}
		requireDistinct(t, references...)
	})
}

func TestRefreshKeepsTheInterpolationAndRecomputesTheRest(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, before, b := open(t, d, solver.Options{}), rough(5, true), noise(25, 1)
		after := mapped(before, func(i, j int, v float64) float64 { return v * float64((1+i%4)*(1+j%4)) })
		c := solver.AMGConfig{Coarsening: solver.PMIS, MaxLevels: 2, CoarseRows: 1, Smoother: jacobi, PreSweeps: new(1), PostSweeps: new(1)}
		_, p := prolongator(t, r, before, c)
		want := columnsOf(multigrid{c, toDense(after), []*mat.Dense{p}}.cycle(solver.VCycle, b, make([]float64, 25)))

		in := setUpIn(t, r, before, solver.Config{Method: solver.AMG, AMG: c})
		in.advance(t, after)
		requireClose(t, want, columnsOf(in.after(t, 1, b)))

		require.NoError(t, in.Setup(t.Context(), in.matrix))
		rebuilt := in.after(t, 1, b)
		requireDistinct(t, want, columnsOf(rebuilt))
		assert.Equal(t, setUpIn(t, r, after, solver.Config{Method: solver.AMG, AMG: c}).after(t, 1, b), rebuilt)
	})
}

// The host's refresh multiplies by the prolongators as they were rounded, which keep the constant only to float32's precision.
func TestARefreshOfASingularMatrixIsAsGoodAsItsSetUp(t *testing.T) {
	t.Parallel()
	a := neumannChain(20_000)
	b := times(a, noise(rows(a), 1))
	in := setUp(t, testenv.Host(t), a, solver.Config{})
	_, first := in.converge(t, b)
	for range 2 {
		in.advance(t, a)
		_, again := in.converge(t, b)
		assert.Empty(t, again.Notes)
		assert.InDelta(t, first.Iterations, again.Iterations, 1)
	}
}

func TestCoarseningEndsAtTheFirstLevelSmallEnough(t *testing.T) {
	r, a := open(t, testenv.Host(t), solver.Options{}), poisson2D(50)
	for _, coarsening := range []solver.Coarsening{solver.SmoothedAggregation, solver.PMIS, solver.Size4} {
		in := setUpIn(t, r, a, solver.Config{Method: solver.AMG, AMG: solver.AMGConfig{Coarsening: coarsening, CoarseRows: 30}})
		levels := in.Hierarchy().Levels
		assert.Equal(t, solver.Level{Rows: 2500, Nonzeros: a.Nonzeros()}, levels[0])
		assert.Equal(t, len(levels)-1, slices.IndexFunc(levels, func(l solver.Level) bool { return l.Rows <= 30 }), coarsening)
		assert.Len(t, strings.Split(in.Hierarchy().String(), "\n"), len(levels)+2)
	}
}
