package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The switch reads these.
const (
	outVariable     = "WEIR_MUTANT"
	reachedVariable = "WEIR_MUTANTS_REACHED"
)

// patience is added to each time limit. A test that outlasts its limit has hung, which is a failure.
const patience = 10 * time.Second

// A test is one top-level test or example, which always runs in a process of its own.
type test struct {
	pkg          *pkg
	binary, name string

	// These are measured with nothing out.
	cost, limit time.Duration
	reached     []string // the IDs of the sites that it calls
}

func (t *test) String() string { return path.Base(t.pkg.ImportPath) + "." + t.name }

// build compiles the packages' tests beside the overlay, and lists them.
func (p plan) build(packages []*pkg, overlay string) (tests []*test, err error) {
	dir := filepath.Dir(overlay)
	if _, err := p.goTool(append([]string{"test", "-c", "-vet=off", "-ldflags=-s", "-overlay", overlay, "-o", dir}, p.packages...)...); err != nil {
		return nil, err
	}
	for _, pkg := range packages {
		if len(pkg.TestGoFiles)+len(pkg.XTestGoFiles) == 0 {
			continue
		}
		binary := filepath.Join(dir, path.Base(pkg.ImportPath)+".test")
		names, err := exec.Command(binary, "-test.list=^(Test|Example)").Output()
		if err != nil {
			return nil, fmt.Errorf("listing the tests of %s: %w", pkg.ImportPath, err)
		}
		for name := range strings.FieldsSeq(string(names)) {
			tests = append(tests, &test{pkg: pkg, binary: binary, name: name, limit: 10 * time.Minute})
		}
	}
	return tests, nil
}

// measure returns the tests that pass with nothing out, cheapest first, and an error for the others.
func measure(tests []*test) (passed []*test, err error) {
	for _, t := range tests {
		if failure := t.measure(); failure != nil {
			err = errors.Join(err, failure)
		} else {
			passed = append(passed, t)
		}
	}
	slices.SortFunc(passed, func(a, b *test) int { return cmp.Compare(a.cost, b.cost) })
	return passed, err
}

func (t *test) measure() error {
	cmd, start := t.command(0), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v fails with nothing taken out: %w\n%s", t, err, out)
	}
	t.cost, t.limit = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), 4*time.Since(start)+patience
	log, err := os.ReadFile(t.log())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	t.reached = strings.Fields(string(log))
	return err
}

func (t *test) log() string { return t.binary + "." + t.name }

func (t *test) command(out int) *exec.Cmd {
	cmd := exec.Command(t.binary, "-test.run=^"+t.name+"$", "-test.failfast", "-test.timeout="+t.limit.String())
	cmd.Dir = t.pkg.Dir
	cmd.Env = append(os.Environ(), outVariable+"="+strconv.Itoa(out), reachedVariable+"="+t.log())
	return cmd
}

// kills reports whether the test fails, crashes or hangs in each of so many runs with the site out.
func (t *test) kills(s *site, runs int) (bool, error) {
	if !slices.Contains(t.reached, strconv.Itoa(s.id)) {
		return false, nil
	}
	if failed, err := t.fails(s, 1); !failed {
		return false, err
	}
	return t.fails(s, runs-1)
}

// fails makes its runs all at once, so that a hang is waited out only once.
func (t *test) fails(s *site, runs int) (bool, error) {
	var group errgroup.Group
	var passed atomic.Bool
	for range runs {
		group.Go(func() error {
			err := t.command(s.id).Run()
			if errors.As(err, new(*exec.ExitError)) {
				return nil
			}
			passed.Store(true)
			return err
		})
	}
	err := group.Wait()
	return !passed.Load(), err
}

// killer returns the first test that kills a site, or nil.
func killer(s *site, tests []*test, runs int) (*test, error) {
	for _, t := range tests {
		if dead, err := t.kills(s, runs); dead || err != nil {
			return t, err
		}
	}
	return nil, nil
}
