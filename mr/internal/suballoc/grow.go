package suballoc

// Growing. Nearly everything here is called with a.mu held, and lets go
// of it around each call upstream, so that a slow one stops nobody else.

import (
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

// source is where an allocator's memory comes from: chunks, or mapped pages.
type source interface {
	// grow frees enough new memory into the heap for n adjacent bytes, with the
	// usable nodes around it, and returns a node of them. Unless exact, it may take
	// more. It keeps the lock from then until it returns.
	grow(n int, exact bool, s *core.Stream, ok usable) (tlsf.Index, error)
	// spare returns the part of a run that could go back, which may be none. It
	// need not be more than want.
	spare(r run, want int) (addr, size uint64)
	// release gives back a taken node once s has finished.
	release(i tlsf.Index, s *core.Stream) error
	// close is called when nothing is reserved.
	close() error
	holds(addr uint64) bool
	// unbacked counts the bytes in the heap that have no memory behind them.
	unbacked() int
}

type growth struct {
	reserved, peak int
	growing        int       // bytes being asked for, which count against the maximum
	away           int       // calls upstream in progress
	settled        sync.Cond // signalled when away falls to zero
	changes        uint64    // how often reserved has changed
	closed         bool
}

// errAtMax is a source's refusal to pass the maximum.
var errAtMax = fmt.Errorf("%w: at the maximum", mr.ErrOutOfMemory)

func (a *Allocator) room() int { return a.cfg.Max - a.reserved - a.growing }

// unlocked runs a call upstream that asks for some bytes, or none.
func (a *Allocator) unlocked(asking int, call func() error) error {
	a.away++
	a.growing += asking
	a.mu.Unlock()
	defer func() {
		a.lock()
		a.growing -= asking
		a.away--
		if a.away == 0 {
			a.settled.Broadcast()
		}
	}()
	return call()
}

func (a *Allocator) settle() {
	for a.away > 0 {
		a.settled.Wait()
	}
	a.putLast()
}

// count notes bytes that have come from upstream, or gone back.
func (a *Allocator) count(bytes int) {
	a.reserved += bytes
	a.peak = max(a.peak, a.reserved)
	a.nextThorough = min(a.nextThorough-max(bytes, 0), a.reserved/8)
	a.changes++
}

// adopt takes in new memory, as freed at a mark.
func (a *Allocator) adopt(i tlsf.Index, m core.Mark) tlsf.Index {
	n := a.heap.At(i)
	a.count(int(n.Size))
	if a.observer != nil {
		a.observer.Reserved(n.Addr, int(n.Size))
	}
	return a.put(i, m)
}

// prime takes the initial memory, on a stream of its own.
func (a *Allocator) prime(size int) error {
	if size == 0 {
		return nil
	}
	err := a.dev.After(nil).Proxy(func(s *core.Stream) error {
		a.lock()
		defer a.mu.Unlock()
		if uint64(size) > a.largest {
			return a.outOfMemory(size, nil)
		}
		_, err := a.source.grow(size, true, s, a.isFree)
		return err
	})
	if err != nil {
		return errors.Join(fmt.Errorf("%s: taking the initial size: %w", a.cfg.Name, err), a.Close())
	}
	return nil
}

func (a *Allocator) obtainOrAppeal(size int, s *stream.Stream) (mr.Block, error) {
	b, err := a.Obtain(size, s)
	if err != nil && a.cfg.Appeal != nil {
		return a.cfg.Appeal(size, s, err)
	}
	return b, err
}

// Obtain is the slow path of Allocate, for a valid request. It takes a.mu.
func (a *Allocator) Obtain(size int, s *stream.Stream) (mr.Block, error) {
	g := (*core.Stream)(s).Capturing()
	a.lock()
	defer a.mu.Unlock()
	if g != nil {
		return a.allocateCaptured(size, (*core.Stream)(s), g)
	}
	return a.allocateSlow(size, (*core.Stream)(s))
}

func (a *Allocator) allocateSlow(size int, s *core.Stream) (b mr.Block, err error) {
	n, effort := int(a.nodeSize(size)), Quick
	var added tlsf.Index
	met := func() (_ bool, err error) {
		b, err = a.lendFree(size, s, effort, added)
		added = 0
		if b.Size != 0 || err != nil {
			return b.Size != 0, err
		}
		released, err := a.takeBack(n)
		if err == nil && (released > 0 || effort == Waiting || a.nextThorough <= 0) {
			a.nextThorough = a.reserved / 8
			b, err = a.lendFree(size, s, effort|Thorough, 0)
		}
		return b.Size != 0, err
	}
	grow := func() (err error) {
		added, err = a.source.grow(n, false, s, a.usableBy(s, effort))
		if errors.Is(err, mr.ErrOutOfMemory) && effort == Quick {
			effort = Waiting
			if a.isolates() {
				return nil // with other streams' ranges it may need less, or nothing
			}
		}
		return err
	}
	err = a.persist(size, n, met, grow)
	return b, err
}

// takeBack asks for spare superblocks, if the allocator is about to grow by n bytes.
func (a *Allocator) takeBack(n int) (released int, err error) {
	if a.cfg.TakeBack == nil || n > a.room() {
		return 0, nil
	}
	a.mu.Unlock()
	defer a.lock()
	return a.cfg.TakeBack()
}

// persist calls grow, which asks upstream for n bytes, and makes room when that
// is refused, until the request for size bytes is met or nothing more can be done.
func (a *Allocator) persist(size, n int, met func() (bool, error), grow func() error) error {
	var refusal error // the latest, if nothing has changed since
	for patience := ledger.Patience; ; {
		if ok, err := met(); ok || err != nil {
			return err
		}
		if refusal != nil {
			return a.outOfMemory(size, refusal)
		}
		before, crowded := a.changes, a.growing > 0
		if refusal = grow(); refusal == nil {
			continue
		}
		if !errors.Is(refusal, mr.ErrOutOfMemory) {
			return refusal
		}
		// What others are taking or giving back may be what this request lacks.
		a.settle()
		if a.changes == before && !crowded {
			if ok, err := met(); ok || err != nil {
				return err
			}
			patience--
			if patience < 0 {
				continue
			}
			if err := a.makeRoom(n, refusal); err != nil {
				return err
			}
		}
		if a.changes != before || crowded {
			refusal = nil
		}
	}
}

// lendFree returns the zero Block if no free memory will do.
func (a *Allocator) lendFree(size int, s *core.Stream, e Effort, added tlsf.Index) (mr.Block, error) {
	if a.closed {
		return mr.Block{}, ledger.Closed(a.cfg.Name)
	}
	if a.heap.Full() {
		return mr.Block{}, fmt.Errorf("%w: the %s is cut into its limit of %d ranges", mr.ErrOutOfMemory, a.cfg.Name, tlsf.MaxNodes)
	}
	i, err := a.reuse(a.nodeSize(size), s, e, added)
	if i == 0 {
		return mr.Block{}, err
	}
	b := a.lend(i, size)
	if a.observer != nil {
		a.observer.Allocated(uint64(b.Ptr), size)
	}
	return b, nil
}

// Reuse is Allocate for a valid request, but returns the zero Block sooner than grow.
func (a *Allocator) Reuse(size int, s *stream.Stream, e Effort) (mr.Block, error) {
	a.lock()
	defer a.mu.Unlock()
	if uint64(size) > a.largest {
		return mr.Block{}, nil
	}
	return a.lendFree(size, (*core.Stream)(s), e, 0)
}

// makeRoom gives back what is idle. If nothing is, it gives back what is
// pending, which may block, but only if that could make room for n bytes.
func (a *Allocator) makeRoom(n int, refusal error) error {
	if released, err := a.trim(0); released > 0 || err != nil {
		return err
	}
	spare, short := a.pendingSpare(), n-a.obtainable(refusal)
	if spare == 0 || short > spare {
		return nil
	}
	_, err := a.shed(max(short, 1), true)
	return err
}

// pendingSpare counts the bytes that could go back once their frees had passed.
func (a *Allocator) pendingSpare() (spare int) {
	for r := range a.pendingRuns() {
		_, size := a.source.spare(r, int(r.size))
		spare += int(size)
	}
	for _, r := range a.retired {
		spare += r.whole.Size
	}
	return spare
}

// obtainable guesses how much more could be reserved now.
func (a *Allocator) obtainable(refusal error) int {
	if up, ok := errors.AsType[*mr.OutOfMemoryError](refusal); ok {
		return min(a.room(), up.Available)
	}
	if free, err := a.dev.Room(driver.Kind(a.space.Kind)); err == nil {
		return min(a.room(), free)
	}
	return 0
}

func (a *Allocator) outOfMemory(size int, refusal error) error {
	e := &mr.OutOfMemoryError{
		Resource: a.cfg.Name, Requested: size, Live: a.liveBytes, Reserved: a.reserved, LargestFree: a.largestFree(),
		Available: a.freeBytes() + a.obtainable(refusal),
	}
	if errors.Is(refusal, errAtMax) {
		e.Resource = fmt.Sprintf("%s (max %d bytes)", a.cfg.Name, a.cfg.Max)
	} else {
		e.Upstream = refusal
	}
	if err := a.dev.Err(); err != nil {
		return err
	}
	return e
}
