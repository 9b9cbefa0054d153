package cuda

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/errs"
)

// pinnedSet is the pinned memory that a back end has given out.
type pinnedSet struct {
	limit int // the host's memory, or zero if that is unknown

	mu     sync.RWMutex // guards the rest
	bytes  int          // those being allocated included
	ranges []extent     // by address
}

type extent struct{ start, end uint64 }

// charge counts size more bytes, or fewer if it is negative, unless the host has too few.
func (p *pinnedSet) charge(size int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limit > 0 && size > p.limit-p.bytes {
		return fmt.Errorf("%w: the host has %d bytes in all, and %d are pinned already", errs.ErrOutOfMemory, p.limit, p.bytes)
	}
	p.bytes += size
	return nil
}

func (p *pinnedSet) search(addr uint64) (int, bool) {
	return slices.BinarySearchFunc(p.ranges, addr, func(e extent, addr uint64) int { return cmp.Compare(e.start, addr) })
}

func (p *pinnedSet) add(addr uint64, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i, found := p.search(addr); !found {
		p.ranges = slices.Insert(p.ranges, i, extent{addr, addr + uint64(size)})
	}
}

func (p *pinnedSet) remove(addr uint64) (found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i, found := p.search(addr)
	if found {
		p.ranges = slices.Delete(p.ranges, i, i+1)
	}
	return found
}

func (p *pinnedSet) holdsBoth(a, b uint64) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	holds := func(addr uint64) bool {
		i, found := p.search(addr)
		return found || i > 0 && addr < p.ranges[i-1].end
	}
	return holds(a) && holds(b)
}

// allocPinned never asks for more than the host has. The driver would lock
// pages until the machine ran out, and only then fail.
func (b *Backend) allocPinned(size int) (uint64, error) {
	if err := b.pinned.charge(size); err != nil {
		return 0, err
	}
	addr, err := produce[uint64](b, relaxed, MemHostAlloc, uintptr(size), HostAllocPortable)
	if err != nil {
		_ = b.pinned.charge(-size) // a refund cannot fail
		return 0, err
	}
	b.pinned.add(addr, size)
	return addr, nil
}

// freePinned forgets the range first, as another thread may get its address at once.
func (b *Backend) freePinned(addr uint64, size int) error {
	known := b.pinned.remove(addr)
	err := b.run(relaxed|releasing, MemFreeHost, uintptr(addr))
	switch {
	case !known:
		return err
	case err != nil:
		b.pinned.add(addr, size)
		return err
	}
	return b.pinned.charge(-size)
}
