package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
)

func TestEveryRequestIsAnsweredWithinTheBudget(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), testenv.GPU(t), &out))
	require.Equal(t, "[1 3 5 7 9 11 13 15 17 19 21 23]\n", out.String())
}
