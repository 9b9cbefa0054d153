// Package track remembers who allocated each live block, to find leaks and to
// say who holds the memory. It lists the blocks, sums them by call stack, and
// writes the sums as a profile for "go tool pprof". Package inspect serves the
// same over HTTP.
package track

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Options configures a Tracker.
type Options struct {
	// NoStacks leaves out the call stacks, which are most of the cost.
	NoStacks bool
}

// Tracker is an mr.Resource that lists its live blocks.
type Tracker struct {
	layer  layer.Layer[origin]
	stacks bool
	sites  sites
}

type origin struct {
	stream uint64
	site   *site
}

// Allocation is a live block.
type Allocation struct {
	Block  mr.Block
	Stream uint64 // the ID of the stream that it was allocated on
	Stack  string // as a panic prints it; empty with NoStacks
}

// New makes a tracker that borrows upstream.
func New(upstream mr.Resource, o Options) (*Tracker, error) {
	l, err := layer.New[origin]("tracker", upstream)
	if err != nil {
		return nil, err
	}
	return &Tracker{layer: l, stacks: !o.NoStacks}, nil
}

// Allocate implements mr.Resource.
func (t *Tracker) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	var stack []uintptr
	if t = ledger.OrZero(t); t.stacks {
		stack = capture(make([]uintptr, usualDepth))
	}
	return t.serve(layer.Allocation(size, s), stack)
}

// Grow implements mr.Grower. All of a block's bytes belong to the call that started it.
func (t *Tracker) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	var stack []uintptr
	if t = ledger.OrZero(t); t.stacks && b == (mr.Block{}) {
		stack = capture(make([]uintptr, usualDepth))
	}
	return t.serve(layer.Growth(b, size, limit, s), stack)
}

func (t *Tracker) serve(q layer.Request, stack []uintptr) (mr.Block, error) {
	return t.layer.Serve(q, func(o origin) (mr.Block, origin, error) {
		b, err := q.Send(t.layer.Upstream)
		switch {
		case err != nil:
		case q.IsNew():
			o = origin{q.Stream.ID(), t.sites.allocated(stack, q.Size)}
		default:
			t.sites.grown(o.site, q.Extra())
		}
		return b, o, err
	})
}

// Free implements mr.Resource.
func (t *Tracker) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(t).layer.Return(b, s, func(o origin) error {
		// First, or another goroutine could get the same bytes and raise a false peak.
		t.sites.hold(o.site, Amount{-1, -b.Size})
		err := t.layer.Upstream.Free(b, s)
		if err != nil {
			t.sites.hold(o.site, Amount{1, b.Size})
		}
		return err
	})
}

// Space implements mr.Resource.
func (t *Tracker) Space() mr.Space { return ledger.OrZero(t).layer.Space() }

// Upstream returns the resource that the tracker was made over.
func (t *Tracker) Upstream() mr.Resource { return ledger.OrZero(t).layer.Upstream }

// Live lists the live blocks, by address.
func (t *Tracker) Live() (live []Allocation) {
	ledger.OrZero(t).layer.Each(func(b ledger.Block, o origin) {
		live = append(live, Allocation{mr.Block(b), o.stream, o.site.printed()})
	})
	return live
}

// Close refuses further allocations. With live blocks it returns a
// device.ErrInUse that says where the first few were allocated.
func (t *Tracker) Close() error {
	t = ledger.OrZero(t)
	err := t.layer.Close()
	if !errors.Is(err, errs.ErrInUse) || !t.stacks {
		return err
	}
	var where strings.Builder
	live := t.Live()
	for _, a := range live[:min(len(live), ledger.Listed)] {
		fmt.Fprintf(&where, "\n%d bytes at %#x, allocated on stream %d at:\n%s", a.Block.Size, a.Block.Ptr, a.Stream, a.Stack)
	}
	return fmt.Errorf("%w%s", err, &where)
}
