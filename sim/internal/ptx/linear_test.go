package ptx

import (
	_ "embed"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim/internal/ptx/ptxtest"
)

//go:embed testdata/linear.ptx
var linearPTX string

// A workload is a launch on whole numbers, so that the order of its sums cannot matter.
type workload struct {
	ptxtest.Launch
	got, want []float64
}

// linearWorkloads works on the five-point Laplacian of a square grid.
func linearWorkloads(side int) []workload {
	const threads = 256
	n := side * side
	x, sum := make([]float64, n), make([]float64, n)
	blocks := min((n+threads-1)/threads, 16)
	partial := make([]float64, blocks)
	for i := range x {
		x[i] = float64(i*i%17 - 8)
		sum[i] = 3 * x[i]
		partial[i/threads%blocks] += x[i] * x[i]
	}
	offsets, product := []int32{0}, make([]float64, n)
	var columns []int32
	var values []float64
	for i := range n {
		for _, j := range []int{i - side, i - 1, i, i + 1, i + side} {
			if j < 0 || j >= n || j/side != i/side && j%side != i%side {
				continue
			}
			v := -1.0
			if j == i {
				v = 4
			}
			columns, values = append(columns, int32(j)), append(values, v)
			product[i] += v * x[j]
		}
		offsets = append(offsets, int32(len(columns)))
	}

	work := func(kernel string, width int, want []float64, args ...ptxtest.Arg) workload {
		got := make([]float64, len(want))
		args = append(append([]ptxtest.Arg{ptxtest.Value(int32(n))}, args...), ptxtest.Buffer(got))
		grid := ptxtest.Line((width + threads - 1) / threads)
		return workload{ptxtest.Launch{PTX: linearPTX, Kernel: kernel, Grid: grid, Block: ptxtest.Line(threads), Args: args}, got, want}
	}
	csr := []ptxtest.Arg{ptxtest.Buffer(offsets), ptxtest.Buffer(columns), ptxtest.Buffer(values), ptxtest.Buffer(x)}
	return []workload{
		work("axpy", n, sum, ptxtest.Value(3.0), ptxtest.Buffer(x)),
		work("dot", blocks*threads, partial, ptxtest.Buffer(x), ptxtest.Buffer(x)),
		work("spmv1", n, product, csr...),
		work("spmv4", 4*n, product, csr...),
	}
}

func TestLinearAlgebraAcrossWindows(t *testing.T) {
	for _, w := range linearWorkloads(101) {
		prepare(t, w.Launch, true).mustRun(t)
		require.Equal(t, w.want, w.got, w.Kernel)
	}
}

func BenchmarkLinear(b *testing.B) {
	for _, side := range []int{1, 100} {
		for _, w := range linearWorkloads(side) {
			for _, detect := range []bool{false, true} {
				b.Run(fmt.Sprintf("%s/rows=%d/detect=%t", w.Kernel, side*side, detect), func(b *testing.B) {
					j := prepare(b, w.Launch, detect)
					for b.Loop() {
						if _, err := j.run(); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
