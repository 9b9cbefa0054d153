package device_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/modules"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

type clamp struct {
	On    bool
	Limit float64
}

func loadFile(t *testing.T, d *device.Device, name string) *device.Module {
	t.Helper()
	m, err := d.LoadModule(modules.Read(t, name))
	require.NoError(t, err)
	return m
}

func kernel(t *testing.T, m *device.Module, name string) *device.Kernel {
	t.Helper()
	k, err := m.Kernel(name)
	require.NoError(t, err)
	return k
}

func contents[T any](t *testing.T, b *buffer.Buffer[T], s *stream.Stream) []T {
	t.Helper()
	got := make([]T, b.Len())
	require.NoError(t, b.CopyTo(t.Context(), got, s))
	return got
}

// checkFilter runs a module of filter.cu, through both its variables and each kind of argument.
func checkFilter(t *testing.T, d *device.Device, m *device.Module) {
	t.Helper()
	s := testenv.Stream(t, d)
	taps, err := buffer.Variable[float32](m, "taps", s)
	testenv.Keep(t, taps, err)
	launches, err := buffer.Variable[uint32](m, "launches", s)
	testenv.Keep(t, launches, err)
	x, err := buffer.From([]float32{1, 2, 3, 4, 5}, s, nil)
	testenv.Keep(t, x, err)
	y, err := buffer.New[float32](3, s, nil)
	testenv.Keep(t, y, err)
	require.NoError(t, taps.CopyFrom(t.Context(), []float32{1, 10, 100}, s))
	require.NoError(t, s.Launch(kernel(t, m, "filter"), stream.Cover(3), y, x, 3, 0.5, clamp{true, 250}))
	require.Equal(t, []float32{160.5, 216, 250}, contents(t, y, s))
	require.Equal(t, []uint32{101}, contents(t, launches, s))
}

func TestPTXAndFatbinsRunWithTheirVariables(t *testing.T) {
	for _, name := range []string{"filter.ptx", "lz4.fatbin"} {
		d := testenv.GPU(t)
		checkFilter(t, d, loadFile(t, d, name))
	}
	d := sim.Test(t, sim.Options{}).Device(0)
	checkFilter(t, d, loadFile(t, d, "zstd.fatbin"))
	// As an editor on Windows saves it.
	m, err := d.LoadPTX("\ufeff" + strings.ReplaceAll(string(modules.Read(t, "filter.ptx")), "\n", "\r\n"))
	require.NoError(t, err)
	checkFilter(t, d, m)
	// This driver is too old for the PTX, but the card takes the machine code.
	d = sim.Test(t, sim.Options{Major: 12, DriverVersion: 12080}).Device(0)
	checkFilter(t, d, loadFile(t, d, "zstd.fatbin"))
}

func TestACubinsKernelGetsItsArgumentsLaidOutAsTheCubinSays(t *testing.T) {
	for _, name := range []string{"sm80.cubin", "sm90.cubin"} {
		g := sim.Test(t, sim.Options{})
		s, m := testenv.Stream(t, g.Device(0)), loadFile(t, g.Device(0), name)
		_, err := m.Kernel("filter")
		require.ErrorContains(t, err, "StandIn")
		var got []any
		g.StandIn("filter", func(c *sim.Call) error {
			got = []any{sim.Arg[device.Ptr](c, 1), sim.Arg[int32](c, 2), sim.Arg[float32](c, 3), sim.Arg[clamp](c, 4)}
			return nil
		})
		k := kernel(t, m, "filter")
		require.NoError(t, s.Launch(k, stream.Cover(1), device.Ptr(0), device.Ptr(1<<40), -3, 0.5, clamp{true, 7}))
		require.ErrorContains(t, s.Launch(k, stream.Cover(1), 0, 0, 1<<40, 0.5, clamp{}), "argument 3")
		require.ErrorContains(t, s.Launch(k, stream.Cover(1), 0), "takes 5 arguments")
		launches, err := buffer.Variable[uint32](m, "launches", s)
		require.Equal(t, []uint32{100}, contents(t, testenv.Keep(t, launches, err), s))
		require.Equal(t, []any{device.Ptr(1 << 40), int32(-3), float32(0.5), clamp{true, 7}}, got)
	}
}

func TestArgumentsMayTakeOver4KiB(t *testing.T) {
	d := sim.Test(t, sim.Options{}).Device(0)
	s := testenv.Stream(t, d)
	last := testenv.Scratch(t, 1, s)
	require.NoError(t, s.Launch(kernel(t, loadFile(t, d, "zstd.fatbin"), "wide"), stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 1}}, last.Ptr, [5000]byte{4999: 9}))
	testenv.Expect(t, last, 9, s)
}

func TestAnImageThatCannotLoadIsRefusedWithItsCause(t *testing.T) {
	g := sim.Test(t, sim.Options{Major: 7, Minor: 5, DriverVersion: 12000})
	d, cubin := g.Device(0), modules.Read(t, "sm80.cubin")
	for want, c := range map[string]struct {
		image []byte
		class error
	}{
		"code for sm_80 on sim:0, which is sm_75": {cubin, device.ErrUnsupported},
		"UNSUPPORTED_PTX_VERSION":                 {modules.Read(t, "zstd.fatbin"), device.ErrUnsupported},
		"cut short":                               {cubin[:len(cubin)-1], device.ErrInvalid},
		"not a file's name":                       {[]byte("filter.cubin"), device.ErrInvalid},
		"no .version":                             {nil, device.ErrInvalid},
	} {
		_, err := d.LoadModule(c.image)
		require.ErrorIs(t, err, c.class, want)
		require.ErrorContains(t, err, want)
	}
	_, err := d.LoadPTX(string(cubin))
	require.ErrorContains(t, err, "use LoadModule")
	_, err = testenv.Host(t).LoadModule(cubin)
	require.ErrorIs(t, err, device.ErrUnsupported)
	require.Zero(t, g.Stats().Modules)
}

func TestAVariableKeepsItsModuleLoadedUntilItsLastUse(t *testing.T) {
	g := sim.Test(t, sim.Options{Devices: 2})
	d := g.Device(0)
	s, other, m := testenv.Stream(t, d), testenv.Stream(t, d), loadFile(t, d, "filter.ptx")
	second := func(_ any, err error) error { return err }
	require.ErrorContains(t, second(buffer.Variable[float32](m, "tap", s)), `no __device__ or __constant__ variable "tap"`)
	require.ErrorContains(t, second(buffer.Variable[float64](m, "taps", s)), "12 bytes")
	require.ErrorIs(t, second(buffer.Variable[float32](m, "taps\x00", s)), device.ErrInvalid)
	require.ErrorIs(t, second(buffer.Variable[struct{}](m, "taps", s)), device.ErrInvalid)
	require.ErrorIs(t, second(buffer.Variable[float32](nil, "taps", s)), device.ErrInvalid)
	require.ErrorIs(t, second(buffer.Variable[float32](m, "taps", stream.Default(g.Device(1)))), device.ErrWrongDevice)

	taps, err := buffer.Variable[float32](m, "taps", s)
	require.NoError(t, err)
	require.ErrorIs(t, m.Close(), device.ErrInUse)
	resume := g.Stall(other)
	require.NoError(t, errors.Join(taps.Fill(1, other), taps.Close()))
	require.NoError(t, testenv.Blocks(t, m.Close, resume))
	require.ErrorIs(t, second(buffer.Variable[float32](m, "taps", s)), device.ErrClosed)
}

func TestABlockHasAllTheSharedMemoryOfItsCard(t *testing.T) {
	for _, d := range []*device.Device{testenv.GPU(t), sim.Test(t, sim.Options{Major: 9}).Device(0)} {
		s, k := testenv.Stream(t, d), kernel(t, loadFile(t, d, "filter.ptx"), "reverse")
		n := (d.Info().SharedBytes - 1024) / 4 // the kernel has 1 KiB of its own
		require.Greater(t, 4*n, 48<<10)
		want := make([]int32, n)
		for i := range want {
			want[i] = int32(i)
		}
		x, err := buffer.From(want, s, nil)
		testenv.Keep(t, x, err)
		grid := stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 256}, SharedBytes: 4 * n}
		graph, err := s.Capture(func() error { return s.Launch(k, grid, x, n) })
		require.NoError(t, testenv.Keep(t, graph, err).Launch(s))

		grid.SharedBytes++
		err = s.Launch(k, grid, x, n)
		require.ErrorIs(t, err, device.ErrInvalid)
		require.ErrorContains(t, err, "the kernel's own 1024 are too many")
		slices.Reverse(want)
		require.True(t, slices.Equal(want, contents(t, x, s)))
	}
}

func TestOccupancyFollowsTheCardTheKernelAndItsSharedMemory(t *testing.T) {
	for _, c := range []struct {
		minor           int
		kernel          string
		shared          int
		threads, blocks int // on 4 multiprocessors
	}{
		{0, "filter", 0, 1024, 8}, {6, "filter", 0, 768, 8}, {0, "reverse", 0, 256, 32}, {0, "reverse", 70 << 10, 256, 8}, {6, "filter", 70 << 10, 1024, 4},
	} {
		m := loadFile(t, sim.Test(t, sim.Options{Major: 8, Minor: c.minor}).Device(0), "filter.ptx")
		k := kernel(t, m, c.kernel)
		threads, blocks, err := k.Occupancy(c.shared)
		require.NoError(t, err)
		require.Equal(t, [2]int{c.threads, c.blocks}, [2]int{threads, blocks}, c)
		for _, bad := range []int{-1, 200 << 10} {
			_, _, err = k.Occupancy(bad)
			require.ErrorIs(t, err, device.ErrInvalid)
		}
		require.NoError(t, m.Close())
		_, _, err = k.Occupancy(0)
		require.ErrorIs(t, err, device.ErrClosed)
	}
}

func TestFailingEachDriverCallOfAModuleLeaksNothing(t *testing.T) {
	image := modules.Read(t, "lz4.fatbin")
	testenv.FailEachCall(t, sim.Options{}, func(g *sim.GPU, try func(func() error)) {
		d := g.Device(0)
		var m *device.Module
		var k *device.Kernel
		var x *buffer.Buffer[int32]
		s := stream.Default(d)
		try(func() (err error) { m, err = d.LoadModule(image); return err })
		try(func() (err error) { k, err = m.Kernel("reverse"); return err })
		try(func() (err error) { _, _, err = k.Occupancy(50 << 10); return err })
		try(func() (err error) { x, err = buffer.Variable[int32](m, "taps", s); return err })
		try(func() error {
			return s.Launch(k, stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: 3}, SharedBytes: 50 << 10}, x, 3)
		})
		try(x.Close)
		try(m.Close)
	})
}

func needNVRTC(t *testing.T) {
	t.Helper()
	if os.Getenv("WEIR_NVRTC") == "" {
		t.Skip(`set WEIR_NVRTC to a real libnvrtc, or run "make binding"`)
	}
}

func TestNVRTCCompilesSourceThatThenRuns(t *testing.T) {
	needNVRTC(t)
	source := "\ufeff" + strings.Replace(string(modules.Read(t, "filter.cu")), "= 100", "= FIRST", 1)
	for _, options := range [][]string{{"-DFIRST=100"}, {"-DFIRST=100", "-lineinfo", "--gpu-architecture=compute_75"}} {
		d := testenv.GPU(t)
		m, err := d.Compile("filter.cu", source, options...)
		require.NoError(t, err)
		checkFilter(t, d, m)
	}
}

func TestNVRTCFallsBackToMachineCodeForAnOlderDriver(t *testing.T) {
	needNVRTC(t)
	g := sim.Test(t, sim.Options{Major: 8, Minor: 6, DriverVersion: 12000})
	g.StandIn("scale", func(*sim.Call) error { return nil })
	second := g.FailNamed("cuModuleLoadDataEx", 3)
	m, err := g.Device(0).Compile("scale.cu", `extern "C" __global__ void scale(float *x, float a) { *x *= a; }`)
	require.NoError(t, err)
	require.False(t, second())
	// The types of the parameters are still known.
	require.ErrorContains(t, stream.Default(g.Device(0)).Launch(kernel(t, m, "scale"), stream.Cover(1), device.Ptr(0), 2), "pass a float")
	_, err = g.Device(0).LoadPTX(string(modules.Read(t, "filter.ptx")))
	require.True(t, second(), "the source took two loads: %v", err)
}

func TestNVRTCsRefusalCarriesItsLog(t *testing.T) {
	needNVRTC(t)
	d := testenv.GPU(t)
	for want, c := range map[string]struct{ source, option string }{
		`bad.cu(2): error: identifier "y" is undefined`: {"__global__ void f(int *x) {\n *x = y; }", "-DX"},
		"--no-such-option": {"", "--no-such-option"},
		"for a linker":     {"__global__ void f() {}", "-dlto"},
		"zero byte":        {"int\x00", "-DX"},
	} {
		_, err := d.Compile("bad.cu", c.source, c.option)
		require.ErrorIs(t, err, device.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	_, err := testenv.Host(t).Compile("any.cu", "")
	require.ErrorIs(t, err, device.ErrUnsupported)
}
