package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLetterCaseMakesNoDifferenceToWeirsOwnConfig(t *testing.T) {
	const source = `{"Method": "CG", "tolerance": 1E-6, "preconditioner": {"AMG": {"coarsening": "PMIS"}}, "memory": "log(path=Run.csv)"}`
	want, err := readConfig(strings.NewReader(strings.ToLower(source)))
	require.NoError(t, err)
	got, err := readConfig(strings.NewReader(source))
	require.NoError(t, err)
	require.Equal(t, want.Config, got.Config)
	require.Equal(t, "log(path=Run.csv)", got.MemorySpec)
}

func TestASlipInWeirsOwnConfigDoesNotQuietlyMakeItAmgXs(t *testing.T) {
	_, err := readConfig(strings.NewReader(`{"tolerance": "1e-6"}`))
	require.ErrorContains(t, err, "tolerance: this takes a number")
	_, err = readConfig(strings.NewReader(`{"norm": "lmax"}`))
	require.ErrorContains(t, err, `norm: "lmax" is not one of`)
	_, err = readConfig(strings.NewReader(`{"field_split": {"solvers": [{}, {"metod": "cg"}]}}`))
	require.ErrorContains(t, err, `"field_split.solvers.1.metod": no such key`)
	_, err = readConfig(strings.NewReader(`{"field_split": {"components": [0, 1]}}`))
	require.ErrorContains(t, err, "this takes an array")

	got, err := readConfig(strings.NewReader(`{"max_iters": 50}`))
	require.NoError(t, err)
	require.Equal(t, 50, got.Config.MaxIterations)
	require.Len(t, got.Warnings, 1)
	require.Regexp(t, `^read as AmgX's config.*"max_iters".*max_iterations`, got.Warnings[0])
}

func TestWeirsOwnConfigMayHaveCommentsAndWholeNumbersInAnyForm(t *testing.T) {
	want, err := readConfig(strings.NewReader(`{"max_iterations": 2000, "tolerance": 1e-6, "amg": {"pre_sweeps": 0}, "memory": "log(path=a//1.0)"}`))
	require.NoError(t, err)
	for _, source := range []string{
		`{"max_iterations": 2000.0, "tolerance": 1e-6, "amg": {"pre_sweeps": 0.0}, "memory": "log(path=a//1.0)"}`,
		`// a title
		{"max_iterations": 2E+3, /* was 1e-8 */ "tolerance": 0.000001, "amg": {"pre_sweeps": -0.0,}, "memory": "log(path=a//1.0)",}`,
	} {
		got, err := readConfig(strings.NewReader(source))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err = readConfig(strings.NewReader("// a title\n{\"restart\": 1e1,\n\"max_iterations\": 2000.5}"))
	require.ErrorContains(t, err, "line 3: max_iterations: this takes a whole number, not the number 2000.5")
}

func TestAnEmptyConfigIsAmgXsWithAWarning(t *testing.T) {
	got, err := readConfig(strings.NewReader("\n"))
	require.NoError(t, err)
	require.Equal(t, 100, got.Config.MaxIterations)
	require.Equal(t, []string{"it is empty, so AmgX's defaults apply"}, got.Warnings)
}

func TestAmgXsZeroIterationsOnlyJudgeTheGuess(t *testing.T) {
	scratch(t, map[string]string{"none.cfg": "solver=CG, monitor_residual=1, tolerance=1e-6, max_iters=0"})
	args := []string{"solve", "--problem", "poisson2d:8", "--device", "host", "--config", "none.cfg", "--json"}
	assert.Subset(t, weir(args...).object(t, 1), map[string]any{"iterations": 0.0, "relative_residual": 1.0})
	assert.Equal(t, "converged", weir(append(args, "--max-iters", "100")...).object(t, 0)["status"])
}
