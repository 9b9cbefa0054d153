package buffer_test

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestWrappedMemoryIsUsedInPlaceAtItsElementsAlignment(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s := testenv.Stream(t, d)
		theirs, released := from(t, count(4), s, nil), 0
		b, err := buffer.Wrap[int32](theirs.Ptr()+4, 2, s, func() { released++ })
		require.NoError(t, err)
		require.NoError(t, errors.Join(b.Set(1, 9, s), b.Resize(1, s), b.Shrink(s), b.Resize(2, s)))
		clone, err := b.Clone(s, nil)
		require.Equal(t, []int32{1, 9}, contents(t, testenv.Keep(t, clone, err), s))
		require.Zero(t, released)
		require.NoError(t, errors.Join(b.Close(), b.Close()))
		require.Equal(t, 1, released, "the work had finished, so Close called it")
		require.Equal(t, []int32{0, 1, 9, 3}, contents(t, theirs, s))
	})
}

func TestTheHostDeviceWrapsMemoryThatItNeverAllocated(t *testing.T) {
	addr, err := hostmem.Map(4096)
	require.NoError(t, err)
	s := stream.Default(testenv.Host(t))
	b, err := buffer.Wrap[uint16](device.Ptr(addr+2), 3, s, func() { assert.NoError(t, hostmem.Unmap(addr, 4096)) })
	require.NoError(t, errors.Join(err, b.Fill(5, s)))
	elements, err := b.Host(t.Context())
	require.NoError(t, err)
	elements[1] = 6
	require.Equal(t, []uint16{0, 5, 6, 5, 0}, hostmem.Slice[uint16](addr, 5))
	require.NoError(t, b.Close())
	require.ErrorIs(t, s.Fill(device.Ptr(addr+2), 1, []byte{1}), device.ErrInvalid)
}

func TestReleaseRunsAfterTheLastUseOnAnyStreamAndBeforeTheDeviceCloses(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	d := g.Device(0)
	home, user, r := testenv.Stream(t, d), testenv.Stream(t, d), mr.NewDevice(d)
	block := testenv.Allocate(t, r, 8, home)
	var released atomic.Bool
	b, err := buffer.Wrap[byte](block.Ptr, 8, home, func() {
		assert.NoError(t, r.Free(block, home))
		released.Store(true)
	})
	require.NoError(t, err)
	resume := g.Stall(user)
	require.NoError(t, errors.Join(b.Fill(1, user), b.Close(), home.Sync(t.Context())))
	require.ErrorIs(t, d.Close(), device.ErrInUse, "an open stream could hold the release back for ever")
	require.NoError(t, errors.Join(home.Close(), user.Close()))
	require.NoError(t, testenv.Blocks(t, d.Close, func() {
		require.False(t, released.Load())
		resume()
	}))
	require.True(t, released.Load())
}

func TestReleaseWaitsForAGraphAndSurvivesALostDevice(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	s := testenv.Stream(t, g.Device(0))
	released := make(chan struct{})
	var b *buffer.Buffer[byte]
	b, err := buffer.Wrap[byte](testenv.Scratch(t, 8, s).Ptr, 8, s, func() {
		assert.NoError(t, b.Close())
		close(released)
	})
	require.NoError(t, err)
	graph, err := s.Capture(func() error { return b.Fill(1, s) })
	require.NoError(t, errors.Join(err, b.Close(), graph.Launch(s), s.Sync(t.Context())))
	defer g.Stall(s)()
	require.NoError(t, errors.Join(graph.Launch(s), graph.Close()))
	require.NoError(t, testenv.Blocks(t, func() error { <-released; return nil }, func() { g.Fault(0) }))
}

func TestADetachedBlockIsTheCallersAfterEveryUse(t *testing.T) {
	for stalled := range 2 {
		g := sim.Test(t, sim.Options{})
		d := g.Device(0)
		users, next, r := []*stream.Stream{testenv.Stream(t, d), testenv.Stream(t, d)}, testenv.Stream(t, d), stackOf(t, d, "pool")
		b, err := buffer.New[byte](2, users[0], r)
		require.NoError(t, errors.Join(err, users[0].Sync(t.Context())))
		resume := g.Stall(users[stalled])
		require.NoError(t, errors.Join(b.Set(0, 7, users[0]), b.Set(1, 7, users[1])))
		block, err := b.Detach(next)
		require.NoError(t, errors.Join(err, b.Close()))
		require.ErrorIs(t, b.Fill(0, next), device.ErrClosed)
		testenv.Held(t, next)
		resume()
		testenv.Expect(t, block, 7, next)
		testenv.Free(t, r, next, block)
	}
}

func TestMisuseOfForeignMemoryIsRefusedAndChangesNothing(t *testing.T) {
	testenv.Each(t, func(t *testing.T, d *device.Device) {
		s, gone := testenv.Stream(t, d), testenv.Stream(t, d)
		require.NoError(t, gone.Close())
		own := from(t, count(4), s, nil)
		p, never := own.Ptr(), func() { t.Error("release was called") }
		b, err := buffer.Wrap[int32](p+4, 2, s, nil)
		testenv.Keep(t, b, err)
		empty, err := buffer.Wrap[int32](0, 0, s, nil)
		testenv.Keep(t, empty, err)
		refused(t, map[error][]error{
			device.ErrInvalid: {
				refusal(buffer.Wrap[int32](p+2, 1, s, never)), refusal(buffer.Wrap[int32](0, 1, s, never)), refusal(buffer.Wrap[int32](p, -1, s, never)),
				refusal(buffer.Wrap[int32](p, math.MaxInt, s, never)), refusal(buffer.Wrap[byte](math.MaxUint64, 2, s, never)),
				refusal(buffer.Wrap[*int](p, 1, s, never)), refusal(buffer.Wrap[int32](p, 1, nil, never)), refusal(buffer.Reinterpret[int64](b)), refusal(own.Detach(nil)),
			},
			device.ErrClosed:      {refusal(buffer.Wrap[int32](p, 1, gone, never)), refusal(own.Detach(gone))},
			device.ErrUnsupported: {b.Resize(3, s), refusal(b.Detach(s))},
		})
		if !d.Info().Host {
			graph, err := s.Capture(func() error { return own.Fill(0, s) })
			testenv.Keep(t, graph, err)
			require.ErrorIs(t, refusal(own.Detach(s)), device.ErrInUse)
		}
		require.Equal(t, count(4), contents(t, own, s))
	})
}

func TestADetachedBlockIsTheCallersAfterTheWorkOfItsOnlyStream(t *testing.T) {
	g := sim.Test(t, sim.Options{})
	home, next, r := testenv.Stream(t, g.Device(0)), testenv.Stream(t, g.Device(0)), stackOf(t, g.Device(0), "pool")
	b, err := buffer.New[byte](2, home, r)
	require.NoError(t, errors.Join(err, b.Fill(7, home)))
	block, err := b.Detach(next)
	require.NoError(t, err)
	testenv.Expect(t, block, 7, next)
	testenv.Free(t, r, next, block)
}
