package machine

import (
	"slices"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/sim/internal/race"
)

// A capture collects nodes from its origin, and from the streams that have waited for it.
type capture struct {
	origin  *stream
	thread  osthread.ID
	mode    uint32
	nodes   []node
	members map[*stream][]int // the nodes that each one's next must follow; nil once it has ended
	spoiled bool
}

func (k *capture) add(s *stream, t task) cuda.Result {
	if k.spoiled {
		return cuda.StreamCaptureInvalidated
	}
	k.nodes = append(k.nodes, node{task: t, after: k.members[s]})
	k.members[s] = []int{len(k.nodes) - 1}
	return cuda.Success
}

func (k *capture) record(e *event, s *stream) cuda.Result {
	if k.spoiled {
		return cuda.StreamCaptureInvalidated
	}
	*e.record = record{capture: k, nodes: k.members[s]}
	return cuda.Success
}

// joined reports whether every node comes before the end of the origin.
func (k *capture) joined() bool {
	reached := make([]bool, len(k.nodes))
	for _, i := range k.members[k.origin] {
		reached[i] = true
	}
	for i, n := range slices.Backward(k.nodes) {
		if !reached[i] {
			return false
		}
		for _, earlier := range n.after {
			reached[earlier] = true
		}
	}
	return true
}

// waitInCapture is cuStreamWaitEvent when the stream or the event is in a capture.
func (c *call) waitInCapture(s *stream, e *event) cuda.Result {
	k := e.capture
	switch {
	case k == nil && e.stream == nil: // never recorded
		return cuda.Success
	case k == nil:
		return c.spoil(s.capture, cuda.StreamCaptureIsolation, "made it wait for work outside it")
	case k.members == nil:
		return c.spoil(k, cuda.CapturedEvent, "waited for one of its events after it had ended")
	case s.legacy():
		return c.spoil(k, cuda.StreamCaptureImplicit, "made the default stream wait for it")
	case s.capture != nil && s.capture != k:
		s.capture.spoiled = true
		return c.spoil(k, captureMerge, "would have merged it with another")
	case k.spoiled:
		return cuda.StreamCaptureInvalidated
	}
	s.capture = k
	k.members[s] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(k.members[s], e.nodes))))
	return cuda.Success
}

// spoil invalidates k because of what the call did, and returns r.
func (c *call) spoil(k *capture, r cuda.Result, did string) cuda.Result {
	k.spoiled = true
	return c.refuse(race.SpoiledCapture, r, "spoiled the capture on %s: it %s", k.origin.name, did)
}

// spoilsCaptures invalidates the captures that forbid the thread a potentially
// unsafe call, and reports whether there are any.
func (c *call) spoilsCaptures() (spoiled bool) {
	if c.thread.mode == cuda.CaptureModeRelaxed {
		return false
	}
	for _, k := range c.captures {
		if k.origin.context.process != c.process {
			continue
		}
		own := k.thread == c.id && k.mode != cuda.CaptureModeRelaxed
		if own || k.mode == cuda.CaptureModeGlobal && c.thread.mode == cuda.CaptureModeGlobal {
			c.spoil(k, cuda.StreamCaptureUnsupported, "is not allowed in this thread's capture mode")
			spoiled = true
		}
	}
	return spoiled
}

// blockingCapture returns a capture that makes x's legacy stream unusable, or nil.
func (m *Machine) blockingCapture(x *context) *capture {
	for _, k := range m.captures {
		for s := range k.members {
			if s.blocking && s.context == x {
				return k
			}
		}
	}
	return nil
}

func (m *Machine) finish(k *capture) {
	for s := range k.members {
		s.capture = nil
	}
	k.members, k.nodes = nil, nil
	m.captures = slices.DeleteFunc(m.captures, func(other *capture) bool { return other == k })
}

func (c *call) exchangeCaptureMode() cuda.Result {
	mode, _ := get[uint32](c, 0)
	if mode > cuda.CaptureModeRelaxed {
		return cuda.InvalidValue
	}
	mode, c.thread.mode = c.thread.mode, mode
	c.saveThread()
	return put(c, 0, mode)
}

func (c *call) isCapturing() cuda.Result {
	s, r := c.stream(0)
	switch {
	case s == nil:
		return r
	case s.legacy() && c.blockingCapture(s.context) != nil:
		return cuda.StreamCaptureImplicit
	case s.capture == nil:
		return put[uint32](c, 1, cuda.CaptureStatusNone)
	case s.capture.spoiled:
		return put[uint32](c, 1, cuda.CaptureStatusInvalidated)
	}
	return put[uint32](c, 1, cuda.CaptureStatusActive)
}

func (c *call) beginCapture() cuda.Result {
	s, r := c.stream(0)
	mode := uint32(c.args[1])
	switch {
	case s == nil:
		return r
	case mode > cuda.CaptureModeRelaxed:
		return cuda.InvalidValue
	case s.legacy():
		return cuda.StreamCaptureUnsupported
	case s.capture != nil:
		return cuda.IllegalState
	}
	s.capture = &capture{origin: s, thread: c.id, mode: mode, members: map[*stream][]int{s: nil}}
	c.captures = append(c.captures, s.capture)
	return cuda.Success
}

func (c *call) endCapture() cuda.Result {
	s, r := c.stream(0)
	if s == nil {
		return r
	}
	k := s.capture
	switch {
	case put[uintptr](c, 1, 0) != cuda.Success:
		return cuda.InvalidValue
	case k == nil:
		return cuda.IllegalState
	case k.origin != s:
		return c.spoil(k, captureUnmatched, "tried to end it on another stream")
	case k.thread != c.id && k.mode != cuda.CaptureModeRelaxed:
		return c.spoil(k, cuda.StreamCaptureWrongThread, "tried to end it from another thread")
	}
	defer c.finish(k)
	if k.spoiled {
		return cuda.StreamCaptureInvalidated
	}
	if !k.joined() {
		return c.spoil(k, captureUnjoined, "ended it before another stream had joined it again")
	}
	return put(c, 1, c.graphs.add(&graph{context: s.context, nodes: k.nodes}, c.detector.Here()))
}
