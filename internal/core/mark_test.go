package core

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPassingALongQueueOfFencesOneByOneMovesFewOfThem(t *testing.T) {
	const n = 10000
	s := NewHost("").makeStream(created)
	for seq := range uint64(n) {
		s.fences = append(s.fences, fence{seq: seq + 1})
	}
	moved := 0
	for seq := uint64(1); seq < n; seq++ {
		next := &s.fences[1]
		s.passTo(seq)
		if next != &s.fences[0] {
			moved += len(s.fences)
		}
		require.Equal(t, seq+1, s.fences[0].seq)
	}
	require.Less(t, moved, 4*n)
}
