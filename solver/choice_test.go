package solver_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// randomGraph is the Laplacian of a graph with three random links from each row, plus a share of its diagonal.
func randomGraph(n int, shift float64, symmetric bool) *sparse.CSR {
	rng := rand.New(rand.NewPCG(1, 2))
	var is, js []int32
	var values []float64
	link := func(i, j int32) { is, js, values = append(is, i, i), append(js, i, j), append(values, 1+shift, -1) }
	for k := range int32(3 * n) {
		i, j := k/3, rng.Int32N(int32(n))
		link(i, j)
		if symmetric {
			link(j, i)
		}
	}
	return must(sparse.FromTriplets(n, n, is, js, values))
}

// squared is A², which for a Laplacian is a fourth-order operator.
func squared(a *sparse.CSR) *sparse.CSR {
	return assemble(rows(a), func(i int, add func(int, float64)) {
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			for j, l := a.Columns()[k], a.Offsets()[a.Columns()[k]]; l < a.Offsets()[j+1]; l++ {
				add(int(a.Columns()[l]), a.Values()[k]*a.Values()[l])
			}
		}
	})
}

func notes(r solver.Result) string { return strings.Join(r.Notes, "\n") }

func TestTheDefaultSaysWhatItChoseAndItsNoteIsAConfig(t *testing.T) {
	t.Parallel()
	trussed, _ := truss(20, 20)
	for _, c := range []struct {
		a    *sparse.CSR
		says string
		most int
	}{
		{randomGraph(20000, 1e-3, true), "narrow; using cg with jacobi", 60},
		{randomGraph(5000, 0.3, false), "dominates every row; using bicgstab with jacobi", 20},
		{flow{n: 40, velocity: whirl(100)}.matrix(), "using fgmres with smoothed_aggregation amg on ilu0", 30},
		{flow{n: 150, velocity: whirl(100)}.matrix(), "cheap; using fgmres with sparse_lu", 1},
		{saddle(16, 1, 0), "saddle-point system; using fgmres with schur field_split", 50},
		{reservoir(20), "using fgmres with cpr", 25},
		{dense(trussed), "2×2 blocks", 100},
		{shifted(chain(2049), -1.3), "changed to fgmres with sparse_lu", 10},
		{shifted(poisson2D(60), -0.3), "changed to fgmres with sparse_lu", 10},
		{squared(poisson2D(120)), "slower than a factorisation", 50},
	} {
		t.Run(c.says, func(t *testing.T) {
			in, b := setUp(t, testenv.Host(t), c.a, solver.Config{}), noise(rows(c.a), 1)
			x, result := in.converge(t, b)
			assert.LessOrEqual(t, result.Iterations, c.most)
			require.NotEmpty(t, result.Notes)
			require.Contains(t, result.Notes[0], c.says)
			again, _ := in.converge(t, b)
			assert.Equal(t, x, again)

			_, config, _ := strings.Cut(result.Notes[0], ": {")
			_, asked := setUp(t, testenv.Host(t), c.a, fromJSON("{"+config)).converge(t, b)
			assert.LessOrEqual(t, asked.Iterations, result.Iterations)
		})
	}
}

// hubGraph is the Laplacian of a graph whose degrees follow a power law, held at one node.
func hubGraph(n int) *sparse.CSR {
	rng := rand.New(rand.NewPCG(1, 2))
	is, js, values := []int32{int32(n - 1)}, []int32{int32(n - 1)}, []float64{1}
	link := func(i, j int32) {
		is, js, values = append(is, i, i, j, j), append(js, i, j, j, i), append(values, 1, -1, 1, -1)
	}
	popular := func() int32 { return int32(float64(n) * math.Pow(rng.Float64(), 3)) }
	for i := int32(1); i < int32(n); i++ {
		link(i, rng.Int32N(i))
		for range 3 {
			link(popular(), popular())
		}
	}
	return must(sparse.FromTriplets(n, n, is, js, values))
}

func TestMultigridOnAGraphWithHubsStaysSparse(t *testing.T) {
	t.Parallel()
	a := hubGraph(30_000)
	in := setUp(t, testenv.Host(t), a, underCG(solver.AMGConfig{}))
	_, result := in.converge(t, noise(rows(a), 1))
	assert.Contains(t, notes(result), "level 1 would be too dense")
	assert.Less(t, in.Hierarchy().Levels[1].Nonzeros, a.Nonzeros())
}

func TestJacobiIsGivenTimeToPassAStrayEigenvalue(t *testing.T) {
	t.Parallel()
	a := hubGraph(100_000)
	_, result := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, noise(rows(a), 1))
	require.Len(t, result.Notes, 1)
	assert.Contains(t, result.Notes[0], "using cg with jacobi")
}

// dense returns a's entries with the zeros inside its blocks.
func dense(a blockMatrix) *sparse.CSR {
	return assemble(a.rows(), func(i int, add func(int, float64)) {
		for j, block := range a.nodes[i/a.size] {
			for c := range a.size {
				add(j*a.size+c, real(block[i%a.size*a.size+c]))
			}
		}
	})
}

func TestScalarStencilsAreNotTakenForBlocks(t *testing.T) {
	for _, a := range []*sparse.CSR{chain(840), poisson2D(24), poisson3D(12), squared(chain(840)), squared(poisson3D(10)), randomGraph(840, 1, true)} {
		assert.Zero(t, setUp(t, testenv.Host(t), a, solver.Config{}).Config().BlockSize)
	}
}

func TestTheDefaultLengthensItsRestartOnAnIndefiniteMatrix(t *testing.T) {
	t.Parallel()
	// A separate preconditioner matrix rules out a factorisation, but as the last resort.
	a, r := shifted(poisson2D(50), -0.8), open(t, testenv.Host(t), solver.Options{})
	m, other := must(r.NewMatrix(t.Context(), a)), must(r.NewMatrix(t.Context(), a))
	_, result := setUpWith(t, r, a, m, solver.Config{}, solver.WithPreconditionerMatrix(other)).converge(t, noise(rows(a), 1))
	assert.Contains(t, notes(result), "changed to fgmres(200) with smoothed_aggregation amg")
}

func TestTheDefaultPassesOverMethodsForWhichThereIsNoMemory(t *testing.T) {
	t.Parallel()
	a, d := poisson3D(16), testenv.Host(t)
	roomy := setUp(t, d, a, solver.Config{})
	fellBack := 0
	for share := 20; share > 0; share-- {
		r := open(t, d, solver.Options{MemorySpec: fmt.Sprintf("limit(max=%d) > pool", roomy.resources.Stats().PeakBytes*share/20)})
		m, err := r.NewMatrix(t.Context(), a)
		in := instance{must(r.NewSolver(solver.Config{})), r, m, a}
		if err == nil {
			err = in.Setup(t.Context(), m)
		}
		if err != nil {
			require.ErrorIs(t, err, mr.ErrOutOfMemory)
			break
		}
		if _, result := in.converge(t, ones(a)); strings.Contains(notes(result), "out of memory") {
			fellBack++
		}
	}
	assert.Positive(t, fellBack)
}

func TestASlowOrFailedSolveSaysWhatToTry(t *testing.T) {
	t.Parallel()
	trussed, _ := truss(4, 150)
	cg := solver.Config{Method: solver.CG, Preconditioner: &solver.Config{}, BlockSize: 2, MaxIterations: 100, Tolerance: 1e-13}
	for says, c := range map[string]struct {
		a *sparse.CSR
		solver.Config
	}{
		"give the coordinates":            {trussed.scalars(), cg},
		"declare the constant null space": {flow{n: 30, neumann: true}.matrix(), solver.Config{}},
		"the tolerance is below":          {poisson2D(30), solver.Config{Tolerance: 1e-20}},
		"the method auto":                 {shifted(poisson2D(30), -1), solver.Config{Method: solver.CG}},
	} {
		assert.Contains(t, notes(setUp(t, testenv.Host(t), c.a, c.Config).honest(t, ones(c.a))), says)
	}
}

func TestFactorisationsWithEnoughFillAreExact(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, method := range []string{`"sparse_lu"`, `"ilu", "fill_level": 20`, `"ilut", "drop_tolerance": 1e-300, "fill_entries": 100`} {
			for _, m := range []mode{float64Mode, complex128Mode, float32Mode} {
				_, results := m.setUp(t, r, lattice(4, 2, general, m.isComplex), fromJSON(`{"method": `+method+`}`)).converge(t, 2)
				assert.Equal(t, 1, results[0].Iterations, "%s in %s", method, m.name)
			}
		}
	})
}

func TestMoreFillTakesFewerIterations(t *testing.T) {
	a := flow{n: 30, velocity: whirl(2)}.matrix()
	for _, ladder := range [][]string{
		{`"ilu"`, `"ilu", "fill_level": 1`, `"ilu", "fill_level": 3`},
		{`"ilut", "fill_entries": 1`, `"ilut", "drop_tolerance": 0.01`, `"ilut", "drop_tolerance": 1e-4, "fill_entries": 30`},
	} {
		before := 1000
		for _, method := range ladder {
			_, result := setUp(t, testenv.Host(t), a, fgmresWith(`{"method": `+method+`}`)).converge(t, ones(a))
			assert.Less(t, result.Iterations, before, method)
			before = result.Iterations
		}
	}
}

func TestSparseLUSolvesASingularSystemThatHasASolution(t *testing.T) {
	a := flow{n: 20, neumann: true}.matrix()
	_, result := setUp(t, testenv.Host(t), a, solver.Config{Method: solver.SparseLU}).converge(t, times(a, noise(400, 1)))
	assert.Contains(t, notes(result), "singular")
}
