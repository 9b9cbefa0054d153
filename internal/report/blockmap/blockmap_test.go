package blockmap

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/internal/trace"
)

func TestTheLayoutKeepsOrderAndOverlapAndShrinksOnlyWhatIsUnused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var blocks []trace.Block
		var addresses []uint64
		used := map[uint64]bool{}
		for range rapid.IntRange(0, 60).Draw(t, "blocks") {
			start := rapid.Uint64Range(0, 3).Draw(t, "chunk")<<36 + rapid.Uint64Range(0, 2000).Draw(t, "start")
			size := rapid.IntRange(1, 50*unit).Draw(t, "size")
			blocks, addresses = append(blocks, trace.Block{Size: size}), append(addresses, start*unit)
			for at := 0; at < size; at += unit {
				used[start+uint64(at/unit)] = true
			}
		}
		runs, taken := layOut(blocks, addresses), map[uint64]bool{}
		for address := range used {
			offset := runs.offset(address)
			if taken[offset] || used[address+1] && runs.offset(address+1) != offset+1 || offset >= uint64(len(used))*5/4 {
				t.Fatalf("%#x is at %d, with %d in use", address, offset, len(used))
			}
			taken[offset] = true
		}
		for i := 1; i < len(runs); i++ {
			require.Greater(t, runs[i].offset, runs[i-1].offset)
		}
	})
}
