package buffer

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/core/callers"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// growth is the state of an array that grows in place.
type growth struct {
	maxLen int
	mu     sync.Mutex // held while it grows
}

// NewGrowable returns an empty buffer that keeps one address for life. It reserves
// addresses for maxLen elements, and Resize and Reserve put memory behind them as
// it grows, so nothing is copied and graphs that use it stay valid. Only that
// memory counts against r's limits, and it is kept until Close.
//
// r is any of Weir's stacks over device memory; see mr.Grow. With a nil r it uses mr.Current.
func NewGrowable[T any](maxLen int, s *stream.Stream, r mr.Resource) (*Buffer[T], error) {
	r, err := checkNew[T](maxLen, s, r)
	if err != nil {
		return nil, err
	}
	block, err := mr.Grow(r, mr.Block{}, 0, maxLen*hostmem.SizeOf[T](), s)
	if err != nil {
		return nil, err
	}
	mem, err := own(block, 0, s, r)
	if err != nil {
		return nil, err
	}
	return newBuffer[T](&array{resource: r, mem: mem, growth: &growth{maxLen: maxLen}}, callers.Capture()), nil
}

// grow raises the capacity in place, while other operations go on.
func (a *array) grow(capacity int, s *stream.Stream) error {
	if capacity > a.growth.maxLen {
		return errs.Invalid("the buffer was made to grow to %d elements, and not to %d", a.growth.maxLen, capacity)
	}
	a.growth.mu.Lock()
	defer a.growth.mu.Unlock()
	return with(context.Background(), s, []core.Operand{{Of: a}}, core.Waiting, func() error {
		m := a.mem
		if capacity <= m.capacity {
			return nil
		}
		block, err := mr.Grow(a.resource, m.block, a.bytes(capacity), a.bytes(a.growth.maxLen), s)
		if err != nil {
			return err
		}
		// The new bytes are ready on s. If that cannot be noted, they stay out of reach.
		err = m.settleOn(s)
		a.mu.Lock()
		defer a.mu.Unlock()
		m.block = block
		if err == nil {
			m.capacity = capacity
		}
		a.origin.bytes.Store(int64(block.Size))
		return err
	})
}
