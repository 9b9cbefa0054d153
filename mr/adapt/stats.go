package adapt

import (
	"slices"
	"sync"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/layer"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

// Counter follows one quantity.
type Counter struct {
	Current int // in a scope it is negative if more was freed than allocated
	Peak    int
	Total   int // all that was ever added
}

// Counts is bytes, as requested, and blocks.
type Counts struct{ Bytes, Blocks Counter }

func (c *Counter) add(n int) {
	c.Current += n
	c.Total += n
	c.Peak = max(c.Peak, c.Current)
}

func (c *Counts) served(q layer.Request) {
	c.Bytes.add(q.Extra())
	if q.IsNew() {
		c.Blocks.add(1)
	}
}

// Stats counts what passes through it.
type Stats struct {
	layer layer.Layer[none]

	mu   sync.Mutex // guards all the counts
	all  Counts
	open []*Counts // all, and each scope's
}

// StatsOptions configures a Stats. It has no settings.
type StatsOptions struct{}

// NewStats makes a Stats over upstream.
func NewStats(upstream mr.Resource, _ StatsOptions) (*Stats, error) {
	l, err := layer.New[none]("stats adaptor", upstream)
	if err != nil {
		return nil, err
	}
	r := &Stats{layer: l}
	r.open = []*Counts{&r.all}
	return r, nil
}

// Allocate implements mr.Resource.
func (r *Stats) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Allocation(size, s))
}

// Grow implements mr.Grower.
func (r *Stats) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	return ledger.OrZero(r).serve(layer.Growth(b, size, limit, s))
}

func (r *Stats) serve(q layer.Request) (mr.Block, error) {
	return r.layer.Serve(q, func(none) (mr.Block, none, error) {
		b, err := q.Send(r.Upstream())
		if err == nil {
			r.each(func(c *Counts) { c.served(q) })
		}
		return b, none{}, err
	})
}

// Free implements mr.Resource.
func (r *Stats) Free(b mr.Block, s *stream.Stream) error {
	return ledger.OrZero(r).layer.Return(b, s, func(none) error {
		add := func(sign int) {
			r.each(func(c *Counts) { c.Bytes.Current += sign * b.Size; c.Blocks.Current += sign })
		}
		// First, or another goroutine could get the same bytes and raise a false peak.
		add(-1)
		err := r.Upstream().Free(b, s)
		if err != nil {
			add(+1)
		}
		return err
	})
}

// Space implements mr.Resource.
func (r *Stats) Space() mr.Space { return ledger.OrZero(r).layer.Space() }

// Upstream returns the resource that r was made over.
func (r *Stats) Upstream() mr.Resource { return ledger.OrZero(r).layer.Upstream }

// Close refuses further allocations. With live blocks it returns device.ErrInUse.
func (r *Stats) Close() error { return ledger.OrZero(r).layer.Close() }

func (r *Stats) each(update func(*Counts)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.open {
		update(c)
	}
}

// Counts returns the counts since r was made.
func (r *Stats) Counts() Counts {
	r = ledger.OrZero(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all
}

// Scope counts from zero, from Begin to End. Scopes may nest or overlap, and
// each sees the calls of every goroutine.
type Scope struct {
	stats  *Stats
	counts Counts
}

// Begin opens a scope.
func (r *Stats) Begin() *Scope {
	r = ledger.OrZero(r)
	sc := &Scope{stats: r}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = append(r.open, &sc.counts)
	return sc
}

// Counts returns the counts so far.
func (sc *Scope) Counts() Counts {
	if sc == nil || sc.stats == nil {
		return Counts{}
	}
	sc.stats.mu.Lock()
	defer sc.stats.mu.Unlock()
	return sc.counts
}

// End stops counting, and returns the counts. Later calls return the same.
func (sc *Scope) End() Counts {
	r := ledger.OrZero(sc).stats
	if r == nil {
		return Counts{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = slices.DeleteFunc(r.open, func(c *Counts) bool { return c == &sc.counts })
	return sc.counts
}
