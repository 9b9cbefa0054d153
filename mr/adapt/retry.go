package adapt

import (
	"cmp"
	"errors"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// RetryOptions configures a Retry.
type RetryOptions struct {
	// OnOutOfMemory hears of a refused request, and returns whether to try it
	// again. It may free blocks of any resource, and trim. It must leave alone a
	// buffer whose growth made the request, since that buffer is locked.
	OnOutOfMemory func(size int, err error) (again bool)
	// Retries is the most times that one request is tried again. Zero is 8.
	Retries int
}

// Retry gives the program a chance to make room before a request fails. Errors
// other than mr.ErrOutOfMemory, a lost device among them, are never retried.
type Retry struct {
	adaptor[none]
	o RetryOptions
}

// NewRetry makes a Retry over upstream.
func NewRetry(upstream mr.Resource, o RetryOptions) (*Retry, error) {
	if o.OnOutOfMemory == nil || o.Retries < 0 {
		return nil, errs.Invalid("retry: OnOutOfMemory must be given, and Retries cannot be negative")
	}
	o.Retries = cmp.Or(o.Retries, 8)
	r := &Retry{o: o}
	return made(r, r.init("retry adaptor", upstream))
}

// Allocate implements mr.Resource.
func (r *Retry) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return r.layer.Lend(size, s, func() (mr.Block, none, error) {
		for left := r.o.Retries; ; left-- {
			b, err := r.Upstream().Allocate(size, s)
			if left == 0 || !errors.Is(err, mr.ErrOutOfMemory) || !r.o.OnOutOfMemory(size, err) {
				return b, none{}, err
			}
		}
	})
}

// Free implements mr.Resource.
func (r *Retry) Free(b mr.Block, s *stream.Stream) error {
	return r.layer.Return(b, s, func(none) error { return r.Upstream().Free(b, s) })
}

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (r *Retry) Close() error {
	if r == nil {
		return nil
	}
	return r.layer.Close()
}
