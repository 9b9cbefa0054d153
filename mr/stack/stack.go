// Package stack builds a stack of resources from one line of text:
//
//	log(path=run.csv) > limit(max=8GiB) > pool(initial=1GiB, max=50%) > device
//
// Layers are listed outermost first, and end in a base, which is device if none
// is named. Names, keys and units may be in any letter case. A size is bytes, with
// a unit such as KiB or MB, or a percentage of the memory that is free when the
// stack is built. A first argument may leave out its key, and a value may be
// quoted. docs/stacks.md lists every name and key.
package stack

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/logging"
	"github.com/weir/weir/mr/track"
	"github.com/weir/weir/stream"
)

// Stack is the resources that a spec names, as one mr.Resource. Reach a layer with mr.As.
type Stack struct {
	top    mr.Resource
	closed atomic.Bool
	terms  []term
	layers []mr.Resource // outermost first, as terms are
	mu     sync.Mutex    // held for the length of Close
}

// resolve picks the spec in effect, and parses it.
func resolve(spec string) ([]term, error) {
	if strings.TrimSpace(spec) != "" {
		return parse(spec)
	}
	terms, err := parse(cmp.Or(strings.TrimSpace(os.Getenv("WEIR_MEMORY")), "pool"))
	if err != nil {
		return nil, fmt.Errorf("$WEIR_MEMORY: %w", err)
	}
	return terms, nil
}

// Check returns the mistakes in a spec that can be found without a device.
func Check(spec string) error {
	_, err := resolve(spec)
	return err
}

// Build makes the stack that spec describes. An empty spec means $WEIR_MEMORY
// or, if that is empty too, "pool > device".
func Build(d *device.Device, spec string) (*Stack, error) {
	terms, err := resolve(spec)
	if err != nil {
		return nil, err
	}
	if err := (*core.Device)(d).Check(); err != nil {
		return nil, err
	}
	st := &Stack{terms: terms}
	env := &environment{device: d, pinned: terms[len(terms)-1].name == "pinned"}
	for _, t := range slices.Backward(terms) {
		r, err := t.build(env, st.top)
		if err != nil {
			return nil, errors.Join(err, st.Close())
		}
		st.top, st.layers = r, slices.Insert(st.layers, 0, r)
	}
	return st, nil
}

// Allocate implements mr.Resource.
func (st *Stack) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if !st.open() {
		return mr.Block{}, st.whyNotOpen()
	}
	return st.top.Allocate(size, s)
}

// Grow implements mr.Grower.
func (st *Stack) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	if !st.open() {
		return mr.Block{}, st.whyNotOpen()
	}
	return mr.Grow(st.top, b, size, limit, s)
}

func (st *Stack) built() bool { return st != nil && st.top != nil }

func (st *Stack) open() bool { return st.built() && !st.closed.Load() }

func (st *Stack) whyNotOpen() error {
	if st.built() {
		return ledger.Closed("stack")
	}
	return core.ErrUnmade
}

// Free implements mr.Resource.
func (st *Stack) Free(b mr.Block, s *stream.Stream) error {
	if !st.built() {
		return core.ErrUnmade
	}
	return st.top.Free(b, s)
}

// Space implements mr.Resource.
func (st *Stack) Space() mr.Space {
	if !st.built() {
		return mr.Space{}
	}
	return st.top.Space()
}

// Upstream returns the outermost layer.
func (st *Stack) Upstream() mr.Resource { return ledger.OrZero(st).top }

// Layers returns the names of the layers, outermost first, and then the base's.
func (st *Stack) Layers() (names []string) {
	for _, t := range ledger.OrZero(st).terms {
		names = append(names, t.name)
	}
	return names
}

// String returns a spec that builds the same stack.
func (st *Stack) String() string {
	st = ledger.OrZero(st)
	parts := make([]string, len(st.terms))
	for i, t := range st.terms {
		parts[i] = t.String()
	}
	return strings.Join(parts, " > ")
}

// Trim implements mr.Trimmer, for every layer from the outermost in. It returns
// what the innermost of them gave back.
func (st *Stack) Trim(keep int) (released int, err error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d bytes", keep)
	}
	for _, r := range ledger.OrZero(st).layers {
		if t, ok := r.(mr.Trimmer); ok {
			if released, err = t.Trim(keep); err != nil {
				break
			}
		}
	}
	return released, err
}

// Close closes every layer. With live blocks it returns device.ErrInUse, and
// the stack stays usable.
func (st *Stack) Close() (err error) {
	st = ledger.OrZero(st)
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.closed.Load() {
		return nil
	}
	// A layer that only counts may have let go of a block that a graph still
	// holds further down, so ask the first that holds memory before closing any.
	if r, ok := mr.As[mr.Reporter](st.top); ok {
		if held := r.Stats(); held.LiveBlocks > 0 {
			// The last block may have gone meanwhile, and then there is the rest to close.
			if err = st.inUse(held); errors.Is(err, device.ErrInUse) {
				return err
			}
		}
	}
	for _, r := range st.layers {
		if c, ok := r.(io.Closer); ok {
			// A guard's findings or a log's write error are reported once, by a
			// Close that has done its work. If a second call fails too, it has not.
			failed := c.Close()
			err = errors.Join(err, failed)
			if errors.Is(failed, device.ErrInUse) || failed != nil && c.Close() != nil {
				return err
			}
		}
	}
	st.closed.Store(true)
	return err
}

// inUse lets a tracker, or else the owner, say which blocks are live.
func (st *Stack) inUse(live mr.Stats) error {
	for _, r := range st.layers {
		if l, ok := r.(*logging.Logger); ok {
			_ = l.Flush() // the log of a leak is the one most wanted; a later Close reports any error
		}
	}
	if t, ok := mr.As[*track.Tracker](st.top); ok && len(t.Live()) > 0 {
		return t.Close()
	}
	if c, ok := mr.As[interface {
		mr.Owner
		io.Closer
	}](st.top); ok {
		return c.Close()
	}
	return ledger.InUse("stack", live.LiveBlocks, live.LiveBytes, nil)
}
