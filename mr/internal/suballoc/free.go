package suballoc

// Frees off the fast path: of blocks with other users, in captures, and by mistake.

import (
	"cmp"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

// details is what the free of a block must take into account.
type details struct {
	uses       *core.Uses // that were declared
	superblock bool       // it is another allocator's, and does not count as live

	// If a capture allocated it:
	graph    *core.Graph
	private  *private
	recycled bool // it lies where temporaries did
}

func (a *Allocator) freeSlow(b mr.Block, s *core.Stream) error {
	if b == (mr.Block{}) {
		return nil
	}
	if err := s.On(a.dev); err != nil {
		return err
	}
	if a.growable.Has(ledger.Block(b)) {
		return a.freeGrowable(b, s)
	}
	m, graph, err := s.MarkOrGraph()
	if err != nil {
		return err
	}
	a.lock()
	defer a.mu.Unlock()
	i, err := a.find(b)
	if err != nil {
		return err
	}
	var x details
	if a.heap.At(i).Flagged {
		x = *a.details[i]
	}
	within := graph != nil && graph == x.graph && cmp.Or(x.uses, new(core.Uses)).Within(s)
	if !within && (x.uses != nil || graph != nil) {
		return a.freeAfter(x.uses, i, b, s)
	}
	delete(a.details, i)
	a.heap.At(i).Flagged = false
	if !x.superblock {
		a.liveBlocks--
		a.liveBytes -= b.Size
	}
	switch {
	case within:
		a.putBranch(x.private, i, s)
		return nil
	case x.recycled && !x.private.ended:
		a.putCommon(x.private, i, m)
		return nil
	case x.recycled:
		m = a.dev.Latest(m, x.private.after)
	}
	if a.observer != nil {
		a.observer.Freed(uint64(b.Ptr), b.Size, m.Stream().Tokens())
	}
	a.put(i, m)
	return nil
}

// freeAfter frees a block once its other users allow. Until then it has a tag
// that its caller has never seen, so that a second free fails.
func (a *Allocator) freeAfter(uses *core.Uses, i tlsf.Index, b mr.Block, s *core.Stream) error {
	if uses == nil {
		uses = new(core.Uses)
	}
	x := a.detailsOf(i)
	x.uses = nil
	held := b
	_, held.Tag = a.heap.Lend(i, uint64(b.Size))
	a.mu.Unlock()
	err := uses.Release(s, func(s *core.Stream) error { return a.Free(held, (*stream.Stream)(s)) })
	a.lock()
	if err != nil {
		a.heap.At(i).Tag, x.uses = b.Tag, uses
	}
	return err
}

func (a *Allocator) detailsOf(i tlsf.Index) *details {
	if a.details == nil {
		a.details = map[tlsf.Index]*details{}
	}
	if n := a.heap.At(i); !n.Flagged {
		n.Flagged, a.details[i] = true, new(details)
	}
	return a.details[i]
}

// find is lookup, with the reason for a miss.
func (a *Allocator) find(b mr.Block) (tlsf.Index, error) {
	if i := a.lookup(b); i != 0 {
		return i, nil
	}
	return 0, ledger.Misuse(a.cfg.Name, ledger.Block(b), a.holder(b.Ptr))
}

// holder returns the live block that an address is in, or the zero Block.
func (a *Allocator) holder(p device.Ptr) ledger.Block {
	if a.source != nil && a.source.holds(uint64(p)) {
		for n := range a.live {
			if b := blockOf(n); b.Holds(p) {
				return b
			}
		}
	}
	return a.growable.Holder(p)
}

func blockOf(n *tlsf.Node) ledger.Block {
	return ledger.Block{Ptr: device.Ptr(n.Addr), Size: int(n.Note), Tag: n.Tag}
}

// Verify implements mr.Owner.
func (a *Allocator) Verify(b mr.Block) error {
	if a.growable.Has(ledger.Block(b)) {
		return nil
	}
	a.lock()
	defer a.mu.Unlock()
	_, err := a.find(b)
	return err
}

// UseOn implements mr.Owner.
func (a *Allocator) UseOn(b mr.Block, s *stream.Stream) error {
	if err := (*core.Stream)(s).On(a.dev); err != nil {
		return err
	}
	if a.growable.Has(ledger.Block(b)) {
		return a.growable.UseOn(ledger.Block(b), (*core.Stream)(s))
	}
	a.lock()
	defer a.mu.Unlock()
	i, err := a.find(b)
	if err != nil {
		return err
	}
	x := a.detailsOf(i)
	if x.uses == nil {
		x.uses = new(core.Uses)
	}
	x.uses.Add((*core.Stream)(s))
	return nil
}
