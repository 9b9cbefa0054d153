//go:build linux && (amd64 || arm64)

package toolkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/errs"
)

func TestAMissingLibraryIsExplained(t *testing.T) {
	t.Setenv("WEIR_NVRTC", filepath.Join(t.TempDir(), "absent.so"))
	_, err := loadNVRTC()
	assert.ErrorIs(t, err, errs.ErrUnsupported)
	assert.ErrorContains(t, err, "needs NVRTC: unsupported operation: $WEIR_NVRTC does not load")

	assert.ErrorContains(t, load("WEIR_UNSET", []string{"libabsent.so"}, nil), "none of [libabsent.so] is installed; set $WEIR_UNSET")

	t.Setenv("WEIR_NVTX", filepath.Join(t.TempDir(), "absent.so"))
	n := loadNVTX()
	require.Nil(t, n)
	assert.NotPanics(t, n.startRange("nothing"))
}

func TestTheArchitectureIsTheNearestThatTheCompilerKnows(t *testing.T) {
	c := Compiler{archs: []int32{75, 80, 86, 90}}
	for capability, want := range map[int]int{70: 75, 75: 75, 89: 86, 120: 90} {
		assert.Equal(t, want, c.Arch(capability))
	}
}

// profiler is a tool as NVTX loads one. It fills in the table of the core module,
// whose places 5 and 7 are nvtxRangeStartA and nvtxRangeEnd.
const profiler = `
#include <stdio.h>
static char heard[256], *end = heard;
static unsigned long long last = 1ull << 40;
const char *profiler_heard(void) { return heard; }
static unsigned long long on_start(const char *name) { end += sprintf(end, "start %s; ", name); return ++last; }
static void on_end(unsigned long long id) { end += sprintf(end, "end %llx; ", id); }
int InitializeInjectionNvtx2(const void *(*exports)(unsigned)) {
  const struct { size_t size; int (*table)(int module, void ****slots, unsigned *count); } *callbacks = exports(1);
  void ***slots;
  unsigned count;
  callbacks->table(1, &slots, &count);
  *slots[5] = on_start, *slots[7] = on_end;
  return 1;
}`

func TestRangesReachAProfilerThroughTheRealLibrary(t *testing.T) {
	if os.Getenv("WEIR_NVTX") == "" {
		t.Skip(`set WEIR_NVTX to a real NVTX library, or run "make binding"`)
	}
	if os.Getenv("NVTX_INJECTION64_PATH") == "" { // the library reads C's environment, which is fixed at the start
		tool := filepath.Join(t.TempDir(), "profiler.so")
		cc := exec.Command("cc", "-shared", "-fPIC", "-o", tool, "-x", "c", "-")
		cc.Stdin = strings.NewReader(profiler)
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env = append(os.Environ(), "NVTX_INJECTION64_PATH="+tool)
		for _, cmd := range []*exec.Cmd{cc, again} {
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		return
	}
	endFirst, endSecond := StartRange("load"), StartRange("de\x00code")
	endFirst()
	endFirst()
	done := make(chan struct{})
	go func() { endSecond(); close(done) }()
	<-done

	var heard func() string
	require.NoError(t, load("NVTX_INJECTION64_PATH", nil, map[string]any{"profiler_heard": &heard}))
	assert.Equal(t, "start load; start de code; end 10000000001; end 10000000002; ", heard())
}
