package solver_test

// What a GPU's set-up and solve do, by the simulator's counts. None is a time.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/sparse"
)

const sectorBytes = 32

// tally adds up launches.
type tally struct{ launches, instructions, read, written int }

func (t *tally) add(p sim.Profile) {
	*t = tally{t.launches + 1, t.instructions + p.Instructions, t.read + p.SectorsRead, t.written + p.SectorsWritten}
}

func (t *tally) bytes() float64 { return sectorBytes * float64(t.read+t.written) }

func total(launches []sim.Profile) (t tally) {
	for _, p := range launches {
		t.add(p)
	}
	return t
}

// countedStages sees the Galerkin products of a set-up.
type countedStages struct {
	ops.Stages
	ops.Aggregator
	window   int // of Aggregate
	gpu      *sim.GPU
	launches []sim.Profile // up to the end of the last product
	// stored is the sectors that the products' kernels stored, scratch included, and made those of AP and RAP.
	stored, made int
}

func (c *countedStages) Aggregate(s *work.Scope, label ops.Vec, g ops.Graph, _ int, first float64) int {
	return c.Aggregator.Aggregate(s, label, g, c.window, first)
}

func (c *countedStages) Galerkin(s *work.Scope, r, a, p ops.Matrix) ops.Matrix {
	c.launches = append(c.launches, c.gpu.Profiles()...)
	rap := c.Stages.Galerkin(s, r, a, p)
	own := c.gpu.Profiles()
	c.launches, c.stored = append(c.launches, own...), c.stored+total(own).written

	tmp := s.Sub()
	defer tmp.Close()
	for _, m := range []ops.Matrix{c.SpGEMM(tmp, a, p), rap} {
		c.made += (4*m.Offsets.Len + 4*m.Columns.Len + 8*m.Values.Len) / sectorBytes
	}
	c.gpu.Profiles() // that AP was only for its size
	return rap
}

// counted is a default set-up, from the matrix on the host, and a solve.
type counted struct {
	setUp, solve    []sim.Profile
	storesPerSector float64
	iterations      int
}

func countOnSim(t testing.TB, a *sparse.CSR, window int) (c counted) {
	stages := &countedStages{window: window, gpu: sim.Test(t, sim.Options{NoDetector: true, Profile: true})}
	r := open(t, stages.gpu.Device(0), solver.Options{})
	r.WrapStages(func(s ops.Stages) ops.Stages {
		stages.Stages, stages.Aggregator = s, s.(ops.Aggregator)
		return stages
	})
	in := setUpIn(t, r, a, solver.Config{})
	require.Positive(t, stages.made)
	c.setUp, c.storesPerSector = slices.Concat(stages.launches, stages.gpu.Profiles()), float64(stages.stored)/float64(stages.made)
	_, result := in.converge(t, ones(a))
	c.solve, c.iterations = stages.gpu.Profiles(), result.Iterations
	return c
}

// logKernels lists the kernels that move the most bytes first.
func logKernels(b *testing.B, what string, launches []sim.Profile, units int) {
	byName := map[string]tally{}
	for _, p := range launches {
		t := byName[p.Kernel]
		t.add(p)
		byName[p.Kernel] = t
	}
	b.Logf("%-28s %8s %8s %8s %12s", what, "launches", "read", "written", "instructions")
	for _, name := range slices.SortedFunc(maps.Keys(byName), func(x, y string) int {
		return cmp.Compare(byName[y].read+byName[y].written, byName[x].read+byName[x].written)
	}) {
		t, per := byName[name], float64(units)
		b.Logf("%-28s %8d %8.1f %8.1f %12.2f", name, t.launches, sectorBytes*float64(t.read)/per, sectorBytes*float64(t.written)/per, float64(t.instructions)/per)
	}
}

func reportCounts(b *testing.B, a *sparse.CSR, window int) {
	c, n := countOnSim(b, a, window), rows(a)
	_, onHost := setUp(b, testenv.Host(b), a, solver.Config{}).converge(b, ones(a))
	setUp, solve := total(c.setUp), total(c.solve)
	for unit, count := range map[string]float64{
		"setup-B/row": setUp.bytes() / float64(n), "setup-instructions/row": float64(setUp.instructions) / float64(n),
		"setup-launches": float64(setUp.launches), "stores/sector": c.storesPerSector,
		"iteration-B/row": solve.bytes() / float64(n*c.iterations), "iteration-launches": float64(solve.launches) / float64(c.iterations),
		"iterations": float64(c.iterations), "host-iterations": float64(onHost.Iterations), "ns/op": 0,
	} {
		b.ReportMetric(count, unit)
	}
	if testing.Verbose() {
		logKernels(b, "set-up", c.setUp, n)
		logKernels(b, "an iteration", c.solve, n*c.iterations)
	}
}

// BenchmarkGPUCounts is for "make bench". With -v it lists each kernel's bytes and instructions, for a row.
// These problems fit in one window. The first levels of a large 3D problem are aggregated by MIS-2, as the last one here is.
func BenchmarkGPUCounts(b *testing.B) {
	for _, p := range modelProblems {
		b.Run(fmt.Sprintf("%s:%d", p.name, p.small), func(b *testing.B) { reportCounts(b, must(p.make(p.small)), ops.MaxWindow) })
	}
	b.Run("poisson3d:32,MIS-2", func(b *testing.B) { reportCounts(b, poisson3D(32), 1) })
}

func TestAGPUsProductsStoreEachSectorAtMostTwice(t *testing.T) {
	t.Parallel()
	require.LessOrEqual(t, countOnSim(t, poisson3D(10), ops.MaxWindow).storesPerSector, 2.0)
}
