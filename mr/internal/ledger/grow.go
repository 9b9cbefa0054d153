package ledger

import (
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Grow checks a call of mr.Grower's Grow, and enters the block that get obtains
// in place of b. get is given b's value, which is zero for a new block. The value
// that it returns for a live block is kept even if it fails.
func (l *Ledger[T]) Grow(b Block, size, limit int, s *core.Stream, get func(T) (Block, T, error)) (Block, error) {
	l = l.orEmpty()
	if err := CheckRequest(l.dev, size, s); err != nil {
		return Block{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if b == (Block{}) {
		return l.start(size, limit, get)
	}
	e, err := l.findAtRest(b)
	switch {
	case err != nil:
		return Block{}, err
	case e.limit == 0:
		return Block{}, CannotGrow(b)
	case size < b.Size || size > e.limit:
		return Block{}, errs.Invalid("a block of %d bytes with a limit of %d cannot grow to %d", b.Size, e.limit, size)
	case size == b.Size:
		return b, nil
	}
	e.growing = true
	l.live[b] = e
	var grown Block
	l.unlocked(func() { grown, e.value, err = get(e.value) })
	e.growing, e.uses = false, l.live[b].uses
	if err != nil {
		l.live[b] = e
		return Block{}, err
	}
	delete(l.live, b)
	l.count.Blocks--
	l.count.Bytes -= b.Size
	l.enter(grown, e)
	return grown, nil
}

// start makes a block that can grow. It needs l.mu.
func (l *Ledger[T]) start(size, limit int, get func(T) (Block, T, error)) (b Block, err error) {
	switch {
	case l.closed:
		return Block{}, Closed(l.name)
	case limit < size || limit > MaxSize:
		return Block{}, errs.Invalid("a block of %d bytes needs a limit from that to 2^62, not %d", size, limit)
	case limit == 0:
		return Block{}, nil
	}
	e := entry[T]{limit: limit}
	l.unlocked(func() { b, e.value, err = get(e.value) })
	if err != nil {
		return Block{}, err
	}
	l.enter(b, e)
	return b, nil
}

// findAtRest is find, for a call that cannot overlap the block's growth.
func (l *Ledger[T]) findAtRest(b Block) (entry[T], error) {
	e, err := l.find(b)
	if e.growing {
		err = fmt.Errorf("the block of %d bytes at %#x is %w by a call of Grow", b.Size, b.Ptr, errs.ErrInUse)
	}
	return e, err
}

// CannotGrow is the error for growing a live block that Grow did not start.
func CannotGrow(b Block) error {
	return errs.Invalid("the block of %d bytes at %#x came from Allocate, so it cannot grow", b.Size, b.Ptr)
}
