package suballoc

// Blocks that grow in place. Each needs addresses of its own, so it is no part of
// the heap: it is a block of upstream's, in whole pages, which count as reserved.
// When the maximum or upstream refuses more, free ranges go back to make room.
//
// Giving the pages back may wait, and Free must not. So a freed block is retired,
// and goes upstream with the next growth or Trim after its free has passed, or
// when memory is short.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/internal/ledger"
	"github.com/weir/weir/stream"
)

type growables struct {
	growable *ledger.Ledger[mr.Block] // the live ones, each with upstream's block

	// Allocator.mu guards the rest.
	growableBytes int // held of upstream, by live and retired blocks
	retired       []retired
	pollRetiredAt int // when there are this many
}

type retired struct {
	whole mr.Block
	freed core.Mark
}

// Growable returns the book of the live blocks that can grow.
func (a *Allocator) Growable() *ledger.Ledger[mr.Block] { return a.growable }

// Grow implements mr.Grower.
func (a *Allocator) Grow(b mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	isNew := b == mr.Block{}
	if !isNew && !a.growable.Has(ledger.Block(b)) {
		if err := a.Verify(b); err != nil {
			return mr.Block{}, err
		}
		return mr.Block{}, ledger.CannotGrow(ledger.Block(b))
	}
	grown, err := a.growable.Grow(ledger.Block(b), size, limit, (*core.Stream)(s), func(whole mr.Block) (ledger.Block, mr.Block, error) {
		page, err := a.dev.Backend().PageSize()
		if err != nil {
			return ledger.Block{}, whole, err
		}
		a.lock()
		defer a.mu.Unlock()
		if want := ledger.RoundUp(size, page); isNew || want > whole.Size {
			if whole, err = a.extend(whole, want, ledger.RoundUp(limit, page), s); err != nil {
				return ledger.Block{}, whole, err
			}
		}
		a.liveBytes += size - b.Size
		if isNew {
			a.liveBlocks++
		}
		return a.growable.Mint(whole.Ptr, size), whole, nil
	})
	return mr.Block(grown), err
}

// extend grows a block of upstream's. After an error it returns the block as it was.
func (a *Allocator) extend(whole mr.Block, size, limit int, s *stream.Stream) (mr.Block, error) {
	if err := a.sweepRetired(); err != nil {
		return whole, err
	}
	extra, done := size-whole.Size, false
	met := func() (bool, error) {
		if a.closed {
			return false, ledger.Closed(a.cfg.Name)
		}
		return done, nil
	}
	err := a.persist(extra, extra, met, func() error {
		if extra > a.room() {
			return errAtMax
		}
		var grown mr.Block
		err := a.unlocked(extra, func() (err error) {
			grown, err = mr.Grow(a.cfg.Upstream, whole, size, limit, s)
			return err
		})
		if err == nil {
			whole, done = grown, true
			a.growableBytes += extra
			a.count(extra)
		}
		return err
	})
	if oom, ok := errors.AsType[*mr.OutOfMemoryError](err); ok && extra > 0 && oom.LargestFree >= extra {
		err = fmt.Errorf("%w; a block that grows in place needs whole pages, which a partly live chunk gives up only over virtual", err)
	}
	return whole, err
}

func (a *Allocator) freeGrowable(b mr.Block, s *core.Stream) error {
	return a.growable.Free(ledger.Block(b), s, func(whole mr.Block, s *core.Stream) error {
		m, err := s.Mark()
		if err != nil {
			return err
		}
		a.lock()
		defer a.mu.Unlock()
		a.liveBlocks--
		a.liveBytes -= b.Size
		a.retired = append(a.retired, retired{whole, m})
		return nil
	})
}

// sweepRetired gives back the blocks whose frees have passed. It looks only when
// their number has doubled, so that a stalled stream costs a constant for each.
func (a *Allocator) sweepRetired() error {
	if len(a.retired) < a.pollRetiredAt {
		return nil
	}
	if err := a.pollRetired(); err != nil {
		return err
	}
	_, err := a.shedRetired(ledger.MaxSize, false)
	a.pollRetiredAt = 2 * len(a.retired)
	return err
}

func (a *Allocator) pollRetired() error {
	for _, r := range a.retired {
		if _, err := r.freed.Passed(); err != nil {
			return err
		}
	}
	return nil
}

// shedRetired is shed for the retired blocks. One with no pages is always wanted.
func (a *Allocator) shedRetired(want int, pendingToo bool) (released int, err error) {
	var leaving []retired
	var marks []core.Mark
	a.retired = slices.DeleteFunc(a.retired, func(r retired) bool {
		if want <= 0 && r.whole.Size > 0 || !pendingToo && !r.freed.Known() {
			return false
		}
		leaving, marks, want = append(leaving, r), append(marks, r.freed), want-r.whole.Size
		return true
	})
	if len(leaving) == 0 {
		return 0, nil
	}
	err = a.unlocked(0, func() error {
		return a.dev.After(marks).Proxy(func(s *core.Stream) error {
			for ; len(leaving) > 0; leaving = leaving[1:] {
				if err := a.cfg.Upstream.Free(leaving[0].whole, (*stream.Stream)(s)); err != nil {
					return err
				}
				released += leaving[0].whole.Size
			}
			return nil
		})
	})
	a.retired = append(a.retired, leaving...)
	if released > 0 {
		a.growableBytes -= released
		a.count(-released)
	}
	return released, err
}
