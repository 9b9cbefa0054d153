//go:build linux && (amd64 || arm64)

package cuda

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

const nameError = "cuGetErrorName error=2"

func TestResultsBecomeTypedErrors(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	classes := []error{errs.ErrOutOfMemory, errs.ErrInvalid, errs.ErrUnsupported, errs.ErrCapturing, errs.ErrLost}
	for result, want := range map[Result]error{
		OutOfMemory:              errs.ErrOutOfMemory,
		InvalidValue:             errs.ErrInvalid,
		InvalidImage:             errs.ErrInvalid,
		InvalidPTX:               errs.ErrInvalid,
		LaunchOutOfResources:     errs.ErrInvalid,
		NotSupported:             errs.ErrUnsupported,
		NoBinaryForGPU:           errs.ErrUnsupported,
		UnsupportedPTXVersion:    errs.ErrUnsupported,
		StreamCaptureUnsupported: errs.ErrCapturing,
		StreamCaptureWrongThread: errs.ErrCapturing,
		Unknown:                  nil,
	} {
		s.expect(replies{"cuMemAlloc": uint64(result)})
		_, err := b.Alloc(driver.Device, 1)
		require.ErrorContains(t, err, "cuMemAlloc: STAND_IN_ERROR (")
		for _, class := range classes {
			assert.Equal(t, errors.Is(want, class), errors.Is(err, class), "is result %d %q?", result, class)
		}
	}

	s.expect(replies{"cuMemAlloc": 12345, "cuGetErrorName": uint64(InvalidValue)})
	_, err := b.Alloc(driver.Device, 1)
	assert.EqualError(t, err, "cuMemAlloc: unknown error (12345)")
}

func TestAFailedOperationUndoesItsEarlierCalls(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	for failing, want := range map[string][]string{
		"cuMemCreate":    unspoiling(createPage, nameError),
		"cuMemMap":       unspoiling(createPage, mapPage, nameError, dropPage),
		"cuMemSetAccess": unspoiling(createPage, mapPage, dropPage, allowPage, nameError, unmapPage),
	} {
		s.expect(replies{"handle": 0xb1_0000_0001, failing: uint64(OutOfMemory)})
		require.ErrorIs(t, b.Map(anAddress, aSize, aSize), errs.ErrOutOfMemory)
		assert.Equal(t, want, s.calls(), failing)
	}

	s.expect(replies{"pool": aPool, "cuMemPoolSetAttribute": uint64(OutOfMemory)})
	_, err := b.NewPool(1)
	require.ErrorIs(t, err, errs.ErrOutOfMemory)
	assert.Contains(t, s.calls(), "cuMemPoolDestroy pool=0x9100000001")

	s.expect(replies{"phGraph": aGraph, "cuGraphInstantiateWithFlags": uint64(OutOfMemory)})
	_, err = b.EndCapture(aStream)
	require.ErrorIs(t, err, errs.ErrOutOfMemory)
	assert.Contains(t, s.calls(), "cuGraphDestroy hGraph=0x7100000001")
}

func TestANullGraphIsASpoiltCapture(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	s.expect()
	_, err := b.EndCapture(aStream)
	assert.ErrorIs(t, err, errs.ErrCapturing)
	assert.Equal(t, unspoiling("cuStreamEndCapture hStream=0x5100000001 phGraph=out", "cuGetErrorName error=901"), s.calls())
}

func TestRefusedPTXCarriesTheCompilersLog(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	s.expect(replies{"cuModuleLoadDataEx": uint64(InvalidPTX)})
	_, err := b.LoadModule("nonsense")
	assert.EqualError(t, err, "cuModuleLoadDataEx: STAND_IN_ERROR (218): line 3; fatal: no such opcode")
	assert.ErrorIs(t, err, errs.ErrInvalid)
}

func TestAStreamOfAnotherContextIsRefused(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	s.expect(replies{"pctx": card["pctx"] + 1<<32})
	_, err := b.StreamID(aStream)
	assert.ErrorIs(t, err, errs.ErrWrongDevice)
}

func TestALostDeviceRefusesWorkAndTakesEverythingBack(t *testing.T) {
	s := newStandIn(t)
	for _, fault := range []Result{IllegalAddress, ECCUncorrectable, NVLinkUncorrectable} {
		loseDevice(t, s, fault)
	}
}

func loseDevice(t *testing.T, s *standIn, fault Result) {
	b := s.open(t, nil)
	s.expect(replies{"cuEventQuery": uint64(fault)})
	_, err := b.Query(anEvent)
	require.ErrorIs(t, err, errs.ErrLost)
	require.Same(t, b.Lost(), err)

	givesBack := func(name string) bool {
		return strings.HasPrefix(name, "Free") || strings.HasPrefix(name, "Destroy") || strings.HasPrefix(name, "Un") || name == "CloseImport"
	}
	for _, op := range operations {
		failures := replies{}
		for _, call := range op.calls {
			if name := strings.Fields(call)[0]; !strings.HasPrefix(name, "cuCtx") && !strings.HasPrefix(name, "cuThread") {
				failures[name] = uint64(fault)
			}
		}
		s.expect(failures)
		_, err := op.run(b)
		if givesBack(op.name) {
			assert.NoError(t, err, op.name)
		} else {
			assert.ErrorIs(t, err, errs.ErrLost, op.name)
		}
	}
	s.expect(replies{"cuDevicePrimaryCtxRelease": uint64(fault)})
	assert.NoError(t, b.Close())
}

func TestACardSaysWhatItLacks(t *testing.T) {
	s := newStandIn(t)
	_, err := s.open(t, replies{"no mapping": 1}).PageSize()
	assert.ErrorIs(t, err, errs.ErrUnsupported)
	assert.ErrorContains(t, err, "cuda:1 (Stand-in card) has no virtual memory management")

	b := s.open(t, replies{"no pools": 1})
	_, err = b.NewPool(0)
	assert.ErrorIs(t, err, errs.ErrUnsupported)
	_, err = b.DefaultPool()
	assert.ErrorContains(t, err, "has no memory pools")

	b = s.open(t, replies{"no prefetching": 1})
	s.expect()
	assert.NoError(t, b.Prefetch(anAddress, aSize, false, aStream))
	assert.NoError(t, b.Advise(anAddress, aSize, driver.PreferDevice))
	assert.Empty(t, s.calls())
}

func TestPinnedBlocksTogetherStayWithinTheHostsMemory(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	b.pinned.limit = 1000
	s.expect(replies{"cuMemHostAlloc": uint64(OutOfMemory)})
	_, err := b.Alloc(driver.Pinned, 600)
	require.ErrorContains(t, err, "cuMemHostAlloc")
	for range 2 {
		s.expect(replies{"pp": anAddress})
		_, err = b.Alloc(driver.Pinned, 600)
		require.NoError(t, err)
		_, err = b.Alloc(driver.Pinned, 401)
		require.EqualError(t, err, "out of memory: the host has 1000 bytes in all, and 600 are pinned already")
		require.NoError(t, b.Free(driver.Pinned, anAddress, 600))
	}
}
