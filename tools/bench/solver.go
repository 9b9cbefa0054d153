package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A problem is a model problem, with how much faster than hypre it must be solved.
type problem struct {
	model  string
	side   int
	target float64
}

var (
	problems = []problem{{"poisson3d", 100, 2.3}, {"poisson2d", 1000, 2.3}, {"poisson27", 64, 2.3}, {"aniso2d", 500, 1.6}}
	headline = problems[0]
	tenfold  = problem{model: "poisson3d", side: 216}
)

const (
	tolerance = 1e-8 // the relative residual that Weir must reach by default

	residentTarget   = 450 * mib
	growthTarget     = 13
	iterationsTarget = 4
	refreshTarget    = 0.3
	randomTarget     = 1.3
	productTarget    = 0.8

	mib = 1 << 20
)

func (b *bench) name(p problem) string { return fmt.Sprint(p.model, ":", max(p.side/b.shrink, 2)) }

// sized is a target for the full problems, which says nothing of shrunken ones.
func (b *bench) sized(target float64) float64 {
	if b.shrink > 1 {
		return missing
	}
	return target
}

func seconds(r report) float64      { return r.Setup + r.Solve }
func perIteration(r report) float64 { return r.Solve / r.Iterations }

func timing(r report) string {
	return figure("%.3f + ", r.Setup) + figure("%.3f", r.Solve) + figure(" = %.3f", seconds(r)) + figure(" (%.0f)", r.Iterations)
}

func mebibytes(bytes float64) string { return figure("%.0f", bytes/mib) }

func solveArgs(problem string) []string {
	return []string{"solve", "--problem", problem, "--rhs", "ones", "--device", "host", "--json"}
}

// converged refuses a run that stopped short of the tolerance.
func converged(run contender) contender {
	return func() (report, error) {
		r, err := run()
		if err == nil && r.Residual > tolerance {
			err = fmt.Errorf("the solve stopped at a relative residual of %g", r.Residual)
		}
		return r, err
	}
}

func (b *bench) solve(problem string) contender {
	return converged(program(b.weir, solveArgs(problem)...))
}

func (b *bench) solverTable() (*table, error) {
	t := &table{
		title: "Seconds of set-up + solve on the host, and (iterations). The ratio is to the faster hypre:",
		heads: []string{"Problem", "Weir", "hypre default", "hypre aggressive", "Ratio", "Target", "Weir MiB", "hypre MiB", "Target"},
	}
	for _, p := range problems {
		name := b.name(p)
		if !b.rows.MatchString(name) {
			continue
		}
		b.note("solving %s", name)
		r, err := best(b.rounds, seconds, b.solve(name), b.hypre(name, "default"), b.hypre(name, "aggressive"))
		if err != nil {
			return nil, err
		}
		weir, hypre := r[0], r[1]
		if seconds(r[2]) < seconds(hypre) {
			hypre = r[2]
		}
		ratio := seconds(hypre) / seconds(weir)
		t.add(name, timing(weir), timing(r[1]), timing(r[2]), times(ratio), atLeast(ratio, b.sized(p.target)),
			mebibytes(weir.Resident), mebibytes(hypre.Resident), atMost(weir.Resident/hypre.Resident, b.sized(1)))
	}
	return t, nil
}

func (b *bench) growthTable() (*table, error) {
	small, large := b.name(headline), b.name(tenfold)
	t := &table{
		title: "Peak memory, and growth at ten times the rows:",
		heads: []string{"Figure", small, "Target", large, "Growth", "Target"},
	}
	if !b.rows.MatchString(small) {
		return t, nil
	}
	b.note("solving %s and %s", small, large)
	r, err := best(b.rounds, seconds, b.solve(small), b.solve(large))
	if err != nil {
		return nil, err
	}
	grow := func(name, format string, from, to, first, limit float64) {
		t.add(name, figure(format, from), atMost(from, b.sized(first)), figure(format, to), times(to/from), atMost(to/from, b.sized(limit)))
	}
	grow("rows", "%.0f", r[0].Rows, r[1].Rows, missing, missing)
	grow("set-up + solve, s", "%.3f", seconds(r[0]), seconds(r[1]), missing, growthTarget)
	grow("peak resident, MiB", "%.0f", r[0].Resident/mib, r[1].Resident/mib, residentTarget/mib, growthTarget)
	more := r[1].Iterations - r[0].Iterations
	t.add("iterations", figure("%.0f", r[0].Iterations), "", figure("%.0f", r[1].Iterations),
		figure("%+.0f", more), atMost(more, b.sized(iterationsTarget)))
	return t, nil
}

func (b *bench) coefficientsTable() (*table, error) {
	t := &table{
		title: "Milliseconds with random coefficients: an iteration beside one with constant ones, and a refresh beside a set-up:",
		heads: []string{"Problem", "Constant", "Random", "Ratio", "Target", "Set-up", "Refresh", "Share", "Target"},
	}
	for _, p := range problems {
		name := b.name(p)
		if !b.rows.MatchString(name) {
			continue
		}
		binary, err := b.build("refresh", "tools", "build", "./bench/refresh")
		if err != nil {
			return nil, err
		}
		b.note("changing the coefficients of %s", name)
		r, err := alternate(b.rounds, program(binary, name, "constant"), program(binary, name, "random"))
		if err != nil {
			return nil, err
		}
		least := func(i int, cost func(report) float64) float64 { return cost(cheapest(r[i], cost)) }
		constant, random := least(0, perIteration), least(1, perIteration)
		setup, refresh := least(1, func(r report) float64 { return r.Setup }), least(1, func(r report) float64 { return r.Refresh })
		t.add(name, milliseconds(constant), milliseconds(random), times(random/constant), atMost(random/constant, b.sized(randomTarget)),
			milliseconds(setup), milliseconds(refresh), figure("%.2f", refresh/setup), atMost(refresh/setup, b.sized(refreshTarget)))
	}
	return t, nil
}

func (b *bench) productTable() (*table, error) {
	t := &table{
		title: "Bandwidth of the sparse product, as a share of the fastest triad loop's:",
		heads: []string{"Kernel", "GB/s", "Share", "Target"},
	}
	if !b.rows.MatchString("product") {
		return t, nil
	}
	b.note("timing the sparse product")
	rates, triad := map[string]float64{}, 0.0
	for range b.rounds {
		for _, kernel := range []string{"Product", "Triad"} {
			round, err := b.goBenchmark("solver/internal/ops/cpu", "^Benchmark"+kernel+"$", "MB/s")
			if err != nil {
				return nil, err
			}
			for name, rate := range round {
				rates[name] = max(rates[name], rate)
				if kernel == "Triad" {
					triad = max(triad, rate)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rates)) {
		share := rates[name] / triad
		if strings.HasPrefix(name, "Triad") {
			share = missing
		}
		t.add(name, figure("%.2f", rates[name]/1000), figure("%.2f", share), atLeast(share, productTarget))
	}
	return t, nil
}
