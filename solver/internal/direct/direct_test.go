package direct

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sparse/mtx"
	"github.com/weir/weir/stream"
)

func dense(a Matrix) *mat.Dense {
	d := mat.NewDense(a.Rows(), a.Rows(), nil)
	for i := range a.Rows() {
		columns, values := a.entries(int32(i))
		for k, j := range columns {
			d.Set(i, int(j), values[k])
		}
	}
	return d
}

// randomMatrix has a diagonal that is in parts missing, zero, tiny and fair.
func randomMatrix(rng *rand.Rand, symmetric bool) rows {
	r := newRows(1 + rng.IntN(1+rng.IntN(150)))
	links, poor, mirrored := rng.IntN(5), rng.Float64()*rng.Float64(), symmetric || rng.IntN(2) == 0
	for i, partner := range rng.Perm(len(r)) {
		for range links + 1 {
			r[i][partner] = rng.NormFloat64()
			if symmetric {
				r[partner][i] = r[i][partner]
			} else if mirrored {
				r[partner][i] = rng.NormFloat64()
			}
			partner = rng.IntN(len(r))
		}
		if rng.Float64() > poor {
			r[i][i] = rng.NormFloat64()
		} else if rng.IntN(2) == 0 {
			r[i][i] = 1e-9 * float64(rng.IntN(2))
		}
	}
	return r
}

func TestRandomMatricesAgreeWithDenseLU(t *testing.T) {
	s, rng := open(t), rand.New(rand.NewPCG(3, 4))
	seen := map[string]int{}
	for round := range testenv.Rounds(400, 40_000) {
		symmetric := round%2 == 0
		a := randomMatrix(rng, symmetric).matrix()
		var lu mat.LU
		lu.Factorize(dense(a))
		if !(lu.Cond() < 1e7) {
			continue
		}
		an, f := solves(t, s, a, Options{Symmetric: symmetric})
		b := randomVector(rng, a.Rows())
		var want mat.VecDense
		require.NoError(t, lu.SolveVecTo(&want, false, mat.NewVecDense(len(b), b)))
		x := refined(f, a, b)
		require.InDeltaSlice(t, want.RawVector().Data, x, 1e-14*lu.Cond()*largestPlain(x), "round %d", round)
		for name, happened := range map[string]bool{
			"matching": an.Matched, "delay in LU": f.LU && f.Delayed > 0, "delay in LDLᵀ": !f.LU && f.Delayed > 0,
		} {
			if happened {
				seen[name]++
			}
		}
		s.Clear()
	}
	assert.Len(t, seen, 3, seen)
}

func TestPredictionsHoldWhenNothingIsDelayed(t *testing.T) {
	for _, symmetric := range []bool{true, false} {
		s := open(t)
		a := grid(14, 15, 16, 0.1).matrix()
		an := Analyse(s, a, Options{Symmetric: symmetric})
		before, _ := s.Bytes()
		f := Factor(s, an, a)
		_, peak := s.Bytes()
		assert.Equal(t, !symmetric, f.LU)
		assert.Zero(t, f.Delayed)
		assert.Equal(t, an.Entries, f.Entries)
		assert.InEpsilon(t, an.Flops, f.Flops, 1e-12)
		assert.LessOrEqual(t, peak-before, an.Bytes)
		assert.InEpsilon(t, peak-before, an.Bytes, 0.05)
	}
}

// saddle borders a with a constraint on each pair of unknowns.
func saddle(a rows) rows {
	n := len(a)
	a = append(a, newRows(n/2)...)
	for c := range n / 2 {
		a[n+c][2*c], a[2*c][n+c], a[n+c][2*c+1], a[2*c+1][n+c] = 1e-3, 1e-3, -2e-3, -2e-3
	}
	return a
}

// realForm is the real matrix of twice the order that acts as a times z does.
func realForm(a rows, z complex128) rows {
	r := newRows(2 * len(a))
	for i, row := range a {
		for j, v := range row {
			r[2*i][2*j], r[2*i][2*j+1], r[2*i+1][2*j], r[2*i+1][2*j+1] = v*real(z), -v*imag(z), v*imag(z), v*real(z)
		}
	}
	return r
}

func TestHardKinds(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	arrow, hollow, chain, shuffled := grid(3000, 1, 1, 1), grid(2048, 1, 1, 0), newRows(3000), grid(30, 30, 1, 1)
	for i := 1; i < len(arrow); i++ {
		arrow[0][i], arrow[i][0] = 0.01, 0.01
	}
	for i := range hollow {
		delete(hollow[i], i)
	}
	for i := range chain {
		chain[i][(i+1)%len(chain)], chain[i][(i+2)%len(chain)] = 1, 3
	}
	rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for name, c := range map[string]struct {
		rows
		symmetric, matched, lu bool
	}{
		"empty":                  {newRows(0), true, false, false},
		"diagonal":               {grid(1, 1, 1, -3), true, false, false},
		"Helmholtz":              {grid(40, 40, 1, -1.3), true, false, false},
		"Helmholtz in 3D":        {grid(12, 12, 12, -2.7), true, false, false},
		"indefinite tridiagonal": {grid(2049, 1, 1, -1.01), true, false, false},
		"saddle point":           {saddle(grid(30, 30, 1, 0.1)), true, false, false},
		"saddle point by LU":     {saddle(grid(30, 30, 1, 0.1)), false, false, true},
		"dense row":              {arrow, true, false, false},
		"zero diagonal":          {hollow, true, true, true},
		"cycle":                  {chain, false, true, true},
		"shuffled rows":          {shuffled, false, true, true},
		"imaginary":              {realForm(grid(20, 20, 1, 0.1), 1i), false, true, true},
		"complex":                {realForm(grid(20, 20, 1, -1.3), 1+2i), false, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			an, f := solves(t, open(t), c.matrix(), Options{Symmetric: c.symmetric})
			assert.Equal(t, c.matched, an.Matched)
			assert.Equal(t, c.lu, f.LU)
			assert.LessOrEqual(t, f.Flops, 2*an.Flops)
		})
	}
}

func TestBadScalesDoNotMatter(t *testing.T) {
	s, rng := open(t), rand.New(rand.NewPCG(7, 8))
	for _, spread := range [][2]float64{{40, 0}, {0, 40}, {40, 40}, {40, -1}} {
		r := grid(25, 25, 1, 0.1)
		left, right := randomVector(rng, len(r)), randomVector(rng, len(r))
		for i := range r {
			left[i], right[i] = math.Exp2(spread[0]*left[i]), math.Exp2(spread[1]*right[i])
		}
		symmetric := spread[1] < 0
		if symmetric {
			right = left
		}
		x := make([]float64, len(r))
		for i, row := range r {
			for j := range row {
				row[j] *= left[i] * right[j]
			}
			x[i] = 1 / right[i]
		}
		a := r.matrix()
		_, f := solves(t, s, a, Options{Symmetric: symmetric})
		assert.InEpsilonSlice(t, x, refined(f, a, multiply(a, x)), 1e-12, spread)
	}
}

func TestNewValuesReuseTheAnalysis(t *testing.T) {
	s, r := open(t), grid(20, 20, 1, 1)
	an := Analyse(s, r.matrix(), Options{Symmetric: true})
	for i := range r {
		r[i][i] = 0 // which leaves LDLᵀ no pivot
	}
	r[0][1], r[1][0] = 2, 2
	for i, row := range r {
		for j := range row {
			row[j] *= 2 + math.Sin(float64(i*j))
		}
	}
	a := r.matrix()
	f := Factor(s, an, a)
	require.True(t, f.LU)
	n := a.Rows()
	b, x := randomVector(rand.New(rand.NewPCG(1, 1)), 3*n), make([]float64, 3*n)
	assert.Zero(t, testing.AllocsPerRun(2, func() { f.Solve(x, b) }))
	for c := range 3 {
		assert.Less(t, backwardError(a, x[c*n:][:n], b[c*n:][:n]), 1e-11)
	}
}

func TestSingularMatrices(t *testing.T) {
	twins, emptyRow, crowded, islands := grid(9, 9, 1, 1), grid(9, 9, 1, 1), grid(9, 9, 1, 1), grid(30, 20, 1, 0)
	twins[40] = twins[41]
	emptyRow[17] = nil
	crowded[5], crowded[6], crowded[7] = map[int]float64{0: 1, 1: 2}, map[int]float64{0: 3, 1: 1}, map[int]float64{0: 1, 1: 1}
	islands = append(islands, map[int]float64{600: 1, 601: -1}, map[int]float64{600: -1, 601: 1}, nil)
	for name, c := range map[string]struct {
		rows
		symmetric, structural bool
		nullity               int
		culprits              []int
	}{
		"Neumann":       {grid(10, 11, 12, 0), true, false, 1, nil},
		"Neumann by LU": {grid(40, 41, 1, 0), false, false, 1, nil},
		"islands":       {islands, true, true, 3, []int{602}},
		"equal rows":    {twins, false, false, 1, []int{40, 41}},
		"empty row":     {emptyRow, false, true, 1, []int{17}},
		"crowded rows":  {crowded, false, true, 1, []int{5, 6, 7}},
	} {
		t.Run(name, func(t *testing.T) {
			s, a := open(t), c.matrix()
			var singular *SingularError
			require.ErrorAs(t, s.Try(func() { Factor(s, Analyse(s, a, Options{Symmetric: c.symmetric}), a) }), &singular)
			assert.Equal(t, c.structural, singular.Structural)
			if c.culprits != nil {
				assert.Contains(t, c.culprits, singular.Row)
			}
			_, f := solves(t, s, a, Options{Symmetric: c.symmetric, Singular: true})
			assert.Equal(t, c.nullity, f.Nullity)
		})
	}
}

func TestAnEntryThatIsNotFiniteIsNamed(t *testing.T) {
	for _, symmetric := range []bool{true, false} {
		s, r := open(t), grid(5, 5, 1, 1)
		r[7][7] = math.NaN()
		assert.ErrorContains(t, s.Try(func() { Analyse(s, r.matrix(), Options{Symmetric: symmetric}) }), "row 7 and column 7 is NaN")
	}
}

func TestTheBudgetIsKept(t *testing.T) {
	s, a := open(t), grid(16, 16, 16, 1).matrix()
	assert.Nil(t, Analyse(s, a, Options{Symmetric: true, MaxFlops: 1e6}))
	live, peak := s.Bytes()
	assert.Zero(t, live)
	assert.LessOrEqual(t, peak, 8*a.Rows(), "a clear refusal takes no ordering")
	flops := Analyse(s, a, Options{Symmetric: true}).Flops
	assert.Nil(t, Analyse(s, a, Options{Symmetric: true, MaxFlops: 0.99 * flops}))
	assert.Nil(t, Analyse(s, a, Options{MaxFlops: 1.5 * flops}))
	assert.NotNil(t, Analyse(s, a, Options{Symmetric: true, MaxFlops: 1.01 * flops}))
}

func TestThreadsDoNotChangeTheBits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	a := grid(14, 14, 14, -0.7).matrix()
	for _, symmetric := range []bool{true, false} {
		var results [][]float64
		for _, threads := range []int{1, 3} {
			runtime.GOMAXPROCS(threads)
			_, f := solves(t, open(t), a, Options{Symmetric: symmetric})
			results = append(results, slices.Clone(f.x))
		}
		assert.Equal(t, results[0], results[1])
	}
}

// countdown is a context that ends once it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

var errFull = errors.New("full")

// faulty fails one allocation, after so many.
type faulty struct {
	mr.Resource
	left int
}

func (r *faulty) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	r.left--
	if r.left == -1 {
		return mr.Block{}, errFull
	}
	return r.Resource.Allocate(size, s)
}

func TestFailureAtAnyPointIsReported(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s, rng := open(t), rand.New(rand.NewPCG(9, 9))
	memory := &faulty{Resource: s.Host}
	s.Host = memory
	for round := range 4 {
		o := Options{Symmetric: round%2 == 0, Singular: true, MaxFlops: 1e7}
		a := randomMatrix(rng, o.Symmetric).matrix()
		all := func() {
			Factor(s, Analyse(s, a, o), a)
			LevelFill(s, a.Pattern, 3)
			ILUT(s, a, 0, 20)
			s.Clear()
		}
		for k := 0; ; k++ {
			memory.left = k
			err := s.Try(all)
			if memory.left >= 0 {
				require.NoError(t, err)
				break
			}
			require.ErrorIs(t, err, errFull)
		}
		memory.left = -1
		for k := 0; ; k += 1 + k/16 {
			ctx := &countdown{t.Context(), k}
			err := s.Nest(ctx, all)
			if ctx.left >= 0 {
				require.NoError(t, err)
				break
			}
			require.ErrorIs(t, err, context.Canceled)
		}
	}
}

func read(t testing.TB, path string) (a Matrix, symmetric bool) {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	system, err := mtx.Read(file)
	require.NoError(t, err)
	a = Matrix{Pattern{system.Matrix.Offsets(), system.Matrix.Columns()}, system.Matrix.Values()}
	rng := rand.New(rand.NewPCG(1, 2))
	x, y := randomVector(rng, a.Rows()), randomVector(rng, a.Rows())
	return a, math.Abs(dotPlain(x, multiply(a, y))/dotPlain(y, multiply(a, x))-1) < 1e-11
}

func TestMatricesFromTheField(t *testing.T) {
	for _, name := range []string{
		"1138_bus", "adder_dcop_05", "airfoil", "amgx_matrix", "ani4", "bar", "bcsstk13", "fs_183_6", "full", "jagmesh7",
		"ldg_diffusion", "nist_ex1_freeformat", "recirc_flow", "sherman5", "skew_int32", "watt_2", "west0479",
	} {
		t.Run(name, func(t *testing.T) {
			a, symmetric := read(t, filepath.Join(data.Shared(t, "matrices"), name+".mtx"))
			solves(t, open(t), a, Options{Symmetric: symmetric})
		})
	}
}
