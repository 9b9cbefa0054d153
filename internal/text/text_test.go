package text_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/text"
	"github.com/weir/weir/internal/text/cite"
)

func read(t *testing.T, r io.Reader) ([]string, *text.Lines) {
	lines, err := text.NewLines(r)
	require.NoError(t, err)
	var got []string
	for line, ok := lines.Next(); ok; line, ok = lines.Next() {
		got = append(got, string(line))
	}
	return got, lines
}

func zip(t *testing.T, s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, s)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

func TestEveryEncodingGivesTheSameLines(t *testing.T) {
	for name, file := range map[string]string{
		"lf": "ab\n\nc\n", "crlf": "ab\r\n\r\nc\r\n", "cr": "ab\r\rc\r", "unfinished": "ab\n\nc",
		"mark": "\xef\xbb\xbfab\n\nc\n", "gzip": zip(t, "\xef\xbb\xbfab\n\nc\n"),
		"utf-16": "\xff\xfea\x00b\x00\n\x00\n\x00c\x00\n\x00",
	} {
		got, lines := read(t, iotest.OneByteReader(strings.NewReader(file)))
		assert.Equal(t, []string{"ab", "", "c"}, got, name)
		assert.Equal(t, 3, lines.Number(), name)
		assert.Equal(t, name == "unfinished", lines.Unfinished(), name)
		assert.NoError(t, lines.Err(), name)
	}
}

func TestFailuresAreReported(t *testing.T) {
	_, lines := read(t, strings.NewReader("a\n"+strings.Repeat("x", text.MaxLine+1)))
	assert.EqualError(t, lines.Err(), "line 2 is longer than the limit of 16 MiB")

	packed := zip(t, "one\ntwo\n")
	_, lines = read(t, strings.NewReader(packed[:len(packed)-3]))
	assert.ErrorIs(t, lines.Err(), io.ErrUnexpectedEOF)

	_, err := text.NewLines(iotest.ErrReader(io.ErrClosedPipe))
	assert.ErrorIs(t, err, io.ErrClosedPipe)
	_, err = text.NewLines(nil)
	assert.ErrorContains(t, err, "nil")
}

func TestSmallFilesAreReadWholeUpToALimit(t *testing.T) {
	all, err := text.ReadAll(strings.NewReader("é\r\néx"), 1024)
	require.NoError(t, err)
	assert.Equal(t, "é\néx\n", string(all))
	line, column := cite.Position(all, int64(bytes.IndexByte(all, 'x')+1))
	assert.Equal(t, [2]int{2, 2}, [2]int{line, column})

	_, err = text.ReadAll(strings.NewReader(strings.Repeat("\n", 2000)), 1024)
	assert.ErrorContains(t, err, "limit of 1 KiB")
}
