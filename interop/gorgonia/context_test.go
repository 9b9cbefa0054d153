//go:build linux && cgo

package gorgonia_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorgonia.org/cu"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/interop/gorgonia"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/pool"
	"github.com/weir/weir/stream"
)

func TestMemAllocDrawsOnThePool(t *testing.T) {
	d := card(t)
	r := tightPool(t, d)
	c := newContext(t, r)
	for i := range uint32(10) {
		p := memAlloc(t, c, whole)
		require.Equal(t, whole, r.Stats().LiveBytes)
		c.MemsetD32Async(p, uint(i), n, cu.NoStream)
		expectThroughCu(t, c, p, i)
		_, err := c.MemAlloc(1)
		require.ErrorIs(t, err, mr.ErrOutOfMemory)
		memFree(t, c, p)
	}
	require.Equal(t, whole, d.Stats().PeakBytes)
}

func TestFreedMemoryIsNotReusedUnderAnyStreamOfTheContext(t *testing.T) {
	d := card(t)
	c, next := newContext(t, tightPool(t, d)), testenv.Stream(t, d)
	plain, err1 := c.MakeStream(cu.NonBlocking)
	urgent, err2 := c.MakeStreamWithPriority(-1, cu.NonBlocking)
	for _, s := range []cu.Stream{cu.NoStream, kept(t, c, plain, err1), kept(t, c, urgent, err2)} {
		p := memAlloc(t, c, whole)
		c.MemsetD32Async(p, 1, n, s)
		memFree(t, c, p)

		require.Equal(t, p, memAlloc(t, c, whole))
		require.NoError(t, next.Fill(device.Ptr(p), size, []byte{0}))
		testenv.Sync(t, next)
		c.SynchronizeStream(s)
		expect(t, p, 0, next)
		memFree(t, c, p)
	}
}

func TestMemoryOfCuIsAnArgumentForWeir(t *testing.T) {
	d := card(t)
	c, s := newContext(t, tightPool(t, d)), testenv.Stream(t, d)
	module, err := d.LoadPTX(doublePTX)
	twice, err := testenv.Keep(t, module, err).Kernel("twice")
	require.NoError(t, err)
	grid := stream.Grid{Blocks: stream.Dim{X: 1}, Threads: stream.Dim{X: n}}

	p := memAlloc(t, c, whole)
	m, err := c.Memory(p)
	require.NoError(t, err)
	c.MemsetD32Async(p, 4, n, cu.NoStream)
	require.NoError(t, s.Wait(stream.Default(d)))
	require.NoError(t, s.Launch(twice, grid, m))
	expect(t, p, 8, s)

	require.NoError(t, s.Launch(twice, grid, m))
	memFree(t, c, p)
	require.Equal(t, p, memAlloc(t, c, whole))
	require.Error(t, s.Launch(twice, grid, m), "the address is live again, but as another block")
	c.MemsetD32Async(p, 5, n, cu.NoStream)
	expectThroughCu(t, c, p, 5)
	_, err = c.Memory(p + 4)
	require.ErrorIs(t, err, device.ErrInvalid)
	memFree(t, c, p)
}

func TestMemFreeDoesNotWaitAndMemAllocWaitsOnlyForItsBlock(t *testing.T) {
	needStandIn(t)
	d := card(t)
	c := newContext(t, tightPool(t, d))
	theirs, err := c.MakeStream(cu.DefaultStream)
	s, err := gorgonia.Borrow(d, kept(t, c, theirs, err))
	resume := stall(t, testenv.Keep(t, s, err))

	p := memAlloc(t, c, whole/2)
	c.MemsetD32Async(p, 1, n, theirs)
	q := memAlloc(t, c, whole/2)
	memFree(t, c, p)
	require.NoError(t, testenv.Blocks(t, func() (err error) { p, err = c.MemAlloc(whole / 2); return err }, resume))
	memFree(t, c, p)
	memFree(t, c, q)
}

func TestManagedAndPitchedMemoryIsFreedWhereItCameFrom(t *testing.T) {
	d := card(t)
	managed, err := pool.New(mr.NewManaged(d), pool.Options{})
	for r, fromPool := range map[*pool.Pool]int{tightPool(t, d): 0, testenv.Keep(t, managed, err): size} {
		c := newContext(t, r)
		p, err := c.MemAllocManaged(size, cu.AttachGlobal)
		require.NoError(t, err)
		q, pitch, err := c.MemAllocPitch(size, 2, 4)
		require.NoError(t, err)
		require.GreaterOrEqual(t, pitch, int64(size))
		require.Equal(t, fromPool, r.Stats().LiveBytes)
		for _, each := range []cu.DevicePtr{p, q} {
			require.ErrorIs(t, c.Close(), device.ErrInUse)
			c.MemsetD32Async(each, 1, n, cu.NoStream)
			memFree(t, c, each)
		}
	}
}

func TestMisuseIsAnErrorAndChangesNothing(t *testing.T) {
	d := card(t)
	r := tightPool(t, d)
	c, other := newContext(t, r), newContext(t, r)
	p, gone, foreign := memAlloc(t, c, size), memAlloc(t, c, size), memAlloc(t, other, size)
	memFree(t, c, gone)
	for _, bad := range []cu.DevicePtr{gone, p + 4, foreign} {
		c.MemFree(bad)
		c.MemsetD32Async(p, 3, n, cu.NoStream)
		require.ErrorIs(t, c.Error(), mr.ErrInvalidFree, "a later call does not hide it")
		require.NoError(t, c.Error())
	}
	for _, bytes := range []int64{0, -1} {
		_, err := c.MemAlloc(bytes)
		require.ErrorIs(t, err, device.ErrInvalid)
	}
	require.ErrorIs(t, c.Close(), device.ErrInUse)
	require.ErrorIs(t, d.Close(), device.ErrInUse)
	require.Equal(t, 2*size, r.Stats().LiveBytes)
	expectThroughCu(t, c, p, 3)
	memFree(t, c, 0)
	memFree(t, c, p)
	memFree(t, other, foreign)
}

func TestClosedContextRefusesCallsAndLeavesTheCardAlone(t *testing.T) {
	d := card(t)
	r, s := tightPool(t, d), testenv.Stream(t, d)
	b := testenv.Scratch(t, size, s)
	testenv.Paint(t, b, 9, s)
	before := goleak.IgnoreCurrent()

	c, err := gorgonia.NewContext(r)
	require.NoError(t, err)
	started := make(chan error)
	err = testenv.Blocks(t, func() error { return c.Run(started) }, func() {
		require.NoError(t, <-started)
		require.NoError(t, c.Close())
	})
	require.NoError(t, err)
	require.NoError(t, c.Close())
	_, err = c.MemAlloc(size)
	require.ErrorIs(t, err, device.ErrClosed)
	_, err = c.MemAllocManaged(size, cu.AttachGlobal)
	require.ErrorIs(t, err, device.ErrClosed)
	c.MemsetD32Async(cu.DevicePtr(b.Ptr), 0, n, cu.NoStream)
	require.ErrorIs(t, c.Error(), device.ErrClosed)

	c = nil
	for deadline := time.Now().Add(time.Minute); goleak.Find(before) != nil; runtime.GC() {
		require.True(t, time.Now().Before(deadline), "the context's goroutine should end once it is unreachable")
	}
	testenv.Expect(t, b, 9, s)
}

func TestGoroutinesShareAContext(t *testing.T) {
	d := card(t)
	c := newContext(t, tightPool(t, d))
	var group sync.WaitGroup
	for i := range uint(4) {
		group.Go(func() {
			for range 25 {
				p, err := c.MemAlloc(whole / 16)
				if !assert.NoError(t, err) {
					return
				}
				assert.NoError(t, c.Do(func() error { return cu.MemsetD32Async(p, i, n, cu.NoStream) }))
				c.MemFree(p)
			}
		})
	}
	group.Wait()
	require.NoError(t, c.Error())
}
