package buffer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/mrtest"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

const unit = 1024 // the bytes of each buffer in these tests

// spiller has room for so many units on the device, and in pinned memory.
func spiller(t *testing.T, d *device.Device, onDevice, pinned int) *buffer.Spiller {
	t.Helper()
	var o buffer.SpillOptions
	if pinned > 0 {
		o.Pinned = stackOf(t, d, fmt.Sprintf("pool(max=%d) > pinned", pinned*unit))
	}
	m, err := buffer.NewSpiller(stackOf(t, d, fmt.Sprintf("pool(initial=%d, max=%[1]d)", onDevice*unit)), o)
	return testenv.Keep(t, m, err)
}

func pattern(value byte) []byte { return bytes.Repeat([]byte{value}, unit) }

func registered(t *testing.T, m *buffer.Spiller, value byte, s *stream.Stream) *buffer.Buffer[byte] {
	t.Helper()
	b := from(t, pattern(value), s, m)
	require.NoError(t, m.Register(b))
	return b
}

// brought reports whether using b brings it back.
func brought(t *testing.T, m *buffer.Spiller, b *buffer.Buffer[byte], s *stream.Stream) bool {
	t.Helper()
	before := m.Stats().Restores
	require.NoError(t, b.Prefetch(mr.Device, s))
	return m.Stats().Restores > before
}

func TestTheLeastRecentlyUsedBufferGoesToPinnedAndThenToPageableMemory(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, m := testenv.Stream(t, d), spiller(t, d, 3, 2)
		var all []*buffer.Buffer[byte]
		for i := range 7 {
			all = append(all, registered(t, m, byte(i), s))
			require.NoError(t, all[0].Set(0, 0, s))
		}
		require.Equal(t, buffer.SpillStats{DeviceBytes: 3 * unit, PinnedBytes: 2 * unit, PageableBytes: 2 * unit, Spills: 4}, m.Stats())
		for _, i := range []int{0, 5, 6} {
			require.False(t, brought(t, m, all[i], s), i)
		}
		require.NoError(t, all[1].Close())
		require.Equal(t, unit, m.Stats().PageableBytes, "the first to leave has gone furthest")
		for i, b := range all[2:] {
			require.Equal(t, pattern(byte(i+2)), contents(t, b, s))
			require.Equal(t, s, b.Stream())
		}
	})
}

func TestWithNoRoomInPinnedMemoryABufferGoesStraightToPageable(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, m := testenv.Stream(t, d), spiller(t, d, 2, 1)
		small := registered(t, m, 1, s)
		large, err := buffer.New[byte](2*unit, s, m) // only partly written
		require.NoError(t, errors.Join(testenv.Keep(t, large, err).Set(5, 2, s), m.Register(large)))
		registered(t, m, 3, s)
		require.Equal(t, buffer.SpillStats{DeviceBytes: unit, PinnedBytes: unit, PageableBytes: 2 * unit, Spills: 2}, m.Stats())
		got, err := large.Get(t.Context(), 5, s)
		require.NoError(t, err)
		require.EqualValues(t, 2, got)
		require.Equal(t, pattern(1), contents(t, small, s))
	})
}

func TestABufferWithUnfinishedWorkIsPassedOverAndThenWaitedFor(t *testing.T) {
	for _, registerFirst := range []bool{true, false} {
		g := sim.Test(t, sim.Options{})
		d := g.Device(0)
		s, slow, m := testenv.Stream(t, d), testenv.Stream(t, d), spiller(t, d, 2, 0)
		busy := from(t, pattern(1), s, m)
		resume := g.Stall(slow)
		if registerFirst {
			require.NoError(t, m.Register(busy))
		}
		require.NoError(t, errors.Join(slow.Wait(s), busy.Fill(2, slow), m.Register(busy)))
		registered(t, m, 3, s)
		from(t, pattern(4), s, m)
		require.Equal(t, 1, m.Stats().Spills)

		require.NoError(t, testenv.Blocks(t, func() error {
			b, err := buffer.New[byte](unit, s, m)
			return errors.Join(err, b.Close())
		}, resume))
		require.Equal(t, 2, m.Stats().Spills)
		require.Equal(t, pattern(2), contents(t, busy, s))
	}
}

func TestAWaitForRoomEndsWithItsContext(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s, slow, m := testenv.Stream(t, d), testenv.Stream(t, d), spiller(t, d, 1, 1)
	away, busy := registered(t, m, 1, s), registered(t, m, 2, s)
	resume := g.Stall(slow)
	require.NoError(t, errors.Join(slow.Wait(s), busy.Fill(3, slow)))
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, testenv.Blocks(t, func() error { return refusal(away.Get(ctx, 0, s)) }, cancel), context.Canceled)
	resume()
	require.Equal(t, pattern(1), contents(t, away, s))
}

func TestABufferThatAGraphOrALibraryMayUseIsNeverSpilled(t *testing.T) {
	d := testenv.GPU(t)
	s, m := testenv.Stream(t, d), spiller(t, d, 1, 1)
	b := registered(t, m, 1, s)
	displace := func() error {
		other, err := buffer.New[byte](unit, s, m)
		return errors.Join(err, other.Close())
	}
	require.NoError(t, displace())
	graph, err := s.Capture(func() error { return b.Fill(2, s) }) // which brings it back
	require.NoError(t, err)
	require.ErrorIs(t, displace(), mr.ErrOutOfMemory)
	require.NoError(t, errors.Join(graph.Launch(s), graph.Close(), displace()))

	require.NoError(t, s.UseWith(stream.Access{Reads: []stream.Memory{b}}, func(uintptr) error {
		require.NotZero(t, b.Ptr())
		require.ErrorIs(t, displace(), mr.ErrOutOfMemory)
		return nil
	}))
	for _, expose := range []func() error{
		func() error { return s.Fill(b.Ptr(), 1, []byte{2}) },
		func() error { return b.UseOn(s) },
	} {
		require.NoError(t, errors.Join(m.Register(b), displace(), expose()))
		require.ErrorIs(t, displace(), mr.ErrOutOfMemory)
	}
	require.Equal(t, pattern(2), contents(t, b, s))
}

func TestASpilledBufferCanBeResizedClonedDetachedAndClosed(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, m := testenv.Stream(t, d), spiller(t, d, 4, 8)
		grown, source, detached, closed := registered(t, m, 1, s), registered(t, m, 2, s), registered(t, m, 3, s), registered(t, m, 4, s)
		require.NoError(t, from(t, make([]byte, 4*unit), s, m).Close())
		require.ErrorIs(t, m.Close(), device.ErrInUse)
		require.NoError(t, errors.Join(closed.Close(), grown.Resize(unit-1, s), grown.Reserve(2*unit, s)))
		require.NoError(t, from(t, make([]byte, 4*unit), s, m).Close(), "it is still registered")

		clone, err := source.Clone(s, nil)
		require.Equal(t, pattern(2), contents(t, testenv.Keep(t, clone, err), s))
		block, err := detached.Detach(s)
		require.NoError(t, err)
		testenv.Expect(t, block, 3, s)
		testenv.Free(t, m, s, block)
		require.NoError(t, clone.Close())
		require.Equal(t, pattern(1)[1:], contents(t, grown, s))
	})
}

func TestARequestThatCouldNeverFitSpillsNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, m := testenv.Stream(t, d), spiller(t, d, 2, 0)
		registered(t, m, 1, s)
		require.ErrorIs(t, refusal(buffer.New[byte](3*unit, s, m)), mr.ErrOutOfMemory)
		require.Zero(t, m.Stats().Spills)
	})
}

func TestAFullHostIsOutOfMemoryAndLosesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		pageable, err := adapt.NewLimit(mr.NewHost(d), adapt.LimitOptions{Max: unit})
		m, err := buffer.NewSpiller(stackOf(t, d, "limit(max=1KiB)"), buffer.SpillOptions{Pageable: testenv.Keep(t, pageable, err)})
		s := testenv.Stream(t, d)
		first, second := registered(t, testenv.Keep(t, m, err), 1, s), registered(t, m, 2, s)
		refused(t, map[error][]error{mr.ErrOutOfMemory: {refusal(buffer.New[byte](1, s, m)), first.Fill(0, s)}})
		require.Equal(t, pattern(2), contents(t, second, s))
		require.NoError(t, second.Close())
		require.Equal(t, pattern(1), contents(t, first, s))
	})
}

// Each copy needs the whole of one GPU, or half of each.
func TestConcurrentSpillsOnTwoGPUsNeitherDeadlockNorFail(t *testing.T) {
	for seed := range uint64(3) {
		g := sim.Test(t, sim.Options{Devices: 2, Seed: seed})
		spillers := []*buffer.Spiller{spiller(t, g.Device(0), 2, 3), spiller(t, g.Device(1), 2, 3)}
		var work []func()
		for w := range 4 {
			s := testenv.Stream(t, g.Device(w%2))
			other := testenv.Stream(t, g.Device(w/2))
			a, b := registered(t, spillers[w%2], 0, s), registered(t, spillers[w/2], 0, other)
			work = append(work, func() {
				for k := range byte(10) {
					assert.NoError(t, errors.Join(s.Wait(other), a.Fill(k, s), buffer.CopyAll(b, a, s), other.Wait(s)))
					got, err := b.Get(testenv.Context(t), unit-1, other)
					assert.NoError(t, err)
					assert.Equal(t, k, got)
				}
			})
		}
		var wg sync.WaitGroup
		for _, fn := range work {
			wg.Go(fn)
		}
		wg.Wait()
		require.Positive(t, spillers[0].Stats().Restores)
	}
}

func TestADroppedBufferIsReportedThoughItIsRegistered(t *testing.T) {
	d := testenv.Host(t)
	s, r := stream.Default(d), &lender{Resource: mr.NewDevice(d)}
	m, err := buffer.NewSpiller(r, buffer.SpillOptions{})
	testenv.Keep(t, m, err)
	var leaks atomic.Int32
	d.OnLeak(func(device.Leak) { leaks.Add(1) })
	b, err := buffer.New[byte](1, s, m)
	require.NoError(t, errors.Join(err, m.Register(b)))
	require.Eventually(t, func() bool { runtime.GC(); return leaks.Load() == 1 }, time.Minute, time.Millisecond)
	testenv.Free(t, m, s, r.last)
}

func TestMisuseOfASpillerIsRefused(t *testing.T) {
	d := testenv.GPU(t)
	s, m := testenv.Stream(t, d), spiller(t, d, 2, 0)
	closed := from(t, []byte{1}, s, m)
	require.NoError(t, closed.Close())
	over, err := buffer.NewSpiller(mr.NewDevice(d), buffer.SpillOptions{})
	testenv.Keep(t, over, err)
	var none *buffer.Spiller
	with := func(o buffer.SpillOptions) error { return refusal(buffer.NewSpiller(mr.NewDevice(d), o)) }
	refused(t, map[error][]error{
		device.ErrInvalid: {
			m.Register(nil), m.Register((*buffer.Buffer[byte])(nil)), m.Register(from(t, []byte{1}, s, nil)), none.Register(closed),
			refusal(none.Allocate(1, s)), new(buffer.Spiller).Free(mr.Block{}, s), refusal(buffer.NewSpiller(nil, buffer.SpillOptions{})),
			refusal(buffer.NewSpiller(mr.NewPinned(d), buffer.SpillOptions{})), with(buffer.SpillOptions{Pinned: mr.NewDevice(d)}),
			with(buffer.SpillOptions{Pageable: (*stack.Stack)(nil)}),
		},
		device.ErrClosed:      {m.Register(closed)},
		device.ErrWrongDevice: {with(buffer.SpillOptions{Pinned: mr.NewPinned(testenv.Host(t))})},
		device.ErrUnsupported: {over.Register(growable[byte](t, 1, s, over))},
		mr.ErrInvalidFree:     {m.Free(testenv.Scratch(t, 1, s), s)},
	})
	require.NoError(t, none.Close())
}

func TestASpillerKeepsTheContractOfAResource(t *testing.T) {
	mrtest.Run(t, func(d *device.Device) (mr.Resource, error) {
		return buffer.NewSpiller(mr.NewDevice(d), buffer.SpillOptions{})
	}, mrtest.Options{MaxSize: 16 << 10})
}

func TestABufferComesBackOnlyAfterItsCopyOutHasRun(t *testing.T) {
	d := testenv.GPU(t)
	s := testenv.Stream(t, d)
	// The pool has memory to spare, so no reuse of a block orders the two copies.
	m, err := buffer.NewSpiller(stackOf(t, d, fmt.Sprintf("limit(%d) > pool(initial=1MiB)", unit)), buffer.SpillOptions{Pinned: stackOf(t, d, "pool > pinned")})
	testenv.Keep(t, m, err)
	b := registered(t, m, 5, s)
	testenv.Free(t, m, s, testenv.Allocate(t, m, unit, s))
	require.Equal(t, pattern(5), contents(t, b, s))
}

func TestASpillWaitsForTheLastOwnerOfItsHostMemory(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	s, owner := testenv.Stream(t, d), testenv.Stream(t, d)
	pageable, err := pool.New(mr.NewHost(d), pool.Options{Initial: unit, Max: unit})
	testenv.Keep(t, pageable, err)
	m, err := buffer.NewSpiller(stackOf(t, d, fmt.Sprintf("limit(%d)", unit)), buffer.SpillOptions{
		Pinned: stackOf(t, d, fmt.Sprintf("limit(%d) > pinned", unit)), Pageable: pageable,
	})
	testenv.Keep(t, m, err)
	first, _ := registered(t, m, 1, s), registered(t, m, 2, s)
	resume := g.Stall(owner)
	testenv.Paint(t, testenv.Scratch(t, 256, owner), 1, owner)
	testenv.Free(t, pageable, owner, testenv.Allocate(t, pageable, unit, owner))
	var resumed atomic.Bool
	time.AfterFunc(50*time.Millisecond, func() { resumed.Store(true); resume() })
	testenv.Free(t, m, s, testenv.Allocate(t, m, unit, s)) // which moves the first from pinned to pageable memory
	require.True(t, resumed.Load())
	require.Equal(t, unit, m.Stats().PageableBytes)
	require.NoError(t, first.Close())
}

func TestABufferThatIsResizedAsItIsChosenSpillsAtItsNewSize(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		for _, size := range []int{0, unit / 4, 2 * unit} {
			s, m := testenv.Stream(t, d), spiller(t, d, 4, 4)
			b := registered(t, m, 1, s)
			buffer.Unnoticed(b, func() {
				require.NoError(t, errors.Join(b.Resize(size, s), b.Shrink(s), b.Fill(2, s)))
			})
			registered(t, m, 3, s)
			testenv.Sync(t, s)
			testenv.Free(t, m, s, testenv.Allocate(t, m, 4*unit, s))
			require.Equal(t, size+unit, m.Stats().PinnedBytes)
			require.Equal(t, bytes.Repeat([]byte{2}, size), contents(t, b, s))
		}
	})
}

func TestBuffersOfAStalledStreamCostASpillAConstantAndGoOnceTheyAreIdle(t *testing.T) {
	const stuck, lagging = 40, 400
	g := sim.Test(t, sim.Options{NoDetector: true})
	d := g.Device(0)
	s, m := testenv.Stream(t, d), spiller(t, d, stuck+lagging+2, 0)
	busy := func(n int) (last *buffer.Buffer[byte], resume func()) {
		slow := testenv.Stream(t, d)
		resume = g.Stall(slow)
		for range n {
			b, err := buffer.New[byte](unit, slow, m)
			last = testenv.Keep(t, b, err)
			require.NoError(t, errors.Join(b.Fill(1, slow), m.Register(b)))
		}
		t.Cleanup(resume)
		return last, resume
	}
	busy(stuck)
	last, resume := busy(lagging)
	for i := range 50 {
		before := g.Stats().Calls
		registered(t, m, 2, s)
		if i > 2 { // the first spill has to look at them all
			require.Less(t, g.Stats().Calls-before, 500)
		}
	}
	resume()
	testenv.Sync(t, last.Stream())
	for range lagging + stuck + 50 {
		registered(t, m, 3, s)
	}
	require.True(t, brought(t, m, last, s))
}
