//go:build mpi && linux

package capi_test

// Programs in C, C++, Fortran and Python against the shared libraries. "make clients" builds those and names their prefix.

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/ranks"
)

// libraries returns the prefix, and sets the environment in which a user would build and run a client.
func libraries(t *testing.T) string {
	prefix := os.Getenv("WEIR_C_PREFIX")
	if prefix == "" {
		t.Skip("run by make clients")
	}
	t.Setenv("PKG_CONFIG_PATH", prefix+"/lib/pkgconfig")
	t.Setenv("LD_LIBRARY_PATH", prefix+"/lib")
	t.Setenv("PYTHONPATH", prefix+"/lib/python")
	t.Setenv("SCRATCH", t.TempDir())
	t.Setenv("WEIR_MEMORY", "")
	return prefix
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, out)
	return string(out)
}

func compile(t *testing.T, compiler string, args ...string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "client")
	flags := strings.Fields(run(t, exec.Command("pkg-config", "--cflags", "--libs", "amgxsh", "weir")))
	flags = append(flags, strings.Fields(os.Getenv("CGO_LDFLAGS"))...) // which says where MPICH is
	run(t, exec.Command(compiler, slices.Concat(args, flags, []string{"-Wall", "-Werror", "-lm", "-o", program})...))
	return program
}

// symbols returns the names with a prefix that a library defines, or else those that it needs.
func symbols(t *testing.T, library, prefix string, defined bool) (names []string) {
	f, err := elf.Open(library)
	require.NoError(t, err)
	all, err := f.DynamicSymbols()
	require.NoError(t, err)
	require.NoError(t, f.Close())
	for _, s := range all {
		if strings.HasPrefix(s.Name, prefix) && (s.Section != elf.SHN_UNDEF) == defined {
			names = append(names, s.Name)
		}
	}
	return names
}

func TestTheLibrariesExportWhatTheirHeadersDeclare(t *testing.T) {
	prefix := libraries(t)
	for library, header := range map[string]string{"libamgxsh.so": "amgx_c.h", "libweir.so": "weir.h"} {
		text, err := os.ReadFile(filepath.Join(prefix, "include", header))
		require.NoError(t, err)
		var declared []string
		for _, match := range regexp.MustCompile(`(?m)^\w[\w ]* \*?(\w+)\(`).FindAllSubmatch(text, -1) {
			declared = append(declared, string(match[1]))
		}
		assert.ElementsMatch(t, declared, symbols(t, filepath.Join(prefix, "lib", library), "", true))
	}
	assert.Len(t, symbols(t, prefix+"/lib/libamgxsh.so", "AMGX_", true), 72)
}

func TestClientsInC(t *testing.T) {
	libraries(t)
	run(t, exec.Command(compile(t, "gcc", "-std=c99", "-pedantic", "testdata/serial.c")))

	log := filepath.Join(t.TempDir(), "log.csv")
	t.Setenv("WEIR_MEMORY", "log(path="+log+") > limit(max=1MiB) > pool")
	run(t, exec.Command(compile(t, "gcc", "testdata/memory.c")))
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(text[len(text)-200:]), ",77,"), "the last block is in the log of a stack that was never closed")
}

func TestAClientKeepsItsSignalsAndTraps(t *testing.T) {
	libraries(t)
	program := compile(t, "gcc", "testdata/process.c")
	assert.LessOrEqual(t, strings.Count(run(t, exec.Command(program)), "on the CPU"), 1)
	for end, want := range map[string][2]string{
		"terminate":          {"signal: terminated", "Caught SIGTERM"},
		"crash":              {"signal: segmentation fault", ""},
		"safe_call":          {"exit status 1", "Unknown mode, matrix, vector or solver."},
		"exception_handling": {"exit status 1", "AMGX_vector_set_zero: "},
	} {
		var stderr strings.Builder
		cmd := exec.Command(program, end)
		cmd.Stderr, cmd.Dir = &stderr, t.TempDir()
		assert.ErrorContains(t, cmd.Run(), want[0], end)
		assert.Contains(t, stderr.String(), want[1], end)
		assert.NotContains(t, stderr.String(), "goroutine", end)
	}
}

func TestAClientInFortran(t *testing.T) {
	libraries(t)
	run(t, exec.Command(compile(t, "gfortran", "-ffpe-trap=invalid,zero,overflow", "testdata/client.f90")))
}

func TestAClientInPython(t *testing.T) {
	libraries(t)
	python := strings.TrimSpace(run(t, exec.Command("../scripts/tool", "numpy")))
	assert.NotContains(t, run(t, exec.Command(python, "-B", "testdata/client.py")), "Exception ignored")
}

func TestAClientInCPlusPlusUnderCMake(t *testing.T) {
	prefix, dir := libraries(t), t.TempDir()
	run(t, exec.Command("cmake", "-S", "testdata/cmake", "-B", dir, "-DCMAKE_PREFIX_PATH="+prefix))
	run(t, exec.Command("cmake", "--build", dir))
	assert.Contains(t, run(t, exec.Command(dir+"/client")), "AMGX version")
}

func TestOnlyTheCallersThreadCallsMPI(t *testing.T) {
	calls := "-DCALLS="
	for _, name := range symbols(t, libraries(t)+"/lib/libamgxsh.so", "MPI_", false) {
		calls += "WATCH(" + name + ") "
	}
	require.Contains(t, calls, "MPI_Isend")
	t.Setenv("GOMAXPROCS", "4")
	t.Setenv("GOGC", "1") // so that the scheduler has every occasion to move the caller
	out := run(t, ranks.Command(t.Context(), 3, compile(t, "mpicc", calls, "testdata/ranks.c", "testdata/mpiwatch.c")))
	assert.Len(t, regexp.MustCompile(`watched \d{4,} calls`).FindAllString(out, -1), 3, out)
}
