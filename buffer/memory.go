package buffer

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// memory is one block, and the streams that use it.
type memory struct {
	resource mr.Resource
	release  func(after *core.Stream) error // in place of a resource, for foreign memory
	waits    bool                           // release waits for the stream
	kind     mr.Kind
	ptr      device.Ptr

	// These grow with a growable array, under its mu.
	block    mr.Block
	capacity int // in elements

	mu   sync.Mutex // guards the rest
	home *stream.Stream
	// ready is the allocation's place in its stream: before it, the block's last
	// owner may still be at work. A capture has no marks: there it is a point, and a mark is found later.
	ready    core.Mark
	captured bool
	point    uint64
	uses     core.Uses
	// last is the end of each stream's latest use. It costs an event for each use, so it is
	// nil unless the host may wait for the memory, to read it or to spill it.
	last    map[*core.Stream]lastUse
	pruneAt int
}

type lastUse struct {
	mark core.Mark
	raw  bool // the stream has the address, so any of its work may be a use
}

func allocate(n, elemSize int, s *stream.Stream, r mr.Resource) (*memory, error) {
	if err := checkSize(n, elemSize); err != nil {
		return nil, err
	}
	block, err := r.Allocate(n*elemSize, s)
	if err != nil {
		return nil, err
	}
	return own(block, n, s, r)
}

// own takes over a block that was just allocated on s, or frees it.
func own(block mr.Block, capacity int, s *stream.Stream, r mr.Resource) (*memory, error) {
	m := &memory{resource: r, kind: r.Space().Kind, block: block, capacity: capacity}
	if err := m.init(s); err != nil {
		return nil, errors.Join(err, r.Free(block, s))
	}
	return m, nil
}

func (m *memory) init(s *stream.Stream) error {
	m.ptr = m.block.Ptr
	if m.kind == mr.Pinned || m.kind == mr.Managed {
		m.last = map[*core.Stream]lastUse{}
	}
	return m.settleOn(s)
}

// settleOn makes s the memory's stream, and its present point the one that uses must follow.
func (m *memory) settleOn(s *stream.Stream) error {
	ready, graph, err := (*core.Stream)(s).MarkOrGraph()
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.home != nil && m.home != s {
		m.uses.Add((*core.Stream)(m.home))
	}
	m.home, m.ready, m.captured = s, ready, graph != nil
	if m.captured {
		m.point = (*core.Stream)(s).CapturePoint()
	}
	m.uses.AddGraphOf((*core.Stream)(s))
	return nil
}

func (m *memory) stream() *stream.Stream {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.home
}

// useOn orders s after the allocation, and the free after s.
func (m *memory) useOn(s *core.Stream) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch home := (*core.Stream)(m.home); {
	case s == home:
		m.uses.AddGraphOf(s)
		if m.ready.Known() || m.ready.Stream() == s {
			return nil
		}
	case m.captured && home.Capturing() != nil:
		err := s.Follow(home, m.point)
		if err == nil {
			m.uses.Add(s)
		}
		return err
	default:
		if err := m.findReady(); err != nil {
			return err
		}
		m.uses.Add(s)
	}
	return s.WaitMark(m.ready)
}

// findReady needs m.mu.
func (m *memory) findReady() error {
	if !m.captured {
		return nil
	}
	ready, err := (*core.Stream)(m.home).Mark()
	if err == nil {
		m.ready, m.captured = ready, false
	}
	return err
}

// readyAtHome returns the memory's stream, once work there may use it without useOn.
// That is at once, unless it is still on its way back from a spill.
func (m *memory) readyAtHome() (*core.Stream, error) {
	m.mu.Lock()
	home, ready := (*core.Stream)(m.home), m.ready
	m.mu.Unlock()
	if ready.Stream() == home {
		return home, nil
	}
	return home, ready.Wait(context.Background())
}

// usedUpTo notes that the work so far on s may use the memory.
func (m *memory) usedUpTo(s *core.Stream) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil || m.last[s].raw {
		return nil
	}
	mark, graph, err := s.MarkOrGraph()
	if graph == nil { // a graph keeps the mark of its own last launch
		m.setLast(s, lastUse{mark: mark})
	}
	return err
}

// usedFromNowOn notes that any work on s may use the memory.
func (m *memory) usedFromNowOn(s *core.Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last != nil {
		m.setLast(s, lastUse{raw: true})
	}
}

// setLast needs m.mu.
func (m *memory) setLast(s *core.Stream, use lastUse) {
	if len(m.last) >= max(16, m.pruneAt) {
		maps.DeleteFunc(m.last, func(s *core.Stream, u lastUse) bool { return s.Finished() || !u.raw && u.mark.Known() })
		m.pruneAt = 2 * len(m.last)
	}
	m.last[s] = use
}

// watch starts to keep the last uses afresh, from the work so far on every stream that has used the memory.
func (m *memory) watch() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := map[*core.Stream]lastUse{}
	for _, s := range append(m.uses.Streams(), (*core.Stream)(m.home)) {
		mark, err := s.Mark()
		if err != nil {
			return err
		}
		last[s] = lastUse{mark: mark}
	}
	m.last = last
	return nil
}

// lastUses returns a mark that is after every use so far, and after no other
// work that can be told from one. inGraph says whether an open graph may use it again.
func (m *memory) lastUses() (after core.Mark, inGraph bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	marks, inGraph := m.uses.Launches()
	if err := m.findReady(); err != nil {
		return after, inGraph, err
	}
	for s, use := range m.last {
		if use.raw {
			if use.mark, err = s.Mark(); err != nil {
				return after, inGraph, err
			}
		}
		marks = append(marks, use.mark)
	}
	after, err = (*core.Stream)(m.home).Device().After(append(marks, m.ready)).Mark()
	return after, inGraph, err
}

// free needs every other user to be shut out.
func (m *memory) free() error {
	home := (*core.Stream)(m.home)
	switch {
	case m.release != nil:
		return m.uses.Release(home, m.release)
	case m.block == mr.Block{}:
		return nil
	}
	if m.captured && m.uses.Within(home) {
		// An owner holds the block for the graph itself, and can give it to the capture again.
		if _, ok := mr.As[mr.Owner](m.resource); ok {
			return m.resource.Free(m.block, m.home)
		}
	}
	return m.uses.Release(home, func(s *core.Stream) error { return m.resource.Free(m.block, (*stream.Stream)(s)) })
}

// passed is Mark.Passed, for which a lost device's work is over.
func passed(m core.Mark) (bool, error) {
	ok, err := m.Passed()
	return ok || errors.Is(err, errs.ErrLost), errs.UnlessLost(err)
}
