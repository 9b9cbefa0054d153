//go:build linux

package dlpack

// The structs of DLPack 1.0, as C lays them out on a 64-bit machine.

type tensor struct {
	data                 uintptr
	deviceType, deviceID int32
	ndim                 int32
	dtype                DataType
	shape, strides       uintptr
	byteOffset           uint64
}

// legacyHeader is DLManagedTensor.
type legacyHeader struct {
	tensor
	_, deleter uintptr
}

// versionedHeader is DLManagedTensorVersioned.
type versionedHeader struct {
	major, _   uint32
	_, deleter uintptr
	flags      uint64
	tensor
}

const (
	majorVersion = 1
	readOnlyFlag = 1
)

// The values of DLDeviceType that Weir has memory for.
const (
	onCPU         = 1
	onCUDA        = 2
	onCUDAHost    = 3
	onCUDAManaged = 13
)
