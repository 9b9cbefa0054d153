package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver/internal/ops"
)

func TestCUDAGraph(t *testing.T) {
	everywhere(t, func(l *lab) {
		grapher, ok := l.Kernels.(ops.CUDAGrapher)
		if !ok {
			return
		}
		outer, inner := grapher.NewCUDAGraph(), grapher.NewCUDAGraph()
		x, spare, want := l.vec([]float64{0}), l.blank(1), 0.0
		defer func() { l.scope.Fail(outer.Close()); l.scope.Fail(inner.Close()) }()
		one := l.vec([]float64{1})
		add := func(b ops.CUDAGraph, k float64, times int, then func()) (calls int) {
			before := l.device.Stats().DriverCalls
			b.Begin()
			for range times {
				l.Axpby(spare, ops.Const(1), x, ops.Const(k), one)
				l.Memcpy(x.Ptr, spare.Ptr, 8)
				want += k
			}
			then()
			b.End()
			return int(l.device.Stats().DriverCalls - before)
		}
		check := func() { l.expect("the sum", x, want) }
		nothing := func() {}

		const few = 10 // calls for a graph, whose 40 steps would each take one at least
		require.Greater(l.t, add(outer, 1, 20, nothing), 40)
		for _, k := range []float64{2, 3, 1, 4, 5, 6, 1, 2} { // more than are kept
			add(outer, k, 20, nothing)
			require.Less(l.t, add(outer, k, 20, nothing), few)
			check()
		}

		nested := func() { add(inner, 7, 20, nothing) }
		add(outer, 1, 20, nested)
		require.Less(l.t, add(outer, 1, 20, nested), few)

		// A wait sees all that came before it, and a run after it is a graph again.
		add(inner, 7, 20, nothing)
		add(outer, 1, 20, func() {
			check()
			require.Less(l.t, add(inner, 7, 20, nothing), few)
		})
		add(outer, 1, 20, func() {
			var got [1]float64
			l.Read(got[:], x)
			require.Equal(l.t, want, got[0])
		})
		add(outer, 1, 20, func() { l.Upload(x.Ptr, make([]byte, 8)); want = 0 })
		add(outer, 1, 1, nothing)
		if l.roomy {
			add(outer, 1, 5000, nothing)
		}
		check()
	})
}
