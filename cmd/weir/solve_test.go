package main

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
)

// numbers returns the rows of numbers in a Matrix Market file, the size line
// first. It shares no code with the reader or the solver.
func numbers(t *testing.T, path string) (rows [][]float64, symmetric bool) {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	banner, _, _ := strings.Cut(string(content), "\n")
	for line := range strings.Lines(string(content)) {
		if line[0] == '%' {
			continue
		}
		var row []float64
		for _, word := range strings.Fields(line) {
			v, err := strconv.ParseFloat(word, 64)
			require.NoError(t, err)
			row = append(row, v)
		}
		rows = append(rows, row)
	}
	return rows, strings.Contains(banner, "symmetric")
}

func solution(t *testing.T, path string) []float64 {
	rows, _ := numbers(t, path)
	return slices.Concat(rows[1:]...)
}

// trueResidual returns ‖b − Ax‖ / ‖b‖ for b = A·1.
func trueResidual(t *testing.T, matrix string, x []float64) float64 {
	entries, symmetric := numbers(t, matrix)
	b, ax := make([]float64, len(x)), make([]float64, len(x))
	for _, e := range entries[1:] {
		i, j, v := int(e[0])-1, int(e[1])-1, e[2]
		b[i], ax[i] = b[i]+v, ax[i]+v*x[j]
		if symmetric && i != j {
			b[j], ax[j] = b[j]+v, ax[j]+v*x[i]
		}
	}
	var residual, norm float64
	for i := range b {
		residual, norm = math.Hypot(residual, b[i]-ax[i]), math.Hypot(norm, b[i])
	}
	return residual / norm
}

func TestPublicMatricesAreSolvedWithNothingLeaked(t *testing.T) {
	for _, name := range []string{"ani4", "1138_bus", "airfoil", "bar", "ldg_diffusion", "recirc_flow", "watt_2"} {
		for _, device := range []string{"host", "sim"} {
			t.Run(name+"/"+device, func(t *testing.T) {
				t.Parallel()
				matrix, out := data.Shared(t, "matrices/"+name+".mtx"), t.TempDir()+"/x.mtx"
				report := weir("solve", matrix, "--rhs", "a-ones", "--device", device, "--out", out, "--json").object(t, 0)
				residual := trueResidual(t, matrix, solution(t, out))
				assert.LessOrEqual(t, residual, 1e-8)
				assert.InDelta(t, residual, report["relative_residual"], 1e-11)
				assert.Subset(t, report, map[string]any{"status": "converged", "leaked_bytes": 0.0, "ranks": 1.0})
				assert.Contains(t, report["device"], device)
				if report["rows"].(float64) > 500 {
					assert.GreaterOrEqual(t, report["levels"], 2.0)
				}
			})
		}
	}
}

func TestASolveReportsItsHierarchyAndResult(t *testing.T) {
	got := weir("solve", "--problem", "Poisson3D:12", "--device", "host")
	assert.Zero(t, got.code)
	assert.Regexp(t, `(?s)on host.*level +rows.* 1728 +11232 .*converged after \d+ iterations: relative residual`, got.stdout)
	assert.Empty(t, got.stderr, "there is no progress off a terminal")

	report := weir("solve", "--problem", "poisson3d:12", "--json").object(t, 0)
	assert.Subset(t, report, map[string]any{"rows": 1728.0, "nonzeros": 11232.0})
	for _, key := range []string{"iterations", "relative_residual", "setup_seconds", "solve_seconds", "levels", "operator_complexity", "peak_bytes"} {
		assert.Positive(t, report[key], key)
	}
	loose := weir("solve", "--problem", "poisson3d:12", "--tol", "1e-3", "--json").object(t, 0)
	assert.Less(t, loose["iterations"], report["iterations"])
}

func TestEachSourceOfBAndXIsUsed(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx":   coordinate + entries,
		"own.mtx": coordinate + "%%AMGX rhs solution\n" + entries + "2\n4\n8\n2\n1\n2\n",
		"b.mtx":   array + "2 1\n7\n4\n", "row.mtx": array + "1 2\n7 4\n", "point.mtx": coordinate + "2 1 1\n1 1 6\n",
		"answer.mtx": array + "2 1\n1\n2\n", "from-a": "rhs_from_a=1, monitor_residual=1",
	})
	for args, want := range map[string][]float64{
		"a.mtx": {0.375, 0.25}, "own.mtx": {1, 2}, "own.mtx --rhs ones": {0.375, 0.25}, "own.mtx --rhs a-ones": {1, 1},
		"a.mtx --rhs b.mtx": {3, 1}, "a.mtx --rhs row.mtx": {3, 1}, "a.mtx --rhs point.mtx": {3, 0}, "a.mtx --config from-a": {1, 1},
	} {
		got := weir(strings.Fields("solve --out x.mtx " + args)...)
		require.Zero(t, got.code, got.stderr)
		assert.InDeltaSlice(t, want, solution(t, "x.mtx"), 1e-12, args)
	}

	got := weir("solve", "own.mtx", "--json")
	assert.InDelta(t, math.Hypot(4, 8), got.object(t, 0)["initial_residual"], 1e-12)
	assert.Contains(t, got.stderr, "x starts at zero")
	assert.Equal(t, 0.0, weir("solve", "own.mtx", "--guess", "own", "--json").object(t, 0)["initial_residual"])
	assert.Equal(t, 0.0, weir("solve", "own.mtx", "--guess", "answer.mtx", "--json").object(t, 0)["iterations"])
}

func TestAFailedSolveExitsWithOneAndSaysWhy(t *testing.T) {
	scratch(t, nil)
	got := weir("solve", "--problem", "poisson2d:40", "--max-iters", "2", "--out", "x.mtx", "--json")
	report := got.object(t, 1)
	assert.Subset(t, report, map[string]any{"status": "iteration_limit", "iterations": 2.0, "leaked_bytes": 0.0})
	assert.Greater(t, report["relative_residual"], 1e-8)
	assert.Regexp(t, `\Aweir: [^\n]*iteration[^\n]*\n\z`, got.stderr)
	assert.Len(t, solution(t, "x.mtx"), 1600, "the last iterate can be the next guess")

	got = weir("solve", "--problem", "poisson2d:200", "--memory", "pool(max=1MiB)", "--out", "y.mtx", "--json")
	assert.Subset(t, got.object(t, 1), map[string]any{"status": "out_of_memory", "relative_residual": nil, "leaked_bytes": 0.0})
	assert.Regexp(t, `\Aweir: [^\n]*out of memory[^\n]*\n\z`, got.stderr)
	assert.NoFileExists(t, "y.mtx")
}

func TestThePrintedConfigSolvesTheSameWay(t *testing.T) {
	scratch(t, map[string]string{
		"pairs": "config_version=2, solver(s)=PCG, s:preconditioner(p)=AMG, p:max_iters=1, s:obtain_timings=1, device_mem_pool_size=1048576",
		"own":   `{"method": "bicgstab", "preconditioner": {"method": "dilu"}}`, "bare": `{"max_iters": 99, "monitor_residual": 1}`, "default": "{}",
	})
	for config, method := range map[string]string{"pairs": "cg", "own": "bicgstab", "bare": "amg", "default": "cg"} {
		solve := strings.Fields("solve --problem poisson2d:30 --json --tol 1e-6 --config " + config)
		printed := weir(append(solve, "--print-config")...)
		assert.Subset(t, printed.object(t, 0), map[string]any{"method": method, "tolerance": 1e-6})
		require.NoError(t, os.WriteFile("printed", []byte(printed.stdout), 0o600))

		want := weir(solve...).object(t, 0)
		got := weir("solve", "--problem", "poisson2d:30", "--json", "--config", "printed").object(t, 0)
		assert.Equal(t, want["relative_residual"], got["relative_residual"], config)
	}
	got := weir("solve", "--config", "pairs", "--print-config")
	assert.Equal(t, "pool(initial=1MiB) > device", got.object(t, 0)["memory"])
	assert.Contains(t, got.stderr, "weir: warning: pairs: s:obtain_timings: no effect")
	assert.Equal(t, "device", weir("solve", "--config", "pairs", "--memory", "device", "--print-config").object(t, 0)["memory"])
}

func TestPrintingAConfigDoesNotBuildItsStack(t *testing.T) {
	scratch(t, map[string]string{"run.csv": "earlier"})
	const spec = "log(path=run.csv) > pool(initial=100GiB)"
	assert.Equal(t, spec, weir("solve", "--print-config", "--device", "sim", "--memory", spec).object(t, 0)["memory"])
	kept, _ := os.ReadFile("run.csv")
	assert.Equal(t, "earlier", string(kept))
}

func TestRigidBodyModesHalveTheIterations(t *testing.T) {
	solve := []string{"solve", data.Shared(t, "matrices/bar.mtx"), "--rhs", "a-ones", "--json"}
	without := weir(solve...).object(t, 0)["iterations"].(float64)
	with := weir(append(solve, "--near-null-space", data.Shared(t, "matrices/bar_B.mtx"))...).object(t, 0)["iterations"].(float64)
	assert.Less(t, with, without/2)
}

func TestADeclaredNullSpaceGivesTheSolutionWithoutIt(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx": coordinate + "2 2 4\n1 1 1\n1 2 -1\n2 1 -1\n2 2 1\n", "b.mtx": array + "2 1\n2\n-2\n", "null.mtx": array + "2 1\n3\n3\n",
	})
	for _, space := range []string{"constant", "null.mtx"} {
		weir("solve", "a.mtx", "--rhs", "b.mtx", "--null-space", space, "--out", "x.mtx", "--json").object(t, 0)
		assert.InDeltaSlice(t, []float64{1, -1}, solution(t, "x.mtx"), 1e-12)
		assert.Equal(t, "inconsistent", weir("solve", "a.mtx", "--null-space", space, "--json").object(t, 1)["status"])
	}
}
