package suballoc

import (
	"errors"
	"slices"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/tlsf"
)

// Group is allocators that serve one resource side by side: shards, or bins.
type Group []*Allocator

// Stats adds up the members' figures, but for the peak, which does not add.
func (g Group) Stats() (sum mr.Stats) {
	for _, a := range g {
		st := a.Stats()
		sum.LiveBlocks += st.LiveBlocks
		sum.LiveBytes += st.LiveBytes
		sum.ReservedBytes += st.ReservedBytes
		sum.LargestFree = max(sum.LargestFree, st.LargestFree)
	}
	return sum
}

// LargestFreeIn returns the largest request that parent, which the members take
// their chunks from, could meet once they had given back those with nothing live.
func (g Group) LargestFreeIn(parent *Allocator) int {
	var empty []mr.Block
	for _, a := range g {
		a.lock()
		for _, r := range slices.AppendSeq(a.idleRuns(), a.pendingRuns()) {
			if addr, size := a.source.spare(r, int(r.size)); size > 0 {
				chunk, _ := a.source.(*chunkSource).chunks.Get(mr.Block{Ptr: device.Ptr(addr)})
				empty = append(empty, chunk)
			}
		}
		a.mu.Unlock()
	}
	parent.lock()
	defer parent.mu.Unlock()
	asFree := map[uint64]tlsf.Index{}
	for _, chunk := range empty {
		if i := parent.lookup(chunk); i != 0 {
			asFree[chunk.Tag] = i
		}
	}
	ok := func(n *tlsf.Node) bool { return asFree[n.Tag] != 0 || parent.isFree(n) }
	largest := parent.largestFree()
	for _, i := range asFree {
		// Each run is measured once, from its first chunk.
		prev := parent.heap.At(i).Prev
		for ; parent.isFree(parent.heap.At(prev)); prev = parent.heap.At(prev).Prev {
			i = prev
		}
		if !ok(parent.heap.At(prev)) {
			largest = max(largest, int(parent.runFrom(i, ok).size))
		}
	}
	return largest
}

// FreeBytes adds up the members' free ranges.
func (g Group) FreeBytes() (sum int) {
	for _, a := range g {
		a.lock()
		sum += a.freeBytes()
		a.mu.Unlock()
	}
	return sum
}

// Trim gives back idle memory, up to about want bytes.
func (g Group) Trim(want int) (released int, err error) {
	for _, a := range g {
		if released >= want {
			break
		}
		a.lock()
		n, err := a.trim(max(a.reserved-(want-released), 0))
		a.mu.Unlock()
		released += n
		if err != nil {
			return released, err
		}
	}
	return released, nil
}

// Insist repeats a request of n bytes that has run out of memory, and has the
// members give back what they can spare. It goes on until a whole round has
// changed none of them: what one goroutine trims may be what another lacks.
func (g Group) Insist(n int, try func() (mr.Block, error)) (mr.Block, error) {
	for before, round := g.changes(), 0; ; round++ {
		b, refusal := try()
		if !errors.Is(refusal, mr.ErrOutOfMemory) || round == ledger.Patience {
			return b, refusal
		}
		if err := g.makeRoom(n, refusal); err != nil {
			return mr.Block{}, err
		}
		after := g.changes()
		if after == before {
			return mr.Block{}, refusal
		}
		before = after
	}
}

// changes waits for the calls upstream that are in progress, and counts those that moved memory.
func (g Group) changes() (n uint64) {
	for _, a := range g {
		a.lock()
		a.settle()
		n += a.changes
		a.mu.Unlock()
	}
	return n
}

// makeRoom is Allocator.makeRoom for all the members together.
func (g Group) makeRoom(n int, refusal error) error {
	if released, err := g.Trim(ledger.MaxSize); released > 0 || err != nil {
		return err
	}
	spare, obtainable := 0, 0
	for _, a := range g {
		a.lock()
		spare, obtainable = spare+a.pendingSpare(), a.obtainable(refusal)
		a.mu.Unlock()
	}
	if spare == 0 || spare+obtainable < n {
		return nil
	}
	for _, a := range g {
		a.lock()
		_, err := a.shed(a.reserved, true)
		a.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// Diagnose has the member that holds b's address say what is wrong with b, once
// it has been refused by the member that it claimed to be from.
func (g Group) Diagnose(name string, b mr.Block) error {
	for _, a := range g {
		a.lock()
		holder := a.holder(b.Ptr)
		a.mu.Unlock()
		if holder != (ledger.Block{}) {
			return ledger.Misuse(name, ledger.Block(b), holder)
		}
	}
	return ledger.Misuse(name, ledger.Block(b), ledger.Block{})
}

// Close closes all the members, or none of them if any has a live block.
func (g Group) Close(name string) error {
	var some []ledger.Block
	blocks, bytes := 0, 0
	for _, a := range g {
		a.lock()
		blocks, bytes, some = blocks+a.liveBlocks, bytes+a.liveBytes, append(some, a.someLive()...)
		a.mu.Unlock()
	}
	if blocks > 0 {
		return ledger.InUse(name, blocks, bytes, some)
	}
	for k, a := range g {
		if err := a.Close(); err != nil {
			for _, a := range g[:k] {
				a.Reopen()
			}
			return err
		}
	}
	return nil
}

// Reopen undoes Close, for a resource whose own Close has failed further on.
func (a *Allocator) Reopen() {
	a.lock()
	a.closed = false
	a.mu.Unlock()
}
