package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	recorded = []string{"iopddl_G", "minimalloc_A", "minimalloc_D", "pangu", "resnet50", "torch_infer", "torch_train"}
	// The others are too small for packing to mean anything beside a page.
	packed = []string{"iopddl_G", "pangu", "resnet50", "torch_infer", "torch_train"}

	syntheticTargets = map[string]float64{"synthetic_lifo": 1.3, "synthetic_handoff": 3, "synthetic_steady1k": 10, "synthetic_steady10k": 100}
	scalingTargets   = map[string]float64{"pool": 1.6, "arena": 1.6}
)

const (
	recordedTarget     = 1.2
	recordedMeanTarget = 2
	arenaTarget        = 1
	virtualTarget      = 1.2
	poolPackingTarget  = 1.25
	arenaPackingTarget = 1.35
)

type trace struct{ name, path string }

func (b *bench) traces() ([]trace, error) {
	dir, err := b.traceFolder()
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	var traces []trace
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".csv"); ok && b.rows.MatchString(name) {
			traces = append(traces, trace{name, filepath.Join(dir, file.Name())})
		}
	}
	return traces, err
}

// traceFolder has the public traces or, without them, the log of one solve.
func (b *bench) traceFolder() (string, error) {
	if b.peers != "" {
		return filepath.Join(b.peers, "traces"), nil
	}
	unpack := filepath.Join(b.shared, "traces", "unpack")
	cmd := command(unpack, b.scratch)
	if _, err := os.Stat(unpack); err != nil {
		cmd = command(b.weir, "solve", "--problem", "poisson3d:30", "--device", "host", "--memory", "log(path=own_solve.csv) > pool")
		cmd.Dir = b.scratch
	}
	_, err := capture(cmd)
	return b.scratch, err
}

func (b *bench) replay(t trace, spec string, flags ...string) contender {
	return program(b.weir, append([]string{"replay", t.path, "--memory", spec, "--json"}, flags...)...)
}

func perPair(r report) float64 { return r.NsPerPair }

func (b *bench) poolTable() (*table, error) {
	t := &table{
		title: "Nanoseconds for an allocation and its free, from a full-grown pool or arena:",
		heads: []string{"Trace", "Pool", "RMM pool", "Ratio", "Target", "Arena", "RMM arena", "Ratio", "Target"},
	}
	traces, err := b.traces()
	if err != nil {
		return nil, err
	}
	var poolRatios, arenaRatios []float64
	for _, trace := range traces {
		b.note("timing %s", trace.name)
		r, err := best(b.rounds, perPair,
			b.replay(trace, "pool(initial=40GiB)"), b.rmm(trace.path, "pool"),
			b.replay(trace, "arena(initial=40GiB)"), b.rmm(trace.path, "arena"))
		if err != nil {
			return nil, err
		}
		pool, arena := r[1].NsPerPair/r[0].NsPerPair, r[3].NsPerPair/r[2].NsPerPair
		poolVerdict, arenaVerdict := atLeast(pool, syntheticTargets[trace.name]), ""
		if slices.Contains(recorded, trace.name) {
			poolRatios, arenaRatios = append(poolRatios, pool), append(arenaRatios, arena)
			poolVerdict, arenaVerdict = atLeast(pool, recordedTarget), atLeast(arena, arenaTarget)
		}
		ns := func(i int) string { return figure("%.1f", r[i].NsPerPair) }
		t.add(trace.name, ns(0), ns(1), times(pool), poolVerdict, ns(2), ns(3), times(arena), arenaVerdict)
	}
	pool, arena := geometricMean(poolRatios, len(recorded)), geometricMean(arenaRatios, len(recorded))
	t.add("geometric mean, recorded", "", "", times(pool), atLeast(pool, recordedMeanTarget), "", "", times(arena), "")
	return t, b.addTails(t)
}

// addTails adds the slowest pairs of the scaling table's work, since a replay times only whole passes.
func (b *bench) addTails(t *table) error {
	for i, name := range []string{"99.9th percentile, one goroutine", "99.9th percentile, two goroutines"} {
		if !b.rows.MatchString(name) {
			continue
		}
		b.note("timing the %s", name)
		r, err := best(b.rounds, perPair, b.churn("Tail", "p99.9-ns", "pool", i+1), b.churn("Tail", "p99.9-ns", "arena", i+1))
		if err != nil {
			return err
		}
		t.add(name, figure("%.0f", r[0].NsPerPair), "", "", "", figure("%.0f", r[1].NsPerPair), "", "", "")
	}
	return nil
}

func (b *bench) packingTable() (*table, error) {
	t := &table{
		title: "Peak reserved over peak live bytes, growing from empty:",
		heads: []string{"Trace", "pool > virtual", "pool > device", "arena > device", "RMM pool"},
	}
	traces, err := b.traces()
	if err != nil {
		return nil, err
	}
	var columns [4][]float64
	for _, trace := range traces {
		if strings.HasPrefix(trace.name, "synthetic") || slices.Contains(recorded, trace.name) && !slices.Contains(packed, trace.name) {
			continue
		}
		var contenders []contender
		for _, spec := range t.heads[1:4] {
			contenders = append(contenders, b.replay(trace, spec, "--repeat", "1"))
		}
		reports, err := best(1, perPair, append(contenders, b.rmm(trace.path, "pool"))...) // packing is the same every time
		if err != nil {
			return nil, err
		}
		var cells []string
		for i, r := range reports {
			columns[i] = append(columns[i], r.Reserved/r.Live)
			cells = append(cells, figure("%.3f", r.Reserved/r.Live))
		}
		t.add(trace.name, cells...)
		rmm := reports[3]
		if trace.name == "torch_infer" { // whose few large blocks pack worst
			beside := func(r report) string { return atMost(r.Reserved/r.Live, rmm.Reserved/rmm.Live) }
			t.add("  target", "", beside(reports[1]), beside(reports[2]), "")
		}
	}
	var means [len(columns)]float64
	var cells []string
	for i, column := range columns {
		means[i] = geometricMean(column, len(packed))
		cells = append(cells, figure("%.3f", means[i]))
	}
	t.add("geometric mean", cells...)
	t.add("target", atMost(means[0], virtualTarget), atMost(means[1], poolPackingTarget), atMost(means[2], arenaPackingTarget), "")
	return t, nil
}

// scalingTable needs goroutines, which a replay does not have, so it runs a Go benchmark.
func (b *bench) scalingTable() (*table, error) {
	t := &table{
		title: "Nanoseconds of wall time for an allocation and its free, with a stream for each goroutine:",
		heads: []string{"Stack", "One goroutine", "Two goroutines", "Throughput", "Target"},
	}
	stacks := slices.DeleteFunc([]string{"pool", "arena", "binning"}, func(s string) bool { return !b.rows.MatchString(s) })
	if len(stacks) == 0 {
		return t, nil
	}
	for _, stack := range stacks {
		b.note("timing %s from goroutines", stack)
		r, err := best(b.rounds, perPair, b.churn("Churn", "ns/op", stack, 1), b.churn("Churn", "ns/op", stack, 2))
		if err != nil {
			return nil, err
		}
		gain := r[0].NsPerPair / r[1].NsPerPair
		t.add(stack, figure("%.1f", r[0].NsPerPair), figure("%.1f", r[1].NsPerPair), times(gain), atLeast(gain, scalingTargets[stack]))
	}
	return t, nil
}

func (b *bench) churn(benchmark, unit, stack string, goroutines int) contender {
	return func() (report, error) {
		name := fmt.Sprintf("%s/%s/goroutines=%d", benchmark, stack, goroutines)
		figures, err := b.goBenchmark("mr/stack", "^Benchmark"+strings.ReplaceAll(name, "/", "$/^")+"$", unit)
		return report{NsPerPair: figures[name]}, err
	}
}
