package machine_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/race"
)

func TestEveryFunctionRefusesZerosOrAcceptsThem(t *testing.T) {
	for fn := range cuda.NumFuncs {
		r := newRig(t, 0)
		if got := r.Call(fn, make([]uintptr, 11)); got != cuda.Success {
			r.do(cuda.GetErrorName, uintptr(got), r.out())
			require.Contains(t, hostmem.String(uint64(r.result())), "CUDA_ERROR_", fn)
		}
	}
}

func TestAQueryRunsOnlyTheWorkThatItsEventNeeds(t *testing.T) {
	r := newRig(t, 0)
	a, b, other, host := r.stream(), r.stream(), r.stream(), r.pinned(4)
	r.fill(host, 1, 1, a)
	r.order(b, a)
	r.fill(host+1, 1, 1, a)
	r.fill(host+2, 1, 1, other)
	e := r.record(b)
	r.fill(host+3, 1, 1, b)
	require.Equal(t, []byte{0, 0, 0, 0}, bytesAt(host, 4))
	r.expect(cuda.NotReady, cuda.EventQuery, e)
	r.do(cuda.EventQuery, e)
	require.Equal(t, []byte{1, 0, 0, 0}, bytesAt(host, 4))
}

func TestOldWorkRunsByItselfUnlessItIsStalled(t *testing.T) {
	r := newRig(t, 0)
	destroyed, stalled, busy, host := r.stream(), r.stream(), r.stream(), r.pinned(3)
	resume := r.Stall(0, stalled, 0)
	r.fill(host, 1, 1, destroyed)
	r.do(cuda.StreamDestroy, destroyed)
	r.fill(host+1, 1, 1, stalled)
	for range 1100 {
		r.fill(host+2, 1, 1, busy)
	}
	require.Equal(t, []byte{1, 0, 1}, bytesAt(host, 3))
	resume()
	require.Equal(t, []byte{1, 1, 1}, bytesAt(host, 3))
}

func TestAStallHoldsBackWhatWaitsForIt(t *testing.T) {
	r := newRig(t, 3)
	a, b := r.blocking(), r.stream()
	resume := r.Stall(0, a, 0)
	r.order(b, a)
	explicit, implicit := r.record(b), r.record(legacy)
	require.Equal(t, cuda.NotReady, r.poll(explicit))
	require.Equal(t, cuda.NotReady, r.poll(implicit))
	r.do(cuda.StreamDestroy, a)
	resume()
	require.Equal(t, cuda.Success, r.poll(explicit))
	require.Equal(t, cuda.Success, r.poll(implicit))
}

func TestHandlesAreReusedLowestFirstButIDsAreNot(t *testing.T) {
	r := newRig(t, 0)
	id := func(s uintptr) uintptr {
		r.do(cuda.StreamGetID, s, r.out())
		return r.result()
	}
	a, b, e := r.stream(), r.stream(), r.event()
	old := id(a)
	r.do(cuda.StreamDestroy, a)
	r.do(cuda.StreamDestroy, b)
	r.do(cuda.EventDestroy, e)
	require.Equal(t, []uintptr{a, b, e}, []uintptr{r.stream(), r.stream(), r.event()})
	require.NotEqual(t, old, id(a))
}

func TestContextsAreAStackForEachThread(t *testing.T) {
	r := newRig(t, 0)
	r.do(cuda.CtxPushCurrent, r.contexts[1])
	require.Equal(t, cuda.InvalidContext, r.elsewhere(0, cuda.MemAlloc, r.out(), 256))
	r.found(race.WrongContext)
	require.Equal(t, r.contexts[1], r.get(cuda.CtxPopCurrent))
	require.Equal(t, r.contexts[0], r.get(cuda.CtxPopCurrent))
	r.expect(cuda.InvalidContext, cuda.CtxPopCurrent, r.out())
}

func TestDeadHandlesAndWrongContextsAreFindings(t *testing.T) {
	r := newRig(t, 0)
	s, dead, e, x := r.stream(), r.stream(), r.event(), r.alloc(256)
	module, kernel := r.load()
	r.do(cuda.StreamDestroy, dead)
	r.expect(cuda.InvalidHandle, cuda.MemsetD8Async, x, 0, 1, dead)
	r.expect(cuda.InvalidHandle, cuda.StreamDestroy, dead)
	r.expect(cuda.InvalidHandle, cuda.EventQuery, s)
	r.found(race.DeadHandle, race.DeadHandle, race.DeadHandle)
	r.onSecond(func() {
		r.expect(cuda.InvalidContext, cuda.MemsetD8Async, x, 0, 1, s)
		r.expect(cuda.InvalidHandle, cuda.EventRecord, e, legacy)
		r.expect(cuda.InvalidHandle, cuda.LaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, legacy, 0, 0)
	})
	r.found(race.WrongContext, race.WrongContext, race.WrongContext)
	r.do(cuda.ModuleUnload, module)
	r.expect(cuda.InvalidHandle, cuda.LaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, s, 0, 0)
	r.found(race.DeadHandle)
}

func TestBadArgumentsAreErrorsAndNotFindings(t *testing.T) {
	r := newRig(t, 0)
	x, y, host := r.alloc(1000), r.alloc(1000), r.pinned(8)
	_, kernel := r.load()
	for _, c := range []struct {
		want cuda.Result
		fn   cuda.Func
		args []uintptr
	}{
		{cuda.InvalidValue, cuda.MemAlloc, []uintptr{r.out(), 0}},
		{cuda.OutOfMemory, cuda.MemAlloc, []uintptr{r.out(), capacity}},
		{cuda.OutOfMemory, cuda.MemAlloc, []uintptr{r.out(), math.MaxUint64}},
		{cuda.OutOfMemory, cuda.MemAllocManaged, []uintptr{r.out(), 1 << 50, cuda.AttachGlobal}},
		{cuda.OutOfMemory, cuda.MemAllocFromPoolAsync, []uintptr{r.out(), math.MaxUint64, r.pool(), legacy}},
		{cuda.InvalidValue, cuda.MemFree, []uintptr{x + 256}},
		{cuda.InvalidValue, cuda.MemFree, []uintptr{host}},
		{cuda.InvalidValue, cuda.MemFreeHost, []uintptr{x}},
		{cuda.InvalidValue, cuda.MemcpyAsync, []uintptr{x + 1, y, 1000, legacy}},
		{cuda.InvalidValue, cuda.MemcpyAsync, []uintptr{x, y, math.MaxUint64, legacy}},
		{cuda.InvalidValue, cuda.MemcpyAsync, []uintptr{x, x + 4, 8, legacy}},
		{cuda.InvalidValue, cuda.MemcpyAsync, []uintptr{x, r.scratch, 8, legacy}}, // pageable
		{cuda.InvalidValue, cuda.MemsetD32Async, []uintptr{x + 2, 0, 1, legacy}},
		{cuda.InvalidValue, cuda.MemsetD32Async, []uintptr{x, 0, 1<<62 + 1, legacy}},
		{cuda.InvalidValue, cuda.MemsetD16Async, []uintptr{x, 0, 501, legacy}},
		{cuda.InvalidValue, cuda.MemPrefetchAsync, []uintptr{x, 8, 0, legacy}},
		{cuda.InvalidValue, cuda.LaunchKernel, []uintptr{kernel, 1, 1, 1, 2048, 1, 1, 0, legacy, ref(r, ref(r, x)), 0}},
		{cuda.InvalidDevice, cuda.DeviceGet, []uintptr{r.out(), 2}},
	} {
		r.expect(c.want, c.fn, c.args...)
	}
	require.EqualValues(t, capacity-2000, r.free())
	r.found()
}

func TestHugeAllocationsAreBackedOnlyWhereTouched(t *testing.T) {
	r := newRig(t, 0)
	const size = 40 << 30
	x := r.alloc(size)
	require.Equal(t, []byte{0xf5, 0x7f, 0xf5, 0x7f}, r.read(x+size/2, 4, legacy))
	r.found(race.Unwritten)
	r.do(cuda.MemsetD16Async, x+size-1<<30, 0xffff0201, 1<<29, legacy)
	require.Equal(t, []byte{1, 2, 1, 2}, r.read(x+size-4, 4, legacy))
	r.do(cuda.MemFree, x)
	require.EqualValues(t, capacity, r.free())
	r.found()
}

func TestPoolsKeepWhatTheirThresholdAndPendingFreesNeed(t *testing.T) {
	r := newRig(t, 0)
	p, s := r.pool(), r.stream()
	reserved := func() uintptr {
		r.do(cuda.MemPoolGetAttribute, p, cuda.PoolReservedCurrent, r.out())
		return r.result()
	}
	r.do(cuda.MemPoolSetAttribute, p, cuda.PoolReleaseThreshold, ref(r, uint64(2*page)))
	for range 3 {
		r.do(cuda.MemFreeAsync, r.get(cuda.MemAllocFromPoolAsync, 5*page-1, p, s), s)
	}
	r.do(cuda.MemPoolTrimTo, p, 0)
	require.EqualValues(t, 5*page, reserved(), "the frees are pending")
	r.sync(s)
	require.EqualValues(t, 2*page, reserved())
	r.do(cuda.MemPoolTrimTo, p, page)
	require.EqualValues(t, page, reserved())

	x := r.get(cuda.MemAllocFromPoolAsync, 1, p, s)
	r.do(cuda.MemPoolDestroy, p)
	require.EqualValues(t, capacity-page, r.free())
	r.do(cuda.MemFreeAsync, x, s)
	r.sync(s)
	require.EqualValues(t, capacity, r.free())
	r.found()
}

func TestAccessesSpanAdjacentMappingsButNoHole(t *testing.T) {
	r := newRig(t, 0)
	const pages = 20_000
	x := r.get(cuda.MemAddressReserve, pages*page, page, 0, 0)
	loose := r.get(cuda.MemAddressReserve, page, 0, 0, 0)
	require.NotZero(t, loose%page, "no alignment was asked for")
	r.do(cuda.MemAddressFree, loose, page)
	r.mapPages(x, pages)
	r.fill(x+page-4, 8, 9, legacy)
	require.Equal(t, bytes.Repeat([]byte{9}, 8), r.read(x+page-4, 8, legacy))

	r.expect(cuda.InvalidValue, cuda.MemUnmap, x, page/2)
	r.expect(cuda.InvalidValue, cuda.MemAddressFree, x, pages*page)
	r.do(cuda.MemUnmap, x+page, (pages-1)*page)
	r.expect(cuda.InvalidValue, cuda.MemsetD8Async, x+page-4, 0, 8, legacy)

	memory := r.get(cuda.MemCreate, page, ref(r, cuda.AllocationProp{Type: cuda.AllocationPinned, Location: device0}), 0)
	r.expect(cuda.InvalidValue, cuda.MemMap, x, page, 0, memory, 0)
	r.do(cuda.MemMap, x+page, page, 0, memory, 0)
	r.expect(cuda.InvalidValue, cuda.MemsetD8Async, x+page, 0, 8, legacy) // no access yet
	r.do(cuda.MemUnmap, x, 2*page)
	require.EqualValues(t, capacity-page, r.free(), "the handle keeps its page")
	r.do(cuda.MemRelease, memory)
	r.do(cuda.MemAddressFree, x, pages*page)
	require.EqualValues(t, capacity, r.free())
	r.found()
}

func TestTimingEventsMeasureTheWorkBetweenThem(t *testing.T) {
	r := newRig(t, 0)
	from, to := r.get(cuda.EventCreate, 0), r.get(cuda.EventCreate, 0)
	r.expect(cuda.InvalidHandle, cuda.EventElapsedTime, r.out(), from, to)
	r.do(cuda.EventRecord, from, legacy)
	r.fill(r.alloc(1e8), 1e8, 0, legacy)
	r.do(cuda.EventRecord, to, legacy)
	r.expect(cuda.InvalidHandle, cuda.EventElapsedTime, r.out(), from, r.record(legacy))
	r.expect(cuda.NotReady, cuda.EventElapsedTime, r.out(), from, to)
	require.InDelta(t, 1, math.Float32frombits(uint32(r.get(cuda.EventElapsedTime, from, to))), 0.01)
}

func TestAFaultIsStickyAndStillLetsEverythingGo(t *testing.T) {
	r := newRig(t, 0)
	s, x, host := r.stream(), r.alloc(256), r.pinned(1)
	async := r.get(cuda.MemAllocFromPoolAsync, 256, r.get(cuda.DeviceGetDefaultMemPool, 0), s)
	module, kernel := r.load()
	r.launch(kernel, x+2, s)
	r.fill(host, 1, 1, s)
	e := r.record(s)
	const fault = cuda.MisalignedAddress
	require.Equal(t, fault, r.poll(e))
	require.Zero(t, bytesAt(host, 1)[0], "later work does not run")
	r.expect(fault, cuda.MemAlloc, r.out(), 256)
	r.onSecond(func() { r.sync(legacy) })

	r.expect(fault, cuda.MemFreeAsync, async, s)
	for fn, handle := range map[cuda.Func]uintptr{
		cuda.MemFree: x, cuda.MemFreeHost: host, cuda.StreamDestroy: s, cuda.EventDestroy: e, cuda.ModuleUnload: module,
	} {
		r.expect(fault, fn, handle)
	}
	require.Empty(t, r.Leaks(true))
	r.found(race.Fault)
}

func TestAKernelCannotReachAnotherDevicesMemory(t *testing.T) {
	r := newRig(t, 0)
	var far uintptr
	r.onSecond(func() { far = r.alloc(256) })
	_, kernel := r.load()
	r.launch(kernel, far, legacy)
	found := r.Findings()
	require.Len(t, found, 1)
	require.Contains(t, found[0].Text, "memory of sim:1")
}
