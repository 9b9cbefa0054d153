//go:build linux && (amd64 || arm64)

package cuda

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

//go:embed testdata/standin.c
var standInSource string

// standIn is a shared library that takes libcuda's place. See testdata/standin.c.
type standIn struct {
	path       string
	reset      func()
	transcript func() string
	reply      func(name string, value uint64)
	lack       func(name string)
}

// replies are what calls return and store, by the name of the function or parameter.
type replies map[string]uint64

func buildLibrary(t *testing.T, source string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "libcuda.so.1")
	require.NoError(t, findHeaders(t).compile(source, "-shared", "-fPIC", "-o", path))
	return path
}

func newStandIn(t *testing.T) *standIn {
	t.Helper()
	forms := findHeaders(t).forms(t)
	paramName := regexp.MustCompile(`(\w+)\s*(?:,|$)`)
	var functions, lookups strings.Builder
	for _, p := range prototypes {
		params := forms[p.name].params
		fmt.Fprintf(&functions, "static CUresult stand_%s(%s) {\nBEGIN(%[1]q);\n", p.name, params)
		for _, m := range paramName.FindAllStringSubmatch(params, -1) {
			fmt.Fprintf(&functions, "ECHO(%s);\n", m[1])
		}
		fmt.Fprintf(&functions, "#ifdef THEN_%s\nTHEN_%[1]s;\n#endif\nEND();\n}\n", p.name)
		fmt.Fprintf(&lookups, "if (!strcmp(name, %q)) return stand_%[1]s;\n", p.name)
	}
	s := &standIn{path: buildLibrary(t, fmt.Sprintf("%s%sstatic void *find(const char *name) {\n%sreturn NULL;\n}\n", standInSource, &functions, &lookups))}
	handle, err := purego.Dlopen(s.path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	require.NoError(t, err)
	purego.RegisterLibFunc(&s.reset, handle, "standin_reset")
	purego.RegisterLibFunc(&s.transcript, handle, "standin_transcript")
	purego.RegisterLibFunc(&s.reply, handle, "standin_reply")
	purego.RegisterLibFunc(&s.lack, handle, "standin_lack")
	return s
}

// expect starts a new transcript.
func (s *standIn) expect(all ...replies) {
	s.reset()
	for _, r := range all {
		for name, value := range r {
			s.reply(name, value)
		}
	}
}

// calls returns the transcript, a call to a line.
func (s *standIn) calls() []string {
	return strings.FieldsFunc(s.transcript(), func(r rune) bool { return r == '\n' })
}

func (s *standIn) load(t *testing.T) Table {
	t.Helper()
	s.expect()
	table, err := load(s.path)
	require.NoError(t, err)
	return table
}

// card is the second of two. Its handle is not its ordinal, so that one cannot pass for the other.
var card = replies{"count": 2, "device": 7, "bytes": 80 << 30, "driverVersion": 12040, "pctx": 0xc0_0000_0001}

func (s *standIn) open(t *testing.T, quirks replies) *Backend {
	t.Helper()
	table := s.load(t)
	s.expect(card, quirks)
	b, err := Open(table, "cuda", 1)
	require.NoError(t, err)
	b.pinned.limit = 0 // the stand-in pins nothing
	t.Cleanup(func() {
		s.expect()
		require.NoError(t, b.Close())
	})
	return b
}

// inContext is the transcript of an operation that makes these calls.
func inContext(calls ...string) []string {
	return append(append([]string{"cuCtxPushCurrent ctx=0xc000000001"}, calls...), "cuCtxPopCurrent pctx=out")
}

// unspoiling is that of one which must not spoil a capture.
func unspoiling(calls ...string) []string {
	const exchange = "cuThreadExchangeStreamCaptureMode *mode="
	return inContext(append(append([]string{exchange + "2"}, calls...), exchange+"0")...)
}
