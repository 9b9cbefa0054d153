package stream_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// roundTrip copies small and large slices through s.
func roundTrip(t *testing.T, s *stream.Stream) {
	t.Helper()
	ctx, x := testenv.Context(t), testenv.Scratch(t, 5<<20, s)
	for _, n := range []int{4, x.Size} {
		got := make([]byte, n)
		require.NoError(t, errors.Join(s.Upload(ctx, x.Ptr, noise(n)), s.Download(ctx, got, x.Ptr)))
		require.True(t, bytes.Equal(noise(n), got), "%d bytes", n)
	}
}

func TestAThousandWaitingStreamsDoNotDelayAnIdleOne(t *testing.T) {
	t.Parallel()
	const streams = 1000
	g := sim.Test(t, sim.Options{NoDetector: true})
	d := g.Device(0)
	idle := testenv.Stream(t, d)
	data := testenv.Scratch(t, 1<<20, idle)
	inbox := testenv.Scratch(t, streams, idle)
	want := noise(data.Size)
	require.NoError(t, errors.Join(idle.Upload(t.Context(), data.Ptr, want), idle.Sync(t.Context())))

	var waiting, finished sync.WaitGroup
	var resumes []func()
	for i := range streams {
		s := testenv.Stream(t, d)
		resumes = append(resumes, g.Stall(s))
		require.NoError(t, s.Upload(testenv.Context(t), inbox.Ptr+device.Ptr(i), []byte{byte(i)}))
		got, asked := make([]byte, 4), 0
		if i%25 == 0 { // more of these than there are large slots
			got = make([]byte, data.Size)
		}
		waiting.Add(1)
		finished.Go(func() {
			assert.NoError(t, s.Download(watched{context.Background(), func() {
				asked++
				if asked == 2 {
					waiting.Done()
				}
			}}, got, data.Ptr))
			assert.True(t, bytes.Equal(want[:len(got)], got))
		})
		if i%16 == 0 { // so that they do not all enter the driver at once, each on a thread
			waiting.Wait()
		}
	}
	waiting.Wait()
	roundTrip(t, idle)
	require.Less(t, g.Stats().Bytes, 48<<20, "each waiting stream pins little")

	for _, resume := range resumes {
		resume()
	}
	finished.Wait()
	got := make([]byte, streams)
	require.NoError(t, idle.Download(t.Context(), got, inbox.Ptr))
	for i, b := range got {
		require.Equal(t, byte(i), b)
	}
}

func TestStreamsThatComeAndGoReuseTheSameStaging(t *testing.T) {
	t.Parallel()
	g := sim.Test(t, sim.Options{NoDetector: true})
	d := g.Device(0)
	x := testenv.Scratch(t, 64<<10, stream.Default(d))
	data := noise(x.Size)
	for range 1000 { // 64 MiB in all, and nobody waits for any of it
		s, err := stream.New(d)
		require.NoError(t, errors.Join(err, s.Wait(stream.Default(d)), s.Upload(t.Context(), x.Ptr, data), stream.Default(d).Wait(s), s.Close()))
	}
	require.LessOrEqual(t, g.Stats().Bytes, 21<<20)
}

func TestAnUploadKeepsItsSlotUntilItHasRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	big := testenv.Scratch(t, 4<<20, r.a)
	var resumes []func()
	for range 4 { // they hold all the large slots, which the next request looks over
		s := testenv.Stream(t, r.d)
		resumes = append(resumes, r.Stall(s))
		require.NoError(t, errors.Join(s.Wait(r.a), s.Upload(testenv.Context(t), big.Ptr, noise(7<<19)), r.a.Wait(s)))
	}
	roundTrip(t, r.b)
	for _, resume := range resumes {
		resume()
	}
	got := make([]byte, 7<<19)
	require.NoError(t, r.a.Download(t.Context(), got, big.Ptr))
	require.True(t, bytes.Equal(noise(len(got)), got))
}
