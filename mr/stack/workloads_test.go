package stack_test

// Whole programs on every stack of general-purpose device memory.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/internal/trace"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

var generalPurpose = []string{
	"device", "virtual", "async", "managed", "pool", "arena", "binning",
	"pool > pool", "pool > virtual", "pool > async", "arena > virtual", "binning > pool", "guard > arena",
	"prefetch > pool > managed", "limit(max=1GiB) > pool", "track > stats > aligned(to=1KiB) > pool",
}

// handoff is a log in which each of four streams frees what another has allocated.
func handoff(blocks int) string {
	const inFlight = 16
	rng := rand.New(rand.NewPCG(1, 3))
	var log strings.Builder
	log.WriteString("Thread,Time,Action,Pointer,Size,Stream\n")
	sizes := make([]int, blocks)
	line := func(action string, i, on int) {
		fmt.Fprintf(&log, "1,00:00:00.000000,%s,%#x,%d,%#x\n", action, (i+1)<<20, sizes[i], (on%4+1)<<4)
	}
	for i := range blocks + inFlight {
		if i < blocks {
			sizes[i] = 1 + rng.IntN(1<<(8+rng.IntN(10)))
			line("allocate", i, i)
		}
		if old := i - inFlight; old >= 0 {
			line("free", old, old+1+rng.IntN(3))
		}
	}
	return log.String()
}

func TestEveryStackReplaysAHandoff(t *testing.T) {
	log, err := trace.Read(strings.NewReader(handoff(120)))
	require.NoError(t, err)
	for _, spec := range generalPurpose {
		t.Run(spec, func(t *testing.T) {
			d := testenv.GPU(t)
			result, err := log.Play(t.Context(), d, spec, trace.Options{Passes: 1})
			require.NoError(t, err)
			require.GreaterOrEqual(t, result.PeakReservedBytes, log.PeakLiveBytes)
			require.Zero(t, d.Stats().Bytes)
		})
	}
}

func TestEveryStackCarriesASolveToTheSameBits(t *testing.T) {
	a, err := gallery.Poisson3D(9)
	require.NoError(t, err)
	var want []float64
	for _, spec := range generalPurpose {
		t.Run(spec, func(t *testing.T) {
			ctx, d := t.Context(), testenv.GPU(t)
			r, err := solver.NewResources(ctx, d, solver.Options{MemorySpec: spec})
			testenv.Keep(t, r, err)
			m, err := r.NewMatrix(ctx, a)
			require.NoError(t, err)
			s, err := r.NewSolver(solver.Config{})
			require.NoError(t, err)
			require.NoError(t, s.Setup(ctx, m))
			x := make([]float64, m.Rows())
			_, err = s.Solve(ctx, slices.Repeat([]float64{1}, len(x)), x)
			require.NoError(t, err)
			if want == nil {
				want = x
			}
			require.Equal(t, want, x)
			require.NoError(t, r.Close())
			require.Zero(t, d.Stats().Bytes)
		})
	}
}
