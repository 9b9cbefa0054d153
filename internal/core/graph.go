package core

import (
	"errors"
	"fmt"
	"runtime"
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

// Capturing returns the graph that s is being captured into, or nil.
func (s *Stream) Capturing() *Graph {
	if s.kind != created || s.state.Load()&careful == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.capture
}

// Capture records the work that fn queues on s.
func (s *Stream) Capture(fn func() error) (*Graph, error) { return s.CaptureInto(nil, fn) }

// CaptureInto is Capture for a graph that joins a pool. If that is nil, or all its
// graphs have closed, the graph starts a new one.
func (s *Stream) CaptureInto(pool *GraphPool, fn func() error) (_ *Graph, err error) {
	d := s.dev
	if err := d.NeedGPU("graphs"); err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	g := &Graph{dev: d, thread: osthread.Current()}
	if g.pool, err = pool.enter(d); err != nil {
		return nil, err
	}
	if err := s.beginCapture(g); err != nil {
		g.pool.leave()
		return nil, err
	}
	ok := false
	defer func() { // also when fn panics
		if !ok {
			err = errors.Join(err, g.Close())
		}
	}()
	func() {
		defer func() { err = errors.Join(err, s.endCapture(g)) }()
		err = fn()
	}()
	if ok = err == nil; !ok {
		return nil, err
	}
	return g, nil
}

func (s *Stream) beginCapture(g *Graph) error {
	if err := s.enterCapture(g); err != nil {
		return err
	}
	if err := s.dev.gpu.BeginCapture(s.handle); err != nil {
		s.leaveCapture()
		return err
	}
	return s.dev.Retain(graphsHold)
}

// enterCapture keeps other goroutines off s, and has the graph start after its work so far.
func (s *Stream) enterCapture(g *Graph) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch err := s.admit(); {
	case err != nil:
		return err
	case s.kind != created:
		return fmt.Errorf("%w: only a non-blocking stream from stream.New can be captured", errs.ErrUnsupported)
	case s.capture != nil:
		return s.errCapturing()
	case s.lent > 0:
		return fmt.Errorf("%s is %w by a call of Use", s, errs.ErrInUse)
	}
	before, err := s.markLocked()
	if err != nil {
		return err
	}
	s.capture = g
	s.updateCare()
	// Nothing can be recorded during the capture, so earlier marks get their fence now.
	if err := s.advance(); err != nil {
		s.capture = nil
		s.updateCare()
		return err
	}
	s.branch.entered, s.branch.follows = s.branch.point, map[*Stream]uint64{}
	g.after = append(g.after, before)
	return nil
}

func (s *Stream) leaveCapture() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capture, s.branch.follows = nil, nil
	s.updateCare()
}

// endCapture makes the waits that were put off, on each of the capture's streams. The graph
// starts after them. Other goroutines are kept out until then, or their work and marks would come first.
func (s *Stream) endCapture(g *Graph) error {
	joinErr := s.joinBranches(g)
	exec, err := s.dev.gpu.EndCapture(s.handle)
	g.exec, g.ended, err = exec, true, errors.Join(joinErr, err)
	start, _ := s.dev.After(g.after).Mark() // cannot fail on a closed stream
	for _, member := range append(g.forked, s) {
		// Blocks were handed out on the strength of this wait, so it must not be dropped.
		err = errors.Join(err, insist(func() error { return member.WaitMark(start) }))
		member.leaveCapture()
	}
	g.after, g.forked = nil, nil
	return errors.Join(err, g.markLast(s, Mark{}))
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
