// Package layout_test checks what a program takes on when it depends on Weir.
package layout_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
	_ "github.com/weir/weir/mr/pool" // so that a change to its imports is never answered from the test cache
)

const module = "github.com/weir/weir"

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = data.Root(t), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

func TestThePoolLinksNoSolverSimulatorOrCommandLine(t *testing.T) {
	linked := strings.Fields(string(goCommand(t, "list", "-deps", "./mr/pool")))
	require.Contains(t, linked, module+"/stream")
	for _, tree := range []string{module + "/solver", module + "/sim", module + "/cmd", "gonum.org", "github.com/spf13", "testing"} {
		for _, pkg := range linked {
			assert.False(t, strings.HasPrefix(pkg+"/", tree+"/"), "mr/pool links %s", pkg)
		}
	}
}

// The tiers of docs/architecture.md, from the top. A package is in the tier of the longest path that leads to it.
var tiers = [][]string{
	{"cmd", "capi", "examples", "stress", "mr/inspect", "mr/mrtest", "solver/internal/gpubench"},
	{"internal/report", "internal/trace"},
	{"solver/amgx", "solver/partition"},
	{"solver"},
	{"solver/internal/amg"},
	{"solver/internal/krylov", "solver/internal/eigen", "solver/internal/coarsen", "solver/internal/relax", "solver/internal/dense", "solver/internal/sparselu", "solver/internal/split"},
	{"solver/internal/method"},
	{"solver/internal/linop"},
	{"solver/internal/dist"},
	{"solver/internal/local"},
	{"solver/internal/peer"},
	{"solver/internal/ops", "solver/internal/csr"},
	{"solver/internal/direct"},
	{"solver/internal/order"},
	{"solver/internal/work"},
	{"sparse", "comm", "internal/alltoall"},
	{"ipc"},
	{"mr/stack", "buffer", "scalar"},
	{"mr"},
	{"sim"},
	{"stream"},
	{"device"},
	{"internal/core"},
	{"internal/cuda", "internal/host"},
	{"internal/driver", "internal/errs", "internal/hostmem", "internal/text"},
}

func tierOf(pkg string) (tier int, ok bool) {
	for dir := strings.TrimPrefix(pkg, module+"/"); dir != "."; dir = path.Dir(dir) {
		if tier = slices.IndexFunc(tiers, func(names []string) bool { return slices.Contains(names, dir) }); tier >= 0 {
			return tier, true
		}
	}
	return 0, false
}

func TestImportsPointDown(t *testing.T) {
	for line := range strings.Lines(string(goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./..."))) {
		pkg, imports, _ := strings.Cut(line, " ")
		own, ok := tierOf(pkg)
		if !ok {
			assert.True(t, strings.HasPrefix(pkg, module+"/internal/test/"), "%s is in no tier", pkg)
			continue
		}
		for _, imported := range strings.Fields(imports) {
			if tier, ok := tierOf(imported); ok {
				assert.LessOrEqual(t, own, tier, "%s imports %s", pkg, imported)
				assert.False(t, imported == module+"/sim" && own > 0, "%s links the simulator", pkg)
			}
		}
	}
}

func TestTheCLibrariesUseOnlyThePublicAPI(t *testing.T) {
	imports := strings.Fields(string(goCommand(t, "list", "-tags", "mpi", "-f", `{{join .Imports " "}}`, "./capi/...")))
	require.Contains(t, imports, module+"/mr")
	for _, imported := range imports {
		assert.False(t, strings.HasPrefix(imported, module+"/internal/"), "capi imports %s", imported)
	}
}

// Go instantiates the methods of every generic type that a package can reach through imported
// fields. For the simulator's B-trees that is seconds of compiling, in each package of a user's tests.
func TestUsingTheSimulatorDoesNotRecompileItsContainers(t *testing.T) {
	archive := strings.TrimSpace(string(goCommand(t, "list", "-export", "-f", "{{.Export}}", "./internal/test/testenv")))
	compiled, err := os.ReadFile(archive)
	require.NoError(t, err)
	require.True(t, bytes.Contains(compiled, []byte("sim.GPU")), "the archive names the types that it uses")
	assert.False(t, bytes.Contains(compiled, []byte("span.(*Map[")), "sim.GPU leads to a span.Map")
}

// "go install" refuses a module that has either.
func TestTheModuleReplacesAndExcludesNothing(t *testing.T) {
	var file struct {
		Module           struct{ Path string }
		Replace, Exclude []any
	}
	require.NoError(t, json.Unmarshal(goCommand(t, "mod", "edit", "-json"), &file))
	assert.Equal(t, module, file.Module.Path)
	assert.Empty(t, file.Replace)
	assert.Empty(t, file.Exclude)
}
