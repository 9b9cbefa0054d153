//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A rig is a folder of scripts that stand in for weir and the peers. Each logs
// its name, and answers by its arguments and by how many runs came before.
type rig string

func newRig(t *testing.T, weir string) rig {
	t.Helper()
	dir := t.TempDir()
	write := func(name, body string) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		script := "#!/bin/sh\necho " + filepath.Base(name) + " >>'" + dir + "/order'\n" +
			"runs=$(grep -c " + filepath.Base(name) + " '" + dir + "/order')\n" + body
		require.NoError(t, os.WriteFile(path, []byte(script), 0o755))
	}
	write("weir", weir)
	write("peers/build", "echo '"+dir+"'")
	write("peers/hypre", `[ $2 = default ] && s=5 || s=2; echo '{"iterations": 7, "setup_seconds": 1, "solve_seconds": '$s', "peak_rss_bytes": 1048576}'`)
	write("rmm_replay", `case $1 in *pangu*) ns=2560;; *) ns=20;; esac; echo '{"ns_per_pair": '$ns', "peak_live_bytes": 10, "peak_reserved_bytes": 16}'`)
	for _, name := range append([]string{"synthetic_lifo"}, recorded...) {
		write("traces/"+name+".csv", "")
	}
	return rig(dir)
}

// bench returns the output without its padding.
func (r rig) bench(args ...string) (string, error) {
	var out strings.Builder
	err := run(append([]string{"-shared", string(r), "-weir", filepath.Join(string(r), "weir")}, args...), &out, io.Discard)
	return regexp.MustCompile(` +`).ReplaceAllString(out.String(), " "), err
}

const (
	replays = `case $4 in *virtual) r=13;; *) r=15;; esac; echo '{"ns_per_pair": 20, "peak_live_bytes": 10, "peak_reserved_bytes": '$r'}'`
	solves  = `[ $runs = 2 ] && s=1 || s=9; echo '{"iterations": 12, "setup_seconds": 0.5, "solve_seconds": '$s', "relative_residual": 1e-9}'`
)

func TestProgramsRunInTurnAndTheBestMeetsTheFasterHypre(t *testing.T) {
	r := newRig(t, solves)
	out, err := r.bench("-table", "solver", "-rows", "poisson3d")
	require.NoError(t, err)
	assert.Contains(t, out, "| poisson3d:100 | 0.500 + 1.000 = 1.500 (12) | 1.000 + 5.000 = 6.000 (7) | 1.000 + 2.000 = 3.000 (7) | 2.00× | ≥ 2.3 MISSED |")
	assert.NotContains(t, out, "poisson2d")
	order, err := os.ReadFile(filepath.Join(string(r), "order"))
	require.NoError(t, err)
	assert.Equal(t, "build\n"+strings.Repeat("weir\nhypre\nhypre\n", 3), string(order))
}

func TestTheMeanIsGeometricAndOverEveryRecordedTrace(t *testing.T) {
	r := newRig(t, replays)
	out, err := r.bench("-table", "pool", "-rounds", "1", "-rows", "^[a-z]") // the traces alone
	require.NoError(t, err)
	assert.Contains(t, out, "| pangu | 20.0 | 2560.0 | 128.00× | ≥ 1.2 met | 20.0 | 2560.0 | 128.00× | ≥ 1 met |")
	assert.Contains(t, out, "| synthetic_lifo | 20.0 | 20.0 | 1.00× | ≥ 1.3 MISSED | 20.0 | 20.0 | 1.00× | |")
	assert.Contains(t, out, "| geometric mean, recorded | | | 2.00× |")

	out, err = r.bench("-table", "pool", "-rounds", "1", "-rows", "pangu")
	require.NoError(t, err)
	assert.NotContains(t, out, "mean")
}

func TestPackingIsHeldToItsTargetAndToRMM(t *testing.T) {
	out, err := newRig(t, replays).bench("-table", "packing")
	require.NoError(t, err)
	assert.Contains(t, out, "| geometric mean | 1.300 | 1.500 | 1.500 | 1.600 |")
	assert.Contains(t, out, "| target | ≤ 1.2 MISSED | ≤ 1.25 MISSED | ≤ 1.35 MISSED |")
	assert.Contains(t, out, "| target | | ≤ 1.6 met | ≤ 1.6 met |")
	assert.NotContains(t, out, "minimalloc")
}

func TestGrowthIsHeldToItsTargetsOnlyAtFullSize(t *testing.T) {
	r := newRig(t, `[ $((runs % 2)) = 1 ] && n=10 s=1 || n=14 s=13; echo '{"iterations": '$n', "setup_seconds": '$s', "solve_seconds": 0.5}'`)
	out, err := r.bench("-table", "growth")
	require.NoError(t, err)
	assert.Contains(t, out, " | 13.500 | 9.00× | ≤ 13 met |")
	assert.Contains(t, out, " | 14 | +4 | ≤ 4 met |")

	out, err = r.bench("-table", "Growth", "-shrink", "4")
	require.NoError(t, err)
	assert.Contains(t, out, "| Figure | poisson3d:25 | poisson3d:54 | Growth |\n")
}

// onPath puts a script before the real program of that name.
func (r rig) onPath(t *testing.T, name, body string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(string(r), name), []byte("#!/bin/sh\n"+body), 0o755))
	t.Setenv("PATH", string(r)+":"+os.Getenv("PATH"))
}

func TestRanksMeetHypresDefaultAndMustAllTakePart(t *testing.T) {
	r := newRig(t, solves)
	r.onPath(t, "mpirun", `until [ $1 = -n ]; do shift; done; echo '{"ranks": '$2', "iterations": 9, "setup_seconds": 1, "solve_seconds": '$((4 / $2))'}'`)
	out, err := r.bench("-table", "ranks")
	require.NoError(t, err)
	assert.Contains(t, out, "| Weir, two ranks | 1.000 + 2.000 = 3.000 (9) | 2.00× | ≥ 1 met |")

	r.onPath(t, "mpirun", `echo '{"ranks": 1}{"ranks": 1}'`)
	out, err = r.bench("-table", "ranks,solver", "-rounds", "1")
	assert.ErrorContains(t, err, "solved on 1 ranks, but mpirun started 2")
	assert.Contains(t, out, "| aniso2d:500 |", "the table after a failed one")
}

func TestTwoRanksAreHeldToASpeedUpInEachPhase(t *testing.T) {
	r := newRig(t, solves)
	r.onPath(t, "mpirun", `until [ $1 = -n ]; do shift; done; echo '{"ranks": '$2', "setup_seconds": '$((4 - $2))', "solve_seconds": '$((4 / $2))'}'`)
	out, err := r.bench("-table", "speedup")
	require.NoError(t, err)
	assert.Contains(t, out, "| set-up | 3.000 | 2.000 | 1.50× | ≥ 1.6 MISSED |\n| solve | 4.000 | 2.000 | 2.00× | ≥ 1.6 met |")
}

func TestEachDoublingOfTheRanksIsSetBesideTheLast(t *testing.T) {
	r := newRig(t, solves)
	r.onPath(t, "mpirun", `until [ $1 = -n ]; do shift; done; [ -s "$5" ] && echo '{"ranks": '$2', "peak_rss_bytes": '$((67108864 / $2))'}'`)
	out, err := r.bench("-table", "shares", "-shrink", "20")
	require.NoError(t, err)
	assert.Contains(t, out, "| 4 | 16 | 0.50 |\n| 8 | 8 | 0.50 |")
}

func TestEachProductIsAShareOfTheTriad(t *testing.T) {
	r := newRig(t, solves)
	r.onPath(t, "kernels", `case $4 in
*Triad*) echo 'BenchmarkTriad-2   10   5 ns/op   20000.00 MB/s';;
*) echo 'BenchmarkProduct/float32-2   10   5 ns/op   15000.00 MB/s'; echo 'BenchmarkProduct/float64-2   10   5 ns/op   17000.00 MB/s';;
esac`)
	r.onPath(t, "go", `cp "$(command -v kernels)" "$5"`)
	out, err := r.bench("-table", "product")
	require.NoError(t, err)
	assert.Contains(t, out, "| Product/float32 | 15.00 | 0.75 | ≥ 0.8 MISSED |\n| Product/float64 | 17.00 | 0.85 | ≥ 0.8 met |\n| Triad | 20.00 | | |")
}

func TestWithoutThePeersWeirStandsAlone(t *testing.T) {
	r := newRig(t, solves)
	require.NoError(t, os.RemoveAll(filepath.Join(string(r), "peers")))
	out, err := r.bench("-table", "solver", "-rows", "aniso")
	require.NoError(t, err)
	assert.Contains(t, out, "| aniso2d:500 | 0.500 + 1.000 = 1.500 (12) |")
	assert.NotRegexp(t, `\| (hypre|Ratio|Target)`, out)
}

func TestABadRunIsNeverTimed(t *testing.T) {
	for weir, why := range map[string]string{
		`echo no luck >&2; exit 1`:           "no luck",
		`echo '{"leaked_bytes": 256}'`:       "leaked 256 bytes",
		`echo '{"relative_residual": 1e-6}'`: "relative residual of 1e-06",
	} {
		_, err := newRig(t, weir).bench("-table", "solver", "-rounds", "1")
		assert.ErrorContains(t, err, why)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	r := newRig(t, solves)
	for args, why := range map[string]string{
		"-table pools":                      `-table is "pools"`,
		"-shrink 0":                         "-shrink is 0",
		"-rounds 0":                         "-rounds is 0",
		"-rows (":                           "-rows: ",
		"-table solver,growth -rows absent": `no row matches "absent"`,
		"pangu":                             `unexpected argument "pangu"`,
	} {
		_, err := r.bench(strings.Fields(args)...)
		assert.ErrorContains(t, err, why)
	}
}

func TestSinglePrecisionAndSeveralColumnsStandBesideThePlainSolve(t *testing.T) {
	r := newRig(t, `case "$*" in *float32*) s=2;; *several.mtx*) s=15;; *) s=3;; esac; echo '{"rows": 6, "iterations": 10, "solve_seconds": '$s'}'`)
	out, err := r.bench("-table", "systems", "-rows", "poisson|elast")
	require.NoError(t, err)
	assert.Contains(t, out, "| 300.00 | 200.00 | 1.50× as fast | ≥ 1.25 met |")
	assert.NotContains(t, out, "elast_cube")

	require.NoError(t, os.Mkdir(filepath.Join(string(r), "problems"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(string(r), "problems", "make"), []byte("#!/bin/sh\nmkdir \"$3\""), 0o755))
	out, err = r.bench("-table", "systems", "-rows", "elast")
	require.NoError(t, err)
	assert.Contains(t, out, "| 3000.00 | 15000.00 | 5.00× as long | ≤ 4 MISSED |")
}
