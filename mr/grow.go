package mr

import (
	"fmt"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/stream"
)

// Grower is a resource whose blocks can grow in place. All of Weir's are. A
// layer of your own takes part by passing the call on with the function Grow.
type Grower interface {
	// Grow is the function Grow.
	Grow(b Block, size, limit int, s *stream.Stream) (Block, error)
}

// Grow returns b with a larger size, at the same address and with the same
// contents. The new bytes are not cleared, and work on s may use them at once.
// From then on only the returned Block is valid; after an error, b still is.
//
// Given the zero Block, Grow starts a new one, and sets aside the addresses for
// it to reach limit bytes. It has its address even at a size of zero. Later calls
// ignore limit. Memory is mapped a page at a time as the block grows, and only
// its size counts against limits and budgets. Give it back with Free.
//
// The base must be device, virtual or async, or any of Weir's on host. With
// another, or through a layer that is no Grower, it returns device.ErrUnsupported.
func Grow(r Resource, b Block, size, limit int, s *stream.Stream) (Block, error) {
	if errs.Missing(r) {
		return Block{}, errNoResource
	}
	// Not As: a layer that is skipped would miss the bytes that it counts.
	grower, ok := r.(Grower)
	if !ok {
		return Block{}, fmt.Errorf("%w: %T is not an mr.Grower", errs.ErrUnsupported, r)
	}
	return grower.Grow(b, size, limit, s)
}
