package core

// Marks.
//
// A stream numbers its work: seq rises by one for each piece queued. A mark is
// a stream and a seq, and taking one only sets the stream's marked flag. The
// event behind it, a fence, is recorded at the first of: more work being queued,
// someone asking about the mark, a capture beginning, Close. So a fence stands
// exactly at its mark and never behind later work, and one serves any number of
// marks. For example:
//
//	launch          seq 1
//	free, free      marked; no driver call
//	launch          fence for 1 recorded, then seq 2
//	other.WaitMark  waits for that fence, and not for the second launch
//
// Streams that can get work or dependencies behind Weir's back (default,
// blocking, borrowed and lent ones) have no seq to trust. Each mark on them
// counts as work, and is fenced at once.
//
// The cost is an event for each run of marks until the host sees it pass. A
// stream with many queries them itself, so they follow the work in flight.

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/errs"
)

// The flags in Stream.state. Only marked is ever set without Stream.mu.
const (
	marked  = 1 << iota // someone holds a mark that may have no fence yet
	closed              // takes no more work
	careful             // no call may skip Stream.mu

	seqShift = iota
)

// Mark is a point in a stream. The zero Mark has passed.
type Mark struct {
	stream *Stream
	seq    uint64
}

// fence is an event that completes after all work up to seq.
type fence struct {
	seq   uint64
	event driver.Event
}

// point is a Mark that does not keep its stream reachable.
type point struct{ id, seq uint64 }

// MarkAt rebuilds a mark from its parts.
func MarkAt(s *Stream, seq uint64) Mark { return Mark{s, seq} }

// Stream returns the mark's stream.
func (m Mark) Stream() *Stream { return m.stream }

// Seq returns the mark's place in its stream.
func (m Mark) Seq() uint64 { return m.seq }

// Known reports whether the host has already seen the mark pass.
func (m Mark) Known() bool { return m.stream == nil || m.seq <= m.stream.passed.Load() }

func (s *Stream) seq() uint64 { return s.state.Load() >> seqShift }

// Seen returns the seq up to which the host has seen marks pass.
func (s *Stream) Seen() uint64 { return s.passed.Load() }

// QuickMark is Mark for a stream of d that is marked already.
func (s *Stream) QuickMark(d *Device) (Mark, bool) {
	if s == nil || s.dev != d {
		return Mark{}, false
	}
	state := s.state.Load()
	return Mark{s, state >> seqShift}, state&(marked|careful) == marked
}

// Mark returns the present point in s. It works on a closed stream, and on a lost device.
func (s *Stream) Mark() (Mark, error) {
	m, g, err := s.MarkOrGraph()
	if g != nil {
		return Mark{}, s.errCapturing()
	}
	return m, err
}

// MarkOrGraph is Mark, but for a stream in capture it returns the graph.
func (s *Stream) MarkOrGraph() (Mark, *Graph, error) {
	for state := s.state.Load(); state&careful == 0; state = s.state.Load() {
		if state&marked != 0 || s.state.CompareAndSwap(state, state|marked) {
			return Mark{s, state >> seqShift}, nil, nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capture != nil {
		return Mark{}, s.capture, nil
	}
	m, err := s.markLocked()
	return m, nil, errs.UnlessLost(err)
}

// markLocked returns a good mark even with an error; its fence then comes late.
func (s *Stream) markLocked() (m Mark, err error) {
	if s.dev.gpu != nil && s.state.Load()&careful != 0 {
		err = s.checkForeign()
		if err != nil {
			s.state.Add(1 << seqShift)
		} else if err = s.advance(); err == nil {
			if err = s.record(s.seq()); err == nil {
				return Mark{s, s.seq()}, nil
			}
		}
	}
	s.state.Or(marked)
	return Mark{s, s.seq()}, err
}

// advance makes way for one piece of work. It needs s.mu.
func (s *Stream) advance() error {
	s.used = true
	old := s.state.Load()
	for !s.state.CompareAndSwap(old, old&^marked+1<<seqShift) {
		old = s.state.Load()
	}
	if old&marked == 0 {
		return nil
	}
	err := s.record(old >> seqShift)
	if err != nil {
		s.state.Or(marked) // no work will be queued, so the next fence serves as well
	}
	return err
}

// record makes sure of a fence for seq, after which no work has been queued. It needs s.mu.
func (s *Stream) record(seq uint64) error {
	if n := len(s.fences); seq <= s.passed.Load() || n > 0 && seq <= s.fences[n-1].seq {
		return nil
	}
	if len(s.fences) >= max(32, s.pollAt) {
		if err := s.query(); err != nil {
			return err
		}
		s.pollAt = 2 * len(s.fences)
	}
	handle := s.handle
	if s.offThread() {
		// No other thread can name this stream, but the legacy stream waits for it.
		handle = driver.Legacy
	}
	event, err := s.dev.takeEvent()
	if err != nil {
		return err
	}
	if err := s.dev.gpu.Record(event, handle); err != nil {
		s.dev.putEvent(event)
		return err
	}
	s.fences = append(s.fences, fence{seq, event})
	return nil
}

// fenceFor returns the index of the first fence that covers a pending seq. It needs s.mu.
func (s *Stream) fenceFor(seq uint64) (int, error) {
	i := sort.Search(len(s.fences), func(i int) bool { return s.fences[i].seq >= seq })
	if i < len(s.fences) {
		return i, nil
	}
	if err := s.dev.Err(); err != nil {
		return 0, err
	}
	if err := s.checkForeign(); err != nil {
		return 0, err
	}
	err := s.record(s.seq())
	return len(s.fences) - 1, err
}

// query finds how many fences have passed, by bisection. It needs s.mu.
func (s *Stream) query() error {
	for pending := len(s.fences); pending > 0; {
		mid := pending / 2
		passed, err := s.dev.queryEvent(s.fences[mid].event)
		if err != nil {
			return err
		}
		if passed {
			s.passTo(s.fences[mid].seq)
			pending -= mid + 1
		} else {
			pending = mid
		}
	}
	return nil
}

// passTo notes that all work up to seq has finished. It needs s.mu.
func (s *Stream) passTo(seq uint64) {
	s.passed.Store(seq)
	s.dropFences(sort.Search(len(s.fences), func(i int) bool { return s.fences[i].seq > seq }))
}

func (s *Stream) dropFences(n int) {
	d := s.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range s.fences[:n] {
		d.spare = append(d.spare, f.event)
	}
	if len(s.fences)-n > 256 {
		s.fences = s.fences[n:] // too many to move for each that passes
		return
	}
	s.fences = slices.Delete(s.fences, 0, n)
	if len(s.fences) == 0 {
		delete(d.draining, s)
	}
}

// Poll asks the driver how far the stream's marks have passed, and returns Seen.
func (s *Stream) Poll() (uint64, error) {
	if s.kind == joined {
		_, err := Mark{s, s.seq()}.Passed()
		return s.Seen(), err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.state.Load(); state&(marked|careful) == marked {
		if err := s.record(state >> seqShift); err != nil {
			return s.Seen(), err
		}
	}
	err := s.query()
	return s.Seen(), err
}

// Passed reports whether all work before the mark has finished.
func (m Mark) Passed() (bool, error) {
	if m.Known() {
		return true, nil
	}
	s := m.stream
	if s.kind == joined {
		for _, part := range s.parts {
			if passed, err := part.Passed(); !passed {
				return false, err
			}
		}
		s.passed.Store(m.seq)
		return true, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return m.passedLocked()
}

// surelyPassed is Passed for a caller that has no stake in the mark's stream,
// and so must not wait for its lock or fail with it.
func (m Mark) surelyPassed() bool {
	if m.Known() || !m.stream.mu.TryLock() {
		return m.Known()
	}
	defer m.stream.mu.Unlock()
	passed, _ := m.passedLocked()
	return passed
}

func (m Mark) passedLocked() (bool, error) {
	if m.Known() {
		return true, nil
	}
	s := m.stream
	i, err := s.fenceFor(m.seq)
	if err != nil {
		return false, err
	}
	passed, err := s.dev.queryEvent(s.fences[i].event)
	if passed {
		s.passTo(s.fences[i].seq)
	}
	return passed, err
}

// WaitMark orders the later work of s after m.
func (s *Stream) WaitMark(m Mark) error {
	if err := s.Ready(s.dev); err != nil || m.Known() || m.stream == s {
		return err
	}
	from := m.stream
	if from.kind == joined {
		for _, part := range from.parts {
			if err := s.WaitMark(part); err != nil {
				return err
			}
		}
		return nil
	}
	if s.dev.gpu == nil || s.dev.gpu.Driver() != from.dev.gpu.Driver() {
		return m.Wait(context.Background())
	}

	// The fence must not be recycled before the wait is queued, so hold both locks.
	first, second := s, from
	if first.id > second.id {
		first, second = second, first
	}
	first.mu.Lock()
	defer first.mu.Unlock()
	second.mu.Lock()
	defer second.mu.Unlock()
	if s.Closed() || s.capture != nil { // either may have happened since Ready
		if err := s.admit(); err != nil {
			return err
		}
	}
	if s.capture != nil && !s.capture.ended {
		s.capture.after = append(s.capture.after, m)
		return nil
	}
	waited := &s.waited[from.id%uint64(len(s.waited))]
	if m.Known() || waited.id == from.id && waited.seq >= m.seq {
		return nil
	}
	i, err := from.fenceFor(m.seq)
	if err != nil {
		return err
	}
	if err := s.advance(); err != nil {
		return err
	}
	if err := s.dev.gpu.Wait(s.handle, from.fences[i].event); err != nil {
		return err
	}
	*waited = point{from.id, from.fences[i].seq}
	return nil
}

func (s *Stream) errCapturing() error {
	return fmt.Errorf("%w: that cannot be done on %s until Capture returns", errs.ErrCapturing, s)
}
