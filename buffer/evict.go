package buffer

// How a Spiller makes room, and brings buffers back.
//
// One call at a time has a Spiller's turn, and only it moves buffers. It takes the
// turn while it holds no array, and keeps it until it holds all that it needs. So
// it may wait for any other holder, none of which needs the turn, and two calls
// that each need most of the device run one after the other. A call that needs
// several Spillers takes their turns in order of ID.
//
// Each move has a new stream, so it stands behind no unrelated work. The host
// waits for a spill. It does not wait for a return from pinned memory: the
// buffer's users are ordered after that, as after an allocation.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// hostCopy is the elements of a spilled array.
type hostCopy struct {
	place    place
	resource mr.Resource
	block    mr.Block
	stream   *stream.Stream // that last used it
}

func (c *hostCopy) free() error { return c.resource.Free(c.block, c.stream) }

func (c *hostCopy) bytes() []byte { return hostmem.Slice[byte](uint64(c.block.Ptr), c.block.Size) }

// A turn is one call's right to move a Spiller's buffers.
type turn struct {
	*Spiller
	ctx  context.Context
	keep []*array // that the call needs
}

func (m *Spiller) takeTurn(ctx context.Context, keep []*array) (turn, error) {
	if ctx == nil {
		ctx = context.Background()
	}
	select {
	case m.turn <- struct{}{}:
		return turn{m, ctx, keep}, nil
	case <-ctx.Done():
		return turn{}, ctx.Err()
	}
}

func (t turn) end() { <-t.turn }

// request calls get, which asks upstream for size more bytes, and makes room if that fails.
func (m *Spiller) request(size int, get func() error) error {
	if !m.valid() {
		return core.ErrUnmade
	}
	if err := get(); !errors.Is(err, mr.ErrOutOfMemory) {
		return err
	}
	t, err := m.takeTurn(context.Background(), nil)
	if err != nil {
		return err
	}
	defer t.end()
	return t.makeRoom(onDevice, size, get)
}

// resident calls enter, which fails with errSpilled unless all the arrays are on
// the device. They are then brought back, and stay while it is called again.
func resident(ctx context.Context, arrays []*array, enter func() error) error {
	err := enter()
	if !errors.Is(err, errSpilled) {
		return err
	}
	var spillers []*Spiller
	for _, a := range arrays {
		if m := a.spiller(); m != nil && !slices.Contains(spillers, m) {
			spillers = append(spillers, m)
		}
	}
	slices.SortFunc(spillers, func(a, b *Spiller) int { return cmp.Compare(a.id, b.id) })
	for _, m := range spillers {
		t, err := m.takeTurn(ctx, arrays)
		if err != nil {
			return err
		}
		defer t.end()
		for _, a := range arrays {
			if a.spiller() != m {
				continue
			}
			if err := t.restore(a); err != nil {
				return err
			}
		}
	}
	return enter()
}

const patience = 16

// makeRoom calls get, which asks a place for size bytes, until it succeeds or nothing more can leave that place.
func (t turn) makeRoom(at place, size int, get func() error) error {
	for fruitless := 0; ; {
		frees := t.frees.Load()
		refusal := get()
		if !errors.Is(refusal, mr.ErrOutOfMemory) {
			return refusal
		}
		short := size
		if oom, ok := errors.AsType[*mr.OutOfMemoryError](refusal); ok {
			short -= oom.Available
			if short > max(oom.Live, oom.Reserved-oom.LargestFree) {
				return refusal // it would not fit even alone
			}
		}
		var moved int
		var busy bool
		err := core.Until(t.ctx, func() (_ bool, err error) {
			moved, busy, err = t.evictOldest(at, max(short, 1))
			return moved > 0 || !busy || t.frees.Load() != frees, err
		})
		if err != nil {
			return err
		}
		if moved > 0 || busy {
			continue
		}
		// Others may free without end, so their frees earn only a few more tries.
		fruitless++
		if t.frees.Load() == frees || fruitless > patience {
			return refusal
		}
	}
}

// A backlog is the entries of a place that were passed over for a newer one. A stalled
// stream or a graph can hold thousands, so each search asks about only a few, in rotation.
type backlog struct {
	from, to uint64 // the few were last used after from, and no later than to
	end      uint64 // the last use of the newest array that was moved
}

const backlogPerSearch = 16

// rotate picks the next few entries of a place's backlog.
func (t turn) rotate(at place) backlog {
	b := &t.backlogs[at]
	if b.to >= b.end {
		b.to = 0
	}
	b.from = b.to
	for range backlogPerSearch {
		if b.to = t.next(at, b.to).used; b.to == 0 || b.to >= b.end {
			b.to = math.MaxUint64
			break
		}
	}
	return *b
}

// evictOldest moves idle arrays out of a place, oldest first, until want bytes have gone.
// busy reports that it passed over some that will be idle by themselves.
func (t turn) evictOldest(at place, want int) (moved int, busy bool, err error) {
	few := t.rotate(at)
	moved, busy, err = t.search(at, want, few)
	if skipped := few.from > 0 || few.to < few.end; skipped && moved == 0 && !busy && err == nil {
		return t.search(at, want, backlog{}) // the caller would give up, and not ask again
	}
	return moved, busy, err
}

// search is evictOldest, but skips all of a backlog except its few.
func (t turn) search(at place, want int, b backlog) (moved int, busy bool, err error) {
	looked := false
	for after := b.from; moved < want; {
		e := t.next(at, after)
		if b.to < e.used && e.used <= b.end {
			e = t.next(at, b.end)
		}
		after = e.used
		if after == 0 {
			break
		}
		a := e.array.Value()
		if a == nil || slices.Contains(t.keep, a) {
			continue
		}
		state, entries, err := a.activity(at)
		if state == idle && busy && !looked {
			after, busy, looked = b.from, false, true // an older one may have finished in the meantime
			continue
		}
		if state == idle && err == nil {
			// It may have been resized since its entry was read. From now on, claim would notice.
			e.bytes = peek(a, func(a *array) int { return a.bytes(a.mem.capacity) })
			state, err = t.evict(a, e, entries)
		}
		if err != nil {
			return moved, false, err
		}
		busy = busy || state == working
		if state == idle {
			moved += e.bytes
			t.backlogs[at].end = max(t.backlogs[at].end, e.used)
		}
	}
	return moved, busy, nil
}

// next returns the oldest entry of a place that was used after a time, or the zero entry.
func (t turn) next(at place, after uint64) (found entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lru[at].AscendGreaterOrEqual(entry{used: after + 1}, func(e entry) bool { found = e; return false })
	return found
}

// activity says whether an array can be moved.
type activity uint8

const (
	idle    activity = iota
	working          // it will be idle, with no help from the caller
	fixed            // it may never be
)

// activity also returns a.entries, by which a later use can be told.
func (a *array) activity(at place) (_ activity, entries uint64, err error) {
	state, entries, after := a.lastActivity(at)
	if done, err := passed(after); !done {
		return working, 0, err
	}
	return state, entries, nil
}

// lastActivity is activity, but for the work before a mark.
func (a *array) lastActivity(at place) (_ activity, entries uint64, after core.Mark) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.registered || a.lent() || a.held[core.Calling] > 0:
		return fixed, 0, after
	case a.holds > 0 || a.alone || a.movers > 0:
		return working, 0, after
	case a.closed: // its free failed
		return fixed, 0, after
	case at != onDevice:
		return idle, a.entries, after
	}
	after, inGraph, err := a.mem.lastUses()
	if inGraph || err != nil {
		return fixed, 0, core.Mark{}
	}
	return idle, a.entries, after
}

// claim takes an array alone, if nothing has used it since it had that many entries.
func (a *array) claim(entries uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	ok := a.entries == entries && !a.closed && !a.alone
	a.alone = a.alone || ok
	return ok
}

// onNewStream calls fn with a stream of its own, which is closed afterwards.
func (t turn) onNewStream(fn func(*stream.Stream) error) error {
	s, err := stream.New((*device.Device)(t.dev))
	if err != nil {
		return err
	}
	defer (*core.Stream)(s).Discard()
	return fn(s)
}

// evict moves an array that was idle to the next place with room. It reports idle if it did.
func (t turn) evict(a *array, e entry, entries uint64) (state activity, err error) {
	if e.bytes == 0 {
		return fixed, nil // it has closed or shrunk to nothing
	}
	err = t.onNewStream(func(s *stream.Stream) error {
		to, err := t.allocateAfter(e.place, e.bytes, s)
		if err != nil {
			return err
		}
		// The block's last owner may still be at work, and the host is in no stream's order.
		if err := s.Sync(t.ctx); err != nil || !a.claim(entries) {
			state = working
			return errs.Also(err, to.free())
		}
		defer a.share()
		if e.place == onDevice {
			err = t.copyOut(a.mem, to, s)
		} else {
			copy(to.bytes(), a.away.bytes())
			err = a.away.free()
		}
		if err != nil {
			return errors.Join(err, to.free())
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if e.place == onDevice {
			t.stats.Spills++
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.away, a.mem = to, &memory{kind: a.kind, capacity: a.mem.capacity, home: a.mem.home}
		return nil
	})
	if errors.Is(err, mr.ErrOutOfMemory) { // the host has no room for it, though it may for a smaller one
		return fixed, nil
	}
	return state, err
}

// allocateAfter finds room for size bytes in the first place after from that has it.
func (t turn) allocateAfter(from place, size int, s *stream.Stream) (*hostCopy, error) {
	c := &hostCopy{stream: s}
	get := func() (err error) {
		c.resource = t.stores[c.place]
		c.block, err = c.resource.Allocate(size, s)
		return err
	}
	if from == onDevice && t.stores[inPinned] != nil {
		c.place = inPinned
		if err := t.makeRoom(inPinned, size, get); !errors.Is(err, mr.ErrOutOfMemory) {
			return c, err
		}
	}
	c.place = inPageable
	return c, get()
}

// copyOut copies idle device memory to the host, and frees it.
func (t turn) copyOut(from *memory, to *hostCopy, s *stream.Stream) (err error) {
	// Elements that nothing has written go too, which is no fault of the program's.
	(*core.Stream)(s).Declare(nil, []core.Range{{Addr: uint64(from.ptr), Size: to.block.Size}})
	if to.place == inPinned {
		err = s.Copy(to.block.Ptr, from.ptr, to.block.Size)
	} else {
		err = s.Download(t.ctx, to.bytes(), from.ptr)
	}
	// Even a copy that has been given up must end before the buffer's next user starts.
	copied, failed := (*core.Stream)(s).Mark()
	copied.Outlast()
	if err = cmp.Or(err, failed, t.dev.Err()); err != nil {
		return err
	}
	return t.Free(from.block, s)
}

// restore brings an array back to the device, if it is spilled.
func (t turn) restore(a *array) error {
	capacity := peek(a, func(a *array) int {
		if a.away == nil {
			return 0
		}
		return a.mem.capacity
	})
	if capacity == 0 {
		return nil
	}
	return t.onNewStream(func(s *stream.Stream) error {
		var block mr.Block
		err := t.makeRoom(onDevice, a.bytes(capacity), func() (err error) {
			block, err = t.blocks.Allocate(a.bytes(capacity), s)
			return err
		})
		if err != nil {
			return err
		}
		if !a.claimSpilled() {
			return t.Free(block, s)
		}
		defer a.share()
		mem := &memory{resource: t.Spiller, kind: a.kind, block: block, capacity: capacity}
		if err := t.copyIn(a.away, mem, s); err != nil {
			return errors.Join(err, t.Free(block, s))
		}
		mem.home = a.mem.home
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stats.Restores++
		a.mu.Lock()
		defer a.mu.Unlock()
		a.away, a.mem = nil, mem
		return nil
	})
}

// claimSpilled takes a spilled array alone, unless it is closed. Nobody holds such an array.
func (a *array) claimSpilled() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.alone {
		a.changed.Wait()
	}
	a.alone = !a.closed
	return a.alone
}

// copyIn queues a copy from the host, makes the memory ready after it, and frees the host's.
func (t turn) copyIn(from *hostCopy, to *memory, s *stream.Stream) (err error) {
	if from.place == inPinned {
		from.stream = s
		err = s.Copy(to.block.Ptr, from.block.Ptr, from.block.Size)
	} else {
		err = s.Upload(t.ctx, to.block.Ptr, from.bytes())
	}
	if err == nil {
		err = to.init(s)
	}
	if err != nil {
		return err
	}
	to.last = map[*core.Stream]lastUse{}
	to.uses.Add((*core.Stream)(s))
	return errs.UnlessLost(from.free())
}
