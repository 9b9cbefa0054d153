package trace

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestEveryStackPlaysALogWithNoRaceOrLeak(t *testing.T) {
	log := read(t, string(generate(300))) // blocks cross streams, and many are left live
	for _, spec := range []string{"device", "pool", "arena", "binning > pool", "async", "pool > async", "guard > pool", "prefetch > pool > managed"} {
		t.Run(spec, func(t *testing.T) {
			d := testenv.GPU(t)
			r, err := log.Play(t.Context(), d, spec, Options{Passes: 2})
			require.NoError(t, err)
			assert.Equal(t, 2, r.Passes)
			assert.Positive(t, r.Best)
			assert.GreaterOrEqual(t, r.PeakReservedBytes, log.PeakLiveBytes)
			assert.Zero(t, d.Stats().Bytes+d.Stats().Streams)
		})
	}
}

// A recorder notes each call, and names streams by their place in queues.
type recorder struct {
	mr.Resource
	names map[*stream.Stream]int
	calls []string
}

func (r *recorder) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	r.calls = append(r.calls, fmt.Sprintf("+%d@%d", size, r.names[s]))
	return mr.Block{Size: size}, nil
}

func (r *recorder) Free(b mr.Block, s *stream.Stream) error {
	r.calls = append(r.calls, fmt.Sprintf("-%d@%d", b.Size, r.names[s]))
	return nil
}

func TestEachEventIsOneCallOnItsOwnStream(t *testing.T) {
	log, r := read(t, sample), &recorder{names: map[*stream.Stream]int{}}
	var queues []*stream.Stream
	for i := range log.streams {
		queues = append(queues, new(stream.Stream))
		r.names[queues[i]] = i
	}
	_, err := play(r, log.events, make([]mr.Block, log.slots), queues, false)
	require.NoError(t, err)
	assert.Equal(t, []string{"+1024@0", "+0@0", "+2500000@1", "-1024@1", "-0@0", "+300@2", "-300@3", "-2500000@1"}, r.calls)
}

func TestAPassOnOneStreamOfAGrownPoolMakesNoDriverCalls(t *testing.T) {
	var many []string
	for range 200 {
		many = append(many, "allocate,0xa,1000,0", "free,0xa,1000,0")
	}
	calls := func(lines []string) uint64 {
		r, err := read(t, logOf(lines...)).Play(t.Context(), sim.Test(t, sim.Options{}).Device(0), "pool(initial=1MiB)", Options{Passes: 1})
		require.NoError(t, err)
		return r.DriverCalls
	}
	assert.Equal(t, calls(many[:2]), calls(many))
}

func TestAFailureNamesItsEventAndLeavesNothing(t *testing.T) {
	log := read(t, "title\n"+logOf("free,0xf,1,0", "allocate,0xa,600000,0x1", "allocate,0xb,256,0x5", "free,0xb,256,0x1", "allocate,0xb,600000,0x5"))
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		_, err := log.Play(t.Context(), d, "pool(max=1MiB)", Options{})
		assert.ErrorIs(t, err, mr.ErrOutOfMemory)
		assert.ErrorContains(t, err, "event 5 (line 7), allocate 600000 bytes on stream 0x5: ")

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = log.Play(ctx, d, "pool", Options{})
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, d.Stats().Bytes+d.Stats().Streams)
	})
}

func TestATraceHasEachBlockAndEachChangeInWhatIsReserved(t *testing.T) {
	log := read(t, "title\n"+logOf("allocate,0xa,1000,0x1", "allocate,(nil),0,0x1", "allocate,0xb,3000000,0x5", "free,0xa,1000,0x5",
		"allocate,0xa,1000,0x5", "allocate failure,(nil),99000000,0x1"))
	assert.Equal(t, []Block{
		{Size: 1000, From: 3, To: 6, Stream: 0, FreedOn: 1}, {Size: 3000000, From: 5, Stream: 1}, {Size: 1000, From: 7, Stream: 1},
		{Size: 99000000, From: 8},
	}, log.Blocks())

	r, err := log.Play(t.Context(), testenv.GPU(t), "pool(initial=1MiB, max=8MiB)", Options{Placement: true})
	require.ErrorIs(t, err, mr.ErrOutOfMemory)
	require.Len(t, r.Placement.Addresses, 3, "the request that failed has none")
	assert.Equal(t, r.Placement.Addresses[0], r.Placement.Addresses[2], "the freed block is used again")
	assert.Equal(t, []Step{{0, 1 << 20}, {5, r.PeakReservedBytes}}, r.Placement.Reserved)
}
