// Package layer is what the adaptors that pass blocks on unchanged have in common.
package layer

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Layer knows which of its upstream's blocks came through it, with a T for
// each. So a foreign block never upsets an adaptor's counts.
type Layer[T any] struct {
	*ledger.Ledger[T]
	Upstream mr.Resource
}

// New checks upstream. The name is the adaptor's, for errors.
func New[T any](name string, upstream mr.Resource) (Layer[T], error) {
	if errs.Missing(upstream) {
		return Layer[T]{}, errs.Invalid("%s: no upstream resource was given", name)
	}
	d := upstream.Space().Device
	return Layer[T]{ledger.New[T](name, d), upstream}, (*core.Device)(d).Check()
}

// Space is that of upstream.
func (l Layer[T]) Space() mr.Space {
	if l.Upstream == nil {
		return mr.Space{}
	}
	return l.Upstream.Space()
}

// Request is a call of Allocate or of Grow, so that an adaptor serves both in one place.
type Request struct {
	Size   int
	Stream *stream.Stream

	Grows bool
	From  mr.Block // the block that grows; zero for a new one
	Limit int
}

// Allocation is the request of a call of Allocate.
func Allocation(size int, s *stream.Stream) Request { return Request{Size: size, Stream: s} }

// Growth is the request of a call of Grow.
func Growth(b mr.Block, size, limit int, s *stream.Stream) Request {
	return Request{Size: size, Stream: s, Grows: true, From: b, Limit: limit}
}

// IsNew reports whether the request adds a block.
func (q Request) IsNew() bool { return q.From == mr.Block{} }

// Extra returns the bytes that the request adds.
func (q Request) Extra() int { return q.Size - q.From.Size }

// Send makes the request of r.
func (q Request) Send(r mr.Resource) (mr.Block, error) {
	if q.Grows {
		return mr.Grow(r, q.From, q.Size, q.Limit, q.Stream)
	}
	return r.Allocate(q.Size, q.Stream)
}

// Serve calls get for a valid request that needs something of upstream, and
// enters its block. For a block that grows, get is given its T, and returns the
// T to keep even if it fails.
func (l Layer[T]) Serve(q Request, get func(T) (mr.Block, T, error)) (mr.Block, error) {
	obtain := func(old T) (ledger.Block, T, error) {
		b, value, err := get(old)
		return ledger.Block(b), value, err
	}
	if q.Grows {
		b, err := l.Grow(ledger.Block(q.From), q.Size, q.Limit, (*core.Stream)(q.Stream), obtain)
		return mr.Block(b), err
	}
	b, err := l.Allocate(q.Size, (*core.Stream)(q.Stream), func() (ledger.Block, T, error) {
		var none T
		return obtain(none)
	})
	return mr.Block(b), err
}

// Return calls put for a valid free. If put fails, the block stays live.
func (l Layer[T]) Return(b mr.Block, s *stream.Stream, put func(T) error) error {
	return l.Pass(ledger.Block(b), (*core.Stream)(s), put)
}
