package main

import (
	"bytes"
	"fmt"
	"math"
	"math/cmplx"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
	"github.com/weir/weir/sparse/mtx"
)

const (
	complexCoordinate = "%%MatrixMarket matrix coordinate complex general\n"
	complexArray      = "%%MatrixMarket matrix array complex general\n"
)

// truss returns the stiffness matrix and the nodes of a braced plane frame, side nodes square and held along one edge.
func truss(side int) (matrix, coords string) {
	var lines, xs, ys []string
	for p := range side * side {
		x, y := p%side, p/side
		xs, ys = append(xs, fmt.Sprintln(x)), append(ys, fmt.Sprintln(y))
		if x == 0 {
			lines = append(lines, fmt.Sprintln(2*p+1, 2*p+1, 1), fmt.Sprintln(2*p+2, 2*p+2, 1))
		}
		for _, d := range [][2]int{{1, 0}, {0, 1}, {1, 1}, {-1, 1}} {
			if x+d[0] < 0 || x+d[0] >= side || y+d[1] >= side {
				continue
			}
			q := p + d[0] + side*d[1]
			for k := range 4 {
				i, j, v := k/2+1, k%2+1, d[k/2]*d[k%2]
				lines = append(lines, fmt.Sprintln(2*p+i, 2*p+j, v), fmt.Sprintln(2*q+i, 2*q+j, v), fmt.Sprintln(2*p+i, 2*q+j, -v), fmt.Sprintln(2*q+i, 2*p+j, -v))
			}
		}
	}
	return coordinate + fmt.Sprintln(2*side*side, 2*side*side, len(lines)) + strings.Join(lines, ""),
		array + fmt.Sprintln(side*side, 2) + strings.Join(slices.Concat(xs, ys), "")
}

func solveJSON(t *testing.T, code int, args string) map[string]any {
	t.Helper()
	return weir(strings.Fields("solve --json --out x.mtx "+args)...).object(t, code)
}

func TestCoordinatesGiveBlocksAndFewerIterations(t *testing.T) {
	matrix, coords := truss(30)
	scratch(t, map[string]string{"a.mtx": matrix, "nodes.mtx": coords, "amg.json": `{"method": "cg", "preconditioner": {}}`})
	const args = "a.mtx --rhs a-ones --config amg.json"
	scalars := solveJSON(t, 0, args)
	given, implied := solveJSON(t, 0, args+" --block-size 2 --coords nodes.mtx"), solveJSON(t, 0, args+" --coords nodes.mtx")
	assert.LessOrEqual(t, trueResidual(t, "a.mtx", solution(t, "x.mtx")), 1e-8)
	assert.Equal(t, []any{1.0, 2.0, 2.0}, []any{scalars["block_size"], given["block_size"], implied["block_size"]})
	assert.Equal(t, given["residual"], implied["residual"])
	assert.Less(t, given["iterations"], scalars["iterations"].(float64)/2)
}

func TestAmgXsBlockFilesKeepTheirBlocksInEveryFormat(t *testing.T) {
	// Only a method that inverts the blocks gets past the zeros on the diagonal.
	const blocks = coordinate + "%%AMGX 2 2 diagonal rhs\n4 4 0\n0 1 2 0\n0 4 1 1\n4\n2 2 16 7\n"
	system, err := mtx.Read(strings.NewReader(blocks))
	require.NoError(t, err)
	var binary, scalar bytes.Buffer
	require.NoError(t, mtx.WriteBinary(&binary, system, nil))
	system.BlockSize = 1
	require.NoError(t, mtx.WriteSystem(&scalar, system, nil))
	const jacobi = "solver=BLOCK_JACOBI, relaxation_factor=1, monitor_residual=1"
	scratch(t, map[string]string{"a.mtx": blocks, "a.bin": binary.String(), "scalar.mtx": scalar.String(), "jacobi": jacobi, "convert": jacobi + ", block_convert=2"})
	for _, args := range []string{"a.mtx --config jacobi", "a.bin --config jacobi", "scalar.mtx --config convert", "scalar.mtx --config jacobi --block-size 2"} {
		assert.Subset(t, solveJSON(t, 0, args), map[string]any{"iterations": 1.0, "block_size": 2.0, "component_residuals": []any{0.0, 0.0}}, args)
		assert.InDeltaSlice(t, []float64{1, 2, 3, 4}, solution(t, "x.mtx"), 1e-14, args)
	}
	assert.Contains(t, weir("solve", "a.mtx", "--config", "jacobi", "--block-size", "1").stderr, "row 0 (counting from 0) has no diagonal entry")
}

func TestEachRightHandSideHasItsOwnStatus(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx": coordinate + entries, "b.mtx": array + "2 3\n7\n4\n0\n0\n4\n8\n", "guess.mtx": array + "2 1\n1\n2\n",
		"jacobi.json": `{"method": "jacobi", "max_iterations": 1}`,
	})
	for _, device := range []string{"host", "sim"} {
		report := solveJSON(t, 0, "a.mtx --rhs b.mtx --device "+device)
		assert.Len(t, report["columns"], 3)
		assert.InDeltaSlice(t, []float64{3, 1, 0, 0, 1, 2}, solution(t, "x.mtx"), 1e-12)
	}
	assert.Equal(t, 0.0, solveJSON(t, 0, "a.mtx --rhs b.mtx --guess x.mtx")["iterations"])

	const failing = "a.mtx --rhs b.mtx --guess guess.mtx --config jacobi.json"
	report := solveJSON(t, 1, failing)
	columns := report["columns"].([]any)
	assert.Subset(t, report, columns[0], "the first that failed speaks for all")
	assert.Equal(t, "iteration_limit", report["status"])
	assert.Subset(t, columns[2], map[string]any{"status": "converged", "iterations": 0.0})
	assert.Equal(t, []float64{1, 2}, solution(t, "x.mtx")[4:])
	assert.Regexp(t, `right-hand side 0: iteration limit after 1 .*\n.*\nright-hand side 2: converged`, weir(strings.Fields("solve "+failing)...).stdout)

	report = solveJSON(t, 0, "a.mtx")
	assert.NotContains(t, report, "columns")
	checks := report["checks"].([]any)
	assert.Contains(t, checks[0], "method")
	assert.Subset(t, checks[len(checks)-1], map[string]any{"iteration": report["iterations"], "residual": report["residual"]})
}

func TestAnyComplexFileGivesAComplexSolveInEachPrecision(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx": coordinate + entries, "z.mtx": complexCoordinate + "2 2 3\n1 1 0 2\n1 2 1 0\n2 2 4 0\n",
		"b.mtx": array + "2 2\n7\n4\n2\n0\n", "c.mtx": complexArray + "2 1\n2 1\n0 4\n",
	})
	for args, want := range map[string][]float64{
		"a.mtx --rhs b.mtx": {3, 1, 1, 0}, "z.mtx --rhs b.mtx": {0, -3, 1, 0, 0, -1, 0, 0}, "z.mtx --rhs a-ones": {1, 0, 1, 0},
		"a.mtx --rhs c.mtx": {1, 0, 0, 1}, "z.mtx --rhs c.mtx": {0, -1, 0, 1}, "a.mtx --rhs a-ones --guess c.mtx": {1, 0, 1, 0},
	} {
		for precision, within := range map[string]float64{"float64": 1e-8, "Mixed": 1e-7, "float32": 1e-3} {
			solveJSON(t, 0, args+" --precision "+precision)
			x := solution(t, "x.mtx")
			require.Len(t, x, len(want), args)
			assert.InDeltaSlice(t, want, x, within, "%s in %s", args, precision)
		}
	}
}

func TestPrecisionSaysWhatIsRounded(t *testing.T) {
	scratch(t, map[string]string{"a.mtx": coordinate + "1 1 1\n1 1 0.3\n"})
	for precision, want := range map[string]float64{"float64": 1 / 0.3, "mixed": 1 / float64(float32(0.3)), "float32": float64(1 / float32(0.3))} {
		got := weir("solve", "a.mtx", "--precision", precision, "--out", "x.mtx")
		assert.InDelta(t, want, solution(t, "x.mtx")[0], 1e-12, precision)
		assert.Equal(t, precision != "float64", strings.Contains(got.stderr, "rounded to single precision"), precision)
	}
}

func TestAPublicComplexMatrixIsSolved(t *testing.T) {
	t.Parallel()
	matrix, out := data.Shared(t, "matrices/young1c.mtx"), t.TempDir()+"/x.mtx"
	weir("solve", matrix, "--out", out, "--json").object(t, 0)
	entries, symmetric := numbers(t, matrix)
	x := solution(t, out)
	r := slices.Repeat([]complex128{1}, len(x)/2)
	for _, e := range entries[1:] {
		i, j, v := int(e[0])-1, int(e[1])-1, complex(e[2], e[3])
		r[i] -= v * complex(x[2*j], x[2*j+1])
		if symmetric && i != j {
			r[j] -= v * complex(x[2*i], x[2*i+1])
		}
	}
	var norm float64
	for _, v := range r {
		norm = math.Hypot(norm, cmplx.Abs(v))
	}
	assert.LessOrEqual(t, norm, 1e-8*math.Sqrt(float64(len(r))))
}

func TestEigenFindsTheKnownValuesOfAGrid(t *testing.T) {
	t.Parallel()
	const side = 12
	var known []float64
	for k := range side * side {
		known = append(known, 4-2*math.Cos(math.Pi*float64(k%side+1)/(side+1))-2*math.Cos(math.Pi*float64(k/side+1)/(side+1)))
	}
	slices.Sort(known)
	for args, want := range map[string][]float64{"--count 6": known[:6], "--count 3 --largest": known[len(known)-3:], "--device sim": known[:1]} {
		report := weir(strings.Fields(fmt.Sprintf("eigen --json --problem poisson2d:%d %s", side, args))...).object(t, 0)
		require.Len(t, report["eigenvalues"], len(want))
		assert.InDeltaSlice(t, want, report["eigenvalues"], 1e-11, args)
		assert.Subset(t, report, map[string]any{"status": "converged", "rows": 144.0, "nonzeros": 672.0, "leaked_bytes": 0.0})
		assert.LessOrEqual(t, report["relative_residual"], 1e-8)
	}
	got := weir("eigen", "--problem", "poisson2d:30", "--count", "2", "--max-iters", "1")
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `eigenvalue +relative residual\n.+\n.+\niteration limit after 1 iteration\n`, got.stdout)
}

func TestEigenTakesAMassMatrixAndWritesTheVectors(t *testing.T) {
	scratch(t, map[string]string{
		"h.mtx": "%%MatrixMarket matrix coordinate complex hermitian\n2 2 3\n1 1 2 0\n2 1 0 1\n2 2 2 0\n", "m.mtx": coordinate + "2 2 2\n1 1 4\n2 2 4\n",
	})
	report := weir("eigen", "h.mtx", "--mass", "m.mtx", "--count", "2", "--out", "v.mtx", "--json").object(t, 0)
	assert.InDeltaSlice(t, []float64{0.25, 0.75}, report["eigenvalues"], 1e-12)
	v := solution(t, "v.mtx")
	for k, ratio := range []complex128{-1i, 1i} {
		first, second := complex(v[4*k], v[4*k+1]), complex(v[4*k+2], v[4*k+3])
		assert.InDelta(t, math.Sqrt(0.125), cmplx.Abs(first), 1e-12)
		assert.InDelta(t, 0, cmplx.Abs(second-ratio*first), 1e-12)
	}
}

func TestBadBlocksTypesAndEigenproblemsExitWithTwo(t *testing.T) {
	scratch(t, map[string]string{
		"a.mtx": coordinate + entries, "huge.mtx": coordinate + "1 1 1\n1 1 1e39\n", "big.mtx": array + "2 1\n1\n1e39\n", "minus.mtx": coordinate + "1 1 1\n1 1 -1\n",
		"three.mtx": array + "3 1\n1\n2\n3\n", "wide.mtx": array + "1 4\n1\n2\n3\n4\n", "c.mtx": complexArray + "2 1\n2 1\n0 4\n",
	})
	for args, want := range map[string]string{
		"solve a.mtx --block-size 0":                    "--block-size is 0, but must be from 1 to 64",
		"solve a.mtx --block-size 3":                    "--block-size 3 does not divide the 2 rows of a.mtx",
		"solve a.mtx --coords three.mtx":                "--coords three.mtx: it has 3 nodes, but the matrix has 2 rows",
		"solve a.mtx --coords big.mtx --block-size 2":   "it has 2 nodes, but the matrix has 2 rows at a block size of 2",
		"solve a.mtx --coords wide.mtx":                 "--coords wide.mtx: its size is 1×4",
		"solve a.mtx --coords c.mtx":                    "--coords c.mtx: its values are complex",
		"solve a.mtx --null-space c.mtx":                "--null-space c.mtx: its values are complex",
		"solve a.mtx --coords big.mtx --out big.mtx":    "is also an input",
		"solve a.mtx --precision half":                  `--precision: "half" is not`,
		"solve huge.mtx --precision mixed":              "row 0, column 0: the value is +Inf in single precision",
		"solve a.mtx --rhs big.mtx --precision float32": "too large",
		"eigen":                                "eigen needs a Matrix Market file",
		"eigen a.mtx huge.mtx":                 "B goes after --mass",
		"eigen a.mtx --json":                   "a.mtx: solver: the matrix is not symmetric",
		"eigen huge.mtx --count 0":             "--count is 0",
		"eigen huge.mtx --count 2":             "cannot find 2 eigenpairs",
		"eigen huge.mtx --mass a.mtx":          "--mass a.mtx: it has 2 rows, and the matrix 1",
		"eigen huge.mtx --mass minus.mtx":      "definite",
		"eigen huge.mtx --mass none.mtx":       "--mass none.mtx: ",
		"eigen a.mtx --mass c.mtx --out c.mtx": "is also an input",
	} {
		got := weir(strings.Fields(args)...)
		assert.Equal(t, outcome{2, "", got.stderr}, got, args)
		assert.Regexp(t, `\Aweir: [^\n]+\n\z`, got.stderr, args)
		assert.Contains(t, got.stderr, want, args)
	}
	kept, _ := os.ReadFile("big.mtx")
	assert.Equal(t, array+"2 1\n1\n1e39\n", string(kept))
}
