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
// does the pool grow, by a quarter or by the request if that is more; directly
// over mr.NewVirtual it maps just the pages that it lacks. When upstream
// refuses, it gives back what it can spare and asks again.
//
// The cost is the lock, which many busy goroutines contend for, and that a
// stream may wait for another where growing would have spared it. Package arena
// avoids the first, and mr.ReuseCompleted the second.
package pool

import (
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

// Pool is an mr.Resource, Owner, Trimmer and Reporter.
type Pool struct{ a suballoc.Allocator }

// New makes a pool that borrows upstream.
func New(upstream mr.Resource, o Options) (*Pool, error) {
	p := new(Pool)
	if err := p.a.Init(suballoc.Config{Name: "pool", Upstream: upstream, Initial: o.Initial, Max: o.Max, Reuse: o.Reuse, Step: 2 << 20}); err != nil {
		return nil, err
	}
	return p, nil
}

// Allocate implements mr.Resource.
func (p *Pool) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(p).a.Allocate(size, s)
}

// Grow implements mr.Grower. The block's pages are its own, and count as reserved.
func (p *Pool) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(p).a.Grow(b, size, limit, s)
}

// Free implements mr.Resource. It never waits.
func (p *Pool) Free(b mr.Block, s *stream.Stream) error { return ledger.OrZero(p).a.Free(b, s) }

// Space implements mr.Resource.
func (p *Pool) Space() mr.Space { return ledger.OrZero(p).a.Space() }

// Upstream returns the resource that the pool was made over.
func (p *Pool) Upstream() mr.Resource { return ledger.OrZero(p).a.Upstream() }

// Verify implements mr.Owner.
func (p *Pool) Verify(b mr.Block) error { return ledger.OrZero(p).a.Verify(b) }

// UseOn implements mr.Owner.
func (p *Pool) UseOn(b mr.Block, s *stream.Stream) error { return ledger.OrZero(p).a.UseOn(b, s) }

// Stats implements mr.Reporter.
func (p *Pool) Stats() mr.Stats { return ledger.OrZero(p).a.Stats() }

// Trim implements mr.Trimmer. A chunk is idle once all its blocks are freed, and
// their streams have passed the frees.
func (p *Pool) Trim(keep int) (released int, err error) { return ledger.OrZero(p).a.Trim(keep) }

// Close gives all memory back to upstream, in order after every free. With live
// blocks it returns device.ErrInUse, and the pool stays usable.
func (p *Pool) Close() error {
	return ledger.OrZero(p).a.Close()
}
