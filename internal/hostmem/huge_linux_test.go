package hostmem

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAKernelThatReportsFreeHugePagesHasSmallMappingsAvoidThem(t *testing.T) {
	for order, want := range map[string]int{
		"9\n":          worthFetching,
		"5\n":          worthFetching,
		"-1\n":         HugePage, // no driver has asked
		"11\n":         HugePage, // the same, in older kernels
		"4294967295\n": HugePage,
		"":             HugePage, // no such file
	} {
		assert.Equal(t, want, leastHugeAt(order), "%q", order)
	}
}
