package adapt

import (
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// AlignedOptions configures an Aligned.
type AlignedOptions struct {
	To        int // a power of two up to 1 GiB; anything under mr.Alignment, zero included, is that
	Threshold int // smaller requests keep the usual alignment
}

// Aligned lends blocks at a larger alignment, by asking upstream for that much more.
type Aligned struct {
	wrapper
	to, threshold int
}

// NewAligned makes an Aligned over upstream.
func NewAligned(upstream mr.Resource, o AlignedOptions) (*Aligned, error) {
	if o.To < 0 || o.To > 1<<30 || o.To&(o.To-1) != 0 {
		return nil, errs.Invalid("aligned: %d is not a power of two up to 1 GiB", o.To)
	}
	if o.Threshold < 0 {
		return nil, errs.Invalid("aligned: the threshold %d is negative", o.Threshold)
	}
	a := &Aligned{to: max(o.To, mr.Alignment), threshold: o.Threshold}
	return made(a, a.init("aligned adaptor", upstream))
}

// Allocate implements mr.Resource.
func (a *Aligned) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	to := a.to
	if size < a.threshold {
		to = mr.Alignment
	}
	return a.wrap(size, size+to-mr.Alignment, s, func(whole mr.Block) (device.Ptr, error) {
		mask := device.Ptr(to - 1)
		return (whole.Ptr + mask) &^ mask, nil
	})
}

// Free implements mr.Resource.
func (a *Aligned) Free(b mr.Block, s *stream.Stream) error {
	return a.unwrap(b, s, func(whole mr.Block, s *stream.Stream) error { return a.Upstream().Free(whole, s) })
}

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (a *Aligned) Close() error {
	if a == nil {
		return nil
	}
	return a.layer.Close()
}
