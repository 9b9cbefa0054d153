package mtx_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sparse/mtx"
)

// allocated returns the bytes that fn takes from the heap, garbage included.
func allocated(fn func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// layouts place entry k of n in a square matrix of n/8 rows.
var layouts = map[string]func(k, n int, random *rand.Rand) (row, col int){
	"banded":   func(k, n int, _ *rand.Rand) (int, int) { return (k/8 + k%8) % (n / 8), k / 8 },
	"shuffled": func(_, n int, random *rand.Rand) (int, int) { return random.IntN(n / 8), random.IntN(n / 8) },
	"one-row":  func(k, n int, _ *rand.Rand) (int, int) { return 0, (n - 1 - k) % (n / 8) },
}

// generate returns a file of about that many megabytes, at full precision.
func generate(megabytes int, layout string) []byte {
	n, random := megabytes*28_000, rand.New(rand.NewPCG(1, 2))
	file := fmt.Appendf(nil, "%s%d %d %d\n", general, n/8, n/8, n)
	for k := range n {
		row, col := layouts[layout](k, n, random)
		file = fmt.Appendf(file, "%d %d ", row+1, col+1)
		file = append(strconv.AppendFloat(file, random.NormFloat64(), 'e', 16, 64), '\n')
	}
	return file
}

func TestMemoryIsInProportionToTheFileLong(t *testing.T) {
	for _, megabytes := range []int{10, testenv.Rounds(1, 100)} {
		file := generate(megabytes, "shuffled")
		used := allocated(func() {
			_, err := mtx.Read(bytes.NewReader(file))
			require.NoError(t, err)
		})
		t.Logf("%d MB take %.2f bytes a byte", megabytes, float64(used)/float64(len(file)))
		require.Less(t, used, 2*len(file))
	}
}

// BenchmarkRead shows that speed and memory per byte hold from 10 MB to 100 MB.
func BenchmarkRead(b *testing.B) {
	for _, layout := range []string{"banded", "shuffled", "one-row"} {
		for _, megabytes := range []int{10, 100} {
			b.Run(fmt.Sprintf("%s/%dMB", layout, megabytes), func(b *testing.B) {
				file := generate(megabytes, layout)
				b.SetBytes(int64(len(file)))
				used := allocated(func() {
					for b.Loop() {
						_, err := mtx.Read(bytes.NewReader(file))
						require.NoError(b, err)
					}
				})
				b.ReportMetric(float64(used)/float64(b.N*len(file)), "B/byte")
			})
		}
	}
}
