package mtx_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/mtx"
)

// binaryFile lays out AmgX's binary format by hand.
func binaryFile(header [9]uint32, indices []int32, values ...float64) []byte {
	b := []byte("%%NVAMGBinary\n")
	for _, data := range []any{header, indices, values} {
		b, _ = binary.Append(b, binary.LittleEndian, data)
	}
	return b
}

// cells returns a's values by rows, with the zeros.
func cells(a *sparse.CSR) []float64 {
	rows, cols := a.Dims()
	all := make([]float64, rows*cols)
	for i := range rows {
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			all[i*cols+int(a.Columns()[k])] = a.Values()[k]
		}
	}
	return all
}

func TestBothOfAmgXsFormatsHaveTheirLayout(t *testing.T) {
	file := binaryFile([9]uint32{1, 1, 0, 0, 1, 2, 2, 2, 1}, []int32{0, 1, 1, 1}, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, -1, -2, -3, -4)
	s, err := mtx.Read(bytes.NewReader(file))
	require.NoError(t, err)
	assert.Equal(t, []float64{5, 6, 1, 2, 7, 8, 3, 4, 0, 0, 9, 10, 0, 0, 11, 12}, cells(s.Matrix))
	assert.Equal(t, &mtx.System{Matrix: s.Matrix, RHS: []float64{-1, -2, -3, -4}, BlockSize: 2, SeparateDiagonal: true}, s)

	var out bytes.Buffer
	require.NoError(t, mtx.WriteBinary(&out, s, nil))
	assert.Equal(t, file, out.Bytes())
	out.Reset()
	require.NoError(t, mtx.WriteSystem(&out, s, nil))
	assert.Equal(t, "%%MatrixMarket matrix coordinate real general|%%NVAMG 2 2 diagonal rhs|4 4 4|1 3 1|1 4 2|2 3 3|2 4 4|5|6|7|8|9|1e+01|1.1e+01|1.2e+01|4|-1|-2|-3|-4|",
		strings.NewReplacer("\n", "|", "e+00", "").Replace(out.String()))

	re, im, err := mtx.ReadComplex(bytes.NewReader(binaryFile([9]uint32{1, 0, 1, 16, 0, 1, 1, 1, 2}, []int32{0, 2, 0, 0}, 1, 2, 10, 20, 3, 4)))
	require.NoError(t, err)
	assert.Equal(t, [][]float64{{11}, {22}, {3}, {4}, nil}, [][]float64{re.Matrix.Values(), im.Matrix.Values(), re.Guess, im.Guess, re.RHS})
}

func TestSystemsComeBackFromBothFormats(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(n int) (v []float64) {
		for range n {
			v = append(v, rng.NormFloat64())
		}
		return v
	}
	for range 200 {
		size := 1 + rng.IntN(4)
		n := size * (1 + rng.IntN(6))
		var i, j []int32
		for range rng.IntN(3 * n) {
			i, j = append(i, rng.Int32N(int32(n))), append(j, rng.Int32N(int32(n)))
		}
		var parts [2]*mtx.System
		rhs, guess, apart := n*rng.IntN(2), n*rng.IntN(2), rng.IntN(2) == 0
		for p := range 1 + rng.IntN(2) {
			a, err := sparse.FromTriplets(n, n, i, j, random(len(i)))
			require.NoError(t, err)
			parts[p] = &mtx.System{Matrix: a, RHS: random(rhs), Guess: random(guess), BlockSize: size, SeparateDiagonal: apart}
		}
		for _, write := range []func(io.Writer, *mtx.System, *mtx.System) error{mtx.WriteSystem, mtx.WriteBinary} {
			var file bytes.Buffer
			require.NoError(t, write(&file, parts[0], parts[1]))
			re, im, err := mtx.ReadComplex(&file)
			require.NoError(t, err)
			for p, got := range []*mtx.System{re, im} {
				if got != nil {
					require.Equal(t, cells(parts[p].Matrix), cells(got.Matrix))
					got.Matrix = parts[p].Matrix
				}
				require.Equal(t, parts[p], got)
			}
		}
	}
}

func TestABadBinaryFileIsRefusedWithoutTakingMemory(t *testing.T) {
	header := [9]uint32{1, 1, 0, 0, 0, 1, 1, 2, 2}
	indices := []int32{0, 1, 2, 0, 1}
	good := binaryFile(header, indices, 1, 2, 3, 4)
	with := func(field int, value uint32) []byte {
		h := header
		h[field] = value
		return binaryFile(h, indices, 1, 2, 3, 4)
	}
	files := map[string][]byte{
		"big-endian": with(0, 1<<24), "its flags": with(2, 7), "its format is 1,": with(3, 1), "the blocks are 0×1": with(5, 0),
		"ends in the row offsets": with(7, math.MaxInt32), "ends in the columns": with(8, math.MaxInt32), "over the limit": with(8, math.MaxUint32),
		"65536×65536 are over":  binaryFile([9]uint32{1, 0, 0, 0, 1, 1 << 16, 1 << 16, 1, 0}, []int32{0, 0}),
		"ends in the diagonal":  binaryFile([9]uint32{1, 0, 0, 0, 1, 40000, 40000, 1, 0}, []int32{0, 0}),
		"for only 0 entries":    binaryFile([9]uint32{1, 0, 0, 0, 0, 40000, 40000, 99, 0}, make([]int32, 100)),
		"offsets do not rise":   binaryFile(header, []int32{0, 3, 2, 0, 1}, 1, 2, 3, 4),
		"row 1 has column 2":    binaryFile(header, []int32{0, 1, 2, 0, 2}, 1, 2, 3, 4),
		"value 1 of the right":  binaryFile(header, indices, 1, 2, 3, math.NaN()),
		"it goes on after":      append(slices.Clone(good), 0),
		"as if it were text":    bytes.Replace(good, []byte("\n"), []byte("\r\n"), 1),
		"which ReadComplex rea": binaryFile([9]uint32{1, 0, 0, 16, 0, 1, 1, 0, 0}, []int32{0}),
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for want, file := range files {
		_, err := mtx.Read(bytes.NewReader(file))
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, device.ErrInvalid, want)
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
	for n := range good {
		_, err := mtx.Read(bytes.NewReader(good[:n]))
		assert.ErrorIs(t, err, device.ErrInvalid, "cut to %d bytes", n)
	}
}

func TestABadSystemIsNotWritten(t *testing.T) {
	a, err := sparse.FromTriplets(2, 4, []int32{0}, []int32{3}, []float64{1})
	require.NoError(t, err)
	for want, parts := range map[string][2]*mtx.System{
		"is nil": {}, "4×4 blocks": {{Matrix: a, BlockSize: 4}}, "separate diagonal": {{Matrix: a, SeparateDiagonal: true}},
		"a guess of 2":          {{Matrix: a, Guess: []float64{1, 2}}},
		"the right-hand side: ": {{Matrix: a, RHS: []float64{1, math.Inf(1)}}},
		"the pattern":           {{Matrix: a}, {}},
		"only square":           {{Matrix: a}},
	} {
		var file bytes.Buffer
		assert.ErrorContains(t, mtx.WriteBinary(&file, parts[0], parts[1]), want)
		assert.Zero(t, file.Len())
	}
}

func TestComplexFilesAreMirroredAsTheirBannerSays(t *testing.T) {
	for file, want := range map[string][2][]float64{
		"coordinate complex general\n2 2 3\n1 1 1 2\n2 1 3 4\n2 1 0 1\n": {{1, 0, 3, 0}, {2, 0, 5, 0}},
		"coordinate complex symmetric\n2 2 2\n1 1 1 2\n2 1 3 4\n":        {{1, 3, 3, 0}, {2, 4, 4, 0}},
		"coordinate COMPLEX Hermitian\r\n2 2 2\r\n1 1 1 0\r\n1 2 3 4D0":  {{1, 3, 3, 0}, {0, 4, -4, 0}},
		"coordinate complex skew-symmetric\n2 2 1\n2 1 3 4\n":            {{0, -3, 3, 0}, {0, -4, 4, 0}},
		"coordinate complex general symmetric\n2 2 1\n2 1 3 4\n":         {{0, 3, 3, 0}, {0, 4, 4, 0}},
		"array complex general\n2 2\n1 0\n0 2\n0 0\n3 4\n":               {{1, 0, 0, 3}, {0, 0, 2, 4}},
		"array complex hermitian\n2 2\n1 0\n0 2\n3 0\n":                  {{1, 0, 0, 3}, {0, -2, 2, 0}},
		"array complex skew-symmetric\n2 2\n1 2\n":                       {{0, -1, 1, 0}, {0, -2, 2, 0}},
	} {
		re, im, err := mtx.ReadComplex(strings.NewReader("%%MatrixMarket matrix " + file))
		require.NoError(t, err, file)
		assert.Equal(t, want, [2][]float64{cells(re.Matrix), cells(im.Matrix)}, file)

		a, err := sparse.FromParts[complex128](re.Matrix, im.Matrix)
		require.NoError(t, err, file)
		var written bytes.Buffer
		require.NoError(t, mtx.Write(&written, a))
		x, y, err := mtx.ReadComplexArray(&written)
		require.NoError(t, err, file)
		require.NoError(t, mtx.WriteComplexArray(&written, x, y))
		re, im, err = mtx.ReadComplex(&written)
		require.NoError(t, err, file)
		assert.Equal(t, want, [2][]float64{cells(re.Matrix), cells(im.Matrix)}, file)
	}
	for file, want := range map[string]string{
		"coordinate complex general\n2 2 1\n1 1 1\n":            "line 3: the value's imaginary part is missing",
		"coordinate complex general\n2 2 1\n1 1 1 nan\n":        "line 3: the value's imaginary part \"nan\" is not a finite",
		"coordinate complex hermitian\n2 2 1\n1 1 1 1\n":        "line 3: entry (1, 1) has the imaginary part 1",
		"array complex hermitian\n2 2\n1 0\n0 2\n3 1\n":         "entry (2, 2) has the imaginary part 1",
		"coordinate real general\n2 2 1\n1 1 1 1\n":             `line 3: "1" follows`,
		"coordinate complex general\n9 9 2000000000\n1 1 1 1\n": "truncated",
	} {
		_, _, err := mtx.ReadComplex(strings.NewReader("%%MatrixMarket matrix " + file))
		assert.ErrorContains(t, err, want)
	}
}
