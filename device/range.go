package device

import "github.com/weir/weir/internal/cuda/toolkit"

// Range starts an NVTX range, which Nsight Systems shows on its timeline under
// name, until end is called from any goroutine:
//
//	defer device.Range("decode")()
//
// It does nothing unless NVTX's library is installed, or $WEIR_NVTX gives its path.
func Range(name string) (end func()) { return toolkit.StartRange(name) }
