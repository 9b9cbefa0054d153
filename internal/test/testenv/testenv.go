// Package testenv gives tests their devices: host and sim, or the one that
// $WEIR_TEST_DEVICE names. A device that is named and missing is a failure.
// Each is closed when its test ends, and a leak or a race fails the test.
package testenv

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func named() string { return strings.ToLower(os.Getenv("WEIR_TEST_DEVICE")) }

// A card's context is made when the first user opens it, which takes a tenth of a second
// or more, and is destroyed when the last one closes it. So the named card stays open
// for the life of the process, however a test opens its own. If it is missing, each says so.
func init() {
	if name := named(); strings.HasPrefix(name, "cuda") {
		_, _ = device.Open(name)
	}
}

// Each runs fn as a subtest on each device.
func Each(t *testing.T, fn func(t *testing.T, d *device.Device)) {
	t.Helper()
	names := []string{"host", "sim"}
	if name := named(); name != "" {
		names = []string{name}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { fn(t, open(t, name)) })
	}
}

// GPU returns the named card, or else a simulated one.
func GPU(t testing.TB) *device.Device {
	t.Helper()
	if name := named(); strings.HasPrefix(name, "cuda") {
		return open(t, name)
	}
	return open(t, "sim")
}

// Fast is GPU, but a simulated one has no race detector. It is for benchmarks.
func Fast(t testing.TB) *device.Device {
	t.Helper()
	if strings.HasPrefix(named(), "cuda") {
		return GPU(t)
	}
	return sim.Test(t, sim.Options{NoDetector: true}).Device(0)
}

// Host returns the CPU.
func Host(t testing.TB) *device.Device {
	t.Helper()
	return open(t, "host")
}

func open(t testing.TB, name string) *device.Device {
	t.Helper()
	if name == "sim" {
		return sim.Test(t, sim.Options{}).Device(0)
	}
	d, err := device.Open(name)
	return Keep(t, d, err)
}

// Keep fails the test on err, and otherwise closes v when the test ends.
func Keep[T io.Closer](t testing.TB, v T, err error) T {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, v.Close()) })
	return v
}

// Stream returns a new stream that is closed when the test ends.
func Stream(t testing.TB, d *device.Device, o ...stream.Option) *stream.Stream {
	t.Helper()
	s, err := stream.New(d, o...)
	return Keep(t, s, err)
}

// Rounds returns long under $WEIR_LONG, which "make stress" sets, and otherwise short.
func Rounds(short, long int) int {
	if os.Getenv("WEIR_LONG") != "" {
		return long
	}
	return short
}
