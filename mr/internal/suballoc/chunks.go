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
// A new chunk is a quarter of what is reserved already, so n bytes take
// O(log n) calls, and the unused end is small. When upstream refuses that,
// memory is short, and the source asks for no more than the request.
type chunkSource struct {
	*Allocator
	chunks *btree.BTreeG[mr.Block] // by address
}

func newChunkSource(a *Allocator) *chunkSource {
	return &chunkSource{a, btree.NewG(8, func(x, y mr.Block) bool { return x.Ptr < y.Ptr })}
}

func (c *chunkSource) grow(n int, exact bool, s *core.Stream, _ usable) (tlsf.Index, error) {
	if generous := min(ledger.RoundUp(max(n, c.reserved/4), c.cfg.Step), c.room()); !exact && generous > n {
		if i, err := c.take(generous-generous%int(c.least), s); !errors.Is(err, mr.ErrOutOfMemory) {
			return i, err
		}
	}
	return c.take(n, s)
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
		if s.Capturing() != nil || c.isolates() && !c.cfg.Inner {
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
