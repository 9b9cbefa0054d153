package main

import (
	"fmt"
	"regexp"
	"strconv"
)

// countedProblems are those of BenchmarkGPUCounts. The limit on the bytes of a set-up, for a
// row, is half of what it moved when products summed in global memory and all roots were random.
var countedProblems = []struct {
	name  string
	limit float64
}{{"poisson2d:200", 12150}, {"poisson3d:32", 20200}, {"poisson27:24", 32350}, {"aniso2d:200", 10150}, {"poisson3d:32,MIS-2", 20200}}

const storesTarget, gpuIterationsTarget = 2, 1.2

// countsTable runs each problem once, and at one size, since counts repeat exactly.
func (b *bench) countsTable() (*table, error) {
	t := &table{
		title: "A GPU's work, counted on the simulator. Bytes and instructions are for a row, and none of these is a time:",
		heads: []string{
			"Problem", "Set-up bytes", "Target", "Instructions", "Launches", "Stores of a product's sector", "Target",
			"Iteration bytes", "Launches", "Iterations (host's)", "Target",
		},
	}
	for _, p := range countedProblems {
		if !b.rows.MatchString(p.name) {
			continue
		}
		b.note("counting %s", p.name)
		count, err := b.counts(p.name)
		if err != nil {
			return nil, err
		}
		whole := func(unit string) string { return figure("%.0f", count[unit]) }
		bytes, stores := count["setup-B/row"], count["stores/sector"]
		t.add(p.name, whole("setup-B/row"), figure("≤ %.0f ", p.limit)+outcome(bytes <= p.limit), whole("setup-instructions/row"), whole("setup-launches"),
			figure("%.2f", stores), atMost(stores, storesTarget), whole("iteration-B/row"), whole("iteration-launches"),
			fmt.Sprintf("%s (%s)", whole("iterations"), whole("host-iterations")), atMost(count["iterations"]/count["host-iterations"], gpuIterationsTarget))
	}
	return t, nil
}

// counts returns the figures of one problem, by their units.
func (b *bench) counts(problem string) (map[string]float64, error) {
	binary, err := b.build("solver", ".", "test", "-c", "./solver")
	if err != nil {
		return nil, err
	}
	out, err := output(binary, "-test.run", "^$", "-test.bench", "^BenchmarkGPUCounts$/^"+problem+"$", "-test.benchtime", "1x")
	if err != nil {
		return nil, err
	}
	count := map[string]float64{}
	for _, match := range regexp.MustCompile(`\t *([\d.]+) (\S+)`).FindAllStringSubmatch(string(out), -1) {
		if count[match[2]], err = strconv.ParseFloat(match[1], 64); err != nil {
			return nil, err
		}
	}
	if count["setup-B/row"] == 0 {
		return nil, fmt.Errorf("BenchmarkGPUCounts has no counts for %s", problem)
	}
	return count, nil
}
