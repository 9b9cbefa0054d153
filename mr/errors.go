package mr

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr/internal/ledger"
)

var (
	// ErrOutOfMemory means that a request cannot be met, even after merging
	// every stream's free blocks and giving idle memory back. The resource stays
	// usable. Weir's resources return it as an *OutOfMemoryError.
	ErrOutOfMemory = errs.ErrOutOfMemory
	// ErrInvalidFree means a double, foreign, interior or wrong-size free.
	ErrInvalidFree = ledger.ErrInvalidFree
)

// OutOfMemoryError is the state of a resource when it refused a request, in bytes.
type OutOfMemoryError struct {
	Resource    string // "pool", "limit", "device memory of cuda:0"…
	Requested   int
	Live        int
	Reserved    int
	LargestFree int
	// Available is all that was free in the resource or to be had from its
	// upstream. When it covers Requested, the cause is fragmentation.
	Available int
	// Upstream is the refusal from further up, if there was one.
	Upstream error
}

func (e *OutOfMemoryError) Error() string {
	size := func(n int) string { return humanize.IBytes(uint64(max(n, 0))) }
	text := fmt.Sprintf("out of memory in %s: asked for %s (%d bytes), with %s live, %s reserved, largest free %s",
		e.Resource, size(e.Requested), e.Requested, size(e.Live), size(e.Reserved), size(e.LargestFree))
	if e.Upstream != nil {
		text += "; upstream: " + e.Upstream.Error()
	}
	return text
}

// Is makes the error an ErrOutOfMemory.
func (e *OutOfMemoryError) Is(target error) bool { return target == ErrOutOfMemory }

// Unwrap returns Upstream.
func (e *OutOfMemoryError) Unwrap() error { return e.Upstream }
