package mtx_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/sparse"
	"github.com/weir/weir/sparse/mtx"
)

const (
	banner    = "%%MatrixMarket matrix "
	general   = banner + "coordinate real general\n"
	symmetric = banner + "coordinate real symmetric\n"
	skew      = banner + "coordinate integer skew-symmetric\n"
	unsure    = banner + "coordinate real general symmetric\n"
	nvamg     = "%%MatrixNVAMG matrix coordinate real general\n"
	array     = banner + "array real general\n"
)

type grid = [][]float64

var goodFiles = map[string]struct {
	file string
	want grid
}{
	"general":                           {general + "2 3 3\n2 3 5\n1 2 -1.5\n2 1 4\n", grid{{0, -1.5, 0}, {4, 0, 5}}},
	"repeats":                           {general + "1 2 4\n1 2 1\n1 1 7\n1 2 2\n1 2 4\n", grid{{7, 7}}},
	"lower":                             {symmetric + "2 2 3\n1 1 2\n2 1 3\n2 2 4\n", grid{{2, 3}, {3, 4}}},
	"upper":                             {symmetric + "2 2 2\n1 2 3\n2 2 4\n", grid{{0, 3}, {3, 4}}},
	"either side":                       {symmetric + "3 3 3\n2 1 1\n1 3 2\n1 3 3\n", grid{{0, 1, 5}, {1, 0, 0}, {5, 0, 0}}},
	"skew":                              {skew + "2 2 2\n2 1 3\n1 1 0\n", grid{{0, -3}, {3, 0}}},
	"pattern":                           {banner + "coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", grid{{1, 1}, {1, 0}}},
	"array":                             {array + "2 3\n1\n2\n0\n4\n5\n6\n", grid{{1, 0, 5}, {2, 4, 6}}},
	"flowing vector":                    {array + "3 1\n1 2\n3\n", grid{{1}, {2}, {3}}},
	"symmetric array":                   {banner + "array real symmetric\n3 3\n1\n2\n3\n4\n5\n6\n", grid{{1, 2, 3}, {2, 4, 5}, {3, 5, 6}}},
	"skew array":                        {banner + "array integer skew-symmetric\n3 3\n1\n2\n3\n", grid{{0, -1, -2}, {1, 0, -3}, {2, 3, 0}}},
	"dense vector":                      {"%%MatrixMarket vector array real general\n2\n7\n8\n", grid{{7}, {8}}},
	"sparse vector":                     {"%%MatrixMarket vector coordinate real general\n3 2\n3 7\n1 8\n", grid{{8}, {0}, {7}}},
	"no entries":                        {general + "1 1 0\n", grid{{0}}},
	"no rows":                           {general + "0 0 0\n", grid{}},
	"numbers":                           {array + "8 1\n1.5D-03\n2d2\n+.5\n12.\n1.25-103\n1.5+100\n1e-100\n0x1.dp1\n", grid{{1.5e-3}, {200}, {.5}, {12}, {1.25e-103}, {1.5e100}, {1e-100}, {3.625}}},
	"float indices":                     {general + "1.0 2.0 1.0\n1.0e+00 2.0e+00 3.0e+00\n", grid{{0, 3}}},
	"base0":                             {general + "%%AMGX base0 sorted\n2 2 2\n0 0 1\n1 0 2\n", grid{{1, 0}, {2, 0}}},
	"amgx in a note":                    {general + "% AMGX 2 base0\n%% AmgX rhs\n1 1 1\n1 1 5\n", grid{{5}}},
	"diagonal":                          {general + "%%AMGX diagonal\n2 2 1\n1 2 7\n3\n4\n", grid{{3, 7}, {0, 4}}},
	"general symmetric, both triangles": {unsure + "%%AMGX 1 1 sorted\n2 2 4\n1 1 2\n1 2 -1\n2 1 -1\n2 2 3\n", grid{{2, -1}, {-1, 3}}},
	"general symmetric, one triangle":   {unsure + "2 2 3\n1 1 2\n2 1 -1\n2 2 3\n", grid{{2, -1}, {-1, 3}}},
	"nvamg scalars":                     {nvamg + "2 2 2 1 1 0\n1 1 2\n2 1 -1\n", grid{{2, 0}, {-1, 0}}},
	"nvamg, plain size line":            {nvamg + "2 2 2\n1 1 2\n2 1 -1\n", grid{{2, 0}, {-1, 0}}},
	"nvamg blocks": {
		"%%MatrixNVAMG\n2 2 1 2 2 1\n1 2 .1 .2\n.3 .4\n1 2 3 4\n5 6 7 8\n0\n0\n",
		grid{{1, 2, .1, .2}, {3, 4, .3, .4}, {0, 0, 5, 6}, {0, 0, 7, 8}},
	},
	"diagonal blocks": {
		general + "%%NVAMG 2 2 diagonal\n4 4 4\n1 3 .1\n1 4 .2\n2 3 .3\n2 4 .4\n1 2 3 4\n5 6 7 8\n",
		grid{{1, 2, .1, .2}, {3, 4, .3, .4}, {0, 0, 5, 6}, {0, 0, 7, 8}},
	},
	"symmetric blocks": {
		symmetric + "%%AMGX 2\n4 4 8\n1 1 1\n1 2 2\n2 1 2\n2 2 3\n3 1 4\n3 2 5\n4 1 6\n4 2 7\n",
		grid{{1, 2, 4, 6}, {2, 3, 5, 7}, {4, 5, 0, 0}, {6, 7, 0, 0}},
	},
}

func expand(a *sparse.CSR) grid {
	rows, cols := a.Dims()
	g := make(grid, rows)
	for i := range g {
		g[i] = make([]float64, cols)
		for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
			g[i][a.Columns()[k]] = a.Values()[k]
		}
	}
	return g
}

func zip(s string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

func TestEveryKindOfFileInEverySpelling(t *testing.T) {
	spellings := map[string]func(string) string{
		"clean":       strings.Clone,
		"upper case":  strings.ToUpper,
		"lower case":  strings.ToLower,
		"gzip":        zip,
		"no last end": strings.TrimSpace,
		"crlf":        strings.NewReplacer("\n", "\r\n").Replace,
		"spacing":     strings.NewReplacer(" ", " \t ", "\n", " \n\n  ").Replace,
		"comments":    strings.NewReplacer("\n", "\n% a note\n").Replace,
		"mark":        func(s string) string { return "\uFEFF\n% a title\n" + s + "\x1a" },
	}
	for name, c := range goodFiles {
		for spelling, respell := range spellings {
			system, err := mtx.Read(strings.NewReader(respell(c.file)))
			require.NoError(t, err, "%s, %s", name, spelling)
			assert.Equal(t, c.want, expand(system.Matrix), "%s, %s", name, spelling)
			assert.Nil(t, system.RHS)
		}
		dense, err := mtx.ReadArray(strings.NewReader(c.file))
		require.NoError(t, err, name)
		require.Equal(t, len(c.want), dense.Rows, name)
		for k, v := range dense.Values {
			assert.Equal(t, c.want[k%dense.Rows][k/dense.Rows], v, name)
		}
	}
}

const amgxSystem = general + "%%AMGX 2 solution rhs\n2 2 4\n1 1 1\n1 2 0\n2 1 3\n2 2 4\n2\n5\n6\n2\n7 8\n"

func TestAmgXVectorsFollowTheMatrix(t *testing.T) {
	for _, file := range []string{amgxSystem, nvamg + "1 1 1 2 2 0\n1 1 1 0 3 4\n2\n5\n6\n2\n7 8\n"} {
		system, err := mtx.Read(strings.NewReader(file))
		require.NoError(t, err)
		assert.Equal(t, []float64{1, 0, 3, 4}, system.Matrix.Values())
		assert.Equal(t, []float64{5, 6}, system.RHS)
		assert.Equal(t, []float64{7, 8}, system.Guess)
		assert.Equal(t, 2, system.BlockSize)
	}
}

func TestAmgXVectorsMayComeWithoutTheirLengths(t *testing.T) {
	system, err := mtx.Read(strings.NewReader(general + "%%AMGX rhs solution\n3 3 0\n1\n1\n1\n3\n2\n1\n"))
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 1, 1}, system.RHS)
	assert.Equal(t, []float64{3, 2, 1}, system.Guess)
}

// The files in testdata stand for those that users keep. They are never to be edited to suit the code.
func TestStoredFilesStillOpen(t *testing.T) {
	read := func(name string) io.Reader {
		file, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		return bytes.NewReader(file)
	}
	for _, name := range []string{"rod.mtx", "rod_amgx.mtx"} {
		system, err := mtx.Read(read(name))
		require.NoError(t, err, name)
		assert.Equal(t, grid{{2, -1, 0, 0}, {-1, 2.5, -1.5, 0}, {0, -1.5, 2, -.5}, {0, 0, -.5, 1}}, expand(system.Matrix), name)
		if name == "rod_amgx.mtx" {
			assert.Equal(t, &mtx.System{Matrix: system.Matrix, RHS: []float64{0, -.5, 1, 2.5}, Guess: []float64{1, 1, 1, 1}, BlockSize: 2, SeparateDiagonal: true}, system)
		}
	}
	answer, err := mtx.ReadArray(read("answer.mtx"))
	require.NoError(t, err)
	assert.Equal(t, &mtx.Array{Rows: 4, Cols: 1, Values: []float64{1, 2, 3, 4.000000000000001}}, answer)
}

var badFiles = []struct{ file, want string }{
	{"", "line 1: the file is empty"},
	{"1 1 1\n1 1 1\n", `line 1: not a Matrix Market file: it starts with "1 1 1"`},
	{"%%NVAMGBinary\n", "binary file: it is truncated"},
	{banner + "coordinate real\n", "line 1: the banner needs four words"},
	{"%%MatrixMarket tensor array real general\n", `line 1: the banner's object is "tensor"`},
	{banner + "sparse real general\n", `line 1: the banner's format is "sparse"`},
	{banner + "coordinate text general\n", `line 1: the banner's field is "text"`},
	{banner + "coordinate real lower\n", `line 1: the banner's symmetry is "lower"`},
	{banner + "array pattern general\n", "line 1: an array file cannot be a pattern"},
	{general + "% only a note\n", "line 2: the file is truncated"},
	{general + "2 2\n", "line 2: the size line's number of entries is missing"},
	{general + "-2 2 1\n", `line 2: the size line's number of rows is "-2"`},
	{general + "2 2 1000000000000\n", "line 2: the size line claims 1000000000000 entries, over the limit"},
	{general + "2 2 99999999999999999999999\n", "far over any limit"},
	{general + "3000000000 2 1\n", "line 2: the size is 3000000000×2, over the limit"},
	{general + "2000000000 2000000000 1\n1 1 1\n", "line 2: the size line claims"},
	{general + "2 2 2000000000\n1 1 1\n", "line 3: the file is truncated: it ends after 1 of 2000000000 entries"},
	{array + "40000 40000\n1\n", "line 3: the file is truncated: it ends after 1 of 1600000000 values"},
	{general + "2 2 3\n1 1 1\n2", "line 4: the file is truncated: it ends after 1 of 3 entries"},
	{general + "2 2 1\n1 1 1\n2 2 1\n", `line 4: "2 2 1" comes after all that the header announces`},
	{general + "2 2 1\n0 1 1\n", "line 3: the row is 0, but indices start at 1"},
	{general + "2 2 1\n1 3 1\n", "line 3: column 3 is outside the 2×2 matrix"},
	{general + "2 2 1\n1.5 1 1\n", `line 3: the row is "1.5", but it must be whole`},
	{general + "2 2 2\n1 1\n2 2 1\n", "line 3: the value is missing"},
	{general + "2 2 1\n1 1 1 0\n", `line 3: "0" follows the entry's place and value`},
	{general + "2 2 1\n1 1 1,5\n", `line 3: the value "1,5" is not a number: put spaces between numbers, and a point`},
	{general + "2 2 1\n1 1 12-100\n", `line 3: the value "12-100" is not a number`},
	{general + "2 2 1\n1 1 NaN\n", `line 3: the value "NaN" is not a finite number`},
	{general + "2 2 1\n1 1 1e999\n", `line 3: the value "1e999" is not a finite number`},
	{general + "2 2 2\n2 1 1e308\n2 1 1e308\n", "the sum of the entries at (2, 1) is not a finite number"},
	{banner + "coordinate pattern general\n1 1 1\n1 1 5\n", "line 3: \"5\" follows the entry's place, but the banner says pattern"},
	{symmetric + "2 3 0\n", "line 2: a symmetric matrix must be square, not 2×3"},
	{symmetric + "2 2 2\n2 1 1\n1 2 1\n", "line 4: both (2, 1) and (1, 2) are listed"},
	{unsure + "2 3 0\n", "line 2: a symmetric matrix must be square"},
	{unsure + "3 3 3\n2 1 1\n1 2 1\n3 1 1\n", "entry (1, 2) has its mirror image but (3, 1) has none"},
	{nvamg + "2 2 1 2\n", "line 2: the size line's block width is missing"},
	{nvamg + "2 2 1 2 3 0\n", "line 2: the blocks are 2×3"},
	{nvamg + "2 2 1 2 2 2\n", "line 2: the flag for a separate diagonal is 2"},
	{nvamg + "2 2 1 99999999999 99999999999 0\n", "over the limit"},
	{nvamg + "1 1 1 40000 40000 0\n1 1 1\n", "line 3: the file is truncated: it ends after 1 of 1600000000 values of a block"},
	{nvamg + "2 2 2 2 2 0\n1 1 1 2 3 4\n", "line 3: the file is truncated: it ends after 1 of 2 blocks"},
	{nvamg + "2 2 1 2 2 0\n3 1 1 2 3 4\n", "line 3: row 3 is outside the 2 rows of blocks"},
	{nvamg + "2 2 1 2 2 0\n1 1 1 2 3 4 5\n", `line 3: "5" follows the block's place and values`},
	{nvamg + "2 2 0 2 2 0\n2\n1\n1\n", "line 3: the right-hand side starts with its length, which must be 4, not 2"},
	{skew + "2 2 1\n1 1 4\n", "line 3: entry (1, 1) is 4, but the diagonal"},
	{array + "2 2\n1 2\n3 4\n", "line 3: \"2\" follows the value: an array has one value to a line"},
	{array + "2 1 2\n", `line 2: "2" follows the size`},
	{array + "%%AMGX diagonal\n1 1\n", "line 3: an array file cannot have blocks or a separate diagonal"},
	{general + "%%AMGX 0\n", "line 2: a block size is one or two positive numbers"},
	{general + "%%AMGX 2\n3 3 0\n", "line 3: a 3×3 matrix does not divide into 2×2 blocks"},
	{general + "%%AMGX 1 2 diagonal\n2 2 0\n", "line 3: the matrix and its blocks must be square"},
	{symmetric + "%%AMGX 2\n2 2 3\n", "line 3: 3 entries do not make whole 2×2 blocks"},
	{symmetric + "%%AMGX 2\n2 2 4\n1 1 1\n2 1 1\n", "line 5: entry (2, 1) is out of place"},
	{general + "%%AMGX rhs\n1 1 1\n1 1 1\n", "line 4: the file is truncated: it ends before the right-hand side"},
	{general + "%%AMGX rhs\n2 2 0\n1\n5\n", "line 4: the right-hand side starts with its length, which must be 2, not 1"},
	{general + "%%AMGX rhs\n3 3 0\n3\n5\n6\n", "line 6: the file is truncated: it ends after 2 of 3 values of the right-hand side that follow its length"},
	{general + "%%AMGX rhs\n3 3 0\n4\n5\n6\n7\n8\n", `line 7: "7" comes after all that the header announces`},
	{general + "%%AMGX rhs solution\n2 2 0\n2\n5\n6\n7\n8\n", "line 7: the first guess starts with its length, which must be 2, not 7"},
	{general + "%%AMGX rhs\n2000000000 1 0\n2000000000\n5\n", "line 5: the file is truncated: it ends after 1 of 2000000000 values of the right"},
	{zip(amgxSystem)[:len(zip(amgxSystem))-4], "the compressed file is truncated"},
}

func TestBadFilesNameTheLineAndTakeNoMemory(t *testing.T) {
	for _, c := range badFiles {
		var sparseErr, denseErr error
		used := allocated(func() {
			_, sparseErr = mtx.Read(strings.NewReader(c.file))
			_, denseErr = mtx.ReadArray(strings.NewReader(c.file))
		})
		assert.ErrorContains(t, sparseErr, c.want)
		assert.ErrorContains(t, denseErr, c.want)
		assert.ErrorAs(t, sparseErr, new(*mtx.ParseError), c.want)
		assert.ErrorIs(t, sparseErr, device.ErrInvalid, c.want)
		assert.Less(t, used, 1<<20, c.want)
	}
}

func TestAFailedReadIsNotBlamedOnTheFile(t *testing.T) {
	for cut := range amgxSystem {
		_, err := mtx.Read(io.MultiReader(strings.NewReader(amgxSystem[:cut]), iotest.ErrReader(io.ErrClosedPipe)))
		require.ErrorIs(t, err, io.ErrClosedPipe, cut)
	}
}

func TestPublicMatricesHaveTheirPublishedSizes(t *testing.T) {
	sources := data.Shared(t, "matrices/SOURCES.tsv")
	table, err := os.ReadFile(sources)
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		field := strings.Split(line, "\t")
		name, size, entries, header := field[0], field[5], field[6], field[9]
		file, err := os.ReadFile(filepath.Join(filepath.Dir(sources), name))
		require.NoError(t, err)
		system, err := mtx.Read(bytes.NewReader(file))
		if strings.Contains(header, "complex") {
			assert.ErrorContains(t, err, "complex", name)
			continue
		}
		require.NoError(t, err, name)
		rows, cols := system.Matrix.Dims()
		assert.Contains(t, strconv.Itoa(rows)+"x"+strconv.Itoa(cols), size, name)
		stored := system.Matrix.Nonzeros()
		if strings.Contains(header, "array") {
			stored = rows * cols
		}
		assert.Equal(t, entries, strconv.Itoa(stored), name)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(amgxSystem)
	for _, c := range goodFiles {
		f.Add(c.file)
	}
	for _, c := range badFiles {
		f.Add(c.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		system, err := mtx.Read(strings.NewReader(file))
		dense, denseErr := mtx.ReadArray(strings.NewReader(file))
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		a := system.Matrix
		rows, cols := a.Dims()
		checked, err := sparse.NewCSR(rows, cols, a.Offsets(), a.Columns(), a.Values())
		require.NoError(t, err)
		require.Equal(t, checked.Columns(), a.Columns())
		for i := 0; i < rows && denseErr == nil; i++ {
			for k := a.Offsets()[i]; k < a.Offsets()[i+1]; k++ {
				require.Equal(t, a.Values()[k], dense.Values[int(a.Columns()[k])*rows+i])
			}
		}
	})
}
