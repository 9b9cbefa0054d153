package stream_test

import (
	_ "embed"
	"errors"
	"math"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/scalar"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

//go:embed testdata/kernels.ptx
var kernelsPTX string

var one = stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 1}}

type line struct {
	Slope  float32
	Offset float64
}

func load(t *testing.T, d *device.Device, name string) (*device.Module, *device.Kernel) {
	t.Helper()
	m, err := d.LoadPTX(kernelsPTX)
	require.NoError(t, err)
	k, err := m.Kernel(name)
	require.NoError(t, err)
	return m, k
}

func counter(t *testing.T, s *stream.Stream, r mr.Resource) *scalar.Scalar[int32] {
	t.Helper()
	x, err := scalar.New(int32(0), s, r)
	return testenv.Keep(t, x, err)
}

func expectCount(t *testing.T, x *scalar.Scalar[int32], want int32, s *stream.Stream) {
	t.Helper()
	got, err := x.Value(testenv.Context(t), s)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestALaunchTakesEachKindOfArgumentUnderAnEagerCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	_, k := load(t, d, "transform")
	const n = 300
	in, got := make([]float32, n), make([]float64, n)
	for i := range in {
		in[i] = float32(i)
	}
	for round := range 20 {
		x, err := buffer.From(in, s, nil)
		require.NoError(t, err)
		y, err := buffer.New[float64](n, s, nil)
		require.NoError(t, err)
		require.NoError(t, s.Launch(k, stream.Cover(n), -round, y, x.Ptr(), n, 0.5, line{4, 0.25}, true))
		require.NoError(t, errors.Join(y.CopyTo(t.Context(), got, s), x.Close(), y.Close()))
		for i, v := range got {
			require.Equal(t, -(4*(0.5*float64(i)-float64(round)) + 0.25), v)
		}
	}
}

func TestABlockPastTheKernelsLaunchBoundsSaysSo(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	m, err := d.LoadPTX(strings.Replace(kernelsPTX, "nothing()", "nothing() .maxntid 128, 1, 1", 1) + "\x00")
	require.NoError(t, err)
	k, err := m.Kernel("nothing")
	require.NoError(t, err)
	err = s.Launch(k, stream.Cover(1))
	require.ErrorIs(t, err, device.ErrInvalid)
	require.ErrorContains(t, err, "256 threads, and the kernel's launch bounds or registers allow 128")
	require.NoError(t, s.Launch(k, one))
}

func TestABadLaunchIsRefusedWithItsCause(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	m, k := load(t, d, "transform")
	closed := counter(t, s, nil)
	require.NoError(t, closed.Close())
	with := func(i int, arg any) error {
		args := []any{0, device.Ptr(0), device.Ptr(0), 0, 1.0, line{}, false}
		args[i] = arg
		return s.Launch(k, one, args...)
	}
	for want, err := range map[string]error{
		"takes 7 arguments, not 1":                 s.Launch(k, one, 1),
		"argument 1: .*int 300 does not fit a .u8": with(0, 300),
		"argument 2: .*a \\*int cannot be passed":  with(1, new(int)),
		"argument 3: .*a \\[\\]float32 cannot":     with(2, []float32{1}),
		"argument 3: .*a <nil> cannot":             with(2, nil),
		"argument 4: .*does not fit a .u32":        with(3, math.MaxInt),
		"argument 4: .*device.Ptr 256 does not":    with(3, device.Ptr(256)),
		"argument 4: .*float64 1.5 does not":       with(3, 1.5),
		"argument 5: .*int 1 does not fit a .f32":  with(4, 1),
		"argument 6: .*parameter of 16 bytes":      with(5, [3]float32{}),
		"argument 6: .*holds a Go pointer":         with(5, struct{ s string }{}),
		"argument 3: .*with buffer.From":           with(2, []int32{1}),
		"argument 5: .*such as 7.0":                with(4, 7),
		"argument 5: .*stands for its address":     with(4, closed),
		"{0 0 0} blocks is outside 1 to":           s.Launch(k, stream.Grid{Threads: one.Threads}),
		"1 to 1024 threads":                        s.Launch(k, stream.Grid{Blocks: one.Blocks, Threads: stream.Dim{X: 64, Y: 32}}),
		"blocks is outside":                        s.Launch(k, stream.Cover(-1)),
		"48 KiB":                                   s.Launch(k, stream.Grid{Blocks: one.Blocks, Threads: one.Threads, SharedBytes: 1 << 20}),
	} {
		require.ErrorIs(t, err, device.ErrInvalid, want)
		require.Regexp(t, want, err.Error())
	}
	require.ErrorIs(t, with(1, closed), device.ErrClosed)
	require.NoError(t, with(0, 255))
	_, err := m.Kernel("transform2")
	require.ErrorContains(t, err, "it has 3: increment, nothing, transform")
	_, err = d.LoadPTX("kernels.ptx")
	require.ErrorContains(t, err, "not a file's name or CUDA source")
	_, err = d.LoadPTX(".version of nothing")
	require.ErrorContains(t, err, "loading PTX")
	_, err = testenv.Host(t).LoadPTX(kernelsPTX)
	require.ErrorIs(t, err, device.ErrUnsupported)
	_, nothing := load(t, d, "nothing")
	require.NoError(t, errors.Join(s.Launch(nothing, one), s.Launch(nothing, stream.Cover(0))))
	require.ErrorIs(t, testenv.Stream(t, testenv.Host(t)).Launch(nothing, one), device.ErrWrongDevice)
}

func TestAModuleOutlastsItsLaunches(t *testing.T) {
	r := newRig(t)
	m, k := load(t, r.d, "increment")
	x := counter(t, r.a, nil)
	graph, err := r.a.Capture(func() error { return r.a.Launch(k, one, x) })
	require.NoError(t, err)
	require.ErrorIs(t, m.Close(), device.ErrInUse)
	resume := r.Stall(r.b)
	require.NoError(t, errors.Join(graph.Launch(r.b), graph.Close()))
	require.NoError(t, testenv.Blocks(t, m.Close, resume))
	expectCount(t, x, 1, r.a)
	require.ErrorIs(t, r.a.Launch(k, one, x), device.ErrClosed)
}

func TestAFaultIsBlamedOnEarlierWorkUnlessTheDebugModeNamesIt(t *testing.T) {
	for _, mode := range []string{"off", "option", "environment"} {
		t.Run(mode, func(t *testing.T) {
			t.Setenv("WEIR_SYNC", map[string]string{"environment": "1"}[mode])
			g := sim.Test(t, sim.Options{})
			d := g.Device(0)
			if mode == "option" {
				d.SetSynchronous(true)
			}
			p, err := pool.New(mr.NewDevice(d), pool.Options{})
			testenv.Keep(t, p, err)
			s := testenv.Stream(t, d)
			x := counter(t, s, p)
			_, k := load(t, d, "increment")
			require.NoError(t, s.Launch(k, one, x))

			want := "kernel increment on " + s.String() + " caused a fault"
			err = s.Launch(k, one, device.Ptr(256))
			if mode == "off" {
				require.NoError(t, err)
				want, err = "earlier work caused a fault", s.Sync(t.Context())
				require.ErrorContains(t, err, "set WEIR_SYNC=1")
			}
			_, later := p.Allocate(1<<30, s)
			for _, err := range []error{err, later, d.Err()} {
				require.ErrorIs(t, err, device.ErrLost)
				require.NotErrorIs(t, err, mr.ErrOutOfMemory)
				require.ErrorContains(t, err, want)
			}
			found := g.Findings()
			require.Len(t, found, 1)
			require.Equal(t, sim.Fault, found[0].Kind)
		})
	}
}
