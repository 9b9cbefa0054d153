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
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/stream"
)

type none = struct{}

// wrapper is an adaptor whose blocks lie inside larger ones from upstream.
type wrapper struct{ layer layer.Layer[wrapping] }

// wrapping is upstream's block, which has padding bytes more than were asked for.
type wrapping struct {
	whole   mr.Block
	padding int
}

// wrap asks upstream for the request and the padding; a block that grows keeps the
// padding that it had. place gets upstream's block before and after, and
// returns the address to lend.
func (w *wrapper) wrap(q layer.Request, padding int, place func(before, whole mr.Block) (device.Ptr, error)) (mr.Block, error) {
	return w.layer.Serve(q, func(old wrapping) (mr.Block, wrapping, error) {
		if !q.IsNew() {
			padding = old.padding
		}
		padded := q
		// Upstream's block is larger already if an earlier growth failed in place.
		padded.From, padded.Size, padded.Limit = old.whole, max(q.Size+padding, old.whole.Size), q.Limit+padding
		whole, err := padded.Send(w.layer.Upstream)
		if err != nil {
			return mr.Block{}, old, err
		}
		p, err := place(old.whole, whole)
		if err != nil && q.IsNew() {
			err = undo(err, w.layer.Upstream, whole, q.Stream)
		}
		return mr.Block(w.layer.Mint(p, q.Size)), wrapping{whole, padding}, err
	})
}

// undo frees a block that cannot be handed out after all.
func undo(cause error, r mr.Resource, b mr.Block, s *stream.Stream) error {
	return errors.Join(cause, r.Free(b, s))
}
