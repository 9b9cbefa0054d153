package main

import (
	"fmt"
	"path/filepath"
	"runtime"
)

const (
	cTarget = 1.05
	cConfig = "config_version=2, solver(s)=PCG, s:monitor_residual=1, s:convergence=RELATIVE_INI, s:tolerance=1e-8, " +
		"s:preconditioner(p)=AMG, p:max_iters=1, p:interpolator=D2, p:interp_max_elements=4, p:aggressive_levels=1"
)

func (b *bench) cTable() (*table, error) {
	t := &table{
		title: "Seconds through libamgxsh beside the same in Go, from the caller's arrays and back:",
		heads: []string{"Part", "Go", "C", "Ratio", "Target"},
	}
	name := b.name(headline)
	if !b.rows.MatchString(name) || runtime.GOOS != "linux" {
		return t, nil
	}
	b.note("solving %s through C", name)
	inGo, err := b.build("twin", "tools", "build", "./bench/twin")
	if err != nil {
		return nil, err
	}
	if _, err := output("scripts/c", b.scratch, ""); err != nil {
		return nil, err
	}
	inC, lib := filepath.Join(b.scratch, "twin-c"), filepath.Join(b.scratch, "lib")
	if _, err := output("cc", "-O2", "-Icapi/include", "tools/bench/twin/testdata/twin.c", "-L"+lib, "-Wl,-rpath,"+lib, "-lamgxsh", "-o", inC); err != nil {
		return nil, err
	}
	side := fmt.Sprint(max(headline.side/b.shrink, 2))
	r, err := alternate(b.rounds, program(inGo, side, cConfig), program(inC, side, cConfig))
	if err != nil {
		return nil, err
	}
	if r[0][0].Iterations != r[1][0].Iterations {
		return nil, fmt.Errorf("the solve takes %v iterations in Go, and %v in C", r[0][0].Iterations, r[1][0].Iterations)
	}
	row := func(part string, cost func(report) float64) {
		own, through := cost(cheapest(r[0], cost)), cost(cheapest(r[1], cost))
		t.add(name+" "+part, figure("%.3f", own), figure("%.3f", through), times(through/own), atMost(through/own, b.sized(cTarget)))
	}
	row("solve", func(r report) float64 { return r.Solve })
	row("set-up and solve", seconds)
	return t, nil
}
