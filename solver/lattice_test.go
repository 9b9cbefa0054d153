package solver_test

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/cmplxs"

	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// blockMatrix is the reference for matrices of every type: each node's blocks, by column.
type blockMatrix struct {
	size  int
	nodes []map[int][]complex128
}

func newBlockMatrix(nodes, size int) blockMatrix {
	a := blockMatrix{size, make([]map[int][]complex128, nodes)}
	for i := range a.nodes {
		a.nodes[i] = map[int][]complex128{}
	}
	return a
}

func (a blockMatrix) rows() int { return len(a.nodes) * a.size }

// add adds k·block in the place of nodes i and j.
func (a blockMatrix) add(i, j int, k complex128, block []complex128) {
	if a.nodes[i][j] == nil {
		a.nodes[i][j] = make([]complex128, a.size*a.size)
	}
	cmplxs.AddScaled(a.nodes[i][j], k, block)
}

// each visits the scalar entries in the order of the rows.
func (a blockMatrix) each(fn func(i, j int, v *complex128)) {
	for i := range a.rows() {
		node := a.nodes[i/a.size]
		for _, j := range slices.Sorted(maps.Keys(node)) {
			for c := range a.size {
				fn(i, j*a.size+c, &node[j][i%a.size*a.size+c])
			}
		}
	}
}

func (a blockMatrix) times(x []complex128) []complex128 {
	y := make([]complex128, len(x))
	a.each(func(i, j int, v *complex128) { y[i] += *v * x[j] })
	return y
}

func (a blockMatrix) relativeResidual(b, x []complex128) float64 {
	return cmplxs.Distance(b, a.times(x), 2) / cmplxs.Norm(b, 2)
}

// scalars is the real part, without the entries that are zero.
func (a blockMatrix) scalars() *sparse.CSR {
	var is, js []int32
	var values []float64
	a.each(func(i, j int, v *complex128) {
		if *v != 0 {
			is, js, values = append(is, int32(i)), append(js, int32(j)), append(values, real(*v))
		}
	})
	return must(sparse.FromTriplets(a.rows(), a.rows(), is, js, values))
}

// bsr is the nodes from lo up to hi. If apart, the diagonal is given separately.
func bsr[T sparse.Scalar](a blockMatrix, lo, hi int, apart bool) *sparse.Typed[T] {
	offsets, columns := []int32{0}, []int64{}
	var values, diagonal []T
	for i := lo; i < hi; i++ {
		for _, j := range slices.Sorted(maps.Keys(a.nodes[i])) {
			if apart && j == i {
				diagonal = append(diagonal, narrow[T](a.nodes[i][j])...)
			} else {
				columns, values = append(columns, int64(j)), append(values, narrow[T](a.nodes[i][j])...)
			}
		}
		offsets = append(offsets, int32(len(columns)))
	}
	return must(sparse.NewBSRRows(a.size, len(a.nodes), lo, offsets, columns, values, diagonal))
}

func each[From, To any](all []From, fn func(From) To) []To {
	out := make([]To, len(all))
	for i, v := range all {
		out[i] = fn(v)
	}
	return out
}

func narrow[T sparse.Scalar](v []complex128) []T {
	return each(v, func(z complex128) (out T) {
		switch p := any(&out).(type) {
		case *float32:
			*p = float32(real(z))
		case *float64:
			*p = real(z)
		case *complex64:
			*p = complex64(z)
		case *complex128:
			*p = z
		}
		return out
	})
}

func widen[T sparse.Scalar](v []T) []complex128 {
	return each(v, func(z T) complex128 {
		switch z := any(z).(type) {
		case float32:
			return complex(float64(z), 0)
		case float64:
			return complex(z, 0)
		case complex64:
			return complex128(z)
		}
		return any(z).(complex128)
	})
}

// symmetry is how a lattice's matrix relates to its transpose.
type symmetry string

const (
	selfAdjoint symmetry = "self-adjoint" // and positive definite
	damped      symmetry = "damped"       // symmetric, with an imaginary shift if it is complex
	general     symmetry = "general"
)

// lattice is diffusion of size coupled fields on a square grid. float32 holds its values.
func lattice(side, size int, kind symmetry, isComplex bool) blockMatrix {
	a, random := newBlockMatrix(side*side, size), rand.New(rand.NewPCG(5, 6))
	i := complex(0, 0)
	if isComplex {
		i = 1i
	}
	// coupling is near the identity, and Hermitian if its imaginary unit is not zero.
	coupling := func(i complex128) []complex128 {
		block := make([]complex128, size*size)
		for r := range size {
			block[r*size+r] = complex(1+random.Float64()/2, 0)
			for c := range r {
				v := (complex(random.Float64()/2, 0) + i*complex(random.Float64()/4, 0)) / complex(float64(size), 0)
				block[r*size+c], block[c*size+r] = v, cmplx.Conj(v)
			}
		}
		return block
	}
	for p := range a.nodes {
		for axis, step := range []int{1, side} {
			k, phase, place := coupling(0), complex(1, 0), []int{p % side, p / side}[axis]
			if kind == selfAdjoint {
				k, phase = coupling(i), cmplx.Exp(0.05*i)
			}
			a.add(p, p, 1, k)
			if place == 0 { // a boundary
				a.add(p, p, 1, k)
			}
			if place == side-1 {
				continue
			}
			q := p + step
			a.add(q, q, 1, k)
			a.add(p, q, -phase, k)
			a.add(q, p, -cmplx.Conj(phase), k)
			if kind == general {
				a.add(q, q, 0.4+0.2*i, k)
				a.add(q, p, -0.4-0.2*i, k)
			}
		}
		if kind == damped {
			a.add(p, p, 0.1+0.4*i, coupling(0))
		}
	}
	a.each(func(_, _ int, v *complex128) { *v = complex128(complex64(*v)) })
	return a
}

// truss is a lattice of springs, diagonals included, whose first layer is tied to the ground.
// Without those ties its null space would be the rigid-body modes.
func truss(sides ...int) (a blockMatrix, axes [][]float64) {
	nodes, d := 1, len(sides)
	for _, side := range sides {
		nodes *= side
	}
	a, axes = newBlockMatrix(nodes, d), make([][]float64, d)
	for p := range nodes {
		for axis, rest := 0, p; axis < d; axis, rest = axis+1, rest/sides[axis] {
			axes[axis] = append(axes[axis], float64(rest%sides[axis]))
		}
	}
	for p := range nodes {
		for q := p + 1; q < min(p+2*nodes/sides[d-1]+2, nodes); q++ {
			along := each(axes, func(axis []float64) complex128 { return complex(axis[q]-axis[p], 0) })
			if cmplxs.Norm(along, math.Inf(1)) > 1 {
				continue
			}
			spring := slices.Concat(each(along, func(v complex128) []complex128 { return cmplxs.ScaleTo(slices.Clone(along), v, along) })...)
			a.add(p, p, 1, spring)
			a.add(q, q, 1, spring)
			a.add(p, q, -1, spring)
			a.add(q, p, -1, spring)
		}
		for c := 0; c < d && axes[d-1][p] == 0; c++ {
			a.nodes[p][p][c*d+c] += 4
		}
	}
	return a, axes
}

// A mode is the type of a matrix and that of its vectors.
type mode struct {
	name      string
	isComplex bool
	tolerance float64 // the default
	matrix    func(a blockMatrix, lo, hi int) sparse.Matrix
	solveMany func(ctx context.Context, s *solver.Solver, b, x [][]complex128, o ...solver.SolveOption) ([]solver.Result, error)
}

func modeOf[M, V sparse.Scalar](name string, isComplex bool, tolerance float64) mode {
	return mode{
		name, isComplex, tolerance,
		func(a blockMatrix, lo, hi int) sparse.Matrix { return bsr[M](a, lo, hi, false) },
		func(ctx context.Context, s *solver.Solver, b, x [][]complex128, o ...solver.SolveOption) ([]solver.Result, error) {
			answers := each(x, narrow[V])
			results, err := solver.SolveMany(ctx, s, each(b, narrow[V]), answers, o...)
			copy(x, each(answers, widen[V]))
			return results, err
		},
	}
}

var (
	float64Mode    = modeOf[float64, float64]("float64", false, 1e-8)
	float32Mode    = modeOf[float32, float32]("float32", false, 1e-4)
	complex128Mode = modeOf[complex128, complex128]("complex128", true, 1e-8)
	complex64Mode  = modeOf[complex64, complex64]("complex64", true, 1e-4)
	modes          = []mode{
		float64Mode, float32Mode, complex128Mode, complex64Mode,
		modeOf[float32, float64]("mixed", false, 1e-8), modeOf[complex64, complex128]("complex mixed", true, 1e-8),
	}
)

// noise is so many random vectors, which float32 holds.
func (m mode) noise(count, n int) (all [][]complex128) {
	for k := range uint64(count) {
		v := widen(noise(n, 2*k))
		if m.isComplex {
			cmplxs.AddScaled(v, 1i, widen(noise(n, 2*k+1)))
		}
		all = append(all, widen(narrow[complex64](v)))
	}
	return all
}

// typed is a solver that is set up for one rank's nodes of a.
type typed struct {
	instance
	mode   mode
	a      blockMatrix
	ranks  *rank // or nil
	lo, hi int
}

func (m mode) setUp(t testing.TB, r *solver.Resources, a blockMatrix, c solver.Config, o ...solver.MatrixOption) typed {
	t.Helper()
	return typed{mode: m, a: a, hi: len(a.nodes)}.setUp(t, r, c, o...)
}

// cut gives rank 1 no nodes, if there are more than two ranks.
func (m mode) cut(r rank, a blockMatrix) typed {
	start := func(k int) int {
		if r.Size() > 2 && k == 1 {
			k = 2
		}
		return len(a.nodes) * k / r.Size()
	}
	return typed{mode: m, a: a, ranks: &r, lo: start(r.Rank()), hi: start(r.Rank() + 1)}
}

func (s typed) setUp(t testing.TB, r *solver.Resources, c solver.Config, o ...solver.MatrixOption) typed {
	t.Helper()
	m, err := r.NewMatrix(t.Context(), s.mode.matrix(s.a, s.lo, s.hi), o...)
	require.NoError(t, err)
	s.instance = instance{Solver: must(r.NewSolver(c)), resources: r, matrix: m}
	require.NoError(t, s.Setup(t.Context(), m), "%+v", c)
	return s
}

// whole puts the ranks' parts of a vector together.
func (s typed) whole(t testing.TB, part []complex128) []complex128 {
	t.Helper()
	if s.ranks == nil {
		return part
	}
	n := s.a.rows()
	parts := make([]float64, 2*n)
	cmplxs.Real(parts[s.lo*s.a.size:][:len(part)], part)
	cmplxs.Imag(parts[n+s.lo*s.a.size:][:len(part)], part)
	require.NoError(t, s.ranks.Sum(t.Context(), parts))
	return cmplxs.Complex(make([]complex128, n), parts[:n], parts[n:])
}

// solve takes the whole of each b, and returns the whole of each x.
func (s typed) solve(t testing.TB, b [][]complex128, o ...solver.SolveOption) ([][]complex128, []solver.Result, error) {
	t.Helper()
	b = each(b, func(v []complex128) []complex128 { return v[s.lo*s.a.size : s.hi*s.a.size] })
	x := each(b, func(v []complex128) []complex128 { return make([]complex128, len(v)) })
	results, err := s.mode.solveMany(t.Context(), s.Solver, b, x, o...)
	return each(x, func(v []complex128) []complex128 { return s.whole(t, v) }), results, err
}

// converge solves for so many random vectors, and holds the answers to the tolerance by residuals of its own.
func (s typed) converge(t testing.TB, count int) ([][]complex128, []solver.Result) {
	t.Helper()
	b := s.mode.noise(count, s.a.rows())
	x, results, err := s.solve(t, b)
	require.NoError(t, err, "%s, blocks of %d, %s", s.mode.name, s.a.size, must(json.Marshal(s.Config())))
	for k := range b {
		actual := s.a.relativeResidual(b[k], x[k])
		require.LessOrEqual(t, actual, 1.001*s.mode.tolerance)
		require.InDelta(t, actual, results[k].RelativeResidual, 1e-13)
	}
	return x, results
}
