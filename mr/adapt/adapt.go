// Package adapt has resources that each add one thing to another resource:
// alignment, a limit, statistics, budgets by tenant, red zones, prefetching, or a
// last chance before running out of memory.
//
// Each borrows its upstream, refuses a block that did not come through it, and
// keeps its counts as they were when upstream refuses a call. Close returns
// device.ErrInUse while any of its blocks is live.
package adapt

import (
	"errors"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

type none = struct{}

// adaptor has the methods that all adaptors share. Close is not among them, as
// a promoted method panics on the nil that a failed constructor returns.
type adaptor[T any] struct{ layer layer.Layer[T] }

func (a *adaptor[T]) init(name string, upstream mr.Resource) (err error) {
	a.layer, err = layer.New[T](name, upstream)
	return err
}

// Space implements mr.Resource.
func (a *adaptor[T]) Space() mr.Space { return a.layer.Space() }

// Upstream returns the resource that the adaptor was made over.
func (a *adaptor[T]) Upstream() mr.Resource { return a.layer.Upstream }

// wrapper is an adaptor whose blocks lie inside larger ones from upstream.
type wrapper struct{ adaptor[mr.Block] }

// wrap allocates padded bytes, and lends size of them at the address that place returns.
func (w *wrapper) wrap(size, padded int, s *stream.Stream, place func(whole mr.Block) (device.Ptr, error)) (mr.Block, error) {
	return w.layer.Lend(size, s, func() (b, whole mr.Block, err error) {
		if whole, err = w.layer.Upstream.Allocate(padded, s); err != nil {
			return b, whole, err
		}
		p, err := place(whole)
		if err != nil {
			return b, whole, undo(err, w.layer.Upstream, whole, s)
		}
		return mr.Block(w.layer.Mint(p, size)), whole, nil
	})
}

// unwrap calls put with upstream's block, on a stream ordered after all uses of b.
func (w *wrapper) unwrap(b mr.Block, s *stream.Stream, put func(whole mr.Block, s *stream.Stream) error) error {
	return w.layer.Free(ledger.Block(b), (*core.Stream)(s), func(whole mr.Block, s *core.Stream) error {
		return put(whole, (*stream.Stream)(s))
	})
}

// Verify implements mr.Owner.
func (w *wrapper) Verify(b mr.Block) error { return w.layer.Verify(ledger.Block(b)) }

// UseOn implements mr.Owner.
func (w *wrapper) UseOn(b mr.Block, s *stream.Stream) error {
	return w.layer.UseOn(ledger.Block(b), (*core.Stream)(s))
}

// undo frees a block that cannot be handed out after all.
func undo(cause error, r mr.Resource, b mr.Block, s *stream.Stream) error {
	return errors.Join(cause, r.Free(b, s))
}

// made finishes a constructor.
func made[T any](v *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return v, nil
}
