// Package suballoc is the stream-ordered suballocator behind the pool, the
// arena and the bins.
//
// Free memory is either idle, and any stream may have it, or pending on the
// stream that freed it, each range with the mark of its own free. A free on a
// stream with no unfinished work is idle at once. Idle and pending ranges do
// not coalesce, so a small free never makes a large range wait for its stream.
//
// A request tries, in order of cost:
//
//  1. a block just freed, its own stream's pending ranges, the idle ones (Allocate);
//  2. ranges whose marks have passed, or adjacent ranges that need no wait;
//  3. any other stream's ranges, waiting for just their marks (order.go);
//  4. new memory from upstream (grow.go);
//  5. the same, after giving back what is idle and then what is pending.
//
// Say A frees X behind a long kernel, and B asks for X's size. If anything idle
// fits, B gets that. If not, B is ordered after X's free and nothing later in A.
// Lists are never merged wholesale, so no stream inherits marks to answer for.
//
// The cost is that B waits sooner than the pool grows, and that steps 2 and 3
// take time in proportion to the pending ranges.
package suballoc

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/pages"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

// Config describes an allocator.
type Config struct {
	Name     string // for errors
	Upstream mr.Resource
	// Initial is taken at once. Max, unless zero, caps the reserved bytes.
	Initial, Max int
	// Block, unless zero, is what every request takes, and the most that it may ask.
	Block int
	// Step divides the size of a chunk, unless memory is short.
	Step int
	// ID goes into every tag.
	ID int
	// Inner says that Upstream is another Allocator, which takes chunks back on
	// a closed stream as well as on any other.
	Inner bool
}

// Allocator is a stream-ordered suballocator. It must not be copied.
type Allocator struct {
	// Fixed by Init.
	dev      *core.Device
	observer core.Observer
	least    uint64 // the smallest node to lend
	largest  uint64 // the largest request
	cfg      Config
	space    mr.Space
	source   source

	// mu guards the rest. It is never held while memory is taken from upstream or given back.
	mu         sync.Mutex
	heap       tlsf.Heap
	idle       *tlsf.List
	liveBlocks int
	liveBytes  int
	// last is a block that was freed while it was still the newest. It stays off
	// the lists until the next call, which often asks for its size again.
	newest, last tlsf.Index
	lastMark     core.Mark

	uses map[tlsf.Index]*core.Uses // of the blocks that have any declared
	order
	growth
	growables
}

// Init makes a ready, and takes its initial memory.
func (a *Allocator) Init(c Config) error {
	if errs.Missing(c.Upstream) {
		return errs.Invalid("%s: no upstream resource was given", c.Name)
	}
	a.space = c.Upstream.Space()
	a.dev = (*core.Device)(a.space.Device)
	if err := a.dev.Check(); err != nil {
		return err
	}
	switch {
	case c.Initial < 0 || c.Max < 0 || c.Initial > ledger.MaxSize:
		return errs.Invalid("%s: initial size %d and maximum %d must be from 0 to 2^62", c.Name, c.Initial, c.Max)
	case c.Max == 0:
		c.Max = math.MaxInt
	case c.Initial > c.Max:
		return errs.Invalid("%s: the initial size, %d bytes, is over the maximum of %d", c.Name, c.Initial, c.Max)
	}
	a.least, a.largest = tlsf.Unit, tlsf.MaxSize/4
	if c.Block > 0 {
		a.least, a.largest = uint64(ledger.RoundUp(c.Block, tlsf.Unit)), uint64(c.Block)
	}
	if a.space.Kind != mr.Host {
		a.observer = a.dev.Observer()
	}
	// Whoever takes memory early wants no stops later, so some bookkeeping comes with it.
	a.heap = tlsf.New(c.ID, min(c.Initial>>16, 1024))
	a.idle = a.heap.NewList()
	a.settled.L = &a.mu
	a.growable = ledger.New[mr.Block](c.Name, a.space.Device)
	unit := int(a.least)
	if v, ok := c.Upstream.(pages.Source); ok && c.Block == 0 {
		a.source, unit = newPageSource(a, v.Mapper()), v.Mapper().Size
	} else {
		a.source = newChunkSource(a)
	}
	if c.Max < unit {
		return errs.Invalid("%s: a maximum of %d bytes is under the %d that it takes at a time", c.Name, c.Max, unit)
	}
	c.Max -= c.Max % unit
	a.cfg = c
	return a.prime(min(ledger.RoundUp(c.Initial, unit), c.Max))
}

// Allocate implements mr.Resource.
func (a *Allocator) Allocate(size int, s *stream.Stream) (mr.Block, error) {
	if uint64(size-1) >= a.largest || !(*core.Stream)(s).Plain(a.dev) {
		if err := a.admit(size, s); err != nil || size == 0 {
			return mr.Block{}, err
		}
	}
	n := a.nodeSize(size)
	a.mu.Lock()
	i := a.last
	if i != 0 && a.heap.At(i).Size == n && (a.lastMark.Stream() == (*core.Stream)(s) || a.lastMark.Known()) {
		a.last = 0
	} else {
		a.putLast()
		l := a.idle
		if i = 0; len(a.pending) != 0 {
			l, i = a.findOwn((*core.Stream)(s), n)
		}
		if i == 0 {
			i = a.heap.Find(l, n)
		}
		if i == 0 || a.heap.Full() {
			return a.allocateSlow(size, (*core.Stream)(s))
		}
		i = a.heap.Carve(l, i, n)
	}
	b := a.lend(i, size)
	if a.observer != nil {
		a.observer.Allocated(uint64(b.Ptr), size)
	}
	a.mu.Unlock()
	return b, nil
}

// lock is a.mu.Lock for all but the fast paths: every free block is then on a list.
func (a *Allocator) lock() {
	a.mu.Lock()
	a.putLast()
}

func (a *Allocator) putLast() {
	if a.last != 0 {
		a.put(a.last, a.lastMark)
		a.last = 0
	}
}

func (a *Allocator) nodeSize(size int) uint64 {
	return max((uint64(size)+tlsf.Unit-1)&^(tlsf.Unit-1), a.least)
}

func (a *Allocator) lend(i tlsf.Index, size int) mr.Block {
	a.newest = i
	a.liveBlocks++
	a.liveBytes += size
	addr, tag := a.heap.Lend(i, uint64(size))
	return mr.Block{Ptr: device.Ptr(addr), Size: size, Tag: tag}
}

// admit refuses what is misuse, or can never fit.
func (a *Allocator) admit(size int, s *stream.Stream) error {
	if err := ledger.CheckRequest(a.dev, size, (*core.Stream)(s)); err != nil {
		return err
	}
	a.lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return ledger.Closed(a.cfg.Name)
	case uint64(size) > a.largest:
		return cmp.Or[error](a.dev.Err(), &mr.OutOfMemoryError{
			Resource:  fmt.Sprintf("%s (blocks of at most %d bytes)", a.cfg.Name, a.largest),
			Requested: size, Live: a.liveBytes, Reserved: a.reserved, LargestFree: a.largestFree(),
		})
	}
	return nil
}

// Free implements mr.Resource.
func (a *Allocator) Free(b mr.Block, s *stream.Stream) error {
	m, ok := (*core.Stream)(s).QuickMark(a.dev)
	if !ok {
		return a.freeSlow(b, (*core.Stream)(s))
	}
	a.mu.Lock()
	i := a.lookup(b)
	if i == 0 || len(a.uses) != 0 {
		a.mu.Unlock()
		return a.freeSlow(b, (*core.Stream)(s))
	}
	if a.observer != nil {
		a.observer.Freed(uint64(b.Ptr), b.Size, (*core.Stream)(s).Tokens())
	}
	a.liveBlocks--
	a.liveBytes -= b.Size
	a.putLast()
	switch {
	case i == a.newest:
		a.heap.At(i).Tag = 0
		a.last, a.lastMark = i, m
	case m.Known():
		a.heap.Put(a.idle, i, 0)
	default:
		a.putPending(i, m)
	}
	a.mu.Unlock()
	return nil
}

func (a *Allocator) lookup(b mr.Block) tlsf.Index {
	return a.heap.Lookup(uint64(b.Ptr), b.Tag, uint64(b.Size))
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
	if uses := a.uses[i]; uses != nil || graph != nil {
		return a.freeAfter(uses, i, b, s)
	}
	if a.observer != nil {
		a.observer.Freed(uint64(b.Ptr), b.Size, s.Tokens())
	}
	a.liveBlocks--
	a.liveBytes -= b.Size
	a.put(i, m)
	return nil
}

// freeAfter frees a block once its other users allow. Until then it has a tag
// that its caller has never seen, so that a second free fails.
func (a *Allocator) freeAfter(uses *core.Uses, i tlsf.Index, b mr.Block, s *core.Stream) error {
	if uses == nil {
		uses = new(core.Uses)
	}
	delete(a.uses, i)
	held := b
	_, held.Tag = a.heap.Lend(i, uint64(b.Size))
	a.mu.Unlock()
	err := uses.Release(s, func(s *core.Stream) error { return a.Free(held, (*stream.Stream)(s)) })
	a.lock()
	if err != nil {
		a.heap.At(i).Tag = b.Tag
		*a.usesOf(i) = *uses
	}
	return err
}

func (a *Allocator) usesOf(i tlsf.Index) *core.Uses {
	if a.uses == nil {
		a.uses = map[tlsf.Index]*core.Uses{}
	}
	if a.uses[i] == nil {
		a.uses[i] = new(core.Uses)
	}
	return a.uses[i]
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
		for n := range a.heap.Lent() {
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
	if err == nil {
		a.usesOf(i).Add((*core.Stream)(s))
	}
	return err
}

// Space implements mr.Resource.
func (a *Allocator) Space() mr.Space { return a.space }

// Upstream returns the resource that the memory comes from.
func (a *Allocator) Upstream() mr.Resource { return a.cfg.Upstream }

// Stats implements mr.Reporter.
func (a *Allocator) Stats() mr.Stats {
	a.lock()
	defer a.mu.Unlock()
	return mr.Stats{
		LiveBlocks: a.liveBlocks, LiveBytes: a.liveBytes,
		ReservedBytes: a.reserved, PeakReservedBytes: a.peak, LargestFree: a.largestFree(),
	}
}

// someLive returns a few live blocks, for an error to name.
func (a *Allocator) someLive() (some []ledger.Block) {
	for n := range a.heap.Lent() {
		if some = append(some, blockOf(n)); len(some) == ledger.Listed {
			break
		}
	}
	a.growable.Each(func(b ledger.Block, _ mr.Block) { some = append(some, b) })
	return some
}

// Check tests the invariants, while no other call is in progress.
func (a *Allocator) Check() error {
	a.lock()
	defer a.mu.Unlock()
	total, err := a.heap.Check()
	if err != nil {
		return err
	}
	grown := a.growable.Count()
	blocks, bytes := grown.Blocks, grown.Bytes
	for n := range a.heap.Lent() {
		blocks, bytes = blocks+1, bytes+int(n.Note)
	}
	mapped := int(total) - a.source.unbacked() + a.growableBytes
	if blocks != a.liveBlocks || bytes != a.liveBytes || mapped != a.reserved || a.reserved > a.cfg.Max || a.growing != 0 {
		return fmt.Errorf("the heap has %d blocks, %d live bytes and %d in all, but the counts are %d, %d and %d (and %d growing)",
			blocks, bytes, mapped, a.liveBlocks, a.liveBytes, a.reserved, a.growing)
	}
	return nil
}
