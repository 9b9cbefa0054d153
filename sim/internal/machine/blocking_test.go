package machine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sim/internal/race"
)

func TestCallsThatWaitBlockBehindAStallAndOrderNothing(t *testing.T) {
	r := newRig(t, 0)
	r.SynchronizeFrees()
	s, host, x := r.stream(), r.pinned(2), r.alloc(1)
	pages := r.get(cuda.MemAddressReserve, page, page, 0, 0)
	r.mapPages(pages, 1)
	for _, c := range []struct {
		fn   cuda.Func
		args []uintptr
	}{
		{cuda.MemcpyAsync, []uintptr{host, host + 1, 1, s}},
		{cuda.MemFree, []uintptr{r.alloc(1)}},
		{cuda.MemSetAccess, []uintptr{pages, page, ref(r, cuda.AccessDesc{Location: device0, Flags: cuda.AccessReadWrite}), 1}},
		{cuda.MemUnmap, []uintptr{pages, page}},
	} {
		resume := r.Stall(0, s, 0)
		r.fill(x, 1, 0, s)
		result := make(chan cuda.Result)
		go func() { result <- r.elsewhere(r.contexts[0], c.fn, c.args...) }()
		require.Eventually(t, func() bool { return r.Blocked() == 1 }, time.Minute, time.Millisecond, c.fn)
		resume()
		require.Equal(t, cuda.Success, <-result, c.fn)
	}
	r.found()
	r.do(cuda.MemFree, x)
	r.found(race.EarlyFree)
	r.sync(s)
}

func TestPinningMoreThanTheHostHasIsAFinding(t *testing.T) {
	r := newRig(t, 0)
	r.expect(cuda.OutOfMemory, cuda.MemHostAlloc, r.out(), 1<<50, 0)
	r.found(race.Fault)
}

func TestAHardwareErrorIsStickyAndStillLetsEverythingClose(t *testing.T) {
	for _, fault := range []cuda.Result{cuda.ECCUncorrectable, cuda.NVLinkUncorrectable} {
		r := newRig(t, 0)
		b, err := cuda.Open(r.Machine, "sim", 1)
		require.NoError(t, err)
		s, err := b.NewStream(false, 0)
		require.NoError(t, err)
		addr, err := b.Alloc(driver.Device, 256)
		require.NoError(t, err)
		r.FaultWith(1, fault)
		require.ErrorIs(t, b.Set(addr, 0, 1, 1, s), errs.ErrLost)
		require.NoError(t, errors.Join(b.Free(driver.Device, addr, 256), b.DestroyStream(s), b.Close()))
		require.Empty(t, r.Leaks(true))
	}
}
