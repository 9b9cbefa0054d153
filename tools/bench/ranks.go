package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	ranksTarget      = 1
	rankMemoryTarget = 0.65
	speedupTarget    = 1.6
	doublingTarget   = 0.75
	// fileSide gives the 7-point grid ten million entries.
	fileSide = 113
)

// mpiWeir returns a weir for mpirun, or "" if there is no mpirun or the row is not wanted.
func (b *bench) mpiWeir(row string) (string, error) {
	if !b.rows.MatchString(row) {
		return "", nil
	}
	if _, err := exec.LookPath("mpirun"); err != nil {
		b.note("ranks are not measured: %v", err)
		return "", nil
	}
	return b.weirWith("mpi")
}

// onRanks keeps the job to this machine, with the flags that hypre's has. The
// system gives mpirun the peak memory of the largest process that it waited for.
func onRanks(n int, weir string, args []string) contender {
	flags := strings.Fields("--mca pml ob1 --mca btl self,vader --mca plm isolated --mca oob_tcp_if_include lo --oversubscribe -x GOMAXPROCS=1")
	if os.Getuid() == 0 {
		flags = append(flags, "--allow-run-as-root")
	}
	run := converged(program("mpirun", slices.Concat(flags, []string{"-n", fmt.Sprint(n), weir}, args)...))
	return func() (report, error) {
		r, err := run()
		if err == nil && r.Ranks != float64(n) {
			err = fmt.Errorf("%s solved on %g ranks, but mpirun started %d", weir, r.Ranks, n)
		}
		return r, err
	}
}

func (b *bench) ranksTable() (*table, error) {
	name := b.name(headline)
	t := &table{
		title: "Seconds of set-up + solve of " + name + " on single-threaded MPI ranks, and (iterations). Memory is the largest rank's:",
		heads: []string{"Program", "Time", "Ratio", "Target", "Rank MiB", "Share", "Target"},
	}
	weir, err := b.mpiWeir(name)
	if weir == "" {
		return t, err
	}
	b.note("solving %s on ranks", name)
	r, err := best(b.rounds, seconds, onRanks(1, weir, solveArgs(name)), onRanks(cores, weir, solveArgs(name)), b.hypre(name, "default"))
	if err != nil {
		return nil, err
	}
	ratio, share := seconds(r[2])/seconds(r[1]), r[1].Resident/r[0].Resident
	t.add("Weir, one rank", timing(r[0]), "", "", mebibytes(r[0].Resident), "", "")
	t.add("Weir, two ranks", timing(r[1]), times(ratio), atLeast(ratio, b.sized(ranksTarget)),
		mebibytes(r[1].Resident), figure("%.2f", share), atMost(share, b.sized(rankMemoryTarget)))
	t.add("hypre default, two ranks", timing(r[2]), "", "", "", "", "")
	return t, nil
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
	r, err := alternate(b.rounds, onRanks(1, weir, solveArgs(name)), onRanks(2, weir, solveArgs(name)))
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
		r, err := onRanks(n, weir, []string{"solve", path, "--device", "host", "--json"})()
		if err != nil {
			return nil, err
		}
		t.add(fmt.Sprint(n), mebibytes(r.Resident), figure("%.2f", r.Resident/last), atMost(r.Resident/last, b.sized(doublingTarget)))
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
