package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim"
)

// FailEachCall runs a program once for each driver call that it makes, on a new
// simulator in which that call fails. The program makes its calls through try, which
// repeats one that reports the failure. That has to work, and nothing may leak or race.
func FailEachCall(t *testing.T, o sim.Options, program func(g *sim.GPU, try func(call func() error))) {
	t.Helper()
	for k := 1; ; k++ {
		g, err := sim.New(o)
		require.NoError(t, err)
		fired := g.FailCall(k)
		program(g, func(call func() error) {
			t.Helper()
			if err := call(); err != nil {
				require.True(t, fired(), "call %d: %v", k, err)
				require.ErrorContains(t, err, "CUDA_ERROR_UNKNOWN", "call %d", k)
				require.NoError(t, call(), "after call %d", k)
			}
		})
		more := fired()
		require.NoError(t, g.Close(), "call %d", k)
		if !more {
			require.Greater(t, k, 1, "the program makes no driver call")
			return
		}
	}
}
