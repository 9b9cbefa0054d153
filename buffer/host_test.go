package buffer_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func onHost[T any](t *testing.T, b *buffer.Buffer[T]) []T {
	t.Helper()
	elements, err := b.Host(testenv.Context(t))
	require.NoError(t, err)
	return elements
}

// pending checks that Host would wait, as the buffer's work is stalled.
func pending[T any](t *testing.T, b *buffer.Buffer[T]) {
	t.Helper()
	for range 3 { // the simulator runs what it can after the first query
		ready, err := b.Ready()
		require.NoError(t, err)
		require.False(t, ready)
	}
}

func TestPinnedAndManagedBuffersAreGoSlices(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		for _, spec := range []string{"pinned", "pool > managed"} {
			b := from(t, count(4), s, stackOf(t, d, spec))
			require.Equal(t, count(4), onHost(t, b))
			part, err := slice(t, b, 1, 3).Host(t.Context())
			require.NoError(t, err)
			require.Equal(t, 2, cap(part))
			part[1] = 9
			require.NoError(t, errors.Join(b.Resize(5, s), b.Set(4, 4, s)))
			require.Equal(t, []int32{0, 1, 9, 3, 4}, onHost(t, b))
		}
	})
}

func TestHostWaitsForTheLastUseOnEachStreamAndForNothingLater(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, user, gate := testenv.Stream(t, d), testenv.Stream(t, d), testenv.Stream(t, d)
	b, unrelated := from(t, []byte{1, 2}, home, stackOf(t, d, "pool > pinned")), from(t, []byte{0, 0, 0}, gate, nil)
	defer g.Stall(gate)()
	resume := g.Stall(user)
	require.NoError(t, errors.Join(user.Wait(home), b.Set(1, 7, user)))
	require.NoError(t, errors.Join(unrelated.Fill(1, gate), home.Wait(gate), user.Wait(gate)))
	pending(t, b)
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, testenv.Blocks(t, func() error { return refusal(b.Host(ctx)) }, cancel), context.Canceled)
	resume()
	require.Equal(t, []byte{1, 7}, onHost(t, b))
	testenv.Held(t, home)
	testenv.Held(t, user)
}

func TestHostWaitsForEveryKindOfUse(t *testing.T) {
	type use = func(*testing.T, *buffer.Buffer[byte], *stream.Stream) error
	for name, queue := range map[string]use{
		"the address on its own stream": func(_ *testing.T, b *buffer.Buffer[byte], s *stream.Stream) error {
			return s.Fill(b.Ptr(), 1, []byte{7})
		},
		"a graph": func(t *testing.T, b *buffer.Buffer[byte], s *stream.Stream) error {
			graph, err := s.Capture(func() error { return b.Fill(7, s) })
			return errors.Join(testenv.Keep(t, graph, err).Launch(s))
		},
		"a move": func(_ *testing.T, b *buffer.Buffer[byte], s *stream.Stream) error { return b.Reserve(9, s) },
	} {
		t.Run(name, func(t *testing.T) {
			g := sim.Test(t, sim.Options{})
			s := testenv.Stream(t, g.Device(0))
			b := from(t, []byte{7}, s, stackOf(t, g.Device(0), "pool(initial=1MiB) > pinned"))
			testenv.Sync(t, s)
			resume := g.Stall(s)
			require.NoError(t, queue(t, b, s))
			pending(t, b)
			resume()
			require.Equal(t, []byte{7}, onHost(t, b))
		})
	}
}

func TestHostWaitsForTheBlocksLastOwner(t *testing.T) {
	for _, captured := range []bool{false, true} {
		g := sim.Test(t, sim.Options{})
		s, r := testenv.Stream(t, g.Device(0)), stackOf(t, g.Device(0), "pool(max=256) > pinned")
		resume := g.Stall(s)
		require.NoError(t, from(t, []byte{1}, s, r).Close())
		var b *buffer.Buffer[byte]
		construct := func() (err error) {
			b, err = buffer.New[byte](1, s, r)
			return err
		}
		if captured {
			graph, err := s.Capture(construct)
			testenv.Keep(t, graph, err)
		} else {
			require.NoError(t, construct())
		}
		pending(t, testenv.Keep(t, b, nil))
		resume()
		onHost(t, b)[0] = 2
	}
}

func TestADownloadDoesNotBlockAndOutlastsItsSource(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s := testenv.Stream(t, d)
	b := from(t, count(4), s, stackOf(t, d, "pool"))
	resume := g.Stall(s)
	part, err := slice(t, b, 1, 4).Download(s, stackOf(t, d, "pool > pinned"))
	testenv.Keep(t, part, err)
	all, err := b.Download(s, nil)
	testenv.Keep(t, all, err)
	require.NoError(t, errors.Join(b.Fill(0, s), b.Close()))
	pending(t, part)
	resume()
	require.Equal(t, []int32{1, 2, 3}, onHost(t, part))
	require.Equal(t, count(4), onHost(t, all))
	ready, err := all.Ready()
	require.True(t, ready, err)
}

func TestAFillOfPinnedMemoryNeitherBlocksNorCopies(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s := testenv.Stream(t, d)
	calls := map[int]uint64{}
	for _, n := range []int{2, 1 << 12} {
		b, err := buffer.New[float64](n, s, mr.NewPinned(d))
		testenv.Keep(t, b, err)
		testenv.Sync(t, s)
		resume, before := g.Stall(s), d.Stats().DriverCalls
		fired := g.FailNamed("cuMemcpyAsync", 1)
		require.NoError(t, b.Fill(math.Pi, s))
		require.False(t, fired())
		calls[n] = d.Stats().DriverCalls - before
		g.FailCall(0)
		resume()
		require.Equal(t, slices.Repeat([]float64{math.Pi}, n), onHost(t, b))
	}
	require.Equal(t, calls[2], calls[1<<12])
}

func TestManagedMemoryIsPrefetchedAndTakesAdvice(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	for _, d := range []*device.Device{g.Device(0), testenv.Host(t)} {
		s := testenv.Stream(t, d)
		b := from(t, count(4), s, mr.NewManaged(d))
		require.NoError(t, errors.Join(b.Prefetch(mr.Device, s), slice(t, b, 1, 2).Prefetch(mr.Host, s), slice(t, b, 1, 1).Prefetch(mr.Host, s)))
		for advice := range buffer.AccessedByDevice + 1 {
			require.NoError(t, errors.Join(b.Advise(advice), slice(t, b, 1, 1).Advise(advice)))
		}
		require.Equal(t, count(4), onHost(t, b))
		if !d.Info().Host {
			g.FailNamed("cuMemAdvise", 1)
			require.ErrorContains(t, b.Advise(buffer.ReadMostly), "cuMemAdvise")
		}
	}
	require.Equal(t, 2, g.Stats().Prefetches)
}

func TestMisuseOfTheHostsCallsIsRefused(t *testing.T) {
	d := testenv.GPU(t)
	ctx, s := t.Context(), testenv.Stream(t, d)
	b, pinned, closed := from(t, count(1), s, nil), from(t, count(1), s, mr.NewPinned(d)), from(t, count(1), s, mr.NewManaged(d))
	require.NoError(t, closed.Close())
	refused(t, map[error][]error{
		device.ErrUnsupported: {refusal(b.Host(ctx)), refusal(b.Ready()), b.Prefetch(mr.Host, s), pinned.Prefetch(mr.Device, s), pinned.Advise(buffer.ReadMostly)},
		device.ErrInvalid:     {b.Prefetch(mr.Pinned, s), b.Advise(99), refusal(b.Download(s, mr.NewDevice(d))), refusal(b.Download(nil, nil)), refusal(b.Download(s, (*stack.Stack)(nil)))},
		device.ErrClosed:      {refusal(closed.Host(ctx)), closed.Prefetch(mr.Host, s), closed.Advise(buffer.NoAdvice), refusal(closed.Download(s, nil))},
	})
}
