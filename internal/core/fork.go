package core

// Branches of a capture.
//
// Fork draws a second stream into a capture. Its work becomes a branch of the graph,
// and a wait between two streams of one capture becomes an edge. Every branch is
// joined to the first stream at the end, as the driver requires.
//
// A capture has no marks, so its order is kept as a vector clock: each stream counts
// its captured work and waits, and knows how far it follows each other stream.
//
// A fork orders the streams themselves too. The graph starts after each branch's earlier
// work, and once the capture is over each branch goes on after what the graph starts
// after. So a block that was handed to a branch during the capture is safe in both.

import (
	"errors"
	"fmt"
	"maps"

	"github.com/weir/weir/internal/errs"
)

// branch is a stream's place in its capture. Stream.mu guards it.
type branch struct {
	point   uint64             // counts its captured work and waits, in all captures
	entered uint64             // its point when it entered this one
	follows map[*Stream]uint64 // the last point of each other stream that it comes after
}

// Wait orders the later work of s after other's work so far.
func (s *Stream) Wait(other *Stream) error {
	m, g, err := other.MarkOrGraph()
	switch {
	case err != nil:
		return err
	case g == nil:
		return s.WaitMark(m)
	}
	return s.Follow(other, other.CapturePoint())
}

// Fork is side.Wait(s), which during a capture also makes side a part of it.
func (s *Stream) Fork(side *Stream) error {
	if s.Capturing() == nil {
		return side.Wait(s)
	}
	g, err := s.ownCapture()
	switch {
	case err != nil:
		return err
	case g == nil || side.Capturing() == g:
		return side.Wait(s)
	}
	if err := side.On(s.dev); err != nil {
		return err
	}
	if err := side.enterCapture(g); err != nil {
		return err
	}
	if err := side.addEdge(s); err != nil {
		side.leaveCapture()
		return err
	}
	g.forked = append(g.forked, side)
	return nil
}

// ownCapture is Ready, and returns the graph that the caller is capturing s into, or nil.
func (s *Stream) ownCapture() (*Graph, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.capture, s.admit()
}

// CapturePoint returns the present point of s in its capture.
func (s *Stream) CapturePoint() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lent > 0 { // a library may have captured anything
		s.branch.point++
	}
	return s.branch.point
}

// Follows reports whether s and other are in one capture, in which the later work of s comes after a point of other.
func (s *Stream) Follows(other *Stream, point uint64) bool {
	other.mu.Lock()
	g, entered := other.capture, other.branch.entered
	other.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return g != nil && s.capture == g && (s == other || point <= max(entered, s.branch.follows[other]))
}

// Follow orders the later work of s after a point of other, which must be in the same capture.
// If that takes a new edge, it is from the present point of other.
func (s *Stream) Follow(other *Stream, point uint64) error {
	switch g, err := s.ownCapture(); {
	case err != nil:
		return err
	case g == nil || other.Capturing() != g:
		return fmt.Errorf("%w: %s is not part of the capture on %s; Fork makes it so", errs.ErrCapturing, s, other)
	case s.Follows(other, point):
		return nil
	}
	return s.addEdge(other)
}

// addEdge orders the later work of s after from's so far. Both are in the caller's capture.
func (s *Stream) addEdge(from *Stream) error {
	d := s.dev
	event, err := d.takeEvent()
	if err != nil {
		return err
	}
	defer d.putEvent(event)
	if err := d.gpu.Record(event, from.handle); err != nil {
		return err
	}
	if err := d.gpu.Wait(s.handle, event); err != nil {
		return err
	}
	from.mu.Lock()
	clock := maps.Clone(from.branch.follows)
	clock[from] = from.branch.point
	from.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.branch.point++
	for other, point := range clock {
		s.branch.follows[other] = max(s.branch.follows[other], point)
	}
	return nil
}

// joinBranches makes the first stream of a capture wait for all the others.
func (s *Stream) joinBranches(g *Graph) (err error) {
	for _, side := range g.forked {
		err = errors.Join(err, insist(func() error { return s.addEdge(side) }))
	}
	return err
}

// insist makes a call that must not be dropped, so it tries again after a failure. It reports both.
func insist(call func() error) error {
	if err := call(); err != nil {
		return errors.Join(err, call())
	}
	return nil
}
