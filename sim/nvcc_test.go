package sim_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// The kernels in testdata/nvcc inline the toolkit's headers, so their PTX is not committed. These tests compile them
// with each nvcc in $WEIR_NVCC, which is a list like $PATH.

var builds = []struct {
	target int
	flag   string
}{{75, "-lineinfo"}, {80, "-lineinfo"}, {86, "-G"}, {89, "--use_fast_math"}, {90, "-lineinfo"}}

// A build is a file of kernels, loaded on a device of its target.
type build struct {
	*lab
	module  *device.Module
	kernels []string
	target  int
	flag    string
	printed strings.Builder
}

func eachBuild(t *testing.T, file string, test func(*testing.T, *build)) {
	compilers := filepath.SplitList(os.Getenv("WEIR_NVCC"))
	if len(compilers) == 0 {
		t.Skip("WEIR_NVCC names no compiler")
	}
	t.Parallel()
	for i, nvcc := range compilers {
		for seed, o := range builds {
			t.Run(fmt.Sprintf("nvcc%d/compute_%d%s", i, o.target, o.flag), func(t *testing.T) {
				out := filepath.Join(t.TempDir(), "out.ptx")
				log, err := exec.CommandContext(t.Context(), nvcc, "-ptx", "-std=c++17", fmt.Sprint("-arch=compute_", o.target), o.flag,
					filepath.Join("testdata", "nvcc", file), "-o", out).CombinedOutput()
				require.NoError(t, err, "%s", log)
				text, err := os.ReadFile(out)
				require.NoError(t, err)

				b := &build{target: o.target, flag: o.flag}
				b.lab = newLab(t, sim.Options{Major: o.target / 10, Minor: o.target % 10, Seed: uint64(seed), Stdout: &b.printed})
				b.module, err = b.d.LoadPTX(string(text))
				require.NoError(t, err)
				for _, entry := range regexp.MustCompile(`\.entry ([a-z]\w*)`).FindAllSubmatch(text, -1) {
					b.kernels = append(b.kernels, string(entry[1]))
				}
				test(t, b)
			})
		}
	}
}

// run launches a kernel whose last buffer is n zeros, and returns what it leaves there.
func run[T any](b *build, name string, grid stream.Grid, n int, before []any, after ...any) []T {
	k, err := b.module.Kernel(name)
	b.ok(err)
	got := make([]T, n)
	out := upload(b.lab, got)
	b.ok(b.a.Launch(k, grid, slices.Concat(before, []any{out}, after)...))
	b.ok(out.CopyTo(b.t.Context(), got, b.a))
	return got
}

func upload[T any](l *lab, values []T) *buffer.Buffer[T] {
	v, err := buffer.From(values, l.a, l.pool)
	return testenv.Keep(l.t, v, err)
}

func grid(blocks, threads int) stream.Grid {
	return stream.Grid{Blocks: stream.Dim{X: blocks}, Threads: stream.Dim{X: threads}}
}

// wholeNumbers returns n numbers from -limit up to but not including limit.
func wholeNumbers[T int32 | float32](n, limit int) []T {
	r, values := rand.New(rand.NewPCG(uint64(n), uint64(limit))), make([]T, n)
	for i := range values {
		values[i] = T(r.IntN(2*limit) - limit)
	}
	return values
}

func TestNVCCTensorCoresMultiply(t *testing.T) {
	eachBuild(t, "tensor.cu", func(t *testing.T, b *build) {
		require.Greater(t, len(b.kernels), 36)
		for _, name := range b.kernels {
			m, n, k, shape := 64, 96, 48, stream.Grid{Blocks: stream.Dim{X: 3, Y: 2}, Threads: stream.Dim{X: 128}}
			args := []any{n, k}
			if name != "matmul" {
				_, err := fmt.Sscanf(strings.TrimPrefix(name, "w"), "mma_%d_%d_%d", &m, &n, &k)
				require.NoError(t, err)
				shape, args = grid(1, 32), nil
			}
			x, y, want := wholeNumbers[float32](m*k, 8), wholeNumbers[float32](k*n, 7), wholeNumbers[float32](m*n, 100)
			got := run[float32](b, name, shape, m*n, append(args, upload(b.lab, x), upload(b.lab, y), upload(b.lab, want)))
			for i := range want {
				for j := range k {
					want[i] += x[i/n*k+j] * y[j*n+i%n]
				}
			}
			require.Equal(t, want, got, name)
		}
	})
}

func TestNVCCNarrowFloats(t *testing.T) {
	// Half of the inputs are any bits but a NaN's, and half have few digits and are in or near the narrow ranges.
	r, inputs := rand.New(rand.NewPCG(1, 1)), []float32{0, float32(math.Inf(1)), float32(math.Inf(-1)), 448, 464, 57344, 61440, 65520}
	for len(inputs) < 4096 {
		inputs = append(inputs, math.Float32frombits(r.Uint32()&^(1<<(23+r.IntN(8)))), float32(math.Ldexp(float64(r.IntN(8192)-4096), r.IntN(48)-40)))
	}
	var emulated []uint32
	eachBuild(t, "narrow.cu", func(t *testing.T, b *build) {
		checkLayerNorm(t, b)
		if b.flag != "--use_fast_math" { // that flushes subnormal numbers
			got := run[uint32](b, "conversions", grid(16, 128), 64*2048, []any{upload(b.lab, inputs)})
			if emulated == nil {
				emulated = got
			}
			for i := range got {
				if got[i] != emulated[i] {
					t.Fatalf("word %d of %x is %#x, and was %#x", i%64, inputs[i/64*2:][:2], got[i], emulated[i])
				}
			}
		}
		if b.target >= 80 {
			xs := []float32{-1.5, -0.25, 0.5, 2}
			got := run[float32](b, "pair_functions", grid(1, len(xs)), 16*len(xs), []any{upload(b.lab, xs)})
			for i, v := range got {
				p := float64(xs[i/16])
				q := p + 3
				want := []float64{math.Exp(p), math.Log(q), math.Sin(p), math.Sqrt(q), 1 / q, q, max(p*q+p, 0), (p - q) / q}[i%8]
				assert.InDelta(t, want, v, math.Abs(want)/128, "result %d", i)
			}
		}
	})
}

func checkLayerNorm(t *testing.T, b *build) {
	const rows, width = 3, 600
	values, x := wholeNumbers[float32](rows*width, 100), make([]uint16, rows*width)
	for i, v := range values {
		x[i] = uint16(math.Float32bits(v) >> 16)
	}
	got := run[uint16](b, "layer_norm", grid(rows, 128), len(x), []any{width / 2, upload(b.lab, x)})
	for row := range rows {
		var mean, squares float64
		for _, v := range values[row*width:][:width] {
			mean, squares = mean+float64(v)/width, squares+float64(v*v)/width
		}
		for i := row * width; i < (row+1)*width; i++ {
			want := (float64(values[i]) - mean) / math.Sqrt(squares-mean*mean+1e-5)
			require.InDelta(t, want, math.Float32frombits(uint32(got[i])<<16), math.Abs(want)/256+1e-5)
		}
	}
}

func TestNVCCPipelinesCopy(t *testing.T) {
	eachBuild(t, "pipeline.cu", func(t *testing.T, b *build) {
		want := wholeNumbers[int32](2*4*256, 1<<20)
		in := upload(b.lab, want)
		for tile := range slices.Chunk(want, 256) {
			slices.Reverse(tile)
		}
		require.Len(t, b.kernels, 5)
		for _, name := range b.kernels {
			assert.True(t, slices.Equal(want, run[int32](b, name, grid(2, 64), len(want), []any{in})), name)
			assert.Empty(t, b.Findings(), name)
		}
	})
}

func TestNVCCBlocksReduceScanAndSort(t *testing.T) {
	scan := func(block []int32) {
		for i := 1; i < len(block); i++ {
			block[i] += block[i-1]
		}
	}
	references := map[string]func([]int32){"scan": scan, "sort": slices.Sort[[]int32], "sum": func(block []int32) {
		scan(block)
		copy(block, slices.Repeat(block[len(block)-1:], len(block)))
	}}
	eachBuild(t, "collective.cu", func(t *testing.T, b *build) {
		require.Len(t, b.kernels, 16)
		for _, name := range b.kernels {
			want := wholeNumbers[int32](2*512, 128)
			got := run[int32](b, name, grid(2, 128), len(want), []any{upload(b.lab, want)})
			for block := range slices.Chunk(want, 512) {
				references[strings.Split(name, "_")[0]](block)
			}
			assert.True(t, slices.Equal(want, got), name)
			assert.Empty(t, b.Findings(), name)
		}
	})
}

func TestNVCCIdiomsAreCleanAndTheirFaultsAreFoundAtTheirLines(t *testing.T) {
	source, err := os.ReadFile("testdata/nvcc/idioms.cu")
	require.NoError(t, err)
	kinds := map[string]sim.Kind{"shared_barrier": sim.SharedRace, "stray": sim.OutOfBounds, "async_wait": sim.Unwritten}
	eachBuild(t, "idioms.cu", func(t *testing.T, b *build) {
		values, sum := wholeNumbers[int32](8*64, 1000), int32(0)
		for _, v := range values {
			sum += v
		}
		for _, name := range b.kernels {
			before, _, planted := strings.Cut(string(source), "// "+name+"\n")
			if !planted {
				continue
			}
			assert.Equal(t, sum, run[int32](b, name, grid(8, 64), 1024, []any{upload(b.lab, values)}, false)[0], name)
			assert.Empty(t, b.Findings(), name)

			run[int32](b, name, grid(8, 64), 1024, []any{upload(b.lab, values)}, true)
			found := b.Findings()
			require.Len(t, found, 1, name)
			assert.Equal(t, cmp.Or(kinds[name], sim.Race), found[0].Kind, name)
			assert.Regexp(t, `(?s)(read|write) .*by block \(\d,0,0\), thread \(\d+,0,0\) at PTX line \d+.*kernel `+name, found[0].Text)
			if b.flag != "--use_fast_math" {
				assert.Regexp(t, fmt.Sprintf(`idioms.cu:%d\b`, strings.Count(before, "\n")+1), found[0].Text)
			}
		}

		for i, name := range []string{"count", "print"} {
			k, err := b.module.Kernel(name)
			b.ok(err)
			b.ok(b.a.Launch(k, grid(1, []int{64, 1}[i])))
		}
		b.sync(b.a)
		assert.Equal(t, "counts:  64.0 0x1000000003f 128 32 64 64 64 6e+01\n", b.printed.String())
	})
}
