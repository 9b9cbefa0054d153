package pool

// Caches, by which busy streams get away from the pool's lock.
//
// Streams fall into slots by ID. When the requests of a slot keep finding the lock
// taken, it gets a cache: a small pool of its own, which takes superblocks from the
// main one. A cache is a whole allocator, so it orders streams and refuses misuse
// as the main one does, and a block's tag says which of them it is from.
//
// Say A and B allocate flat out. Within a millisecond each has a cache, and neither
// takes the main lock again while its superblocks suffice. Before the pool grows,
// the caches give back their idle superblocks. When it runs out they are switched
// off, give back all that they can, and lend their gaps to any stream.
//
// The cost is that a live block keeps its superblock from merging with the free
// memory around it. A pool with no contention has no caches, and never pays that.

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

const (
	slots = 64
	// A slot's cache is switched on by this many collisions in one period.
	collisions, period = 16, 10 * time.Millisecond
	// maxCached is the largest request for a cache, and what an idle cache may keep.
	maxCached = 1 << 20
	// A pool with a maximum caches no request over this share of it, and under smallPool none.
	maxShare, smallPool = 256, 16 << 20
)

type caches struct {
	anyMade atomic.Bool
	largest int                                       // request
	on      [slots]atomic.Pointer[suballoc.Allocator] // by slot; nil while it is off
	made    [slots]atomic.Pointer[suballoc.Allocator] // by slot, which is its ID less one

	mu     sync.Mutex // guards the rest, and is held to make a cache or to close them
	recent [slots]struct {
		since      time.Time
		collisions int
	}
}

// from returns the allocator for a request. A capture's stream is not plain, and
// stays with the main one, to find there what its graph pool has freed.
func (p *Pool) from(size int, s *stream.Stream) *suballoc.Allocator {
	if c := p.on[s.ID()%slots].Load(); c != nil && size <= p.largest && (*core.Stream)(s).Plain(p.dev) {
		return c
	}
	return &p.main
}

// collided hears that a request on s has found the main lock taken.
func (p *Pool) collided(size int, s *stream.Stream) {
	if size > p.largest || !(*core.Stream)(s).Plain(p.dev) || !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	slot := s.ID() % slots
	recent := &p.recent[slot]
	if now := time.Now(); now.Sub(recent.since) > period {
		recent.since, recent.collisions = now, 0
	}
	recent.collisions++
	if recent.collisions >= collisions {
		recent.collisions = 0
		p.switchOn(int(slot))
	}
}

// switchOn needs p.mu.
func (p *Pool) switchOn(slot int) {
	if p.made[slot].Load() == nil {
		c := new(suballoc.Allocator)
		err := c.Init(suballoc.Config{
			Name: name, Upstream: suballoc.Superblocks{From: &p.main}, Parent: &p.main, ID: slot + 1, Reuse: p.reuse, Appeal: p.appeal,
		})
		if err != nil {
			return // the device is closed or lost, as the request will find
		}
		p.anyMade.Store(true)
		p.made[slot].Store(c)
	}
	p.on[slot].Store(p.made[slot].Load())
}

func (c *caches) switchOff() {
	for slot := range c.on {
		c.on[slot].Store(nil)
	}
}

func (c *caches) all() (g suballoc.Group) {
	for slot := range c.made {
		if cache := c.made[slot].Load(); cache != nil {
			g = append(g, cache)
		}
	}
	return g
}

// claimed returns the cache that b's tag names, or nil. The tag of a block that
// grows is only a serial number, and may name any.
func (c *caches) claimed(b mr.Block) *suballoc.Allocator {
	if slot := uint(tlsf.IDOf(b.Tag) - 1); slot < slots {
		return c.made[slot].Load()
	}
	return nil
}

// owner returns the cache that has b live, or else the main allocator.
func (p *Pool) owner(b mr.Block) *suballoc.Allocator {
	if c := p.claimed(b); c != nil && c.Verify(b) == nil {
		return c
	}
	return &p.main
}

func (p *Pool) freeAnywhere(b mr.Block, s *stream.Stream) error {
	if c := p.claimed(b); c != nil {
		if err := c.Free(b, s); err == nil || !errors.Is(err, mr.ErrInvalidFree) {
			return err
		}
	}
	return p.explain(b, p.main.Free(b, s))
}

// explain looks in every cache, as a wrong tag sends a block to the wrong one.
func (p *Pool) explain(b mr.Block, err error) error {
	if err != nil && errors.Is(err, mr.ErrInvalidFree) {
		return append(p.all(), &p.main).Diagnose(name, b)
	}
	return err
}

// takeBack has the caches give back their idle superblocks, but for a little each.
func (c *caches) takeBack() (released int, err error) {
	for _, cache := range c.all() {
		if cache.Reserved() > maxCached {
			n, err := cache.Trim(maxCached)
			if err != nil {
				return released, err
			}
			released += n
		}
	}
	return released, nil
}

// insist repeats a request for n bytes that was refused, with all that the caches can spare.
func (p *Pool) insist(n int, refusal error, try func() (mr.Block, error)) (mr.Block, error) {
	all := p.all()
	if len(all) == 0 || !errors.Is(refusal, mr.ErrOutOfMemory) {
		return mr.Block{}, refusal
	}
	p.switchOff()
	b, err := all.Insist(n, try)
	if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok {
		st := p.Stats()
		oom.Live, oom.LargestFree = st.LiveBytes, st.LargestFree
		oom.Available += all.FreeBytes()
	}
	return b, err
}

func (p *Pool) appeal(size int, s *stream.Stream, refusal error) (mr.Block, error) {
	return p.insist(size, refusal, func() (mr.Block, error) { return p.allocateAnywhere(size, s) })
}

// allocateAnywhere tries the main allocator, and then the gaps in the caches' superblocks.
func (p *Pool) allocateAnywhere(size int, s *stream.Stream) (mr.Block, error) {
	b, refusal := p.main.Obtain(size, s)
	if errors.Is(refusal, mr.ErrOutOfMemory) {
		for _, cache := range p.all() {
			if b, err := cache.Reuse(size, s, suballoc.Thorough|suballoc.Waiting); err != nil || b.Size != 0 {
				return b, err
			}
		}
	}
	return b, refusal
}
