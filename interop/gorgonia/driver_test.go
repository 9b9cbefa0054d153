//go:build linux && cgo

package gorgonia_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

var (
	cardName = "cuda:0"
	// behind is the simulator behind testdata/standin.c, and nil on a real card.
	behind *sim.GPU
)

func TestMain(m *testing.M) {
	err := connect()
	if err == nil && m.Run() == 0 {
		err = behind.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// connect puts a simulator behind the loaded driver, if that is the stand-in.
func connect() error {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	if err != nil {
		return err
	}
	entry, missing := purego.Dlsym(library, "standin_provide")
	if name := strings.ToLower(os.Getenv("WEIR_TEST_DEVICE")); strings.HasPrefix(name, "cuda") {
		cardName = name
		if missing == nil {
			return errors.New("$WEIR_TEST_DEVICE names a card, but the driver that was loaded is the stand-in")
		}
	}
	if missing != nil {
		return nil
	}
	if behind, err = sim.New(sim.Options{Devices: 2}); err != nil {
		return err
	}
	var provide func(name string, function uintptr)
	purego.RegisterFunc(&provide, entry)
	simulated := (*core.Device)(behind.Device(0))
	table := simulated.GPU().Driver().(cuda.Table)
	for fn := range cuda.NumFuncs {
		// No function has more parameters, and each reads only those that it has.
		provide(fn.String(), purego.NewCallback(func(a, b, c, d, e, f, g, h, i, j, k uintptr) uintptr {
			result := table.Call(fn, []uintptr{a, b, c, d, e, f, g, h, i, j, k})
			if fn == cuda.MemHostAlloc && result == 0 {
				// No driver hears of the host's writes, so pinned memory counts as written from the start.
				simulated.Observer().HostAccess(hostmem.Slice[uint64](uint64(a), 1)[0], int(b), true)
			}
			return uintptr(result)
		}))
	}
	return nil
}

// card opens the card. Over the stand-in, whatever the simulator finds fails the test.
func card(t *testing.T) *device.Device {
	t.Helper()
	t.Cleanup(func() { require.Empty(t, behind.Findings()) })
	d, err := device.Open(cardName)
	return testenv.Keep(t, d, err)
}

func needStandIn(t *testing.T) {
	t.Helper()
	if behind == nil {
		t.Skip("this needs the simulator, which is behind the stand-in driver only")
	}
}

// stall holds back the work of s until resume is called.
func stall(t *testing.T, s *stream.Stream) (resume func()) {
	t.Helper()
	require.NoError(t, s.Use(func(handle uintptr) error {
		same, err := stream.Borrow(behind.Device(0), handle)
		if err != nil {
			return err
		}
		resume = behind.Stall(same)
		return same.Close()
	}))
	t.Cleanup(resume)
	return resume
}
