package stream

import (
	"fmt"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// GraphPool lets graphs share the memory of their temporaries, as PyTorch's
// graph_pool_handle does. What one capture allocates and frees from a pool, an
// arena or a bin, the next one reuses, so four graphs of the same temporaries hold
// them once. The memory goes back when the last of the graphs closes.
//
// The graphs' launches take turns, on whichever streams they are. A block that is
// allocated in a capture and outlives it may lie where another graph has a
// temporary, so it keeps its value only until another of them is launched.
// Allocate before the capture what must last.
//
// The zero value is ready to use, and must not be copied.
type GraphPool struct {
	capturing sync.Mutex
	pool      *core.GraphPool
}

// Capture is s.Capture, for a graph of the pool. The graphs are on one device,
// and are captured one at a time: a second call meanwhile returns ErrInUse.
func (p *GraphPool) Capture(s *Stream, fn func() error) (*Graph, error) {
	if err := s.checkWith(p == nil || fn == nil); err != nil {
		return nil, err
	}
	if !p.capturing.TryLock() {
		return nil, fmt.Errorf("the graph pool is %w by another capture", errs.ErrInUse)
	}
	defer p.capturing.Unlock()
	g, err := s.core().CaptureInto(p.pool, fn)
	if err == nil {
		p.pool = g.Pool()
	}
	return (*Graph)(g), err
}
