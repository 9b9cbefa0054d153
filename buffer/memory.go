package buffer

import (
	"errors"
	"math"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// memory is one block, and the streams that use it.
type memory struct {
	resource mr.Resource
	block    mr.Block
	capacity int // in elements
	home     *stream.Stream
	// ready is the allocation's place in home: before it, the block's last owner
	// may still be at work. A capture has no such place, so there it is found later.
	ready    core.Mark
	captured bool

	mu   sync.Mutex
	uses core.Uses
}

func allocate[T any](n int, s *stream.Stream, r mr.Resource) (*memory, error) {
	size := hostmem.SizeOf[T]()
	if n < 0 || size > 0 && n > math.MaxInt/size {
		return nil, errs.Invalid("%d elements of %d bytes is negative or overflows", n, size)
	}
	block, err := r.Allocate(n*size, s)
	if err != nil {
		return nil, err
	}
	m := &memory{resource: r, block: block, capacity: n, home: s}
	ready, graph, err := (*core.Stream)(s).MarkOrGraph()
	if err != nil {
		return nil, errors.Join(err, r.Free(block, s))
	}
	m.ready, m.captured = ready, graph != nil
	m.uses.AddGraphOf((*core.Stream)(s))
	return m, nil
}

func (m *memory) useOn(user *stream.Stream) error {
	s, home := (*core.Stream)(user), (*core.Stream)(m.home)
	if err := s.Ready(home.Device()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s == home {
		m.uses.AddGraphOf(s)
		return nil
	}
	if m.captured {
		ready, err := home.Mark()
		if err != nil {
			return err
		}
		m.ready, m.captured = ready, false
	}
	m.uses.Add(s)
	return s.WaitMark(m.ready)
}

// free needs every other user to be shut out.
func (m *memory) free() error {
	if m.block == (mr.Block{}) {
		return nil
	}
	return m.uses.Release((*core.Stream)(m.home), func(s *core.Stream) error {
		return m.resource.Free(m.block, (*stream.Stream)(s))
	})
}
