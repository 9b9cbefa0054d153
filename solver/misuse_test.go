package solver_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/stream"
)

func requireInvalid(t testing.TB, err error, says string) {
	t.Helper()
	require.ErrorIs(t, err, device.ErrInvalid, says)
	require.Regexp(t, says, err.Error())
}

func TestNilAndZeroValuesGiveErrorsAndCanBeClosed(t *testing.T) {
	ctx, a := t.Context(), chain(3)
	for _, r := range []*solver.Resources{nil, {}} {
		requireInvalid(t, second(r.NewMatrix(ctx, a)), "constructor")
		requireInvalid(t, second(r.NewMatrixFromBuffers(ctx, nil, nil, nil)), "constructor")
		requireInvalid(t, second(r.NewSolver(solver.Config{})), "constructor")
		assert.Zero(t, r.Stats())
		assert.NoError(t, r.Close())
	}
	in := setUp(t, testenv.Host(t), a, solver.Config{})
	for _, m := range []*solver.Matrix{nil, {}} {
		requireInvalid(t, m.Update(ctx, a), "constructor")
		requireInvalid(t, m.UpdateFromBuffer(ctx, nil), "constructor")
		requireInvalid(t, in.Setup(ctx, m), "nil matrix")
		assert.Zero(t, m.Rows()+m.Nonzeros())
		assert.NoError(t, m.Close())
	}
	for _, s := range []*solver.Solver{nil, {}} {
		requireInvalid(t, s.Setup(ctx, in.matrix), "constructor")
		requireInvalid(t, s.Refresh(ctx), "constructor")
		requireInvalid(t, second(s.Solve(ctx, ones(a), ones(a))), "constructor")
		requireInvalid(t, second(s.SolveBuffers(ctx, nil, nil)), "constructor")
		assert.Zero(t, s.Config())
		assert.Empty(t, s.Hierarchy().Levels)
		assert.NotEmpty(t, s.Hierarchy().String())
		assert.NoError(t, s.Close())
	}
	in.converge(t, ones(a))
}

func TestMisusedCallsNameTheCauseAndChangeNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		var none context.Context
		ctx, a, s := t.Context(), chain(12), testenv.Stream(t, d)
		in, other := setUp(t, d, a, deep), open(t, d, solver.Options{})
		r, b, x := in.resources, ones(a), noise(12, 1)
		want, _ := in.converge(t, b)
		fresh, live := must(r.NewSolver(deep)), r.Stats().LiveBytes
		spoilt := func(v float64) []float64 { return append(noise(11, 1), v) }
		wide := must(sparse.NewCSR(1, 2, []int32{0, 0}, nil, nil))

		for _, c := range []struct {
			says string
			err  error
		}{
			{"nil context", second(solver.NewResources(none, d, solver.Options{}))},
			{"nil context", second(r.NewMatrix(none, a))},
			{"nil context", in.matrix.Update(none, a)},
			{"nil context", in.Setup(none, in.matrix)},
			{"nil context", in.Refresh(none)},
			{"nil context", second(in.Solve(none, b, x))},
			{"nil device", second(solver.NewResources(ctx, nil, solver.Options{}))},
			{"both Memory and MemorySpec", second(solver.NewResources(ctx, d, solver.Options{Memory: mr.NewDevice(d), MemorySpec: "pool"}))},
			{"pol", second(solver.NewResources(ctx, d, solver.Options{MemorySpec: "pol"}))},
			{"nil matrix", second(r.NewMatrix(ctx, nil))},
			{"nil matrix", second(r.NewMatrix(ctx, (*sparse.CSR)(nil)))},
			{"nil matrix", in.matrix.Update(ctx, nil)},
			{"1×2, not square", second(r.NewMatrix(ctx, wide))},
			{"offsets is nil", second(r.NewMatrixFromBuffers(ctx, nil, nil, nil))},
			{"values is nil", in.matrix.UpdateFromBuffer(ctx, nil)},
			{"vector 1 has 3 elements", second(r.NewMatrix(ctx, a, solver.WithNearNullSpace(b, b[:3])))},
			{"vector 0 has NaN at 11", second(r.NewMatrix(ctx, a, solver.WithNullSpace(spoilt(math.NaN()))))},
			{"vector 0 is zero", second(r.NewMatrix(ctx, a, solver.WithNullSpace(make([]float64, 12))))},
			{"limit of 64", second(r.NewMatrix(ctx, a, solver.WithNearNullSpace(slices.Repeat([][]float64{b}, 65)...)))},
			{"other resources", in.Setup(ctx, must(other.NewMatrix(ctx, a)))},
			{"not been set up", fresh.Refresh(ctx)},
			{"not been set up", second(fresh.Solve(ctx, b, x))},
			{"b has 0 elements", second(in.Solve(ctx, nil, x))},
			{"x has 0 elements", second(in.Solve(ctx, b, nil))},
			{"b has 13 elements", second(in.Solve(ctx, noise(13, 1), x))},
			{"x has 11 elements", second(in.Solve(ctx, b, x[:11]))},
			{"b is not finite at element 11", second(in.Solve(ctx, spoilt(math.NaN()), x))},
			{"x is not finite at element 11", second(in.Solve(ctx, b, spoilt(math.Inf(-1))))},
			{"b is nil", second(in.SolveBuffers(ctx, nil, onDevice(t, s, x)))},
			{"x is nil", second(in.SolveBuffers(ctx, onDevice(t, s, b), nil))},
			{"x has 11 elements", second(in.SolveBuffers(ctx, onDevice(t, s, b), onDevice(t, s, x[:11])))},
			{"b .*not finite", second(in.SolveBuffers(ctx, onDevice(t, s, spoilt(math.NaN())), onDevice(t, s, x)))},
			{"tolerance, 0,", second(in.Solve(ctx, b, x, solver.WithTolerance(0)))},
			{"tolerance, NaN,", second(in.Solve(ctx, b, x, solver.WithTolerance(math.NaN())))},
			{"limit, -1,", second(in.Solve(ctx, b, x, solver.WithMaxIterations(-1)))},
		} {
			requireInvalid(t, c.err, c.says)
		}
		assert.ErrorAs(t, second(solver.NewResources(ctx, d, solver.Options{MemorySpec: "pol"})), new(*stack.SpecError))
		assert.Equal(t, noise(12, 1), x)
		assert.Equal(t, live, r.Stats().LiveBytes)

		clear(x)
		must(in.Solve(ctx, b, x, nil, solver.WithProgress(nil)))
		assert.Equal(t, want, x)
		must(r.NewMatrix(ctx, a, nil, solver.WithNullSpace()))
	})
}

func TestOneSliceMayBeBothTheRightHandSideAndTheAnswer(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(6), deep)
	v := noise(36, 1)
	must(in.Solve(t.Context(), v, v))
	assert.LessOrEqual(t, relativeResidual(in.a, noise(36, 1), v), 1e-8)
}

func TestWhatIsLentMustBeOpenAndOnTheDevice(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	ctx, d, far := t.Context(), g.Device(0), g.Device(1)
	closedStream, closedComm := testenv.Stream(t, d), comm.Self()
	require.NoError(t, closedStream.Close())
	require.NoError(t, closedComm.Close())
	for _, c := range []struct {
		o    solver.Options
		want error
	}{
		{solver.Options{Stream: testenv.Stream(t, far)}, device.ErrWrongDevice},
		{solver.Options{Memory: mr.NewDevice(far)}, device.ErrWrongDevice},
		{solver.Options{Memory: mr.NewHost(d)}, device.ErrInvalid},
		{solver.Options{Pinned: mr.NewDevice(d)}, device.ErrInvalid},
		{solver.Options{Host: mr.NewDevice(d)}, device.ErrInvalid},
		{solver.Options{Stream: &stream.Stream{}}, device.ErrInvalid},
		{solver.Options{Stream: closedStream}, device.ErrClosed},
		{solver.Options{Comm: closedComm}, device.ErrClosed},
	} {
		assert.ErrorIs(t, second(solver.NewResources(ctx, d, c.o)), c.want, "%+v", c.o)
	}
	assert.Error(t, second(solver.NewResources(ctx, &device.Device{}, solver.Options{})))

	in, s := setUp(t, d, chain(3), solver.Config{}), testenv.Stream(t, d)
	closed := onDevice(t, s, ones(in.a))
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, second(in.SolveBuffers(ctx, closed, onDevice(t, s, ones(in.a)))), device.ErrClosed)
	assert.ErrorIs(t, second(in.SolveBuffers(ctx, onDevice(t, testenv.Stream(t, far), ones(in.a)), onDevice(t, s, ones(in.a)))), device.ErrWrongDevice)
}

func TestAMatrixThatRulesOutItsMethodIsRefusedAtSetUp(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r := open(t, d, solver.Options{})
		hole := must(r.NewMatrix(t.Context(), mapped(chain(4), func(i, j int, v float64) float64 { return v * float64(min(1, (i-2)*(i-2)+(j-2)*(j-2))) })))
		for _, method := range []solver.Method{solver.Jacobi, solver.GaussSeidel} {
			requireInvalid(t, must(r.NewSolver(solver.Config{Method: method})).Setup(t.Context(), hole), "diagonal")
		}
		regular := must(r.NewMatrix(t.Context(), chain(12), solver.WithConstantNullSpace()))
		requireInvalid(t, must(r.NewSolver(deep)).Setup(t.Context(), regular), "null space is not the matrix's")
	})
}

func TestANilPointerIsNoResource(t *testing.T) {
	var none *pool.Pool
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		for _, o := range []solver.Options{{Memory: none}, {Pinned: none}, {Host: none}} {
			require.NotPanics(t, func() { requireInvalid(t, second(solver.NewResources(t.Context(), d, o)), "nil") })
		}
	})
}
