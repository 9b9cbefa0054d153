package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
)

func TestEveryBatchArrivesAndThePoolNeverGrows(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), d, &out))
		require.Equal(t, "8 batches of 1 MiB went through 4 MiB: [0 1 4 9 16 25 36 49]\n", out.String())
	})
}
