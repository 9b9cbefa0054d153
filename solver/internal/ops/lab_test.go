package ops_test

// These tests hold both kernel sets to plain serial references, which are written
// from the contract's comments. Each runs on the host, and on a GPU several times
// over, under different schedules if it is simulated. Those runs must agree bit for bit.

import (
	"fmt"
	"hash"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/ops/cpu"
	"github.com/weir/weir/solver/internal/ops/gpu"
	"github.com/weir/weir/solver/internal/work"
	"github.com/weir/weir/stream"
)

// lab is one kernel set on one device.
type lab struct {
	ops.Kernels
	ops.Stages
	*rand.Rand
	t      *testing.T
	scope  *work.Scope
	memory *memory
	seen   hash.Hash64 // of all that has been downloaded
	device *device.Device
	// roomy says that the device is fast, and so can take larger operands.
	roomy bool
	// starve has made fail each of a stage's allocations in turn.
	starve bool
}

// memory hands out blocks that are full of NaN, and can refuse one.
type memory struct {
	mr.Resource
	poison   bool // the simulator does so itself, and finds reads of it
	refuseIn int
}

func (m *memory) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	m.refuseIn--
	if m.refuseIn == 0 {
		return mr.Block{}, mr.ErrOutOfMemory
	}
	b, err := m.Resource.Allocate(size, s)
	if err == nil && m.poison {
		err = s.Fill(b.Ptr, size, []byte{0xff})
	}
	return b, err
}

func runOn(t *testing.T, d *device.Device, simulated, pooled bool, fn func(*lab)) uint64 {
	m := &memory{Resource: mr.NewDevice(d), poison: !simulated}
	if pooled { // otherwise a stray access faults
		p, err := pool.New(m.Resource, pool.Options{})
		m.Resource = testenv.Keep(t, p, err)
	}
	job := &work.Job{Stream: testenv.Stream(t, d), Device: m, Host: m}
	job.HostStream = job.Stream
	job.Begin(t.Context())
	l := &lab{t: t, Rand: seeded(), scope: job.Root(), memory: m, device: d, seen: fnv.New64(), roomy: !simulated}
	defer func() {
		l.scope.Close()
		require.NoError(t, job.End())
	}()
	if d.Info().Host {
		l.Kernels, l.Stages = cpu.New(job)
	} else {
		job.Pinned, job.Host = mr.NewPinned(d), nil
		l.Kernels, l.Stages = gpu.New(l.scope)
	}
	fn(l)
	return l.seen.Sum64()
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// everywhere runs fn on each kernel set.
func everywhere(t *testing.T, fn func(*lab)) {
	t.Run("host", func(t *testing.T) { runOn(t, testenv.Host(t), false, true, fn) })
	onCard := strings.HasPrefix(strings.ToLower(os.Getenv("WEIR_TEST_DEVICE")), "cuda")
	var first uint64
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("gpu", seed), func(t *testing.T) {
			var d *device.Device
			if onCard {
				d = testenv.GPU(t)
			} else {
				d = sim.Test(t, sim.Options{Seed: seed}).Device(0)
			}
			seen := runOn(t, d, !onCard, seed > 0, fn)
			if seed == 0 {
				first = seen
			} else if first != 0 {
				require.Equal(t, first, seen, "the results depend on the schedule")
			}
		})
	}
}

// sub runs fn as a subtest, with a scope of its own.
func (l *lab) sub(name string, fn func(*lab)) {
	l.t.Run(name, func(t *testing.T) {
		inner := *l
		inner.t, inner.Rand, inner.scope = t, seeded(), l.scope.Sub()
		defer inner.scope.Close()
		require.NoError(t, l.scope.Try(func() { fn(&inner) }))
	})
}

func put[T any](l *lab, v []T) device.Ptr {
	p := l.scope.DeviceBytes(len(v) * hostmem.SizeOf[T]())
	l.Upload(p, hostmem.Bytes(v))
	return p
}

func get[T any](l *lab, p device.Ptr, n int) []T {
	l.t.Helper()
	v := make([]T, n)
	l.Download(hostmem.Bytes(v), p)
	require.NoError(l.t, l.scope.Err())
	l.seen.Write(hostmem.Bytes(v))
	return v
}

func (l *lab) vec(v []float64) ops.Vec { return ops.Vec{Ptr: put(l, v), Len: len(v)} }
func (l *lab) ints(v []int32) ops.Ints { return ops.Ints{Ptr: put(l, v), Len: len(v)} }

// blank is a vector with no contents.
func (l *lab) blank(n int) ops.Vec { return ops.Vec{Ptr: l.scope.DeviceBytes(8 * n), Len: n} }
func (l *lab) scalar() ops.Scalar  { return l.blank(1).At(0) }

// tabulate is the slice of fn(i) for i below n.
func tabulate[T any](n int, fn func(i int) T) []T {
	v := make([]T, n)
	for i := range v {
		v[i] = fn(i)
	}
	return v
}

func (l *lab) noise(n int) []float64 {
	return tabulate(n, func(int) float64 { return l.NormFloat64() })
}

// picks draws each of n elements from among the choices.
func (l *lab) picks(n int, choices ...float64) []float64 {
	return tabulate(n, func(int) float64 { return choices[l.IntN(len(choices))] })
}

// agree allows for another order of summation, among numbers of about the given size.
func agree(want, got, size float64) bool {
	return want == got || math.Abs(want-got) <= 1e-11*max(size, math.Abs(want)) && !math.IsInf(want, 0)
}

// expect checks a vector whose elements are sums of terms near 1.
func (l *lab) expect(what string, got ops.Vec, want ...float64) {
	l.t.Helper()
	require.Len(l.t, want, got.Len, what)
	for i, v := range get[float64](l, got.Ptr, got.Len) {
		if !agree(want[i], v, 1) {
			l.t.Fatalf("%s: element %d of %d is %v, not %v", what, i, got.Len, v, want[i])
		}
	}
}

func (l *lab) matrix(a matrix) ops.Matrix {
	offsets, columns, values := []int32{0}, []int32{}, []float64{}
	for _, row := range a.rows {
		for _, e := range row {
			columns, values = append(columns, int32(e.j)), append(values, e.v)
		}
		offsets = append(offsets, int32(len(columns)))
	}
	if len(a.rows) == 0 {
		offsets = nil
	}
	return ops.Matrix{Rows: len(a.rows), Cols: a.cols, Offsets: l.ints(offsets), Columns: l.ints(columns), Values: l.vec(values)}
}

// made returns the matrix that stage makes, and checks that it keeps no scratch.
func (l *lab) made(stage func(*work.Scope) ops.Matrix) matrix {
	l.t.Helper()
	s := l.scope.Sub()
	defer s.Close()
	for k := 1; l.starve; k++ {
		var out ops.Matrix
		l.memory.refuseIn = k
		err := s.Try(func() { out = stage(s) })
		refused := l.memory.refuseIn <= 0
		l.memory.refuseIn = 0
		s.Clear()
		if !refused {
			break
		}
		require.ErrorIs(l.t, err, mr.ErrOutOfMemory)
		require.Zero(l.t, out, "allocation %d failed", k)
	}
	out := stage(s)
	require.NoError(l.t, s.Err())
	a := matrix{cols: out.Cols}
	if out.Rows > 0 {
		offsets := get[int32](l, out.Offsets.Ptr, out.Rows+1)
		columns, values := get[int32](l, out.Columns.Ptr, out.Columns.Len), get[float64](l, out.Values.Ptr, out.Values.Len)
		require.Equal(l.t, []int{0, len(columns), len(columns)}, []int{int(offsets[0]), int(offsets[out.Rows]), len(values)})
		a.rows = tabulate(out.Rows, func(i int) []entry {
			return tabulate(int(offsets[i+1]-offsets[i]), func(k int) entry {
				return entry{j: int(columns[int(offsets[i])+k]), v: values[int(offsets[i])+k]}
			})
		})
	}
	held, _ := s.Bytes()
	s.Clear()
	left, _ := s.Bytes()
	require.LessOrEqual(l.t, held-left, 4*(out.Rows+1)+12*out.Columns.Len, "scratch is still held")
	return a
}

// expectInOrder checks a stage's matrix, entry by entry.
func (l *lab) expectInOrder(what string, got, want matrix) {
	l.t.Helper()
	require.Equal(l.t, []int{len(want.rows), want.cols}, []int{len(got.rows), got.cols}, what)
	for i, row := range want.rows {
		size := max(1, largest(row, magnitude))
		if !slices.EqualFunc(row, got.rows[i], func(a, b entry) bool { return a.j == b.j && agree(a.v, b.v, size) }) {
			l.t.Fatalf("%s: row %d is\n%v, not\n%v", what, i, got.rows[i], row)
		}
	}
}

// expectMatrix checks a stage whose rows are in no particular order.
func (l *lab) expectMatrix(what string, want matrix, stage func(*work.Scope) ops.Matrix) {
	l.t.Helper()
	l.expectInOrder(what, l.made(stage).sorted(), want.sorted())
}
