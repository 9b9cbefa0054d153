// Package cuda is the back end for NVIDIA's driver.
//
// All of it goes through a Table of raw calls, whose arguments are machine
// words exactly as the C functions take them. The real table is libcuda, loaded
// at run time; the simulator is another. A pointer argument always points
// outside Go's heap, so neither side has anything to pin. An IPC handle, which C
// takes by value, is given as a pointer too.
package cuda

// Table makes driver calls on the caller's thread.
type Table interface {
	Call(f Func, args []uintptr) Result
}

// Func is a driver function, in the form that CUDA 12.0 gives it.
type Func uint8

// The functions that Weir calls.
const (
	Init Func = iota
	DriverGetVersion
	GetErrorName
	DeviceGetCount
	DeviceGet
	DeviceGetName
	DeviceGetAttribute
	DeviceTotalMem
	DevicePrimaryCtxRetain
	DevicePrimaryCtxRelease
	CtxPushCurrent
	CtxPopCurrent
	MemGetInfo
	MemAlloc
	MemAllocManaged
	MemFree
	MemHostAlloc
	MemFreeHost
	MemPrefetchAsync
	MemcpyAsync
	MemsetD8Async
	MemsetD16Async
	MemsetD32Async
	StreamCreateWithPriority
	StreamDestroy
	StreamGetID
	StreamGetCtx
	StreamWaitEvent
	EventCreate
	EventDestroy
	EventRecord
	EventQuery
	EventSynchronize
	EventElapsedTime
	ModuleLoadDataEx
	ModuleUnload
	ModuleGetFunction
	LaunchKernel
	StreamIsCapturing
	StreamBeginCapture
	StreamEndCapture
	ThreadExchangeStreamCaptureMode
	GraphInstantiateWithFlags
	GraphDestroy
	GraphLaunch
	GraphExecDestroy
	DeviceGetDefaultMemPool
	MemPoolCreate
	MemPoolDestroy
	MemPoolSetAttribute
	MemPoolGetAttribute
	MemPoolTrimTo
	MemAllocFromPoolAsync
	MemFreeAsync
	MemGetAllocationGranularity
	MemAddressReserve
	MemAddressFree
	MemCreate
	MemRelease
	MemMap
	MemUnmap
	MemSetAccess
	MemsetD2D8Async
	MemsetD2D16Async
	MemsetD2D32Async
	Memcpy2DAsync
	MemAdvise
	GraphCreate
	GraphAddKernelNode
	GraphAddMemcpyNode
	DeviceGetUUID
	DeviceGetPCIBusID
	DeviceCanAccessPeer
	CtxEnablePeerAccess
	MemPoolSetAccess
	MemcpyPeerAsync
	PointerGetAttribute
	ModuleGetGlobal
	FuncGetAttribute
	FuncSetAttribute
	OccupancyMaxPotentialBlockSize
	IPCGetMemHandle
	IPCOpenMemHandle
	IPCCloseMemHandle
	IPCGetEventHandle
	IPCOpenEventHandle

	NumFuncs
)

// prototypes gives each function's C name and parameters. The tests have a C
// compiler hold them against NVIDIA's header.
var prototypes = [NumFuncs]struct{ name, params string }{
	Init:                            {"cuInit", "unsigned"},
	DriverGetVersion:                {"cuDriverGetVersion", "int*"},
	GetErrorName:                    {"cuGetErrorName", "CUresult, const char**"},
	DeviceGetCount:                  {"cuDeviceGetCount", "int*"},
	DeviceGet:                       {"cuDeviceGet", "CUdevice*, int"},
	DeviceGetName:                   {"cuDeviceGetName", "char*, int, CUdevice"},
	DeviceGetAttribute:              {"cuDeviceGetAttribute", "int*, CUdevice_attribute, CUdevice"},
	DeviceTotalMem:                  {"cuDeviceTotalMem", "size_t*, CUdevice"},
	DevicePrimaryCtxRetain:          {"cuDevicePrimaryCtxRetain", "CUcontext*, CUdevice"},
	DevicePrimaryCtxRelease:         {"cuDevicePrimaryCtxRelease", "CUdevice"},
	CtxPushCurrent:                  {"cuCtxPushCurrent", "CUcontext"},
	CtxPopCurrent:                   {"cuCtxPopCurrent", "CUcontext*"},
	MemGetInfo:                      {"cuMemGetInfo", "size_t*, size_t*"},
	MemAlloc:                        {"cuMemAlloc", "CUdeviceptr*, size_t"},
	MemAllocManaged:                 {"cuMemAllocManaged", "CUdeviceptr*, size_t, unsigned"},
	MemFree:                         {"cuMemFree", "CUdeviceptr"},
	MemHostAlloc:                    {"cuMemHostAlloc", "void**, size_t, unsigned"},
	MemFreeHost:                     {"cuMemFreeHost", "void*"},
	MemPrefetchAsync:                {"cuMemPrefetchAsync", "CUdeviceptr, size_t, CUdevice, CUstream"},
	MemcpyAsync:                     {"cuMemcpyAsync", "CUdeviceptr, CUdeviceptr, size_t, CUstream"},
	MemsetD8Async:                   {"cuMemsetD8Async", "CUdeviceptr, unsigned char, size_t, CUstream"},
	MemsetD16Async:                  {"cuMemsetD16Async", "CUdeviceptr, unsigned short, size_t, CUstream"},
	MemsetD32Async:                  {"cuMemsetD32Async", "CUdeviceptr, unsigned, size_t, CUstream"},
	StreamCreateWithPriority:        {"cuStreamCreateWithPriority", "CUstream*, unsigned, int"},
	StreamDestroy:                   {"cuStreamDestroy", "CUstream"},
	StreamGetID:                     {"cuStreamGetId", "CUstream, unsigned long long*"},
	StreamGetCtx:                    {"cuStreamGetCtx", "CUstream, CUcontext*"},
	StreamWaitEvent:                 {"cuStreamWaitEvent", "CUstream, CUevent, unsigned"},
	EventCreate:                     {"cuEventCreate", "CUevent*, unsigned"},
	EventDestroy:                    {"cuEventDestroy", "CUevent"},
	EventRecord:                     {"cuEventRecord", "CUevent, CUstream"},
	EventQuery:                      {"cuEventQuery", "CUevent"},
	EventSynchronize:                {"cuEventSynchronize", "CUevent"},
	EventElapsedTime:                {"cuEventElapsedTime", "float*, CUevent, CUevent"},
	ModuleLoadDataEx:                {"cuModuleLoadDataEx", "CUmodule*, const void*, unsigned, CUjit_option*, void**"},
	ModuleUnload:                    {"cuModuleUnload", "CUmodule"},
	ModuleGetFunction:               {"cuModuleGetFunction", "CUfunction*, CUmodule, const char*"},
	LaunchKernel:                    {"cuLaunchKernel", "CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void**, void**"},
	StreamIsCapturing:               {"cuStreamIsCapturing", "CUstream, CUstreamCaptureStatus*"},
	StreamBeginCapture:              {"cuStreamBeginCapture", "CUstream, CUstreamCaptureMode"},
	StreamEndCapture:                {"cuStreamEndCapture", "CUstream, CUgraph*"},
	ThreadExchangeStreamCaptureMode: {"cuThreadExchangeStreamCaptureMode", "CUstreamCaptureMode*"},
	GraphInstantiateWithFlags:       {"cuGraphInstantiateWithFlags", "CUgraphExec*, CUgraph, unsigned long long"},
	GraphDestroy:                    {"cuGraphDestroy", "CUgraph"},
	GraphLaunch:                     {"cuGraphLaunch", "CUgraphExec, CUstream"},
	GraphExecDestroy:                {"cuGraphExecDestroy", "CUgraphExec"},
	DeviceGetDefaultMemPool:         {"cuDeviceGetDefaultMemPool", "CUmemoryPool*, CUdevice"},
	MemPoolCreate:                   {"cuMemPoolCreate", "CUmemoryPool*, const CUmemPoolProps*"},
	MemPoolDestroy:                  {"cuMemPoolDestroy", "CUmemoryPool"},
	MemPoolSetAttribute:             {"cuMemPoolSetAttribute", "CUmemoryPool, CUmemPool_attribute, void*"},
	MemPoolGetAttribute:             {"cuMemPoolGetAttribute", "CUmemoryPool, CUmemPool_attribute, void*"},
	MemPoolTrimTo:                   {"cuMemPoolTrimTo", "CUmemoryPool, size_t"},
	MemAllocFromPoolAsync:           {"cuMemAllocFromPoolAsync", "CUdeviceptr*, size_t, CUmemoryPool, CUstream"},
	MemFreeAsync:                    {"cuMemFreeAsync", "CUdeviceptr, CUstream"},
	MemGetAllocationGranularity:     {"cuMemGetAllocationGranularity", "size_t*, const CUmemAllocationProp*, CUmemAllocationGranularity_flags"},
	MemAddressReserve:               {"cuMemAddressReserve", "CUdeviceptr*, size_t, size_t, CUdeviceptr, unsigned long long"},
	MemAddressFree:                  {"cuMemAddressFree", "CUdeviceptr, size_t"},
	MemCreate:                       {"cuMemCreate", "CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long"},
	MemRelease:                      {"cuMemRelease", "CUmemGenericAllocationHandle"},
	MemMap:                          {"cuMemMap", "CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long"},
	MemUnmap:                        {"cuMemUnmap", "CUdeviceptr, size_t"},
	MemSetAccess:                    {"cuMemSetAccess", "CUdeviceptr, size_t, const CUmemAccessDesc*, size_t"},
	MemsetD2D8Async:                 {"cuMemsetD2D8Async", "CUdeviceptr, size_t, unsigned char, size_t, size_t, CUstream"},
	MemsetD2D16Async:                {"cuMemsetD2D16Async", "CUdeviceptr, size_t, unsigned short, size_t, size_t, CUstream"},
	MemsetD2D32Async:                {"cuMemsetD2D32Async", "CUdeviceptr, size_t, unsigned, size_t, size_t, CUstream"},
	Memcpy2DAsync:                   {"cuMemcpy2DAsync", "const CUDA_MEMCPY2D*, CUstream"},
	MemAdvise:                       {"cuMemAdvise", "CUdeviceptr, size_t, CUmem_advise, CUdevice"},
	GraphCreate:                     {"cuGraphCreate", "CUgraph*, unsigned"},
	GraphAddKernelNode:              {"cuGraphAddKernelNode", "CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS*"},
	GraphAddMemcpyNode:              {"cuGraphAddMemcpyNode", "CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_MEMCPY3D*, CUcontext"},
	DeviceGetUUID:                   {"cuDeviceGetUuid", "CUuuid*, CUdevice"},
	DeviceGetPCIBusID:               {"cuDeviceGetPCIBusId", "char*, int, CUdevice"},
	DeviceCanAccessPeer:             {"cuDeviceCanAccessPeer", "int*, CUdevice, CUdevice"},
	CtxEnablePeerAccess:             {"cuCtxEnablePeerAccess", "CUcontext, unsigned"},
	MemPoolSetAccess:                {"cuMemPoolSetAccess", "CUmemoryPool, const CUmemAccessDesc*, size_t"},
	MemcpyPeerAsync:                 {"cuMemcpyPeerAsync", "CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream"},
	PointerGetAttribute:             {"cuPointerGetAttribute", "void*, CUpointer_attribute, CUdeviceptr"},
	ModuleGetGlobal:                 {"cuModuleGetGlobal", "CUdeviceptr*, size_t*, CUmodule, const char*"},
	FuncGetAttribute:                {"cuFuncGetAttribute", "int*, CUfunction_attribute, CUfunction"},
	FuncSetAttribute:                {"cuFuncSetAttribute", "CUfunction, CUfunction_attribute, int"},
	OccupancyMaxPotentialBlockSize:  {"cuOccupancyMaxPotentialBlockSize", "int*, int*, CUfunction, CUoccupancyB2DSize, size_t, int"},
	IPCGetMemHandle:                 {"cuIpcGetMemHandle", "CUipcMemHandle*, CUdeviceptr"},
	IPCOpenMemHandle:                {"cuIpcOpenMemHandle", "CUdeviceptr*, CUipcMemHandle, unsigned"},
	IPCCloseMemHandle:               {"cuIpcCloseMemHandle", "CUdeviceptr"},
	IPCGetEventHandle:               {"cuIpcGetEventHandle", "CUipcEventHandle*, CUevent"},
	IPCOpenEventHandle:              {"cuIpcOpenEventHandle", "CUevent*, CUipcEventHandle"},
}

// String returns the function's C name.
func (f Func) String() string { return prototypes[f].name }
