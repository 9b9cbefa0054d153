package device_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestOpenReadsNamesAsPeopleTypeThem(t *testing.T) {
	d, err := device.Open(" Host\n")
	info := testenv.Keep(t, d, err).Info()
	require.True(t, info.Host && info.Name == "host" && info.Note == "" && info.TotalBytes > 0, info)
	for _, name := range []string{"gpu", "cuda:", "cuda:-1", "cuda:x", "host:0", "sim"} {
		_, err := device.Open(name)
		require.ErrorIs(t, err, device.ErrInvalid)
		require.ErrorContains(t, err, fmt.Sprintf("%q", name))
	}
}

func TestAutoTakesACardOrSaysWhyNot(t *testing.T) {
	d, err := device.Open("auto")
	info := testenv.Keep(t, d, err).Info()
	cards, why := device.List()
	if why == nil {
		require.Equal(t, cards[0], info)
		_, err = device.Open(fmt.Sprint("CUDA:", len(cards)))
		require.ErrorIs(t, err, device.ErrNoDevice)
		return
	}
	_, err = device.Open("cuda:0")
	require.ErrorIs(t, err, device.ErrNoDevice)
	require.ErrorContains(t, err, why.Error())
	require.True(t, info.Host)
	require.Equal(t, err.Error(), info.Note)
}

func TestCloseSaysWhatIsLiveAndLeavesTheDeviceUsable(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, r := testenv.Stream(t, d), mr.NewDevice(d)
		b := testenv.Allocate(t, r, 1000, s)
		err := d.Close()
		require.ErrorIs(t, err, device.ErrInUse)
		require.ErrorContains(t, err, fmt.Sprintf("1 block of 1000 bytes in all; 1 stream, by ID [%d]", s.ID()))
		testenv.Paint(t, b, 1, s)
		testenv.Expect(t, b, 1, s)
		require.NoError(t, errors.Join(d.Err(), r.Free(b, s), s.Close(), d.Close(), d.Close()))

		st := d.Stats()
		require.Equal(t, device.Stats{PeakBytes: 1000, DriverCalls: st.DriverCalls}, st)
		second := func(_ any, err error) error { return err }
		_, _, memoryErr := d.Memory()
		for i, err := range []error{
			d.Err(), memoryErr, second(stream.New(d)), second(r.Allocate(1, stream.Default(d))), second(d.LoadPTX("")),
			second(pool.New(r, pool.Options{})), stream.PerThread(d, func(*stream.Stream) error { return nil }),
		} {
			require.ErrorIs(t, err, device.ErrClosed, i)
		}
	})
}

func TestCloseWaitsForTheWorkOfClosedStreams(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		g := sim.Test(t, sim.Options{})
		d := g.Device(0)
		s := stream.Default(d)
		if !legacy {
			s = testenv.Stream(t, d)
		}
		r, err := mr.NewAsync(d, mr.AsyncOptions{})
		require.NoError(t, err)
		resume := g.Stall(s)
		b := testenv.Allocate(t, r, 8, s)
		require.NoError(t, errors.Join(s.Upload(t.Context(), b.Ptr, []byte{1}), r.Free(b, s), r.Close(), s.Close()))
		require.NoError(t, testenv.Blocks(t, d.Close, resume))
	}
}

func TestNilAndZeroDevicesAreErrors(t *testing.T) {
	for _, d := range []*device.Device{nil, {}} {
		_, _, memoryErr := d.Memory()
		_, loadErr := d.LoadPTX("")
		_, allocErr := mr.NewDevice(d).Allocate(1, nil)
		_, kernelErr := new(device.Module).Kernel("k")
		for _, err := range []error{d.Err(), memoryErr, loadErr, allocErr, kernelErr} {
			require.ErrorIs(t, err, device.ErrInvalid)
		}
		require.Zero(t, d.Info())
		require.NoError(t, d.Close())
	}
}

const childMode = "WEIR_TEST_EXIT_WITH_LIVE_MEMORY"

func TestMain(m *testing.M) {
	if os.Getenv(childMode) == "" {
		m.Run()
		return
	}
	if err := leaveEverythingOpen(); err != nil {
		panic(err)
	}
}

func leaveEverythingOpen() error {
	g, err := sim.New(sim.Options{})
	if err != nil {
		return err
	}
	d := g.Device(0)
	if name := os.Getenv("WEIR_TEST_DEVICE"); name != "" && name != "sim" {
		if d, err = device.Open(name); err != nil {
			return err
		}
	}
	p, err := pool.New(mr.NewDevice(d), pool.Options{})
	if err != nil {
		return err
	}
	_, err = mr.SetCurrent(d, p)
	b, newErr := buffer.New[float64](1<<10, stream.Default(d), nil)
	return errors.Join(err, newErr, b.Fill(1, stream.Default(d)))
}

func TestLongExitWithLiveMemoryAndQueuedWorkIsQuiet(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	for range testenv.Rounds(3, 100) {
		child := exec.Command(self)
		child.Env = append(os.Environ(), childMode+"=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+t.TempDir())
		out, err := child.CombinedOutput()
		require.NoError(t, err)
		require.Empty(t, string(out))
	}
}
