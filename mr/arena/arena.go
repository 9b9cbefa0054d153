// Package arena is a suballocator for many busy streams: each has memory and a
// lock of its own.
//
// A global heap takes chunks from upstream, and lends superblocks to shards. A
// stream, per-thread ones included, gets a shard at its first allocation, and
// leaves it to a later stream when it closes. Each shard keeps its superblocks
// in a btree by address, and cuts them up as a pool would, with the same stream
// ordering. A block's tag names its shard, so any stream can free it, and Free
// never waits.
//
// Say A and B each allocate 1 KiB. Each takes a superblock, and from then on
// neither touches the other's lock or the global one. When A needs more than
// the global heap has, B's empty superblocks are taken back before the arena
// grows, though B may keep one, or the two would take it from each other for
// ever. Only when the arena cannot grow does A use the gaps in B's superblocks,
// and it is then B's guest for as long as there is room.
//
// The cost is memory: free space in one stream's superblocks does not serve
// another until the arena is full, and a block never spans two superblocks.
// One live block also keeps its whole superblock and chunk from Trim. So with
// few live bytes on many streams, the arena grows by steps to a level far above
// them. It does stop: it grows only when no gap in the global heap fits.
package arena

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

const name = "arena"

// Options configures an Arena. With the zero value it starts empty and grows without limit.
type Options struct {
	Initial    int // bytes taken at once
	Max        int // the most bytes ever held from upstream; zero is no limit
	Superblock int // the least that a stream takes at a time, up to 1 GiB; zero is 1 MiB
	Reuse      mr.Reuse
}

// Arena is an mr.Resource, Owner, Trimmer and Reporter.
type Arena struct {
	dev        *core.Device
	superblock int
	reuse      mr.Reuse
	recent     [256]atomic.Pointer[binding]          // by stream ID, in front of bindings
	bindings   sync.Map                              // from *stream.Stream to *binding
	byID       [tlsf.MaxID + 1]atomic.Pointer[shard] // given out in order, and never taken back
	count      atomic.Int32                          // of shards
	nextHost   atomic.Uint32                         // the shard that a guest tries first

	global suballoc.Allocator
	hoards hoards

	mu             sync.Mutex // guards the rest, the shards' owners, and changes to bindings
	bound, sweepAt int        // forget closed streams when there are this many bindings
	closed         bool
}

// New makes an arena that borrows upstream.
func New(upstream mr.Resource, o Options) (*Arena, error) {
	if o.Superblock < 0 || o.Superblock > 1<<30 {
		return nil, errs.Invalid("arena: a superblock has up to 1 GiB, not %d bytes", o.Superblock)
	}
	a := &Arena{superblock: ledger.RoundUp(cmp.Or(o.Superblock, 1<<20), mr.Alignment), reuse: o.Reuse}
	err := a.global.Init(suballoc.Config{
		Name: name, Upstream: upstream, Initial: o.Initial, Max: o.Max, Reuse: o.Reuse, Step: max(2<<20, a.superblock),
	})
	if err != nil {
		return nil, err
	}
	a.dev = (*core.Device)(upstream.Space().Device)
	return a, nil
}

// Allocate implements mr.Resource.
func (a *Arena) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	a = ledger.OrZero(a)
	bound := a.recent[s.ID()%uint64(len(a.recent))].Load()
	if bound == nil || bound.stream != s {
		var err error
		if bound, err = a.bind(size, s); err != nil {
			return mr.Block{}, err
		}
	}
	if on := (*core.Stream)(s); !on.Plain(a.dev) && on.Capturing() != nil {
		// All captures use the first shard, where they find what their graph pool has freed.
		bound = &binding{stream: s, home: a.shard(0)}
	}
	if host := bound.host.Load(); host != nil && size > 0 && (*core.Stream)(s).Ready(a.dev) == nil {
		if b, err := host.Reuse(size, s, suballoc.Quick); err != nil || b.Size != 0 {
			return b, err
		}
		bound.host.Store(nil)
	}
	b, err := bound.home.Allocate(size, s)
	if err == nil || !errors.Is(err, mr.ErrOutOfMemory) {
		return b, err
	}
	return a.allocateAnywhere(bound, size)
}

// allocateAnywhere is for a stream whose shard could not get a superblock.
func (a *Arena) allocateAnywhere(bound *binding, size int) (mr.Block, error) {
	if b, err := a.findHost(bound, size, window, suballoc.Waiting); err != nil || b.Size != 0 {
		return b, err
	}
	b, err := a.shards().Insist(size, func() (mr.Block, error) {
		b, refusal := bound.home.Allocate(size, bound.stream)
		if errors.Is(refusal, mr.ErrOutOfMemory) {
			if b, err := a.findHost(bound, size, len(a.byID), suballoc.Thorough|suballoc.Waiting); err != nil || b.Size != 0 {
				return b, err
			}
		}
		return b, refusal
	})
	if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok {
		err = a.outOfMemory(oom)
	}
	return b, err
}

// findHost looks for a gap in some shards. They take turns, so that guests spread.
func (a *Arena) findHost(bound *binding, size, shards int, e suballoc.Effort) (mr.Block, error) {
	count, first := int(a.count.Load()), int(a.nextHost.Load())
	for k := range min(shards, count) {
		id := (first + k) % count
		a.nextHost.Store(uint32(id + 1))
		if b, err := a.shard(id).Reuse(size, bound.stream, e); err != nil || b.Size != 0 {
			bound.host.Store(a.shard(id))
			return b, err
		}
	}
	return mr.Block{}, nil
}

// outOfMemory turns a shard's refusal into the whole arena's.
func (a *Arena) outOfMemory(shard *mr.OutOfMemoryError) error {
	e, st := *shard, a.Stats()
	if global, ok := errors.AsType[*mr.OutOfMemoryError](shard.Upstream); ok {
		e.Resource, e.Upstream = global.Resource, global.Upstream
		e.Available = global.Available + a.shards().FreeBytes()
	}
	e.Live, e.Reserved, e.LargestFree = st.LiveBytes, st.ReservedBytes, st.LargestFree
	return &e
}

// Grow implements mr.Grower. The block's pages are its own, and count as reserved.
func (a *Arena) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	a = ledger.OrZero(a)
	owner := &a.global
	if b != (mr.Block{}) {
		var err error
		if owner, err = a.owner(b); err != nil {
			return mr.Block{}, err
		}
	}
	grow := func() (mr.Block, error) { return owner.Grow(b, size, limit, s) }
	grown, err := grow()
	if errors.Is(err, mr.ErrOutOfMemory) {
		grown, err = a.shards().Insist(size-b.Size, grow)
	}
	if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok {
		oom.Live = a.Stats().LiveBytes // and not the superblocks
	}
	return grown, err
}

// Free implements mr.Resource. It never waits.
func (a *Arena) Free(b mr.Block, s *stream.Stream) error {
	a = ledger.OrZero(a)
	if shard := a.shard(tlsf.IDOf(b.Tag)); shard != nil {
		if err := shard.Free(b, s); err == nil || !errors.Is(err, mr.ErrInvalidFree) {
			return err
		}
	} else if b == (mr.Block{}) {
		return nil
	}
	owner, err := a.owner(b)
	if err != nil {
		return err
	}
	return owner.Free(b, s)
}

// owner returns the allocator that a live block is from.
func (a *Arena) owner(b mr.Block) (*suballoc.Allocator, error) {
	if shard := a.shard(tlsf.IDOf(b.Tag)); shard != nil && shard.Verify(b) == nil {
		return &shard.Allocator, nil
	}
	growable := a.global.Growable()
	if growable.Has(ledger.Block(b)) {
		return &a.global, nil
	}
	if holder := growable.Holder(b.Ptr); holder != (ledger.Block{}) {
		return nil, ledger.Misuse(name, ledger.Block(b), holder)
	}
	return nil, a.shards().Diagnose(name, b)
}

// Space implements mr.Resource.
func (a *Arena) Space() mr.Space { return ledger.OrZero(a).global.Space() }

// Upstream returns the resource that the arena was made over.
func (a *Arena) Upstream() mr.Resource { return ledger.OrZero(a).global.Upstream() }

// Verify implements mr.Owner.
func (a *Arena) Verify(b mr.Block) error {
	_, err := ledger.OrZero(a).owner(b)
	return err
}

// UseOn implements mr.Owner.
func (a *Arena) UseOn(b mr.Block, s *stream.Stream) error {
	owner, err := ledger.OrZero(a).owner(b)
	if err != nil {
		return err
	}
	return owner.UseOn(b, s)
}

// Stats implements mr.Reporter.
func (a *Arena) Stats() mr.Stats {
	a = ledger.OrZero(a)
	shards := a.shards()
	st, global, grown := shards.Stats(), a.global.Stats(), a.global.Growable().Count()
	st.LiveBlocks += grown.Blocks
	st.LiveBytes += grown.Bytes
	st.ReservedBytes, st.PeakReservedBytes = global.ReservedBytes, global.PeakReservedBytes
	st.LargestFree = max(st.LargestFree, shards.LargestFreeIn(&a.global))
	return st
}

// Trim implements mr.Trimmer. It first takes back every idle superblock.
func (a *Arena) Trim(keep int) (released int, err error) {
	a = ledger.OrZero(a)
	if keep >= 0 {
		if _, err := a.shards().Trim(ledger.MaxSize); err != nil {
			return 0, err
		}
	}
	return a.global.Trim(keep)
}

// Close gives all memory back to upstream, in order after every free. With live
// blocks it returns device.ErrInUse, and the arena stays usable.
func (a *Arena) Close() error {
	a = ledger.OrZero(a)
	a.mu.Lock()
	defer a.mu.Unlock()
	shards := a.shards()
	if err := shards.Close(name); err != nil {
		return err
	}
	err := a.global.Close()
	a.closed = err == nil
	if !a.closed {
		for _, shard := range shards {
			shard.Reopen()
		}
	}
	return err
}
