package adapt

import (
	"cmp"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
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
	l, err := layer.New[wrapping]("aligned adaptor", upstream)
	if err != nil {
		return nil, err
	}
	return &Aligned{wrapper{l}, max(o.To, mr.Alignment), o.Threshold}, nil
}

// Allocate implements mr.Resource.
func (a *Aligned) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(a).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (a *Aligned) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(a).serve(layer.Growth(b, size, limit, s))
}

func (a *Aligned) serve(q layer.Request) (mr.Block, error) {
	to := a.to
	if max(q.Size, q.Limit) < a.threshold {
		to = mr.Alignment
	}
	return a.wrap(q, to-mr.Alignment, func(_, whole mr.Block) (device.Ptr, error) {
		mask := device.Ptr(to - 1)
		return cmp.Or(q.From.Ptr, (whole.Ptr+mask)&^mask), nil
	})
}

// Free implements mr.Resource.
func (a *Aligned) Free(b mr.Block, s *stream.Stream) error {
	_, toOwner := mr.As[mr.Owner](a.Upstream())
	return ledger.OrZero(a).layer.Forward(ledger.Block(b), (*core.Stream)(s), toOwner, func(x wrapping, s *core.Stream) error {
		return a.Upstream().Free(x.whole, (*stream.Stream)(s))
	})
}

// Space implements mr.Resource.
func (a *Aligned) Space() mr.Space { return ledger.OrZero(a).layer.Space() }

// Upstream returns the resource that a was made over.
func (a *Aligned) Upstream() mr.Resource { return ledger.OrZero(a).layer.Upstream }

// Verify implements mr.Owner.
func (a *Aligned) Verify(b mr.Block) error { return ledger.OrZero(a).layer.Verify(ledger.Block(b)) }

// UseOn implements mr.Owner.
func (a *Aligned) UseOn(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(a).layer.UseOn(ledger.Block(b), (*core.Stream)(s))
}

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (a *Aligned) Close() error { return ledger.OrZero(a).layer.Close() }
