package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
)

// An outcome is what a user sees of one run.
type outcome struct {
	code           int
	stdout, stderr string
}

func weir(args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(args, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// object requires an exit code, and standard output that is one JSON object.
func (o outcome) object(t *testing.T, code int) map[string]any {
	t.Helper()
	require.Equal(t, code, o.code, o.stderr)
	var object map[string]any
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &object), o.stdout)
	return object
}

// scratch moves the test into an empty folder, and writes files there.
func scratch(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

const (
	coordinate = "%%MatrixMarket matrix coordinate real general\n"
	array      = "%%MatrixMarket matrix array real general\n"
	entries    = "2 2 3\n1 1 2\n1 2 1\n2 2 4\n"
)

func TestBadInputExitsWithTwoAndOneLineThatNamesCauseAndPlace(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx": coordinate + entries, "short.mtx": coordinate + "2 2 3\n1 1 2\n", "wide.mtx": coordinate + "2 3 1\n1 1 2\n",
		"three.mtx": array + "3 1\n1\n2\n3\n", "pair.mtx": array + "2 2\n1\n2\n3\n4\n",
		"typo.json": `{"solver": {"solver": "CG", "max_itres": 5}}`, "syntax.json": "{\n\"method\" 1}",
		"own.json": `{"preconditioner": {"amg": {"cycel": "w"}}}`, "type.json": "{\n\"amg\": {\"max_levels\": 1.5}}",
		"range.json": `{"method": "cgs"}`, "memory.json": `{"memory": "pol"}`,
		"log.csv": logOf("allocate,0xa,1,0"), "bad.csv": logOf("allocate,0xa,x,0"),
	})
	for args, want := range map[string]string{
		"slove":                                  `unknown command "slove"`,
		"help nope":                              `there is no help on "nope"`,
		"help solve nope":                        `there is no help on "solve nope"`,
		"completion nope":                        `unknown command "nope"`,
		"solve":                                  "needs a Matrix Market file or --problem",
		"solve a.mtx three.mtx":                  "b goes after --rhs",
		"solve a.mtx --problem poisson2d:4":      "not both",
		"solve none.mtx --json":                  "none.mtx: ",
		"solve .":                                ".: ",
		"solve no\x1b[2Jne.mtx":                  `no\x1b[2Jne.mtx`,
		"solve short.mtx":                        "short.mtx: line 3: the file is truncated",
		"solve wide.mtx":                         "wide.mtx: the size line gives 2 rows and 3 columns, but only a square",
		"solve a.mtx --tolerance 1":              "unknown flag: --tolerance",
		"solve a.mtx --tol x":                    `invalid argument "x" for "--tol"`,
		"solve a.mtx --tol nan":                  "--tol is NaN",
		"solve a.mtx --max-iters 0":              "--max-iters is 0",
		"solve a.mtx --device gpu":               `--device: "gpu" is not auto, host, cuda:N or sim`,
		"solve a.mtx --device cuda:99":           "--device: cuda:99: ",
		"solve a.mtx --memory pol":               "--memory: ",
		"solve a.mtx --rhs=":                     "--rhs is empty",
		"solve a.mtx --null-space=":              "--null-space is empty",
		"solve a.mtx --near-null-space=":         "--near-null-space is empty",
		"solve a.mtx --problem=":                 "--problem is empty",
		"solve a.mtx --rhs three.mtx":            "--rhs three.mtx: its size is 3×1, but the matrix has 2 rows",
		"solve a.mtx --guess pair.mtx":           "--guess pair.mtx: it has 2 columns, and b has 1",
		"solve a.mtx --guess own":                "no first guess",
		"solve a.mtx --near-null-space none.mtx": "--near-null-space none.mtx: ",
		"solve a.mtx --out none/x.mtx":           "--out none/x.mtx: ",
		"solve a.mtx --out ./a.mtx":              "is also an input",
		"solve a.mtx --out .":                    "is a folder",
		"solve a.mtx --config typo.json":         "typo.json: line 1: solver.max_itres: no such key; the nearest is max_iters",
		"solve a.mtx --config syntax.json":       "syntax.json: line 2: bad JSON at column 10",
		"solve a.mtx --config own.json":          `own.json: "preconditioner.amg.cycel": no such key in Weir's config; the nearest is cycle`,
		"solve a.mtx --config type.json":         "type.json: line 2: amg.max_levels: this takes a whole number",
		"solve a.mtx --config range.json":        `method: "cgs" is not one of`,
		"solve a.mtx --config memory.json":       "memory.json: memory: ",
		"solve --problem heat:4":                 `--problem: there is no problem "heat"`,
		"solve --problem poisson2d":              "as in poisson2d:100",
		"solve --problem poisson2d:0":            "at least 1 point",
		"solve --problem poisson3d:100000":       "--problem: ",
		"replay":                                 "replay takes one log",
		"replay none.csv":                        "none.csv: ",
		"replay bad.csv":                         `bad.csv: line 2: the size "x"`,
		"replay a.mtx":                           "a.mtx: not an RMM log",
		"replay log.csv --capacity lots":         `--capacity: "lots" is not a size`,
		"replay log.csv --capacity 1,5GiB":       "--capacity: ",
		"replay log.csv --capacity 32PiB":        "--capacity: ",
		"replay log.csv --memory log(none/x)":    "none/x",
		"replay log.csv --repeat 0":              "--repeat is 0",
		"replay log.csv --memory pool(max=":      "--memory: ",
		"replay log.csv --html=":                 "--html is empty",
		"replay log.csv --html log.csv":          "--html log.csv is also an input",
		"replay log.csv --html none/x.html":      "--html none/x.html: ",
		"replay log.csv --memory log(log.csv)":   "--memory: the log would replace log.csv",
		"solve a.mtx --html x --out ./x":         "--out and --html are both",
		"solve a.mtx --html a.mtx":               "--html a.mtx is also an input",
		"solve a.mtx --html x --print-config":    "does not solve",
		"devices extra":                          `"extra"`,

		"solve a.mtx --memory log(x) --out ./x":        "--memory: the log would be lost, as x is also an output",
		"solve a.mtx --memory log(x) --html x":         "is also an output",
		"replay log.csv --memory log(x) --html x":      "is also an output",
		"replay log.csv --memory pool --memory arna":   "--memory: ",
		"replay log.csv --device host --capacity 1GiB": "--capacity is for the simulated device",
	} {
		got := weir(strings.Fields(args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Empty(t, got.stdout, args)
		assert.Regexp(t, `\Aweir: [^\n]+\n\z`, got.stderr, args)
		assert.Contains(t, got.stderr, want, args)
	}

	t.Setenv("WEIR_MEMORY", "pol")
	assert.Contains(t, weir("solve", "a.mtx").stderr, "$WEIR_MEMORY: ")
}

func TestLongValuesAreNeverEchoedWhole(t *testing.T) {
	size := testenv.Rounds(20_000, 900_000)
	huge, digits := strings.Repeat("x", size), strings.Repeat("1", size)
	scratch(t, map[string]string{"a.mtx": coordinate + entries})
	check := func(what string, args ...string) {
		got := weir(args...)
		assert.NotEmpty(t, got.stderr, what)
		assert.Less(t, len(got.stderr), 1000, what)
		assert.Less(t, len(got.stdout), 2000, what)
	}
	for _, config := range []string{
		`{"method": "WORD"}`, `{"WORD": 1}`, `{"restart": NUMBER}`, `{"restart": 1.NUMBER}`, `{"tolerance": "WORD"}`, `{"memory": "WORD"}`,
		`{"memory": "pool(max=WORD)"}`, `{"memory": "log(path=WORD)"}`, `{"solver": "WORD"}`, "WORD", "WORD=1", "max_iters=NUMBER",
		"config_version=2, WORD:max_iters=1", "solver=CG, cycle=WORD",
	} {
		require.NoError(t, os.WriteFile("config", []byte(strings.NewReplacer("WORD", huge, "NUMBER", digits).Replace(config)), 0o600))
		check(config, "solve", "a.mtx", "--json", "--config", "config")
	}
	for _, args := range []string{
		"", "help ", "solve ", "solve --", "solve --problem=", "solve a.mtx --tol=", "solve a.mtx --device=", "solve a.mtx --memory=",
		"solve a.mtx --out=", "solve a.mtx --rhs=", "replay ", "replay x --capacity=", "stress --scenario=",
	} {
		check(args, strings.Fields(args+huge)...)
	}
}

func TestHelpHasExamples(t *testing.T) {
	assert.Contains(t, weir().stdout, "weir solve --problem")
	for _, command := range commands {
		name := command(nil).Name()
		got := weir(name, "--help")
		assert.Zero(t, got.code)
		assert.Contains(t, got.stdout, "Examples:\n  weir "+name)
	}
	assert.Equal(t, weir("solve", "--help"), weir("help", "solve"))
	assert.Contains(t, weir("help", "completion", "bash").stdout, "bash")
	assert.Contains(t, weir("completion").stdout, "powershell")
	assert.Contains(t, weir("--version").stdout, "weir version")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, weir("completion", shell).stdout, "__complete", shell)
	}
	assert.Contains(t, weir("__complete", "replay", "--memory", "").stdout, "arena")
	assert.Contains(t, weir("__complete", "solve", "--device", "").stdout, "cuda:0")
}

func TestDevicesListsHostAndSimAndSaysWhyThereIsNoGPU(t *testing.T) {
	report := weir("devices", "--json").object(t, 0)
	listed := report["devices"].([]any)
	name := func(i int) any { return listed[i].(map[string]any)["name"] }
	assert.Equal(t, []any{"host", "sim"}, []any{name(len(listed) - 2), name(len(listed) - 1)})
	assert.Equal(t, name(0), report["auto"])
	if report["auto"] == "host" {
		require.NotEmpty(t, report["no_gpu"])
		assert.Contains(t, weir("devices").stdout, report["no_gpu"].(string)+"\n"+gpuAdvice)
	}
}

// A trigger cancels a job as soon as it writes anything.
type trigger struct {
	strings.Builder
	cancel func()
}

func (w *trigger) Write(p []byte) (int, error) {
	w.cancel()
	return w.Builder.Write(p)
}

func TestAnInterruptClosesEverythingAndReports(t *testing.T) {
	scratch(t, map[string]string{
		"log.csv": logOf("free,0xb,1,0", "allocate,0xa,1000,0"), "x.mtx": "earlier",
		"warns.json": `{"obtain_timings": 1}`,
	})
	for _, args := range []string{
		"solve --problem poisson2d:40 --config warns.json --out x.mtx --html page.html --json",
		"replay log.csv --repeat 1000000000 --html page.html --json",
		"replay log.csv --repeat 1000000000 --memory pool --memory arena --json",
	} {
		for _, early := range []bool{true, false} {
			ctx, cancel := context.WithCancel(t.Context())
			if early {
				cancel()
			}
			var stdout strings.Builder
			stderr := &trigger{cancel: cancel} // at the warning, which comes once the input is read
			code := runContext(ctx, strings.Fields(args), &stdout, stderr)
			report := outcome{code, stdout.String(), stderr.String()}.object(t, 1)
			assert.Equal(t, "cancelled", report["status"], args)
			assert.Equal(t, 0.0, report["leaked_bytes"], args)
		}
	}
	kept, err := os.ReadFile("x.mtx")
	require.NoError(t, err)
	assert.Equal(t, "earlier", string(kept))
	left, _ := filepath.Glob("*")
	assert.Equal(t, []string{"log.csv", "warns.json", "x.mtx"}, left)
}

func TestAnInterruptEndsTheWaitForAPipe(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it opens a pipe by its name in /dev/fd")
	}
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { assert.NoError(t, errors.Join(r.Close(), w.Close())) }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = readFile(ctx, &console{stderr: io.Discard}, fmt.Sprint("/dev/fd/", r.Fd()), func(r io.Reader) ([]byte, error) {
		time.AfterFunc(10*time.Millisecond, cancel)
		return io.ReadAll(r)
	})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAnOutputFileIsWholeOrAsItWas(t *testing.T) {
	scratch(t, map[string]string{"x": "earlier"})
	content := func(err error) func(io.Writer) error {
		return func(w io.Writer) error {
			_, _ = io.WriteString(w, "later")
			return err
		}
	}
	full := errors.New("the disk is full")
	assert.ErrorIs(t, writeFile(t.Context(), "x", content(full)), full)
	assert.ErrorIs(t, writeFile(t.Context(), "new", content(full)), full)
	got, _ := os.ReadFile("x")
	assert.Equal(t, "earlier", string(got))

	require.NoError(t, writeFile(t.Context(), "x", content(nil)))
	got, _ = os.ReadFile("x")
	assert.Equal(t, "later", string(got))
	left, _ := filepath.Glob("*")
	assert.Equal(t, []string{"x"}, left)
}

func TestAnOutputDoesNotReplaceTheFileThatStandardOutputGoesTo(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + "1 1 1\n1 1 2\n", "job.txt": "earlier\n"})
	job, err := os.OpenFile("job.txt", os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer func(was *os.File) { os.Stdout = was }(os.Stdout)
	os.Stdout = job
	assert.Zero(t, run([]string{"solve", "a.mtx", "--out", "job.txt"}, job, io.Discard))
	require.NoError(t, job.Close())
	got, _ := os.ReadFile("job.txt")
	assert.Regexp(t, `(?s)\Aearlier\n.*\n1 1\n5e-01\nconverged`, string(got))
}

func TestAnOutputThatMayNotBeWrittenIsRefusedBeforeTheJob(t *testing.T) {
	scratch(t, map[string]string{"kept": "earlier"})
	assert.Error(t, checkOutput("--out", strings.Repeat("x", 300)))
	require.NoError(t, os.Chmod("kept", 0o400))
	if os.Getuid() != 0 {
		assert.ErrorIs(t, checkOutput("--out", "kept"), os.ErrPermission)
	}
}

func TestAResultThatCannotBePrintedIsAFailure(t *testing.T) {
	_, closed := io.Pipe()
	require.NoError(t, closed.Close())
	assert.Equal(t, 1, run([]string{"devices", "--json"}, closed, io.Discard))
}
