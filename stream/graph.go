package stream

import (
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
)

// Graph is captured work, which can be launched many times at the cost of one call.
type Graph core.Graph

// Capture records the launches, fills and device copies that fn queues on s,
// and runs none of them. s must be a non-blocking stream from New, on a GPU.
//
// fn may allocate and free. A block that it frees on s, and a buffer or scalar
// that it uses, is held until the graph closes, whenever it is closed itself.
// What it both allocates and frees, a suballocator gives it again: see GraphPool.
// Any other block that the graph touches must outlive it. What needs the host,
// such as Sync, Mark or Upload, returns ErrCapturing and leaves the capture
// sound, as does work from another goroutine. A wait for another stream holds
// back the whole graph.
func (s *Stream) Capture(fn func() error) (*Graph, error) {
	if err := s.checkWith(fn == nil); err != nil {
		return nil, err
	}
	g, err := s.core().Capture(fn)
	return (*Graph)(g), err
}

// Launch queues the graph on any stream of its device. It runs after its
// previous launch, and after the work that came before its capture.
func (g *Graph) Launch(s *Stream) error {
	if !(*core.Graph)(g).Valid() {
		return errs.Invalid("no graph was given; use Stream.Capture")
	}
	return (*core.Graph)(g).Launch(s.core())
}

// Close destroys the graph, and frees the blocks held for it, in order after its last launch.
func (g *Graph) Close() error {
	if !(*core.Graph)(g).Valid() {
		return nil
	}
	return (*core.Graph)(g).Close()
}
