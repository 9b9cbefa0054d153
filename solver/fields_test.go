package solver_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// saddle is Stokes or, with no viscosity, Darcy flow on a staggered grid of n×n cells. Each cell has the velocities on
// its lower faces and then its pressure, and the upper sides are open. The pressures' diagonal is −stabilisation.
func saddle(n int, viscosity, stabilisation float64) *sparse.CSR {
	return assemble(3*n*n, func(row int, add func(int, float64)) {
		cell, c, stride := row/3, row%3, [2]int{1, n}
		for axis, at := range [2]int{cell % n, cell / n} {
			step := 3 * stride[axis]
			switch c {
			case 2:
				add(3*cell+axis, 1)
				if at < n-1 {
					add(3*cell+axis+step, -1)
				}
				continue
			case axis:
				add(3*cell+2, 1)
				if at > 0 {
					add(3*cell+2-step, -1)
				}
			}
			add(row, 2*viscosity+0.5/float64(n*n))
			if at > 0 && viscosity > 0 {
				add(row-step, -viscosity)
			}
			if at < n-1 && viscosity > 0 {
				add(row+step, -viscosity)
			}
		}
		if c == 2 && stabilisation > 0 {
			add(row, -stabilisation)
		}
	})
}

// reservoir is like the Jacobian of two-phase flow on n×n cells: the rows are two mass balances, and the
// columns a pressure, which diffuses, and a saturation, which is carried along.
func reservoir(n int) *sparse.CSR {
	pressure, carried := flow{n: n, k: checkerboard(100)}.matrix(), flow{n: n, k: func(_, _ float64) float64 { return 1e-9 }, velocity: wind(1, 0.5)}.matrix()
	return assemble(2*n*n, func(row int, add func(int, float64)) {
		cell, phase := row/2, float64(row%2)
		for k := pressure.Offsets()[cell]; k < pressure.Offsets()[cell+1]; k++ {
			j := int(pressure.Columns()[k])
			add(2*j, (0.3+0.4*phase)*pressure.Values()[k])
			add(2*j+1, (1-1.6*phase)*carried.Values()[k])
		}
		add(2*cell+1, 1-2*phase)
	})
}

func fromJSON(text string) (c solver.Config) {
	d := json.NewDecoder(strings.NewReader(text))
	d.DisallowUnknownFields()
	return must(c, d.Decode(&c))
}

func fgmresWith(preconditioner string) solver.Config {
	return solver.Config{Method: solver.FGMRES, Restart: 100, Preconditioner: new(fromJSON(preconditioner))}
}

// ofEachThree lists the rows from lo up to hi, counting from lo, whose place among each three is one of those given.
func ofEachThree(lo, hi int, places ...int) (list []int32) {
	for i := lo; i < hi; i++ {
		for _, place := range places {
			if i%3 == place {
				list = append(list, int32(i-lo))
			}
		}
	}
	return list
}

func TestASplitWithExactSolversInvertsWhatItShould(t *testing.T) {
	t.Parallel()
	whole := shifted(flow{n: 6, velocity: whirl(4)}.matrix(), 1)
	keeping := func(keep func(f, g int) bool) *sparse.CSR {
		return mapped(whole, func(i, j int, v float64) float64 { return map[bool]float64{true: v}[keep(i%3, j%3)] })
	}
	const exact = `"solvers": [{"method": "sparse_lu"}, {"method": "dense_lu"}`
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		for _, c := range []struct {
			a          *sparse.CSR
			split      string
			iterations int
		}{
			{keeping(func(f, g int) bool { return f == g }), `"composition": "additive", ` + exact + `, {"method": "sparse_lu"}]`, 1},
			{keeping(func(f, g int) bool { return f >= g }), exact + `, {"method": "sparse_lu"}]`, 1},
			{keeping(func(f, g int) bool { return f != 1 || g == 1 }), `"components": [[1], [2, 0]], ` + exact + `]`, 1},
			// A₀₀ is diagonal, so the Schur complement is exact, and the preconditioned matrix has a minimal polynomial of degree 2.
			{saddle(4, 0, 0.1), `"by": "diagonal", ` + exact + `]`, 2},
			{saddle(4, 0, 0), `"components": [[0, 1], [2]], "composition": "schur", ` + exact + `]`, 2},
		} {
			_, result := setUpIn(t, r, c.a, fgmresWith(`{"method": "field_split", "field_split": {`+c.split+`}}`), solver.WithBlockSize(3)).converge(t, noise(rows(c.a), 1))
			assert.Equal(t, c.iterations, result.Iterations, c.split)
		}
	})
}

func TestSplitsAndCPRTakeFewIterationsAtAnySize(t *testing.T) {
	t.Parallel()
	for _, n := range []int{20, 60} {
		for _, c := range []struct {
			a              *sparse.CSR
			preconditioner string
			most           int
		}{
			{saddle(n, 1, 0), `{"method": "field_split"}`, 60},
			{saddle(n, 1, 0.01), `{"method": "field_split"}`, 60},
			{saddle(n, 0, 0), `{"method": "field_split"}`, 40},
			{reservoir(n), `{"method": "cpr", "block_size": 2}`, 25},
		} {
			in, b := setUp(t, testenv.Host(t), c.a, fgmresWith(c.preconditioner)), noise(rows(c.a), 1)
			x, result := in.converge(t, b)
			assert.LessOrEqual(t, result.Iterations, c.most, "%s on %d cells a side", c.preconditioner, n)

			in.a = scaledBy(c.a, 2)
			require.NoError(t, errors.Join(in.matrix.Update(t.Context(), in.a), in.Refresh(t.Context())))
			half, again := in.converge(t, b)
			assert.InDelta(t, result.Iterations, again.Iterations, 1)
			assert.InEpsilon(t, x[0]/2, half[0], 1e-3)
		}
	}
}

func TestFieldsByIndexTakeTheUsersOperators(t *testing.T) {
	a, r := saddle(16, 1, 0), open(t, testenv.Host(t), solver.Options{})
	m, calls := must(r.NewMatrix(t.Context(), a)), 0
	fields := solver.WithFields(ofEachThree(0, rows(a), 0, 1), ofEachThree(0, rows(a), 2))
	inverseMass := solver.HostOperator(func(y, x []float64) error {
		calls++
		assert.Len(t, x, 256)
		for i, v := range x {
			y[i] = -v
		}
		return nil
	})
	in := setUpWith(t, r, a, m, solver.Config{}, fields, solver.WithFieldPreconditioner(1, inverseMass))
	_, result := in.converge(t, noise(rows(a), 1))
	assert.Equal(t, result.Iterations, calls)
	assert.Less(t, result.Iterations, 30)
	assert.Contains(t, result.Notes[0], "schur field_split")

	broken := errors.New("no mass matrix")
	in = setUpWith(t, r, a, m, solver.Config{}, fields, solver.WithFieldPreconditioner(0, solver.HostOperator(func(_, _ []float64) error { return broken })))
	err := second(in.Solve(t.Context(), ones(a), make([]float64, rows(a))))
	require.ErrorIs(t, err, broken)
	assert.ErrorContains(t, err, "field 0")
}

func TestBadFieldsAreErrorsThatNameTheCause(t *testing.T) {
	r := open(t, testenv.Host(t), solver.Options{})
	m, all := must(r.NewMatrix(t.Context(), chain(6))), []int32{0, 1, 2, 3, 4, 5}
	split := func(settings string) string { return `{"method": "field_split", ` + settings + `}` }
	for says, c := range map[string]struct {
		config string
		option solver.SetupOption
	}{
		"row 5 is in no field":                     {`{}`, solver.WithFields(all[:5])},
		"row 2 is in field 0 and again in field 1": {`{}`, solver.WithFields(all[:3], all[2:])},
		"field 0 has row 6":                        {`{}`, solver.WithFields([]int32{6})},
		"1 to 64 fields, not 0":                    {`{}`, solver.WithFields()},
		"fields need field_split":                  {`{"method": "cg"}`, solver.WithFields(all)},
		"nil preconditioner for field 1":           {split(`"tolerance": 1`), solver.WithFieldPreconditioner(1, nil)},
		"a preconditioner for field 2":             {split(`"block_size": 2`), solver.WithFieldPreconditioner(2, unchanged)},
		"field 1 has no rows":                      {split(`"tolerance": 1`), nil},
		"needs WithFields":                         {split(`"field_split": {"by": "index"}`), nil},
		"and the block size is 3":                  {split(`"block_size": 3, "field_split": {"components": [[0], [1]]}`), nil},
		"two fields, and there are 3":              {split(`"block_size": 3, "field_split": {"composition": "schur"}`), nil},
		"3 solvers for 2 fields":                   {split(`"block_size": 2, "field_split": {"solvers": [{}, {}, {}]}`), nil},
		"the block size is 1":                      {`{"method": "cpr"}`, nil},
		"a component 2":                            {`{"method": "cpr", "block_size": 2, "cpr": {"component": 2}}`, nil},
	} {
		assert.ErrorContains(t, must(r.NewSolver(fromJSON(c.config))).SetupWith(t.Context(), m, c.option), says)
	}
	for settings, says := range map[string]string{
		`"components": [[0], [0]]`:           "field_split.components: 0 is there twice",
		`"components": [[0], []]`:            "field 1 has none",
		`"components": [[-1]]`:               "field_split.components: -1",
		`"solvers": [{}, {"method": "sor"}]`: `field_split.solvers\[1\].method`,
	} {
		requireInvalid(t, fromJSON(split(`"field_split": {`+settings+`}`)).Validate(), says)
	}
}

// The ranks have unequal shares, and the first has none.
func factorisationsAndSplitsOnRanks(t testing.TB, world rank) {
	r, n := world.open(t), world.afford(4, 12)
	for _, c := range []struct {
		a              *sparse.CSR
		preconditioner string
		most           int
	}{
		{saddle(n, 1, 0), `{"method": "sparse_lu"}`, 1},
		{saddle(n, 1, 0), `{"method": "field_split"}`, 50},
		{reservoir(n), `{"method": "cpr", "block_size": 2}`, 30},
		{reservoir(n), `{"method": "ilu", "fill_level": 2, "block_size": 2}`, 80},
		{poisson2D(n), `{"method": "ilut"}`, 30},
		{poisson2D(n), `{"amg": {"coarse_rows": 9, "coarse_solver": {"method": "sparse_lu"}}}`, 20},
	} {
		_, result := world.cut(c.a, 0, 2, 1, 1).setUp(t, r, fgmresWith(c.preconditioner)).converge(t, noise(rows(c.a), 1))
		assert.LessOrEqual(t, result.Iterations, c.most, c.preconditioner)
	}
	s := world.cut(saddle(n, 1, 0), 1, 0, 2, 4).setUp(t, r, solver.Config{})
	require.NoError(t, s.SetupWith(t.Context(), s.matrix, solver.WithFields(ofEachThree(s.lo, s.hi, 1, 0), ofEachThree(s.lo, s.hi, 2))))
	_, result := s.converge(t, ones(s.a))
	assert.Contains(t, result.Notes[0], "schur")
}
