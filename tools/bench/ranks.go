package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	speedupTarget = 1.6
	// fileSide gives the 7-point grid ten million entries.
	fileSide = 113
)

// mpiWeir returns a weir for mpirun, or "" if there is no mpirun or the row is not wanted.
func (b *bench) mpiWeir(row string) (string, error) {
	if _, err := exec.LookPath("mpirun"); err != nil || !b.rows.MatchString(row) {
		return "", nil //nolint:nilerr // the table of ranks says so
	}
	return b.weirWith("mpi")
}

func (b *bench) speedupTable() (*table, error) {
	name := b.name(headline)
	t := &table{
		title: "Seconds for " + name + " on one single-threaded MPI rank and on two:",
		heads: []string{"Phase", "One rank", "Two ranks", "Speed-up", "Target"},
	}
	weir, err := b.mpiWeir(name)
	if weir == "" {
		return t, err
	}
	b.note("solving %s on one rank and on two", name)
	r, err := alternate(b.rounds, onRanks(1, weir, name), onRanks(2, weir, name))
	if err != nil {
		return nil, err
	}
	phase := func(name string, cost func(report) float64) {
		one, two := cost(cheapest(r[0], cost)), cost(cheapest(r[1], cost))
		t.add(name, figure("%.3f", one), figure("%.3f", two), times(one/two), atLeast(one/two, b.sized(speedupTarget)))
	}
	phase("set-up", func(r report) float64 { return r.Setup })
	phase("solve", func(r report) float64 { return r.Solve })
	return t, nil
}

func (b *bench) sharesTable() (*table, error) {
	t := &table{
		title: "The largest rank's peak memory, when MPI ranks read and solve a file of ten million entries:",
		heads: []string{"Ranks", "MiB", "Share of the last", "Target"},
	}
	weir, err := b.mpiWeir("file")
	if weir == "" {
		return t, err
	}
	path := filepath.Join(b.scratch, "grid.mtx")
	if err := writeGrid(path, max(fileSide/b.shrink, 2)); err != nil {
		return nil, err
	}
	last := missing
	for _, n := range []int{1, 2, 4, 8} {
		b.note("reading a file on %d ranks", n)
		r, err := onRanksWith(n, weir, "solve", path, "--device", "host", "--json")()
		if err != nil {
			return nil, err
		}
		t.add(fmt.Sprint(n), mebibytes(r.Resident), figure("%.2f", r.Resident/last), atMost(r.Resident/last, b.sized(0.75)))
		last = r.Resident
	}
	return t, nil
}

// writeGrid writes the 7-point Laplacian as it goes, since a child's peak memory starts at this program's.
func writeGrid(path string, side int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w, rows := bufio.NewWriter(f), side*side*side
	_, _ = fmt.Fprintf(w, "%%%%MatrixMarket matrix coordinate real general\n%d %[1]d %d\n", rows, 7*rows-6*side*side) // Flush returns the first error
	for i := range rows {
		_, _ = fmt.Fprintln(w, i+1, i+1, 6)
		for _, step := range []int{1, side, side * side} {
			if i/step%side > 0 {
				_, _ = fmt.Fprintf(w, "%d %d -1\n%[2]d %[1]d -1\n", i+1, i+1-step)
			}
		}
	}
	return errors.Join(w.Flush(), f.Close())
}
