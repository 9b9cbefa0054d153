//go:build !linux || !(amd64 || arm64)

package toolkit

import (
	"fmt"

	"github.com/weir/weir/internal/errs"
)

func load(_ string, names []string, _ map[string]any) error {
	return fmt.Errorf("%w: Weir loads %s only on Linux amd64 and arm64", errs.ErrUnsupported, names[0])
}
