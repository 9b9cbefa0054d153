package gonum_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/interop/gonum"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

// problem is Poisson's equation on a cube, on a device and as gonum sees it.
type problem struct {
	*solver.Resources
	matrix *solver.Matrix
	a      gonum.Matrix
	b      *mat.VecDense
}

func poisson(t *testing.T, d *device.Device, side int) problem {
	t.Helper()
	a, err := gallery.Poisson3D(side)
	require.NoError(t, err)
	r, err := solver.NewResources(t.Context(), d, solver.Options{})
	m, err := testenv.Keep(t, r, err).NewMatrix(t.Context(), a)
	require.NoError(t, err)
	return problem{r, m, gonum.View(a), mat.NewVecDense(m.Rows(), numbers(m.Rows()))}
}

func (p problem) amg(t *testing.T, c solver.AMGConfig) *gonum.AMG {
	t.Helper()
	amg, err := gonum.NewAMG(t.Context(), p.Resources, p.matrix, c)
	return testenv.Keep(t, amg, err)
}

func (p problem) solver(t *testing.T, c solver.Config) *solver.Solver {
	t.Helper()
	s, err := p.NewSolver(c)
	require.NoError(t, err)
	require.NoError(t, s.Setup(t.Context(), p.matrix))
	return s
}

func TestSolveAgreesWithGonumsOwn(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		p := poisson(t, d, 4)
		s := p.solver(t, solver.Config{Tolerance: 1e-12})
		var want, x mat.VecDense
		require.NoError(t, want.SolveVec(p.a, p.b))

		_, err := gonum.Solve(t.Context(), s, p.b, &x)
		require.NoError(t, err)
		require.True(t, mat.EqualApprox(&want, &x, 1e-10))
		again, err := gonum.Solve(t.Context(), s, p.b, &x)
		require.NoError(t, err)
		require.Zero(t, again.Iterations, "x is the guess")

		both := mat.NewDense(p.b.Len(), 2, nil)
		column := both.ColView(1).(*mat.VecDense)
		column.CopyVec(p.b)
		_, err = gonum.Solve(t.Context(), s, column, column)
		require.NoError(t, err)
		require.True(t, mat.EqualApprox(&want, column, 1e-10))
		require.Zero(t, mat.Norm(both.ColView(0), 1))
	})
}

func TestSolveThatEndsShortGivesItsLastIterate(t *testing.T) {
	p := poisson(t, testenv.Host(t), 6)
	var x, r mat.VecDense
	result, err := gonum.Solve(t.Context(), p.solver(t, solver.Config{Method: solver.CG}), p.b, &x, solver.WithMaxIterations(3))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	p.a.MulVecTo(&r, false, &x)
	r.SubVec(p.b, &r)
	require.InEpsilon(t, result.RelativeResidual, r.Norm(2)/p.b.Norm(2), 1e-10)
}

func TestCycleIsLinearSymmetricAndPositive(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		p := poisson(t, d, 6)
		amg, n := p.amg(t, solver.AMGConfig{CoarseRows: 20}), p.b.Len()
		apply := func(v mat.Vector) *mat.VecDense {
			z := mat.VecDenseCopyOf(v)
			require.NoError(t, amg.PreconSolve(z, false, z))
			return z
		}
		u, v := p.b, mat.NewVecDense(n, numbers(n + 1)[1:])
		mu, mv := apply(u), apply(v)
		require.InDelta(t, mat.Dot(v, mu), mat.Dot(u, mv), 1e-10*mat.Dot(u, mu))
		require.Positive(t, mat.Dot(u, mu))
		var mixed, want mat.VecDense
		mixed.AddScaledVec(u, 3, v)
		want.AddScaledVec(mu, 3, mv)
		require.True(t, mat.EqualApprox(&want, apply(&mixed), 1e-10))
		require.Zero(t, apply(mat.NewVecDense(n, nil)).Norm(2))
	})
}

func TestPreconditionedCGTakesAsFewIterationsAsWeirsOwn(t *testing.T) {
	p := poisson(t, testenv.Host(t), 24)
	x, with, err := conjugateGradients(p.a, p.b, p.amg(t, solver.AMGConfig{}).PreconSolve)
	require.NoError(t, err)
	_, without, err := conjugateGradients(p.a, p.b, func(dst *mat.VecDense, _ bool, rhs mat.Vector) error {
		dst.CloneFromVec(rhs)
		return nil
	})
	require.NoError(t, err)
	require.Less(t, 3*with, without)

	var want mat.VecDense
	own := p.solver(t, solver.Config{Method: solver.CG, Preconditioner: &solver.Config{Method: solver.AMG}})
	result, err := gonum.Solve(t.Context(), own, p.b, &want)
	require.NoError(t, err)
	require.InDelta(t, result.Iterations, with, 1)
	require.True(t, mat.EqualApprox(&want, x, 1e-6))
}

func TestMisuseIsAnErrorAndLeavesTheDestination(t *testing.T) {
	p := poisson(t, testenv.Host(t), 4)
	amg, s := p.amg(t, solver.AMGConfig{}), p.solver(t, solver.Config{})
	dst, short := new(mat.VecDense), mat.NewVecDense(3, nil)
	spoiled := mat.VecDenseCopyOf(p.b)
	spoiled.SetVec(5, math.NaN())
	for _, c := range []struct {
		dst  *mat.VecDense
		rhs  mat.Vector
		want error
	}{
		{nil, p.b, device.ErrInvalid},
		{dst, nil, device.ErrInvalid},
		{dst, (*mat.VecDense)(nil), device.ErrInvalid},
		{short, p.b, device.ErrInvalid},
		{dst, short, device.ErrInvalid},
		{dst, spoiled, device.ErrInvalid},
	} {
		require.ErrorIs(t, amg.PreconSolve(c.dst, false, c.rhs), c.want)
		_, err := gonum.Solve(t.Context(), s, c.rhs, c.dst)
		require.ErrorIs(t, err, c.want)
	}
	require.ErrorIs(t, amg.PreconSolve(dst, true, p.b), device.ErrUnsupported)
	require.ErrorIs(t, new(gonum.AMG).PreconSolve(dst, false, p.b), device.ErrInvalid)
	require.NoError(t, new(gonum.AMG).Close())
	_, err := gonum.Solve(t.Context(), nil, p.b, dst)
	require.Error(t, err)
	_, err = gonum.NewAMG(t.Context(), nil, p.matrix, solver.AMGConfig{})
	require.Error(t, err)
	_, err = gonum.NewAMG(t.Context(), p.Resources, nil, solver.AMGConfig{})
	require.Error(t, err)
	require.NoError(t, amg.Close())
	require.ErrorIs(t, amg.PreconSolve(dst, false, p.b), device.ErrClosed)
	require.True(t, dst.IsEmpty())
}

func TestAnySolverIsAPreconditioner(t *testing.T) {
	p := poisson(t, testenv.Host(t), 4)
	var got, want mat.VecDense
	require.NoError(t, gonum.Preconditioner(t.Context(), p.solver(t, solver.Config{Method: solver.Jacobi}))(&got, false, p.b))
	want.ScaleVec(1.0/6, p.b)
	require.True(t, mat.EqualApprox(&want, &got, 1e-14))
	require.ErrorIs(t, gonum.Preconditioner(t.Context(), nil)(&got, false, p.b), device.ErrInvalid)
}
