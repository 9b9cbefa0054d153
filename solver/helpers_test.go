package solver_test

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/gallery"
	"github.com/weir/weir/sparse/mtx"
)

// must is for calls that cannot fail in a working test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// instance is resources with one matrix, and one solver that is set up for it.
type instance struct {
	*solver.Solver
	resources *solver.Resources
	matrix    *solver.Matrix
	a         *sparse.CSR
}

func open(t testing.TB, d *device.Device, o solver.Options) *solver.Resources {
	t.Helper()
	r, err := solver.NewResources(t.Context(), d, o)
	return testenv.Keep(t, r, err)
}

func setUpIn(t testing.TB, r *solver.Resources, a *sparse.CSR, c solver.Config, o ...solver.MatrixOption) instance {
	t.Helper()
	m, err := r.NewMatrix(t.Context(), a, o...)
	require.NoError(t, err)
	s, err := r.NewSolver(c)
	require.NoError(t, err)
	require.NoError(t, s.Setup(t.Context(), m))
	return instance{s, r, m, a}
}

func setUp(t testing.TB, d *device.Device, a *sparse.CSR, c solver.Config, o ...solver.MatrixOption) instance {
	t.Helper()
	return setUpIn(t, open(t, d, solver.Options{}), a, c, o...)
}

// converge solves from zero, and holds the answer to 1e-8 by a residual of its own.
func (in instance) converge(t testing.TB, b []float64) ([]float64, solver.Result) {
	t.Helper()
	x := make([]float64, len(b))
	result, err := in.Solve(t.Context(), b, x)
	require.NoError(t, err, "notes: %q", result.Notes)
	require.Equal(t, solver.Converged, result.Status)
	require.LessOrEqual(t, relativeResidual(in.a, b, x), 1.001e-8)
	return x, result
}

// honest solves from zero, and checks that whatever is reported is true.
func (in instance) honest(t testing.TB, b []float64, o ...solver.SolveOption) solver.Result {
	t.Helper()
	x := make([]float64, len(b))
	result, err := in.Solve(t.Context(), b, x, o...)
	actual := relativeResidual(in.a, b, x)
	if err == nil {
		require.Equal(t, solver.Converged, result.Status)
		require.LessOrEqual(t, actual, 1.001e-8)
		return result
	}
	require.ErrorIs(t, err, solver.ErrNotConverged)
	require.NotContains(t, []solver.Status{"", solver.Converged, solver.Failed}, result.Status)
	require.False(t, floats.HasNaN(x) || math.IsInf(floats.Norm(x, math.Inf(1)), 0), "x is not finite")
	return result
}

// after returns the iterate that k iterations reach from zero.
func (in instance) after(t testing.TB, k int, b []float64) []float64 {
	t.Helper()
	x := make([]float64, len(b))
	result, err := in.Solve(t.Context(), b, x, solver.WithMaxIterations(k), solver.WithTolerance(1e-300))
	if err != nil {
		require.Equal(t, solver.IterationLimit, result.Status, "%v", err)
	}
	require.Equal(t, k, result.Iterations)
	return x
}

// times is Ax, computed with none of the solver's code.
func times(a *sparse.CSR, x []float64) []float64 {
	y := make([]float64, len(x))
	for i := range y {
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			y[i] += a.Values()[k] * x[a.Columns()[k]]
		}
	}
	return y
}

func residual(a *sparse.CSR, b, x []float64) []float64 {
	r := times(a, x)
	return floats.SubTo(r, b, r)
}

func relativeResidual(a *sparse.CSR, b, x []float64) float64 {
	return floats.Norm(residual(a, b, x), 2) / max(floats.Norm(b, 2), math.SmallestNonzeroFloat64)
}

func rows(a *sparse.CSR) int { return len(a.Offsets()) - 1 }

func ones(a *sparse.CSR) []float64 {
	v := make([]float64, rows(a))
	floats.AddConst(1, v)
	return v
}

func noise(n int, seed uint64) []float64 {
	rng, v := rand.New(rand.NewPCG(seed, 1)), make([]float64, n)
	for i := range v {
		v[i] = rng.NormFloat64()
	}
	return v
}

func poisson2D(n int) *sparse.CSR { return must(gallery.Poisson2D(n)) }
func poisson3D(n int) *sparse.CSR { return must(gallery.Poisson3D(n)) }

// modelProblems have about a million rows at side, and some 30,000 at small.
var modelProblems = []struct {
	name        string
	small, side int
	make        func(int) (*sparse.CSR, error)
}{
	{"poisson2d", 200, 1000, gallery.Poisson2D},
	{"poisson3d", 32, 100, gallery.Poisson3D},
	{"poisson27", 24, 100, gallery.Poisson27},
	{"aniso2d", 200, 1000, gallery.Aniso2D},
}

// chain is Poisson's equation in one dimension.
func chain(n int) *sparse.CSR {
	return assemble(n, func(i int, add func(int, float64)) {
		add(i, 3)
		for j := max(i-1, 0); j < min(i+2, n); j++ {
			add(j, -1)
		}
	})
}

func diagonal(values []float64) *sparse.CSR {
	return assemble(len(values), func(i int, add func(int, float64)) { add(i, values[i]) })
}

// shifted is A + by·I.
func shifted(a *sparse.CSR, by float64) *sparse.CSR {
	return mapped(a, func(i, j int, v float64) float64 {
		if i == j {
			return v + by
		}
		return v
	})
}

func shared(t testing.TB, name string) *sparse.CSR {
	t.Helper()
	f := must(os.Open(data.Shared(t, "matrices/"+name+".mtx")))
	defer func() { require.NoError(t, f.Close()) }()
	return must(mtx.Read(f)).Matrix
}

// assemble makes an n×n matrix from whatever row adds, summing repeats.
func assemble(n int, row func(i int, add func(j int, v float64))) *sparse.CSR {
	offsets, columns, values := []int32{0}, []int32{}, []float64{}
	for i := range n {
		row(i, func(j int, v float64) { columns, values = append(columns, int32(j)), append(values, v) })
		offsets = append(offsets, int32(len(columns)))
	}
	return must(sparse.NewCSR(n, n, offsets, columns, values))
}

// mapped has f(i, j, aᵢⱼ) in place of each entry.
func mapped(a *sparse.CSR, f func(i, j int, v float64) float64) *sparse.CSR {
	return assemble(rows(a), func(i int, add func(int, float64)) {
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			add(int(a.Columns()[k]), f(i, int(a.Columns()[k]), a.Values()[k]))
		}
	})
}

// shuffled numbers a's unknowns at random.
func shuffled(a *sparse.CSR) *sparse.CSR {
	old := rand.New(rand.NewPCG(1, 2)).Perm(rows(a))
	renamed := make([]int, len(old))
	for i, o := range old {
		renamed[o] = i
	}
	return assemble(len(old), func(i int, add func(int, float64)) {
		for k := a.Offsets()[old[i]]; k < a.Offsets()[old[i]+1]; k++ {
			add(renamed[a.Columns()[k]], a.Values()[k])
		}
	})
}

// flow is −∇·(k∇u) + v·∇u by finite volumes on the unit square, n cells a side.
type flow struct {
	n        int
	k        func(x, y float64) float64            // 1 if nil
	velocity func(x, y float64) (float64, float64) // in units of the cell Péclet number
	central  bool                                  // and not upwind differences
	neumann  bool                                  // and not Dirichlet boundaries
}

func (f flow) matrix() *sparse.CSR {
	at := func(i int) float64 { return (float64(i) + 0.5) / float64(f.n) }
	k := func(i, j int) float64 {
		if f.k == nil {
			return 1
		}
		return f.k(at(i), at(j))
	}
	return assemble(f.n*f.n, func(row int, add func(int, float64)) {
		i, j := row%f.n, row/f.n
		for _, step := range [][2]int{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
			p, q := i+step[0], j+step[1]
			inside, link := p >= 0 && p < f.n && q >= 0 && q < f.n, k(i, j)
			if inside {
				link = 2 / (1/k(i, j) + 1/k(p, q))
			}
			if f.velocity != nil {
				vx, vy := f.velocity(at(i), at(j))
				inflow := -vx*float64(step[0]) - vy*float64(step[1])
				if f.central {
					link += inflow / 2
				} else {
					link += max(inflow, 0)
				}
			}
			if inside {
				add(q*f.n+p, -link)
			}
			if inside || !f.neumann {
				add(row, link)
			}
		}
	})
}

func wind(vx, vy float64) func(x, y float64) (float64, float64) {
	return func(_, _ float64) (float64, float64) { return vx, vy }
}

func whirl(speed float64) func(x, y float64) (float64, float64) {
	return func(x, y float64) (float64, float64) {
		return speed * 4 * x * (1 - x) * (2*y - 1), -speed * 4 * y * (1 - y) * (2*x - 1)
	}
}

// withBoundaryRows replaces the rows on the edge of an n×n grid by the identity's, and leaves their columns.
func withBoundaryRows(a *sparse.CSR, n int) *sparse.CSR {
	return mapped(a, func(i, j int, v float64) float64 {
		switch x, y := i%n, i/n; {
		case x > 0 && x < n-1 && y > 0 && y < n-1:
			return v
		case i == j:
			return 1
		}
		return 0
	})
}

func scaledBy(a *sparse.CSR, k float64) *sparse.CSR {
	return mapped(a, func(_, _ int, v float64) float64 { return k * v })
}

// deep is the default method with several levels even on a tiny matrix, which the simulator can afford.
var deep = solver.Config{Preconditioner: &solver.Config{AMG: solver.AMGConfig{CoarseRows: 10}}}

// second is a call's error.
func second[T any](_ T, err error) error { return err }
