//go:build linux && cgo

package gorgonia_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"gorgonia.org/cu"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/interop/gorgonia"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

// Most tests work on arrays of n uint32, which take size bytes.
const (
	n    = 64
	size = 4 * n
)

// doublePTX doubles one uint32 for each thread of a single block.
const doublePTX = `
.version 8.0
.target sm_70
.address_size 64
.visible .entry twice(.param .u64 values)
{
	.reg .b32 %r<4>;
	.reg .b64 %rd<5>;
	ld.param.u64 %rd1, [values];
	cvta.to.global.u64 %rd2, %rd1;
	mov.u32 %r1, %tid.x;
	mul.wide.u32 %rd3, %r1, 4;
	add.s64 %rd4, %rd2, %rd3;
	ld.global.u32 %r2, [%rd4];
	add.s32 %r3, %r2, %r2;
	st.global.u32 [%rd4], %r3;
	ret;
}
`

// whole is a request that takes all of a tight pool, so that each reuses the last one's memory.
const whole = 1 << 20

func tightPool(t *testing.T, d *device.Device) *pool.Pool {
	t.Helper()
	p, err := pool.New(mr.NewDevice(d), pool.Options{Initial: whole, Max: whole})
	return testenv.Keep(t, p, err)
}

func newContext(t *testing.T, r mr.Resource) gorgonia.Context {
	t.Helper()
	c, err := gorgonia.NewContext(r)
	return testenv.Keep(t, c, err)
}

func memAlloc(t *testing.T, c cu.Context, bytes int64) cu.DevicePtr {
	t.Helper()
	p, err := c.MemAlloc(bytes)
	require.NoError(t, err)
	return p
}

func memFree(t *testing.T, c cu.Context, p cu.DevicePtr) {
	t.Helper()
	c.MemFree(p)
	require.NoError(t, c.Error())
}

// kept returns a stream that c destroys when the test ends.
func kept(t *testing.T, c cu.Context, s cu.Stream, err error) cu.Stream {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Do(s.Destroy)) })
	return s
}

func fillWith(value uint) func(cu.Stream, []cu.DevicePtr) error {
	return func(s cu.Stream, p []cu.DevicePtr) error { return cu.MemsetD32Async(p[0], value, n, s) }
}

// expect reads p through Weir, after the work on s.
func expect(t *testing.T, p cu.DevicePtr, value uint32, s *stream.Stream) {
	t.Helper()
	got := make([]uint32, n)
	require.NoError(t, s.Download(testenv.Context(t), hostmem.Bytes(got), device.Ptr(p)))
	require.Equal(t, slices.Repeat([]uint32{value}, n), got)
}

// expectThroughCu reads p through gorgonia, on the default stream.
func expectThroughCu(t *testing.T, c cu.Context, p cu.DevicePtr, value uint32) {
	t.Helper()
	got := make([]uint32, n)
	c.MemcpyDtoH(unsafe.Pointer(&got[0]), p, size)
	require.NoError(t, c.Error())
	require.Equal(t, slices.Repeat([]uint32{value}, n), got)
}
