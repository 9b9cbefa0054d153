package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
)

func TestTheSurvivorGivesTheSameBitsAndNothingIsLeft(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out, d, 7))
		require.Equal(t, "closed fluid first: solid gives the same bits: true; 0 bytes left on the device\n"+
			"closed solid first: fluid gives the same bits: true; 0 bytes left on the device\n", out.String())
	})
}
