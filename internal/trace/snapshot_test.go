package trace

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"testing"

	pickle "github.com/kisielk/og-rek"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sampleSnapshot was pickled by CPython, with the keys that PyTorch writes. Its history, on device 1,
// begins with two blocks live, has a free that waits for another stream, and ends out of memory.
//
//go:embed testdata/snapshot.pickle
var sampleSnapshot []byte

func pickled(t testing.TB, v any) []byte {
	var b bytes.Buffer
	require.NoError(t, pickle.NewEncoder(&b).Encode(v))
	return b.Bytes()
}

func TestASnapshotIsReadWithTheBlocksFromBeforeItsHistory(t *testing.T) {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(sampleSnapshot)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	for _, file := range [][]byte{sampleSnapshot, compressed.Bytes()} {
		log, err := Read(bytes.NewReader(file))
		require.NoError(t, err)
		assert.Equal(t, []Block{
			{Size: 1000, To: 4}, {Size: 4<<20 - 8}, {Size: 3 << 20, From: 2, To: 7, Stream: 1, FreedOn: 1}, {Size: 2 << 20, From: 6, Stream: 1},
			{Size: 5 << 30, From: 8},
		}, log.Blocks())
		assert.Equal(t, []string{"0x0", "0x55aa10"}, log.Streams())
		assert.Equal(t, []int{4, 9<<20 - 8, 5<<30 + 6<<20 - 8}, []int{log.Allocations, log.PeakLiveBytes, log.NeededBytes})
		assert.Equal(t, []string{"line 0: the blocks that were live before the history began are allocated first (2 in all)"}, log.Warnings)
	}
}

func traceEntry(action string, addr, size any) dict {
	return dict{"action": action, "addr": addr, "size": size, "stream": 0}
}

func TestSnapshotsOfOtherShapes(t *testing.T) {
	segment := dict{"address": 4096, "stream": 0, "blocks": []any{
		dict{"size": 512, "state": "active_allocated"}, dict{"size": 512, "state": "inactive"}, dict{"size": 1024, "state": "active_pending_free"},
	}}
	twice := []any{traceEntry("alloc", 1, 100), traceEntry("free_requested", 1, 100), traceEntry("alloc", 2, 70)}
	for _, c := range []struct {
		snapshot any
		peak     int
		warning  string
	}{
		{[]any{segment}, 1536, "no history"},
		{dict{"segments": []any{segment}, "device_traces": []any{[]any{}}}, 1536, "no history"},
		{dict{"device_traces": []any{twice[2:], twice}}, 100, "that of device 1"},
	} {
		log, err := Read(bytes.NewReader(pickled(t, c.snapshot)))
		require.NoError(t, err)
		assert.Equal(t, c.peak, log.PeakLiveBytes)
		require.Len(t, log.Warnings, 1)
		assert.Contains(t, log.Warnings[0], c.warning)
	}
}

func TestAPickleThatIsNoSnapshotSaysWhy(t *testing.T) {
	history := func(entry any) []byte { return pickled(t, dict{"device_traces": []any{[]any{entry}}}) }
	for says, file := range map[string][]byte{
		"cut off":                              sampleSnapshot[:300],
		"not a PyTorch memory snapshot":        pickled(t, pickle.Call{Callable: pickle.Class{Module: "builtins", Name: "print"}, Args: pickle.Tuple{"hello"}}),
		"holds Python objects":                 []byte("\x80\x02cm\nC\n)\x81."),
		`line 1: the trace entry has no "size`: history(traceEntry("alloc", 1, -5)),
		`has no "addr"`:                        history(traceEntry("free_completed", "0x10", 5)),
		`has no "action"`:                      history([]any{}),
		"at a null address":                    history(traceEntry("alloc", 0, 5)),
		`segment 1 has no "address"`:           pickled(t, []any{1, 2}),
		"no allocations":                       history(traceEntry("snapshot", 0, 0)),
	} {
		_, err := Read(bytes.NewReader(file))
		assert.ErrorContains(t, err, says)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(sampleSnapshot)
	f.Fuzz(func(t *testing.T, file []byte) {
		if log, err := Read(bytes.NewReader(file)); err == nil {
			require.GreaterOrEqual(t, log.NeededBytes, log.PeakLiveBytes)
			require.GreaterOrEqual(t, log.Allocations+1, len(log.Blocks()))
		}
	})
}
