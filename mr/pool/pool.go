// Package pool is a coalescing, stream-ordered pool: the resource for most programs.
//
// It takes chunks from its upstream and cuts them up by two-level segregated
// fit, with all bookkeeping outside the memory, under one lock. Allocate and
// Free take constant time, and on a stream from stream.New they make no driver
// call and no Go allocation.
//
// A freed block is first offered to the stream that freed it, and to all once
// that stream has passed the free. Another stream that needs it sooner is made
// to wait for that free, and for nothing later. Only when no free memory will do
// does the pool grow, by a share of its size or by the request; directly
// over mr.NewVirtual it maps just the pages that it lacks. When upstream
// refuses, it gives back what it can spare and asks again.
//
// Streams that contend for the lock get caches of their own for small blocks.
// The cost is that a stream may wait for another where growing would have spared
// it, which mr.ReuseCompleted avoids.
package pool

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/suballoc"
	"github.com/weir/weir/stream"
)

// Options configures a Pool. With the zero value it starts empty and grows without limit.
type Options struct {
	Initial int // bytes taken at once
	Max     int // the most bytes ever held from upstream, rounded down to 256 or to pages; zero is no limit
	Reuse   mr.Reuse
}

const name = "pool"

// Pool is an mr.Resource, Owner, Trimmer and Reporter.
type Pool struct {
	dev   *core.Device
	reuse mr.Reuse
	caches
	main suballoc.Allocator
}

// New makes a pool that borrows upstream.
func New(upstream mr.Resource, o Options) (*Pool, error) {
	p := &Pool{reuse: o.Reuse}
	switch {
	case o.Max == 0:
		p.largest = maxCached
	case o.Max >= smallPool:
		p.largest = min(maxCached, o.Max/maxShare)
	}
	err := p.main.Init(suballoc.Config{
		Name: name, Upstream: upstream, Initial: o.Initial, Max: o.Max, Reuse: o.Reuse, Step: 2 << 20,
		Collided: p.collided, TakeBack: p.takeBack, Appeal: p.appeal,
	})
	if err != nil {
		return nil, err
	}
	p.dev = (*core.Device)(upstream.Space().Device)
	return p, nil
}

// Allocate implements mr.Resource.
func (p *Pool) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if p == nil || p.anyMade.Load() {
		return ledger.OrZero(p).from(size, s).Allocate(size, s)
	}
	return p.main.Allocate(size, s)
}

// Grow implements mr.Grower. The block's pages are its own, and count as reserved.
func (p *Pool) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	p = ledger.OrZero(p)
	grow := func() (mr.Block, error) { return p.owner(b).Grow(b, size, limit, s) }
	grown, err := grow()
	if err != nil {
		return p.insist(size-b.Size, p.explain(b, err), grow)
	}
	return grown, nil
}

// Free implements mr.Resource. It never waits.
func (p *Pool) Free(b mr.Block, s *stream.Stream) error {
	if p == nil || p.anyMade.Load() {
		return ledger.OrZero(p).freeAnywhere(b, s)
	}
	return p.main.Free(b, s)
}

// Space implements mr.Resource.
func (p *Pool) Space() mr.Space { return ledger.OrZero(p).main.Space() }

// Upstream returns the resource that the pool was made over.
func (p *Pool) Upstream() mr.Resource { return ledger.OrZero(p).main.Upstream() }

// Verify implements mr.Owner.
func (p *Pool) Verify(b mr.Block) error {
	p = ledger.OrZero(p)
	return p.explain(b, p.owner(b).Verify(b))
}

// UseOn implements mr.Owner.
func (p *Pool) UseOn(b mr.Block, s *stream.Stream) error {
	p = ledger.OrZero(p)
	return p.explain(b, p.owner(b).UseOn(b, s))
}

// Stats implements mr.Reporter.
func (p *Pool) Stats() mr.Stats {
	p = ledger.OrZero(p)
	st := p.main.Stats()
	if all := p.all(); len(all) > 0 {
		cached := all.Stats()
		st.LiveBlocks += cached.LiveBlocks
		st.LiveBytes += cached.LiveBytes
		st.LargestFree = max(cached.LargestFree, all.LargestFreeIn(&p.main))
	}
	return st
}

// Trim implements mr.Trimmer. A chunk is idle once all its blocks are freed, and
// their streams have passed the frees.
func (p *Pool) Trim(keep int) (released int, err error) {
	p = ledger.OrZero(p)
	if keep >= 0 {
		p.switchOff()
		if _, err := p.all().Trim(ledger.MaxSize); err != nil {
			return 0, err
		}
	}
	return p.main.Trim(keep)
}

// Close gives all memory back to upstream, in order after every free. With live
// blocks it returns device.ErrInUse, and the pool stays usable.
func (p *Pool) Close() error {
	p = ledger.OrZero(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.switchOff()
	return append(p.all(), &p.main).Close(name)
}
