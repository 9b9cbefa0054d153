package solver_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/stream"
)

// onDevice returns a copy of v, which may still be on its way.
func onDevice[T any](t testing.TB, s *stream.Stream, v []T) *buffer.Buffer[T] {
	t.Helper()
	b, err := buffer.From(v, s, mr.NewDevice(s.Device()))
	return testenv.Keep(t, b, err)
}

func TestBuffersOnAnotherStreamGiveTheSameBitsAsSlices(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		ctx, s, a, b := t.Context(), testenv.Stream(t, d), poisson2D(6), noise(36, 1)
		slow := setUp(t, d, a, deep)
		values := onDevice(t, s, a.Values())
		m := must(slow.resources.NewMatrixFromBuffers(ctx, onDevice(t, s, a.Offsets()), onDevice(t, s, a.Columns()), values))
		assert.Equal(t, []int{36, a.Nonzeros()}, []int{m.Rows(), m.Nonzeros()})
		require.NoError(t, values.Fill(math.NaN(), s), "the matrix has its own copy")
		fast := must(slow.resources.NewSolver(deep))
		require.NoError(t, fast.Setup(ctx, m))

		for range 2 {
			want, x := ones(a), onDevice(t, s, ones(a))
			result := must(slow.Solve(ctx, b, want))
			assert.Equal(t, result, must(fast.SolveBuffers(ctx, onDevice(t, s, b), x)))
			got := make([]float64, 36)
			require.NoError(t, x.CopyTo(ctx, got, s))
			assert.Equal(t, want, got)

			slow.advance(t, shifted(slow.a, 1))
			require.NoError(t, values.CopyFrom(ctx, slow.a.Values(), s))
			testenv.Sync(t, s)
			require.NoError(t, m.UpdateFromBuffer(ctx, values))
			require.NoError(t, values.Fill(math.NaN(), s))
			require.NoError(t, fast.Refresh(ctx))
		}
	})
}

func TestBuffersMakeNoTripThroughTheHost(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	ctx, s, a := t.Context(), testenv.Stream(t, g.Device(0)), poisson2D(20)
	r := open(t, g.Device(0), solver.Options{})
	offsets, columns, values := onDevice(t, s, a.Offsets()), onDevice(t, s, a.Columns()), onDevice(t, s, a.Values())
	b, x := onDevice(t, s, ones(a)), onDevice(t, s, make([]float64, 400))
	staysOnDevice := func(what string, fn func()) {
		before := g.Stats()
		fn()
		moved := g.Stats().BytesToHost + g.Stats().BytesToDevice - before.BytesToHost - before.BytesToDevice
		assert.Less(t, moved, 4*rows(a), "%s moved as much as an index for each row", what)
	}
	var m *solver.Matrix
	staysOnDevice("making the matrix", func() { m = must(r.NewMatrixFromBuffers(ctx, offsets, columns, values)) })
	staysOnDevice("updating it", func() { require.NoError(t, m.UpdateFromBuffer(ctx, values)) })
	cg := must(r.NewSolver(solver.Config{Method: solver.CG, Preconditioner: jacobi}))
	require.NoError(t, cg.Setup(ctx, m))
	staysOnDevice("solving", func() { must(cg.SolveBuffers(ctx, b, x, solver.WithTolerance(0.5))) })
}

func TestAnUpdatedMatrixIsSolvedEvenBeforeARefresh(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, scaled := open(t, d, solver.Options{}), solver.Config{Method: solver.CG, Scaling: solver.DiagonalSymmetric}
		for _, c := range []solver.Config{{}, deep, classical, scaled} {
			in := setUpIn(t, r, poisson2D(4), c)
			in.a = shifted(in.a, 0.5)
			require.NoError(t, in.matrix.Update(t.Context(), in.a))
			in.converge(t, noise(16, 1))
		}
	})
}

func TestASolveThatFailsOnAStaleSetUpSaysSo(t *testing.T) {
	c := solver.Config{Method: solver.CG, MaxIterations: 30, Preconditioner: &solver.Config{Method: solver.AMG}}
	in, b := setUp(t, testenv.Host(t), poisson2D(30), c), noise(900, 1)
	in.a = scaledBy(in.a, 3)
	require.NoError(t, in.matrix.Update(t.Context(), in.a))
	_, err := in.Solve(t.Context(), b, make([]float64, len(b)))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	require.ErrorContains(t, err, "updated since the last Setup or Refresh")

	require.NoError(t, in.Refresh(t.Context()))
	in.converge(t, b)
	_, err = in.Solve(t.Context(), b, make([]float64, len(b)), solver.WithMaxIterations(1))
	require.ErrorIs(t, err, solver.ErrNotConverged)
	assert.NotContains(t, err.Error(), "updated")
}

func TestRefreshFollowsAMatrixThatChangesItsNature(t *testing.T) {
	in := setUp(t, testenv.Host(t), flow{n: 30}.matrix(), solver.Config{})
	for _, a := range []*sparse.CSR{
		flow{n: 30, velocity: whirl(100)}.matrix(), scaledBy(flow{n: 30}.matrix(), -1e60), flow{n: 30, k: checkerboard(100)}.matrix(),
	} {
		in.advance(t, a)
		in.converge(t, ones(a))
	}
}

func TestAChangedPatternIsRefusedAndChangesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		in, s := setUp(t, d, chain(12), deep), testenv.Stream(t, d)
		want, _ := in.converge(t, ones(in.a))
		columns := slices.Clone(in.a.Columns())
		columns[in.a.Offsets()[7]] = 0 // as many entries in each row, and one has moved
		requireInvalid(t, in.matrix.Update(t.Context(), must(sparse.NewCSR(12, 12, in.a.Offsets(), columns, in.a.Values()))), "pattern has changed in row 7")
		requireInvalid(t, in.matrix.Update(t.Context(), diagonal(noise(12, 1))), "pattern has changed in row 0")
		requireInvalid(t, in.matrix.Update(t.Context(), chain(13)), "13 rows")
		requireInvalid(t, in.matrix.UpdateFromBuffer(t.Context(), onDevice(t, s, noise(33, 1))), "33 values")
		requireInvalid(t, in.matrix.UpdateFromBuffer(t.Context(), onDevice(t, s, append(noise(33, 1), math.Inf(1)))), "row 11.*not finite")
		got, _ := in.converge(t, ones(in.a))
		assert.Equal(t, want, got)
	})
}

func TestBadRowsInBuffersAreNamedAndNeverFollowed(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		r, s := open(t, d, solver.Options{}), testenv.Stream(t, d)
		empty := r.Stats().LiveBytes
		offsets, columns, values := []int32{0, 1, 3, 4}, []int32{0, 0, 1, 2}, []float64{1, 2, 3, 4}
		for _, c := range []struct {
			says             string
			offsets, columns []int32
			values           []float64
		}{
			{"row 1 .*offsets", offsets[:3], columns, values},
			{"row [01] .*(offsets|order)", []int32{0, 2, 1, 4}, columns, values},
			{"row 0 .*offsets", []int32{1, 2, 3, 4}, columns, values},
			{"row 1 .*offsets", []int32{0, 1, math.MaxInt32, 4}, columns, values},
			{"row 0 .*offsets", []int32{0, -5, 3, 4}, columns, values},
			{"offsets is empty", nil, nil, nil},
			{"row 2 .*column outside 0 to 2", offsets, []int32{0, 0, 1, 3}, values},
			{"row 0 .*column outside", offsets, []int32{-1, 0, 1, 2}, values},
			{"row 1 .*out of order", offsets, []int32{0, 1, 0, 2}, values},
			{"row 1 .*repeat", offsets, []int32{0, 1, 1, 2}, values},
			{"row 1 .*not finite", offsets, columns, []float64{1, 2, math.NaN(), 4}},
			{"4 columns for 3 values", offsets, columns, values[:3]},
		} {
			requireInvalid(t, second(r.NewMatrixFromBuffers(t.Context(), onDevice(t, s, c.offsets), onDevice(t, s, c.columns), onDevice(t, s, c.values))), c.says)
			assert.Equal(t, empty, r.Stats().LiveBytes)
		}
	})
}

func TestUnsortedAndRepeatedColumnsFromTheHostAreNormalised(t *testing.T) {
	a := must(sparse.NewCSR(2, 2, []int32{0, 3, 4}, []int32{1, 0, 0, 1}, []float64{1, 1, 1, 4}))
	x, _ := setUp(t, testenv.Host(t), a, solver.Config{}).converge(t, []float64{4, 8})
	assert.InDeltaSlice(t, []float64{1, 2}, x, 1e-12)
}

func TestCallsStartAfterTheWorkOnTheirBuffersStreams(t *testing.T) {
	for _, closed := range []bool{false, true} {
		d, a := testenv.GPU(t), chain(5)
		ctx, r, s := t.Context(), open(t, d, solver.Options{}), testenv.Stream(t, d)
		m, err := r.NewMatrixFromBuffers(ctx, onDevice(t, s, a.Offsets()), onDevice(t, s, a.Columns()), onDevice(t, s, a.Values()))
		require.NoError(t, err)
		require.NoError(t, m.UpdateFromBuffer(ctx, onDevice(t, s, a.Values())))
		cg := must(r.NewSolver(solver.Config{Method: solver.CG}))
		require.NoError(t, cg.Setup(ctx, m))
		b, x := onDevice(t, s, ones(a)), onDevice(t, testenv.Stream(t, d), ones(a))
		if closed {
			require.NoError(t, s.Close())
		}
		require.NoError(t, second(cg.SolveBuffers(ctx, b, x)))
	}
}

// The old preconditioner only grows less apt, so however far the coefficients move, the new system is solved.
func TestAScaledSolverSolvesAMatrixThatHasMovedFar(t *testing.T) {
	in := setUp(t, testenv.Host(t), poisson2D(6), solver.Config{Method: solver.CG, Scaling: solver.DiagonalSymmetric})
	in.a = scaledBy(in.a, 3)
	require.NoError(t, in.matrix.Update(t.Context(), in.a))
	in.converge(t, noise(36, 1))
}

func TestAnUpdateFetchesThePatternOnlyIfTheHostHasNeverSeenIt(t *testing.T) {
	g, a := sim.Test(t, sim.Options{}), scaledBy(chain(50), 1) // with no entry repeated
	ctx, r, s := t.Context(), open(t, g.Device(0), solver.Options{}), testenv.Stream(t, g.Device(0))
	fromHost := must(r.NewMatrix(ctx, a))
	fromDevice := must(r.NewMatrixFromBuffers(ctx, onDevice(t, s, a.Offsets()), onDevice(t, s, a.Columns()), onDevice(t, s, a.Values())))
	require.NoError(t, fromDevice.Update(ctx, a))
	for _, m := range []*solver.Matrix{fromHost, fromDevice} {
		for _, next := range []*sparse.CSR{a, must(a.WithValues(noise(a.Nonzeros(), 1))), scaledBy(a, 2), a} {
			before := g.Stats().BytesToHost
			require.NoError(t, m.Update(ctx, next))
			assert.Less(t, g.Stats().BytesToHost-before, rows(a))
		}
		other := shuffled(a)
		for range 2 { // a refused pattern is not remembered as m's
			requireInvalid(t, m.Update(ctx, other), "pattern has changed")
		}
	}
}
