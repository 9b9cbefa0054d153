package ipc_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/ipc"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// A rig has a stream in each of two processes.
type rig struct {
	*sim.GPU
	t          *testing.T
	here, away *stream.Stream
}

func newRig(t *testing.T, seed uint64) rig {
	g := sim.Test(t, sim.Options{Processes: 2, Devices: 2, Seed: seed})
	return rig{g, t, testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.DeviceIn(1, 0))}
}

func (r rig) stack(spec string) mr.Resource {
	memory, err := stack.Build(r.Device(0), spec)
	return testenv.Keep(r.t, memory, err)
}

func (r rig) from(memory mr.Resource, values ...int32) *buffer.Buffer[int32] {
	b, err := buffer.From(values, r.here, memory)
	return testenv.Keep(r.t, b, err)
}

func (r rig) export(b stream.Memory) *ipc.Exported {
	x, err := ipc.Export(b, r.here)
	testenv.Keep(r.t, x, err)
	return x
}

func (r rig) importOf(x *ipc.Exported) (*buffer.Buffer[int32], *ipc.Event) {
	b, event, err := ipc.Import[int32](x.Handle(), r.away)
	testenv.Keep(r.t, b, err)
	return b, event
}

func (r rig) expect(b *buffer.Buffer[int32], s *stream.Stream, want ...int32) {
	r.t.Helper()
	got := make([]int32, b.Len())
	require.NoError(r.t, b.CopyTo(testenv.Context(r.t), got, s))
	require.Equal(r.t, want, got)
}

func importError[T any](h ipc.Handle, s *stream.Stream) error {
	_, _, err := ipc.Import[T](h, s)
	return err
}

func TestProcessesTakeTurnsOnViewsOfAPoolsBlocks(t *testing.T) {
	for seed := range uint64(4) {
		r := newRig(t, seed)
		memory := r.stack("pool")
		first, b := r.from(memory, 9), r.from(memory, 1, 2, 3, 4)
		middle, err := b.Slice(1, 3)
		require.NoError(t, err)
		x := r.export(middle)
		theirFirst, _ := r.importOf(r.export(first))
		theirs, event := r.importOf(x)
		r.expect(theirs, testenv.Stream(t, r.away.Device()), 2, 3)
		r.expect(theirFirst, r.away, 9)
		for round := range int32(3) {
			require.NoError(t, errors.Join(theirs.Set(0, 10+round, r.away), event.Record(r.away)))
			require.NoError(t, errors.Join(x.Event().Wait(r.here), buffer.Copy(b, 2, b, 1, 1, r.here), x.Event().Record(r.here)))
			require.NoError(t, event.Wait(r.away))
		}
		r.expect(theirs, r.away, 12, 12)
		r.expect(b, r.here, 1, 12, 12, 4)
	}
}

func TestTheDetectorFindsARaceBetweenProcesses(t *testing.T) {
	r := newRig(t, 0)
	b := r.from(nil, 1)
	theirs, _ := r.importOf(r.export(b))
	require.NoError(t, errors.Join(b.Fill(2, r.here), theirs.Fill(3, r.away)))
	found := r.Findings()
	require.Len(t, found, 1)
	require.ErrorIs(t, found[0], sim.ErrRace)
	require.ErrorContains(t, found[0], "in process 1")
}

func TestTheMemoryOutlastsEveryImportAndItsWork(t *testing.T) {
	for name, work := range map[string]func(*buffer.Buffer[int32], *ipc.Event, *stream.Stream) error{
		"fill":   func(b *buffer.Buffer[int32], _ *ipc.Event, s *stream.Stream) error { return b.Fill(2, s) },
		"record": func(_ *buffer.Buffer[int32], e *ipc.Event, s *stream.Stream) error { return e.Record(s) },
	} {
		r := newRig(t, 0)
		memory := r.stack("pool(max=256)")
		b := r.from(memory, 1)
		x := r.export(b)
		theirs, event := r.importOf(x)
		require.ErrorIs(t, b.Resize(1000, r.here), device.ErrInUse)
		require.NoError(t, b.Close())
		require.ErrorIs(t, x.Close(), device.ErrInUse)
		r.expect(theirs, r.away, 1)

		slow := testenv.Stream(t, r.away.Device())
		resume := r.Stall(slow)
		require.NoError(t, work(theirs, event, slow))
		require.NoError(t, testenv.Blocks(t, theirs.Close, func() {
			assert.ErrorIs(t, x.Close(), device.ErrInUse, name)
			_, err := memory.Allocate(1, r.here)
			assert.ErrorIs(t, err, mr.ErrOutOfMemory)
			resume()
		}))
		require.ErrorIs(t, event.Wait(r.away), device.ErrClosed)
		require.NoError(t, x.Close())
		require.ErrorIs(t, x.Event().Record(r.here), device.ErrClosed)
		// The driver's allocation lives on, with someone else's block at the same place.
		r.expect(r.from(memory, 5), r.here, 5)
		require.ErrorIs(t, importError[int32](x.Handle(), r.away), ipc.ErrStale)
	}
}

func TestAnExportedBufferIsNotSpilled(t *testing.T) {
	r := newRig(t, 0)
	spiller, err := buffer.NewSpiller(r.stack("pool(max=256)"), buffer.SpillOptions{})
	b := r.from(testenv.Keep(t, spiller, err), 1)
	require.NoError(t, spiller.Register(b))
	x := r.export(b)
	_, err = spiller.Allocate(1, r.here)
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	require.NoError(t, x.Close())
	r.from(spiller, 2)
	require.Equal(t, 1, spiller.Stats().Spills)
}

func TestMisuseIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	r := newRig(t, 0)
	b, host := r.from(nil, 1, 2, 3), stream.Default(testenv.Host(t))
	x := r.export(b)
	h := x.Handle()
	export := func(b stream.Memory, s *stream.Stream) error {
		_, err := ipc.Export(b, s)
		return err
	}
	closed := r.from(nil, 1)
	require.NoError(t, closed.Close())
	var capturing error
	graph, err := r.here.Capture(func() error { capturing = export(b, r.here); return nil })
	require.NoError(t, errors.Join(err, graph.Close()))
	other := sim.Test(t, sim.Options{}).Device(0)
	for _, c := range []struct {
		err, class error
		cause      string
	}{
		{importError[int32](h, r.here), device.ErrInvalid, "this process exported it"},
		{importError[int32](h, stream.Default(r.Device(1))), device.ErrInvalid, "this process exported it"},
		{importError[int32](h, stream.Default(r.DeviceIn(1, 1))), device.ErrWrongDevice, r.Device(0).Info().UUID},
		{importError[int32](h, stream.Default(other)), ipc.ErrStale, "the driver does not know it"},
		{importError[int32](h, host), device.ErrUnsupported, "host has no"},
		{importError[int32](h, nil), device.ErrInvalid, "no stream"},
		{importError[int64](h, r.away), device.ErrInvalid, "12 bytes"},
		{importError[struct{}](h, r.away), device.ErrInvalid, "12 bytes"},
		{importError[string](h, r.away), device.ErrInvalid, "Go pointer"},
		{importError[int32]("", r.away), device.ErrInvalid, "not a handle"},
		{importError[int32](h[:len(h)-1], r.away), device.ErrInvalid, "not a handle"},
		{importError[int32]("x/../"+h, r.away), device.ErrInvalid, "not a handle"},
		{importError[int32](h+"A", r.away), ipc.ErrStale, "has closed"},
		{export(nil, r.here), device.ErrInvalid, "no buffer"},
		{export((*buffer.Buffer[int32])(nil), r.here), device.ErrInvalid, "no buffer"},
		{export(closed, r.here), device.ErrClosed, "buffer"},
		{export(r.from(nil), r.here), device.ErrInvalid, "empty"},
		{export(b, nil), device.ErrInvalid, "no stream"},
		{export(b, host), device.ErrUnsupported, "host has no"},
		{export(b, stream.Default(r.Device(1))), device.ErrWrongDevice, "sim:1"},
		{export(r.from(r.stack("pool > virtual"), 1), r.here), device.ErrUnsupported, "pool > device"},
		{export(r.from(r.stack("async"), 1), r.here), device.ErrUnsupported, "pool > device"},
		{export(r.from(r.stack("pinned"), 1), r.here), device.ErrUnsupported, "pool > device"},
		{capturing, stream.ErrCapturing, "until Capture returns"},
		{x.Event().Wait(r.away), device.ErrWrongDevice, "another sim:0"},
		{x.Event().Record(nil), device.ErrInvalid, "no stream"},
		{(*ipc.Exported)(nil).Event().Wait(r.here), device.ErrInvalid, "no event"},
		{new(ipc.Exported).Event().Record(r.here), device.ErrInvalid, "no event"},
		{r.Device(0).Close(), device.ErrInUse, "1 exports"},
	} {
		assert.ErrorIs(t, c.err, c.class, c.cause)
		assert.ErrorContains(t, c.err, c.cause)
	}
	require.NoError(t, errors.Join((*ipc.Exported)(nil).Close(), new(ipc.Exported).Close()))

	// As it comes from a line of a pipe.
	theirs, _, err := ipc.Import[int32](" "+h+"\r\n", r.away)
	require.NoError(t, err)
	r.expect(theirs, r.away, 1, 2, 3)
	require.NoError(t, errors.Join(theirs.Close(), x.Close(), b.Resize(1000, r.here)))
}

func TestLongImportThatRacesWithCloseIsWholeOrStale(t *testing.T) {
	r := newRig(t, 0)
	b := r.from(nil, 7)
	for range testenv.Rounds(100, 5000) {
		x := r.export(b)
		var importer sync.WaitGroup
		importer.Go(func() {
			theirs, _, err := ipc.Import[int32](x.Handle(), r.away)
			if !errors.Is(err, ipc.ErrStale) && assert.NoError(t, err) {
				got, err := theirs.Get(t.Context(), 0, r.away)
				assert.NoError(t, errors.Join(err, theirs.Close()))
				assert.EqualValues(t, 7, got)
			}
		})
		runtime.Gosched()
		if err := x.Close(); err != nil {
			assert.ErrorIs(t, err, device.ErrInUse)
		}
		importer.Wait()
		require.NoError(t, x.Close())
	}
}

func TestEverythingClosesOnALostDevice(t *testing.T) {
	r := newRig(t, 0)
	x := r.export(r.from(nil, 1))
	theirs, _ := r.importOf(x)
	r.expect(theirs, r.away, 1)
	r.Fault(0)
	require.ErrorIs(t, x.Event().Record(r.here), device.ErrLost)
	require.NoError(t, errors.Join(theirs.Close(), x.Close()))
}

func TestFailingEachDriverCallLeaksNothing(t *testing.T) {
	testenv.FailEachCall(t, sim.Options{Processes: 2}, func(g *sim.GPU, try func(func() error)) {
		here, away := stream.Default(g.Device(0)), stream.Default(g.DeviceIn(1, 0))
		var b, theirs *buffer.Buffer[int32]
		var x *ipc.Exported
		var event *ipc.Event
		var got int32
		try(func() (err error) { b, err = buffer.New[int32](1, here, nil); return err })
		try(func() (err error) { x, err = ipc.Export(b, here); return err })
		try(func() (err error) { theirs, event, err = ipc.Import[int32](x.Handle(), away); return err })
		try(func() error { return b.Fill(3, here) })
		try(func() error { return x.Event().Record(here) })
		try(func() error { return event.Wait(away) })
		try(func() (err error) { got, err = theirs.Get(t.Context(), 0, away); return err })
		require.EqualValues(t, 3, got)
		try(theirs.Close)
		try(x.Close)
		try(b.Close)
	})
}

// The child imports from its parent. Two simulators share no memory, so there it finds only the export's file.
func TestAHandleReachesARealProcess(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	simulated := d.Info().Name == "sim:0"
	if h := ipc.Handle(os.Getenv("WEIR_TEST_HANDLE")); h != "" {
		theirs, _, err := ipc.Import[int32](h, s)
		if simulated {
			require.ErrorContains(t, err, "the driver does not know it")
			return
		}
		require.NoError(t, err)
		require.NoError(t, errors.Join(buffer.Copy(theirs, 1, theirs, 0, 1, s), theirs.Close()))
		return
	}
	r := rig{t: t, here: s}
	b := r.from(nil, 4, 0)
	x := r.export(b)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "WEIR_TEST_HANDLE="+string(x.Handle()))
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NoError(t, x.Close())
	if !simulated {
		r.expect(b, s, 4, 4)
	}
}

func TestTheHandleOfAProcessThatHasEndedIsStale(t *testing.T) {
	s := testenv.Stream(t, testenv.GPU(t))
	if path := os.Getenv("WEIR_TEST_HANDLE_FILE"); path != "" {
		r := rig{t: t, here: s}
		require.NoError(t, os.WriteFile(path, []byte(r.export(r.from(nil, 1)).Handle()), 0o600))
		os.Exit(3)
	}
	path := filepath.Join(t.TempDir(), "handle")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "WEIR_TEST_HANDLE_FILE="+path)
	require.ErrorContains(t, child.Run(), "exit status 3")
	h, err := os.ReadFile(path)
	require.NoError(t, err)
	err = importError[int32](ipc.Handle(h), s)
	require.ErrorIs(t, err, ipc.ErrStale)
	require.ErrorContains(t, err, "the process that exported it has ended")
	left, _ := filepath.Glob("/dev/shm/" + string(h) + "*")
	for _, file := range left {
		require.NoError(t, os.Remove(file))
	}
}
