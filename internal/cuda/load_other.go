//go:build !linux || !(amd64 || arm64)

package cuda

import (
	"fmt"
	"runtime"

	"github.com/weir/weir/internal/errs"
)

// Load fails: the binding is for Linux on amd64 and arm64.
func Load() (Table, error) {
	return nil, fmt.Errorf("%w: Weir loads the NVIDIA driver on Linux amd64 and arm64, not on %s/%s", errs.ErrNoDevice, runtime.GOOS, runtime.GOARCH)
}
