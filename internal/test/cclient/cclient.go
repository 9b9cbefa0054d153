//go:build linux && cgo

// Package cclient runs a C client of capi/testdata inside a test binary that exports the library's functions.
// That takes a second, where building the shared library would compile all of Weir again.
package cclient

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
)

// Run compiles a client with $CC, and requires that its main returns 0. The client prints its own failures.
func Run(t *testing.T, source string, flags ...string) {
	t.Helper()
	dir := t.TempDir()
	for _, folder := range []string{"include", "testdata"} { // Go's test cache knows only the files that the test itself reads
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(data.Root(t), "capi", folder))))
	}
	object := filepath.Join(dir, "client.so")
	args := []string{"-shared", "-fPIC", "-Wall", "-Werror", "-Dmain=client", "-o", object, filepath.Join(dir, source), "-lm"}
	out, err := exec.Command(cmp.Or(os.Getenv("CC"), "cc"), append(args, flags...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	library, err := purego.Dlopen(object, purego.RTLD_NOW)
	require.NoError(t, err)
	var client func() int32
	purego.RegisterLibFunc(&client, library, "client")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.Zero(t, client(), "%s failed", source)
}
