package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
)

func TestAThousandStepsHoldTheSameMemoryAndLeaveNone(t *testing.T) {
	d := testenv.Host(t)
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, d, settings{side: 8, steps: 1000}))
	held := regexp.MustCompile(`\d+ bytes held`).FindAllString(out.String(), -1)
	require.Len(t, held, 10)
	assert.Equal(t, held[0], held[9])
	assert.Zero(t, d.Stats().Bytes)
}

// withMemory writes the built-in fluid config with another allocator.
func withMemory(t *testing.T, spec string) string {
	source, err := builtIn.ReadFile("fluid.json")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "fluid.json")
	require.NoError(t, os.WriteFile(path, regexp.MustCompile(`pool.*device`).ReplaceAll(source, []byte(spec)), 0o600))
	return path
}

func TestAConfigChangesTheAllocatorAndNotTheAnswer(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		var usual, swapped strings.Builder
		require.NoError(t, run(t.Context(), &usual, d, settings{side: 6, steps: 2}))
		require.NoError(t, run(t.Context(), &swapped, d, settings{side: 6, steps: 2, fluid: withMemory(t, "binning > pool")}))
		assert.Regexp(t, `^fluid: .*"pool.*\nsolid: .*arena`, usual.String())
		assert.Regexp(t, `^fluid: .*"binning`, swapped.String())
		steps := regexp.MustCompile(`step .*;`)
		require.Len(t, steps.FindAllString(usual.String(), -1), 2)
		assert.Equal(t, steps.FindAllString(usual.String(), -1), steps.FindAllString(swapped.String(), -1))

		err := run(t.Context(), &swapped, d, settings{side: 6, steps: 2, fluid: withMemory(t, "limit(max=1KiB)")})
		assert.ErrorIs(t, err, mr.ErrOutOfMemory)
		assert.Zero(t, d.Stats().Bytes)
	})
}
