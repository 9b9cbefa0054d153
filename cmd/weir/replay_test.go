package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse/gallery"
)

// logOf writes a log from lines of "action,pointer,size,stream".
func logOf(lines ...string) string {
	return "Thread,Time,Action,Pointer,Size,Stream\n1,00:00:00.000000," + strings.Join(lines, "\n1,00:00:00.000000,") + "\n"
}

func TestReplayReportsTheLogAndTheStack(t *testing.T) {
	scratch(t, map[string]string{"log.csv": logOf(
		"allocate,0xa,4096,0", "allocate,0xb,1024,0", "free,0xa,4096,0", "allocate,0xc,512,0", "free,0xdead,1,0")})
	got := weir("replay", "log.csv", "--memory", "pool(initial=2MiB)", "--repeat", "3", "--json")
	report := got.object(t, 0)
	assert.Positive(t, report["ns_per_pair"])
	assert.Subset(t, report, map[string]any{
		"status": "ok", "allocations": 3.0, "peak_live_bytes": 5120.0, "peak_reserved_bytes": float64(2 << 20),
		"leaked_bytes": 0.0, "passes": 3.0, "device": "sim:0",
	})
	assert.Regexp(t, `\Aweir: warning: log.csv: line 6: skipped a free[^\n]+\n\z`, got.stderr)

	direct := weir("replay", "log.csv", "--memory", "device", "--repeat", "1", "--json").object(t, 0)
	assert.Greater(t, direct["driver_calls_per_pair"], report["driver_calls_per_pair"])
	assert.Contains(t, weir("replay", "log.csv", "--device", "host", "--repeat", "1").stdout, "peak live      5.0 KiB\n")
}

func TestARunThatEndedOutOfMemoryFailsAtTheSameEvent(t *testing.T) {
	scratch(t, map[string]string{"log.csv": logOf(
		"allocate,0xa,4194304,0x10", "allocate,0xb,4194304,0x20", "allocate,0xc,4194304,0x30", "free,0xa,4194304,0x20",
		"allocate failure,(nil),10485760,0x30", "free,0xb,4194304,0x20")})
	got := weir("replay", "log.csv", "--capacity", "16MiB", "--json")
	assert.Subset(t, got.object(t, 1), map[string]any{
		"status": "out_of_memory", "leaked_bytes": 0.0, "allocations": 3.0,
	})
	assert.Subset(t, got.object(t, 1)["failure"], map[string]any{
		"event": 5.0, "line": 6.0, "action": "allocate", "size": 10485760.0, "stream": "0x30", "cause": "total", "available_bytes": float64(8 << 20),
	})
	assert.Regexp(t, `\Aweir: log.csv: event 5 \(line 6\), allocate 10485760 bytes on stream 0x30: out of memory[^\n]+\n\z`, got.stderr)

	report := weir("replay", "log.csv", "--memory", "pool(initial=20MiB, max=20MiB)", "--json").object(t, 1)
	assert.Equal(t, "fragmentation", report["failure"].(map[string]any)["cause"])

	got = weir("replay", "log.csv", "--repeat", "1")
	assert.Zero(t, got.code)
	assert.Contains(t, got.stderr, "line 6: the request that failed in the recorded run succeeds here")

	report = weir("replay", "log.csv", "--capacity", "16MiB", "--memory", "pool(initial=1GiB)", "--json").object(t, 1)
	assert.Equal(t, "out_of_memory", report["status"], "the stack itself does not fit")
}

func TestSeveralStacksAreComparedEachOnItsOwnDevice(t *testing.T) {
	scratch(t, map[string]string{"log.csv": sample(t, "run.csv")})
	args := strings.Fields("replay log.csv --repeat 1 --memory pool(initial=64MiB) --memory pool(initial=16MiB,max=16MiB) --memory limit(max=12MiB)>pool")
	got := weir(args...)
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `\npool\(initial=64MiB\) > device +64 MiB +[\d.]+ +[\d.]+ +ok\n`+
		`pool.* 16 MiB +- +- +out of memory at line 6 \(fragmentation\)\nlimit.* out of memory at line 6 \(total\)\n\z`, got.stdout)

	report := weir(append(args, "--json")...).object(t, 1)
	stacks := report["stacks"].([]any)
	require.Len(t, stacks, 3)
	assert.Subset(t, stacks[0], map[string]any{"status": "ok", "peak_reserved_bytes": float64(64 << 20), "leaked_bytes": 0.0})
	assert.Equal(t, stacks[1].(map[string]any)["failure"], report["failure"], "the first failure is the report's")
	assert.Len(t, weir("replay", "log.csv", "--repeat", "1", "--memory", "pool", "--memory", "arena", "--json").object(t, 0)["stacks"], 2)
}

func TestALogIsNotReplacedByItsOwnReplay(t *testing.T) {
	scratch(t, map[string]string{"my run.csv": sample(t, "run.csv")})
	t.Setenv("WEIR_LOG_FILE", "./my run.csv")
	for spec, code := range map[string]int{
		"log > pool": 2, "stats > LOG(flush=true)": 2, `log(flush=true, path="my run.csv") > pool`: 2, "log('my run.csv')": 2,
		"pool": 0, "log(other.csv, flush=true)": 0,
	} {
		t.Setenv("WEIR_MEMORY", spec)
		got := weir("replay", "my run.csv", "--repeat", "1")
		assert.Equal(t, code, got.code, spec)
		assert.Equal(t, code == 2, strings.Contains(got.stderr, "$WEIR_MEMORY: the log would replace"), spec)
	}
}

func TestALogsPathIsReadAsTheStackReadsIt(t *testing.T) {
	log := sample(t, "run.csv")
	for spec, code := range map[string]int{
		`log('it''s.csv')`: 2, `log("path"="it's.csv")`: 2, `log(it's.csv) > log('other.csv')`: 2, `log('it''s.csv.new')`: 0,
	} {
		scratch(t, map[string]string{"it's.csv": log})
		assert.Equal(t, code, weir("replay", "it's.csv", "--repeat", "1", "--memory", spec).code, spec)
		kept, err := os.ReadFile("it's.csv")
		require.NoError(t, err)
		assert.Equal(t, log, string(kept), spec)
	}
}

func TestTheLogOfASolveReplaysWithTheSameCountAndPeak(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		scratch(t, nil)
		memory, err := stack.Build(d, "stats > log(path=run.csv) > pool")
		require.NoError(t, err)
		resources, err := solver.NewResources(t.Context(), d, solver.Options{Memory: memory})
		require.NoError(t, err)
		csr, err := gallery.Poisson2D(24)
		require.NoError(t, err)
		a, err := resources.NewMatrix(t.Context(), csr)
		require.NoError(t, err)
		s, err := resources.NewSolver(solver.Config{Tolerance: 1e-2})
		require.NoError(t, err)
		require.NoError(t, s.Setup(t.Context(), a))
		_, err = s.Solve(t.Context(), slices.Repeat([]float64{1}, a.Rows()), make([]float64, a.Rows()))
		require.NoError(t, errors.Join(err, resources.Close(), memory.Close()))

		stats, _ := mr.As[*adapt.Stats](memory)
		counts, got := stats.Counts(), weir("replay", "run.csv", "--repeat", "1", "--json")
		assert.Greater(t, counts.Blocks.Total, 10)
		assert.Subset(t, got.object(t, 0), map[string]any{"allocations": float64(counts.Blocks.Total), "peak_live_bytes": float64(counts.Bytes.Peak)})
		assert.Empty(t, got.stderr)
	})
}

// requests returns a log of n blocks of one size that are never freed.
func requests(n, size int) string {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprintf("allocate,%#x,%d,0", i+1, size))
	}
	return logOf(lines...)
}

func TestEachCauseOfRunningOutIsToldFromTheOthers(t *testing.T) {
	const mib = 1 << 20
	holes := logOf("allocate,0xa,4194304,0", "allocate,0xb,4194304,0", "allocate,0xc,4194304,0", "free,0xb,4194304,0", "allocate,0xd,6291456,0")
	for _, c := range []struct {
		log, memory, cause string
		capacity           int
	}{
		{requests(1, 5*mib), "fixed(size=4MiB)", "size", 64 * mib},
		{requests(1, mib+1), "fixed", "size", 64 * mib},
		{requests(1, 4*mib), "guard > fixed(size=4MiB)", "size", 64 * mib},
		{requests(17, 4*mib), "fixed(size=4MiB)", "total", 64 * mib},
		{requests(3, 30*mib), "pool > virtual", "total", 64 * mib},
		{requests(3, 6*mib), "arena(max=25%)", "total", 16 * mib},
		{requests(3, 6*mib), "pool > limit(17MiB) > pinned", "total", 17 * mib},
		{requests(17, 1000), "fixed(size=4MiB)", "rounding", 64 * mib},
		{requests(100, mib/2+1), "binning > pool", "rounding", 64 * mib},
		{requests(33, 1000), "virtual", "rounding", 64 * mib},
		{requests(4100, 1), "pool(max=1MiB)", "rounding", mib},
		{requests(2, 513), "pool(max=1400)", "rounding", 1400},
		{requests(40, 1000), "aligned(to=2MiB) > pool", "rounding", 64 * mib},
		{holes, "pool(initial=16MiB, max=16MiB)", "fragmentation", 16 * mib},
		{holes, "binning > pool(initial=16MiB, max=16MiB)", "fragmentation", 16 * mib},
	} {
		scratch(t, map[string]string{"log.csv": c.log})
		got := weir("replay", "log.csv", "--capacity", "64MiB", "--memory", c.memory, "--json")
		report := got.object(t, 1)
		assert.Subset(t, report["failure"], map[string]any{"cause": c.cause}, got.stderr)
		assert.EqualValues(t, c.capacity, report["capacity_bytes"], c.memory)
		assert.Equal(t, c.cause == "total", strings.Contains(got.stderr, "the log's own peak"), got.stderr)
	}
}

func TestTheRecommendedStackPlaysTheLogInItsCapacity(t *testing.T) {
	// Each block is freed when the next, a little larger, is live, and a small one stays after it.
	var lines []string
	for i := 1; i <= 12; i++ {
		lines = append(lines, fmt.Sprintf("allocate,%#x,%d,0", i, (8+i)<<20), fmt.Sprintf("allocate,%#x,%d,0", 100+i, 1<<20))
		if i > 1 {
			lines = append(lines, fmt.Sprintf("free,%#x,%d,0", i-1, (7+i)<<20))
		}
	}
	scratch(t, map[string]string{"log.csv": logOf(lines...)})
	t.Setenv("WEIR_MEMORY", "limit(max=1)")
	for _, capacity := range []string{"72MiB", "1GiB"} {
		report := weir("replay", "log.csv", "--recommend", "--capacity", capacity, "--json").object(t, 0)
		best := report["peak_reserved_bytes"].(float64)
		for _, s := range report["stacks"].([]any) {
			if s := s.(map[string]any); s["status"] == "ok" {
				assert.LessOrEqual(t, best, 1.05*s["peak_reserved_bytes"].(float64), s["memory"])
			}
		}
		spec := report["memory"].(string)
		again := weir("replay", "log.csv", "--capacity", capacity, "--memory", spec, "--repeat", "1", "--json").object(t, 0)
		assert.Equal(t, best, again["peak_reserved_bytes"])
		assert.Contains(t, weir("replay", "log.csv", "--recommend", "--capacity", capacity).stdout, "\nrecommended: "+spec+"\n")
	}

	got := weir("replay", "log.csv", "--recommend", "--capacity", "40MiB", "--memory", "fixed")
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `\Aweir: no stack that was tried serves every request; .* the log's own peak is 51 MiB, so no stack can play it in 40 MiB\n\z`, got.stderr)
	assert.Contains(t, got.stdout, "fixed > device")
	assert.NotContains(t, got.stdout, "recommended")
	assert.Equal(t, 2, weir("replay", "absent.csv", "--recommend").code)
}
