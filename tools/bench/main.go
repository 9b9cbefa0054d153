// Bench times Weir beside its peers, and prints Markdown tables: the pool and the
// arena beside RMM's, the solver beside hypre, and each beside itself on other
// work. Run it from the project's root.
//
// The programs run in turn, round after round, so that a noisy spell on the
// machine falls on all of them. Each one's best round counts. A ratio is the
// peer's time over Weir's. Without the peers, Weir's figures stand alone.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A bench is one run of the program.
type bench struct {
	weir    string // the command under test
	given   string // the user's choice of it, or empty
	shared  string // holds the traces and the peers' sources
	peers   string // holds the built peers, or is empty
	scratch string
	rounds  int
	shrink  int // divides the side of each grid
	rows    *regexp.Regexp
	log     io.Writer
}

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout, stderr io.Writer) (err error) {
	b := &bench{log: stderr}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	which := flags.String("table", "all", "the tables to print, with commas between: "+tableNames())
	rows := flags.String("rows", "", "measure only the traces, stacks and problems that match this `regexp`")
	alone := flags.Bool("alone", false, "leave out the peers")
	flags.IntVar(&b.rounds, "rounds", 3, "how many times each program runs")
	flags.IntVar(&b.shrink, "shrink", 1, "divide the side of each grid by `N`, for a quick look")
	flags.StringVar(&b.given, "weir", "", "time the weir at this `path` instead of building ./cmd/weir")
	flags.StringVar(&b.shared, "shared", cmp.Or(os.Getenv("WEIR_SHARED"), "../shared"), "the `folder` that holds traces/ and peers/")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := choose(*which)
	switch {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; choose rows with -rows", flags.Arg(0))
	case b.rounds < 1:
		return fmt.Errorf("-rounds is %d, but must be at least 1", b.rounds)
	case b.shrink < 1:
		return fmt.Errorf("-shrink is %d, but must be at least 1", b.shrink)
	}
	if b.rows, err = regexp.Compile(*rows); err != nil {
		return fmt.Errorf("-rows: %w", err)
	}

	if b.scratch, err = os.MkdirTemp("", "weir-bench"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if b.weir, err = b.weirWith(""); err != nil {
		return err
	}
	if !*alone {
		b.buildPeers()
	}
	return b.print(stdout, chosen)
}

// A maker measures one table.
type maker struct {
	name    string
	measure func(*bench) (*table, error)
}

var makers = []maker{
	{"pool", (*bench).poolTable},
	{"packing", (*bench).packingTable},
	{"scaling", (*bench).scalingTable},
	{"solver", (*bench).solverTable},
	{"realistic", (*bench).realisticTable},
	{"growth", (*bench).growthTable},
	{"coefficients", (*bench).coefficientsTable},
	{"product", (*bench).productTable},
	{"systems", (*bench).systemsTable},
	{"ranks", (*bench).ranksTable},
	{"speedup", (*bench).speedupTable},
	{"shares", (*bench).sharesTable},
	{"c", (*bench).cTable},
	{"counts", (*bench).countsTable},
}

func tableNames() (names string) {
	for _, m := range makers {
		names += m.name + ", "
	}
	return names + "or all"
}

func choose(list string) (chosen []maker, err error) {
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		if name = strings.TrimSpace(name); name == "all" {
			return makers, nil
		}
		i := slices.IndexFunc(makers, func(m maker) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-table is %q, but must be %s", name, tableNames())
		}
		chosen = append(chosen, makers[i])
	}
	return chosen, nil
}

// print goes on after a table has failed, since the others take minutes to reach again.
func (b *bench) print(w io.Writer, chosen []maker) error {
	var failed error
	empty := true
	for _, m := range chosen {
		t, err := m.measure(b)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("table %s: %w", m.name, err))
		} else if len(t.rows) > 0 {
			empty = false
			if _, err := fmt.Fprintln(w, t); err != nil {
				return err
			}
		}
	}
	if empty {
		return cmp.Or(failed, fmt.Errorf("no row matches %q", b.rows))
	}
	_, err := fmt.Fprintf(w, "Best of %d, on %d of %d cores, %s %s/%s.\n",
		b.rounds, min(cores, runtime.NumCPU()), runtime.NumCPU(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return errors.Join(failed, err)
}

func (b *bench) note(format string, args ...any) {
	_, _ = fmt.Fprintf(b.log, format+"\n", args...)
}
