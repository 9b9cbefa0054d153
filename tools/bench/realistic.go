package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const realisticMeanTarget, realisticLeastTarget = 1.7, 0.5

// comparison is a line of the shared folder's problems/compare: the problem, each side's seconds and iterations, the ratio and PETSc's setting.
var comparison = regexp.MustCompile(`(?m)^(\w+) +(\S+) s \( *(\d+)\) +(\S+) s \( *(\d+)\) +(\S+) +(.+)$`)

// realisticTable leaves the measuring to problems/compare, which has its own rounds and checks each answer.
func (b *bench) realisticTable() (*table, error) {
	t := &table{
		title: "Seconds of set-up + solve on one thread, and (iterations), beside the fastest setting found for PETSc:",
		heads: []string{"Problem", "Weir", "PETSc", "Its setting", "Ratio", "Target"},
	}
	if b.peers == "" || b.shrink > 1 {
		return t, nil
	}
	list, _ := command(filepath.Join(b.shared, "problems", "make")).CombinedOutput() // it ends its usage with the names, and fails
	lines := strings.Split(strings.TrimSpace(string(list)), "\n")
	all, args := strings.Fields(lines[len(lines)-1]), []string{b.weir}
	for _, name := range all {
		if b.rows.MatchString(name) {
			args = append(args, name)
		}
	}
	if len(args) == 1 {
		return t, nil
	}
	b.note("solving %d realistic problems", len(args)-1)
	out, err := output(filepath.Join(b.shared, "problems", "compare"), args...)
	if err != nil {
		return nil, err
	}
	var ratios []float64
	for _, f := range comparison.FindAllStringSubmatch(string(out), -1) {
		ratio, err := strconv.ParseFloat(f[6], 64)
		if err != nil {
			return nil, err
		}
		ratios = append(ratios, ratio)
		t.add(f[1], fmt.Sprintf("%s (%s)", f[2], f[3]), fmt.Sprintf("%s (%s)", f[4], f[5]), f[7], times(ratio), atLeast(ratio, realisticLeastTarget))
	}
	mean := geometricMean(ratios, len(all))
	t.add("geometric mean", "", "", "", times(mean), atLeast(mean, realisticMeanTarget))
	return t, nil
}
