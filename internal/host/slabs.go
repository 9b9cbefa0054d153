package host

// Slabs.
//
// Linux allows a process 65,530 mappings. With one for each block, freeing every
// other block of many splits them past that limit: munmap fails, and so does the
// Go runtime's next mmap. So all but large blocks are slots in slabs, each slab
// one mapping with slots of one size, a power of two. A freed slot gives its
// pages back without splitting the mapping, and an empty slab is unmapped.
//
// The rounding costs addresses only, as pages that are not touched take no memory.

import (
	"math/bits"
	"os"
	"slices"

	"github.com/weir/weir/internal/hostmem"
)

const (
	minSlot = 256
	// maxMappings bounds the blocks that are too large for a slot, and fit in memory at once.
	maxMappings = 1 << 13
	// minSlots is how many of the largest slots make a slab.
	minSlots = 16
)

type slabs struct {
	maxSlot int
	open    map[int][]*slab  // by slot size: those with a free slot
	owner   map[uint64]*slab // of each slot in use
}

type slab struct {
	base    uint64
	touched int      // bytes from base that have ever been slots
	spare   []uint64 // freed slots
	live    int
}

func newSlabs(totalBytes int) *slabs {
	return &slabs{maxSlot: slotFor(totalBytes / maxMappings), open: map[int][]*slab{}, owner: map[uint64]*slab{}}
}

func slotFor(size int) int { return 1 << bits.Len(uint(max(size, minSlot)-1)) }

func (s *slabs) slabBytes() int { return minSlots * s.maxSlot }

func (s *slabs) full(b *slab) bool { return len(b.spare) == 0 && b.touched == s.slabBytes() }

// alloc returns zeroed memory.
func (s *slabs) alloc(size int) (addr uint64, err error) {
	if size > s.maxSlot {
		return hostmem.Map(size)
	}
	slot := slotFor(size)
	if len(s.open[slot]) == 0 {
		base, err := hostmem.MapInParts(s.slabBytes(), slot)
		if err != nil {
			return 0, err
		}
		s.open[slot] = append(s.open[slot], &slab{base: base})
	}
	open := s.open[slot]
	b := open[len(open)-1]
	if last := len(b.spare) - 1; last >= 0 {
		addr, b.spare = b.spare[last], b.spare[:last]
	} else {
		addr = b.base + uint64(b.touched)
		b.touched += slot
	}
	if s.full(b) {
		s.open[slot] = open[:len(open)-1]
	}
	b.live++
	s.owner[addr] = b
	return addr, nil
}

func (s *slabs) free(addr uint64, size int) error {
	b, slot := s.owner[addr], slotFor(size)
	switch {
	case b == nil:
		return hostmem.Unmap(addr, size)
	case b.live == 1:
		if err := hostmem.Unmap(b.base, s.slabBytes()); err != nil {
			return err
		}
		s.open[slot] = slices.DeleteFunc(s.open[slot], func(other *slab) bool { return other == b })
		delete(s.owner, addr)
		return nil
	case slot < os.Getpagesize():
		clear(hostmem.Slice[byte](addr, slot))
	default:
		if err := hostmem.Discard(addr, slot); err != nil {
			return err
		}
	}
	if s.full(b) {
		s.open[slot] = append(s.open[slot], b)
	}
	b.spare = append(b.spare, addr)
	b.live--
	delete(s.owner, addr)
	return nil
}
