package ledger

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Block converts to and from mr.Block, which this package sits below.
type Block struct {
	Ptr  device.Ptr
	Size int
	Tag  uint64
}

// Alignment is that of every block.
const Alignment = 256

// MaxSize is the largest request that is not misuse. Padding it cannot overflow.
const MaxSize = 1 << 62

// Patience is how often one request may make room and try again. While other
// goroutines allocate and free there is always something more to give back, and
// a request that cannot be met would never end.
const Patience = 16

// ErrInvalidFree is mr.ErrInvalidFree.
var ErrInvalidFree = errors.New("invalid free")

// RoundUp rounds n up to a multiple of unit.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// CheckRequest fails if an allocation is misuse.
func CheckRequest(d *core.Device, size int, s *core.Stream) error {
	switch {
	case !d.Valid():
		return core.ErrUnmade
	case size < 0:
		return errs.Invalid("cannot allocate a negative size, %d bytes", size)
	case size > MaxSize:
		return errs.Invalid("a size of %d bytes overflows", size)
	}
	return s.Ready(d)
}

// Misuse says why b is not a live block of the named resource. holder is the
// live block that holds b's address, or the zero Block.
func Misuse(name string, b, holder Block) error {
	var why string
	switch {
	case holder == Block{}:
		why = fmt.Sprintf("no live block of this %s is there: it was freed already, or is another resource's", name)
	case holder.Ptr != b.Ptr:
		why = fmt.Sprintf("that is %d bytes inside the %s's block of %d bytes at %#x", b.Ptr-holder.Ptr, name, holder.Size, holder.Ptr)
	case holder.Size != b.Size:
		why = fmt.Sprintf("the %s's block there has %d bytes", name, holder.Size)
	case b.Tag == 0 && holder.Tag != 0:
		why = "it has no tag: give back the whole Block that Allocate returned, not one made of its address and size"
	default:
		why = fmt.Sprintf("its tag is stale: it was freed already, or is not this %s's", name)
	}
	return fmt.Errorf("%w of %d bytes at %#x: %s", ErrInvalidFree, b.Size, b.Ptr, why)
}

// Holds reports whether an address is inside b, or is that of a block that has yet to grow.
func (b Block) Holds(p device.Ptr) bool { return p-b.Ptr < device.Ptr(max(b.Size, 1)) }

// Listed is how many blocks InUse names.
const Listed = 4

// InUse is the error for closing a resource with live blocks, of which some are given.
func InUse(name string, blocks, bytes int, some []Block) error {
	var which strings.Builder
	for _, b := range some[:min(len(some), Listed)] {
		fmt.Fprintf(&which, ", %d bytes at %#x", b.Size, b.Ptr)
	}
	if blocks > Listed {
		which.WriteString(", and more")
	}
	return fmt.Errorf("the %s is %w: %s of %d bytes in all%s", name, errs.ErrInUse, english.Plural(blocks, "live block", ""), bytes, &which)
}

// Closed is the error for allocating from a closed resource.
func Closed(name string) error { return fmt.Errorf("the %s is %w", name, errs.ErrClosed) }

// OrZero returns p or, if it is nil, a zero value. A resource's methods start
// with it, so the nil that a failed constructor returns acts as the zero value
// does: it refuses requests, holds nothing, and closes. They are all written out,
// since a method promoted from an embedded field panics on nil.
func OrZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}
