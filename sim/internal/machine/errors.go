package machine

import (
	"unsafe"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/hostmem"
)

// Results that only the machine has to tell apart.
const (
	captureMerge     cuda.Result = 902
	captureUnmatched cuda.Result = 903
	captureUnjoined  cuda.Result = 904
)

var errorNames = map[cuda.Result]string{
	cuda.Success:                  "CUDA_SUCCESS\x00",
	cuda.InvalidValue:             "CUDA_ERROR_INVALID_VALUE\x00",
	cuda.OutOfMemory:              "CUDA_ERROR_OUT_OF_MEMORY\x00",
	cuda.InvalidDevice:            "CUDA_ERROR_INVALID_DEVICE\x00",
	cuda.InvalidContext:           "CUDA_ERROR_INVALID_CONTEXT\x00",
	cuda.InvalidImage:             "CUDA_ERROR_INVALID_IMAGE\x00",
	cuda.NoBinaryForGPU:           "CUDA_ERROR_NO_BINARY_FOR_GPU\x00",
	cuda.ECCUncorrectable:         "CUDA_ERROR_ECC_UNCORRECTABLE\x00",
	cuda.NVLinkUncorrectable:      "CUDA_ERROR_NVLINK_UNCORRECTABLE\x00",
	cuda.PeerAccessUnsupported:    "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED\x00",
	cuda.PeerAccessAlreadyEnabled: "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED\x00",
	cuda.InvalidPTX:               "CUDA_ERROR_INVALID_PTX\x00",
	cuda.UnsupportedPTXVersion:    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION\x00",
	cuda.InvalidHandle:            "CUDA_ERROR_INVALID_HANDLE\x00",
	cuda.IllegalState:             "CUDA_ERROR_ILLEGAL_STATE\x00",
	cuda.NotFound:                 "CUDA_ERROR_NOT_FOUND\x00",
	cuda.NotReady:                 "CUDA_ERROR_NOT_READY\x00",
	cuda.IllegalAddress:           "CUDA_ERROR_ILLEGAL_ADDRESS\x00",
	cuda.LaunchTimeout:            "CUDA_ERROR_LAUNCH_TIMEOUT\x00",
	cuda.Assert:                   "CUDA_ERROR_ASSERT\x00",
	cuda.HardwareStackError:       "CUDA_ERROR_HARDWARE_STACK_ERROR\x00",
	cuda.MisalignedAddress:        "CUDA_ERROR_MISALIGNED_ADDRESS\x00",
	cuda.LaunchFailed:             "CUDA_ERROR_LAUNCH_FAILED\x00",
	cuda.NotSupported:             "CUDA_ERROR_NOT_SUPPORTED\x00",
	cuda.StreamCaptureUnsupported: "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED\x00",
	cuda.StreamCaptureInvalidated: "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED\x00",
	captureMerge:                  "CUDA_ERROR_STREAM_CAPTURE_MERGE\x00",
	captureUnmatched:              "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED\x00",
	captureUnjoined:               "CUDA_ERROR_STREAM_CAPTURE_UNJOINED\x00",
	cuda.StreamCaptureIsolation:   "CUDA_ERROR_STREAM_CAPTURE_ISOLATION\x00",
	cuda.StreamCaptureImplicit:    "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT\x00",
	cuda.CapturedEvent:            "CUDA_ERROR_CAPTURED_EVENT\x00",
	cuda.StreamCaptureWrongThread: "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD\x00",
	cuda.Unknown:                  "CUDA_ERROR_UNKNOWN\x00",
}

// errorName is cuGetErrorName. The address of a name is safe to give out: a
// string constant is part of the program's image, and neither moves nor goes.
func errorName(r cuda.Result, out uintptr) cuda.Result {
	name, ok := errorNames[r]
	if !ok || out == 0 {
		return cuda.InvalidValue
	}
	*hostmem.At[uintptr](uint64(out)) = hostmem.Addr(unsafe.StringData(name))
	return cuda.Success
}
