package adapt

import (
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// LimitOptions configures a Limit.
type LimitOptions struct {
	Max int // the most live bytes, counted as requested; it must be given
}

// Limit refuses a request that would take its live bytes past a maximum.
type Limit struct {
	layer layer.Layer[none]
	max   int64
	used  atomic.Int64
}

// NewLimit makes a Limit over upstream.
func NewLimit(upstream mr.Resource, o LimitOptions) (*Limit, error) {
	if o.Max <= 0 {
		return nil, errs.Invalid("limit: the maximum must be at least one byte, not %d", o.Max)
	}
	l, err := layer.New[none]("limit", upstream)
	if err != nil {
		return nil, err
	}
	return &Limit{layer: l, max: int64(o.Max)}, nil
}

// Allocate implements mr.Resource.
func (l *Limit) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(l).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (l *Limit) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(l).serve(layer.Growth(b, size, limit, s))
}

func (l *Limit) serve(q layer.Request) (mr.Block, error) {
	return l.layer.Serve(q, func(none) (b mr.Block, _ none, err error) {
		extra := int64(q.Extra())
		for used := l.used.Load(); ; used = l.used.Load() {
			if extra > l.max-used {
				return b, none{}, overLimit(fmt.Sprintf("limit (max %d bytes)", l.max), l.Space(), q.Extra(), int(used), int(l.max-used))
			}
			if l.used.CompareAndSwap(used, used+extra) {
				break
			}
		}
		if b, err = q.Send(l.Upstream()); err != nil {
			l.used.Add(-extra)
		}
		return b, none{}, err
	})
}

// overLimit is the refusal of something that only counts bytes.
func overLimit(name string, space mr.Space, size, live, room int) error {
	if err := space.Device.Err(); err != nil {
		return err
	}
	return &mr.OutOfMemoryError{Resource: name, Requested: size, Live: live, Reserved: live, LargestFree: room, Available: room}
}

// Free implements mr.Resource.
func (l *Limit) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(l).layer.Return(b, s, func(none) error {
		err := l.Upstream().Free(b, s)
		if err == nil {
			l.used.Add(-int64(b.Size))
		}
		return err
	})
}

// Live returns the bytes that count against the limit.
func (l *Limit) Live() int { return int(ledger.OrZero(l).used.Load()) }

// Space implements mr.Resource.
func (l *Limit) Space() mr.Space { return ledger.OrZero(l).layer.Space() }

// Upstream returns the resource that l was made over.
func (l *Limit) Upstream() mr.Resource { return ledger.OrZero(l).layer.Upstream }

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (l *Limit) Close() error { return ledger.OrZero(l).layer.Close() }
