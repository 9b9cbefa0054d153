package main

import (
	"context"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatCannotBeWrittenDoesNotChangeTheVerdict(t *testing.T) {
	scratch(t, map[string]string{"log.csv": logOf("allocate,0xa,1,0")})
	for _, flag := range []string{"--html", "--out"} {
		got := weir("solve", "--problem", "poisson2d:30", flag, "/dev/full")
		assert.Equal(t, 1, got.code)
		assert.Regexp(t, `(?m)^converged after \d+ iterations`, got.stdout)
		assert.Equal(t, "weir: could not write "+flag+" /dev/full: no space left on device\n", got.stderr)
		report := weir("solve", "--problem", "poisson2d:30", flag, "/dev/full", "--json").object(t, 1)
		assert.Equal(t, "converged", report["status"])
		assert.Contains(t, report["error"], "could not write "+flag)
	}
	report := weir("replay", "log.csv", "--repeat", "1", "--html", "/dev/full", "--json").object(t, 1)
	assert.Equal(t, "ok", report["status"])
	assert.Contains(t, report["error"], "could not write --html")
}

func TestAnOutputGoesThroughALinkWhoseTargetIsNotThereYet(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + "1 1 1\n1 1 2\n"})
	require.NoError(t, os.MkdirAll("runs/deep", 0o700))
	links := map[string]string{"latest": "near/next", "near": "runs/deep", "runs/deep/next": "../x.mtx", "lost": "none/x.mtx", "loop": "loop"}
	for link, target := range links {
		require.NoError(t, os.Symlink(target, link))
	}
	for args, want := range map[string]string{
		"--out lost": "--out lost: no such file", "--out loop": "--out loop: too many levels",
		"--out latest --html runs/x.mtx": "--out and --html are both",
	} {
		got := weir(strings.Fields("solve a.mtx " + args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Contains(t, got.stderr, want)
	}
	require.Zero(t, weir("solve", "a.mtx", "--out", "latest").code)
	assert.Equal(t, []float64{0.5}, solution(t, "runs/x.mtx"))
	for link, target := range links {
		got, err := os.Readlink(link)
		require.NoError(t, err)
		assert.Equal(t, target, got)
	}
}

func TestAnInterruptEndsEveryWaitOnAFIFO(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + entries, "log.csv": logOf("allocate,0xa,1,0")})
	for _, args := range []string{
		"solve fifo", "solve a.mtx --config fifo", "solve a.mtx --out fifo", "solve a.mtx --html fifo",
		"replay fifo", "replay log.csv --repeat 1 --html fifo",
	} {
		require.NoError(t, syscall.Mkfifo("fifo", 0o600))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		var stderr strings.Builder
		assert.Equal(t, 1, runContext(ctx, strings.Fields(args), io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), "cancel", args)

		both, err := os.OpenFile("fifo", os.O_RDWR, 0) // lets the abandoned open return
		require.NoError(t, err)
		require.NoError(t, both.Close())
		require.NoError(t, os.Remove("fifo"))
	}

	require.NoError(t, syscall.Mkfifo("fifo", 0o600))
	idle, err := os.OpenFile("fifo", os.O_RDWR, 0) // a reader that never reads
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	assert.ErrorIs(t, writeFile(ctx, "fifo", func(w io.Writer) error {
		time.AfterFunc(10*time.Millisecond, cancel)
		_, err := w.Write(make([]byte, 4<<20))
		return err
	}), context.Canceled)
	require.NoError(t, idle.Close())
}
