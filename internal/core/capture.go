package core

// Recording a stream's work into a graph. fork.go has its branches.

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/errs"
)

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
	ok = err == nil
	if !ok {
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
