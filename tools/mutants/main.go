// Mutants takes out each wait and event record in turn, and requires that a
// test then fails on every run. There is no list of excused survivors.
//
// The sources are never touched. An overlay puts every such call behind a
// switch, so each package's tests are built once, and a variable in the
// environment takes one call out. Each test is first run by itself, to learn
// its cost and the calls that it reaches. Those that reach a call are then tried,
// cheapest first, until one fails in each of several runs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
)

// A plan says what to take out, and from where.
type plan struct {
	dir      string
	packages []string // patterns: the code to mutate, and the tests to run
	kits     []string // the ends of import paths that are tests themselves, and are not mutated
	calls    []string // as shortName writes them, or a bare name for all that have it
	only     *regexp.Regexp
	unfair   *regexp.Regexp // tests that would miss a call's check of its arguments, and not its ordering
	runs     int
	list     bool
}

var weir = plan{
	packages: []string{"./device/...", "./stream/...", "./internal/core/...", "./mr/...", "./buffer/...", "./scalar/...", "./ipc/..."},
	kits:     []string{"/mr/mrtest"},
	unfair:   regexp.MustCompile(`NoConstructorMade|NilAndZero|^TestABad|^TestBad|Misuse`),
	calls: slices.Concat(
		// A stream waits.
		[]string{"driver.GPU.Wait", "core.Stream.WaitMark", "stream.Stream.Wait", "stream.Stream.WaitMark", "buffer.memory.useOn"},
		// The host waits, or asks whether it need.
		[]string{
			"driver.GPU.Query", "core.Until", "core.waiters.until", "core.Mark.passedLocked", "core.Mark.surelyPassed", "core.Mark.Wait", "core.Mark.Passed", "core.Stream.Sync", "core.Stream.drain",
			"stream.Mark.Wait", "stream.Mark.Passed", "stream.Stream.Sync", "mr.finish", "adapt.lab.await",
		},
		// An event is recorded, now or when it is needed.
		[]string{
			"driver.GPU.Record", "core.Stream.record", "core.Stream.advance", "core.Stream.markLocked", "core.Graph.markLast",
			"core.Stream.Mark", "core.Stream.MarkOrGraph", "core.Stream.QuickMark", "stream.Stream.Mark",
		},
		// A use is noted, for a free to wait for.
		[]string{"core.Uses.Add", "core.Uses.AddGraphOf", "UseOn", "buffer.memory.usedUpTo", "core.Uses.HandTo"},
		// A capture's branches are ordered, or its pool's launches.
		[]string{
			"core.Stream.Wait", "core.Stream.Follow", "core.Stream.addEdge", "core.Stream.joinBranches", "core.Stream.Follows",
			"core.Uses.Within", "core.Device.Latest", "core.GraphPool.advance",
		},
	),
}

func main() {
	p := weir
	flag.Func("only", "try only the calls whose \"file:line text\" matches this `regexp`", func(s string) (err error) {
		p.only, err = regexp.Compile(s)
		return err
	})
	flag.IntVar(&p.runs, "runs", 10, "in how many runs a test must fail, with none passing")
	flag.BoolVar(&p.list, "list", false, "list the calls, and run nothing")
	flag.Parse()
	if flag.NArg() > 0 || p.runs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := p.run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func (p plan) run(w io.Writer) (err error) {
	found, err := p.survey()
	if err != nil {
		return err
	}
	sites := slices.DeleteFunc(slices.Clone(found.sites), func(s *site) bool { return p.only != nil && !p.only.MatchString(s.name) })
	if len(sites) == 0 {
		return fmt.Errorf("none of the %d calls matches %v; -list shows them", len(found.sites), p.only)
	}
	if p.list {
		for _, s := range sites {
			_, _ = fmt.Fprintln(w, s.name)
		}
		return nil
	}

	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	overlay, err := found.overlay(dir)
	if err != nil {
		return err
	}
	tests, err := p.build(found.packages, overlay)
	if err != nil {
		return err
	}
	tests, broken := measure(slices.DeleteFunc(tests, func(t *test) bool { return p.unfair.MatchString(t.name) }))
	return errors.Join(broken, p.try(w, sites, tests))
}

// try takes out each site in turn, and reports its fate.
func (p plan) try(w io.Writer, sites []*site, tests []*test) error {
	survivors := 0
	for _, s := range sites {
		switch t, err := killer(s, tests, p.runs); {
		case err != nil:
			return err
		case t == nil:
			survivors++
			_, _ = fmt.Fprintf(w, "SURVIVED  %s\n", s.name)
		default:
			_, _ = fmt.Fprintf(w, "killed    %s\n            by %v\n", s.name, t)
		}
	}
	_, _ = fmt.Fprintf(w, "%d of %d mutants killed, each by a test that failed %d times of %[3]d\n", len(sites)-survivors, len(sites), p.runs)
	if survivors > 0 {
		return fmt.Errorf("%d survived: write a test that needs the call, or delete it", survivors)
	}
	return nil
}

func (p plan) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = p.dir
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("go %s: %w\n%s", args[0], err, exit.Stderr)
	}
	return out, err
}
