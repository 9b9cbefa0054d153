package stream_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func TestCopiesRoundTripAtEverySizeOfStaging(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		x, y := testenv.Scratch(t, 6<<20, s), testenv.Scratch(t, 6<<20, s)
		for _, n := range []int{0, 1, 255, 512<<10 - 1, 512 << 10, 512<<10 + 1, 5<<20 + 3} {
			src, got := noise(n), make([]byte, n)
			require.NoError(t, s.Upload(t.Context(), x.Ptr+1, src))
			clear(src)
			require.NoError(t, errors.Join(s.Copy(y.Ptr, x.Ptr+1, n), s.Download(t.Context(), got, y.Ptr)))
			require.True(t, bytes.Equal(noise(n), got), "%d bytes", n)
		}
	})
}

func TestFillRepeatsAnyPatternAtAnyAlignment(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		x := testenv.Scratch(t, 512, s)
		for _, pattern := range [][]byte{{7}, {1, 2}, {1, 2, 3}, {1, 2, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0x80}, bytes.Repeat([]byte{5, 6}, 4), noise(13), noise(24)} {
			for offset := range 4 {
				for _, count := range []int{0, 1, 2, 11} {
					want, got := bytes.Repeat([]byte{0xEE}, x.Size), make([]byte, x.Size)
					copy(want[offset:], bytes.Repeat(pattern, count))
					testenv.Paint(t, x, 0xEE, s)
					require.NoError(t, errors.Join(s.Fill(x.Ptr+device.Ptr(offset), count, pattern), s.Download(t.Context(), got, x.Ptr)))
					require.Equal(t, want, got)
				}
			}
		}
	})
}

func TestBadCopiesAreRefused(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		x := testenv.Scratch(t, 512, s)
		for i, err := range []error{
			s.Copy(x.Ptr, x.Ptr+100, 101), s.Copy(x.Ptr, x.Ptr+100, -1),
			s.Fill(x.Ptr, -1, []byte{1}), s.Fill(x.Ptr, math.MaxInt, []byte{1, 2}), s.Fill(256, 1, []byte{1}),
		} {
			require.ErrorIs(t, err, device.ErrInvalid, i)
		}
		if d.Info().Host { // a real driver takes an unknown address for the host's, and crashes
			require.ErrorIs(t, s.Copy(x.Ptr, 256, 1), device.ErrInvalid)
			require.ErrorIs(t, s.Upload(t.Context(), x.Ptr, make([]byte, 513)), device.ErrInvalid)
			require.ErrorIs(t, s.Download(t.Context(), make([]byte, 1), 0), device.ErrInvalid)
		}
	})
}

func TestSmallUploadsToAStalledStreamDoNotBlock(t *testing.T) {
	r := newRig(t)
	all := testenv.Scratch(t, 500, r.a)
	resume := r.Stall(r.a)
	want, got := noise(all.Size), make([]byte, all.Size)
	for i, b := range want {
		require.NoError(t, r.a.Upload(testenv.Context(t), all.Ptr+device.Ptr(i), []byte{b}))
	}
	resume()
	require.NoError(t, r.a.Download(t.Context(), got, all.Ptr))
	require.Equal(t, want, got)
}

func TestAStuckStreamDoesNotTakeTheWholeRing(t *testing.T) {
	r := newRig(t)
	big := testenv.Scratch(t, 20<<20, r.a)
	resume := r.Stall(r.a)
	ctx, cancel := context.WithCancel(t.Context())
	err := testenv.Blocks(t, func() error { return r.a.Upload(ctx, big.Ptr, make([]byte, big.Size)) }, func() {
		require.NoError(t, r.b.Upload(testenv.Context(t), r.y.Ptr, bytes.Repeat([]byte{4}, 256)))
		testenv.Expect(t, r.y, 4, r.b)
		cancel()
	})
	require.ErrorIs(t, err, context.Canceled)
	resume()
}

func TestACancelledDownloadNeverTouchesItsSlice(t *testing.T) {
	r := newRig(t)
	resume := r.Stall(r.a)
	testenv.Paint(t, r.x, 1, r.a)
	got := make([]byte, 256)
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, testenv.Blocks(t, func() error { return r.a.Download(ctx, got, r.x.Ptr) }, cancel), context.Canceled)
	require.NoError(t, r.b.Upload(t.Context(), r.y.Ptr, bytes.Repeat([]byte{4}, 256))) // not through the slot that is still owed a copy
	resume()
	testenv.Sync(t, r.a)
	testenv.Expect(t, r.y, 4, r.b)
	require.Equal(t, make([]byte, 256), got)
}

// watched is a context that calls a function whenever it is asked whether it has ended.
type watched struct {
	context.Context
	call func()
}

func (w watched) Err() error {
	w.call()
	return nil
}

func TestADeviceStaysOpenUnderACallInProgress(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	require.ErrorIs(t, stream.Default(d).Use(func(uintptr) error { return d.Close() }), device.ErrInUse)

	s, memory := testenv.Stream(t, d), mr.NewDevice(d)
	b := testenv.Allocate(t, memory, 1, s)
	resume := g.Stall(s)
	testenv.Paint(t, b, 7, s)
	got, asked := []byte{0}, 0
	require.NoError(t, s.Download(watched{t.Context(), func() {
		asked++
		if asked == 2 { // the copy is queued, and the host waits for it
			resume()
			require.NoError(t, errors.Join(s.Close(), memory.Free(b, s)))
			require.ErrorIs(t, d.Close(), device.ErrInUse)
		}
	}}, got, b.Ptr))
	require.Equal(t, []byte{7}, got)
}
