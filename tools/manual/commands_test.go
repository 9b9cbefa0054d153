package manual_test

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/google/shlex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/mr/track"
)

const (
	matrix = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2\n2 1 -1\n2 2 2\n"
	vector = "%%MatrixMarket matrix array real general\n2 1\n1\n1\n"
	// A structure of one node, which has three unknowns.
	structure = "%%MatrixMarket matrix coordinate real general\n3 3 3\n1 1 1\n2 2 2\n3 3 3\n"
	node      = "%%MatrixMarket matrix array real general\n1 3\n1\n2\n3\n"
)

// standIns are the files that the pages take a reader to have.
var standIns = map[string]string{
	"matrix.mtx": matrix, "bar.mtx": matrix, "b.mtx": vector, "rigid_modes.mtx": vector,
	"beam.mtx": structure, "mass.mtx": structure, "nodes.mtx": node,
	"run.csv": "Thread,Time,Action,Pointer,Size,Stream\n1,0,allocate,0x100,8,0\n1,0,free,0x100,8,0\n",
	"FGMRES_AGGREGATION.json": `{"config_version": 2, "solver": {"scope": "main", "solver": "FGMRES", "monitor_residual": 1,
		"preconditioner": {"scope": "amg", "solver": "AMG", "algorithm": "AGGREGATION", "selector": "SIZE_2", "max_iters": 1}}}`,
}

// brief follows each subcommand's own flags, and so overrules them.
var brief = map[string][]string{"stress": {"--duration", "1ms"}, "replay": {"--repeat", "1"}}

var problem = regexp.MustCompile(`^((poisson|aniso)\w+):\d+$`)

// weir is the path of the command.
type weir string

// run runs a small version of a command among the stand-ins, with input in a file of that name.
func (w weir) run(t *testing.T, exit int, input string, env []string, args ...string) string {
	t.Helper()
	for i, arg := range args {
		args[i] = strings.ReplaceAll(problem.ReplaceAllString(arg, "$1:9"), "cuda:0", "sim")
	}
	cmd := exec.Command(string(w), append(args, brief[args[0]]...)...)
	cmd.Dir, cmd.Env = t.TempDir(), slices.Concat(os.Environ(), []string{"WEIR_MEMORY="}, env)
	write(t, cmd.Dir, "input", input)
	for name, content := range standIns {
		write(t, cmd.Dir, name, content)
	}
	out, err := cmd.CombinedOutput()
	assert.Equal(t, exit, cmd.ProcessState.ExitCode(), "weir %q: %v\n%s", args, err, out)
	return string(out)
}

// shell runs one line of a shell block if it is weir's, and otherwise checks what it names.
func (w weir) shell(t *testing.T, line string) {
	args, err := shlex.Split(line)
	require.NoError(t, err)
	if len(args) > 0 && args[0] == "export" {
		args = args[1:]
	}
	var env []string
	for ; len(args) > 0 && strings.Contains(args[0], "="); args = args[1:] {
		env = append(env, args[0])
		if spec, ok := strings.CutPrefix(args[0], "WEIR_MEMORY="); ok {
			assert.NoError(t, stack.Check(spec))
		}
	}
	if len(args) == 0 {
		return
	}
	exit := 0
	if strings.Contains(line, "# exits 1") {
		exit = 1
	}
	// Under mpirun too, as one rank.
	at := slices.IndexFunc(args, func(arg string) bool { return arg == "weir" || arg == "./weir" || arg == "./cmd/weir" })
	switch {
	case at >= 0 && (args[0] != "go" || args[1] == "run"):
		w.run(t, exit, "", env, args[at+1:]...)
	case args[0] == "make":
		checkTarget(t, args[1])
	case strings.HasPrefix(line, "go tool pprof "):
		checkSampleTypes(t, args)
	case args[0] == "go":
		checkPackages(t, args)
	case args[0] == "cc":
		checkLibraries(t, line)
	default:
		assert.Contains(t, []string{"nvcc", "mpirun", "tar", "weir-gpu/run", "./server"}, args[0], "no test reads this command")
	}
}

func checkTarget(t *testing.T, target string) {
	t.Helper()
	assert.True(t, strings.Contains(sources(t, `^Makefile$`)["Makefile"], "\n"+target+":"), "the Makefile has no target %s", target)
}

// checkLibraries looks for those that a line asks of pkg-config.
func checkLibraries(t *testing.T, line string) {
	_, names, ok := strings.Cut(line, "$(pkg-config --cflags --libs ")
	require.True(t, ok, "the line does not use pkg-config")
	names, _, _ = strings.Cut(names, ")")
	for name := range strings.FieldsSeq(names) {
		assert.True(t, exists(t, "capi/lib/pkgconfig/"+name+".pc"), "there is no library %s", name)
	}
}

func checkPackages(t *testing.T, args []string) {
	dir := "."
	if args[1] == "-C" {
		dir = args[2]
	}
	for _, arg := range args {
		path, _, _ := strings.Cut(strings.Replace(arg, module, ".", 1), "@")
		assert.True(t, !strings.HasPrefix(path, "./") || exists(t, dir+"/"+strings.TrimSuffix(path, "...")), "there is no package %s", arg)
	}
}

// checkSampleTypes stands in for pprof, which takes the go command a long time to build.
func checkSampleTypes(t *testing.T, args []string) {
	tracker, err := track.New(mr.NewDevice(testenv.Host(t)), track.Options{})
	var file bytes.Buffer
	require.NoError(t, testenv.Keep(t, tracker, err).WriteProfile(&file))
	p, err := profile.Parse(&file)
	require.NoError(t, err)
	for _, arg := range args {
		if name, ok := strings.CutPrefix(arg, "-sample_index="); ok {
			_, err := p.SampleIndexByName(name)
			assert.NoError(t, err)
		}
	}
}

func TestCommandsRunAndFilesLoad(t *testing.T) {
	w := weir(build(t, "build", "./cmd/weir"))
	for _, p := range pieces(t, "sh") {
		for line := range strings.Lines(p.text) {
			t.Run(p.page+" "+strings.TrimSpace(line), func(t *testing.T) { w.shell(t, line) })
		}
	}
	for _, p := range pieces(t, "json") {
		t.Run(p.page+" config", func(t *testing.T) { w.run(t, 0, p.text, nil, "solve", "--problem", "poisson2d:9", "--config", "input") })
	}
	for _, p := range pieces(t, plain) {
		switch {
		case strings.HasPrefix(p.text, "%%MatrixMarket"):
			w.run(t, 0, p.text, nil, "solve", "input")
		case strings.HasPrefix(p.text, "Thread,"):
			w.run(t, 1, p.text, nil, "replay", "input") // the log ends in a request that fails
		}
	}

	var help string
	for _, command := range []string{"solve", "eigen", "replay", "stress", "devices", "completion"} {
		help += w.run(t, 0, "", nil, "help", command)
	}
	help += w.run(t, 0, "", nil, "help")
	flag := regexp.MustCompile(`--[a-z-]+`)
	for _, p := range pieces(t, span) {
		if strings.HasPrefix(p.text, "weir ") || strings.HasPrefix(p.text, "--") {
			for _, name := range flag.FindAllString(p.text, -1) {
				assert.True(t, strings.Contains(help, name+" "), "%s names %s, which is no flag", p.page, name)
			}
		}
	}
}

func TestTheTargetsAndPackagesInTheTextExist(t *testing.T) {
	for _, p := range pieces(t, span) {
		switch args := strings.Fields(p.text); {
		case len(args) > 1 && args[0] == "make":
			checkTarget(t, args[1])
		case len(args) > 1 && args[0] == "go":
			checkPackages(t, args)
		}
	}
}

func TestStackSpecsLoad(t *testing.T) {
	// One line that has a layer over another, or a key and its value. An ellipsis stands for any size.
	spec, count := regexp.MustCompile(`^"?([a-z]+(\(.*\))? > [a-z][^"]*|[a-z]+\([a-z]+=.*\))"?$`), 0
	for _, p := range slices.Concat(pieces(t, span), pieces(t, plain)) {
		if m := spec.FindStringSubmatch(strings.TrimSpace(p.text)); m != nil {
			assert.NoError(t, stack.Check(strings.ReplaceAll(m[1], "…", "1MiB")), "%s shows %s", p.page, p.text)
			count++
		}
	}
	assert.Greater(t, count, 10)
}
