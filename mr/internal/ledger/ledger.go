// Package ledger holds the rules on misuse that all resources share, and the
// book of live blocks for those that keep one in a map: the bases and adaptors.
package ledger

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
)

// Ledger is a resource's live blocks, with a T for each. It never holds its
// lock across a function that it was given.
type Ledger[T any] struct {
	name string
	dev  *core.Device

	mu      sync.Mutex // guards the rest
	live    map[Block]entry[T]
	count   Count             // includes the blocks that are being freed
	pending int               // allocations in progress
	graphs  []*core.GraphPool // that upstream holds its freed blocks for
	lastTag uint64
	closed  bool
}

type entry[T any] struct {
	value   T
	uses    *core.Uses
	limit   int  // the size that the block can grow to; zero if it cannot
	growing bool // a call of Grow is in progress
}

// Count is what a ledger holds.
type Count struct{ Blocks, Bytes, PeakBytes int }

// New returns an empty ledger. The name is the resource's, for errors.
func New[T any](name string, d *device.Device) *Ledger[T] {
	return &Ledger[T]{name: name, dev: (*core.Device)(d), live: map[Block]entry[T]{}, lastTag: rand.Uint64() >> 1}
}

// orEmpty stands in for the nil ledger of a resource that no constructor made.
// With no device, it refuses every request.
func (l *Ledger[T]) orEmpty() *Ledger[T] {
	if l == nil {
		return &Ledger[T]{name: "resource"}
	}
	return l
}

// Mint makes a block with a tag of its own, for a resource that does not pass on its upstream's.
func (l *Ledger[T]) Mint(p device.Ptr, size int) Block {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastTag++
	return Block{p, size, l.lastTag}
}

// Allocate checks a request, and enters the block that get obtains for it.
func (l *Ledger[T]) Allocate(size int, s *core.Stream, get func() (Block, T, error)) (Block, error) {
	l = l.orEmpty()
	if err := CheckRequest(l.dev, size, s); err != nil {
		return Block{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return Block{}, Closed(l.name)
	}
	if size == 0 {
		return Block{}, nil
	}
	var b Block
	var value T
	var err error
	l.unlocked(func() { b, value, err = get() })
	if err != nil {
		return Block{}, err
	}
	l.enter(b, entry[T]{value: value})
	return b, nil
}

// unlocked runs an allocation without the lock, and keeps Close out meanwhile.
func (l *Ledger[T]) unlocked(get func()) {
	l.pending++
	l.mu.Unlock()
	defer func() { l.mu.Lock(); l.pending-- }()
	get()
}

func (l *Ledger[T]) enter(b Block, e entry[T]) {
	l.live[b] = e
	l.count.Blocks++
	l.count.Bytes += b.Size
	l.count.PeakBytes = max(l.count.PeakBytes, l.count.Bytes)
}

// Pass checks a free and calls put at once, for a resource whose upstream does
// the ordering. If put fails, the block stays live.
func (l *Ledger[T]) Pass(b Block, s *core.Stream, put func(T) error) error {
	return l.remove(b, s, func(e *entry[T]) error { return l.settle(b, put(e.value)) })
}

// Free checks a free, and calls put with a stream that is ordered after s and
// the block's declared uses. That happens later if a graph holds the block.
func (l *Ledger[T]) Free(b Block, s *core.Stream, put func(T, *core.Stream) error) error {
	return l.Forward(b, s, false, put)
}

// Forward is Free. If put frees to an owner, which holds blocks for graphs itself,
// a capture's free goes on at once where it can, so that the capture may reuse the block.
func (l *Ledger[T]) Forward(b Block, s *core.Stream, toOwner bool, put func(T, *core.Stream) error) error {
	return l.remove(b, s, func(e *entry[T]) error {
		if e.uses == nil {
			e.uses = new(core.Uses)
		}
		free := func(s *core.Stream) error { return l.settle(b, put(e.value, s)) }
		if toOwner && e.uses.Within(s) {
			l.holdFor(s.Capturing().Pool())
			return free(s)
		}
		return e.uses.Release(s, free)
	})
}

// holdFor counts what upstream keeps for a graph pool as one live block, so that
// this layer does not close while the one under it cannot.
func (l *Ledger[T]) holdFor(pool *core.GraphPool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.graphs, pool) {
		return
	}
	l.graphs = append(l.graphs, pool)
	l.count.Blocks++
	pool.Hold(func(core.Mark) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.graphs = slices.DeleteFunc(l.graphs, func(p *core.GraphPool) bool { return p == pool })
		l.count.Blocks--
	})
}

// remove takes b out first, so that of two racing frees only one gets through.
func (l *Ledger[T]) remove(b Block, s *core.Stream, free func(*entry[T]) error) error {
	l = l.orEmpty()
	if b == (Block{}) {
		return nil
	}
	if err := s.On(l.dev); err != nil {
		return err
	}
	l.mu.Lock()
	e, err := l.findAtRest(b)
	if err == nil {
		delete(l.live, b)
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err = free(&e); err != nil {
		l.mu.Lock()
		l.live[b] = e
		l.mu.Unlock()
	}
	return err
}

func (l *Ledger[T]) settle(b Block, err error) error {
	if err == nil {
		l.mu.Lock()
		l.count.Blocks--
		l.count.Bytes -= b.Size
		l.mu.Unlock()
	}
	return err
}

func (l *Ledger[T]) find(b Block) (entry[T], error) {
	e, ok := l.live[b]
	if ok {
		return e, nil
	}
	return e, Misuse(l.name, b, l.holder(b.Ptr))
}

// Holder returns the live block that an address is in, or the zero Block.
func (l *Ledger[T]) Holder(p device.Ptr) Block {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder(p)
}

func (l *Ledger[T]) holder(p device.Ptr) Block {
	for b := range l.live {
		if b.Holds(p) {
			return b
		}
	}
	return Block{}
}

// Has is Verify without the reason, which takes a search.
func (l *Ledger[T]) Has(b Block) bool {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.live[b]
	return ok
}

// Verify fails unless b is live.
func (l *Ledger[T]) Verify(b Block) error {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.find(b)
	return err
}

// UseOn declares that s uses b. Free takes that into account; Pass does not.
func (l *Ledger[T]) UseOn(b Block, s *core.Stream) error {
	l = l.orEmpty()
	if err := s.On(l.dev); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	e, err := l.find(b)
	if err != nil {
		return err
	}
	if e.uses == nil {
		e.uses = new(core.Uses)
		l.live[b] = e
	}
	e.uses.Add(s)
	return nil
}

// Count returns what is live.
func (l *Ledger[T]) Count() Count {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// Each visits the live blocks in address order, under the ledger's lock.
func (l *Ledger[T]) Each(visit func(Block, T)) {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.sorted() {
		visit(b, l.live[b].value)
	}
}

func (l *Ledger[T]) sorted() []Block {
	return slices.SortedFunc(maps.Keys(l.live), func(a, b Block) int { return cmp.Compare(a.Ptr, b.Ptr) })
}

// Close refuses further allocations, or fails if any block is live.
func (l *Ledger[T]) Close() error {
	l = l.orEmpty()
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.count.Blocks + l.pending; n > 0 {
		return InUse(l.name, n, l.count.Bytes, l.sorted())
	}
	l.closed = true
	return nil
}

// CloseWith is Close and then finish. If that fails, the ledger is as it was.
func (l *Ledger[T]) CloseWith(finish func() error) error {
	l = l.orEmpty()
	l.mu.Lock()
	was := l.closed
	l.mu.Unlock()
	if err := l.Close(); err != nil {
		return err
	}
	err := finish()
	if err != nil {
		l.mu.Lock()
		l.closed = was
		l.mu.Unlock()
	}
	return err
}
