//go:build linux && (amd64 || arm64)

package testenv_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
)

// countingDriver has one card, does nothing, and says when it makes a context.
const countingDriver = `
#include <string.h>
#include <unistd.h>
static int users;
static int nothing(void) { return 0; }
static int count(int *n) { return *n = 1, 0; }
static int retain(long *context) { return *context = 1, users++ == 0 && write(1, "a new context\n", 14) < 0; }
static int release(void) { return users--, 0; }
int cuGetProcAddress_v2(const char *name, void **function) {
  *function = !strcmp(name, "cuDeviceGetCount") ? (void *)count
            : !strcmp(name, "cuDevicePrimaryCtxRetain") ? (void *)retain
            : !strcmp(name, "cuDevicePrimaryCtxRelease") ? (void *)release : (void *)nothing;
  return 0;
}`

func TestAProcessMakesOneContextHoweverOftenItOpensTheCard(t *testing.T) {
	if os.Getenv("WEIR_COUNTING_DRIVER") != "" {
		for range 5 {
			t.Run("", func(t *testing.T) { require.Equal(t, "cuda:0", testenv.GPU(t).String()) })
		}
		return
	}
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("this needs a C compiler")
	}
	dir := t.TempDir()
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", filepath.Join(dir, "libcuda.so.1"), "-x", "c", "-")
	cc.Stdin = strings.NewReader(countingDriver)
	out, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", out)

	again := exec.Command(os.Args[0], "-test.run", t.Name())
	again.Env = append(os.Environ(), "WEIR_COUNTING_DRIVER=1", "WEIR_TEST_DEVICE=cuda:0", "LD_LIBRARY_PATH="+dir)
	out, err = again.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, 1, strings.Count(string(out), "a new context"))
}
