package cuda

import (
	"fmt"

	"github.com/weir/weir/internal/errs"
)

// Sticky reports whether the result ends the context: all later work fails.
func (r Result) Sticky() bool {
	switch r {
	case ECCUncorrectable, NVLinkUncorrectable, Contained, IllegalAddress, LaunchTimeout, Assert, TensorMemoryLeak, MPSClientTerminated, ExternalDevice:
		return true
	}
	return HardwareStackError <= r && r <= LaunchFailed
}

// callError is a driver call that failed.
type callError struct {
	fn     Func
	result Result
	name   string
}

func (e *callError) Error() string { return fmt.Sprintf("%v: %s (%d)", e.fn, e.name, e.result) }

// Is puts the result in its class.
func (e *callError) Is(target error) bool {
	switch r := e.result; {
	case r == OutOfMemory:
		return target == errs.ErrOutOfMemory
	case r == NotSupported, r == PeerAccessUnsupported, r == NoBinaryForGPU, r == UnsupportedPTXVersion:
		return target == errs.ErrUnsupported
	case r == InvalidValue, r == InvalidImage, r == InvalidPTX, r == InvalidHandle, r == LaunchOutOfResources:
		return target == errs.ErrInvalid
	case StreamCaptureUnsupported <= r && r <= StreamCaptureWrongThread:
		return target == errs.ErrCapturing
	}
	return false
}
