package sim_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/internal/ptx/ptxtest"
	"github.com/weir/weir/stream"
)

// byValue turns bytes into an array, which Launch passes as it is.
func byValue(b []byte) any {
	return reflect.ValueOf(b).Convert(reflect.ArrayOf(len(b), reflect.TypeFor[byte]())).Interface()
}

func dim(d [3]uint32) stream.Dim { return stream.Dim{X: int(d[0]), Y: int(d[1]), Z: int(d[2])} }

func launchOn(t *testing.T, d *device.Device, l ptxtest.Launch) {
	s, r := testenv.Stream(t, d), mr.NewDevice(d)
	m, err := d.LoadPTX(l.PTX)
	k, err := testenv.Keep(t, m, err).Kernel(l.Kernel)
	require.NoError(t, err)
	args := make([]any, len(l.Args))
	for i, arg := range l.Args {
		if !arg.Buffer {
			args[i] = byValue(arg.Bytes)
			continue
		}
		b, err := buffer.From(arg.Bytes, s, r)
		args[i] = testenv.Keep(t, b, err)
	}
	require.NoError(t, s.Launch(k, stream.Grid{Blocks: dim(l.Grid), Threads: dim(l.Block), SharedBytes: l.SharedBytes}, args...))
	for i, arg := range args {
		if b, ok := arg.(*buffer.Buffer[byte]); ok {
			require.NoError(t, b.CopyTo(t.Context(), l.Args[i].Bytes, s))
		}
	}
}

func TestKernelsOfManyKindsMatchTheirGoReferences(t *testing.T) {
	for _, c := range ptxtest.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			for _, d := range []*device.Device{testenv.GPU(t), sim.Test(t, sim.Options{Seed: 1}).Device(0)} {
				c.Run(t, func(l ptxtest.Launch) { launchOn(t, d, l) })
			}
		})
	}
}

func TestUnsupportedPTXIsRefusedWithItsInstructionAndLine(t *testing.T) {
	d := sim.Test(t, sim.Options{}).Device(0)
	_, err := d.LoadPTX(strings.Join([]string{
		".version 8.0", ".target sm_70", ".address_size 64", ".visible .entry k() {", "pmevent 1;", "ret;", "}",
	}, "\n"))
	require.ErrorIs(t, err, device.ErrInvalid)
	require.ErrorContains(t, err, "line 5")
	require.ErrorContains(t, err, "pmevent")
}
