package machine

// Calls that block.
//
// A real driver holds its caller in a copy from host to host until the stream gets
// there, and may hold one that frees or maps memory until the device is idle. Here
// such a call runs the work that it needs. If a stall is in the way, it gives up the
// machine's lock and sleeps. The detector learns no order from either: a program
// must not rely on these waits.

import (
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/cuda"
)

type blocking struct {
	synchronizes bool      // calls that may wait for the device do
	blocked      int       // calls asleep
	unstalled    sync.Cond // wakes them to look again
}

// await returns once the points have passed. Other calls may run meanwhile.
func (m *Machine) await(points ...point) {
	for _, p := range points {
		for !m.advance(p) {
			m.blocked++
			m.unstalled.Wait()
			m.blocked--
		}
	}
}

// ends returns the points after all the work so far on x.
func (m *Machine) ends(x *context) (points []point) {
	for _, s := range m.busy {
		if s.context == x {
			points = append(points, s.end())
		}
	}
	return points
}

// SynchronizeFrees makes the calls that may wait for the whole device do so.
func (m *Machine) SynchronizeFrees() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.synchronizes = true
}

// Blocked counts the calls that are waiting behind a stall.
func (m *Machine) Blocked() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocked
}

// Synchronize is cuCtxSynchronize, as another library would call it. In any
// mode, that fails while a stream of the context is in capture, and spoils the capture.
func (m *Machine) Synchronize(ordinal int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	x, result := m.contexts[ordinal], cuda.Success
	for _, k := range slices.Clone(m.captures) {
		if k.origin.context == x {
			k.spoiled, result = true, cuda.StreamCaptureUnsupported
		}
	}
	if result == cuda.Success {
		m.await(m.ends(x)...)
		result = x.fault
	}
	name := errorNames[result]
	if result != cuda.Success {
		return fmt.Errorf("cuCtxSynchronize: %s (%d)", name[:len(name)-1], result)
	}
	return nil
}
