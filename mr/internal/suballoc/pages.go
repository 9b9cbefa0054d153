package suballoc

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/mr/internal/pages"
	"github.com/weir/weir/mr/internal/tlsf"
)

// pageSource reserves addresses, and maps pages where they are needed. The
// unmapped ranges are nodes too, on a list of their own, so a request can be
// met by filling the holes between free ranges. It picks the place that needs
// the fewest new pages, and maps no more than those.
type pageSource struct {
	*Allocator
	mapper pages.Mapper
	holes  *tlsf.List
	spans  []span // the reservations
}

type span struct{ addr, size uint64 }

func newPageSource(a *Allocator, m pages.Mapper) *pageSource {
	return &pageSource{Allocator: a, mapper: m, holes: a.heap.NewList()}
}

func (p *pageSource) roundUp(n uint64) uint64 { return uint64(ledger.RoundUp(int(n), p.mapper.Size)) }

// plan returns the holes to fill for n adjacent bytes, and their total. The
// bytes start in hole i, or in the usable ranges just before it.
func (p *pageSource) plan(i tlsf.Index, n uint64, ok usable) (fill []span, cost uint64) {
	var have uint64
	for prev := p.heap.At(p.heap.At(i).Prev); have < n && ok(prev); prev = p.heap.At(prev.Prev) {
		have += prev.Size
	}
	for node := p.heap.At(i); have < n; node = p.heap.At(node.Next) {
		switch {
		case node.List == p.holes.ID:
			size := min(node.Size, p.roundUp(n-have))
			fill, cost = append(fill, span{node.Addr, size}), cost+size
		case !ok(node):
			return nil, math.MaxUint64
		}
		have += node.Size
	}
	return fill, cost
}

func (p *pageSource) grow(n int, exact bool, s *core.Stream, ok usable) (added tlsf.Index, err error) {
	total, mapped := p.space.Device.Info().TotalBytes, p.reserved
	if n > p.cfg.Max {
		return 0, errAtMax
	} else if n > total {
		return 0, p.refusal(n, mapped, mr.ErrOutOfMemory)
	}
	var start tlsf.Index
	var fill []span
	cost := uint64(math.MaxUint64)
	for i := range p.heap.Free(p.holes) {
		if f, c := p.plan(i, uint64(n), ok); c < cost {
			start, fill, cost = i, f, c
		}
	}
	switch {
	case start == 0 && p.away > 0:
		p.settle() // a hole that is being filled has split the reservation for now
		return 0, nil
	case start == 0:
		// Twice the memory leaves room for the holes that trimming makes.
		if err := p.reserve(p.roundUp(uint64(2 * min(total, p.cfg.Max)))); err != nil {
			return 0, err
		}
		return p.grow(n, exact, s, ok)
	case cost == 0: // a quick search has missed the ranges before the hole
		return p.heap.At(start).Prev, nil
	case int(cost) > p.room():
		return 0, errAtMax
	}
	nodes := make([]tlsf.Index, len(fill))
	for k, f := range fill {
		nodes[k] = p.heap.Claim(start, f.addr, f.size)
		start = p.heap.At(nodes[k]).Next
	}
	err = p.unlocked(int(cost), func() error { return p.refusal(int(cost), mapped, p.mapAll(fill)) })
	for _, i := range nodes {
		if err == nil {
			added = p.adopt(i, core.Mark{})
		} else {
			p.heap.Put(p.holes, i, 0)
		}
	}
	return added, err
}

func (p *pageSource) mapAll(fill []span) error {
	for k, f := range fill {
		if err := p.mapper.Map(f.addr, int(f.size)); err != nil {
			for _, done := range fill[:k] {
				err = errors.Join(err, p.mapper.Unmap(done.addr, int(done.size)))
			}
			return err
		}
	}
	return nil
}

// refusal adds the figures to the driver's out-of-memory error.
func (p *pageSource) refusal(size, mapped int, err error) error {
	if !errors.Is(err, mr.ErrOutOfMemory) {
		return err
	}
	free, err := p.dev.Room(driver.Kind(p.space.Kind))
	if err != nil {
		return err
	}
	return &mr.OutOfMemoryError{
		Resource:  "pages of " + p.dev.String(),
		Requested: size, Live: mapped, Reserved: mapped, LargestFree: free, Available: free,
	}
}

func (p *pageSource) reserve(size uint64) error {
	var addr uint64
	err := p.unlocked(0, func() (err error) {
		addr, err = p.mapper.Reserve(int(size))
		return err
	})
	if err == nil {
		p.spans = append(p.spans, span{addr, size})
		p.heap.Put(p.holes, p.heap.Add(addr, size), 0)
	}
	return err
}

// spare takes pages from the end of the run, which keeps the rest next to what came before.
func (p *pageSource) spare(r run, want int) (addr, size uint64) {
	k := slices.IndexFunc(p.spans, func(s span) bool { return r.addr-s.addr < s.size })
	base, page := p.spans[k].addr, uint64(p.mapper.Size)
	start, end := p.roundUp(r.addr-base), (r.addr+r.size-base)/page*page
	if end <= start {
		return 0, 0
	}
	size = min(end-start, p.roundUp(uint64(max(want, 0))))
	return base + end - size, size
}

func (p *pageSource) release(i tlsf.Index, s *core.Stream) error {
	addr, size := p.heap.At(i).Addr, p.heap.At(i).Size
	err := p.unlocked(0, func() error {
		if err := errs.UnlessLost(s.Sync(context.Background())); err != nil {
			return err
		}
		return p.mapper.Unmap(addr, int(size))
	})
	if err == nil {
		p.heap.Put(p.holes, i, 0)
	}
	return err
}

func (p *pageSource) close() error {
	for _, i := range slices.Collect(p.heap.Free(p.holes)) {
		whole := span{p.heap.At(i).Addr, p.heap.At(i).Size}
		if err := p.mapper.Unreserve(whole.addr, int(whole.size)); err != nil {
			return err
		}
		p.heap.Remove(p.heap.Carve(p.holes, i, whole.size))
		p.spans = slices.DeleteFunc(p.spans, func(s span) bool { return s == whole })
	}
	return nil
}

func (p *pageSource) holds(addr uint64) bool {
	return slices.ContainsFunc(p.spans, func(s span) bool { return addr-s.addr < s.size })
}

func (p *pageSource) unbacked() (size int) {
	for i := range p.heap.Free(p.holes) {
		size += int(p.heap.At(i).Size)
	}
	return size
}
