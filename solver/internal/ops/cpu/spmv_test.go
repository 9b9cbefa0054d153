package cpu

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/sparse/gallery"
)

func open(t testing.TB) (*work.Scope, ops.Kernels) {
	d := testenv.Host(t)
	s, m := testenv.Stream(t, d), mr.NewDevice(d)
	job := &work.Job{Stream: s, HostStream: s, Device: m, Host: m}
	job.Begin(t.Context())
	root := job.Root()
	t.Cleanup(func() {
		root.Close()
		require.NoError(t, job.End())
	})
	k, _ := New(job)
	return root, k
}

func place[T work.Element](s *work.Scope, v []T) []T {
	return append(work.Make[T](s, len(v))[:0], v...)
}

func vec(v []float64) ops.Vec { return ops.Vec{Ptr: device.Ptr(hostmem.Addr(&v[0])), Len: len(v)} }

func TestEachKindOfSliceGivesTheProductInGoAndInVectors(t *testing.T) {
	const cols = 100_000
	random := rand.New(rand.NewPCG(3, 4))
	kinds := []struct {
		length, column func(r, k int) int
		indices        int
	}{
		{func(int, int) int { return 5 }, func(r, k int) int { return r + 20*k }, 5},
		{func(r, _ int) int { return 5 - r%2 }, func(r, k int) int { return r + 20*k }, 5},
		{func(r, _ int) int { return 5 - r%3 }, func(r, k int) int { return 30_000 + r*r*k*100 + k }, narrowLen(5)},
		{func(int, int) int { return 2 }, func(_, k int) int { return 7 + k*65535 }, narrowLen(2)},
		{func(int, int) int { return 2 }, func(_, k int) int { return 7 + k*65536 }, 2 * lanes},
		{func(r, _ int) int { return 1 + 99*(r/7) }, func(r, k int) int { return r*r + 900*k }, 14*lanes + lanes + 1},
	}
	a := csr.Matrix{Rows: lanes * len(kinds), Cols: cols, Offsets: []int32{0}}
	s, k := open(t)
	x, y, want := work.Make[float64](s, cols), work.Make[float64](s, a.Rows), make([]float64, a.Rows)
	for j := range x {
		x[j] = float64(random.IntN(1000))
	}
	for i := range a.Rows {
		for p := range kinds[i/lanes].length(i%lanes, 0) {
			j, v := kinds[i/lanes].column(i%lanes, p), float64(random.IntN(1000))
			a.Columns, a.Values, want[i] = append(a.Columns, int32(j)), append(a.Values, v), want[i]+v*x[j]
		}
		a.Offsets = append(a.Offsets, int32(len(a.Columns)))
	}
	a.Offsets, a.Columns, a.Values = place(s, a.Offsets), place(s, a.Columns), place(s, a.Values)
	for way, on := range []ops.SELL{k.ToSELL(s, result(a), cols, false), k.ToSELL(s, result(a), cols, true)} {
		assert.Equal(t, way > 0, on.Layout.(*sell).single != nil)
		k.SpMV(vec(y), ops.Vec{}, 1, on, vec(x))
		assert.Equal(t, want, y)
		p := on.Layout.(*sell)
		for slice, kind := range kinds {
			sums := sliceSums(p, slice, x)
			_, _, indices := p.slice(slice)
			assert.Len(t, indices, kind.indices, "slice %d", slice)
			assert.Equal(t, want[slice*lanes:][:lanes], sums[:], "slice %d", slice)
		}
	}
	a.Values[7] = 1e300
	rounded := k.ToSELL(s, result(a), cols, true)
	assert.Nil(t, rounded.Layout.(*sell).single, "float32 cannot hold it")
}

// benchmarkSide makes both benchmarks' operands several times the size of a last-level cache.
const benchmarkSide = 160

// BenchmarkProduct counts the bytes that the SELL matrix, x and y hold, each once.
func BenchmarkProduct(b *testing.B) {
	a, err := gallery.Poisson3D(benchmarkSide)
	require.NoError(b, err)
	s, k := open(b)
	n, _ := a.Dims()
	on := k.ToSELL(s, result(csr.Matrix{Rows: n, Cols: n, Offsets: place(s, a.Offsets()), Columns: place(s, a.Columns()), Values: place(s, a.Values())}), n, false)
	x, y, p := vec(work.Filled(s, n, 1.0)), vec(work.Filled(s, n, 0.0)), on.Layout.(*sell)
	b.SetBytes(int64(8*(len(p.double)+len(p.bounds)+2*n) + 4*len(p.indices)))
	for b.Loop() {
		k.SpMV(y, ops.Vec{}, 1, on, x)
	}
}

// BenchmarkTriad is z = ax + by on the same threads, over as many bytes.
func BenchmarkTriad(b *testing.B) {
	const n = 3 * benchmarkSide * benchmarkSide * benchmarkSide
	s, k := open(b)
	x, y, z := vec(work.Filled(s, n, 1.0)), vec(work.Filled(s, n, 2.0)), vec(work.Filled(s, n, 0.0))
	b.SetBytes(3 * 8 * n)
	for b.Loop() {
		k.Axpby(z, ops.Const(2), x, ops.Const(3), y)
	}
}

// BenchmarkBlocks multiplies by one matrix as scalars and as 3×3 blocks. It has the pattern of hexahedral elasticity.
func BenchmarkBlocks(b *testing.B) {
	nodes, err := gallery.Poisson27(40)
	require.NoError(b, err)
	s, k := open(b)
	n, _ := nodes.Dims()
	a := csr.Matrix{Rows: n, Cols: n, Block: ops.BlockOf(3, 3), Offsets: place(s, nodes.Offsets()), Columns: place(s, nodes.Columns())}
	a.Values = work.Filled(s, 9*nodes.Nonzeros(), 0.5)
	x, y := vec(work.Filled(s, 3*n, 1.0)), vec(work.Filled(s, 3*n, 0.0))
	scalars := result(csr.Expand(s, a))
	for name, on := range map[string]ops.SELL{
		"rows": k.(ops.Viewer).View(scalars, 3*n), "slices": k.ToSELL(s, scalars, 3*n, false), "block": k.ToSELL(s, result(a), n, false),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				k.SpMV(y, ops.Vec{}, 1, on, x)
			}
		})
	}
}
