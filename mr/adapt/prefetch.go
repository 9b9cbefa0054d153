package adapt

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Prefetch moves each new block of managed memory to the device, in stream
// order, which spares its first kernel the page faults. It does nothing for
// other memory, on host, or during a capture.
type Prefetch struct{ layer layer.Layer[none] }

// PrefetchOptions configures a Prefetch. It has no settings.
type PrefetchOptions struct{}

// NewPrefetch makes a Prefetch over upstream.
func NewPrefetch(upstream mr.Resource, _ PrefetchOptions) (*Prefetch, error) {
	l, err := layer.New[none]("prefetch adaptor", upstream)
	if err != nil {
		return nil, err
	}
	return &Prefetch{l}, nil
}

// Allocate implements mr.Resource.
func (p *Prefetch) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(p).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (p *Prefetch) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(p).serve(layer.Growth(b, size, limit, s))
}

func (p *Prefetch) serve(q layer.Request) (mr.Block, error) {
	size, s := q.Size, q.Stream
	return p.layer.Serve(q, func(none) (mr.Block, none, error) {
		b, err := q.Send(p.Upstream())
		on := (*core.Stream)(s)
		gpu := on.Device().GPU()
		if err != nil || gpu == nil || p.Space().Kind != mr.Managed || q.Grows || on.Capturing() != nil {
			return b, none{}, err
		}
		err = on.Queue("a prefetch", core.NoCapture, func(h driver.Stream) error { return gpu.Prefetch(uint64(b.Ptr), size, false, h) })
		if err != nil {
			err = undo(err, p.Upstream(), b, s)
		}
		return b, none{}, err
	})
}

// Free implements mr.Resource.
func (p *Prefetch) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(p).layer.Return(b, s, func(none) error { return p.Upstream().Free(b, s) })
}

// Space implements mr.Resource.
func (p *Prefetch) Space() mr.Space { return ledger.OrZero(p).layer.Space() }

// Upstream returns the resource that p was made over.
func (p *Prefetch) Upstream() mr.Resource { return ledger.OrZero(p).layer.Upstream }

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (p *Prefetch) Close() error { return ledger.OrZero(p).layer.Close() }
