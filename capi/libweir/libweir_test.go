//go:build linux && cgo

package main

import (
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/cclient"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

func TestACClient(t *testing.T) {
	t.Setenv("WEIR_MEMORY", "limit(max=1MiB) > pool")
	openCard = func(int) (*device.Device, error) { return device.Open("host") }
	cclient.Run(t, "memory.c")
}

// words is memory that does not move, for the functions' arguments.
var words [2]uintptr

// The simulator's race detector fails the test if any of the three streams could touch the memory out of turn.
func TestATensorIsHandedOverAndFreedInStreamOrder(t *testing.T) {
	d := sim.Test(t, sim.Options{}).Device(0)
	m, err := newMemory(d, "pool", false)
	require.NoError(t, err)
	var streams [3]*stream.Stream
	var raw [3]rawStream
	for k := range streams {
		streams[k], err = stream.New(d)
		require.NoError(t, err)
		raw[k], err = streams[k].Handle()
		require.NoError(t, err)
	}
	const producer, consumer, next = 0, 1, 2
	out, shape := address(unsafe.Pointer(&words[0])), address(unsafe.Pointer(&words[1]))
	words[1] = 1000

	// The consumer calls the deleter with its work still queued, as PyTorch does.
	require.Equal(t, ok, weir_buffer_create(out, m.handle, 1, 8, 1, shape, raw[producer]))
	made := words[0]
	a, _ := foreign.Lookup[*array](made)
	data := a.bytes.Ptr()
	require.NoError(t, streams[producer].Fill(data, 1000, []byte{2}))
	require.Equal(t, ok, weir_buffer_export(made, out, raw[producer], raw[consumer]))
	require.Equal(t, ok, weir_buffer_destroy(made, raw[producer]))
	require.NoError(t, streams[consumer].Fill(data, 1000, []byte{3}))
	purego.SyscallN(foreign.View[uintptr]("the tensor", words[0], 3)[2], words[0])

	for _, k := range []int{producer, next} {
		require.Equal(t, ok, weir_stack_allocate(m.handle, out, 1000, raw[k]))
		require.NoError(t, streams[k].Fill(device.Ptr(words[0]), 1000, []byte{4}))
		require.Equal(t, ok, weir_stack_free(m.handle, words[0], raw[k]))
	}
	for _, s := range streams {
		require.NoError(t, s.Close())
	}
	assert.Equal(t, ok, weir_stack_destroy(m.handle))
}
