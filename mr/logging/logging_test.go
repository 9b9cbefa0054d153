package logging_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/internal/trace"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/logging"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func newLogger(t *testing.T, d *device.Device, o logging.Options) *logging.Logger {
	l, err := logging.New(mr.NewDevice(d), o)
	return testenv.Keep(t, l, err)
}

func TestEachEventIsALineOfRMMsCSVAndARecord(t *testing.T) {
	d := testenv.Host(t)
	var csv, records strings.Builder
	path := filepath.Join(t.TempDir(), "log.csv")
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("an older log\n", 100)), 0o600))
	logger := slog.New(slog.NewTextHandler(&records, &slog.HandlerOptions{Level: slog.LevelDebug}))
	l, s := newLogger(t, d, logging.Options{Path: path, Writer: &csv, Logger: logger}), testenv.Stream(t, d)

	b := testenv.Allocate(t, l, 1024, s)
	testenv.Free(t, l, stream.Default(d), b, testenv.Allocate(t, l, 0, s))
	require.ErrorIs(t, l.Free(b, s), mr.ErrInvalidFree)
	require.Empty(t, csv.String())
	_, err := l.Allocate(1<<50, s)
	require.ErrorIs(t, err, mr.ErrOutOfMemory)

	const when = `\d+,\d\d:\d\d:\d\d\.\d{6}`
	require.Regexp(t, fmt.Sprintf(`^Thread,Time,Action,Pointer,Size,Stream
%[1]s,allocate,%#[2]x,1024,%#[3]x
%[1]s,free,%#[2]x,1024,0x1
%[1]s,allocate failure,\(nil\),1125899906842624,%#[3]x
$`, when, b.Ptr, 16*s.ID()), csv.String())
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, csv.String(), string(file))
	require.Regexp(t, `(?s)DEBUG msg=allocate .*size=1024.*DEBUG msg=free .*WARN msg="allocate failure"`, records.String())
}

func TestWithNoSinkTheEnvironmentNamesTheFile(t *testing.T) {
	d := testenv.Host(t)
	t.Setenv("WEIR_LOG_FILE", "")
	_, err := logging.New(mr.NewDevice(d), logging.Options{})
	require.ErrorContains(t, err, "WEIR_LOG_FILE")

	path := filepath.Join(t.TempDir(), "log.csv")
	t.Setenv("WEIR_LOG_FILE", path)
	l, s := newLogger(t, d, logging.Options{AutoFlush: true}), stream.Default(d)
	defer testenv.Free(t, l, s, testenv.Allocate(t, l, 77, s))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(file), ",77,0x1\n")
}

func TestTwoLoggersThatShareAFileLoseNoLine(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file that is truncated as it opens cannot also be appended to")
	}
	const pairs = 1000 // more than a batch
	d, path := testenv.Host(t), filepath.Join(t.TempDir(), "log.csv")
	t.Setenv("WEIR_MEMORY", "log(path='"+path+"') > pool")
	a, err := stack.Build(d, "")
	testenv.Keep(t, a, err)
	b, err := stack.Build(d, "")
	testenv.Keep(t, b, err)
	s := stream.Default(d)
	for range pairs {
		testenv.Free(t, a, s, testenv.Allocate(t, a, 100_000, s))
		testenv.Free(t, b, s, testenv.Allocate(t, b, 7, s))
	}
	require.NoError(t, errors.Join(a.Close(), b.Close()))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	log, err := trace.Read(strings.NewReader(string(file)))
	require.NoError(t, err)
	require.Equal(t, 2*pairs, log.Allocations)
	require.Empty(t, log.Warnings)
}

func TestALogThatCannotBeWrittenFailsNoAllocation(t *testing.T) {
	d := testenv.Host(t)
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	l, s := newLogger(t, d, logging.Options{Writer: writer, AutoFlush: true}), stream.Default(d)
	testenv.Free(t, l, s, testenv.Allocate(t, l, 1, s))
	require.ErrorIs(t, l.Flush(), io.ErrClosedPipe)
	require.ErrorIs(t, l.Close(), io.ErrClosedPipe)
}

func TestAFreeAfterTwoStreamsIsLoggedOnOneOfThem(t *testing.T) {
	d := testenv.GPU(t)
	var csv strings.Builder
	l, home, other := newLogger(t, d, logging.Options{Writer: &csv}), testenv.Stream(t, d), testenv.Stream(t, d)
	for range 5 {
		b, err := buffer.New[byte](1, home, l)
		require.NoError(t, errors.Join(err, b.Fill(1, other), b.Close()))
	}
	require.NoError(t, l.Flush())
	log, err := trace.Read(strings.NewReader(csv.String()))
	require.NoError(t, err)
	require.Len(t, log.Streams(), 2)
}

func TestARecordedRunFailsAgainAtTheSameEvent(t *testing.T) {
	small := sim.Options{Capacity: 16 << 20}
	d := sim.Test(t, small).Device(0)
	p, err := stack.Build(d, "pool")
	var csv strings.Builder
	l, err := logging.New(testenv.Keep(t, p, err), logging.Options{Writer: &csv})
	testenv.Keep(t, l, err)
	streams := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)}
	for _, s := range streams {
		defer testenv.Free(t, l, s, testenv.Allocate(t, l, 4<<20, s))
	}
	_, err = l.Allocate(5<<20, streams[1])
	require.ErrorIs(t, err, mr.ErrOutOfMemory)

	log, err := trace.Read(strings.NewReader(csv.String()))
	require.NoError(t, err)
	_, err = log.Play(t.Context(), sim.Test(t, small).Device(0), "pool", trace.Options{Passes: 1})
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	require.ErrorContains(t, err, fmt.Sprintf("event 4 (line 5), allocate 5242880 bytes on stream %#x", 16*streams[1].ID()))
}
