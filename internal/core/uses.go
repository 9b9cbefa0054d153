package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/errs"
)

// Uses is the streams and graphs that use a thing, so that giving it back can
// be ordered after them all. Its owner's lock guards it.
type Uses struct {
	streams map[*Stream]struct{}
	graphs  []*Graph
	pruneAt int
}

// Empty reports whether nothing was added.
func (u *Uses) Empty() bool { return len(u.streams) == 0 && len(u.graphs) == 0 }

// Add notes a use by the work on s, earlier or later. If s is in capture, the
// graph is a user too.
func (u *Uses) Add(s *Stream) {
	u.AddGraphOf(s)
	if _, ok := u.streams[s]; ok {
		return
	}
	if u.streams == nil {
		u.streams = map[*Stream]struct{}{}
	}
	if len(u.streams) >= max(16, u.pruneAt) {
		maps.DeleteFunc(u.streams, func(s *Stream, _ struct{}) bool { return s.Finished() })
		u.pruneAt = 2 * len(u.streams)
	}
	u.streams[s] = struct{}{}
}

// AddGraphOf is Add for the stream that the thing will be given back on anyway.
func (u *Uses) AddGraphOf(s *Stream) {
	if g := s.Capturing(); g != nil && !slices.Contains(u.graphs, g) {
		u.graphs = append(slices.DeleteFunc(u.graphs, (*Graph).finished), g)
	}
}

// Streams lists the streams that were added.
func (u *Uses) Streams() []*Stream { return slices.Collect(maps.Keys(u.streams)) }

// Graphs lists the graphs that were added.
func (u *Uses) Graphs() []*Graph { return slices.Clone(u.graphs) }

// Launches returns the mark of each graph's last launch, and whether one of them can be launched again.
func (u *Uses) Launches() (marks []Mark, open bool) {
	for _, g := range u.graphs {
		last, closed := g.lastLaunch()
		marks, open = append(marks, last), open || !closed
	}
	return marks, open
}

// InCapture reports whether one of the graphs is still being captured, on s or another user.
func (u *Uses) InCapture(s *Stream) bool {
	return slices.ContainsFunc(append(u.Streams(), s), func(s *Stream) bool { return slices.Contains(u.graphs, s.Capturing()) })
}

// HandTo orders the later work of next after s and after every use. It fails if an open graph is among the users.
func (u *Uses) HandTo(next, s *Stream) error {
	marks, open, err := u.marks(s)
	if open != nil {
		return fmt.Errorf("the memory is %w by a graph or a capture", errs.ErrInUse)
	}
	if err != nil {
		return err
	}
	own, err := s.Mark()
	if err != nil {
		return err
	}
	for _, m := range append(marks, own) {
		if err := next.WaitMark(m); err != nil {
			return err
		}
	}
	return nil
}

// Release calls free with a stream that is ordered after s and after every use.
// That is s itself when it can be, and otherwise a closed stream that stands
// for several: s is never made to wait. While an open graph is among the users,
// Release returns at once, and free is called when the last of them closes.
//
// After Release succeeds u must be left alone.
func (u *Uses) Release(s *Stream, free func(*Stream) error) error {
	for {
		marks, open, err := u.marks(s)
		if err != nil {
			return err
		}
		if open == nil {
			return free(join(s, marks))
		}
		if !slices.Contains(u.graphs, open) {
			u.graphs = append(u.graphs, open) // so that its launches are waited for
		}
		if open.hold(func() error { return u.Release(s, free) }) {
			return nil
		}
	}
}

// marks returns a mark for each user, s included, or a graph that is still open.
func (u *Uses) marks(s *Stream) (marks []Mark, open *Graph, err error) {
	if u.Empty() {
		return nil, s.Capturing(), nil
	}
	for _, g := range u.graphs {
		last, closed := g.lastLaunch()
		if !closed {
			return nil, g, nil
		}
		marks = append(marks, last)
	}
	for _, user := range append(u.Streams(), s) {
		m, g, err := user.MarkOrGraph()
		if g != nil || err != nil {
			return nil, g, err
		}
		marks = append(marks, m)
	}
	return marks, nil, nil
}

// join is After, but returns s if the marks that matter are all its own.
func join(s *Stream, marks []Mark) *Stream {
	if slices.ContainsFunc(marks, func(m Mark) bool { return m.stream != s && !m.Known() }) {
		return s.dev.After(marks)
	}
	return s
}
