package adapt

import (
	"cmp"
	"errors"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// RetryOptions configures a Retry.
type RetryOptions struct {
	// OnOutOfMemory hears of a refused request, and returns whether to try it
	// again. It may free blocks of any resource, trim, and use or close any buffer.
	// It must not grow a growable buffer whose growth made the request.
	OnOutOfMemory func(size int, err error) (again bool)
	// Retries is the most times that one request is tried again. Zero is 8.
	Retries int
}

// Retry gives the program a chance to make room before a request fails. Errors
// other than mr.ErrOutOfMemory, a lost device among them, are never retried.
type Retry struct {
	layer layer.Layer[none]
	o     RetryOptions
}

// NewRetry makes a Retry over upstream.
func NewRetry(upstream mr.Resource, o RetryOptions) (*Retry, error) {
	if o.OnOutOfMemory == nil || o.Retries < 0 {
		return nil, errs.Invalid("retry: OnOutOfMemory must be given, and Retries cannot be negative")
	}
	o.Retries = cmp.Or(o.Retries, 8)
	l, err := layer.New[none]("retry adaptor", upstream)
	if err != nil {
		return nil, err
	}
	return &Retry{l, o}, nil
}

// Allocate implements mr.Resource.
func (r *Retry) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (r *Retry) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Growth(b, size, limit, s))
}

func (r *Retry) serve(q layer.Request) (mr.Block, error) {
	return r.layer.Serve(q, func(none) (mr.Block, none, error) {
		for left := r.o.Retries; ; left-- {
			b, err := q.Send(r.Upstream())
			if left == 0 || !errors.Is(err, mr.ErrOutOfMemory) || !r.o.OnOutOfMemory(q.Extra(), err) {
				return b, none{}, err
			}
		}
	})
}

// Free implements mr.Resource.
func (r *Retry) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(r).layer.Return(b, s, func(none) error { return r.Upstream().Free(b, s) })
}

// Space implements mr.Resource.
func (r *Retry) Space() mr.Space { return ledger.OrZero(r).layer.Space() }

// Upstream returns the resource that r was made over.
func (r *Retry) Upstream() mr.Resource { return ledger.OrZero(r).layer.Upstream }

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (r *Retry) Close() error { return ledger.OrZero(r).layer.Close() }
