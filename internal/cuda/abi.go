package cuda

// APIVersion is the version that functions are resolved at, and the oldest driver that works.
const APIVersion = 12000

// Result is a CUresult.
type Result uint32

// The results that Weir or its simulator tells apart. Each constant in this
// file is followed by its C name, which the tests hold it against.
const (
	Success                  Result = 0   // CUDA_SUCCESS
	InvalidValue             Result = 1   // CUDA_ERROR_INVALID_VALUE
	OutOfMemory              Result = 2   // CUDA_ERROR_OUT_OF_MEMORY
	NoDevice                 Result = 100 // CUDA_ERROR_NO_DEVICE
	InvalidDevice            Result = 101 // CUDA_ERROR_INVALID_DEVICE
	InvalidImage             Result = 200 // CUDA_ERROR_INVALID_IMAGE
	InvalidContext           Result = 201 // CUDA_ERROR_INVALID_CONTEXT
	NoBinaryForGPU           Result = 209 // CUDA_ERROR_NO_BINARY_FOR_GPU
	ECCUncorrectable         Result = 214 // CUDA_ERROR_ECC_UNCORRECTABLE
	PeerAccessUnsupported    Result = 217 // CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
	InvalidPTX               Result = 218 // CUDA_ERROR_INVALID_PTX
	NVLinkUncorrectable      Result = 220 // CUDA_ERROR_NVLINK_UNCORRECTABLE
	UnsupportedPTXVersion    Result = 222 // CUDA_ERROR_UNSUPPORTED_PTX_VERSION
	Contained                Result = 226 // CUDA_ERROR_CONTAINED, newer than the 12.0 header
	InvalidHandle            Result = 400 // CUDA_ERROR_INVALID_HANDLE
	IllegalState             Result = 401 // CUDA_ERROR_ILLEGAL_STATE
	NotFound                 Result = 500 // CUDA_ERROR_NOT_FOUND
	NotReady                 Result = 600 // CUDA_ERROR_NOT_READY
	IllegalAddress           Result = 700 // CUDA_ERROR_ILLEGAL_ADDRESS
	LaunchOutOfResources     Result = 701 // CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
	LaunchTimeout            Result = 702 // CUDA_ERROR_LAUNCH_TIMEOUT
	PeerAccessAlreadyEnabled Result = 704 // CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
	Assert                   Result = 710 // CUDA_ERROR_ASSERT
	HardwareStackError       Result = 714 // CUDA_ERROR_HARDWARE_STACK_ERROR
	MisalignedAddress        Result = 716 // CUDA_ERROR_MISALIGNED_ADDRESS
	LaunchFailed             Result = 719 // CUDA_ERROR_LAUNCH_FAILED
	TensorMemoryLeak         Result = 721 // CUDA_ERROR_TENSOR_MEMORY_LEAK, newer than the 12.0 header
	NotSupported             Result = 801 // CUDA_ERROR_NOT_SUPPORTED
	MPSClientTerminated      Result = 810 // CUDA_ERROR_MPS_CLIENT_TERMINATED
	StreamCaptureUnsupported Result = 900 // CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
	StreamCaptureInvalidated Result = 901 // CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
	StreamCaptureIsolation   Result = 905 // CUDA_ERROR_STREAM_CAPTURE_ISOLATION
	StreamCaptureImplicit    Result = 906 // CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
	CapturedEvent            Result = 907 // CUDA_ERROR_CAPTURED_EVENT
	StreamCaptureWrongThread Result = 908 // CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD
	ExternalDevice           Result = 911 // CUDA_ERROR_EXTERNAL_DEVICE
	Unknown                  Result = 999 // CUDA_ERROR_UNKNOWN
)

// Flags and enumerators.
const (
	AttrMultiprocessors   = 16  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	AttrMajor             = 75  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	AttrMinor             = 76  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	AttrConcurrentManaged = 89  // CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS
	AttrSharedOptIn       = 97  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
	AttrVirtualMemory     = 102 // CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
	AttrMemoryPools       = 115 // CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED

	StreamNonBlocking  = 1 // CU_STREAM_NON_BLOCKING
	StreamLegacy       = 1 // CU_STREAM_LEGACY
	StreamPerThread    = 2 // CU_STREAM_PER_THREAD
	EventDisableTiming = 2 // CU_EVENT_DISABLE_TIMING
	EventInterprocess  = 4 // CU_EVENT_INTERPROCESS
	IPCLazyPeerAccess  = 1 // CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
	HostAllocPortable  = 1 // CU_MEMHOSTALLOC_PORTABLE
	AttachGlobal       = 1 // CU_MEM_ATTACH_GLOBAL

	DeviceCPU     = -1 // CU_DEVICE_CPU
	MemoryHost    = 1  // CU_MEMORYTYPE_HOST
	MemoryDevice  = 2  // CU_MEMORYTYPE_DEVICE
	MemoryUnified = 4  // CU_MEMORYTYPE_UNIFIED

	PointerMemoryType = 2  // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
	PointerManaged    = 8  // CU_POINTER_ATTRIBUTE_IS_MANAGED
	PointerDevice     = 9  // CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
	PointerExportable = 10 // CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE
	PointerStart      = 11 // CU_POINTER_ATTRIBUTE_RANGE_START_ADDR
	PointerSize       = 12 // CU_POINTER_ATTRIBUTE_RANGE_SIZE

	AdviseSetReadMostly   = 1 // CU_MEM_ADVISE_SET_READ_MOSTLY
	AdviseUnsetReadMostly = 2 // CU_MEM_ADVISE_UNSET_READ_MOSTLY
	AdviseSetLocation     = 3 // CU_MEM_ADVISE_SET_PREFERRED_LOCATION
	AdviseUnsetLocation   = 4 // CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION
	AdviseSetAccessedBy   = 5 // CU_MEM_ADVISE_SET_ACCESSED_BY
	AdviseUnsetAccessedBy = 6 // CU_MEM_ADVISE_UNSET_ACCESSED_BY

	FuncMaxThreads       = 0 // CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
	FuncStaticShared     = 1 // CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
	FuncMaxDynamicShared = 8 // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

	JITErrorLog     = 5 // CU_JIT_ERROR_LOG_BUFFER
	JITErrorLogSize = 6 // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES

	CaptureModeGlobal        = 0 // CU_STREAM_CAPTURE_MODE_GLOBAL
	CaptureModeThreadLocal   = 1 // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
	CaptureModeRelaxed       = 2 // CU_STREAM_CAPTURE_MODE_RELAXED
	CaptureStatusNone        = 0 // CU_STREAM_CAPTURE_STATUS_NONE
	CaptureStatusActive      = 1 // CU_STREAM_CAPTURE_STATUS_ACTIVE
	CaptureStatusInvalidated = 2 // CU_STREAM_CAPTURE_STATUS_INVALIDATED

	PoolReleaseThreshold = 4 // CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
	PoolReservedCurrent  = 5 // CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT

	AllocationPinned   = 1 // CU_MEM_ALLOCATION_TYPE_PINNED
	LocationDevice     = 1 // CU_MEM_LOCATION_TYPE_DEVICE
	AccessReadWrite    = 3 // CU_MEM_ACCESS_FLAGS_PROT_READWRITE
	GranularityMinimum = 0 // CU_MEM_ALLOC_GRANULARITY_MINIMUM
)

// Location is a CUmemLocation.
type Location struct {
	Type uint32 `c:"type"`
	ID   int32  `c:"id"`
}

// PoolProps is a CUmemPoolProps.
type PoolProps struct {
	AllocType   uint32   `c:"allocType"`
	HandleTypes uint32   `c:"handleTypes"`
	Location    Location `c:"location"`
	Win32       uint64   `c:"win32SecurityAttributes"`
	Reserved    [64]byte `c:"reserved"`
}

// AllocationProp is a CUmemAllocationProp.
type AllocationProp struct {
	Type        uint32   `c:"type"`
	HandleTypes uint32   `c:"requestedHandleTypes"`
	Location    Location `c:"location"`
	Win32       uint64   `c:"win32HandleMetaData"`
	Flags       [8]byte  `c:"allocFlags"`
}

// AccessDesc is a CUmemAccessDesc.
type AccessDesc struct {
	Location Location `c:"location"`
	Flags    uint32   `c:"flags"`
}

// Memcpy2D is a CUDA_MEMCPY2D.
type Memcpy2D struct {
	SrcX     uint64 `c:"srcXInBytes"`
	SrcY     uint64 `c:"srcY"`
	SrcType  uint32 `c:"srcMemoryType"`
	SrcHost  uint64 `c:"srcHost"`
	Src      uint64 `c:"srcDevice"`
	SrcArray uint64 `c:"srcArray"`
	SrcPitch uint64 `c:"srcPitch"`
	DstX     uint64 `c:"dstXInBytes"`
	DstY     uint64 `c:"dstY"`
	DstType  uint32 `c:"dstMemoryType"`
	DstHost  uint64 `c:"dstHost"`
	Dst      uint64 `c:"dstDevice"`
	DstArray uint64 `c:"dstArray"`
	DstPitch uint64 `c:"dstPitch"`
	Width    uint64 `c:"WidthInBytes"`
	Height   uint64 `c:"Height"`
}

// Memcpy3D is a CUDA_MEMCPY3D.
type Memcpy3D struct {
	SrcX        uint64 `c:"srcXInBytes"`
	SrcY        uint64 `c:"srcY"`
	SrcZ        uint64 `c:"srcZ"`
	SrcLOD      uint64 `c:"srcLOD"`
	SrcType     uint32 `c:"srcMemoryType"`
	SrcHost     uint64 `c:"srcHost"`
	Src         uint64 `c:"srcDevice"`
	SrcArray    uint64 `c:"srcArray"`
	SrcReserved uint64 `c:"reserved0"`
	SrcPitch    uint64 `c:"srcPitch"`
	SrcHeight   uint64 `c:"srcHeight"`
	DstX        uint64 `c:"dstXInBytes"`
	DstY        uint64 `c:"dstY"`
	DstZ        uint64 `c:"dstZ"`
	DstLOD      uint64 `c:"dstLOD"`
	DstType     uint32 `c:"dstMemoryType"`
	DstHost     uint64 `c:"dstHost"`
	Dst         uint64 `c:"dstDevice"`
	DstArray    uint64 `c:"dstArray"`
	DstReserved uint64 `c:"reserved1"`
	DstPitch    uint64 `c:"dstPitch"`
	DstHeight   uint64 `c:"dstHeight"`
	Width       uint64 `c:"WidthInBytes"`
	Height      uint64 `c:"Height"`
	Depth       uint64 `c:"Depth"`
}

// KernelNode is a CUDA_KERNEL_NODE_PARAMS.
type KernelNode struct {
	Function    uint64 `c:"func"`
	GridX       uint32 `c:"gridDimX"`
	GridY       uint32 `c:"gridDimY"`
	GridZ       uint32 `c:"gridDimZ"`
	BlockX      uint32 `c:"blockDimX"`
	BlockY      uint32 `c:"blockDimY"`
	BlockZ      uint32 `c:"blockDimZ"`
	SharedBytes uint32 `c:"sharedMemBytes"`
	Params      uint64 `c:"kernelParams"`
	Extra       uint64 `c:"extra"`
	Kernel      uint64 `c:"kern"`
	Context     uint64 `c:"ctx"`
}
