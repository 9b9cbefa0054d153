//go:build linux && (amd64 || arm64)

package cuda

import (
	"encoding/binary"
	"math"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/driver"
)

// Each value is unlike the others, and too wide for 32 bits.
const (
	aStream   = 0x51_0000_0001
	anEvent   = 0xe1_0000_0001
	aPool     = 0x91_0000_0001
	aModule   = 0x61_0000_0001
	aFunction = 0xf1_0000_0001
	aGraph    = 0x71_0000_0001
	anAddress = 0xa1_0000_0000
	aSize     = 0x2_0020_0000
)

// An operation is one use of a Backend method.
type operation struct {
	name    string // the method's, and after a slash the case's
	replies replies
	run     func(b *Backend) (outcome, error)
	want    outcome
	calls   []string
}

// outcome holds a method's results without allocating.
type outcome [2]uint64

func none(err error) (outcome, error) { return outcome{}, err }

func one[T ~int | ~int64 | ~uint64 | ~uintptr](v T, err error) (outcome, error) {
	return outcome{uint64(v)}, err
}

func two[T ~int | ~uint64](a int, b T, err error) (outcome, error) {
	return outcome{uint64(a), uint64(b)}, err
}

func flag(v bool, err error) (outcome, error) {
	if v {
		return outcome{1}, err
	}
	return outcome{}, err
}

const (
	pageProp    = "prop={type=1 requestedHandleTypes=0 location={type=1 id=7}}"
	askPageSize = "cuMemGetAllocationGranularity granularity=out " + pageProp + " option=0"
	createPage  = "cuMemCreate handle=out size=0x200200000 " + pageProp + " flags=0"
	mapPage     = "cuMemMap ptr=0xa100000000 size=0x200200000 offset=0 handle=0xb100000001 flags=0"
	allowPage   = "cuMemSetAccess ptr=0xa100000000 size=0x200200000 count=1 {location={type=1 id=7} flags=3}"
	advise      = "cuMemAdvise devPtr=0xa100000000 count=0x200200000 advice="
	dropPage    = "cuMemRelease handle=0xb100000001"
	unmapPage   = "cuMemUnmap ptr=0xa100000000 size=0x200200000"
)

func locate(attribute string) string {
	return "cuPointerGetAttribute attribute=" + attribute + " ptr=0xa100000000"
}

var memoryOperations = []operation{
	{"Memory", replies{"free": 5 << 32, "total": 6 << 32},
		func(b *Backend) (outcome, error) { return two(b.Memory()) }, outcome{5 << 32, 6 << 32},
		unspoiling("cuMemGetInfo free=out total=out")},
	{"Alloc/device", replies{"dptr": anAddress},
		func(b *Backend) (outcome, error) { return one(b.Alloc(driver.Device, aSize)) }, outcome{anAddress},
		unspoiling("cuMemAlloc dptr=out bytesize=0x200200000")},
	{"Alloc/managed", replies{"dptr": anAddress},
		func(b *Backend) (outcome, error) { return one(b.Alloc(driver.Managed, aSize)) }, outcome{anAddress},
		unspoiling("cuMemAllocManaged dptr=out bytesize=0x200200000 flags=1")},
	{"Alloc/pinned", replies{"pp": anAddress},
		func(b *Backend) (outcome, error) { return one(b.Alloc(driver.Pinned, aSize)) }, outcome{anAddress},
		unspoiling("cuMemHostAlloc bytesize=0x200200000 Flags=1 pp=out")},
	{"Free/device", nil,
		func(b *Backend) (outcome, error) { return none(b.Free(driver.Device, anAddress, aSize)) }, outcome{},
		unspoiling("cuMemFree dptr=0xa100000000")},
	{"Free/managed", nil,
		func(b *Backend) (outcome, error) { return none(b.Free(driver.Managed, anAddress, aSize)) }, outcome{},
		unspoiling("cuMemFree dptr=0xa100000000")},
	{"Free/pinned", nil,
		func(b *Backend) (outcome, error) { return none(b.Free(driver.Pinned, anAddress, aSize)) }, outcome{},
		unspoiling("cuMemFreeHost p=0xa100000000")},
	{"Copy", nil,
		func(b *Backend) (outcome, error) { return none(b.Copy(anAddress, 0xa2<<32, aSize, aStream)) }, outcome{},
		inContext("cuMemcpyAsync dst=0xa100000000 src=0xa200000000 ByteCount=0x200200000 hStream=0x5100000001")},
	{"Set/1", nil,
		func(b *Backend) (outcome, error) { return none(b.Set(anAddress, 0xfedcba98, 1, aSize, aStream)) }, outcome{},
		inContext("cuMemsetD8Async dstDevice=0xa100000000 uc=152 N=0x200200000 hStream=0x5100000001")},
	{"Set/2", nil,
		func(b *Backend) (outcome, error) { return none(b.Set(anAddress, 0xfedcba98, 2, aSize, aStream)) }, outcome{},
		inContext("cuMemsetD16Async dstDevice=0xa100000000 us=0xba98 N=0x200200000 hStream=0x5100000001")},
	{"Set/4", nil,
		func(b *Backend) (outcome, error) { return none(b.Set(anAddress, 0xfedcba98, 4, aSize, aStream)) }, outcome{},
		inContext("cuMemsetD32Async dstDevice=0xa100000000 ui=0xfedcba98 N=0x200200000 hStream=0x5100000001")},
	{"Prefetch", nil,
		func(b *Backend) (outcome, error) { return none(b.Prefetch(anAddress, aSize, false, aStream)) }, outcome{},
		inContext("cuMemPrefetchAsync devPtr=0xa100000000 count=0x200200000 dstDevice=7 hStream=0x5100000001")},
	{"Prefetch/to the host", nil,
		func(b *Backend) (outcome, error) { return none(b.Prefetch(anAddress, aSize, true, aStream)) }, outcome{},
		inContext("cuMemPrefetchAsync devPtr=0xa100000000 count=0x200200000 dstDevice=-1 hStream=0x5100000001")},
	{"Advise/read mostly", nil,
		func(b *Backend) (outcome, error) { return none(b.Advise(anAddress, aSize, driver.ReadMostly)) }, outcome{},
		unspoiling(advise + "1 device=7")},
	{"Advise/prefer the host", nil,
		func(b *Backend) (outcome, error) { return none(b.Advise(anAddress, aSize, driver.PreferHost)) }, outcome{},
		unspoiling(advise + "3 device=-1")},
	{"Advise/none", nil,
		func(b *Backend) (outcome, error) { return none(b.Advise(anAddress, aSize, driver.NoAdvice)) }, outcome{},
		unspoiling(advise+"2 device=7", advise+"4 device=7", advise+"6 device=7")},
	{"Locate", replies{"type": MemoryHost, "ordinal": 1, "start": anAddress - 256, "size": aSize},
		func(b *Backend) (outcome, error) {
			a, err := b.Locate(anAddress)
			return flag(a == driver.Allocation{Kind: driver.Pinned, Start: anAddress - 256, Size: aSize, Ordinal: 1, Local: true}, err)
		}, outcome{1},
		unspoiling(locate("2"), locate("8"), locate("9"), locate("10"), locate("11"), locate("12"))},
	{"Set2D/1", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Set2D(anAddress, 24, 0xfedcba98, 1, 3, aSize, aStream))
		}, outcome{},
		inContext("cuMemsetD2D8Async dstDevice=0xa100000000 dstPitch=24 uc=152 Width=3 Height=0x200200000 hStream=0x5100000001")},
	{"Set2D/2", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Set2D(anAddress, 24, 0xfedcba98, 2, 3, aSize, aStream))
		}, outcome{},
		inContext("cuMemsetD2D16Async dstDevice=0xa100000000 dstPitch=24 us=0xba98 Width=3 Height=0x200200000 hStream=0x5100000001")},
	{"Set2D/4", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Set2D(anAddress, 24, 0xfedcba98, 4, 3, aSize, aStream))
		}, outcome{},
		inContext("cuMemsetD2D32Async dstDevice=0xa100000000 dstPitch=24 ui=0xfedcba98 Width=3 Height=0x200200000 hStream=0x5100000001")},
	{"Set2D/past the largest pitch", nil,
		func(b *Backend) (outcome, error) { return none(b.Set2D(anAddress, 1<<32, 5, 1, 3, 2, aStream)) }, outcome{},
		slices.Concat(inContext("cuMemsetD8Async dstDevice=0xa100000000 uc=5 N=3 hStream=0x5100000001"),
			inContext("cuMemsetD8Async dstDevice=0xa200000000 uc=5 N=3 hStream=0x5100000001"))},
	{"Copy2D", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Copy2D(driver.Copy2D{Dst: anAddress, Src: 0xa2 << 32, DstPitch: 40, SrcPitch: 50, Width: 30, Height: 9}, aStream))
		}, outcome{},
		inContext("cuMemcpy2DAsync pCopy={src={type=4 0xa200000000 pitch=50} dst={type=4 0xa100000000 pitch=40} 30x9} hStream=0x5100000001")},
	{"Copy2D/past the largest pitch", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Copy2D(driver.Copy2D{Dst: anAddress, Src: 0xb2 << 32, DstPitch: 64, SrcPitch: 1 << 32, Width: 30, Height: 2}, aStream))
		}, outcome{},
		slices.Concat(inContext("cuMemcpyAsync dst=0xa100000000 src=0xb200000000 ByteCount=30 hStream=0x5100000001"),
			inContext("cuMemcpyAsync dst=0xa100000040 src=0xb300000000 ByteCount=30 hStream=0x5100000001"))},

	{"PageSize", replies{"granularity": 2 << 20},
		func(b *Backend) (outcome, error) { return one(b.PageSize()) }, outcome{2 << 20},
		inContext(askPageSize)},
	{"Reserve", replies{"ptr": anAddress, "granularity": 2 << 20},
		func(b *Backend) (outcome, error) { return one(b.Reserve(aSize)) }, outcome{anAddress},
		slices.Concat(inContext(askPageSize), unspoiling("cuMemAddressReserve ptr=out size=0x200200000 alignment=0x200000 addr=0 flags=0"))},
	{"Unreserve", nil,
		func(b *Backend) (outcome, error) { return none(b.Unreserve(anAddress, aSize)) }, outcome{},
		unspoiling("cuMemAddressFree ptr=0xa100000000 size=0x200200000")},
	{"Map", replies{"handle": 0xb1_0000_0001},
		func(b *Backend) (outcome, error) { return none(b.Map(anAddress, aSize, aSize)) }, outcome{},
		unspoiling(createPage, mapPage, dropPage, allowPage)},
	{"Map/access is set once for all the pages", replies{"handle": 0xb1_0000_0001},
		func(b *Backend) (outcome, error) { return none(b.Map(anAddress, 2*aSize, aSize)) }, outcome{},
		unspoiling(createPage, mapPage, dropPage, createPage, strings.Replace(mapPage, "0xa100000000", "0xa300200000", 1), dropPage,
			strings.Replace(allowPage, "0x200200000", "0x400400000", 1))},
	{"Unmap", nil,
		func(b *Backend) (outcome, error) { return none(b.Unmap(anAddress, aSize, aSize)) }, outcome{},
		unspoiling(unmapPage)},

	{"NewPool", replies{"pool": aPool},
		func(b *Backend) (outcome, error) { return one(b.NewPool(aSize)) }, outcome{aPool},
		unspoiling("cuMemPoolCreate pool=out poolProps={allocType=1 handleTypes=0 location={type=1 id=7}}",
			"cuMemPoolSetAttribute pool=0x9100000001 attr=4 *value=0x200200000")},
	{"DefaultPool", replies{"pool_out": aPool},
		func(b *Backend) (outcome, error) { return one(b.DefaultPool()) }, outcome{aPool},
		unspoiling("cuDeviceGetDefaultMemPool pool_out=out dev=7")},
	{"DestroyPool", nil,
		func(b *Backend) (outcome, error) { return none(b.DestroyPool(aPool)) }, outcome{},
		unspoiling("cuMemPoolDestroy pool=0x9100000001")},
	{"PoolState", replies{"reserved": aSize, "threshold": math.MaxUint64},
		func(b *Backend) (outcome, error) { return two(b.PoolState(aPool)) }, outcome{aSize, math.MaxUint64},
		unspoiling("cuMemPoolGetAttribute pool=0x9100000001 attr=5", "cuMemPoolGetAttribute pool=0x9100000001 attr=4")},
	{"TrimPool", nil,
		func(b *Backend) (outcome, error) { return none(b.TrimPool(aPool, aSize)) }, outcome{},
		unspoiling("cuMemPoolTrimTo pool=0x9100000001 minBytesToKeep=0x200200000")},
	{"AllocAsync", replies{"dptr": anAddress},
		func(b *Backend) (outcome, error) { return one(b.AllocAsync(aPool, aSize, aStream)) }, outcome{anAddress},
		unspoiling("cuMemAllocFromPoolAsync dptr=out bytesize=0x200200000 pool=0x9100000001 hStream=0x5100000001")},
	{"FreeAsync", nil,
		func(b *Backend) (outcome, error) { return none(b.FreeAsync(anAddress, aStream)) }, outcome{},
		unspoiling("cuMemFreeAsync dptr=0xa100000000 hStream=0x5100000001")},
}

var streamOperations = []operation{
	{"NewStream/non-blocking", replies{"phStream": aStream},
		func(b *Backend) (outcome, error) { return one(b.NewStream(false, -3)) }, outcome{aStream},
		inContext("cuStreamCreateWithPriority phStream=out flags=1 priority=-3")},
	{"NewStream/blocking", replies{"phStream": aStream},
		func(b *Backend) (outcome, error) { return one(b.NewStream(true, math.MinInt)) }, outcome{aStream},
		inContext("cuStreamCreateWithPriority phStream=out flags=0 priority=-2147483648")},
	{"DestroyStream", nil,
		func(b *Backend) (outcome, error) { return none(b.DestroyStream(aStream)) }, outcome{},
		inContext("cuStreamDestroy hStream=0x5100000001")},
	{"StreamID", replies{"pctx": card["pctx"], "streamId": 9 << 32},
		func(b *Backend) (outcome, error) { return one(b.StreamID(aStream)) }, outcome{9 << 32},
		inContext("cuStreamGetCtx hStream=0x5100000001 pctx=out", "cuStreamGetId hStream=0x5100000001 streamId=out")},

	{"NewEvent/timed", replies{"phEvent": anEvent},
		func(b *Backend) (outcome, error) { return one(b.NewEvent(true)) }, outcome{anEvent},
		inContext("cuEventCreate phEvent=out Flags=0")},
	{"NewEvent/untimed", replies{"phEvent": anEvent},
		func(b *Backend) (outcome, error) { return one(b.NewEvent(false)) }, outcome{anEvent},
		inContext("cuEventCreate phEvent=out Flags=2")},
	{"DestroyEvent", nil,
		func(b *Backend) (outcome, error) { return none(b.DestroyEvent(anEvent)) }, outcome{},
		inContext("cuEventDestroy hEvent=0xe100000001")},
	{"Record", nil,
		func(b *Backend) (outcome, error) { return none(b.Record(anEvent, aStream)) }, outcome{},
		inContext("cuEventRecord hEvent=0xe100000001 hStream=0x5100000001")},
	{"Query/passed", nil,
		func(b *Backend) (outcome, error) { return flag(b.Query(anEvent)) }, outcome{1},
		unspoiling("cuEventQuery hEvent=0xe100000001")},
	{"Query/passed, with frees that a pool must learn of", nil,
		func(b *Backend) (outcome, error) {
			b.freesAsync.Store(true)
			return flag(b.Query(anEvent))
		}, outcome{1},
		unspoiling("cuEventQuery hEvent=0xe100000001", "cuEventSynchronize hEvent=0xe100000001")},
	{"Query/pending", replies{"cuEventQuery": uint64(NotReady)},
		func(b *Backend) (outcome, error) { return flag(b.Query(anEvent)) }, outcome{0},
		unspoiling("cuEventQuery hEvent=0xe100000001")},
	{"Wait", nil,
		func(b *Backend) (outcome, error) { return none(b.Wait(aStream, anEvent)) }, outcome{},
		inContext("cuStreamWaitEvent hStream=0x5100000001 hEvent=0xe100000001 Flags=0")},
	{"Elapsed", replies{"pMilliseconds": uint64(math.Float32bits(1.5))},
		func(b *Backend) (outcome, error) { return one(b.Elapsed(anEvent, anEvent+1)) }, outcome{uint64(1500 * time.Microsecond)},
		unspoiling("cuEventElapsedTime pMilliseconds=out hStart=0xe100000001 hEnd=0xe100000002")},

	{"Capturing/no", nil,
		func(b *Backend) (outcome, error) { return flag(b.Capturing(aStream)) }, outcome{0},
		inContext("cuStreamIsCapturing hStream=0x5100000001 captureStatus=out")},
	{"Capturing/spoiled", replies{"captureStatus": CaptureStatusInvalidated},
		func(b *Backend) (outcome, error) { return flag(b.Capturing(aStream)) }, outcome{1},
		inContext("cuStreamIsCapturing hStream=0x5100000001 captureStatus=out")},
	{"Capturing/legacy beside a capture", replies{"cuStreamIsCapturing": uint64(StreamCaptureImplicit)},
		func(b *Backend) (outcome, error) { return flag(b.Capturing(driver.Legacy)) }, outcome{1},
		inContext("cuStreamIsCapturing hStream=1 captureStatus=out")},
	{"BeginCapture", nil,
		func(b *Backend) (outcome, error) { return none(b.BeginCapture(aStream)) }, outcome{},
		inContext("cuStreamBeginCapture hStream=0x5100000001 mode=1")},
	{"EndCapture", replies{"phGraph": 0x72_0000_0001, "phGraphExec": aGraph},
		func(b *Backend) (outcome, error) { return one(b.EndCapture(aStream)) }, outcome{aGraph},
		unspoiling("cuStreamEndCapture hStream=0x5100000001 phGraph=out",
			"cuGraphInstantiateWithFlags phGraphExec=out hGraph=0x7200000001 flags=0", "cuGraphDestroy hGraph=0x7200000001")},
	{"LaunchGraph", nil,
		func(b *Backend) (outcome, error) { return none(b.LaunchGraph(aGraph, aStream)) }, outcome{},
		inContext("cuGraphLaunch hGraph=0x7100000001 hStream=0x5100000001")},
	{"DestroyGraph", nil,
		func(b *Backend) (outcome, error) { return none(b.DestroyGraph(aGraph)) }, outcome{},
		unspoiling("cuGraphExecDestroy hGraphExec=0x7100000001")},

	{"Hold", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Hold(func() error { return b.Free(driver.Device, anAddress, aSize) }))
		}, outcome{},
		unspoiling("cuMemFree dptr=0xa100000000")},
	{"Lend", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Lend(func() error { return b.DestroyEvent(anEvent) }))
		}, outcome{},
		inContext(inContext("cuEventDestroy hEvent=0xe100000001")...)},
	{"Lend/inside Hold it has a context of its own to replace", nil,
		func(b *Backend) (outcome, error) {
			return none(b.Hold(func() error { return b.Lend(func() error { return nil }) }))
		}, outcome{},
		unspoiling(inContext()...)},
}

// The arguments of the stand-in's kernel.
var (
	kernelOffsets   = []int{0, 8, 16, 20, 32}
	kernelParams, _ = binary.Append(nil, binary.LittleEndian, struct {
		Char   [8]byte
		Double float64
		Int    int32
		Shorts [6]int16
		Ptr    uint64
	}{[8]byte{65}, 2.5, -7, [6]int16{1, 2, 3}, anAddress})
)

var moduleOperations = []operation{
	{"LoadModule", replies{"module": aModule},
		func(b *Backend) (outcome, error) { return one(b.LoadModule(".version 8.0")) }, outcome{aModule},
		unspoiling(`cuModuleLoadDataEx module=out image=".version 8.0" numOptions=2 log logSize=4095`)},
	{"UnloadModule", nil,
		func(b *Backend) (outcome, error) { return none(b.UnloadModule(aModule)) }, outcome{},
		unspoiling("cuModuleUnload hmod=0x6100000001")},
	{"Function", replies{"hfunc": aFunction},
		func(b *Backend) (outcome, error) { return one(b.Function(aModule, "axpy")) }, outcome{aFunction},
		unspoiling(`cuModuleGetFunction hfunc=out hmod=0x6100000001 name="axpy"`)},
	{"Launch", nil,
		func(b *Backend) (outcome, error) {
			g := driver.Grid{Blocks: [3]uint32{math.MaxInt32, 12, 13}, Threads: [3]uint32{21, 22, 23}, SharedBytes: 31}
			return none(b.Launch(aFunction, g, aStream, kernelParams, kernelOffsets))
		}, outcome{},
		inContext("cuLaunchKernel f=0xf100000001 gridDimX=0x7fffffff gridDimY=12 gridDimZ=13 blockDimX=21 blockDimY=22 blockDimZ=23 " +
			"sharedMemBytes=31 hStream=0x5100000001 kernelParams=(65, 2.5, -7, {1 2 3}, 0xa100000000) extra=0")},
	{"Variable", replies{"dptr": anAddress, "bytes": aSize},
		func(b *Backend) (outcome, error) {
			addr, size, err := b.Variable(aModule, "taps")
			return two(size, addr, err)
		}, outcome{aSize, anAddress},
		unspoiling(`cuModuleGetGlobal dptr=out bytes=out hmod=0x6100000001 name="taps"`)},
	{"AllowShared", replies{"pi": 1024},
		func(b *Backend) (outcome, error) { return one(b.AllowShared(aFunction)) }, outcome{98 << 10},
		unspoiling("cuFuncGetAttribute pi=out attrib=1 hfunc=0xf100000001", "cuFuncSetAttribute hfunc=0xf100000001 attrib=8 value=100352")},
	{"Occupancy", replies{"minGridSize": 264, "blockSize": 768},
		func(b *Backend) (outcome, error) { return two(b.Occupancy(aFunction, 500)) }, outcome{768, 264},
		unspoiling("cuOccupancyMaxPotentialBlockSize minGridSize=out blockSize=out func=0xf100000001 " +
			"blockSizeToDynamicSMemSize=0 dynamicSMemSize=500 blockSizeLimit=0")},
	{"NewGraph", replies{"phGraph": 0x72_0000_0001, "phGraphNode": 0x73_0000_0001, "phGraphExec": aGraph},
		func(b *Backend) (outcome, error) { return one(b.NewGraph(aChain)) }, outcome{aGraph},
		unspoiling("cuGraphCreate phGraph=out flags=0",
			"cuGraphAddKernelNode phGraphNode=out hGraph=0x7200000001 dependencies={} numDependencies=0 nodeParams={0xf100000001 "+
				"grid=11,12,13 block=21,22,23 shared=31 kernelParams=(65, 2.5, -7, {1 2 3}, 0xa100000000)}",
			"cuGraphAddMemcpyNode phGraphNode=out hGraph=0x7200000001 dependencies={0x7300000001} numDependencies=1 "+
				"copyParams={src={type=4 0xa200000000 pitch=0} dst={type=4 0xa100000000 pitch=0} 77x1x1} ctx=0xc000000001",
			"cuGraphInstantiateWithFlags phGraphExec=out hGraph=0x7200000001 flags=0", "cuGraphDestroy hGraph=0x7200000001")},
}

var aChain = []driver.Node{
	{Function: aFunction, Grid: driver.Grid{Blocks: [3]uint32{11, 12, 13}, Threads: [3]uint32{21, 22, 23}, SharedBytes: 31}, Params: kernelParams, Offsets: kernelOffsets},
	{Dst: anAddress, Src: 0xa2 << 32, Size: 77},
}

// aPeer is another card, which has b among its peers already.
var aPeer = &Backend{device: 3, context: 0xc1_0000_0001, shared: sharing{peers: []uintptr{7}}}

var peerOperations = []operation{
	{"CanAccessPeer", replies{"canAccessPeer": 1},
		func(b *Backend) (outcome, error) { return flag(b.CanAccessPeer(aPeer)) }, outcome{1},
		inContext("cuDeviceCanAccessPeer canAccessPeer=out dev=7 peerDev=3")},
	{"EnablePeerAccess/as another library has already", replies{"cuCtxEnablePeerAccess": uint64(PeerAccessAlreadyEnabled)},
		func(b *Backend) (outcome, error) { return none(b.EnablePeerAccess(aPeer)) }, outcome{},
		unspoiling("cuCtxEnablePeerAccess peerContext=0xc100000001 Flags=0")},
	{"CopyPeer", nil,
		func(b *Backend) (outcome, error) {
			return none(b.CopyPeer(anAddress, b, 0xa2<<32, aPeer, aSize, aStream))
		}, outcome{},
		inContext("cuMemcpyPeerAsync dstDevice=0xa100000000 dstContext=0xc000000001 srcDevice=0xa200000000 srcContext=0xc100000001 " +
			"ByteCount=0x200200000 hStream=0x5100000001")},
	{"DefaultPool/with a peer", replies{"pool_out": aPool},
		func(b *Backend) (outcome, error) {
			b.shared.peers = aPeer.shared.peers
			defer func() { b.shared.peers = nil }()
			return one(b.DefaultPool())
		}, outcome{aPool},
		unspoiling("cuDeviceGetDefaultMemPool pool_out=out dev=7", "cuMemPoolSetAccess pool=0x9100000001 count=1 {location={type=1 id=7} flags=3}")},
}

var anIPCHandle = func() (h driver.IPCHandle) {
	for i := range h {
		h[i] = byte(i + 1)
	}
	return h
}()

var ipcOperations = []operation{
	{"ExportMemory", nil,
		func(b *Backend) (outcome, error) {
			h, err := b.ExportMemory(anAddress)
			return flag(h == anIPCHandle, err)
		}, outcome{1},
		unspoiling("cuIpcGetMemHandle pHandle=out dptr=0xa100000000")},
	{"ImportMemory", replies{"pdptr": anAddress},
		func(b *Backend) (outcome, error) { return one(b.ImportMemory(anIPCHandle)) }, outcome{anAddress},
		unspoiling("cuIpcOpenMemHandle pdptr=out handle={64 right bytes} Flags=1")},
	{"CloseImport", nil,
		func(b *Backend) (outcome, error) { return none(b.CloseImport(anAddress)) }, outcome{},
		unspoiling("cuIpcCloseMemHandle dptr=0xa100000000")},
	{"NewSharedEvent", replies{"phEvent": anEvent},
		func(b *Backend) (outcome, error) {
			e, h, err := b.NewSharedEvent()
			return flag(e == anEvent && h == anIPCHandle, err)
		}, outcome{1},
		unspoiling("cuEventCreate phEvent=out Flags=6", "cuIpcGetEventHandle pHandle=out event=0xe100000001")},
	{"ImportEvent", replies{"phEvent": anEvent},
		func(b *Backend) (outcome, error) { return one(b.ImportEvent(anIPCHandle)) }, outcome{anEvent},
		unspoiling("cuIpcOpenEventHandle phEvent=out handle={64 right bytes}")},
}

var operations = slices.Concat(memoryOperations, streamOperations, moduleOperations, peerOperations, ipcOperations)

var (
	openingCalls = []string{
		"cuInit Flags=0",
		"cuDeviceGetCount count=out",
		"cuDeviceGet device=out ordinal=1",
		"cuDeviceTotalMem bytes=out dev=7",
		"cuDeviceGetAttribute pi=out attrib=16 dev=7",
		"cuDeviceGetAttribute pi=out attrib=75 dev=7",
		"cuDeviceGetAttribute pi=out attrib=76 dev=7",
		"cuDriverGetVersion driverVersion=out",
		"cuDeviceGetAttribute pi=out attrib=97 dev=7",
		"cuDeviceGetAttribute pi=out attrib=89 dev=7",
		"cuDeviceGetAttribute pi=out attrib=102 dev=7",
		"cuDeviceGetAttribute pi=out attrib=115 dev=7",
		"cuDeviceGetName len=256 dev=7",
		"cuDeviceGetPCIBusId len=256 dev=7",
		"cuDeviceGetUuid dev=7",
		"cuDevicePrimaryCtxRetain pctx=out dev=7",
	}
	closingCalls = []string{"cuDevicePrimaryCtxRelease dev=7"}
)

func TestEachCallGetsTheRightValuesInTheRightOrder(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	assert.Equal(t, openingCalls, s.calls())
	assert.Equal(t, driver.Info{
		Name: "cuda:1", Model: "Stand-in card", TotalBytes: 80 << 30, Multiprocessors: 132, Major: 8, Minor: 6, DriverVersion: 12040,
		SharedBytes: 99 << 10, UUID: "GPU-00112233-4455-6677-8899-aabbccddeeff", PCIAddress: "0000:3b:00.0",
	}, b.Info())

	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			s.expect(op.replies)
			b.freesAsync.Store(false)
			before := b.Calls()
			got, err := op.run(b)
			require.NoError(t, err)
			assert.Equal(t, op.want, got)
			assert.Equal(t, op.calls, s.calls())
			assert.EqualValues(t, len(op.calls), b.Calls()-before)
		})
	}

	s.expect()
	require.NoError(t, b.Close())
	require.NoError(t, b.Close())
	assert.Equal(t, closingCalls, s.calls())
}

func TestEveryMethodAndFunctionHasACase(t *testing.T) {
	// Open's and Close's own case covers Info and Calls, and the failures cover the rest.
	covered := []string{"Close", "Info", "Calls", "Lost", "Driver"}
	calls := slices.Concat(openingCalls, closingCalls, []string{nameError})
	for _, op := range operations {
		method, _, _ := strings.Cut(op.name, "/")
		covered, calls = append(covered, method), append(calls, op.calls...)
	}
	for method := range reflect.TypeFor[*Backend]().Methods() {
		assert.Contains(t, covered, method.Name)
	}
	for fn := range NumFuncs {
		called := func(call string) bool { return strings.HasPrefix(call, fn.String()+" ") }
		assert.True(t, slices.ContainsFunc(calls, called), "nothing calls %v", fn)
	}
}

func TestCallsAllocateNothing(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, the sync.Pool inside purego drops items on purpose")
	}
	s := newStandIn(t)
	b := s.open(t, nil)
	for _, op := range operations {
		if strings.HasPrefix(op.name, "Import") { // a handle passed by value takes more words than a frame has
			continue
		}
		s.expect(op.replies)
		var err error
		assert.Zero(t, testing.AllocsPerRun(20, func() { _, err = op.run(b) }), op.name)
		assert.NoError(t, err, op.name)
	}
}

// tableFunc is a Table made of one function.
type tableFunc func(Func, []uintptr) Result

func (f tableFunc) Call(fn Func, args []uintptr) Result { return f(fn, args) }

func TestCallsPassOneCleanWordForEachParameter(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	library := b.table
	b.table = tableFunc(func(fn Func, args []uintptr) Result {
		params := strings.Split(prototypes[fn].params, ", ")
		require.Len(t, args, len(params), fn.String())
		for i, param := range params {
			if bits, ok := map[string]int{"unsigned char": 8, "unsigned short": 16, "unsigned": 32}[param]; ok {
				assert.Zero(t, args[i]>>bits, "%v: argument %d is wider than its %s", fn, i+1, param)
			}
		}
		return library.Call(fn, args)
	})
	for _, op := range operations {
		s.expect(op.replies)
		_, err := op.run(b)
		require.NoError(t, err, op.name)
	}
}

func TestOnlyAPassedEventIsSynchronisedWithAfterAnAsyncFree(t *testing.T) {
	s := newStandIn(t)
	b := s.open(t, nil)
	require.NoError(t, b.FreeAsync(anAddress, aStream))
	for _, result := range []Result{NotReady, Success} {
		s.expect(replies{"cuEventQuery": uint64(result)})
		passed, err := b.Query(anEvent)
		require.NoError(t, err)
		assert.Equal(t, result == Success, passed)
		assert.Equal(t, passed, slices.Contains(s.calls(), "cuEventSynchronize hEvent=0xe100000001"))
	}
}
