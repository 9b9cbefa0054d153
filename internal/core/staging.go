package core

// Staging.
//
// The driver makes no promise about when it has finished with pageable memory,
// so Go slices travel through slots of pinned memory. A slot belongs to a stream
// until the last copy through it has finished, and small copies share one.
//
// A stream never waits for another's slot, as that stream may be stalled for
// good. It waits only when it holds its own quota. Slots come in three sizes. The
// largest are for speed, and a device has a fixed number: when stalled streams
// hold them all, the others copy through the middle size. The smaller ones are
// made as needed, so a stalled stream pins 8 KiB for a small copy, and at most
// 320 KiB beyond the large slots. Memory is kept until the device closes.

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/hostmem"
)

var slotClasses = [...]struct{ bytes, perStream, perDevice int }{
	{8 << 10, 8, math.MaxInt},
	{64 << 10, 4, math.MaxInt},
	{512 << 10, 8, 28},
}

const (
	largeSlots = len(slotClasses) - 1
	firstSlab  = 16 << 20
	laterSlab  = 4 << 20
	// slotsPerSweep is how many slots of other streams a request asks the driver about.
	slotsPerSweep = 4
)

type staging struct {
	growing sync.Mutex // held while a slab is allocated

	mu      sync.Mutex // guards the rest, the slots, and Stream.slots
	slabs   []Range
	rest    Range // of the last slab: not yet cut into slots
	classes [len(slotClasses)]struct {
		all, free []*slot
		hand      int // where in all the next sweep starts
	}
}

type slot struct {
	addr  uint64
	class int
	owner *Stream // nil while it is free
	last  Mark    // after the latest copy to or from it
	used  int
	busy  bool // the host is at work on it
}

// piece is part of a busy slot.
type piece struct {
	slot *slot
	addr uint64
	size int
	mark Mark
}

func (p piece) bytes() []byte { return hostmem.Slice[byte](p.addr, p.size) }

// take returns a piece for up to want bytes.
func (r *staging) take(ctx context.Context, s *Stream, want int) (p piece, err error) {
	err = s.dev.waiters.until(ctx, func() (_ bool, err error) {
		if p, err = r.tryTake(s, want); p.slot != nil || err != nil {
			return true, err
		}
		_, err = r.oldestCopy(s).Passed()
		return false, err
	})
	return p, err
}

// takeIfReady is tryTake, but asks the driver whether a copy has finished before it gives up.
func (r *staging) takeIfReady(s *Stream, want int) (piece, error) {
	if p, err := r.tryTake(s, want); p.slot != nil || err != nil {
		return p, err
	}
	if _, err := r.oldestCopy(s).Passed(); err != nil {
		return piece{}, err
	}
	return r.tryTake(s, want)
}

// tryTake is take, but returns a piece with no slot if s holds its quota.
func (r *staging) tryTake(s *Stream, want int) (piece, error) {
	for {
		r.mu.Lock()
		sl, needSlab := r.pick(s, want)
		if sl != nil {
			p := piece{sl, sl.addr + uint64(sl.used), min(want, slotClasses[sl.class].bytes), sl.last}
			sl.busy, sl.used = true, sl.used+(p.size+255)&^255
			r.mu.Unlock()
			return p, nil
		}
		slabs := len(r.slabs)
		r.mu.Unlock()
		if !needSlab {
			return piece{}, nil
		}
		if err := r.addSlab(s.dev, slabs); err != nil {
			return piece{}, err
		}
	}
}

// pick finds a slot for s. It needs r.mu.
func (r *staging) pick(s *Stream, want int) (_ *slot, needSlab bool) {
	for i := len(s.slots) - 1; i >= 0; i-- {
		if sl := s.slots[i]; !sl.busy && sl.last.Known() {
			r.free(sl)
		}
	}
	var held [len(slotClasses)]int
	for _, sl := range s.slots {
		if !sl.busy && want <= slotClasses[sl.class].bytes-sl.used {
			return sl, false
		}
		held[sl.class]++
	}
	class := 0
	for class < largeSlots && (want > slotClasses[class].bytes || held[class] == slotClasses[class].perStream) {
		class++
	}
	for ; class >= 0 && held[class] < slotClasses[class].perStream; class-- {
		if sl, needSlab := r.claim(s, class); sl != nil || needSlab {
			return sl, needSlab
		}
	}
	return nil, false
}

// claim gives s a slot of a class, unless the device has all that it may. It needs r.mu.
func (r *staging) claim(s *Stream, class int) (sl *slot, needSlab bool) {
	c, limits := &r.classes[class], slotClasses[class]
	full := len(c.all) == limits.perDevice
	if len(c.free) == 0 && (full || r.rest.Size < limits.bytes) {
		r.sweep(class)
	}
	switch last := len(c.free) - 1; {
	case last >= 0:
		sl, c.free = c.free[last], c.free[:last]
	case full || r.rest.Size < limits.bytes:
		return nil, !full
	default:
		sl = &slot{addr: r.rest.Addr, class: class}
		r.rest = Range{r.rest.Addr + uint64(limits.bytes), r.rest.Size - limits.bytes}
		c.all = append(c.all, sl)
	}
	sl.owner, s.slots = s, append(s.slots, sl)
	return sl, false
}

// sweep frees those of the next few slots whose copies have finished. It needs r.mu.
func (r *staging) sweep(class int) {
	c := &r.classes[class]
	for range min(slotsPerSweep, len(c.all)) {
		c.hand = (c.hand + 1) % len(c.all)
		if sl := c.all[c.hand]; sl.owner != nil && !sl.busy && sl.last.surelyPassed() {
			r.free(sl)
		}
	}
}

func (r *staging) free(sl *slot) {
	i := slices.Index(sl.owner.slots, sl)
	sl.owner.slots = slices.Delete(sl.owner.slots, i, i+1)
	*sl = slot{addr: sl.addr, class: sl.class}
	r.classes[sl.class].free = append(r.classes[sl.class].free, sl)
}

// oldestCopy returns the mark that frees the next of the slots that s holds.
func (r *staging) oldestCopy(s *Stream) (oldest Mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sl := range s.slots {
		if !sl.busy && (oldest.stream == nil || sl.last.seq < oldest.seq) {
			oldest = sl.last
		}
	}
	return oldest
}

// addSlab pins more memory, unless that has been done since the caller counted the slabs.
func (r *staging) addSlab(d *Device, counted int) error {
	r.growing.Lock()
	defer r.growing.Unlock()
	if len(r.slabs) > counted { // which changes only under both locks
		return nil
	}
	size := laterSlab
	if counted == 0 {
		size = firstSlab
	}
	addr, err := d.backend.Alloc(driver.Pinned, size)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rest = Range{addr, size}
	r.slabs = append(r.slabs, r.rest)
	return nil
}

func (r *staging) release(p piece) {
	r.mu.Lock()
	p.slot.last, p.slot.busy = p.mark, false
	r.mu.Unlock()
}

// close needs every stream to have finished, and no copy to be in progress.
func (r *staging) close(d *Device) error {
	for ; len(r.slabs) > 0; r.slabs = r.slabs[1:] {
		if err := d.backend.Free(driver.Pinned, r.slabs[0].Addr, r.slabs[0].Size); err != nil {
			return err
		}
	}
	return nil
}
