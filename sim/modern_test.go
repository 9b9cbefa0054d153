package sim_test

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sim"
)

// These tests need no nvcc. Those in nvcc_test.go go further with it.

//go:embed testdata/modern.ptx
var modern string

func modernBuild(t *testing.T, o sim.Options) *build {
	b := &build{}
	o.Stdout = &b.printed
	b.lab = newLab(t, o)
	var err error
	b.module, err = b.d.LoadPTX(modern)
	b.ok(err)
	return b
}

func TestAnAsyncCopyIsUnwrittenUntilItsWait(t *testing.T) {
	b := modernBuild(t, sim.Options{})
	in := upload(b.lab, slices.Repeat([]int32{5, -2}, 16))
	assert.Equal(t, []int32{48}, run[int32](b, "sum", grid(1, 32), 1, []any{in, true}))
	b.finds("")
	run[int32](b, "sum", grid(1, 32), 1, []any{in, false})
	assert.Regexp(t, `(?s)read by block \(0,0,0\), thread \(0,0,0\) at PTX line 55 \(/src/modern.cu:21\).*cp.async .*modern.cu:20.*kernel sum`,
		b.finds(sim.Unwritten))
}

func TestTensorCoresMultiplyBF16(t *testing.T) {
	b := modernBuild(t, sim.Options{})
	x, y, want := wholeNumbers[float32](256, 9), wholeNumbers[float32](256, 100), make([]float32, 256)
	var factors []any
	for _, values := range [][]float32{x, y} {
		var narrow []uint16
		for _, v := range values {
			narrow = append(narrow, uint16(math.Float32bits(v)>>16))
		}
		factors = append(factors, upload(b.lab, narrow))
	}
	for i := range want {
		for k := range 16 {
			want[i] += x[i/16*16+k] * y[i%16*16+k]
		}
	}
	assert.Equal(t, want, run[float32](b, "multiply", grid(1, 32), 256, factors))
}

func TestWhatAKernelPrintsGoesToStdout(t *testing.T) {
	b := modernBuild(t, sim.Options{})
	k, err := b.module.Kernel("print")
	b.ok(err)
	b.ok(b.a.Launch(k, grid(1, 2)))
	b.sync(b.a)
	assert.Equal(t, "000 0.50\n001 0.50\n", b.printed.String())
}

func TestAProfileCountsByLaunchAndByLine(t *testing.T) {
	b := modernBuild(t, sim.Options{Profile: true})
	in := upload(b.lab, make([]int32, 1024))
	for _, stride := range []int{1, 32} {
		run[int32](b, "gather", grid(1, 32), 32, []any{in, stride})
	}
	all := b.Profiles()
	require.Len(t, all, 2)
	assert.Empty(t, b.Profiles())
	assert.Equal(t, "gather", all[0].Kernel)
	want := sim.Counts{
		Instructions: 16, ThreadInstructions: 14*32 + 2*16, Branches: 1, DivergentBranches: 1, SharedAccesses: 2,
		SectorsRead: 4, BytesRead: 128, SectorsWritten: 4, BytesWritten: 64,
	}
	assert.Equal(t, want, all[0].Counts)
	want.SectorsRead, want.BankConflicts = 32, 2*31
	assert.Equal(t, want, all[1].Counts)
	assert.Equal(t, sim.Counts{Instructions: 3, ThreadInstructions: 96, SharedAccesses: 2, BankConflicts: 62}, all[1].Line("modern.cu", 11))
	assert.Zero(t, all[1].Line("ern.cu", 11))

	var file bytes.Buffer
	b.ok(sim.WriteProfile(&file, all...))
	p, err := profile.Parse(&file)
	b.ok(err)
	sectors, err := p.SampleIndexByName("sectors_read")
	b.ok(err)
	line := p.Sample[0].Location[0].Line[0]
	assert.Equal(t, []any{"gather", "/src/modern.cu", int64(10), int64(4 + 32)},
		[]any{line.Function.Name, line.Function.Filename, line.Line, p.Sample[0].Value[sectors]})
}

func TestAnUnsupportedInstructionRefusesOnlyItsKernel(t *testing.T) {
	b := modernBuild(t, sim.Options{})
	_, err := b.module.Kernel("sample")
	require.ErrorContains(t, err, "instruction tex.1d.v4.s32.s32 is not supported")
	_, err = b.module.Kernel("sum")
	require.NoError(t, err)
}

func TestAStandInIsCheckedLikeAKernel(t *testing.T) {
	reverse := func(c *sim.Call) error {
		values := sim.Read[int32](c, sim.Arg[device.Ptr](c, 1), int(sim.Arg[int32](c, 0)))
		slices.Reverse(values)
		sim.Write(c, sim.Arg[device.Ptr](c, 2), values)
		return nil
	}
	b := modernBuild(t, sim.Options{})
	b.StandIn("sample", reverse)
	in := upload(b.lab, []int32{1, 2, 3})
	assert.Equal(t, []int32{3, 2, 1}, run[int32](b, "sample", grid(1, 1), 3, []any{3, in}))
	b.finds("")
	run[int32](b, "sample", grid(1, 1), 4, []any{4, in})
	assert.Contains(t, b.finds(sim.OutOfBounds), "past the length of its argument")

	for says, fn := range map[string]func(*sim.Call) error{
		"planted":                func(*sim.Call) error { return errors.New("planted") },
		"panic: planted":         func(*sim.Call) error { panic("planted") },
		"argument 0 has 4 bytes": func(c *sim.Call) error { return fmt.Errorf("went on with %d", sim.Arg[int](c, 0)) },
		"illegal address":        func(c *sim.Call) error { return fmt.Errorf("went on with %d", sim.Read[byte](c, 0, 1)) },
	} {
		b := modernBuild(t, sim.Options{})
		b.StandIn("sample", fn)
		k, err := b.module.Kernel("sample")
		b.ok(err)
		b.ok(b.a.Launch(k, grid(1, 1), 0, device.Ptr(0), device.Ptr(0)))
		assert.Contains(t, b.finds(sim.Fault), says)
	}
}

func TestPTXThatTheGivenCardOrDriverWouldRefuseIsRefused(t *testing.T) {
	for _, c := range []struct {
		sim.Options
		target, says string
	}{
		{sim.Options{}, "sm_90a", ""},
		{sim.Options{Major: 8, Minor: 6, DriverVersion: 12040}, "sm_80", ""},
		{sim.Options{Major: 7, Minor: 5}, "sm_80", "the device has compute capability 7.5"},
		{sim.Options{Major: 10}, "sm_90a", "the text is for sm_90a"},
		{sim.Options{Major: 9}, "sm_75", "needs .target sm_80"},
		{sim.Options{DriverVersion: 12020}, "sm_80", "a CUDA 12.2 driver takes up to 8.2"},
	} {
		_, err := sim.Test(t, c.Options).Device(0).LoadPTX(strings.Replace(modern, "sm_80", c.target, 1))
		if c.says == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.says)
		}
	}
}
