package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
)

// reference is model.cu on the CPU.
func reference(prompt []int32, n int) []int32 {
	tokens, score := slices.Clone(prompt), int32(0)
	for p := 0; len(tokens) < len(prompt)+n; p++ {
		for j := range int32(keyWidth) {
			score = (score*31 + tokens[p]*(j+3)%251) % 1000
		}
		if p == len(tokens)-1 {
			tokens = append(tokens, score)
		}
	}
	return tokens[len(prompt):]
}

func TestEveryRequestGetsTheModelsTokensOrItsOwnErrorOnAnySchedule(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			all := customers(t.Context())
			require.NoError(t, serve(t.Context(), sim.Test(t, sim.Options{Seed: seed}).Device(0), all))
			cancelled, tooLong := all[0].requests[1], all[1].requests[3]
			require.ErrorIs(t, cancelled.err, context.Canceled)
			require.Len(t, cancelled.tokens, 3)
			require.ErrorIs(t, tooLong.err, mr.ErrOutOfMemory)
			require.Len(t, tooLong.tokens, 15, "alone, it has room for 15 keys")
			for _, r := range slices.Concat(all[0].requests, all[1].requests) {
				require.Equal(t, reference(r.prompt, len(r.tokens)), r.tokens)
				if r != cancelled && r != tooLong {
					require.NoError(t, r.err)
					require.Len(t, r.tokens, r.want)
				}
			}
		})
	}
}

func TestCancellingTheServerLeavesNothingBehind(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	all := customers(t.Context())
	all[0].requests[0].onToken = func(int) { cancel() }
	require.ErrorIs(t, serve(ctx, testenv.GPU(t), all), context.Canceled)
}

func TestTheReportHasALineForEachRequest(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), testenv.GPU(t), &out))
	require.Equal(t, 9, strings.Count(out.String(), "\n"))
	require.Contains(t, out.String(), fmt.Sprintf("gold [7 7]: %v, and then cancelled\n", reference([]int32{7, 7}, 3)))
}
