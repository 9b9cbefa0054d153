package machine

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// Stall holds back the stream that a handle means on a thread of a device.
func (m *Machine) Stall(ordinal int, handle uintptr, thread osthread.ID) (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.lookUp(m.contexts[ordinal], handle, thread)
	if s == nil {
		return func() {}
	}
	s.stalls++
	return sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		s.stalls--
		m.runOlderThan(maxAge)
		m.unstalled.Broadcast()
	})
}

// EndControls ends every stall, for good, and disarms any failure.
func (m *Machine) EndControls() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noStalls, m.failure = true, nil
	m.unstalled.Broadcast()
}

// AnyCall makes FailCall count calls of every function.
const AnyCall = cuda.NumFuncs

// A failure is a call that is to fail.
type failure struct {
	fn   cuda.Func
	left int // calls, that one included
}

func (f *failure) due(fn cuda.Func) bool {
	if f == nil || f.left == 0 || f.fn != AnyCall && f.fn != fn {
		return false
	}
	f.left--
	return f.left == 0
}

// FailCall makes the k-th call of fn from now fail, in place of any earlier request.
func (m *Machine) FailCall(fn cuda.Func, k int) (fired func() bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := &failure{fn, max(k, 0)}
	m.failure = f
	return func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return k > 0 && f.left == 0
	}
}

// Fault ends a device, as a bad kernel would.
func (m *Machine) Fault(ordinal int) { m.FaultWith(ordinal, cuda.IllegalAddress) }

// FaultWith is Fault for any sticky result, such as a hardware error.
func (m *Machine) FaultWith(ordinal int, fault cuda.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lose(m.contexts[ordinal], fault)
}

// Findings runs all the work that can run, and takes what has been found.
func (m *Machine) Findings() []race.Finding {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runOlderThan(0)
	return m.log.Take()
}

// Stats returns the counts so far.
func (m *Machine) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.stats
	s.Streams, s.Events, s.Modules = len(m.streams.live), len(m.events.live), len(m.modules.live)
	s.Graphs = len(m.graphs.live) + len(m.execs.live)
	return s
}

// Leaks lists what is still held. A device that is still open holds things of
// its own, which are not leaks; so then only what a user makes is listed.
func (m *Machine) Leaks(allClosed bool) []race.Finding {
	m.mu.Lock()
	defer m.mu.Unlock()
	var log race.Log
	m.detector.Lent(func(size uint64, made *race.Stack) {
		leak(&log, fmt.Sprintf("a block of %d bytes was not freed", size), made)
	})
	for _, r := range m.regions.Each(span.All) {
		if r != nil && !r.freed && !r.variable {
			kind := [...]string{plain: "device", pooled: "stream-ordered", mapped: "mapped", managed: "managed", pinned: "pinned"}[r.kind]
			if len(r.imports) > 0 {
				leak(&log, fmt.Sprintf("an import of %d bytes from %v was not closed", r.Len(), r.context), nil)
			}
			if allClosed || r.kind != pinned {
				leak(&log, fmt.Sprintf("%d bytes of %s memory on %v were not freed", r.Len(), kind, r.context), r.made)
			}
		}
	}
	for _, r := range m.reservations.Each(span.All) {
		if r != nil {
			leak(&log, fmt.Sprintf("%d bytes of reserved addresses were not freed", r.Len()), r.made)
		}
	}
	m.streams.leaks(&log, nil)
	m.graphs.leaks(&log, nil)
	m.execs.leaks(&log, nil)
	m.physicals.leaks(&log, nil)
	m.pools.leaks(&log, func(p *pool) bool { return p.isDefault })
	if allClosed {
		m.events.leaks(&log, nil)
		m.modules.leaks(&log, nil)
	}
	return log.Take()
}

func (h *handles[T]) leaks(log *race.Log, except func(*T) bool) {
	for _, id := range slices.Sorted(maps.Keys(h.live)) {
		if live := h.live[id]; except == nil || !except(live.object) {
			leak(log, fmt.Sprintf("%s %#x was not destroyed", h.name, id), live.made)
		}
	}
}

func leak(log *race.Log, text string, made *race.Stack) {
	if made != nil {
		text += "; made"
	}
	log.Add(race.Leak, text, made)
}

// Misused reports a control that was given nothing to act on, so that the test
// which relies on it does not pass by accident.
func (m *Machine) Misused(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log.Add(race.DeadHandle, text+",", m.log.Here())
}
