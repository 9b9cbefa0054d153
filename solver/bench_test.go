package solver_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// eachProblem runs on $WEIR_TEST_DEVICE, or else the host. The simulator gets toy sizes.
func eachProblem(b *testing.B, fn func(b *testing.B, d *device.Device, a *sparse.CSR)) {
	name := os.Getenv("WEIR_TEST_DEVICE")
	for _, p := range modelProblems {
		side := p.side
		if name == "sim" {
			side = 10 + side/50
		}
		b.Run(fmt.Sprintf("%s:%d", p.name, side), func(b *testing.B) {
			open := testenv.GPU
			if name == "" || name == "host" {
				open = testenv.Host
			}
			fn(b, open(b), must(p.make(side)))
		})
	}
}

func BenchmarkSetup(b *testing.B) {
	eachProblem(b, func(b *testing.B, d *device.Device, a *sparse.CSR) {
		in := setUp(b, d, a, solver.Config{})
		for b.Loop() {
			require.NoError(b, in.Setup(b.Context(), in.matrix))
		}
		b.ReportMetric(float64(in.resources.Stats().PeakBytes)/(1<<20), "peak-MiB")
	})
}

func BenchmarkRefresh(b *testing.B) {
	eachProblem(b, func(b *testing.B, d *device.Device, a *sparse.CSR) {
		in := setUp(b, d, a, solver.Config{})
		for b.Loop() {
			require.NoError(b, in.Refresh(b.Context()))
		}
	})
}

func BenchmarkSolve(b *testing.B) {
	eachProblem(b, func(b *testing.B, d *device.Device, a *sparse.CSR) {
		in, rhs := setUp(b, d, a, solver.Config{}), ones(a)
		x, result := in.converge(b, rhs)
		for b.Loop() {
			clear(x)
			_, err := in.Solve(b.Context(), rhs, x)
			require.NoError(b, err)
		}
		b.ReportMetric(float64(result.Iterations), "iterations")
	})
}
