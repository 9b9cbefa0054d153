//go:build linux

package capi_test

import (
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/capi"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// The pool has room for one block, so all users get the same, and the simulator's race detector judges their order.
func TestCallbacksShareAPoolInStreamOrder(t *testing.T) {
	const size = 1 << 20
	d := sim.Test(t, sim.Options{}).Device(0)
	memory, err := stack.Build(d, "pool(initial=1MiB, max=1MiB)")
	require.NoError(t, err)
	a, err := capi.NewAllocator(memory)
	require.NoError(t, err)
	c, err := a.Callbacks()
	require.NoError(t, err)

	for range 3 { // the simulator gives a destroyed stream's handle to the next
		s, err := stream.New(d)
		require.NoError(t, err)
		raw, err := s.Handle()
		require.NoError(t, err)
		p, _, _ := purego.SyscallN(c.Malloc, size, 0, raw)
		require.NoError(t, s.Fill(device.Ptr(p), size, []byte{1}))
		_, err = memory.Allocate(1, s)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		purego.SyscallN(c.Free, p, size, 0, raw)
		require.NoError(t, s.Close())

		p, _, _ = purego.SyscallN(c.CuPyMalloc, 0, size, 0)
		require.NoError(t, stream.Default(d).Fill(device.Ptr(p), size, []byte{2}))
		purego.SyscallN(c.CuPyFree, 0, p, 0)

		const perThread = 2
		q, err := a.Allocate(size, perThread)
		require.NoError(t, err)
		require.NoError(t, a.Free(q, perThread))
		require.NoError(t, a.Err())
	}

	for want, arguments := range map[error][]uintptr{mr.ErrOutOfMemory: {2 * size, 0, 0}, device.ErrWrongDevice: {1, 1, 0}} {
		p, _, _ := purego.SyscallN(c.Malloc, arguments...)
		assert.Zero(t, p)
		assert.ErrorIs(t, a.Err(), want)
	}
	purego.SyscallN(c.Free, 256, 1, 0, 0)
	assert.ErrorIs(t, a.Err(), mr.ErrInvalidFree)
	require.NoError(t, memory.Close())
}

func TestAnAllocatorNeedsAResource(t *testing.T) {
	for _, r := range []mr.Resource{nil, (*pool.Pool)(nil)} {
		a, err := capi.NewAllocator(r)
		assert.ErrorIs(t, err, device.ErrInvalid)
		_, err = a.Allocate(1, 0)
		assert.ErrorIs(t, err, device.ErrInvalid)
	}
}
