package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim"
)

func TestATableThreeTimesTheSizeOfADeviceGivesTheExactSumOnAnySchedule(t *testing.T) {
	require.Equal(t, 3*capacity, partitions*2*columnBytes)
	var want int64
	for row := range partitions * rows {
		want += price(row) * quantity(row)
	}
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			require.NoError(t, run(t.Context(), sim.Test(t, sim.Options{Devices: 2, Capacity: capacity, Seed: seed}), &out))
			const some = `[1-9]\d*`
			used := fmt.Sprintf(`sim:\d: %s spills and %[1]s restores; %[1]s KiB on the device, %[1]s KiB pinned, %[1]s KiB pageable\n`, some)
			require.Regexp(t, fmt.Sprintf(`^revenue %d from 24576 rows\n%s%[2]s$`, want, used), out.String())
		})
	}
}
