package main

import (
	"strings"
	"testing"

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

	got, err := readConfig(strings.NewReader(`{"max_iters": 50}`))
	require.NoError(t, err)
	require.Equal(t, 50, got.Config.MaxIterations)
	require.Len(t, got.Warnings, 1)
	require.Regexp(t, `^read as AmgX's config.*"max_iters".*max_iterations`, got.Warnings[0])
}
