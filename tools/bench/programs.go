package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// cores is what Weir may use, since hypre runs on as many ranks.
const cores = 2

// A report is the JSON that weir and the peers print. A figure that was not
// measured is NaN, and so is whatever is computed from it.
type report struct {
	NsPerPair  float64 `json:"ns_per_pair"`
	Live       float64 `json:"peak_live_bytes"`
	Reserved   float64 `json:"peak_reserved_bytes"`
	Setup      float64 `json:"setup_seconds"`
	Solve      float64 `json:"solve_seconds"`
	Refresh    float64 `json:"refresh_seconds"`
	Rows       float64 `json:"rows"`
	Ranks      float64 `json:"ranks"`
	Iterations float64 `json:"iterations"`
	Residual   float64 `json:"relative_residual"`
	Resident   float64 `json:"peak_rss_bytes"`
	Leaked     int     `json:"leaked_bytes"`
}

var missing = math.NaN()

func blank() report {
	return report{missing, missing, missing, missing, missing, missing, missing, missing, missing, missing, missing, 0}
}

// A contender runs once. Nil stands for a peer that is not there.
type contender func() (report, error)

// alternate runs the contenders in turn, and returns each one's rounds.
func alternate(rounds int, contenders ...contender) ([][]report, error) {
	reports := make([][]report, len(contenders))
	for range rounds {
		for i, run := range contenders {
			if run == nil {
				reports[i] = []report{blank()}
				continue
			}
			r, err := run()
			if err != nil {
				return nil, err
			}
			reports[i] = append(reports[i], r)
		}
	}
	return reports, nil
}

func cheapest(rounds []report, cost func(report) float64) report {
	return slices.MinFunc(rounds, func(a, b report) int { return cmp.Compare(cost(a), cost(b)) })
}

// best returns each contender's cheapest round.
func best(rounds int, cost func(report) float64, contenders ...contender) (reports []report, err error) {
	all, err := alternate(rounds, contenders...)
	for _, rounds := range all {
		reports = append(reports, cheapest(rounds, cost))
	}
	return reports, err
}

// program is a contender that prints a report.
func program(name string, args ...string) contender {
	return func() (report, error) {
		r, cmd := blank(), command(name, args...)
		out, err := capture(cmd)
		if err != nil {
			return r, err
		}
		r.Resident = resident(cmd.ProcessState) // hypre's report has the sum over its ranks instead
		if err := json.NewDecoder(bytes.NewReader(out)).Decode(&r); err != nil {
			return r, fmt.Errorf("%v: %w", cmd, err)
		}
		if r.Leaked != 0 {
			return r, fmt.Errorf("%v leaked %d bytes", cmd, r.Leaked)
		}
		return r, nil
	}
}

// build runs the go command in a module's folder, once for each name, and returns the program that it wrote.
func (b *bench) build(name, module, verb string, args ...string) (string, error) {
	binary := filepath.Join(b.scratch, name+".exe") // Windows needs the suffix, and nothing else minds it
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if _, err := output("go", append([]string{"-C", module, verb, "-o", binary}, args...)...); err != nil {
		return "", err
	}
	if _, err := os.Stat(binary); err != nil { // the go command builds nothing for these, and succeeds
		return "", fmt.Errorf("%s has no tests or benchmarks", args[len(args)-1])
	}
	return binary, nil
}

// weirWith returns the weir that the user gave, or else one with these build tags.
func (b *bench) weirWith(tags string) (string, error) {
	if b.given != "" {
		return filepath.Abs(b.given)
	}
	return b.build("weir"+tags, ".", "build", "-tags", tags, "./cmd/weir")
}

// goBenchmark runs the benchmarks of a package that match, and returns each one's figure in that unit.
func (b *bench) goBenchmark(pkg, pattern, unit string) (map[string]float64, error) {
	binary, err := b.build(path.Base(pkg), ".", "test", "-c", "./"+pkg)
	if err != nil {
		return nil, err
	}
	out, err := output(binary, "-test.run", "^$", "-test.bench", pattern, "-test.benchtime", "400ms")
	if err != nil {
		return nil, err
	}
	figures := map[string]float64{}
	line := regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s.*\s([\d.]+) ` + unit)
	for _, match := range line.FindAllStringSubmatch(string(out), -1) {
		if figures[match[1]], err = strconv.ParseFloat(match[2], 64); err != nil {
			return nil, err
		}
	}
	if len(figures) == 0 {
		return nil, fmt.Errorf("%s has no benchmark %s that reports %s", pkg, pattern, unit)
	}
	return figures, nil
}

func (b *bench) rmm(trace, kind string) contender {
	if b.peers == "" {
		return nil
	}
	return program(filepath.Join(b.peers, "rmm_replay"), trace, kind)
}

func (b *bench) hypre(problem, settings string) contender {
	if b.peers == "" {
		return nil
	}
	return program(filepath.Join(b.shared, "peers", "hypre"), problem, settings, fmt.Sprint(cores))
}

func (b *bench) buildPeers() {
	out, err := output(filepath.Join(b.shared, "peers", "build"))
	if err != nil {
		b.note("Weir is measured alone, as the peers cannot be built: %v", err)
	}
	b.peers = strings.TrimSpace(string(out))
}

// command hides the variables that would change Weir's defaults.
func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "WEIR_") && !strings.HasPrefix(v, "WEIR_PEERS=")
	})
	cmd.Env = append(cmd.Env, fmt.Sprint("GOMAXPROCS=", cores))
	return cmd
}

func output(name string, args ...string) ([]byte, error) { return capture(command(name, args...)) }

// capture returns what cmd prints. An error carries that, and its standard error.
func capture(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w%s", cmd, err, strings.TrimRight("\n"+string(out)+stderr.String(), "\n"))
	}
	return out, nil
}
