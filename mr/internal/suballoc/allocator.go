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
//  3. any other stream's ranges, waiting for just their marks (search.go);
//  4. new memory from upstream (grow.go);
//  5. the same, after giving back what is idle and then what is pending.
//
// Say A frees X behind a long kernel, and B asks for X's size. If anything idle
// fits, B gets that. If not, B is ordered after X's free and nothing later in A.
// Lists are never merged wholesale, so no stream inherits marks to answer for.
// The cost is that B waits sooner than the pool grows. mr.ReuseCompleted swaps
// steps 3 and 4.
//
// Steps 2 and 3 look at a bounded number of streams and ranges, in turn. They
// look at all of them once for each eighth that the pool grows by, and before a
// request is refused.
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
	// Step divides the size of a chunk, unless memory is short. With zero, a chunk
	// is a whole number of the request that it is taken for.
	Step int
	// ID goes into every tag.
	ID int
	// Parent, unless nil, is the Allocator behind Upstream. It takes chunks back on
	// a closed stream as well as on any other. Its lock comes after this one's.
	Parent *Allocator
	// Reuse says whether to grow sooner than make a stream wait for another's free.
	Reuse mr.Reuse

	// These are called with no lock held, and may be nil. Collided hears of a valid
	// request that has found the lock taken. TakeBack asks for the Superblocks that
	// others can spare, before the allocator grows. Appeal has the last word on a
	// request of Allocate's that Obtain has failed.
	Collided func(size int, s *stream.Stream)
	TakeBack func() (released int, err error)
	Appeal   func(size int, s *stream.Stream, refusal error) (mr.Block, error)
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

	details map[tlsf.Index]*details // of the flagged nodes
	order
	growth
	growables
	captures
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
	case c.Reuse > mr.ReuseCompleted:
		return errs.Invalid("%s: %d is no policy of reuse", c.Name, c.Reuse)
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
		if (*core.Stream)(s).Capturing() != nil {
			return a.obtainOrAppeal(size, s)
		}
	}
	n := a.nodeSize(size)
	if !a.mu.TryLock() {
		a.collide(size, s)
	}
	i := a.last
	if i != 0 && a.heap.At(i).Size == n && (a.lastMark.Stream() == (*core.Stream)(s) || a.lastMark.Known()) {
		a.last = 0
	} else {
		a.putLast()
		l := a.idle
		i = 0
		if len(a.pending) != 0 {
			l, i = a.findOwn((*core.Stream)(s), n)
		}
		if i == 0 {
			i = a.heap.Find(l, n)
		}
		if i == 0 || a.heap.Full() {
			a.mu.Unlock()
			return a.obtainOrAppeal(size, s)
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

// collide is a.mu.Lock for a request that has found the lock taken.
func (a *Allocator) collide(size int, s *stream.Stream) {
	if a.cfg.Collided != nil {
		a.cfg.Collided(size, s)
	}
	a.mu.Lock()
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
	if i == 0 || a.heap.At(i).Flagged {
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

// Reserved returns the bytes held from upstream.
func (a *Allocator) Reserved() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.reserved
}

// someLive returns a few live blocks, for an error to name.
func (a *Allocator) someLive() (some []ledger.Block) {
	for n := range a.live {
		some = append(some, blockOf(n))
		if len(some) == ledger.Listed {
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
	for n := range a.live {
		blocks, bytes = blocks+1, bytes+int(n.Note)
	}
	for _, p := range a.privates {
		private := 0
		for l := range p.lists() {
			for i := range a.heap.Free(l) {
				private += int(a.heap.At(i).Size)
			}
		}
		blocks, bytes = blocks+min(private, 1), bytes+private
	}
	mapped := int(total) - a.source.unbacked() + a.growableBytes
	if blocks != a.liveBlocks || bytes != a.liveBytes || mapped != a.reserved || a.reserved > a.cfg.Max || a.growing != 0 {
		return fmt.Errorf("the heap has %d blocks, %d live bytes and %d in all, but the counts are %d, %d and %d (and %d growing)",
			blocks, bytes, mapped, a.liveBlocks, a.liveBytes, a.reserved, a.growing)
	}
	return nil
}
