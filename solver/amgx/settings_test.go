package amgx_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/solver"
	"github.com/weir/weir/solver/amgx"
)

func TestLaterTextsOverrideAndReopenScopes(t *testing.T) {
	first, err := amgx.Settings{}.WithFile(strings.NewReader(`{"solver": {"solver": "PCG", "scope": "main", "max_iters": 7,
		"print_solve_stats": 1.0, "preconditioner": {"solver": "AMG", "scope": "amg", "max_iters": 1}}}`))
	require.NoError(t, err)
	second, err := first.WithString("config_version=2, solver(main)=FGMRES,\n amg:cycle=w;")
	require.NoError(t, err)

	f, err := second.File("print_solve_stats")
	require.NoError(t, err)
	assert.Equal(t, solver.FGMRES, f.Config.Method)
	assert.Equal(t, 7, f.Config.MaxIterations)
	assert.NotContains(t, strings.Join(f.Warnings, "\n"), "print_solve_stats")
	assert.Equal(t, "W", second.Value("solver", "preconditioner", "cycle"))
	assert.Equal(t, "1", second.Value("solver", "print_solve_stats"))
	assert.Empty(t, second.Value("max_iters"))
	assert.Equal(t, "PCG", first.Value("solver"))

	_, err = first.WithString("amg:cycle=W")
	assert.ErrorContains(t, err, "config_version=2")
	_, err = first.WithString("max_levels=10\nmax_iters=10")
	assert.ErrorContains(t, err, "not a number")
}

func TestOverwrittenTextsDoNotPileUp(t *testing.T) {
	after := func(steps ...int) amgx.Settings {
		s, err := amgx.Settings{}.WithString("config_version=2, solver(main)=PCG, main:max_iters=3")
		require.NoError(t, err)
		for _, step := range steps {
			s, err = s.WithString(fmt.Sprintf("config_version=2, main:max_iters=%d", step))
			require.NoError(t, err)
		}
		return s
	}
	assert.Equal(t, after(7), after(4, 5, 6, 7))
	assert.Equal(t, "7", after(4, 7).Value("solver", "max_iters"))
	assert.Equal(t, "PCG", after(4, 7).Value("solver"))
}

func TestSettingsJudgeMethodsOnlyWhenTranslated(t *testing.T) {
	s, err := amgx.Settings{}.WithString("algorithm=ENERGYMIN, memory=arena > device")
	require.NoError(t, err)
	spec, err := s.MemorySpec()
	require.NoError(t, err)
	assert.Equal(t, "arena > device", spec)
	_, err = s.File()
	assert.ErrorContains(t, err, "ENERGYMIN")
}
