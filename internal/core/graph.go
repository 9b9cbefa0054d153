package core

import (
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
)

const graphsHold = "graphs"

// Graph is captured work.
type Graph struct {
	dev    *Device
	pool   *GraphPool
	thread osthread.ID // that captures it

	// Only that thread touches these.
	after  []Mark    // what the graph starts after
	forked []*Stream // the capture's other streams
	ended  bool      // the driver's capture is over, so waits can be made

	launch sync.Mutex // held for the length of Launch and Close
	exec   driver.Graph

	mu     sync.Mutex // guards the rest
	last   Mark       // the latest launch; before the first, the end of the capture
	held   []func() error
	closed bool
	stale  error // why it can no longer be launched
}

// markLast notes the present point of s, which has waited for a mark of the pool.
func (g *Graph) markLast(s *Stream, waited Mark) error {
	m, err := s.Mark()
	if m.stream != nil {
		g.mu.Lock()
		g.last = m
		g.mu.Unlock()
		g.pool.advance(waited, m)
	}
	return err
}

// Valid reports whether g came from Capture.
func (g *Graph) Valid() bool { return g != nil && g.dev != nil }

// Launch queues the graph on s, after the previous launch of any graph of its pool.
func (g *Graph) Launch(s *Stream) error {
	if err := s.On(g.dev); err != nil {
		return err
	}
	g.launch.Lock()
	defer g.launch.Unlock()
	if _, closed := g.lastLaunch(); closed {
		return fmt.Errorf("the graph is %w", errs.ErrClosed)
	}
	if err := g.checkCurrent(); err != nil {
		return err
	}
	g.pool.launch.Lock()
	defer g.pool.launch.Unlock()
	last := g.pool.lastLaunch()
	if err := s.WaitMark(last); err != nil {
		return err
	}
	if err := s.Queue("a graph", NoCapture, func(h driver.Stream) error { return g.dev.gpu.LaunchGraph(g.exec, h) }); err != nil {
		return err
	}
	return g.markLast(s, last)
}

// Outdate makes every later launch fail, because something that the graph uses has moved.
func (g *Graph) Outdate(moved string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stale == nil {
		g.stale = errs.Invalid("the graph is stale: %s has moved since the capture; capture it again, or use a growable buffer", moved)
	}
}

func (g *Graph) checkCurrent() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stale
}

func (g *Graph) lastLaunch() (last Mark, closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.last, g.closed
}

func (g *Graph) finished() bool {
	last, closed := g.lastLaunch()
	return closed && last.Known()
}

// hold has Close call release. It reports false if the graph is closed already.
func (g *Graph) hold(release func() error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.held = append(g.held, release)
	}
	return !g.closed
}

// Close destroys the graph, and gives back what was held for it.
func (g *Graph) Close() (err error) {
	g.launch.Lock()
	defer g.launch.Unlock()
	if g.exec != 0 {
		if err := g.dev.gpu.DestroyGraph(g.exec); err != nil {
			return err
		}
		g.exec = 0
	}
	g.mu.Lock()
	held, first := g.held, !g.closed
	g.held, g.closed = nil, true
	g.mu.Unlock()
	if first {
		g.pool.leave()
		g.dev.Release(graphsHold)
	}
	var failed []func() error
	for _, release := range held {
		if e := release(); e != nil {
			failed, err = append(failed, release), errors.Join(err, e)
		}
	}
	g.mu.Lock()
	g.held = failed
	g.mu.Unlock()
	return err
}
