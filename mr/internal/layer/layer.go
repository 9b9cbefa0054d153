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

// Lend calls get for a valid request of at least one byte, and enters its block.
func (l Layer[T]) Lend(size int, s *stream.Stream, get func() (mr.Block, T, error)) (mr.Block, error) {
	b, err := l.Allocate(size, (*core.Stream)(s), func() (ledger.Block, T, error) {
		b, value, err := get()
		return ledger.Block(b), value, err
	})
	return mr.Block(b), err
}

// Return calls put for a valid free. If put fails, the block stays live.
func (l Layer[T]) Return(b mr.Block, s *stream.Stream, put func(T) error) error {
	return l.Pass(ledger.Block(b), (*core.Stream)(s), put)
}
