package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

const (
	blockTarget   = 1.3
	singleTarget  = 1.25
	columnsTarget = 4

	cubeRows, cubeColumns = 100_000, 8
)

func (b *bench) systemsTable() (*table, error) {
	t := &table{
		title: "Milliseconds with blocks, single precision and several right-hand sides, beside the plain way:",
		heads: []string{"Work", "Plain", "Other", "Ratio", "Target"},
	}
	for _, add := range []func(*table) error{b.blockRow, b.singleRow, b.columnsRow} {
		if err := add(t); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func milliseconds(s float64) string { return figure("%.2f", s*1000) }

func (b *bench) blockRow(t *table) error {
	if !b.rows.MatchString("blocks") {
		return nil
	}
	b.note("timing the block product")
	rows, sliced, block := math.Inf(1), math.Inf(1), math.Inf(1)
	for range b.rounds {
		ns, err := b.goBenchmark("solver/internal/ops/cpu", "^BenchmarkBlocks$", "ns/op")
		if err != nil {
			return err
		}
		rows, sliced, block = min(rows, ns["Blocks/rows"]/1e9), min(sliced, ns["Blocks/slices"]/1e9), min(block, ns["Blocks/block"]/1e9)
	}
	add := func(form string, scalar float64) {
		t.add("a product: scalars in "+form+", then 3×3 blocks", milliseconds(scalar), milliseconds(block),
			times(scalar/block)+" as fast", atLeast(scalar/block, blockTarget))
	}
	add("CSR", rows)
	add("SELL", sliced)
	return nil
}

// singleRow gives both solves one tolerance, so that they spread their fixed costs over as many iterations.
func (b *bench) singleRow(t *table) error {
	name := b.name(headline)
	if !b.rows.MatchString(name) {
		return nil
	}
	b.note("solving %s in each precision", name)
	in := func(precision string) contender {
		return program(b.weir, "solve", "--problem", name, "--rhs", "a-ones", "--tol", "1e-6", "--precision", precision, "--device", "host", "--json")
	}
	r, err := best(b.rounds, perIteration, in("float64"), in("float32"))
	if err != nil {
		return err
	}
	double, single := perIteration(r[0]), perIteration(r[1])
	t.add("an iteration on "+name+": float64, then float32", milliseconds(double), milliseconds(single),
		times(double/single)+" as fast", atLeast(double/single, b.sized(singleTarget)))
	return nil
}

func (b *bench) columnsRow(t *table) error {
	const name = "elast_cube"
	if !b.rows.MatchString(name) {
		return nil
	}
	b.note("solving %s", name)
	dir := filepath.Join(b.scratch, name)
	if _, err := output(filepath.Join(b.shared, "problems", "make"), name, strconv.Itoa(max(cubeRows/b.shrink/b.shrink/b.shrink, 100)), dir); err != nil {
		b.note("several right-hand sides are not measured: %v", err)
		return nil
	}
	solve := func(rhs string) contender {
		return converged(program(b.weir, "solve", filepath.Join(dir, "A.mtx"), "--coords", filepath.Join(dir, "coords.mtx"), "--rhs", rhs, "--device", "host", "--json"))
	}
	sized, err := solve("ones")()
	if err != nil {
		return err
	}
	one, several := filepath.Join(dir, "one.mtx"), filepath.Join(dir, "several.mtx")
	if err := errors.Join(writeLoads(one, int(sized.Rows), 1), writeLoads(several, int(sized.Rows), cubeColumns)); err != nil {
		return err
	}
	r, err := best(b.rounds, func(r report) float64 { return r.Solve }, solve(one), solve(several))
	if err != nil {
		return err
	}
	ratio := r[1].Solve / r[0].Solve
	t.add(fmt.Sprintf("a solve of %s: one right-hand side, then %d", name, cubeColumns), milliseconds(r[0].Solve), milliseconds(r[1].Solve),
		times(ratio)+" as long", atMost(ratio, b.sized(columnsTarget)))
	return nil
}

// writeLoads writes random right-hand sides.
func writeLoads(path string, rows, columns int) error {
	text, random := fmt.Appendf(nil, "%%%%MatrixMarket matrix array real general\n%d %d\n", rows, columns), rand.New(rand.NewPCG(1, 2))
	for range rows * columns {
		text = fmt.Appendln(text, random.Float64())
	}
	return os.WriteFile(path, text, 0o600)
}
