package mtx_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/ranks"
	"github.com/weir/weir/sparse/mtx"
)

// randomFile has 60 rows, and entries in no order that often repeat. A symmetric one has the lower triangle.
func randomFile(kind string, entries int) string {
	rng := rand.New(rand.NewPCG(3, 4))
	var b strings.Builder
	fmt.Fprintf(&b, "%%%%MatrixMarket matrix coordinate %s\n%% a title\n60 60 %d\n", kind, entries)
	for range entries {
		i, j := 1+rng.IntN(60), 1+rng.IntN(60)
		if !strings.HasSuffix(kind, "general") {
			i, j = max(i, j, 2), max(min(i, j)-1, 1)
		}
		fmt.Fprint(&b, i, j)
		for range map[byte]int{'r': 1, 'c': 2}[kind[0]] {
			fmt.Fprint(&b, " ", rng.NormFloat64())
		}
		b.WriteString("\n")
	}
	return b.String()
}

// countingReader adds up the bytes that are read from it.
type countingReader struct {
	*strings.Reader
	read *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.read.Add(int64(n))
	return n, err
}

func (r countingReader) ReadAt(p []byte, at int64) (int, error) {
	n, err := r.Reader.ReadAt(p, at)
	r.read.Add(int64(n))
	return n, err
}

// requireShares holds ReadShare to ReadComplex, faults included, and returns the bytes that the ranks read.
func requireShares(t *testing.T, size int, file string) int {
	t.Helper()
	re, im, fault := mtx.ReadComplex(strings.NewReader(file))
	var read atomic.Int64
	ranks.Run(t, size, func(t testing.TB, c comm.Comm) {
		ownRe, ownIm, err := mtx.ReadShare(t.Context(), c, countingReader{strings.NewReader(file), &read}, nil)
		if fault != nil {
			require.ErrorIs(t, err, device.ErrInvalid)
			require.ErrorContains(t, err, fault.Error())
			return
		}
		require.NoError(t, err)
		require.Equal(t, im == nil, ownIm == nil)
		for whole, own := range map[*mtx.System]*mtx.Share{re: ownRe, im: ownIm} {
			if whole == nil {
				continue
			}
			nodes := own.Rows / whole.BlockSize
			lo, hi := c.Rank()*nodes/size*whole.BlockSize, (c.Rank()+1)*nodes/size*whole.BlockSize
			want, err := whole.Matrix.Slice(lo, hi)
			require.NoError(t, err)
			require.Equal(t, lo, own.First)
			require.Equal(t, want, own.Matrix)
			if whole.RHS != nil {
				require.Equal(t, whole.RHS[lo:hi], own.RHS)
			}
		}
	})
	return int(read.Load())
}

func TestSharesAreTheRowsOfTheWhole(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"real general", "real symmetric", "complex hermitian", "real skew-symmetric", "pattern general"} {
		file := randomFile(kind, 300)
		var zipped, blocks, binary bytes.Buffer
		z := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(z, file)
		require.NoError(t, z.Close())
		re, im, err := mtx.ReadComplex(strings.NewReader(file))
		require.NoError(t, err)
		for _, part := range []*mtx.System{re, im} {
			if part != nil {
				part.BlockSize, part.SeparateDiagonal, part.RHS = 3, true, part.Matrix.Values()[:60]
			}
		}
		require.NoError(t, mtx.WriteSystem(&blocks, re, im))
		require.NoError(t, mtx.WriteBinary(&binary, re, im))
		for _, variant := range []string{
			file, zipped.String(), blocks.String(), binary.String(), binary.String()[:binary.Len()/2],
			"\ufeff" + strings.ReplaceAll(file, "\n", "\r\n\r\n"), strings.ReplaceAll(file, "\n", "\r"), strings.TrimSpace(file),
			strings.Replace(file, "a title", strings.Repeat("long ", 2000), 1),
			file[:len(file)*2/3], file + "1 1 1\n", strings.Replace(file, "\n59 ", "\n61 ", 1), strings.Replace(file, " 300\n", " 301\n1 2 3\n", 1),
		} {
			requireShares(t, 4, variant)
		}
	}
	requireShares(t, 5, "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n")
}

func TestEachRankReadsOnlyItsPartOfAFile(t *testing.T) {
	t.Parallel()
	file := randomFile("real symmetric", 140_000) // more than one batch each
	require.Less(t, requireShares(t, 2, file), len(file)*11/10)
}
