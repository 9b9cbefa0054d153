package trace

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
)

const sample = header + `
7,22:30:49.650739,allocate,0x7f141ba00000,1024,0x0
7,22:30:49.650740,allocate,(nil),0,0
8,22:30:49.650741,allocate,0x7f141bb00000,2500000,0x55aa10
7,22:30:49.650742,free,0x7f141ba00000,1024,0x55aa10
7,22:30:49.650743,free,(nil),0,0
7,22:30:49.650744,allocate,0x7f141ba00000,300,0x2
8,22:30:49.650745,free,0x7f141ba00000,300,0x2
8,22:30:49.650746,free,0x7f141bb00000,2500000,0x55aa10
`

func read(t testing.TB, file string) *Log {
	t.Helper()
	log, err := Read(strings.NewReader(file))
	require.NoError(t, err, file)
	return log
}

// logOf writes a log from lines of "action,pointer,size,stream".
func logOf(lines ...string) string {
	return header + "\n1,00:00:00.000000," + strings.Join(lines, "\n1,00:00:00.000000,") + "\n"
}

func zip(s string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

func replacing(pattern, with string) func(string) string {
	return func(s string) string { return regexp.MustCompile(pattern).ReplaceAllString(s, with) }
}

func TestFreesAreMatchedAndStreamsKeptApart(t *testing.T) {
	log := read(t, sample)
	assert.Equal(t, []event{
		{1024, 1, 0, 0}, {0, emptySlot, 0, 0}, {2500000, 2, 1, 1}, {^1024, 1, 1, 0},
		{^0, emptySlot, 0, 0}, {300, 1, 2, 2}, {^300, 1, 3, 2}, {^2500000, 2, 1, 1},
	}, log.events)
	assert.Equal(t, []string{"0x0", "0x55aa10", `0x2 of thread "7"`, `0x2 of thread "8"`}, log.streams)
	assert.Equal(t, 4, log.Allocations)
	assert.Equal(t, 2501024, log.PeakLiveBytes)
	assert.Empty(t, log.Warnings)
}

var spellings = map[string]func(string) string{
	"gzip":         zip,
	"upper case":   strings.ToUpper,
	"no last end":  strings.TrimSpace,
	"crlf":         replacing("\n", "\r\n"),
	"mark":         replacing(`\A`, "\uFEFF"),
	"titles":       replacing(`\A`, "sep=,\nMemory log, run 3,,,,\n\n"),
	"semicolons":   replacing(",", ";"),
	"tabs":         replacing(",", "\t"),
	"spaces":       replacing(",", " , "),
	"quotes":       replacing(`[^,\n]+`, `"$0"`),
	"empty rows":   replacing("\n", "\n,,,,,\n\n"),
	"more columns": replacing(`(?m)^.+$`, "x,$0,,"),
	"reordered":    replacing(`(?m)^(.*?),(.+)$`, "$2,$1"),
	"times":        replacing(`22:30:49\.\d+`, "30:49.7"),
	"windows":      replacing(`0x7f`, "00007F"),
	"null as zero": replacing(`\(nil\)`, "0x0"),
	"thousands":    strings.NewReplacer("1024", `"1,024"`, "2500000", `"2,500,000.00"`).Replace,
	"european":     strings.NewReplacer(",", ";", "1024", "1.024", "2500000", "2\u00a0500\u00a0000", "300", "300,00").Replace,
	"floats":       strings.NewReplacer("1024", "1024.0", "2500000", "2.500000000E+06", ",0\n", ",0.0\n").Replace,
	"two headers":  replacing(`0x2\n`, "${0}"+header+"\n"),
	"remarks":      replacing(`\n7,(.*650739)`, "\n# a remark\n#N/A,$1"),
	"zeroed tail":  replacing(`\z`, "\x00\x00\x00"),
}

func TestEverySpellingGivesTheSameLog(t *testing.T) {
	want := read(t, sample)
	for name, respell := range spellings {
		log := read(t, respell(sample))
		assert.Equal(t, want.events, log.events, name)
		assert.Equal(t, want.streams, log.streams, name)
		assert.Empty(t, log.Warnings, name)
	}
}

func TestALogCutAnywhereGivesWhatCameBefore(t *testing.T) {
	want := read(t, sample)
	first := strings.Index(sample, "0x0\n") + 4
	for cut := first; cut < len(sample); cut++ {
		log := read(t, sample[:cut])
		whole := strings.Count(sample[:cut+1], "\n") - 1
		if len(log.events) > whole { // the stream was cut, and what is left of it could be a stream
			assert.Regexp(t, `,0(x[0-9a-f]+)?$`, sample[:cut])
			continue
		}
		assert.Equal(t, want.events[:whole], log.events, sample[:cut])
		assert.Equal(t, sample[cut] != '\n' && sample[cut-1] != '\n', len(log.Warnings) == 1, sample[:cut])
	}
	log := read(t, sample[:len(sample)-3])
	assert.Equal(t, []string{"line 9: skipped the last line, which is cut off"}, log.Warnings)

	packed := zip(string(generate(2000)))
	log = read(t, packed[:len(packed)/2])
	assert.Greater(t, log.Allocations, 100)
	assert.Contains(t, strings.Join(log.Warnings, ""), "the compressed file is cut off")
}

func TestALogBegunAnywhereSkipsTheFreesThatItCannotMatch(t *testing.T) {
	_, tail, _ := strings.Cut(sample, "0x7f14")
	log := read(t, tail)
	assert.Equal(t, 3, log.Allocations)
	assert.Equal(t, 2500300, log.PeakLiveBytes)
	require.Len(t, log.Warnings, 2)
	assert.Contains(t, log.Warnings[0], "line 2: the log starts without a header")
	assert.Contains(t, log.Warnings[1], "line 4: skipped a free with no allocation before it")
}

func TestOdditiesAreMendedWithOneWarningEach(t *testing.T) {
	log := read(t, logOf("allocate,0xa,10,0", "allocate,0xa,20,0", "allocate failure,(nil),99,0", "allocate,0xa,30,0", "free,0xa,5,0"))
	assert.Equal(t, []event{{10, 1, 0, 0}, {^10, 1, 0, 0}, {20, 1, 0, 0}, {^20, 1, 0, 0}, {30, 1, 0, 0}, {^30, 1, 0, 0}}, log.events)
	assert.Equal(t, []string{
		"line 3: a live pointer is allocated again, so its free is taken to be lost (2 in all)",
		"line 6: a free has another size than its allocation, whose size is used (1 in all)",
		"line 4: skipped a failed request that the program went on from (1 in all)",
	}, log.Warnings)
}

func TestTheFailureThatEndedTheRunIsKept(t *testing.T) {
	log := read(t, logOf("allocate,0xa,10,0", "allocate failure,(nil),18446744073709551615,0x7", "free,0xa,10,0"))
	assert.Equal(t, []event{{10, 1, 0, 0}, {1<<63 - 1, 2, 1, 1}, {^10, 1, 0, 0}}, log.events)
	assert.Equal(t, origin{line: 3, record: 2}, log.origins[1])
	assert.Equal(t, 1, log.Allocations)
	assert.Empty(t, log.Warnings)
}

var badLogs = []struct{ file, want string }{
	{"", "not an RMM log"},
	{strings.Repeat("words\n", 200), "not in the first 100 lines"},
	{header + "\n", "the log has no allocations"},
	{"Action,Pointer,Size\n", `line 1: the header has no column "stream"`},
	{logOf("allocate,0xa", "free,0xa,1,0"), "line 2: the line has too few fields: 4, not 6"},
	{logOf("malloc,0xa,1,0"), `line 2: the action is "malloc"`},
	{logOf("allocate,1.4E+14,1,0"), `line 2: the pointer "1.4E+14" is not a hexadecimal address`},
	{logOf("allocate,0xa,1,main"), `line 2: the stream "main" is not a hexadecimal address`},
	{logOf("allocate,(nil),1,0"), "line 2: an allocation of 1 bytes has a null pointer"},
	{logOf("allocate,0xa,-1,0"), `line 2: the size "-1" is not a whole number of bytes`},
	{logOf("allocate,0xa,1.55e1,0"), "is not a whole number of bytes"},
	{logOf("allocate,0xa,1.07374E+11,0"), "has been rounded by a spreadsheet"},
	{logOf("allocate,0xa,256.000,0"), "could have decimals or thousands"},
	{logOf("allocate,0xa,1,024,0x0"), `line 2: the line has more fields than the header`},
	{logOf("allocate,0xa,9223372036854775807,0", "allocate,0xb,1,0"), "line 3: more bytes are live"},
}

func TestBadLogsNameTheLineAndTheCause(t *testing.T) {
	for _, c := range badLogs {
		_, err := Read(strings.NewReader(c.file))
		assert.ErrorContains(t, err, c.want)
		if !strings.Contains(c.file, "main") { // no cut explains a fault before the last field
			_, err = Read(strings.NewReader(strings.TrimSpace(c.file)))
			assert.ErrorContains(t, err, c.want)
		}
	}
	_, err := Read(io.MultiReader(strings.NewReader(sample[:100]), iotest.ErrReader(io.ErrClosedPipe)))
	assert.ErrorIs(t, err, io.ErrClosedPipe)

	many := []byte(header + "\n")
	for i := range maxStreams + 1 {
		many = fmt.Appendf(many, "1,,allocate,0,0,%x\n", i)
	}
	_, err = Read(bytes.NewReader(many))
	assert.ErrorContains(t, err, "line 65538: the log has more streams than the limit")
}

func TestPublicTracesReadCleanly(t *testing.T) {
	for name, want := range map[string][2]int{"minimalloc_A": {154, 1048576}, "resnet50": {1042, 1515472556}, "torch_train": {6624, 5242040324}} {
		file, err := os.ReadFile(data.Shared(t, "traces/"+name+".csv.gz"))
		require.NoError(t, err)
		log := read(t, string(file))
		assert.Equal(t, want, [2]int{log.Allocations, log.PeakLiveBytes}, name)
		assert.Empty(t, log.Warnings, name)
	}
}

func FuzzRead(f *testing.F) {
	for _, respell := range spellings {
		f.Add(respell(sample))
	}
	for _, c := range badLogs {
		f.Add(c.file)
	}
	f.Add(logOf("allocate,0xa,10,0", "allocate failure,(nil),99,0x7", "free,0xa,10,0"))
	f.Fuzz(func(t *testing.T, file string) {
		log, err := Read(strings.NewReader(file))
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		held := make([]*event, log.slots)
		for _, e := range log.events {
			require.Less(t, int(e.stream), len(log.streams))
			switch {
			case e.slot == emptySlot:
				require.Contains(t, []int{0, ^0}, e.size)
			case e.size >= 0:
				require.Nil(t, held[e.slot])
				held[e.slot] = &e
			default:
				require.Equal(t, &event{^e.size, e.slot, e.owner, e.owner}, held[e.slot])
				held[e.slot] = nil
			}
		}
	})
}

// generate returns a log that keeps up to 1,000 blocks live on four streams.
func generate(events int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	file, sizes := []byte(header+"\n"), make([]int, 1000)
	for range events {
		i, verb := random.IntN(len(sizes)), "free"
		size := sizes[i]
		sizes[i] = 0
		if size == 0 {
			size, verb = 1+random.IntN(256<<10), "allocate"
			sizes[i] = size
		}
		file = fmt.Appendf(file, "23110,22:30:49.650739,%s,%#x,%d,%#x\n", verb, 0x7f0000000000+i<<20, size, 0x5500+random.IntN(4)<<4)
	}
	return file
}

func BenchmarkRead(b *testing.B) {
	for _, events := range []int{100_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			file := generate(events)
			b.SetBytes(int64(len(file)))
			b.ReportAllocs()
			for b.Loop() {
				_, err := Read(bytes.NewReader(file))
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*events), "ns/event")
		})
	}
}
