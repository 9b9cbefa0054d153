package adapt

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Prefetch moves each new block of managed memory to the device, in stream
// order, which spares its first kernel the page faults. It does nothing for
// other memory, on host, or during a capture.
type Prefetch struct{ adaptor[none] }

// PrefetchOptions configures a Prefetch. It has no settings.
type PrefetchOptions struct{}

// NewPrefetch makes a Prefetch over upstream.
func NewPrefetch(upstream mr.Resource, _ PrefetchOptions) (*Prefetch, error) {
	p := new(Prefetch)
	return made(p, p.init("prefetch adaptor", upstream))
}

// Allocate implements mr.Resource.
func (p *Prefetch) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return p.layer.Lend(size, s, func() (mr.Block, none, error) {
		b, err := p.Upstream().Allocate(size, s)
		on := (*core.Stream)(s)
		gpu := on.Device().GPU()
		if err != nil || gpu == nil || p.Space().Kind != mr.Managed || on.Capturing() != nil {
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
	return p.layer.Return(b, s, func(none) error { return p.Upstream().Free(b, s) })
}

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (p *Prefetch) Close() error {
	if p == nil {
		return nil
	}
	return p.layer.Close()
}
