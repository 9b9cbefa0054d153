package suballoc

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

// Superblocks is an allocator as the upstream of others, which serve the same
// callers beside it. The blocks that it lends them count as reserved and not as
// live, so that the figures of all of them add up.
type Superblocks struct{ From *Allocator }

// Allocate implements mr.Resource, for a valid request.
func (u Superblocks) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	a := u.From
	a.lock()
	defer a.mu.Unlock()
	b, err := a.allocateSlow(size, (*core.Stream)(s))
	if err == nil {
		a.detailsOf(a.lookup(b)).superblock = true
		a.liveBlocks--
		a.liveBytes -= size
	}
	return b, err
}

// Free implements mr.Resource.
func (u Superblocks) Free(b mr.Block, s *stream.Stream) error { return u.From.Free(b, s) }

// Space implements mr.Resource.
func (u Superblocks) Space() mr.Space { return u.From.space }

// live yields the nodes of the blocks that callers hold. It needs a.mu.
func (a *Allocator) live(yield func(*tlsf.Node) bool) {
	for n := range a.heap.Lent() {
		if n.Flagged && a.details[tlsf.IndexOf(n.Tag)].superblock {
			continue
		}
		if !yield(n) {
			return
		}
	}
}
