package trace

import (
	"errors"

	"github.com/weir/weir/mr"
)

// A Cause is why a stack ran out of memory.
type Cause string

// The causes, in the order in which they are tried.
const (
	// Size is a request larger than any block that the stack lends.
	Size Cause = "size"
	// Total is a request that, with the live blocks, is more than the capacity.
	Total Cause = "total"
	// Fragmentation is enough free memory, but in several pieces.
	Fragmentation Cause = "fragmentation"
	// Rounding is the rest: the stack takes more than it is asked for, in bins, pages, chunks or padding.
	Rounding Cause = "rounding"
)

// cause explains the refusal of f, which has no Cause yet.
func (p *pass) cause(f *Failure, refusal *mr.OutOfMemoryError) Cause {
	if _, largest := p.stack.Limits(); refusal.Requested > largest {
		return Size
	}
	if f.Size > p.capacity-f.LiveBytes {
		return Total
	}
	// A refusal has those of the layers below it. Any of them may be the one that is in pieces.
	for refusal != nil {
		piece := refusal.LargestFree
		below, ok := errors.AsType[*mr.OutOfMemoryError](refusal.Upstream)
		if ok {
			piece = max(piece, below.Available)
		}
		// If a piece would hold the request as it was made, only rounding has kept it out.
		if rounded := (refusal.Requested + mr.Alignment - 1) &^ (mr.Alignment - 1); piece < f.Size && rounded <= refusal.Available {
			f.Refusal = refusal
			return Fragmentation
		}
		refusal = below
	}
	return Rounding
}

// liveAfter returns the bytes that some events leave live.
func liveAfter(events []event) (bytes int) {
	for _, e := range events {
		if e.size < 0 {
			bytes -= ^e.size
		} else {
			bytes += e.size
		}
	}
	return bytes
}
