//go:build !race

package ptx

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Under Go's race detector a sync.Pool drops items at random, so this cannot hold there.
func TestARepeatedLaunchAllocatesNothing(t *testing.T) {
	for _, w := range linearWorkloads(20) {
		j := prepare(t, w.Launch, true)
		j.Seed = 1
		for range 8 { // the buffers trade their pooled shadows, each of which grows to fit the largest
			j.mustRun(t)
		}
		require.Zero(t, testing.AllocsPerRun(5, func() { _, _ = j.run() }), w.Kernel)
	}
}
