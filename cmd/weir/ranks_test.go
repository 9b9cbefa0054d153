//go:build mpi

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/sparse/mtx"
)

// TestMPIRank is not a test: it is the command, as onRanks starts it.
func TestMPIRank(t *testing.T) {
	args, started := os.LookupEnv("WEIR_TEST_ARGS")
	if !started {
		t.Skip("only mpirun runs this")
	}
	ranks.ExitAtEnd(t)
	rank := cmp.Or(os.Getenv("OMPI_COMM_WORLD_RANK"), os.Getenv("PMI_RANK"))
	if own := strings.Split(args, " : "); len(own) > 1 {
		args = own[rank[0]-'0']
	}
	o := weir(strings.Fields(strings.ReplaceAll(args, "RANK", rank))...)
	for name, content := range map[string]string{"stdout": o.stdout, "stderr": o.stderr, "code": fmt.Sprint(o.code)} {
		require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("WEIR_TEST_OUTCOMES"), name+rank), []byte(content), 0o600))
	}
}

// onRanks returns what rank 0 said, and requires that the others were silent and exited alike.
// RANK in args stands for each one's number, and a colon parts one rank's arguments from the next's.
func onRanks(t *testing.T, n int, args string) (first outcome) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	dir, cmd := t.TempDir(), ranks.Command(t.Context(), n, self, "-test.run=^TestMPIRank$", "-test.timeout=3m")
	cmd.Env = append(os.Environ(), "WEIR_TEST_ARGS="+args, "WEIR_TEST_OUTCOMES="+dir)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for rank := range n {
		read := func(name string) string {
			content, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(name, rank)))
			require.NoError(t, err)
			return string(content)
		}
		o := outcome{int(read("code")[0] - '0'), read("stdout"), read("stderr")}
		if rank == 0 {
			first = o
		} else {
			require.Equal(t, outcome{code: first.code}, o, "rank %d", rank)
		}
	}
	return first
}

func answerIn(t *testing.T, path string) []float64 {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	x, err := mtx.ReadArray(strings.NewReader(string(content)))
	require.NoError(t, err)
	return x.Values
}

func TestMPIRanksGiveTheAnswerOfOne(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + entries, "b.mtx": array + "2 1\n5\n8\n"})
	for _, args := range []string{
		"--problem poisson3d:20 --device host --html solve.html",
		"--problem aniso2d:6 --rhs a-ones --device sim",
		"a.mtx --rhs b.mtx --guess b.mtx --near-null-space b.mtx", // fewer rows than ranks
	} {
		alone := weir(strings.Fields("solve --json --out alone.mtx "+args)...).object(t, 0)
		team := onRanks(t, 3, "solve --json --out teamRANK.mtx "+args).object(t, 0)
		for _, key := range []string{"status", "rows", "nonzeros", "leaked_bytes"} {
			assert.Equal(t, alone[key], team[key], key)
		}
		assert.Equal(t, 3.0, team["ranks"])
		want, got := answerIn(t, "alone.mtx"), answerIn(t, "team0.mtx")
		require.Len(t, got, len(want))
		assert.InEpsilonSlice(t, want, got, 1e-5)
		assert.NoFileExists(t, "team1.mtx")
	}
}

func TestMPIRanksExitAlikeAndOnlyTheFirstSaysWhy(t *testing.T) {
	scratch(t, map[string]string{
		"a0.mtx": coordinate + entries, "c0.json": `{"memory": "pool"}`, "c1.json": `{"memory": "limit(max=1KiB)"}`,
	})
	for args, want := range map[string]outcome{
		"--tolerance 1":                                     {2, "^$", "^weir: unknown flag.*\n$"},
		"aRANK.mtx":                                         {2, "^$", "^weir: rank 1: a1.mtx: .*\n$"},
		"a0.mtx --device cuda:9RANK":                        {2, "^$", "^weir: --device: cuda:90.*\n$"},
		"--problem poisson2d:40 --max-iters 1":              {1, "(?s)on 2 ranks.*iteration limit after 1 ", "^weir: solver: not converged.*\n$"},
		"--problem poisson2d:40 --tol 1e-1RANK":             {2, "^$", "^weir: .*rank 1: .*differs from rank 0.*\n$"},
		"--problem poisson2d:40 --json --config cRANK.json": {1, `"status": "out_of_memory"`, "^weir: rank 1: .*out of memory.*\n$"},
	} {
		got := onRanks(t, 2, "solve "+args)
		assert.Equal(t, want.code, got.code, args)
		assert.Regexp(t, want.stdout, got.stdout, args)
		assert.Regexp(t, want.stderr, got.stderr, args)
	}
}

func TestMPIRanksWithDifferentFlagsAllEnd(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + entries})
	const solve = "solve --problem poisson2d:9"
	for _, c := range []struct{ first, second, want string }{
		{solve, solve + " --bogus", "rank 1: unknown flag: --bogus"},
		{solve + " --tol x", solve, `invalid argument "x"`},
		{solve, "solve", "rank 1: solve needs"},
		{solve, solve + " --help", "rank 1 differs from rank 0 in --help"},
		{"help solve", solve, "in --help"},
		{solve + " --print-config", solve, "in --print-config"},
		{"solve --print-config a.mtx", "solve --print-config", "in whether there is a matrix file"},
		{solve, "solve --problem aniso2d:9", "in --problem"},
		{solve, solve + " --rhs a-ones", "in --rhs"},
		{solve, solve + " --out x.mtx", "rank 1: --out must be given to rank 0"},
	} {
		got := onRanks(t, 2, c.first+" : "+c.second)
		assert.Equal(t, 2, got.code, c)
		assert.Empty(t, got.stdout, c)
		assert.Regexp(t, `\Aweir: [^\n]+\n\z`, got.stderr, c)
		assert.Contains(t, got.stderr, c.want)
	}

	onRanks(t, 2, solve+" --out x.mtx --html x.html --json : "+solve).object(t, 0)
	weir(strings.Fields(solve+" --out alone.mtx --json")...).object(t, 0)
	assert.InEpsilonSlice(t, answerIn(t, "alone.mtx"), answerIn(t, "x.mtx"), 1e-6)
	assert.FileExists(t, "x.html")
	assert.Contains(t, onRanks(t, 2, "solve --help").stdout, "Examples:")
}
