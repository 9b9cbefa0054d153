package suballoc

import (
	"errors"

	"github.com/google/btree"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/tlsf"
	"github.com/weir/weir/stream"
)

// chunkSource takes blocks from upstream, and gives them back whole. Ranges
// never coalesce across two chunks, even adjacent ones.
//
// A new chunk is a share of what is reserved already: a quarter at first, and a
// sixteenth from 2 GiB. So n bytes take O(log n) calls, and the unused end is small.
// If enough was free but in pieces, the chunks are too small for such requests, and
// the new one has room for a few of them. When upstream refuses that, memory is
// short, and the source asks for no more than the request.
type chunkSource struct {
	*Allocator
	chunks *btree.BTreeG[mr.Block] // by address
}

func newChunkSource(a *Allocator) *chunkSource {
	return &chunkSource{a, btree.NewG(8, func(x, y mr.Block) bool { return x.Ptr < y.Ptr })}
}

func (c *chunkSource) grow(n int, exact bool, s *core.Stream, _ usable) (tlsf.Index, error) {
	if generous := min(c.chunkFor(n), c.room()); !exact && generous > n {
		if i, err := c.take(generous-generous%int(c.least), s); !errors.Is(err, mr.ErrOutOfMemory) {
			return i, err
		}
	}
	return c.take(n, s)
}

// chunkFor returns the size of the next chunk, for a request of n bytes. The figures
// were chosen on recorded traces, scaled from a third to three times their size.
func (c *chunkSource) chunkFor(n int) int {
	const mib = 1 << 20
	switch step := c.cfg.Step; {
	case step == 0:
		return ledger.RoundUp(mib/4, n) // small enough for the gaps that the parent has
	case c.cfg.Parent != nil && c.cfg.Parent.hasIdle(16*max(n, c.reserved/2)): // so a margin costs nothing
		return ledger.RoundUp(max(2*n, c.reserved/2), step)
	case c.cfg.Parent != nil && n <= step/8: // asking again is cheap, and the parent has a margin of its own
		return step
	case c.cfg.Parent != nil:
		return ledger.RoundUp(ledger.RoundUp(step, n), step/4) // some slack, for requests that creep up
	}
	size := max(n, min(c.reserved/4, max(128*mib, c.reserved/16)))
	if c.cfg.Block == 0 && c.reserved-c.liveBytes >= n {
		size = max(size, min(3*n, max(64*mib, c.reserved/4)))
	}
	return ledger.RoundUp(size, c.cfg.Step)
}

func (a *Allocator) hasIdle(size int) bool {
	a.lock()
	defer a.mu.Unlock()
	return size < tlsf.MaxSize && a.heap.Find(a.idle, uint64(size)) != 0
}

// take adds a chunk, which counts as freed on the stream that asked for it.
func (c *chunkSource) take(size int, s *core.Stream) (tlsf.Index, error) {
	if size > c.room() {
		return 0, errAtMax
	}
	var b mr.Block
	var m core.Mark
	get := func(s *core.Stream) (err error) {
		if b, err = c.cfg.Upstream.Allocate(size, (*stream.Stream)(s)); err != nil {
			return err
		}
		if b.Size != size || b.Ptr == 0 || b.Ptr%mr.Alignment != 0 {
			err = errs.Invalid("%s: asked upstream for %d aligned bytes, and got %d at %#x", c.cfg.Name, size, b.Size, b.Ptr)
		} else {
			m, err = s.Mark()
		}
		if err != nil {
			return errors.Join(err, c.cfg.Upstream.Free(b, (*stream.Stream)(s)))
		}
		return nil
	}
	err := c.unlocked(size, func() error {
		// A chunk is no part of a graph. And if others could not have the rest of it
		// before s had got this far, each busy stream would add a chunk of its own.
		if s.Capturing() != nil || c.isolates() && c.cfg.Parent == nil {
			return c.dev.After(nil).Proxy(get)
		}
		return get(s)
	})
	if err != nil {
		return 0, err
	}
	c.chunks.ReplaceOrInsert(b)
	return c.adopt(c.heap.Add(uint64(b.Ptr), uint64(size)), m), nil
}

func (c *chunkSource) spare(r run, _ int) (addr, size uint64) {
	if c.heap.At(r.first).Prev == 0 && c.heap.At(r.last).Next == 0 {
		return r.addr, r.size
	}
	return 0, 0
}

func (c *chunkSource) release(i tlsf.Index, s *core.Stream) error {
	// Forget it first: upstream may hand the address out again before the lock is back.
	b, _ := c.chunks.Delete(mr.Block{Ptr: device.Ptr(c.heap.At(i).Addr)})
	if c.observer != nil {
		c.observer.Returned(uint64(b.Ptr), b.Size)
	}
	if err := c.unlocked(0, func() error { return c.cfg.Upstream.Free(b, (*stream.Stream)(s)) }); err != nil {
		c.chunks.ReplaceOrInsert(b)
		return err
	}
	c.heap.Remove(i)
	return nil
}

func (c *chunkSource) holds(addr uint64) (found bool) {
	c.chunks.DescendLessOrEqual(mr.Block{Ptr: device.Ptr(addr)}, func(b mr.Block) bool {
		found = ledger.Block(b).Holds(device.Ptr(addr))
		return false
	})
	return found
}

func (c *chunkSource) close() error { return nil }

func (c *chunkSource) unbacked() int { return 0 }
